//! A dump that the job asks for itself.

use std::time::{Duration, Instant};

use colltrace_trace::Reason;

use crate::Recorder;
use crate::dumper::Ticket;

/// How long a hung dump folder may hold the caller up.
const PATIENCE: Duration = Duration::from_secs(5);

impl Recorder {
    /// Asks for a dump, and waits until one has been tried: the caller may be about to abort.
    pub fn dump_now(&self) {
        let (ticket, start) = (self.dumper.request(Reason::Request), Instant::now());
        while !self.has_dumped(ticket) && start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Whether the dump, and any copy of it, has been tried.
    pub(crate) fn has_dumped(&self, ticket: Ticket) -> bool {
        self.dumper.has_served(ticket) && !self.is_copying_a_dump()
    }
}
