//! The words that the recorder and the analyzer share, and the two files that carry them: the
//! [`ring`] that a running process writes, and the [`dump`] that outlives it.
//!
//! Nothing here knows a vendor or a verdict. `docs/formats.md` describes both files.

pub mod agreement;
pub mod alert_file;
mod communicator;
pub mod config;
mod datatype;
pub mod dump;
mod environment;
mod errors;
mod event;
pub mod folder;
mod format;
pub mod graph;
pub mod hash;
pub mod history;
pub mod host;
pub mod job_end;
mod key_table;
mod launch;
pub mod load_log;
mod mounts;
mod msgpack;
mod op;
pub mod orphans;
mod pauses;
pub mod pipe;
pub mod places;
mod proc_stat;
mod process;
pub mod ring;
mod sample;
pub mod secrets;
pub mod seen;
mod stacks;
mod summary;
pub mod variables;

pub use communicator::{Channel, CommFlags, CommId, CommState, Communicator, Direction};
pub use datatype::{DataType, ReduceOp};
pub use environment::Environment;
pub use errors::ReadError;
pub use event::{
    ANY, Awaited, Call, CallFlags, Event, MILLISECOND, NO_PEER, Nanos, SECOND, SiteId, Splits,
    State, UNKNOWN_STEP, WaitMode,
};
pub use key_table::KeyTable;
pub use launch::Launch;
pub use mounts::Mounts;
pub use op::{Op, OpKind};
pub use pauses::Pauses;
pub use proc_stat::ProcStat;
pub use process::{Library, MarkerMode, Module, Process, Settings, Site};
pub use sample::{AwaitedInput, Exception, Sample, Thread, ThreadState};
pub use stacks::{Code, Frame, FrameId, MAX_DEPTH, NameId, Stacks, StacksBuilder};
pub use summary::{DeviceError, ProcessState, Reason, Summary};

/// The result that is recorded for a call that a C++ exception ended.
pub const THROWN: i32 = -1;
