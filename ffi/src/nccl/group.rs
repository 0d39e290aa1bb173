//! Groups. Nothing in one is launched, or even certain to be, until its outermost end.

use std::cell::Cell;
use std::ffi::c_int;
use std::num::NonZero;
use std::sync::LazyLock;

use colltrace_recorder::{Caller, OpenCall};
use colltrace_trace::ring::Ticks;
use colltrace_trace::{Call, Op, State, WaitMode};
use crossbeam::queue::ArrayQueue;

use super::creation::Creation;
use super::{MISSING, end, is_error, state_after};
use crate::Opaque;
use crate::binding::wrap;
use crate::intercept::{Context, Intercepted};

/// Each member holds a slot of the ring. Later ones are recorded as queued at once.
const MAX_MEMBERS: usize = 1024;

type Members = Vec<(OpenCall, Option<Box<Creation>>)>;

/// Lists that groups have finished with. A thread cannot keep its own, as it could not free it.
static SPARE_LISTS: LazyLock<ArrayQueue<Members>> = LazyLock::new(|| ArrayQueue::new(8));

/// The group that one thread has started.
pub(crate) struct OpenGroup {
    depth: Cell<u32>,
    /// 0 outside a group.
    batch: Cell<u32>,
    /// `None` outside a group.
    started: Cell<Option<NonZero<Ticks>>>,
    members: Cell<Members>,
    has_overflowed: Cell<bool>,
}

wrap! {
    fn ncclGroupStart() |intercepted| intercepted.trace(|_| Some(()), start);
    fn ncclGroupEnd() |intercepted| trace_end(intercepted, Op::GroupEnd);
    fn ncclGroupSimulateEnd(info: Opaque) |intercepted| trace_end(intercepted, Op::GroupSimulateEnd);
}

impl OpenGroup {
    pub(crate) const fn new() -> OpenGroup {
        OpenGroup {
            depth: Cell::new(0),
            batch: Cell::new(0),
            started: Cell::new(None),
            members: Cell::new(Vec::new()),
            has_overflowed: Cell::new(false),
        }
    }

    #[inline]
    pub(super) fn batch(&self) -> u32 {
        self.batch.get()
    }

    /// Operations in a group all take its starting time, since none of them does anything yet.
    #[inline(always)]
    pub(super) fn caller(&self, context: &Context) -> Caller {
        Caller { at: self.started.get(), ..context.caller(self.batch()) }
    }

    /// Whether a call that returned `result` has joined this group.
    #[inline]
    pub(super) fn takes(&self, result: c_int) -> bool {
        self.batch() != 0 && !is_error(result)
    }

    #[inline(never)]
    pub(super) fn add(&self, mut call: OpenCall, creation: Option<Box<Creation>>) {
        let mut members = self.members.take();
        if members.capacity() == 0 {
            members = SPARE_LISTS.pop().unwrap_or_default();
        }
        if members.len() < MAX_MEMBERS || creation.is_some() {
            call.post_untimed();
            members.push((call, creation));
        } else {
            call.end(State::Queued, 0);
            self.has_overflowed.set(true);
        }
        self.members.set(members);
    }

    /// Lets go of the members without touching their slots, which are the parent process's.
    pub(crate) fn forget(&self) {
        std::mem::forget(self.members.take());
        self.started.set(None);
    }
}

fn start(context: &Context, (): (), result: c_int) {
    let group = &context.thread.group;
    if !is_error(result) && group.depth.replace(group.depth.get() + 1) == 0 {
        group.batch.set(context.thread.new_batch());
        group.started.set(NonZero::new(context.recorder.now()));
    }
}

fn trace_end(intercepted: Intercepted<'_>, op: Op) -> c_int {
    intercepted.trace(
        |context| enter_end(context, op),
        |context, (call, members), result| {
            let is_launched =
                op == Op::GroupEnd && state_after(result, State::Queued) != State::Withdrawn;
            settle_members(context, members, is_launched.then_some(result));
            end(call, result, State::Finished);
        },
    )
}

/// Returns nothing for an inner end.
fn enter_end(context: &Context, op: Op) -> Option<(OpenCall, Members)> {
    let group = &context.thread.group;
    if group.depth.replace(group.depth.get().saturating_sub(1)) > 1 {
        return None;
    }
    group.started.set(None);
    let members = group.members.take();
    let call = Call { count: members.len() as u64, ..Call::new(op) };
    let now = context.recorder.now();
    let caller = Caller { at: NonZero::new(now), ..context.caller(group.batch.take()) };
    let call = context.recorder.enter(caller, None, &call, Default::default());
    // The end may block on peers while connections are made.
    members.iter().for_each(|(member, _)| member.set_awaited(WaitMode::All, now, caller.site));
    Some((call, members))
}

/// `launch_result` is `None` if the group's work was dropped.
fn settle_members(context: &Context, mut members: Members, launch_result: Option<c_int>) {
    if context.thread.group.has_overflowed.take() && launch_result.is_none() {
        context.recorder.mark_unreliable();
    }
    // Newest first, so that numbers can be given back.
    for (call, creation) in members.drain(..).rev() {
        let on_success = if creation.is_some() { State::Finished } else { State::Queued };
        // The error code is on the group's end, so that one error is not counted many times.
        let state =
            launch_result.map_or(State::Withdrawn, |result| state_after(result, on_success));
        call.end(state, 0);
        if let Some(creation) = creation {
            // SAFETY: NCCL writes the new handle as late as the group's end, so its place is valid.
            unsafe { creation.settle(context, state) };
        }
    }
    if members.capacity() != 0 {
        let _ = SPARE_LISTS.push(members);
    }
}
