//! Waiting that is no call of its own: a loop of tests or probes, or a wait for one of Gloo's messages.

use super::call::CallRef;
use super::table::CallTable;
use crate::{CallFlags, Nanos, Op, State};

/// For each unbroken call of `table`: when the gap before it began, and how much of that gap may have been waiting.
pub fn polled_gaps(table: &CallTable) -> impl Iterator<Item = (Nanos, Nanos)> {
    let tests_requests = ends_requests_without_waits(table);
    // When the last of the requests so far was seen to finish.
    let mut open_until = 0;
    let mut covered_until = None;
    table.unbroken_calls().map(move |call| {
        let gap_start = covered_until.unwrap_or(call.entered);
        let is_request = call.has(CallFlags::NONBLOCKING);
        covered_until =
            Some(gap_start.max(if is_request { call.entered } else { call.last_seen() }));
        // Any number of probes may have failed before the one that is recorded.
        let until =
            if is_request && is_probe(call) { call.entered } else { open_until.min(call.entered) };
        if tests_requests && is_ended_request(call) {
            open_until = open_until.max(call.last_seen());
        }
        (gap_start, until.saturating_sub(gap_start))
    })
}

/// Whether more requests have ended than the recorded waits are known to account for.
fn ends_requests_without_waits(table: &CallTable) -> bool {
    let balance = |call: CallRef<'_>| match call.op() {
        _ if call.has(CallFlags::UNTRACED_REQUESTS) => 0,
        Op::Wait if call.state == State::Finished => -i128::from(call.args.count),
        Op::WaitAny if call.state == State::Finished => -i128::from(call.args.count.min(1)),
        _ => is_ended_request(call).into(),
    };
    table.signatures().any(|it| it.has(CallFlags::NONBLOCKING))
        && table.unbroken_calls().map(balance).sum::<i128>() > 0
}

fn is_probe(call: CallRef<'_>) -> bool {
    matches!(call.op(), Op::Probe | Op::MatchingProbe)
}

fn is_ended_request(call: CallRef<'_>) -> bool {
    call.has(CallFlags::NONBLOCKING)
        && matches!(call.state, State::Finished | State::Cancelled)
        && !is_probe(call)
}
