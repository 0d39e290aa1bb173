//! Our threads, which take none of the job's signals and do not keep it alive.

use std::ffi::CStr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::{fs, io, panic};

use nix::sys::signal::{SigSet, SigmaskHow};

/// What a thread does. It uses no thread-local value that has a destructor, since registering one
/// takes the loader's lock.
pub type Work = Box<dyn FnOnce() + Send>;

/// Starts a thread with this name.
pub type Spawn = fn(&'static CStr, Work) -> io::Result<()>;

pub(crate) struct Threads {
    spawn: Spawn,
    /// Never more than the number that the kernel counts.
    running: AtomicUsize,
}

impl Threads {
    pub(crate) fn new(spawn: Spawn) -> Threads {
        Threads { spawn, running: AtomicUsize::new(0) }
    }

    pub(crate) fn spawn(
        &'static self,
        name: &'static CStr,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let counted = || {
            self.running.fetch_add(1, SeqCst);
            // The panic hook has reported it and stopped the recording.
            let _ = panic::catch_unwind(panic::AssertUnwindSafe(work));
            self.running.fetch_sub(1, SeqCst);
        };
        // A thread inherits its creator's mask, so there is no moment at which it could take a signal.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        let spawned = (self.spawn)(name, Box::new(counted));
        mask.thread_set_mask()?;
        spawned
    }

    /// Whether the job's main thread has left by `pthread_exit` and all its others have ended.
    /// Without us, the process would have exited.
    pub(crate) fn are_the_last(&self) -> bool {
        let Ok(status) = fs::read_to_string("/proc/self/status") else { return false };
        let field =
            |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        // The kernel goes on counting the main thread.
        field("State:").is_some_and(|state| state.starts_with('Z'))
            && field("Threads:").and_then(|count| count.parse().ok())
                == Some(self.running.load(SeqCst) + 1)
    }
}
