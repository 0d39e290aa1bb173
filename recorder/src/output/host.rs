//! The thread that reads the host's counters, at the start and before a dump. A read may wait for firmware.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use colltrace_trace::host::{Cgroup, HostChanges, HostReading};
use colltrace_trace::ring::Note;
use crossbeam::sync::{Parker, Unparker};

use crate::record::Metadata;

/// How long a dump waits for a reading.
const PATIENCE: Duration = Duration::from_millis(250);
/// Throttling may differ at every dump, and the ring's notes have little room.
const MOST_NOTES_OF_SMALL_CHANGES: usize = 8;
const MOST_NOTES: usize = 16;

pub(crate) struct HostReader {
    wake: Unparker,
    /// How many readings have been asked for, with the one at the start, and how many of those are done.
    asked: AtomicU64,
    done: AtomicU64,
}

impl HostReader {
    pub(crate) fn new(parker: &Parker) -> HostReader {
        HostReader { wake: parker.unparker().clone(), asked: 1.into(), done: 0.into() }
    }

    pub(crate) fn serve(&self, parker: &Parker, metadata: &Metadata) {
        let cgroup = Cgroup::own();
        metadata.note(&Note::Cgroup(cgroup.clone()));
        let (start, mut last, mut notes) = (HostReading::now(cgroup), HostChanges::default(), 0);
        self.done.store(1, Release);
        loop {
            parker.park();
            let (asked, changes) = (self.asked.load(Relaxed), start.changes());
            let faults = |it: &HostChanges| {
                (it.counts.oom_kills, it.ports.iter().filter(|it| it.went_down()).count())
            };
            let limit = if faults(&changes) == faults(&last) {
                MOST_NOTES_OF_SMALL_CHANGES
            } else {
                MOST_NOTES
            };
            if changes != last && !(changes.is_empty() && last.is_empty()) && notes < limit {
                metadata.note(&Note::HostChanges(changes.clone()));
                (last, notes) = (changes, notes + 1);
            }
            self.done.store(asked, Release);
        }
    }

    /// Whether the reading at the start is done.
    pub(crate) fn has_started(&self) -> bool {
        self.done.load(Acquire) > 0
    }

    /// Has the changes so far noted in the ring. It does not wait while an earlier reading is unfinished.
    pub(crate) fn read(&self) {
        let (before, start) = (self.asked.fetch_add(1, Relaxed), Instant::now());
        let was_idle = self.done.load(Acquire) == before;
        self.wake.unpark();
        while was_idle && self.done.load(Acquire) <= before && start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_micros(250));
        }
    }
}
