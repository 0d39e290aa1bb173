//! The functions and structs of `colltrace.h`, which cbindgen makes from this file and
//! `vocabulary.rs`. All of it is promised for ever: a struct may only grow at its end, by fields
//! for which zero means what their absence did, and without padding.

#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_void};

use colltrace_recorder::Recorder;

use super::{calls, communicators, read_sized};
use crate::binding::stubs::pass_return_address;
use crate::intercept::harmlessly;
use crate::process;
use crate::thread::Thread;

/// A registered communicator. 0 is none, and may be passed on like any other.
pub type colltrace_comm = u64;

/// A call that has begun. 0 is none, and may be passed on like any other.
pub type colltrace_call = u64;

/// One member's view of a communicator.
#[repr(C)]
pub struct colltrace_comm_info {
    /// `sizeof(colltrace_comm_info)`.
    pub struct_size: u32,
    /// This member's rank in it, from 0.
    pub rank: i32,
    /// The number of members.
    pub size: i32,
    /// The number of bytes at `id`.
    pub id_size: u32,
    /// Bytes that all members share, and that no other communicator of this library in the job has.
    pub id: *const c_void,
    /// What reports call it, such as "tp". May be null.
    pub name: *const c_char,
    /// The name of your library, the same on all members. May be null.
    pub library: *const c_char,
}

/// What a call asks for. Fields that its operation has no use for are ignored.
#[repr(C)]
pub struct colltrace_call_info {
    /// `sizeof(colltrace_call_info)`.
    pub struct_size: u32,
    /// A `COLLTRACE_OP_` value.
    pub op: u32,
    /// The number of elements in one rank's share, or in the message.
    pub count: u64,
    /// A `COLLTRACE_TYPE_` value.
    pub datatype: u32,
    /// A `COLLTRACE_REDUCE_` value.
    pub reduce_op: u32,
    /// The root, destination or source, as a rank in the communicator.
    pub peer: i32,
    /// A message's tag, from 0.
    pub tag: i32,
    /// Queued calls with the same value run in order, as on a device's stream. It is never followed.
    pub stream: *const c_void,
    /// The return address that reports show, such as `__builtin_return_address(0)`. If it is null,
    /// they show the call of `colltrace_call_begin`.
    pub caller: *const c_void,
}

/// Registers a communicator, and starts recording in this process. Nothing is sent, and `info` is
/// not kept. Returns 0 if recording is off or `info` makes no sense.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn colltrace_comm_register(
    info: *const colltrace_comm_info,
) -> colltrace_comm {
    // SAFETY: the caller vouches for the struct, and for what it points to.
    with(process::recorder(), |recorder| unsafe {
        communicators::register(recorder, read_sized(info))
    })
}

/// Notes that a communicator has been destroyed. Its open calls can still be finished.
#[unsafe(no_mangle)]
pub extern "C" fn colltrace_comm_end(comm: colltrace_comm) {
    with(process::recording(), |recorder| communicators::end(recorder, comm));
}

/// Records that a call begins. The rank counts as waiting in it until `colltrace_call_finish`.
/// Threads must take turns to begin the collectives of one communicator.
#[unsafe(naked)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn colltrace_call_begin(
    comm: colltrace_comm,
    info: *const colltrace_call_info,
) -> colltrace_call {
    pass_return_address!(begin_from)
}

/// Records how a call ended, from any thread. `outcome` is a `COLLTRACE_OUTCOME_` value, and `error`
/// your library's own code for a call that failed or was refused.
#[unsafe(no_mangle)]
pub extern "C" fn colltrace_call_finish(call: colltrace_call, outcome: u32, error: i32) {
    with(process::recording(), |recorder| calls::finish(recorder, call, outcome, error));
}

/// Notes that this process starts a training step, for reports to name. It changes no verdict.
#[unsafe(no_mangle)]
pub extern "C" fn colltrace_step(step: u64) {
    with(process::recording(), |recorder| recorder.mark_step(Thread::current().id(), step));
}

/// Writes this process's dump, and waits for that for at most 5 seconds.
#[unsafe(no_mangle)]
pub extern "C" fn colltrace_dump() {
    with(process::started(), Recorder::dump_now);
}

unsafe extern "C" fn begin_from(
    comm: colltrace_comm,
    info: *const colltrace_call_info,
    return_address: f64,
) -> colltrace_call {
    with(process::recording(), |recorder| {
        // SAFETY: the caller vouches for the struct.
        calls::begin(recorder, comm, unsafe { read_sized(info) }, return_address.to_bits() as usize)
    })
}

/// Without a recorder, or after a panic, the result is 0.
#[inline(always)]
fn with<T: Default>(
    recorder: Option<&'static Recorder>,
    work: impl FnOnce(&'static Recorder) -> T,
) -> T {
    recorder
        .and_then(|recorder| harmlessly(Thread::current(), || Some(work(recorder))))
        .unwrap_or_default()
}
