//! The processes that this command started, and their descendants. Nothing else is ever signalled.

use std::collections::HashMap;
use std::fs;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid};

/// How long the job gets to end by itself. Its launcher needs this time to reach other hosts.
const GRACE: Duration = Duration::from_secs(10);

/// Keeps ranks among our descendants even if their launcher dies.
pub(super) fn adopt_orphans() {
    let _ = nix::sys::prctl::set_child_subreaper(true);
}

/// Asks the whole job to end, and then makes it.
pub(super) fn kill_job() {
    // A launcher would resume a stopped rank to end it, and its next call would spoil the evidence.
    for stopped in
        descendants().into_iter().filter(|&it| status_of(it).is_some_and(|it| it.0 == 'T'))
    {
        let _ = kill(stopped, Signal::SIGKILL);
    }
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        for process in descendants() {
            let _ = kill(process, signal);
        }
        let start = Instant::now();
        while !descendants().is_empty() && start.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

/// Those that have not ended, parents first.
fn descendants() -> Vec<Pid> {
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let pid = entry.file_name().to_str().and_then(|name| name.parse().ok()).map(Pid::from_raw);
        if let Some((pid, parent)) = pid.and_then(|pid| Some((pid, live_parent_of(pid)?))) {
            children.entry(parent).or_default().push(pid);
        }
    }
    let mut found = children.remove(&getpid()).unwrap_or_default();
    let mut next = 0;
    while let Some(process) = found.get(next) {
        found.extend(children.remove(process).unwrap_or_default());
        next += 1;
    }
    found
}

/// The parent of a process, unless that process has ended.
fn live_parent_of(process: Pid) -> Option<Pid> {
    // A process whose main thread has left shows as a zombie while its other threads run.
    let has_other_threads =
        || fs::read_dir(format!("/proc/{process}/task")).is_ok_and(|all| all.count() > 1);
    let (state, parent) = status_of(process)?;
    (state != 'Z' || has_other_threads()).then_some(parent)
}

/// The kernel's letter for a process's state, and its parent.
fn status_of(process: Pid) -> Option<(char, Pid)> {
    let stat = fs::read(format!("/proc/{process}/stat")).ok()?;
    // The name before these fields may hold anything, brackets too.
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()?.chars().next()?, Pid::from_raw(fields.next()?.parse().ok()?)))
}
