//! The words for each way in which calls can differ.

use colltrace_trace::agreement::Field;
use colltrace_trace::{Call, DataType};

use super::words::Words;
use crate::align::{CallId, Job, RankCall};
use crate::evidence::Evidence;
use crate::evidence::divergences::{BadPair, Difference, Divergence, Side, edit};
use crate::model::DivergenceId;
use crate::report::finding::Section;
use crate::report::phrases::{self, agreeing, counted};
use crate::report::{describe, victims};
use crate::resolve::RootCause;

/// One divergence, and how it was ruled.
struct Mismatch<'a> {
    job: &'a Job,
    divergence: &'a Divergence,
    /// The side that is right, or else the first.
    usual: usize,
    is_tie: bool,
}

pub(super) fn of(
    evidence: &Evidence,
    cause: &RootCause,
    id: DivergenceId,
    right_side: Option<usize>,
) -> Words {
    let (job, divergence) = (&evidence.job, &evidence.divergences[id]);
    let mismatch = Mismatch {
        job,
        divergence,
        usual: right_side.unwrap_or(0),
        is_tie: cause.culprits.is_empty(),
    };
    let mut words = match &divergence.difference {
        Difference::Arguments(field) if job[divergence.sequence].is_channel() => {
            mismatch.of_message(*field)
        }
        Difference::Arguments(field) => mismatch.of_calls(Some(*field)),
        Difference::Site => mismatch.of_calls(None),
        Difference::Totals { sent, expected } => mismatch.of_totals(*sent, *expected),
        Difference::Splits(field, pairs) => mismatch.of_splits(*field, pairs, cause),
        Difference::OwnHalves(field) => mismatch.of_own_halves(*field),
        Difference::HashOnly => mismatch.of_hashes(),
        Difference::Ending { callers } => mismatch.of_ending(*callers),
        Difference::Abort { aborters } => mismatch.of_abort(*aborters),
        Difference::Unreceived(count) => mismatch.of_unreceived(*count),
    };
    if cause.claims.len() > 1 {
        let named = if mismatch.is_tie { &cause.suspects } else { &cause.culprits };
        let times = counted(cause.claims.len(), "time");
        words.summary += &format!("; this happens {times}, with {}", phrases::ranks(named));
    }
    if job[divergence.sequence].is_replayed_unseen {
        words.advice +=
            " Graphs replay calls on this group unseen, so the numbers may not line up.";
    }
    if !cause.stops && !matches!(divergence.difference, Difference::Unreceived(_)) {
        words.advice += " The call finished all the same, and its result may be wrong.";
    }
    words.with(victims::indirect(evidence, cause))
}

pub(super) fn different_groups(
    evidence: &Evidence,
    cause: &RootCause,
    creations: &[CallId],
) -> Words {
    let job = &evidence.job;
    let who = phrases::ranks(&cause.suspects);
    let identity = |&call: &CallId| {
        job.group_of(job.call(call)).map(|group| job.communicator(group.members[0]).identity)
    };
    let (summary, advice) = if creations.iter().all(|it| identity(it) == identity(&creations[0])) {
        (
            format!("{who} made different groups under one name"),
            "Every rank must create every group, in the same order, even a group that it is not in. \
             PyTorch names groups by counting them, unless `use_local_synchronization` is set.",
        )
    } else {
        let is_tie = creations.iter().all(|call| cause.suspects.binary_search(&call.rank).is_ok());
        let how = if is_tie { "different ids" } else { "a different id from the other ranks" };
        (
            format!("{who} set up the world under {how}"),
            "All ranks must meet at one store, under one prefix. After an elastic restart, compare \
             TORCHELASTIC_RESTART_COUNT between the hosts.",
        )
    };
    let rows = describe::rows(job, creations.iter().map(|&call| job.call(call)));
    let waits =
        Vec::from_iter(cause.direct.iter().flat_map(|&blocker| evidence.graph.waits_on(blocker)));
    Words::new(summary, advice)
        .with((!rows.is_empty()).then(|| Section::new("created under that name", rows)))
        .with([Section::new(victims::heading(&waits), victims::rows(job, waits))])
}

