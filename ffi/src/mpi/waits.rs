//! What happens to a request: start, wait, test, cancel and free.
//!
//! A posted request counts as a wait only while a thread is blocked on it or keeps polling it.

use std::ffi::c_int;
use std::num::NonZero;

use colltrace_recorder::{Caller, OpenCall};
use colltrace_trace::ring::Ticks;
use colltrace_trace::{Call, CallFlags, CommFlags, Op, State, WaitMode};

use super::abi::Handle;
use super::fortran::wrap;
use super::requests::{Role, TakenList};
use super::{MISSING, Mpi, SUCCESS, trace};
use crate::array;
use crate::intercept::{Context, Intercepted};

/// The job's array of request handles.
#[derive(Clone, Copy)]
struct Handles(*const Handle, c_int);

/// How the real call tells which requests it completed, and so where their statuses are.
#[derive(Clone, Copy)]
enum Completed {
    All,
    AllIf(*const c_int),
    One(*const c_int),
    Several { count: *const c_int, indexes: *const c_int },
}

/// A wait or test that is under way.
struct Watch {
    mode: WaitMode,
    requests: TakenList<'static>,
    has_untraced: bool,
    entered: Ticks,
    /// A wait's own event. A test has none.
    call: Option<OpenCall>,
}

type Statuses = *mut c_int;

wrap! {
    fn MPI_Wait(request: *mut Handle, status: Statuses)
        |call| watch(call, WaitMode::All, Handles(request, 1), Completed::All, status);
    fn MPI_Waitall(count: c_int, requests: *mut Handle, statuses: Statuses)
        |call| watch(call, WaitMode::All, Handles(requests, count), Completed::All, statuses);
    fn MPI_Waitany(count: c_int, requests: *mut Handle, index: *mut c_int, status: Statuses)
        |call| watch(call, WaitMode::Any, Handles(requests, count), Completed::One(index), status);
    fn MPI_Waitsome(total: c_int, requests: *mut Handle, count: *mut c_int, indexes: *mut c_int, statuses: Statuses)
        |call| watch(call, WaitMode::Any, Handles(requests, total), Completed::Several { count, indexes }, statuses);
    fn MPI_Test(request: *mut Handle, is_done: *mut c_int, status: Statuses)
        |call| watch(call, WaitMode::Polled, Handles(request, 1), Completed::AllIf(is_done), status);
    fn MPI_Testall(count: c_int, requests: *mut Handle, is_done: *mut c_int, statuses: Statuses)
        |call| watch(call, WaitMode::Polled, Handles(requests, count), Completed::AllIf(is_done), statuses);
    fn MPI_Testany(count: c_int, requests: *mut Handle, index: *mut c_int, is_done: *mut c_int, status: Statuses)
        |call| watch(call, WaitMode::Polled, Handles(requests, count), Completed::One(index), status);
    fn MPI_Testsome(total: c_int, requests: *mut Handle, count: *mut c_int, indexes: *mut c_int, statuses: Statuses)
        |call| watch(call, WaitMode::Polled, Handles(requests, total), Completed::Several { count, indexes }, statuses);
    fn MPI_Request_get_status(request: Handle, is_done: *mut c_int, status: Statuses)
        |call| watch(call, WaitMode::Polled, Handles(&raw const request, 1), Completed::AllIf(is_done), status);

    fn MPI_Start(request: *mut Handle) |call| start(call, Handles(request, 1));
    fn MPI_Startall(count: c_int, requests: *mut Handle) |call| start(call, Handles(requests, count));
    fn MPI_Cancel(request: *mut Handle) |call| trace(
        call,
        |context, mpi| Handles(request, 1).keys(mpi).next().map(|(_, key)| enter_cancel(context, mpi, key)),
        |_, mpi, call, result| mpi.end(call, result),
    );
    fn MPI_Request_free(request: *mut Handle) |call| trace(
        call,
        |_, mpi| mpi.requests.take(Handles(request, 1).keys(mpi).next()?.1),
        |_, _, taken, result| if result == SUCCESS { taken.remove() },
    );
}

