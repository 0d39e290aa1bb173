//! Reading our own dumps and rings.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use colltrace_trace::ring::{self, FoundRing};
use colltrace_trace::{Event, Process, ReadError, Reason, Summary, dump, places};

use super::{Input, Source, about};
use crate::model::{History, HistoryBuilder, Record};

/// Whether a process's dumps were meant for one of the folders that the user named.
pub(super) fn belongs_to(process: &Process, input: &Input) -> bool {
    input.paths.iter().any(|path| places::is_within(&process.settings.dir, path))
}

/// The rings on this host, of live and dead processes, that belong to the input.
pub(super) fn local_rings(input: &Input) -> Vec<(PathBuf, Result<Source, ReadError>)> {
    let rings = ring::local_rings(&input.places, None).filter_map(|(_, ring)| ring.ok());
    let wanted =
        rings.filter(|ring| ring.process().is_some_and(|process| belongs_to(&process, input)));
    wanted.map(|ring| (ring.path().to_owned(), read_ring(&ring))).collect()
}

/// Reads a dump's summary, or a whole ring. Returns `None` for a stray file.
pub(super) fn open(path: &Path, is_named: bool) -> Option<Result<Source, ReadError>> {
    let read = || {
        let mut file = BufReader::new(File::open(path)?);
        match file.fill_buf()? {
            [] => Err(ReadError::Damaged("the file is empty".into())),
            start if ring::has_magic(start) => read_ring(&FoundRing::open(path)?),
            _ => Ok(Source { path: path.to_owned(), summary: dump::read(file)?.0, history: None }),
        }
    };
    let name = path.as_os_str().as_encoded_bytes();
    let should_be_ours = is_named
        || [dump::SUFFIX, ring::SUFFIX].iter().any(|suffix| name.ends_with(suffix.as_bytes()));
    match read() {
        // A running job replaces its older dumps.
        Err(ReadError::Io(error)) if error.kind() == std::io::ErrorKind::NotFound => None,
        Err(_) if !should_be_ours => None,
        source => Some(source),
    }
}

/// Reads the rest of a source. A dump that is cut short still gives its summary and its first calls.
pub(super) fn complete(source: Source) -> (Record, Option<String>) {
    let Source { path, summary, history } = source;
    let mut problem = None;
    let history = history.unwrap_or_else(|| {
        merged_with_pending(&summary, |visit| {
            let mut read = || dump::read(std::fs::read(&path)?.as_slice())?.1.for_each(&mut *visit);
            problem = read()
                .err()
                .map(|cause| about(&path, format_args!("{cause}; some of its calls are lost")));
        })
    });
    (Record { summary, history, places: Vec::new() }, problem)
}

fn read_ring(ring: &FoundRing) -> Result<Source, ReadError> {
    let areas = ring.areas();
    let snapshot = areas.snapshot(Reason::Ring, ring.life())?;
    let history =
        merged_with_pending(&snapshot.summary, |visit| snapshot.settled_events().for_each(visit));
    Ok(Source { path: ring.path().to_owned(), summary: snapshot.summary, history: Some(history) })
}

fn merged_with_pending(summary: &Summary, settled: impl FnOnce(&mut dyn FnMut(Event))) -> History {
    let mut history = HistoryBuilder::default();
    let mut pending = summary.pending.iter().cloned().peekable();
    settled(&mut |event| {
        while let Some(earlier) = pending.next_if(|pending| pending.index < event.index) {
            history.push(earlier);
        }
        history.push(event);
    });
    pending.for_each(|event| history.push(event));
    history.finish()
}
