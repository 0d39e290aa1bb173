//! A dump that the job asks for itself.

use std::time::{Duration, Instant};

use colltrace_trace::Reason;

use crate::Recorder;

/// How long a hung dump folder may hold the caller up.
const PATIENCE: Duration = Duration::from_secs(5);

impl Recorder {
    /// Asks for a dump, and waits until one has been tried: the caller may be about to abort.
    pub fn dump_now(&self) {
        let (before, start) = (self.ring.header.dumps_written(), Instant::now());
        self.dumper.request(Reason::Request);
        while self.ring.header.dumps_written() == before && start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
