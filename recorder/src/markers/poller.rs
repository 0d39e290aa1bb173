//! The thread that asks the devices what they have finished.
//!
//! A driver can hang its caller, so no other thread of ours calls one.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use colltrace_trace::SECOND;
use crossbeam::queue::ArrayQueue;
use crossbeam::sync::{Parker, Unparker};

use super::lane::{Lane, Marked};
use super::{MAX_MARKED, gate};
use crate::Recorder;

const INTERVAL: Duration = Duration::from_millis(10);

pub(super) struct Poller {
    launched: ArrayQueue<Marked>,
    waker: Unparker,
    /// Threads of the job ask for a round when they are about to change what it would find.
    rounds_asked: AtomicU64,
    rounds_served: AtomicU64,
    is_stopped: AtomicBool,
}

impl Poller {
    pub(super) fn start(recorder: &'static Recorder) -> Option<Box<Poller>> {
        let parker = Parker::new();
        let poller = Poller {
            launched: ArrayQueue::new(MAX_MARKED),
            waker: parker.unparker().clone(),
            rounds_asked: AtomicU64::new(0),
            rounds_served: AtomicU64::new(0),
            is_stopped: AtomicBool::new(false),
        };
        recorder.ring.header.set_devices_polled(recorder.now());
        let started = recorder.threads.spawn(c"colltrace-poll", move || {
            if let Some(poller) = recorder.markers.poller.wait() {
                poller.serve(recorder, &parker);
            }
        });
        let turn_off =
            |cause| recorder.turn_markers_off(format_args!("no thread starts ({cause})"));
        started.map_err(turn_off).ok().map(|()| Box::new(poller))
    }

    pub(super) fn follow(&self, marked: Marked) {
        // Room was taken before the marker was recorded.
        let _ = self.launched.push(marked);
    }

    pub(super) fn wait_for_round(&self, is_on: &AtomicBool) {
        let asked = self.rounds_asked.fetch_add(1, SeqCst) + 1;
        self.waker.unpark();
        gate::wait_for_poller(|| self.rounds_served.load(SeqCst) >= asked || !is_on.load(SeqCst));
    }

    /// Leaves the calls as they were last seen.
    pub(super) fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
    }

    fn serve(&self, recorder: &'static Recorder, parker: &Parker) {
        let (mut lanes, mut next_error_query) = (Vec::<Lane>::new(), 0);
        loop {
            let (asked, now) = (self.rounds_asked.load(SeqCst), recorder.now());
            self.sort_into(&mut lanes, recorder);
            let is_whole = lanes.iter_mut().all(|lane| poll(recorder, lane));
            // Read in this order, since stopping turns the markers off too.
            let is_off = !recorder.has_markers();
            if self.is_stopped.load(SeqCst) {
                return std::mem::forget(lanes);
            }
            if is_off {
                for lane in &mut lanes {
                    (0..lane.calls.len()).for_each(|_| lane.end_oldest(recorder, None));
                }
            } else if is_whole {
                recorder.ring.header.set_devices_polled(now);
            }

            let second = recorder.ring.header.ticks_in(SECOND);
            if now >= next_error_query {
                next_error_query = now.saturating_add(second);
                ask_for_errors(recorder, &lanes, now.saturating_sub(second));
            }
            // A thread that asks may be about to destroy the free events.
            let is_asked = asked != self.rounds_served.load(SeqCst);
            let since = if is_asked { u64::MAX } else { now.saturating_sub(second) };
            lanes.retain(|lane| lane.is_in_use_since(since));
            self.rounds_served.store(asked, SeqCst);
            parker.park_timeout(INTERVAL);
        }
    }

    fn sort_into(&self, lanes: &mut Vec<Lane>, recorder: &Recorder) {
        for marked in std::iter::from_fn(|| self.launched.pop()) {
            let at = lanes.iter().position(|lane| lane.target == marked.target);
            let at = at.unwrap_or_else(|| {
                let runtime = marked.target.pool.runtime;
                recorder.unless_faulty(|| runtime.relax_capture_mode());
                lanes.push(Lane::new(marked.target));
                lanes.len() - 1
            });
            lanes[at].calls.push_back(marked);
        }
    }
}

/// Returns whether the runtime could be asked.
fn poll(recorder: &Recorder, lane: &mut Lane) -> bool {
    while !lane.calls.is_empty() {
        match gate::pass(|| recorder.unless_faulty(|| lane.advance(recorder))).flatten() {
            Some(true) => {}
            answer => return answer.is_some(),
        }
    }
    true
}

/// A job that waits for its stream never asks, and would not learn why it waits.
fn ask_for_errors(recorder: &'static Recorder, lanes: &[Lane], entered_before: u64) {
    let oldest = lanes.iter().filter_map(|lane| Some(&lane.calls.front()?.call));
    for comm in oldest.filter(|call| call.entered() < entered_before).filter_map(|call| call.comm())
    {
        let error = gate::pass(|| {
            let ask = recorder.markers.watched.try_lock()?.get(&comm.serial())?.clone()?;
            recorder.has_markers().then(|| ask())?
        });
        if let Some(error) = error.flatten() {
            recorder.note_async_error(comm, error, 0, 0);
        }
    }
}
