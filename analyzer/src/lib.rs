//! From the files of a job to its diagnosis: load, align, diagnose, report.
//!
//! Only `load` touches files. Nothing here knows the recorder or the terminal.

#![forbid(unsafe_code)]

mod align;
mod diagnose;
pub mod export;
mod load;
mod model;
mod pickle_opcodes;
pub mod report;
pub mod stats;
mod torch_datatypes;
pub mod views;

pub use load::{Input, NothingToAnalyze, Progress};
use report::Report;
pub use views::Analysis;

/// A global rank.
pub type Rank = u32;

/// Diagnoses one run: the latest that `input` holds.
pub fn analyze(input: &Input) -> Result<Report, NothingToAnalyze> {
    let Analysis { job, report, .. } = Analysis::of(input)?;
    // Freeing a large job takes a while, and the report need not wait for it.
    rayon::spawn(|| drop(job));
    Ok(report)
}
