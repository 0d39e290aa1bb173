//! The ring: a mapped file that a process writes as it runs, and that outlives it.
//!
//! Every part of it is an array of 64-bit atomic words, so a reader in any thread or process can
//! look at any time, and a writer that is killed between two stores spoils at most one record.

mod channels;
mod clock;
mod communicators;
mod errors;
mod events;
mod file;
mod follower;
mod graphs;
mod header;
mod jumps;
mod layout;
mod mapping;
mod notes;
mod packed;
mod probes;
mod samples;
mod slots;
mod snapshot;
mod splits;

pub use clock::{Clock, DEVICE_POLL_INTERVAL, HEARTBEAT, Ticks, unix_time_at};
pub use communicators::{COMMUNICATORS, CommRecord};
pub use errors::{NotedError, RaisedError};
pub use events::{Entry, EventSlot};
pub use file::{FoundRing, OwnRing, RingCopy, SUFFIX, has_magic, hold, local_rings};
pub use follower::{Follower, Sighting};
pub use graphs::MAX_GRAPH_CALLS;
pub use header::Header;
pub use jumps::NotedJump;
pub use layout::{Areas, Layout};
pub use notes::Note;
pub use probes::{OpenPoll, Probe};
pub use snapshot::{Activity, Snapshot};
pub use splits::SplitsRef;

/// Two 32-bit values in one word.
#[inline]
const fn join(low: u32, high: u32) -> u64 {
    low as u64 | (high as u64) << 32
}

/// The inverse of [`join`].
#[inline]
const fn halves(word: u64) -> (u32, u32) {
    (word as u32, (word >> 32) as u32)
}
