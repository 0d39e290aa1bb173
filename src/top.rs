//! `colltrace top`.

use std::process::ExitCode;

use anyhow::{Context, ensure};
use colltrace_analyzer::Analysis;
use colltrace_analyzer::report::printable;

use crate::input::{Paths, what_to_do};

/// Watch a running job, on the screens of `analyze`
///
/// Reads this host's rings, and the dump folder for other hosts. It sends the job no signal and no
/// request, and waits for a job that has not begun.
#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    paths: Paths,
}

pub(crate) fn run(Arguments { paths }: Arguments) -> anyhow::Result<ExitCode> {
    ensure!(
        colltrace_tui::is_available(),
        "top needs a terminal; `colltrace analyze` prints the state of a running job once"
    );
    // The host's other cores are the job's.
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global()?;
    let input = paths.into_input();
    let analyze = move || {
        Analysis::of(&input).map_err(|nothing| {
            let warning = nothing.warnings.first().map(|warning| format!(" {warning}."));
            let advice = printable(&what_to_do(&nothing, &input));
            format!("Waiting for a job: {advice}.{}", warning.unwrap_or_default())
        })
    };
    colltrace_tui::watch(analyze).context("cannot use the terminal")?;
    Ok(ExitCode::SUCCESS)
}
