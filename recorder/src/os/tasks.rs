//! What the kernel says of this process's threads.

use std::fs;
use std::path::{Path, PathBuf};

use colltrace_trace::{ProcStat, Thread, ThreadState, folder};
use nix::unistd::Pid;

use super::descriptors;

/// How the names of our own threads start.
const OURS: &str = "colltrace-";

/// What threads have read and written.
#[derive(Clone, Copy, Default)]
pub(crate) struct Transfers {
    pub(crate) bytes: u64,
    pub(crate) calls: u64,
}

impl Transfers {
    pub(crate) fn without(self, other: Transfers) -> Transfers {
        Transfers {
            bytes: self.bytes.saturating_sub(other.bytes),
            calls: self.calls.saturating_sub(other.calls),
        }
    }
}

/// The job's threads, without their stacks. Empty where `/proc` is not mounted.
pub(crate) fn all() -> Vec<Thread> {
    let threads = tasks().filter_map(|(id, folder)| read(id, &folder));
    threads.filter(|thread| !thread.name.starts_with(OURS)).collect()
}

/// Each thread's id, and how often it has gone to sleep.
pub(crate) fn sleeps() -> Vec<(u32, u64)> {
    let sleeps_of = |(id, folder): (u32, PathBuf)| {
        let status = fs::read(folder.join("status")).ok()?;
        Some((id, field(&String::from_utf8_lossy(&status), "voluntary_ctxt_switches:")?))
    };
    tasks().filter_map(sleeps_of).collect()
}

/// What the process has read, and what it has written, apart from `our_threads`.
pub(crate) fn transfers(our_threads: &[Pid]) -> Option<[Transfers; 2]> {
    let ours =
        our_threads.iter().filter_map(|id| transfers_in(&format!("/proc/self/task/{id}/io")));
    Some(ours.fold(transfers_in("/proc/self/io")?, |[read, written], ours| {
        [read.without(ours[0]), written.without(ours[1])]
    }))
}

/// Reading a mapped file counts as it reaches the disk.
fn transfers_in(file: &str) -> Option<[Transfers; 2]> {
    let all = fs::read_to_string(file).ok()?;
    let count = |name| field(&all, name);
    let read =
        Transfers { bytes: count("rchar:")?.max(count("read_bytes:")?), calls: count("syscr:")? };
    Some([read, Transfers { bytes: count("wchar:")?, calls: count("syscw:")? }])
}

fn tasks() -> impl Iterator<Item = (u32, PathBuf)> {
    let tasks = Path::new("/proc/self/task");
    folder::names_in(tasks)
        .into_iter()
        .filter_map(|name| Some((name.parse().ok()?, tasks.join(name))))
}

fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name))?.trim().parse().ok()
}

/// `None` if the thread has ended.
fn read(id: u32, folder: &Path) -> Option<Thread> {
    let stat = ProcStat::read(folder)?;
    let state = ThreadState::of_letter(stat.state()?)?;
    let wait = fs::read_to_string(folder.join("wchan")).ok().filter(|wait| wait != "0");
    // The kernel's compiler adds endings such as `.constprop.0`.
    let wait = wait.unwrap_or_default().split('.').next()?.into();
    let is_asleep = state == ThreadState::Sleeping && !stat.name.starts_with(OURS);
    let awaits = is_asleep.then(|| descriptors::awaited_input(folder)).flatten();
    Some(Thread { id, name: stat.name, state, wait, awaits, ..Thread::default() })
}
