//! The analyzer on dumps that are made up, real, or damaged.

mod excerpts;
mod flight_recorder;
mod folders;
mod fuzz;
mod inputs;
mod log_forms;
mod logged_job;
mod logs;
mod meshes;
mod patterns;
mod random_jobs;
mod runs;
mod simulation;
mod torch_dumps;
mod traces;

use std::path::{Path, PathBuf};

use colltrace_analyzer::report::{Report, Verdict};
use colltrace_analyzer::{Input, NothingToAnalyze, Rank};
use colltrace_trace::places::Directories;

fn try_analyze(path: &Path) -> Result<Report, NothingToAnalyze> {
    let places = Directories::default();
    colltrace_analyzer::analyze(&Input { paths: vec![path.to_owned()], places, ..Input::default() })
}

#[track_caller]
fn assert_verdict(path: &Path, verdict: Verdict, culprits: &[u32]) -> Report {
    let report = try_analyze(path).unwrap();
    assert_eq!(
        (report.verdict(), &numbers(&report.culprits())[..]),
        (verdict, culprits),
        "{}",
        report.to_json()
    );
    report
}

fn numbers(ranks: &[Rank]) -> Vec<u32> {
    ranks.iter().map(|rank| rank.0).collect()
}

fn real_dump(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/diagnosis/data").join(name)
}