impl Handles {
    /// The index and key of each request that is not null.
    ///
    /// # Safety
    /// The array is null or has its length.
    #[inline]
    unsafe fn keys(self, mpi: &Mpi) -> impl Iterator<Item = (usize, usize)> {
        let length = if self.0.is_null() { 0 } else { self.1.max(0) as usize };
        // SAFETY: the caller vouches for it.
        let keys = (0..length).map(move |index| (index, unsafe { mpi.abi.key_at(self.0, index) }));
        keys.filter(|&(_, key)| key != mpi.abi.null_request)
    }
}

impl Completed {
    /// Where the status of the request at `index` is, if the call completed it.
    ///
    /// # Safety
    /// The pointers are those of a real call that has succeeded.
    #[inline]
    unsafe fn status_of(self, index: usize) -> Option<usize> {
        // SAFETY: the caller vouches for them.
        unsafe {
            match self {
                Completed::All => Some(index),
                Completed::AllIf(is_done) => (*is_done != 0).then_some(index),
                Completed::One(only) => (*only as usize == index).then_some(0),
                Completed::Several { count, indexes } => {
                    array(indexes, *count).iter().position(|&done| done as usize == index)
                }
            }
        }
    }

    /// # Safety
    /// As for [`Completed::status_of`].
    unsafe fn is_nothing(self) -> bool {
        // SAFETY: the caller vouches for them.
        unsafe {
            match self {
                Completed::All => false,
                Completed::AllIf(count) | Completed::Several { count, .. } => *count == 0,
                Completed::One(only) => *only < 0,
            }
        }
    }
}

/// # Safety
/// The pointers are the real call's.
unsafe fn watch(
    call: Intercepted<'_>,
    mode: WaitMode,
    handles: Handles,
    completed: Completed,
    statuses: Statuses,
) -> c_int {
    // SAFETY: the caller vouches for them.
    unsafe {
        trace(
            call,
            |context, mpi| Watch::begin(context, mpi, mode, handles),
            |context, mpi, watch, result| match result {
                SUCCESS => watch.end(context, mpi, handles, completed, statuses),
                _ => watch.fail(context, mpi, handles, result),
            },
        )
    }
}

impl Watch {
    /// # Safety
    /// `handles` is the real call's array.
    unsafe fn begin(
        context: &Context,
        mpi: &'static Mpi,
        mode: WaitMode,
        handles: Handles,
    ) -> Option<Watch> {
        let mut watch = Watch {
            mode,
            requests: mpi.requests.list(),
            has_untraced: false,
            entered: 0,
            call: None,
        };
        let mut count = 0;
        // SAFETY: the caller vouches for it.
        for (index, key) in unsafe { handles.keys(mpi) } {
            let Some(taken) = mpi.requests.take(key) else {
                count += 1;
                // A handle that several finished sends share was taken for the first of them.
                watch.has_untraced |= !mpi.requests.has(key);
                continue;
            };
            // An inactive request counts no more than a null one.
            count += u64::from(taken.call.is_some());
            watch.requests.push(taken, index);
        }
        if watch.requests.is_empty() && !watch.has_untraced {
            return None;
        }
        let now = context.recorder.calls.now();
        watch.entered = now;
        if mode != WaitMode::Polled {
            let mut call = Call {
                count,
                ..Call::new(if mode == WaitMode::All { Op::Wait } else { Op::WaitAny })
            };
            call.flags.set(CallFlags::UNTRACED_REQUESTS, watch.has_untraced);
            let caller @ Caller { site, .. } =
                Caller { at: NonZero::new(now), ..context.caller(0) };
            watch.call =
                Some(context.recorder.calls.enter(caller, None, &call, Default::default()));
            watch.requests.for_each_request(|request| {
                request.open_calls().for_each(|call| call.set_awaited(mode, now, site))
            });
        }
        Some(watch)
    }

