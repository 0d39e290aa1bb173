//! From paths to the records of one run. A bad file costs a warning and nothing else.

mod discover;
mod native;
mod runs;
mod symbols;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use colltrace_trace::places::Places;
use colltrace_trace::{Life, Summary};
use rayon::prelude::*;

use crate::model::{History, Record};
use crate::report::phrases::{counted, utc};

/// What to analyze.
#[derive(Clone, Debug)]
pub struct Input {
    /// Dumps, rings, and folders of them. A folder also stands for this host's rings that belong to it.
    pub paths: Vec<PathBuf>,
    /// Where this host keeps rings and diverted dumps.
    pub places: Places,
    /// Analyze only the run that `colltrace run` started under this id.
    pub run: Option<String>,
}

/// No usable dump or ring was found.
#[derive(Debug, thiserror::Error)]
#[error("no dumps or rings found")]
pub struct NothingToAnalyze {
    /// What was wrong with the files that were there.
    pub warnings: Vec<String>,
}

/// One file's view of one process. Its calls are read only if it turns out to be needed.
struct Source {
    path: PathBuf,
    summary: Summary,
    /// Read already if the file may change.
    history: Option<History>,
}

/// What was loaded.
pub(crate) struct Loaded {
    pub(crate) records: Vec<Record>,
    /// Whether a file that could not be read may hold a rank of this run.
    pub(crate) has_unreadable_files: bool,
}

pub(crate) fn load(input: &Input, warnings: &mut Vec<String>) -> Result<Loaded, NothingToAnalyze> {
    // Rings come first: one that goes away meanwhile has left a dump for the listing to find.
    let mut opened = native::local_rings(input);
    let files = discover::files(input, warnings);
    opened.par_extend(
        files
            .into_par_iter()
            .filter_map(|file| native::open(&file.path, file.is_named).map(|source| (file, source)))
            .filter_map(|(file, source)| match source {
                Ok(source)
                    if file.is_spare && !native::belongs_to(&source.summary.process, input) =>
                {
                    None
                }
                source => Some((file.path, source)),
            }),
    );

    let (mut sources, mut has_unreadable_files) = (Vec::new(), false);
    for (path, source) in opened {
        match source {
            Ok(source) => sources.push(source),
            Err(cause) => {
                warnings.push(about(&path, cause));
                has_unreadable_files = true;
            }
        }
    }
    let Some(run) = choose_run(latest_of_each_process(sources), input, warnings) else {
        return Err(NothingToAnalyze {
            warnings: warnings.iter().map(|text| crate::report::printable(text)).collect(),
        });
    };

    let completed: Vec<_> = run.into_par_iter().map(native::complete).collect();
    let (mut records, problems): (Vec<Record>, Vec<Option<String>>) = completed.into_iter().unzip();
    warnings.extend(problems.into_iter().flatten());
    symbols::resolve(&mut records, warnings);
    Ok(Loaded { records, has_unreadable_files })
}

fn about(path: &Path, cause: impl std::fmt::Display) -> String {
    format!("{}: {cause}", path.display())
}

fn latest_of_each_process(mut sources: Vec<Source>) -> Vec<Source> {
    // A dead process's ring is its last word, though its heartbeat may be older than its last dump.
    let finality = |summary: &Summary| {
        (matches!(summary.life, Life::Exited(_) | Life::Killed), summary.taken_at)
    };
    sources.sort_by(|a, b| (finality(&a.summary), &a.path).cmp(&(finality(&b.summary), &b.path)));
    let mut by_process: BTreeMap<_, Source> = BTreeMap::new();
    for mut source in sources {
        let process = &source.summary.process;
        let key = (process.started_unix, process.host.clone(), process.pid);
        // A frozen process has no heartbeat, but a dump of it proves that it was still there.
        let seen_at = by_process.get(&key).map_or(0, |earlier| earlier.summary.taken_at);
        source.summary.taken_at = source.summary.taken_at.max(seen_at);
        by_process.insert(key, source);
    }
    by_process.into_values().collect()
}

fn choose_run(
    sources: Vec<Source>,
    input: &Input,
    warnings: &mut Vec<String>,
) -> Option<Vec<Source>> {
    const NAMED_AT_MOST: usize = 3;
    let mut runs =
        runs::separate(&sources.iter().map(|source| &source.summary).collect::<Vec<_>>());
    if let Some(id) = &input.run {
        runs.retain(|run| run.iter().any(|&at| sources[at].summary.process.launch.run == *id));
    }
    let chosen = runs.pop()?;
    if !runs.is_empty() {
        let describe = |run: &Vec<usize>| {
            let process = &sources[run[0]].summary.process;
            format!("{} started {}", counted(run.len(), "process"), utc(process.started_unix))
        };
        let named: Vec<String> = runs.iter().rev().take(NAMED_AT_MOST).map(describe).collect();
        let more = if runs.len() > NAMED_AT_MOST { "; ..." } else { "" };
        warnings.push(format!(
            "left out {}: {}{more}",
            counted(runs.len(), "earlier run"),
            named.join("; ")
        ));
    }
    let sources = sources.into_iter().enumerate();
    Some(
        sources
            .filter(|(at, _)| chosen.binary_search(at).is_ok())
            .map(|(_, source)| source)
            .collect(),
    )
}
