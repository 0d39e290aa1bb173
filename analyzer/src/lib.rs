//! From the files of a job to its diagnosis: load, align, diagnose, report.
//!
//! Only `load` touches files. Nothing here knows the recorder or the terminal.

#![forbid(unsafe_code)]

mod align;
mod diagnose;
mod load;
mod model;
pub mod report;

pub use load::{Input, NothingToAnalyze, Progress};
use report::Report;

/// A global rank.
pub type Rank = u32;

/// Diagnoses one run: the latest that `input` holds.
pub fn analyze(input: &Input) -> Result<Report, NothingToAnalyze> {
    let mut warnings = Vec::new();
    let loaded = load::load(input, &mut warnings)?;
    let job = align::Job::new(loaded, &mut warnings);
    let report = diagnose::diagnose(&job, warnings).printable();
    // Freeing a large job takes a while, and the report need not wait for it.
    rayon::spawn(|| drop(job));
    Ok(report)
}