impl<'a> Mismatch<'a> {
    fn group(&self) -> &'a str {
        describe::group(&self.job[self.job[self.divergence.sequence].group])
    }

    /// The first side that is not the usual one, and the usual one.
    fn sides(&self) -> [&'a Side; 2] {
        [usize::from(self.usual == 0), self.usual].map(|at| &self.divergence.sides[at])
    }

    fn first_call(&self, side: &Side) -> Option<RankCall<'a>> {
        side.calls.first().map(|&call| self.job.call(call))
    }

    /// The calls of all sides, those of the usual one last.
    fn section(&self, heading: impl Into<String>) -> [Section; 1] {
        let sides = (0..).zip(&self.divergence.sides);
        let (usual, odd): (Vec<_>, Vec<_>) = sides.partition(|&(at, _)| at == self.usual);
        let rows = [odd, usual].map(|sides| {
            describe::rows(
                self.job,
                sides.iter().flat_map(|it| &it.1.calls).map(|&it| self.job.call(it)),
            )
        });
        [Section::new(heading, rows.concat())]
    }

    /// `field` is `None` if only the call sites differ.
    fn of_calls(&self, field: Option<Field>) -> Words {
        let (job, seq, group) = (self.job, self.divergence.seq, self.group());
        let [who, others] = self.sides().map(|side| phrases::ranks(&side.ranks));
        let [Some(odd), Some(usual)] = self.sides().map(|side| self.first_call(side)) else {
            return self.of_hashes();
        };
        let edit = edit::between(job, self.divergence, odd, usual).filter(|_| !self.is_tie);
        let what_it_did = edit.map(|edit| {
            let first = job.call(edit.first);
            let more = if edit.length > 1 {
                format!(" and the {} after it", edit.length - 1)
            } else {
                String::new()
            };
            let verb = if edit.is_skip { "skipped the" } else { "made an extra" };
            format!("{verb} {}{}{more}", describe::op(&first.args), describe::at_site(job, first))
        });
        let summary = match (&what_it_did, field) {
            (Some(what_it_did), _) => format!("{who} {what_it_did}, at #{seq} on {group}"),
            (None, Some(Field::Op)) => {
                let [theirs, expected] = [odd, usual].map(|call| describe::op(&call.args));
                format!(
                    "{who} called {theirs} where {others} called {expected}, at #{seq} on {group}"
                )
            }
            (None, Some(field)) => {
                let (call, [theirs, expected]) =
                    (describe::call(job, odd), [odd, usual].map(|it| value(field, it)));
                format!("{who} passed {theirs} to {call}, and {others} passed {expected}")
            }
            (None, None) => format!(
                "{who} fell out of step at {}: the arguments agree, but it is another call",
                describe::call(job, odd)
            ),
        };

        let [odd_site, usual_site] = [odd, usual].map(|call| describe::at_site(job, call));
        let mut advice = match field {
            _ if self.is_tie => self.advice_for_tie(),
            _ if edit.is_some() => "Look for a branch that depends on the rank or its data.".into(),
            None | Some(Field::Op) if odd_site == usual_site => {
                format!("Look at what makes {who} choose another call{odd_site}.")
            }
            None | Some(Field::Op) => {
                format!(
                    "Look at how {who} came to the call{odd_site}, and {others} to the one{usual_site}."
                )
            }
            Some(field) => self.advice_for_argument(field),
        };
        if edit::may_be_earlier(job, self.divergence, odd, usual) {
            advice +=
                " Calls before this one look alike, so a skipped or extra call may be earlier.";
        }
        // Two threads that share a group can take turns differently on each rank.
        let mut own_calls =
            job.participant_of(odd).into_iter().flat_map(|(_, it)| job.held_calls_of(it));
        if field.is_none_or(|it| it == Field::Op) && own_calls.any(|call| call.thread != odd.thread)
        {
            advice += " Several threads use this group; give each a group of its own.";
        }
        let heading = match field.filter(|&field| field == Field::Op || edit.is_none()) {
            Some(field) => format!("the {} differs", name(field)),
            None => "the call site differs".into(),
        };
        Words {
            field: edit.map(|_| Field::Op),
            ..Words::new(summary, advice).with(self.section(heading))
        }
    }

    fn of_message(&self, field: Field) -> Words {
        let [send, recv] = [0, 1].map(|side| self.job.call(self.divergence.sides[side].calls[0]));
        let [sent, expected] = [send, recv].map(|call| value(field, call));
        let (sender, receiver, group) = (send.rank, recv.rank, self.group());
        let summary = format!(
            "rank {sender} sends {sent} to rank {receiver}, which expects {expected}, on {group}"
        );
        let advice =
            if self.is_tie { self.advice_for_tie() } else { self.advice_for_argument(field) };
        Words::new(summary, advice).with(self.section(format!("the {} differs", name(field))))
    }

    fn site_of(&self, side: &Side) -> String {
        self.first_call(side).map(|call| describe::at_site(self.job, call)).unwrap_or_default()
    }

    fn advice_for_tie(&self) -> String {
        let [one, other] =
            self.sides().map(|side| phrases::ranks(&side.ranks) + &self.site_of(side));
        format!(
            "Nothing shows which side is right. Compare the call of {one} with that of {other}."
        )
    }

    fn advice_for_argument(&self, field: Field) -> String {
        let [odd, _] = self.sides();
        let (who, get) = (phrases::ranks(&odd.ranks), agreeing(&odd.ranks, "gets", "get"));
        format!("Look at where {who} {get} the {} for the call{}.", name(field), self.site_of(odd))
    }

    fn of_totals(&self, sent: u64, expected: u64) -> Words {
        let call = describe::call(self.job, self.job.call(self.divergence.sides[0].calls[0]));
        let advice = "The dumps hold only totals, so they cannot say whose sizes are wrong. Check how the sizes are exchanged.";
        Words::new(
            format!("the ranks send {sent} elements and expect {expected} in {call}"),
            advice,
        )
        .with(self.section("what each sends"))
    }

    fn of_splits(&self, field: Field, pairs: &[BadPair], cause: &RootCause) -> Words {
        let (job, first) = (self.job, &pairs[0]);
        let (send, recv) = (job.call(first.sender), job.call(first.receiver));
        let dtype = |call: RankCall<'_>, of_splits: Option<DataType>| {
            of_splits.filter(|&it| it != DataType::NONE).unwrap_or(call.args.dtype).to_string()
        };
        let (sent, expected, what) = match field {
            Field::Dtype => (
                dtype(send, job.splits(send).map(|it| it.send_type)),
                dtype(recv, job.splits(recv).map(|it| it.recv_type)),
                "datatypes",
            ),
            _ => (format!("{} bytes", first.sent), first.expected.to_string(), "sizes"),
        };
        let (sender, receiver, call) = (send.rank, recv.rank, describe::call(job, send));
        let named = phrases::ranks(cause.claims[0].blame.ranks());
        Words::new(
            format!("rank {sender} sends {sent} to rank {receiver}, which expects {expected}, in {call}"),
            format!("Check how the {what} of {named} are worked out: each rank must expect what the other sends."),
        )
        .with(self.section(format!("the {what} differ in {}", counted(pairs.len(), "direction"))))
    }

    fn of_own_halves(&self, field: Field) -> Words {
        let (job, side) = (self.job, &self.divergence.sides[0]);
        let call = job.call(side.calls[0]);
        let half = |bytes: &[u64], dtype: DataType| {
            let bytes = bytes.first().copied().unwrap_or(0);
            match dtype.bytes().filter(|&size| size > 0 && !dtype.is_untyped()) {
                Some(size) => format!("{dtype} x {}", bytes / size),
                None => format!("{bytes} bytes"),
            }
        };
        let halves =
            job.splits(call).map(|it| [half(&it.send, it.send_type), half(&it.recv, it.recv_type)]);
        let [given, expected] = halves.unwrap_or_default();
        let who = phrases::ranks(&side.ranks) + agreeing(&side.ranks, "", " each");
        let [give, expect] =
            [("gives", "give"), ("expects", "expect")].map(|it| agreeing(&side.ranks, it.0, it.1));
        Words::new(
            format!(
                "{who} {give} {given} and {expect} {expected} per member, in {}",
                describe::call(job, call)
            ),
            format!(
                "The send and receive {} of the call{} are both per member, and must agree.",
                name(field),
                self.site_of(side)
            ),
        )
        .with(self.section("the two halves of the call differ"))
    }

    fn of_hashes(&self) -> Words {
        let [odd, usual] = self.sides().map(|side| phrases::ranks(&side.ranks));
        Words::new(
            format!(
                "{odd} and {usual} made different calls on {}, at #{} or before",
                self.group(),
                self.divergence.seq
            ),
            if self.job.records.iter().any(|it| it.history.unread().is_some()) {
                "The call itself may be among those that could not be read. A warning says whose."
            } else {
                "The call itself has left the rings. Run again with a larger COLLTRACE_BUFFER_SIZE to see it."
            },
        )
    }

    fn of_ending(&self, callers: usize) -> Words {
        let [callers, leavers] = [callers, 1 - callers].map(|at| &self.divergence.sides[at]);
        let call = match self.first_call(callers) {
            Some(call) => describe::call(self.job, call),
            None => format!("collective #{} on {}", self.divergence.seq, self.group()),
        };
        let [who, others] = [callers, leavers].map(|side| phrases::ranks(&side.ranks));
        Words::new(
            format!("{who} called {call}, and {others} ended without it"),
            format!(
                "Look for a branch or a loop count that lets only some ranks reach the call{}.",
                self.site_of(callers)
            ),
        )
        .with(self.section("the op differs"))
    }

    fn of_abort(&self, aborters: usize) -> Words {
        let [aborters, others] = [aborters, 1 - aborters].map(|at| &self.divergence.sides[at]);
        let [who, rest] = [aborters, others].map(|side| phrases::ranks(&side.ranks));
        let ending =
            self.first_call(others).map(|call| describe::op(&call.args)).unwrap_or_default();
        Words::new(
            format!("{who} called comm_abort on {}, where {rest} called {ending}", self.group()),
            format!(
                "A destroy waits for every member, and one that aborted{} never comes. End the communicator the same way on all ranks.",
                self.site_of(aborters)
            ),
        )
        .with(self.section("the op differs"))
    }

    fn of_unreceived(&self, count: u64) -> Words {
        let [sender, receiver] = [0, 1].map(|at| &self.divergence.sides[at]);
        let (from, to, group) = (sender.ranks[0], receiver.ranks[0], self.group());
        let messages = counted(count as usize, "message");
        Words::new(
            format!("rank {to} never received {messages} that rank {from} sent it on {group}"),
            format!(
                "Either rank {from} sends too many{}, or rank {to} finalizes too early.",
                self.site_of(sender)
            ),
        )
        .with(self.section("sent, and never received"))
    }
}

fn name(field: Field) -> String {
    field.name().replace('_', " ")
}

fn value(field: Field, call: RankCall<'_>) -> String {
    let Call { op, count, dtype, peer, reduce_op, .. } = call.args;
    match field {
        Field::Root => format!("root {peer}"),
        Field::ReduceOp => reduce_op.to_string(),
        _ => describe::arguments(&Call { count, dtype, ..Call::new(op) }),
    }
}
