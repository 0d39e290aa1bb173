//! `colltrace analyze`.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::bail;
use colltrace_analyzer::report::Verdict;
use colltrace_analyzer::{Input, analyze};
use colltrace_trace::places::{self, Places};

use crate::doctor::empty_trace;
use crate::{TROUBLE, progress, say, text};

/// Say which rank hung the job, in which call, and why
///
/// Reads the dumps of the latest run, and the rings on this host that belong to it, so it also works
/// on a job that is still running or was killed. Also reads the Flight Recorder dumps of PyTorch
/// and torch_npu.
#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 healthy, 1 a finding, 2 unusable input, 3 inconclusive.")]
pub(crate) struct Arguments {
    /// Dumps, or folders or archives of them [default: $COLLTRACE_DIR, else ./colltrace-dumps]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print a report for people
    #[arg(long, conflicts_with = "json")]
    text: bool,
    /// Print a report for scripts
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(Arguments { mut paths, json, .. }: Arguments) -> anyhow::Result<ExitCode> {
    if paths.is_empty() {
        paths.push(places::chosen_dump_folder().unwrap_or_else(places::default_dump_folder));
    }
    let input =
        Input { paths, places: Places::from_environment(), run: None, progress: Arc::default() };
    let report = match progress::shown_during(&input.progress, || analyze(&input)) {
        Ok(report) => report,
        Err(nothing) => {
            nothing.warnings.iter().for_each(say);
            let describe = |path: &PathBuf| {
                format!(
                    "{}{}",
                    path.display(),
                    if path.exists() { "" } else { " (which does not exist)" }
                )
            };
            let paths: Vec<String> = input.paths.iter().map(describe).collect();
            say(format_args!(
                "{nothing} in {}; start the job with `colltrace run -- COMMAND`, or name the folder that has its dumps",
                paths.join(", ")
            ));
            // A file that was named, or one that is damaged, is no empty trace.
            if nothing.warnings.is_empty() {
                empty_trace::explain(None);
            }
            return Ok(ExitCode::from(TROUBLE));
        }
    };
    let printed = if json {
        writeln!(std::io::stdout(), "{}", report.to_json())
    } else {
        write!(anstream::stdout(), "{}", text::render(&report))
    };
    match printed {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            bail!("cannot print the report: {error}")
        }
        _ => Ok(ExitCode::from(match report.verdict() {
            Verdict::Healthy => 0,
            Verdict::Inconclusive => 3,
            _ => 1,
        })),
    }
}
