//! `mismatch`: ranks made different calls at one position, whether or not that hung the job.

mod compare;
mod edit;
mod sides;
mod splits;

use colltrace_trace::agreement::Field;
use colltrace_trace::{Call, State};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::graph::Node;
use super::{Case, describe};
use crate::Rank;
use crate::align::{Job, Made, Meeting, Party};
use crate::report::phrases::{self, agreeing, counted};
use crate::report::{Confidence, Finding, Section, Verdict, sorted};
use compare::Divergence;
use sides::Side;
use splits::BadPair;

/// The first disagreement in one meeting.
pub(super) struct Mismatch {
    pub(super) meeting: usize,
    pub(super) seq: u64,
    /// Whether it can have stopped the job. If not, it only spoiled a result.
    pub(super) is_disruptive: bool,
    pub(super) finding: Finding,
}

pub(super) fn find(job: &Job) -> Vec<Mismatch> {
    let in_meeting = |(at, meeting): (usize, &Meeting)| {
        let (seq, divergence) = compare::first_divergence(job, meeting)?;
        let mut finding = match divergence {
            Divergence::Calls(field, sides) => of_calls(job, meeting, seq, field, &sides),
            Divergence::Shift(sides) => of_shift(job, meeting, seq, &sides),
            Divergence::Totals { sent, expected } => of_totals(job, meeting, seq, sent, expected),
            Divergence::Splits(pairs) => of_splits(job, &pairs),
            Divergence::Forgotten(sides) => of_forgotten(job, meeting, seq, &sides),
            Divergence::Ending(sides) => of_ending(job, meeting, seq, sides),
        };
        if meeting.is_replayed(job) {
            let is_stuck = |party: &Party| {
                job.records[party.member.record].is_still()
                    && job.call_of(party, seq).is_some_and(|made| !made.call.state.has_ended())
            };
            meeting.parties.iter().all(is_stuck).then_some(())?;
            finding.suspects = sorted(finding.suspects.drain(..).chain(finding.culprits.drain(..)));
            finding.confidence = Confidence::Low;
            finding.advice +=
                " Graphs replay calls on this group unseen, so the numbers may not line up.";
        }
        let went_on = |party| {
            job.call_of(party, seq).is_some_and(|made| made.call.state == State::Finished)
                && seq.checked_add(1).is_some_and(|next| job.call_of(party, next).is_some())
        };
        let has_finished = |party: &Party| job.records[party.member.record].has_finished();
        let is_harmless = finding.field != Some(Field::Op)
            && meeting.parties.iter().all(|party| went_on(party) || has_finished(party));
        Some(Mismatch { meeting: at, seq, is_disruptive: !is_harmless, finding })
    };
    job.meetings.par_iter().enumerate().filter_map(in_meeting).collect()
}

pub(super) fn report(case: &mut Case<'_>, mut mismatches: Vec<Mismatch>) {
    // One slip often shows in several groups. The clearest sight of it speaks for the others.
    let mut order: Vec<usize> = (0..mismatches.len()).collect();
    order.sort_by_key(|&at| {
        (
            mismatches[at].finding.culprits.is_empty(),
            std::cmp::Reverse(mismatches[at].finding.confidence),
        )
    });
    let mut reported: Vec<(usize, Vec<Node>)> = Vec::new();
    let mut report_of_culprit = FxHashMap::<Rank, usize>::default();
    for at in order {
        let Mismatch { meeting, is_disruptive, ref finding, .. } = mismatches[at];
        let mut nodes: Vec<Node> = case.graph.obstacle_of_mismatch(at).into_iter().collect();
        if is_disruptive {
            // Whatever becomes of these ranks afterwards, a crash too, may be its doing.
            let involved = case.job.meetings[meeting].parties.iter().map(|party| party.member.rank);
            case.explained.extend(involved.clone());
            nodes.extend(involved.map(Node::Rank));
        }
        let known = |rank: &Rank| report_of_culprit.get(rank).copied();
        let same_slip = match finding.confidence {
            Confidence::High => finding
                .culprits
                .iter()
                .map(known)
                .collect::<Option<Vec<_>>>()
                .and_then(|all| all.first().copied()),
            _ => finding.culprits.iter().chain(&finding.suspects).find_map(known),
        };
        match same_slip {
            Some(earlier) => reported[earlier].1.extend(nodes),
            None => {
                report_of_culprit
                    .extend(finding.culprits.iter().map(|&rank| (rank, reported.len())));
                reported.push((at, nodes));
            }
        }
    }
    for (at, nodes) in reported {
        let blank = Finding::new(Verdict::Mismatch, Confidence::Low, String::new());
        let mut finding = std::mem::replace(&mut mismatches[at].finding, blank);
        case.graph.add_victims(&mut finding, &nodes, false);
        if !mismatches[at].is_disruptive {
            finding.advice += " The call finished all the same, and its result may be wrong.";
        }
        case.findings.push(finding);
    }
}

