//! The thread that keeps the heartbeat, listens on the pipe, and decides when to dump.
//!
//! It takes none of the job's locks, calls no driver and writes no dump itself, so it never stops
//! draining the pipe.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::Relaxed;

use colltrace_trace::ring::{self, HEARTBEAT};
use colltrace_trace::{Nanos, Reason, SECOND};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::Recorder;
use crate::kept_file::KeptFile;
use crate::monitor::Monitor;
use crate::stall::StallTimer;

/// A job that meets errors in a loop gets a dump this often at most.
const ERROR_DUMP_SPACING: Nanos = 10 * SECOND;

pub(crate) fn watch(recorder: &'static Recorder) {
    let mut stalls = StallTimer::new(recorder.settings.timeout());
    let (mut next_error_dump, mut next_thread_count) = (0, SECOND);
    let mut monitor = Monitor::new(&recorder.settings);
    loop {
        if sleep_or_hear_request(recorder.pipe()) {
            recorder.dumper.request(Reason::Request);
        }
        let now = recorder.ring.header.beat();
        // The job drops our lock if it closes any descriptor of the file, and we would look dead.
        if let Some(file) = recorder.ring_file.as_ref().and_then(KeptFile::intact_or_reopened) {
            let _ = ring::hold(file);
        }

        if let Some(reason) = stalls.check(now, || recorder.ring.activity()) {
            recorder.ring.header.count_stall();
            if recorder.settings.dump_on_timeout {
                recorder.alert_peers(reason, now);
                recorder.dumper.request(reason);
            }
        }
        monitor.check(recorder, now);
        recorder.side_outputs().for_each(|output| output.warn_if_hung(now));
        if now >= next_error_dump && recorder.has_new_error.swap(false, Relaxed) {
            next_error_dump = now + ERROR_DUMP_SPACING;
            recorder.dumper.request(Reason::Error);
        }
        if now >= next_thread_count {
            next_thread_count = now + SECOND;
            if recorder.threads.are_the_last() {
                // What the C library does when a process's last thread ends.
                std::process::exit(0);
            }
        }
    }
}

/// Sleeps for one heartbeat, or until something is written to the pipe.
fn sleep_or_hear_request(pipe: Option<&KeptFile>) -> bool {
    let file = pipe.and_then(KeptFile::intact_or_reopened);
    let mut readable = file.map(|file| PollFd::new(file.as_fd(), PollFlags::POLLIN));
    let timeout = PollTimeout::try_from(HEARTBEAT).unwrap_or(PollTimeout::MAX);
    match poll(readable.as_mut_slice(), timeout) {
        Ok(0) => false,
        // The job may have closed the descriptor and reused its number while we slept.
        Ok(_) => pipe.and_then(KeptFile::intact).is_some_and(drain),
        Err(_) => {
            std::thread::sleep(HEARTBEAT);
            false
        }
    }
}

/// Reads one pipe's worth at most, so that an endless writer cannot stop the heartbeat.
fn drain(pipe: &File) -> bool {
    const PIPE_CAPACITY: u64 = 64 << 10;
    let mut rest = pipe.take(PIPE_CAPACITY);
    let _ = std::io::copy(&mut rest, &mut std::io::sink());
    rest.limit() < PIPE_CAPACITY
}
