//! The `colltrace` command.

#![forbid(unsafe_code)]

mod analyze;
mod collect;
mod doctor;
mod dump;
mod export;
mod generate;
mod input;
mod library;
mod progress;
mod run;
mod stats;
mod text;
mod top;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};
use colltrace_analyzer::report::printable;

/// The exit status for unusable input or usage, as clap's own.
const TROUBLE: u8 = 2;

/// A flight recorder for collective communication: which rank hung the job, where, and why.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Arguments),
    Dump(dump::Arguments),
    Collect(collect::Arguments),
    Analyze(analyze::Arguments),
    Top(top::Arguments),
    Stats(stats::Arguments),
    Export(export::Arguments),
    Doctor(doctor::Arguments),
    Library(library::Arguments),
    Generate(generate::Arguments),
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Run(arguments) => run::run(arguments),
        Command::Dump(arguments) => dump::run(arguments),
        Command::Collect(arguments) => collect::run(arguments),
        Command::Analyze(arguments) => analyze::run(arguments),
        Command::Top(arguments) => top::run(arguments),
        Command::Stats(arguments) => stats::run(arguments),
        Command::Export(arguments) => export::run(arguments),
        Command::Doctor(arguments) => doctor::run(arguments),
        Command::Library(arguments) => library::run(arguments),
        Command::Generate(arguments) => generate::run(arguments),
    };
    outcome.unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        ExitCode::from(TROUBLE)
    })
}

/// Writes a line of our own to standard error. Paths and names in it may come from anywhere.
fn say(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "colltrace: {}", printable(&message.to_string()));
}

/// A reader that has seen enough is no error.
fn check_printed(what: &str, printed: io::Result<()>) -> anyhow::Result<()> {
    match printed {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        printed => printed.with_context(|| format!("cannot print {what}")),
    }
}