/// A finding whose culprits are all sides but the right one, or whose suspects are all if none is.
fn ruled(job: &Job, sides: &[Side<'_>], voters: usize) -> (Finding, usize) {
    let ruling = sides::judge(job, sides, voters);
    let mut finding = Finding::new(
        Verdict::Mismatch,
        ruling.as_ref().map_or(Confidence::Low, |ruling| ruling.confidence),
        String::new(),
    );
    let ranks_but = |right: Option<usize>| {
        sorted(
            (0..)
                .zip(sides)
                .filter(|&(at, _)| Some(at) != right)
                .flat_map(|(_, side)| side.ranks.clone()),
        )
    };
    match &ruling {
        Some(ruling) => finding.culprits = ranks_but(Some(ruling.right_side)),
        None => finding.suspects = ranks_but(None),
    }
    (finding, ruling.map_or(0, |ruling| ruling.right_side))
}

fn of_calls(job: &Job, meeting: &Meeting, seq: u64, field: Field, sides: &[Side<'_>]) -> Finding {
    let voters = if meeting.is_channel { 2 } else { job.groups[meeting.group].size as usize };
    let (mut finding, right) = ruled(job, sides, voters);
    finding.field = Some(field);
    let (usual, odd) = (&sides[right], &sides[usize::from(right == 0)]);
    let (expected, made) = (usual.calls[0], odd.calls[0]);
    let (who, others) = (phrases::ranks(&odd.ranks), phrases::ranks(&usual.ranks));
    let group = job.groups[meeting.group].title();
    finding.summary = match field {
        Field::Op => format!(
            "{who} called {} where {others} called {}, at #{seq} on {group}",
            describe::op(&made.call.call),
            describe::op(&expected.call.call)
        ),
        _ if meeting.is_channel => {
            let [sender, receiver] = [0, 1].map(|side| sides[side].calls[0]);
            format!(
                "rank {} sends {} to rank {}, which expects {}, on {group}",
                sender.rank,
                value(field, sender),
                receiver.rank,
                value(field, receiver)
            )
        }
        _ => format!(
            "{who} passed {} to {}, and {others} passed {}",
            value(field, made),
            describe::call(job, made),
            value(field, expected)
        ),
    };
    let all_but_usual =
        (0..).zip(sides).filter(|&(at, _)| at != right).flat_map(|(_, side)| &side.calls);
    let mut rows = describe::rows(job, all_but_usual.map(|&made| (made, 0)));
    rows.extend(describe::rows(job, usual.calls.iter().map(|&made| (made, 0))));
    finding
        .evidence
        .push(Section { heading: format!("the {} differs", field.name().replace('_', " ")), rows });

    let is_another_step =
        field == Field::Op || describe::place(job, made) != describe::place(job, expected);
    let party = |made: Made<'_>| {
        job.attendance(made.record, made.call).map(|(_, party)| &meeting.parties[party])
    };
    let edit = party(made)
        .zip(party(expected))
        .filter(|_| !meeting.is_channel && is_another_step)
        .and_then(|(odd, usual)| edit::explain(job, odd, usual, seq));
    let (odd_place, usual_place) =
        (describe::at_place(job, made), describe::at_place(job, expected));
    finding.advice = match (finding.culprits.is_empty(), edit, field) {
        (true, ..) => format!(
            "Nothing shows which side is right. Compare the call of {who}{odd_place} with that of {others}{usual_place}."
        ),
        (_, Some(edit), _) => format!(
            "It looks as if {who} {edit}. Look for a branch that depends on the rank or its data."
        ),
        (_, None, Field::Op) => format!(
            "Look at how {who} came to the call{odd_place}, and the others to theirs{usual_place}."
        ),
        (_, None, _) => format!(
            "Look at where {who} {} the {} for the call{odd_place}.",
            agreeing(&odd.ranks, "gets", "get"),
            field.name().replace('_', " ")
        ),
    };
    // Two threads that share a group can take turns differently on each rank.
    let has_threads = party(made)
        .is_some_and(|party| job.calls_of(party).any(|call| call.thread != made.call.thread));
    if has_threads && field == Field::Op {
        finding.advice += " Several threads use this group; give each a group of its own.";
    }
    finding
}

fn of_shift(job: &Job, meeting: &Meeting, seq: u64, sides: &[Side<'_>]) -> Finding {
    let mut finding = of_calls(job, meeting, seq, Field::Op, sides);
    let named = if finding.culprits.is_empty() { &sides[1].ranks } else { &finding.culprits };
    let call = describe::call(job, sides[1].calls[0]);
    finding.summary = format!(
        "{} fell out of step at {call}: the arguments agree, but it is another call",
        phrases::ranks(named)
    );
    finding.evidence[0].heading = "the call site differs".into();
    finding.confidence = finding.confidence.min(Confidence::Medium);
    finding
}

fn of_totals(job: &Job, meeting: &Meeting, seq: u64, sent: u64, expected: u64) -> Finding {
    let calls: Vec<Made<'_>> =
        meeting.parties.iter().filter_map(|party| job.call_of(party, seq)).collect();
    let summary = format!(
        "the ranks send {sent} elements and expect {expected} in {}",
        describe::call(job, calls[0])
    );
    let mut finding = Finding::new(Verdict::Mismatch, Confidence::Low, summary);
    finding.field = Some(Field::Splits);
    finding.suspects = sorted(calls.iter().map(|made| made.rank));
    finding.evidence.push(Section {
        heading: "what each sends".into(),
        rows: describe::rows(job, calls.iter().map(|&made| (made, 0))),
    });
    finding.advice = "The dumps hold only totals, so they cannot say whose sizes are wrong. Check how the sizes are exchanged.".into();
    finding
}

fn value(field: Field, made: Made<'_>) -> String {
    let call = made.call.call;
    match field {
        Field::Root => format!("root {}", call.peer),
        Field::ReduceOp => call.reduce_op.to_string(),
        _ => describe::arguments(&Call {
            count: call.count,
            dtype: call.dtype,
            ..Call::new(call.op)
        }),
    }
}

fn of_splits(job: &Job, pairs: &[BadPair<'_>]) -> Finding {
    let BadPair { sender, receiver, sent, expected } = pairs[0];
    let summary = format!(
        "rank {} sends {sent} bytes to rank {}, which expects {expected}, in {}",
        sender.rank,
        receiver.rank,
        describe::call(job, sender)
    );
    let involved = pairs.iter().flat_map(|pair| [pair.sender, pair.receiver]);
    let mut finding = Finding::new(Verdict::Mismatch, Confidence::Low, summary);
    finding.field = Some(Field::Splits);
    match splits::culprit(job, pairs) {
        Some(rank) => {
            (finding.culprits, finding.confidence) =
                (vec![rank], if pairs.len() > 2 { Confidence::High } else { Confidence::Medium })
        }
        None => finding.suspects = sorted(involved.clone().map(|made| made.rank)),
    }
    let heading = format!("the sizes differ in {}", counted(pairs.len(), "direction"));
    finding
        .evidence
        .push(Section { heading, rows: describe::rows(job, involved.map(|made| (made, 0))) });
    let named = phrases::ranks(finding.named());
    finding.advice = format!(
        "Check how the sizes of {named} are worked out: each rank must expect what the other sends."
    );
    finding
}

fn of_forgotten(job: &Job, meeting: &Meeting, seq: u64, sides: &[Side<'_>]) -> Finding {
    let group = &job.groups[meeting.group];
    let (mut finding, _) = ruled(job, sides, group.size as usize);
    let (odd, usual) = (phrases::ranks(&sides[1].ranks), phrases::ranks(&sides[0].ranks));
    finding.summary =
        format!("{odd} and {usual} made different calls on {}, at #{seq} or before", group.title());
    finding.advice = "The call itself has left the rings. Run again with a larger COLLTRACE_BUFFER_SIZE to see it.".into();
    finding
}

fn of_ending(job: &Job, meeting: &Meeting, seq: u64, sides: [Side<'_>; 2]) -> Finding {
    let group = &job.groups[meeting.group];
    let [callers, leavers] = sides.each_ref().map(|side| phrases::ranks(&side.ranks));
    let first_call = sides[0].calls.first().copied();
    let call = first_call.map_or_else(
        || format!("collective #{seq} on {}", group.title()),
        |made| describe::call(job, made),
    );
    let rows = sides
        .iter()
        .flat_map(|side| describe::rows(job, side.calls.iter().map(|&made| (made, 0))))
        .collect();

    // Every program leaves its pattern when it ends, so only the numbers can tell here.
    let sides = compare::largest_first(sides.map(|side| Side { calls: Vec::new(), ..side }).into());
    let (mut finding, _) = ruled(job, &sides, group.size as usize);
    finding.field = Some(Field::Op);
    finding.summary = format!("{callers} called {call}, and {leavers} ended without it");
    finding.evidence.push(Section { heading: "the op differs".into(), rows });
    let place = first_call.map(|made| describe::at_place(job, made)).unwrap_or_default();
    finding.advice = format!(
        "Look for a branch or a loop count that lets only some ranks reach the call{place}."
    );
    finding
}