    /// # Safety
    /// The pointers are those of the real call, which has succeeded.
    unsafe fn end(
        self,
        context: &Context,
        mpi: &Mpi,
        handles: Handles,
        completed: Completed,
        statuses: Statuses,
    ) {
        let mut poll = None;
        // SAFETY: the caller vouches for the pointers, and each index came from `handles`.
        unsafe {
            for (mut request, index) in self.requests {
                if let Some(status) = completed.status_of(index) {
                    let state =
                        if request.take_cancel() { State::Cancelled } else { State::Finished };
                    if state == State::Finished {
                        mpi.note_match(&request, statuses, status);
                    }
                    request.end(state, 0);
                    if mpi.abi.key_at(handles.0, index) != request.key() {
                        request.remove();
                    }
                } else if self.mode == WaitMode::Polled {
                    let (now, site) =
                        *poll.get_or_insert_with(|| (context.recorder.calls.now(), context.site()));
                    request
                        .open_calls()
                        .for_each(|call| call.set_awaited(WaitMode::Polled, now, site));
                } else {
                    request.open_calls().for_each(|call| call.clear_awaited());
                }
            }
            // Spinning on a request that we cannot name is still waiting.
            if self.mode == WaitMode::Polled && self.has_untraced && completed.is_nothing() {
                context.recorder.calls.probe_missed(context.caller(0), None, &Call::new(Op::Probe));
                poll.get_or_insert_with(|| (context.recorder.calls.now(), 0));
            }
        }
        if let Some((returned, _)) = poll {
            context.thread.polls.add(context.recorder.calls, self.entered, returned);
        }
        if let Some(call) = self.call {
            call.end(State::Finished, 0);
        }
    }

    /// After an error only the handles tell which requests have ended, and not which of those failed.
    ///
    /// # Safety
    /// `handles` is the real call's array.
    #[cold]
    unsafe fn fail(self, context: &Context, mpi: &Mpi, handles: Handles, result: c_int) {
        for (mut request, index) in self.requests {
            // SAFETY: the caller vouches for it, and the index came from it.
            let is_freed = unsafe { mpi.abi.key_at(handles.0, index) } != request.key();
            request.end(if handles.1 == 1 { State::Failed } else { State::Untracked }, 0);
            if is_freed {
                request.remove();
            }
        }
        self.call
            .unwrap_or_else(|| context.enter(None, &Call::new(Op::Wait)))
            .end(State::Failed, result);
    }
}

/// # Safety
/// `handles` is the real call's array.
unsafe fn start(call: Intercepted<'_>, handles: Handles) -> c_int {
    let before = |context: &Context, mpi: &'static Mpi| {
        let mut started = mpi.requests.list();
        // SAFETY: the caller vouches for it.
        for (index, key) in unsafe { handles.keys(mpi) } {
            if let Some(mut request) = mpi.requests.take(key)
                && let Role::Persistent(call) = request.role
            {
                request.call = Some(
                    context.enter(mpi.recorder.calls.communicator_by_serial(request.comm), &call),
                );
                started.push(request, index);
            }
        }
        Some(started)
    };
    trace(call, before, |_, mpi, mut started, result| match result {
        SUCCESS => started.for_each_request(|request| request.post()),
        _ => started.for_each_request(|request| request.end(mpi.state_after(result), result)),
    })
}

/// Whether a cancel takes effect shows only in a status that the job may ignore.
fn enter_cancel(context: &Context, mpi: &Mpi, key: usize) -> OpenCall {
    let serial = mpi.requests.cancel(key);
    if serial.is_none() && mpi.requests.has_overflowed() {
        mpi.recorder.communicators.flag_all(mpi.library, CommFlags::MISNUMBERED);
    }
    let comm = serial.and_then(|serial| mpi.recorder.calls.communicator_by_serial(serial));
    comm.inspect(|comm| comm.flag(CommFlags::MISNUMBERED));
    context.enter(comm, &Call::new(Op::Cancel))
}
