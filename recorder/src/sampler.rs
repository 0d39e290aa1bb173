//! Noting in the ring where the threads are: for each dump, and whenever the process falls silent,
//! so that its ring tells even if it is read early or killed.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use colltrace_trace::{Sample, StacksBuilder, Thread};
use nix::time::{ClockId, clock_gettime};
use parking_lot::Mutex;

use crate::python::{self, PythonFrame};
use crate::{Recorder, tasks};

const SHORTEST_PERIOD: Duration = Duration::from_millis(50);
const LONGEST_PERIOD: Duration = Duration::from_millis(500);
/// An idle server is silent for good, so a look is followed by a rest this many times as long.
const REST_FACTOR: u32 = 500;
/// How long a dump waits for a look that is under way.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Sampler {
    /// Keeps a second writer out of the ring's area.
    turn: Mutex<()>,
    is_refused: AtomicBool,
}

impl Recorder {
    /// The work of a thread of its own, since a look may wait for the kernel and the heartbeat must not.
    pub(crate) fn sample_when_silent(&self) {
        let timeout = Duration::from_nanos(self.settings.timeout());
        let period = (timeout / 4).clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
        loop {
            let calls = self.ring.events.head();
            std::thread::sleep(period);
            if self.ring.events.head() == calls {
                let start = processor_time();
                self.sample();
                let rest = processor_time().saturating_sub(start) * REST_FACTOR;
                std::thread::sleep(rest.saturating_sub(period));
            }
        }
    }

    pub(crate) fn sample(&self) {
        let Some(_turn) = self.sampler.turn.try_lock_for(PATIENCE) else { return };
        let at = self.ring.header.now();
        // The main thread, then those with Python frames, then the rest.
        let mut others = tasks::all();
        let mut take = |id| others.extract_if(.., |thread| thread.id == id).next();
        let mut threads = Vec::new();
        for (id, frames) in self.python_stacks().into_iter().rev() {
            threads.push((take(id).unwrap_or(Thread { id, ..Thread::default() }), frames));
        }
        threads.extend(others.into_iter().map(|thread| (thread, Vec::new())));
        if let Some(main) = threads.iter().position(|(thread, _)| thread.id == std::process::id()) {
            threads[..=main].rotate_right(1);
        }
        while !self.ring.samples.write(&Sample { at, ..sample_of(&threads) }) && !threads.is_empty()
        {
            threads.truncate(threads.len() * 3 / 4);
        }
    }

    fn python_stacks(&self) -> Vec<(u32, Vec<PythonFrame>)> {
        let Some(python) = self.python() else { return Vec::new() };
        python.all_stacks().unwrap_or_else(|_| {
            if !self.sampler.is_refused.swap(true, Relaxed) {
                self.remark(
                    "process_vm_readv is refused, so dumps lack the threads' stacks".into(),
                );
            }
            Vec::new()
        })
    }
}

fn sample_of(threads: &[(Thread, Vec<PythonFrame>)]) -> Sample {
    let mut stacks = StacksBuilder::default();
    let with_stack = |(thread, frames): &(Thread, Vec<PythonFrame>)| Thread {
        python: python::add_stack(&mut stacks, frames),
        ..thread.clone()
    };
    let threads = threads.iter().map(with_stack).collect();
    Sample { at: 0, threads, stacks: stacks.stacks().clone() }
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map(Duration::from).unwrap_or_default()
}
