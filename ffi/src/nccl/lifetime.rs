//! The other communicator calls: ids, pausing, errors and ending.

use std::ffi::c_int;

use colltrace_trace::{Call, CommFlags, CommState, Op, State};

use super::{MISSING, SUCCESS, end, is_error};
use crate::Opaque;
use crate::binding::wrap;
use crate::intercept::{Context, Intercepted};

wrap! {
    // Launchers make ids too, and a launcher is no rank. So only a failure is recorded.
    fn ncclGetUniqueId(id: Opaque) |call| call.trace_result(
        |result| is_error(result).then_some(result),
        |context, result| end(context.enter(None, &Call::new(Op::GetUniqueId)), result, State::Finished),
    );
    fn ncclCommGetAsyncError(comm: Opaque, error: *mut c_int) |call| call.trace_result(
        |result| (result == SUCCESS).then(|| error.as_ref().copied()).flatten().filter(|&error| is_error(error)),
        |context, error| note_async_error(context, comm, error),
    );
    fn ncclCommGetUniqueId(comm: Opaque, id: Opaque) |call| trace(call, Op::GetUniqueId, comm, None);
    fn ncclCommSuspend(comm: Opaque, flags: c_int) |call| trace(call, Op::CommSuspend, comm, None);
    fn ncclCommResume(comm: Opaque) |call| trace(call, Op::CommResume, comm, None);
    fn ncclCommRevoke(comm: Opaque, flags: c_int) |call| trace(call, Op::CommRevoke, comm, None);
    fn ncclCommFinalize(comm: Opaque) |call| trace(call, Op::CommFinalize, comm, None);
    fn ncclCommDestroy(comm: Opaque) |call| trace(call, Op::CommDestroy, comm, Some(CommState::Destroyed));
    fn ncclCommAbort(comm: Opaque) |call| trace(call, Op::CommAbort, comm, Some(CommState::Aborted));
}

fn trace(intercepted: Intercepted<'_>, op: Op, handle: Opaque, ending: Option<CommState>) -> c_int {
    intercepted.trace(
        |context| {
            let comm = context.recorder.communicator(handle);
            Some((context.enter(comm, &Call::new(op)), comm))
        },
        |context, (call, comm), result| {
            end(call, result, State::Finished);
            if let Some((comm, state)) = comm.zip(ending).filter(|_| !is_error(result)) {
                context.recorder.end_communicator(comm, state);
            }
        },
    )
}

/// Frameworks poll for errors, so each communicator's is recorded once.
fn note_async_error(context: &Context, handle: Opaque, error: c_int) {
    let comm = context
        .recorder
        .communicator(handle)
        .filter(|comm| !comm.flags().contains(CommFlags::BROKEN));
    if let Some(comm) = comm {
        comm.flag(CommFlags::BROKEN);
        context.enter(Some(comm), &Call::new(Op::AsyncError)).end(State::Failed, error);
    }
}
