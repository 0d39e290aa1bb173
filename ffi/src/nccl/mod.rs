//! NCCL's host side. An operation returns once it is queued, so a return says nothing of its end.

mod creation;
mod group;
mod lifetime;
mod operations;

use std::ffi::c_int;

use colltrace_recorder::OpenCall;
use colltrace_trace::{DataType, ReduceOp, State};
pub(crate) use group::OpenGroup;

const SUCCESS: c_int = 0;
const INVALID_ARGUMENT: c_int = 4;
const INVALID_USAGE: c_int = 5;
const IN_PROGRESS: c_int = 7;

/// What a wrapper returns when no library stands behind it.
const MISSING: c_int = INVALID_USAGE;

/// Passed by value.
#[derive(Clone, Copy)]
#[repr(C)]
struct UniqueId([u8; 128]);

#[inline]
fn is_error(result: c_int) -> bool {
    result != SUCCESS && result != IN_PROGRESS
}

/// The state that `result` leaves a call in, where success means `on_success`.
#[inline]
fn state_after(result: c_int, on_success: State) -> State {
    match result {
        SUCCESS => on_success,
        IN_PROGRESS => State::Queued,
        INVALID_ARGUMENT | INVALID_USAGE => State::Withdrawn,
        _ => State::Failed,
    }
}

#[inline(always)]
fn end(call: OpenCall, result: c_int, on_success: State) {
    call.end(state_after(result, on_success), if is_error(result) { result } else { 0 });
}

#[inline]
fn datatype(number: c_int) -> DataType {
    use DataType as T;
    const TYPES: &[DataType] = &[
        T::I8,
        T::U8,
        T::I32,
        T::U32,
        T::I64,
        T::U64,
        T::F16,
        T::F32,
        T::F64,
        T::BF16,
        T::F8_E4M3,
        T::F8_E5M2,
    ];
    TYPES.get(number as usize).copied().unwrap_or_else(|| DataType::vendor(number))
}

/// The numbers of user-made ops differ between ranks, so they are not kept.
#[inline]
fn reduce_op(number: c_int) -> ReduceOp {
    const OPS: &[ReduceOp] =
        &[ReduceOp::SUM, ReduceOp::PRODUCT, ReduceOp::MAX, ReduceOp::MIN, ReduceOp::AVERAGE];
    OPS.get(number as usize).copied().unwrap_or(ReduceOp::USER)
}
