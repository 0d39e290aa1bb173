//! The thread that writes dumps. It alone touches the dump folder, which may be slow or hung.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use colltrace_trace::dump::{self, Saved};
use colltrace_trace::{Life, Reason};
use crossbeam::queue::ArrayQueue;
use crossbeam::sync::{Parker, Unparker};

use crate::{Recorder, warn};

/// Dumps kept besides the first, which shows how the trouble began.
const LATEST_KEPT: usize = 2;
/// Keeps a flood of requests from costing the job a core.
const REST_BETWEEN_DUMPS: Duration = Duration::from_millis(20);

pub(crate) struct Dumper {
    /// Holds one request: a dump that has yet to start serves all that were made before it.
    requests: ArrayQueue<Reason>,
    waker: Unparker,
    is_exiting: AtomicBool,
    last_was_saved: OnceLock<bool>,
    has_warned: AtomicBool,
}

impl Dumper {
    pub(crate) fn new(parker: &Parker) -> Dumper {
        Dumper {
            requests: ArrayQueue::new(1),
            waker: parker.unparker().clone(),
            is_exiting: AtomicBool::new(false),
            last_was_saved: OnceLock::new(),
            has_warned: AtomicBool::new(false),
        }
    }

    /// Never blocks.
    pub(crate) fn request(&self, reason: Reason) {
        let _ = self.requests.push(reason);
        self.waker.unpark();
    }

    pub(crate) fn request_last(&self) {
        self.is_exiting.store(true, SeqCst);
        self.request(Reason::Exit);
    }

    /// `None` until the last dump has been tried.
    pub(crate) fn last_was_saved(&self) -> Option<bool> {
        self.last_was_saved.get().copied()
    }

    pub(crate) fn serve(&self, recorder: &Recorder, parker: &Parker) {
        let mut on_disk = VecDeque::new();
        loop {
            let Some(requested) = self.requests.pop() else {
                parker.park();
                continue;
            };
            let is_last = self.is_exiting.load(SeqCst);
            let saved = self.save(recorder, if is_last { Reason::Exit } else { requested });
            let was_saved = saved.is_some();
            on_disk.extend(saved);
            if on_disk.len() > 1 + LATEST_KEPT {
                let _ = on_disk.remove(1).map(std::fs::remove_file);
            }
            recorder.ring.header.count_dump();
            if is_last {
                let _ = self.last_was_saved.set(was_saved);
                return;
            }
            std::thread::sleep(REST_BETWEEN_DUMPS);
        }
    }

    fn save(&self, recorder: &Recorder, reason: Reason) -> Option<PathBuf> {
        (reason != Reason::Exit).then(|| recorder.sample());
        let snapshot = recorder.ring.snapshot(reason, Life::Running).ok()?;
        let folder = recorder.settings.dir.display();
        match dump::save(&snapshot, recorder.ring.header.dumps_written() + 1, &recorder.places) {
            Ok(Saved { path, diverted_by }) => {
                if let Some((cause, spare)) = diverted_by.zip(path.parent()) {
                    self.warn_once(format_args!(
                        "cannot write dumps in {folder}: {cause}; using {}",
                        spare.display()
                    ));
                }
                Some(path)
            }
            Err(cause) => {
                self.warn_once(format_args!(
                    "cannot write dumps in {folder}: {cause}; set COLLTRACE_DIR to another folder"
                ));
                None
            }
        }
    }

    pub(crate) fn warn_of_hung_folder(&self) {
        self.warn_once("the dump folder does not answer; exiting without the last dump");
    }

    fn warn_once(&self, message: impl std::fmt::Display) {
        if !self.has_warned.swap(true, Relaxed) {
            warn(message);
        }
    }
}
