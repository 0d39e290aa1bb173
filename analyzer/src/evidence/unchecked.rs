//! What the records do not let us compare.

use colltrace_trace::{ANY, CallFlags, CommFlags, NO_PEER, Op, OpKind, ReduceOp, State};
use serde::Serialize;

use super::lateness::Lateness;
use crate::align::{Job, MatchedSequence};
use crate::model::{CallSignature, RankRecord, RecordId, sorted};

/// Something that could be wrong without the analysis showing it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unchecked {
    /// The roots of some calls.
    Roots,
    /// The reduce ops of some calls.
    ReduceOps,
    /// The sizes of some calls.
    Sizes,
    /// The calls on communicators whose members could not be matched.
    Groups,
    /// Whether the last calls finished.
    Completion,
    /// Whether a rank is steadily late.
    Lateness,
    /// Older calls of some ranks, which were needed and could not be read.
    OlderCalls,
}

/// Sorted. A world of one has nothing to compare.
pub(crate) fn in_job(job: &Job, lateness: &Lateness) -> Vec<Unchecked> {
    let is_unknown = |rank| {
        let last = job.last_attempt(rank);
        last.is_some_and(|it| it.state == State::Queued && !job[it.record].has_finished())
    };
    let mut found =
        Vec::from_iter(job.all_ranks().any(is_unknown).then_some(Unchecked::Completion));
    if job.world_size() > 1 {
        found.extend(job.records.ids().flat_map(|record| in_calls(job, record, |_| true)));
        // A graph hides how much of its time is waiting, so a slow device inside one does not show.
        let is_hidden = lateness.costs.is_empty()
            || lateness.is_hidden_by_polling
            || job.records.iter().any(RankRecord::launches_graphs);
        found.extend(is_hidden.then_some(Unchecked::Lateness));
    }
    found.extend(job.unread_files().next().map(|_| Unchecked::OlderCalls));
    sorted(found)
}

/// The arguments that were not compared in one sequence. Sorted.
pub(crate) fn in_sequence(job: &Job, sequence: &MatchedSequence) -> Vec<Unchecked> {
    sorted(sequence.participants.iter().flat_map(|participant| {
        let comm = job.communicator(**participant).serial;
        in_calls(job, participant.record, move |call| {
            call.comm == comm && (call.kind() != OpKind::Collective) == sequence.is_channel()
        })
    }))
}

/// Whether other ranks' calls can be matched with this one. Only our own recorder notes whom a
/// wildcard has matched.
pub(crate) fn is_numbered(job: &Job, record: RecordId, call: &CallSignature) -> bool {
    !is_miscounted(job, record, call)
        && (call.kind() == OpKind::Collective
            || call.args.peer != ANY
            || job[record].process.is_some())
}

fn is_miscounted(job: &Job, record: RecordId, call: &CallSignature) -> bool {
    let flags = job.membership(record, call.comm).map(|(_, member)| job.communicator(member).flags);
    call.kind() == OpKind::Collective && flags.is_some_and(|it| it.contains(CommFlags::UNCOUNTED))
}

fn in_calls(
    job: &Job,
    record: RecordId,
    is_wanted: impl Fn(&CallSignature) -> bool,
) -> Vec<Unchecked> {
    let history = &job[record].history;
    let is_compared = |call: &&CallSignature| {
        call.moves_data() && !call.has(CallFlags::NO_EFFECT) && call.state != State::Withdrawn
    };
    let has_splits = history.held().calls_with_splits().next().is_some();
    let mut found = Vec::new();
    for call in history.signatures().filter(is_compared).filter(|call| is_wanted(call)) {
        let (op, is_opaque) = (call.op(), call.has(CallFlags::OP_ONLY));
        let group = job.membership(record, call.comm).map(|(group, _)| group);
        if group.is_some_and(|group| group.size == 1) {
            continue;
        }
        let lacks_sizes = match op {
            Op::AllToAllV | Op::AllToAllW => !has_splits || call.has(CallFlags::TOTALS_ONLY),
            Op::NeighborAllGather | Op::NeighborAllGatherV => true,
            Op::NeighborAllToAll | Op::NeighborAllToAllV | Op::NeighborAllToAllW => true,
            _ => is_opaque && op.has_data(),
        };
        let is_matched =
            group.is_some_and(|it| it.is_shared && (it.is_complete() || !job.is_fully_recorded()));
        let unchecked = [
            (Unchecked::Roots, op.has_root() && (is_opaque || call.args.peer == NO_PEER)),
            (
                Unchecked::ReduceOps,
                op.reduces() && (is_opaque || call.args.reduce_op == ReduceOp::UNKNOWN),
            ),
            (Unchecked::Sizes, lacks_sizes),
            (Unchecked::Groups, !is_matched || is_miscounted(job, record, call)),
        ];
        found.extend(unchecked.into_iter().filter(|it| it.1).map(|it| it.0));
    }
    sorted(found)
}
