//! Folders of PyTorch's real dumps, as the tests of inputs and of runs lay them out.

use std::fs;
use std::path::Path;

use colltrace_analyzer::report::{Report, Verdict};

use crate::{assert_verdict, real_dump};

pub fn stuck(rank: u32) -> Vec<u8> {
    fs::read(real_dump(&format!("dataloader_stuck/trace_rank_{rank}"))).unwrap()
}

pub fn folder_of(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        fs::create_dir_all(folder.path().join(&name).parent().unwrap()).unwrap();
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    folder
}

pub fn stuck_job(name: impl Fn(u32) -> String) -> impl Iterator<Item = (String, Vec<u8>)> {
    (0..4).map(move |rank| (name(rank), stuck(rank)))
}

pub fn plain(rank: u32) -> String {
    format!("trace_rank_{rank}")
}

pub fn real(folder: &str, rank: u32) -> (String, Vec<u8>) {
    (plain(rank), fs::read(real_dump(folder).join(plain(rank))).unwrap())
}

#[track_caller]
pub fn assert_warns(warnings: &[String], words: &[&str]) {
    let has_all = |warning: &String| words.iter().all(|word| warning.contains(word));
    assert!(warnings.iter().any(has_all), "{words:?} in {warnings:?}");
}

#[track_caller]
pub fn assert_rank_2_is_absent(path: &Path) -> Report {
    assert_verdict(path, Verdict::Absent, &[2])
}
