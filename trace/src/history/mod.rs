//! One process's calls in memory: all of them in a [`CallTable`], or an [`Excerpt`] that says enough about
//! most ranks.
//!
//! The writer of a dump stores its excerpt, so that a reader of 100,000 dumps need not unpack their calls.

mod budget;
mod builder;
mod call;
mod checksums;
mod excerpt;
mod merger;
mod polling;
mod renumber;
mod sampled;
mod table;

pub use budget::{Budget, MIN_PAUSE, STRETCHES, has_only_odd_pauses, is_regular};
pub use builder::{SignatureId, TableBuilder};
pub use call::{CallRef, CallSignature, ENTRY_RESOLUTION, Replay, SequenceKey};
pub use checksums::{CHECKPOINT, Sums, fingerprint};
pub use excerpt::{Excerpt, SequenceOutline};
pub use merger::{Merged, Merger};
pub use polling::polled_gaps;
pub use renumber::MessageCounts;
pub use sampled::is_untimed;
pub use table::CallTable;
