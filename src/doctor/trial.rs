//! Running the job once under the tracer, to see what it loads and what gets recorded.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::Context;
use colltrace_trace::places::{self, Places};
use colltrace_trace::ring::{FoundRing, local_rings};
use colltrace_trace::{Library, Life, Summary, dump, orphans};
use nix::unistd::Pid;

use super::loader_log::{self, Program};
use crate::run::{self, signals::Relay};

/// A launcher may end a moment before the ranks that it has killed.
const PATIENCE_FOR_RANKS: Duration = Duration::from_secs(2);

pub(super) struct Trial {
    /// The first word of the command.
    pub(super) command: PathBuf,
    pub(super) status: ExitStatus,
    pub(super) programs: BTreeSet<Program>,
    /// The libraries that each recording process called.
    pub(super) recorded: Vec<Vec<Library>>,
}

/// Its dumps are thrown away, so that `analyze` does not take them for the latest run.
pub(super) fn run(command: &[OsString]) -> anyhow::Result<Trial> {
    let scratch = tempfile::Builder::new().prefix("colltrace-doctor-").tempdir();
    let scratch = scratch.context("cannot make a temporary folder; set TMPDIR")?;
    let [dumps, logs] = ["dumps", "logs"].map(|name| places::absolute(&scratch.path().join(name)));
    fs::create_dir(&logs).with_context(|| format!("cannot make {}", logs.display()))?;

    let id = run::new_id();
    let mut job = run::traced(command, &id)?;
    loader_log::turn_on(job.env(places::DIR_VARIABLE, &dumps), &logs);
    let relay = Relay::new().context("cannot handle signals")?;
    let child = job.spawn().with_context(|| format!("cannot run {}", command[0].display()))?;
    let status = relay
        .pass_on_until_end(Pid::from_raw(child.id().cast_signed()))
        .context("cannot wait for the job")?;

    save_rings(&id);
    Ok(Trial {
        command: command[0].clone().into(),
        status,
        programs: loader_log::read(&logs)
            .with_context(|| format!("cannot read the logs in {}", logs.display()))?,
        recorded: libraries_of_each_process(&dumps),
    })
}

/// Turns into dumps the rings of processes that were killed, or are still there.
fn save_rings(id: &str) {
    let places = Places::from_environment();
    let is_ours = |ring: &FoundRing| ring.process().is_some_and(|one| one.launch.run == id);
    let alive = || {
        let rings = local_rings(&places, None).filter_map(|(_, ring)| ring.ok());
        rings.filter(|ring| is_ours(ring) && ring.life() != Life::Killed)
    };
    let start = Instant::now();
    while alive().next().is_some() && start.elapsed() < PATIENCE_FOR_RANKS {
        std::thread::sleep(Duration::from_millis(20));
    }
    let of_the_living = alive()
        .filter_map(|ring| Some((ring.path().to_owned(), orphans::save(&ring, &places).err()?)));
    for (ring, cause) in of_the_living.chain(orphans::rescue(&places, None, is_ours)) {
        crate::say(format_args!("cannot save {}: {cause}", ring.display()));
    }
}

fn libraries_of_each_process(dumps: &Path) -> Vec<Vec<Library>> {
    let read = |path: PathBuf| Some(dump::read(BufReader::new(File::open(path).ok()?)).ok()?.0);
    let mut summaries: Vec<Summary> = dumps
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|file| read(file.path()))
        .collect();
    summaries.sort_by_key(|summary| summary.libraries.len());
    let fullest: BTreeMap<String, Vec<Library>> =
        summaries.into_iter().map(|one| (one.process.file_stem(), one.libraries)).collect();
    fullest.into_values().collect()
}
