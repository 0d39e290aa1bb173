//! The numbers of `colltrace.h`, and what they stand for. They never change, whatever the files' do.

use colltrace_trace::{DataType, Op, ReduceOp, State};

pub const COLLTRACE_OP_BARRIER: u32 = 1;
pub const COLLTRACE_OP_BROADCAST: u32 = 2;
pub const COLLTRACE_OP_REDUCE: u32 = 3;
pub const COLLTRACE_OP_ALL_REDUCE: u32 = 4;
pub const COLLTRACE_OP_GATHER: u32 = 5;
pub const COLLTRACE_OP_SCATTER: u32 = 6;
pub const COLLTRACE_OP_ALL_GATHER: u32 = 7;
pub const COLLTRACE_OP_ALL_TO_ALL: u32 = 8;
pub const COLLTRACE_OP_REDUCE_SCATTER: u32 = 9;
/// Any other call that all members make, such as one whose sizes differ by rank. Its arguments are
/// not compared.
pub const COLLTRACE_OP_OTHER_COLLECTIVE: u32 = 10;
pub const COLLTRACE_OP_SEND: u32 = 11;
pub const COLLTRACE_OP_RECV: u32 = 12;
/// Connecting the members of a communicator that has just been registered.
pub const COLLTRACE_OP_COMM_INIT: u32 = 13;

/// Also for a type that is not listed, with the count in bytes.
pub const COLLTRACE_TYPE_BYTE: u32 = 0;
pub const COLLTRACE_TYPE_I8: u32 = 1;
pub const COLLTRACE_TYPE_U8: u32 = 2;
pub const COLLTRACE_TYPE_I16: u32 = 3;
pub const COLLTRACE_TYPE_U16: u32 = 4;
pub const COLLTRACE_TYPE_I32: u32 = 5;
pub const COLLTRACE_TYPE_U32: u32 = 6;
pub const COLLTRACE_TYPE_I64: u32 = 7;
pub const COLLTRACE_TYPE_U64: u32 = 8;
pub const COLLTRACE_TYPE_F16: u32 = 9;
pub const COLLTRACE_TYPE_BF16: u32 = 10;
pub const COLLTRACE_TYPE_F32: u32 = 11;
pub const COLLTRACE_TYPE_F64: u32 = 12;
pub const COLLTRACE_TYPE_F8_E4M3: u32 = 13;
pub const COLLTRACE_TYPE_F8_E5M2: u32 = 14;

/// One that is not listed, or not known.
pub const COLLTRACE_REDUCE_OTHER: u32 = 0;
pub const COLLTRACE_REDUCE_SUM: u32 = 1;
pub const COLLTRACE_REDUCE_PRODUCT: u32 = 2;
pub const COLLTRACE_REDUCE_MAX: u32 = 3;
pub const COLLTRACE_REDUCE_MIN: u32 = 4;
pub const COLLTRACE_REDUCE_AVERAGE: u32 = 5;

/// The call's work is done.
pub const COLLTRACE_OUTCOME_FINISHED: u32 = 0;
/// It was handed to a device or a queue, and its end will not be reported.
pub const COLLTRACE_OUTCOME_QUEUED: u32 = 1;
/// It failed, and may have involved other ranks.
pub const COLLTRACE_OUTCOME_FAILED: u32 = 2;
/// It was turned down before it involved another rank, so the next call takes its place in the order.
pub const COLLTRACE_OUTCOME_REFUSED: u32 = 3;

/// The `peer` or `tag` of a receive that takes any.
pub const COLLTRACE_ANY: i32 = -1;
const _: () = assert!(COLLTRACE_ANY == colltrace_trace::ANY);

#[inline]
pub(super) fn op(number: u32) -> Op {
    match number {
        COLLTRACE_OP_BARRIER => Op::Barrier,
        COLLTRACE_OP_BROADCAST => Op::Broadcast,
        COLLTRACE_OP_REDUCE => Op::Reduce,
        COLLTRACE_OP_ALL_REDUCE => Op::AllReduce,
        COLLTRACE_OP_GATHER => Op::Gather,
        COLLTRACE_OP_SCATTER => Op::Scatter,
        COLLTRACE_OP_ALL_GATHER => Op::AllGather,
        COLLTRACE_OP_ALL_TO_ALL => Op::AllToAll,
        COLLTRACE_OP_REDUCE_SCATTER => Op::ReduceScatter,
        COLLTRACE_OP_OTHER_COLLECTIVE => Op::SomeCollective,
        COLLTRACE_OP_SEND => Op::Send,
        COLLTRACE_OP_RECV => Op::Recv,
        COLLTRACE_OP_COMM_INIT => Op::CommInit,
        _ => Op::Unknown,
    }
}

#[inline]
pub(super) fn datatype(number: u32) -> DataType {
    match number {
        COLLTRACE_TYPE_BYTE => DataType::BYTE,
        COLLTRACE_TYPE_I8 => DataType::I8,
        COLLTRACE_TYPE_U8 => DataType::U8,
        COLLTRACE_TYPE_I16 => DataType::I16,
        COLLTRACE_TYPE_U16 => DataType::U16,
        COLLTRACE_TYPE_I32 => DataType::I32,
        COLLTRACE_TYPE_U32 => DataType::U32,
        COLLTRACE_TYPE_I64 => DataType::I64,
        COLLTRACE_TYPE_U64 => DataType::U64,
        COLLTRACE_TYPE_F16 => DataType::F16,
        COLLTRACE_TYPE_BF16 => DataType::BF16,
        COLLTRACE_TYPE_F32 => DataType::F32,
        COLLTRACE_TYPE_F64 => DataType::F64,
        COLLTRACE_TYPE_F8_E4M3 => DataType::F8_E4M3,
        COLLTRACE_TYPE_F8_E5M2 => DataType::F8_E5M2,
        _ => DataType::vendor(number.cast_signed()),
    }
}

#[inline]
pub(super) fn reduce_op(number: u32) -> ReduceOp {
    match number {
        COLLTRACE_REDUCE_SUM => ReduceOp::SUM,
        COLLTRACE_REDUCE_PRODUCT => ReduceOp::PRODUCT,
        COLLTRACE_REDUCE_MAX => ReduceOp::MAX,
        COLLTRACE_REDUCE_MIN => ReduceOp::MIN,
        COLLTRACE_REDUCE_AVERAGE => ReduceOp::AVERAGE,
        COLLTRACE_REDUCE_OTHER | 6.. => ReduceOp::UNKNOWN,
    }
}

#[inline]
pub(super) fn state(number: u32) -> State {
    match number {
        COLLTRACE_OUTCOME_FINISHED => State::Finished,
        COLLTRACE_OUTCOME_QUEUED => State::Queued,
        COLLTRACE_OUTCOME_FAILED => State::Failed,
        COLLTRACE_OUTCOME_REFUSED => State::Withdrawn,
        _ => State::Untracked,
    }
}
