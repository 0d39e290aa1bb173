//! One process's view of one communicator.

use serde::{Deserialize, Serialize};

use crate::{Op, OpKind};

/// Names a communicator within one process. Never 0, and not reused while anything refers to it.
pub type CommId = u32;

/// Where a communicator is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommState {
    /// Being made, or in use.
    #[default]
    Live = 0,
    /// Ended in the ordinary way.
    Destroyed = 1,
    /// Ended with its work abandoned.
    Aborted = 2,
    /// Its creation failed.
    Failed = 3,
}

/// Facts about a communicator that limit what can be concluded from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CommFlags(u16);

bitflags::bitflags! {
    impl CommFlags: u16 {
        /// Its ranks are the job's global ranks.
        const WORLD = 1;
        /// No other run of any job has the same identity.
        const UNIQUE = 1 << 1;
        /// The members have no identity in common, so their calls cannot be lined up.
        const UNSHARED = 1 << 2;
        /// It joins two groups. Ranks are numbered through both, and messages cross between them.
        const INTER = 1 << 3;
        /// A wildcard receive may have taken any message, so receive numbers are lower bounds.
        const WILDCARDS = 1 << 4;
        /// A message was cancelled or went unseen, so message numbers say nothing.
        const MISNUMBERED = 1 << 5;
        /// Some channels are not listed: a missing one is unknown, not unused.
        const CHANNELS_LOST = 1 << 6;
        /// The library has reported an error on it that belongs to no call.
        const BROKEN = 1 << 7;
        /// Its members do not count their collectives alike.
        const UNCOUNTED = 1 << 8;
        /// Graphs may replay calls on it that go uncounted.
        const REPLAYED = 1 << 9;
        /// The job has called off its work, so a call that leaves its stream may not have finished.
        const CALLED_OFF = 1 << 10;
        /// A call on it has failed, and may or may not have counted for the library.
        const IN_DOUBT = 1 << 11;
        /// Calls on it were captured into graphs.
        const CAPTURED = 1 << 12;
        /// Its calls may go on in the background after they return.
        const NON_BLOCKING = 1 << 13;
        /// It may have more members than its size says, as in a log that names only some.
        const OPEN_ENDED = 1 << 14;
        /// Its process makes one-sided calls, whose times are not kept.
        const ONE_SIDED = 1 << 15;
    }
}

/// Which way messages go on a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    /// To the peer.
    Send,
    /// From the peer.
    Receive,
}

impl Direction {
    /// Which half of a message `op` is, if it is one.
    #[inline]
    pub const fn of(op: Op) -> Option<Direction> {
        match op.kind() {
            OpKind::Send => Some(Direction::Send),
            OpKind::Receive => Some(Direction::Receive),
            _ => None,
        }
    }
}

/// The messages with one tag that go one way between this rank and one peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Channel {
    /// The other end, as a rank in the communicator.
    pub peer: i32,
    /// To it or from it.
    pub direction: Direction,
    /// The tag, or 0 in a library that has none.
    pub tag: i32,
    /// How many sends or receives were made.
    pub count: u64,
}

/// One rank's membership of a communicator.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Communicator {
    /// What this process's events call it.
    pub serial: CommId,
    /// The same on every member.
    pub identity: u64,
    /// The communicator that it was made from, or 0.
    pub parent: CommId,
    /// An index into the summary's libraries.
    pub library: u8,
    /// This member's rank in it.
    pub rank: u32,
    /// The number of members.
    pub size: u32,
    /// The device that this member uses, where the library tells.
    pub device: Option<u32>,
    /// The name that the job gave it, or empty.
    pub name: String,
    /// Whether it still exists.
    pub state: CommState,
    /// Limits on what can be concluded.
    pub flags: CommFlags,
    /// How many collectives this member has entered.
    pub collectives: u64,
    /// The running hash after the last of them.
    pub hash: u32,
    /// Counts of sends and receives.
    pub channels: Vec<Channel>,
}
