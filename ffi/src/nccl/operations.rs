//! Collectives, sends and receives.

use std::ffi::{c_int, c_uint};

use colltrace_trace::{Call, CallFlags, Op, OpKind, State};

use super::{MISSING, creation, datatype, end, reduce_op};
use crate::Opaque;
use crate::binding::wrap;
use crate::intercept::Intercepted;

/// Wraps an operation and, where it has one, its twin that takes a configuration too.
macro_rules! operations {
    (@one $name:ident ($($argument:ident: $type:ty),*) [$($extra:tt)*] $call:expr) => {
        wrap! {
            fn $name($($argument: $type,)* comm: Opaque, stream: Opaque, $($extra)*)
                |intercepted| trace(intercepted, comm, || Call { stream: stream as u64, ..$call });
        }
    };
    (@twin [] $($rest:tt)*) => {};
    (@twin [$twin:ident] $parameters:tt $call:expr) => {
        operations!(@one $twin $parameters [config: Opaque] $call);
    };
    ($($name:ident $(, $twin:ident)? ($($parameters:tt)*) => $call:expr;)*) => {$(
        operations!(@one $name ($($parameters)*) [] $call);
        operations!(@twin [$($twin)?] ($($parameters)*) $call);
    )*};
}

operations! {
    ncclAllReduce, ncclAllReduceConfig(send: Opaque, recv: Opaque, count: usize, dtype: c_int, op: c_int)
        => Call { reduce_op: reduce_op(op), ..moving(Op::AllReduce, count, dtype) };
    ncclReduce, ncclReduceConfig(send: Opaque, recv: Opaque, count: usize, dtype: c_int, op: c_int, root: c_int)
        => Call { reduce_op: reduce_op(op), peer: root, ..moving(Op::Reduce, count, dtype) };
    ncclReduceScatter, ncclReduceScatterConfig(send: Opaque, recv: Opaque, count: usize, dtype: c_int, op: c_int)
        => Call { reduce_op: reduce_op(op), ..moving(Op::ReduceScatter, count, dtype) };
    ncclBroadcast, ncclBroadcastConfig(send: Opaque, recv: Opaque, count: usize, dtype: c_int, root: c_int)
        => Call { peer: root, ..moving(Op::Broadcast, count, dtype) };
    ncclBcast(buffer: Opaque, count: usize, dtype: c_int, root: c_int)
        => Call { peer: root, ..moving(Op::Broadcast, count, dtype) };
    ncclAllGather, ncclAllGatherConfig(send: Opaque, recv: Opaque, count: usize, dtype: c_int)
        => moving(Op::AllGather, count, dtype);
    ncclAlltoAll, ncclAlltoAllConfig(send: Opaque, recv: Opaque, count: usize, dtype: c_int)
        => moving(Op::AllToAll, count, dtype);
    ncclGather, ncclGatherConfig(send: Opaque, recv: Opaque, count: usize, dtype: c_int, root: c_int)
        => Call { peer: root, ..moving(Op::Gather, count, dtype) };
    ncclScatter, ncclScatterConfig(send: Opaque, recv: Opaque, count: usize, dtype: c_int, root: c_int)
        => Call { peer: root, ..moving(Op::Scatter, count, dtype) };
    ncclSend(buffer: Opaque, count: usize, dtype: c_int, peer: c_int)
        => Call { peer, ..moving(Op::Send, count, dtype) };
    ncclRecv(buffer: Opaque, count: usize, dtype: c_int, peer: c_int)
        => Call { peer, ..moving(Op::Recv, count, dtype) };
    ncclPutSignal(
        buffer: Opaque, count: usize, dtype: c_int, peer: c_int, window: Opaque, offset: usize,
        signal: c_int, context: c_int, flags: c_uint
    ) => Call { peer, tag: signal, ..moving(Op::PutSignal, count, dtype) };
    ncclSignal(peer: c_int, signal: c_int, context: c_int, flags: c_uint)
        => Call { peer, tag: signal, ..Call::new(Op::Signal) };
    ncclWaitSignal(count: c_int, descriptors: Opaque)
        => Call { count: count as u64, ..Call::new(Op::WaitSignal) };
}

#[inline(always)]
fn moving(op: Op, count: usize, dtype: c_int) -> Call {
    let is_dropped = count == 0 && op.kind() == OpKind::Collective;
    let flags = if is_dropped { CallFlags::NO_EFFECT } else { CallFlags::empty() };
    Call { flags, count: count as u64, dtype: datatype(dtype), ..Call::new(op) }
}

/// Generic, so that each operation gets its own copy with its constants folded in.
#[inline(always)]
fn trace(intercepted: Intercepted<'_>, handle: Opaque, describe: impl FnOnce() -> Call) -> c_int {
    intercepted.trace(
        #[inline(always)]
        |context| {
            let caller = context.thread.group.caller(context);
            Some(context.recorder.enter(
                caller,
                creation::communicator(context, handle),
                &describe(),
                Default::default(),
            ))
        },
        #[inline(always)]
        |context, call, result| {
            if context.thread.group.takes(result) {
                context.thread.group.add(call, None);
            } else {
                end(call, result, State::Queued);
            }
        },
    )
}
