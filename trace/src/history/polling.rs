//! Waiting that is no call of its own: a loop of tests or probes, or a wait for one of Gloo's messages.

use super::call::CallRef;
use super::table::CallTable;
use crate::{CallFlags, Nanos, Op, State};

/// Tells how much of each gap between a process's calls may have been waiting.
pub struct Polling {
    /// Whether more requests have finished than its recorded waits account for.
    ends_requests_unseen: bool,
    /// When the last of the requests so far was seen to finish.
    open_until: Nanos,
}

impl Polling {
    /// Starts before the first unbroken call of `table`.
    pub fn of(table: &CallTable) -> Polling {
        let balance = |call: CallRef<'_>| match call.op() {
            Op::Wait if call.state == State::Finished => -i128::from(call.args.count),
            Op::WaitAny if call.state == State::Finished => -1,
            _ => is_finished_request(call).into(),
        };
        let ends_requests_unseen = table.signatures().any(|it| it.has(CallFlags::NONBLOCKING))
            && table.unbroken_calls().map(balance).sum::<i128>() > 0;
        Polling { ends_requests_unseen, open_until: 0 }
    }

    /// The possible waiting between `gap_start` and `call`. Ask once for each call, in order.
    pub fn before(&mut self, call: CallRef<'_>, gap_start: Nanos) -> Nanos {
        // Any number of probes may have failed before the one that is recorded.
        let until = if is_probe(call) && call.has(CallFlags::NONBLOCKING) {
            call.entered
        } else {
            self.open_until.min(call.entered)
        };
        if self.ends_requests_unseen && is_finished_request(call) {
            self.open_until = self.open_until.max(call.last_seen());
        }
        until.saturating_sub(gap_start)
    }
}

fn is_probe(call: CallRef<'_>) -> bool {
    matches!(call.op(), Op::Probe | Op::MatchingProbe)
}

fn is_finished_request(call: CallRef<'_>) -> bool {
    call.has(CallFlags::NONBLOCKING) && call.state == State::Finished && !is_probe(call)
}
