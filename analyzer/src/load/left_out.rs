//! Telling of the files and runs that the analysis leaves out.

use std::path::{Path, PathBuf};

use colltrace_trace::{dump, ring};

use super::flight_recorder::names;
use super::{Input, Problem, Run, about};
use crate::report::phrases::counted;

/// Names each file that was of no use, and returns whether one may be a rank's.
pub(super) fn report_rejects(
    rejects: Vec<(PathBuf, Problem)>,
    input: &Input,
    run: Option<&Run>,
    warnings: &mut Vec<String>,
) -> bool {
    const STRAYS_NAMED: usize = 8;
    let may_be_a_ranks = |path: &Path| {
        let (stem, ending) = names::stem_and_ending(path);
        match run {
            Some(Run::FlightRecorder(dumps)) => {
                let is_named_alike = stem.ends_with(|c: char| c.is_ascii_digit())
                    == names::stem_and_ending(&dumps[0].path)
                        .0
                        .ends_with(|c: char| c.is_ascii_digit());
                is_named_alike
                    && ending == names::stem_and_ending(&dumps[0].path).1
                    && names::rank(path).is_some()
            }
            _ => [dump::SUFFIX, ring::SUFFIX].contains(&format!(".{ending}").as_str()),
        }
    };
    let (mut strays, mut has_unreadable_files) = (Vec::new(), false);
    for (path, problem) in rejects {
        let is_archive = names::stem_and_ending(&path).1 == "tar"
            || path.extension().is_some_and(|ending| ending == "tgz");
        let may_be_a_ranks = may_be_a_ranks(&path) || is_archive;
        has_unreadable_files |= may_be_a_ranks;
        match problem {
            Problem::Foreign | Problem::Empty
                if !may_be_a_ranks && !input.paths.contains(&path) =>
            {
                strays.push(path)
            }
            _ => warnings.push(about(&path, problem)),
        }
    }
    if !strays.is_empty() {
        let named: Vec<_> = strays
            .iter()
            .take(STRAYS_NAMED)
            .map(|path| path.file_name().unwrap_or_default().to_string_lossy())
            .collect();
        let more = if strays.len() > STRAYS_NAMED { ", ..." } else { "" };
        warnings.push(format!(
            "passed over {} with no dump: {}{more}",
            counted(strays.len(), "file"),
            named.join(", ")
        ));
    }
    has_unreadable_files
}

pub(super) fn report_other_runs(runs: &[Run], warnings: &mut Vec<String>) {
    const NAMED_AT_MOST: usize = 3;
    if !runs.is_empty() {
        let named: Vec<String> =
            runs.iter().rev().take(NAMED_AT_MOST).map(Run::to_string).collect();
        let more = if runs.len() > NAMED_AT_MOST { "; ..." } else { "" };
        warnings.push(format!(
            "left out {}: {}{more}",
            counted(runs.len(), "other run"),
            named.join("; ")
        ));
    }
}
