//! Deciding how a launched call will be seen to end, and placing its markers.

use colltrace_recorder::markers::{Aim, Lease, Target};
use colltrace_recorder::{Comm, OpenCall};
use colltrace_trace::{Call, CallFlags, CommFlags, State};

use super::library::Library;
use crate::intercept::Context;
use crate::runtimes::Completion;

/// How the end of a call that succeeds becomes known.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Unseen,
    /// It is over once it is launched.
    AtOnce,
    AtMarker(Target),
}

/// A call that waits for its marker.
pub(super) struct Unmarked {
    pub(super) call: OpenCall,
    pub(super) target: Target,
    pub(super) start: Option<Lease>,
}

/// Looks at a call that is about to be entered, and flags it if it is being captured.
#[inline(always)]
pub(super) fn ending(
    context: &Context,
    library: &Library,
    comm: Option<Comm>,
    call: &mut Call,
) -> Ending {
    match library.completion(context) {
        _ if call.flags.contains(CallFlags::NO_EFFECT) => Ending::AtOnce,
        Completion::OnReturn if call.stream == 0 && context.thread.group.batch() == 0 => {
            Ending::AtOnce
        }
        Completion::Markers(runtime) if context.recorder.has_markers() => {
            let stream = call.stream as usize;
            let aim = || context.recorder.aim(runtime, stream, comm, context.thread.id());
            match context.thread.group.aim_once(stream, comm, aim) {
                Aim::Runs(target) => target.map_or(Ending::Unseen, Ending::AtMarker),
                Aim::Captured => {
                    comm.inspect(|comm| comm.flag(CommFlags::REPLAYED));
                    call.flags |= CallFlags::CAPTURED | CallFlags::NO_EFFECT;
                    Ending::AtOnce
                }
            }
        }
        _ => Ending::Unseen,
    }
}

impl Ending {
    #[inline(always)]
    pub(super) fn unfollowed(call: &Call) -> Ending {
        if call.flags.contains(CallFlags::NO_EFFECT) { Ending::AtOnce } else { Ending::Unseen }
    }

    /// The state of a launched call that gets no marker.
    #[inline]
    pub(super) fn state(self) -> State {
        if self == Ending::AtOnce { State::Finished } else { State::Queued }
    }

    #[inline]
    pub(super) fn target(self) -> Option<Target> {
        if let Ending::AtMarker(target) = self { Some(target) } else { None }
    }
}

/// Places one marker on each stream of `calls`, which have been launched, and empties the list.
pub(super) fn mark_all(context: &Context, calls: &mut Vec<Unmarked>) {
    while let Some(first) = calls.first_mut() {
        let (target, start) = (first.target, first.start.take());
        let count = calls.iter().filter(|call| call.target == target).count();
        let together = calls.extract_if(.., |call| call.target == target);
        context.recorder.mark_end(target, true, start, count, together.map(|it| it.call));
    }
}
