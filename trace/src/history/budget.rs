//! How a process spent its time: in which calls, and between them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::call::ENTRY_RESOLUTION;
use super::polling::polled_gaps;
use super::sampled::{self, Estimates};
use super::table::CallTable;
use crate::{CallFlags, MILLISECOND, Nanos, Op};

/// A record is judged in this many stretches of equally many calls, and one may disagree.
pub const STRETCHES: usize = 4;
const MIN_CALLS: usize = 3 * STRETCHES;
/// A single pause counts from this length. A busy machine's scheduler alone makes shorter ones.
pub const MIN_PAUSE: Nanos = 40 * MILLISECOND;

/// The time in each stretch.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Budget {
    /// All of it.
    pub length: [Nanos; STRETCHES],
    /// The part in calls.
    pub in_calls: [Nanos; STRETCHES],
    /// The part between calls that may have been waiting by polling.
    pub polled: [Nanos; STRETCHES],
    /// All that may have been waiting too: `polled`, and calls that were too seldom timed to tell.
    pub unknown: [Nanos; STRETCHES],
    /// Whether only a sample of its calls was timed.
    pub is_estimated: bool,
    /// Whether it replays calls from graphs, whose times include all their other work.
    pub replays: bool,
    /// The part of `in_calls` in each of its table's sequences. `None` in a stretch without such a call.
    pub in_sequence: Vec<[Option<Nanos>; STRETCHES]>,
    /// Whether its calls ever all ended. A host that always runs ahead only seems to be waiting.
    pub catches_up: [bool; STRETCHES],
    /// The operations that it makes regularly, as bits, and with how many peers. Ranks with other
    /// roles, such as pipeline stages or a coordinator, rightly wait for different times.
    pub role: (u128, usize),
    /// The places of the synchronizing calls that it came to after a long pause, with that pause.
    pub pauses: Vec<(usize, Nanos)>,
}

/// Whether something happens in nearly every stretch.
pub fn is_regular<T>(stretches: &[Option<T>; STRETCHES]) -> bool {
    stretches.iter().flatten().count() >= STRETCHES - 1
}

impl Budget {
    /// `None` if there are too few calls to judge by. No call may be left out of `table`.
    pub fn of(table: &CallTable) -> Option<Budget> {
        (table.count() >= MIN_CALLS).then_some(())?;
        let in_sequence = vec![Default::default(); table.sequence_keys().len()];
        let (mut budget, mut ops) =
            (Budget { in_sequence, ..Budget::default() }, [0u128; STRETCHES]);
        let estimates = Estimates::of(table, STRETCHES);
        budget.is_estimated = estimates.is_some();
        budget.replays = table.signatures().any(|call| call.replay.is_some());
        let (mut covered_until, mut gaps) = (table.nth(0).entered, polled_gaps(table));
        for (stretch, ops) in ops.iter_mut().enumerate() {
            let places =
                stretch * table.count() / STRETCHES..(stretch + 1) * table.count() / STRETCHES;
            let began = covered_until;
            for (call, (_, polled)) in places.map(|at| table.nth(at)).zip(&mut gaps) {
                let start = covered_until.max(call.entered);
                // A request is open while its rank computes. The wait on it is a call of its own.
                let ended = call.ended.filter(|_| !call.has(CallFlags::NONBLOCKING));
                let end = ended.map_or(start, |end| end.max(start));
                let (interval, is_untimed) = (end - covered_until, sampled::is_untimed(call));
                let time = match &estimates {
                    // The ends of untimed calls are seen late, so they say nothing of an overlap.
                    Some(_) if call.has(CallFlags::MARKED) && call.joins_previous => Some(0),
                    Some(estimates) if is_untimed => estimates.time_of(call, interval, stretch),
                    Some(_) if call.has(CallFlags::TIMED) => Some(call.last_seen() - call.entered),
                    _ => Some(end - start),
                };
                // Nothing tells how much of a graph with no known call is waiting.
                let time = time.filter(|_| call.op() != Op::GraphLaunch);
                budget.polled[stretch] += polled;
                budget.unknown[stretch] += if time.is_none() { interval } else { polled };
                let time = time.unwrap_or(0);
                budget.in_calls[stretch] = budget.in_calls[stretch].saturating_add(time);
                budget.catches_up[stretch] |=
                    is_untimed || start - call.entered <= ENTRY_RESOLUTION;
                if let Some(sequence) = call.sequence {
                    let here = budget.in_sequence[sequence][stretch].get_or_insert(0);
                    *here = here.saturating_add(time);
                    *ops |= 1 << (u8::from(call.op()) % 128);
                }
                let pause = (start - covered_until).saturating_sub(polled);
                if pause >= MIN_PAUSE && ended.is_some() && !is_untimed && call.synchronizes() {
                    budget.pauses.push((call.at, pause));
                }
                covered_until = end;
            }
            budget.length[stretch] = covered_until - began;
        }

        let has_op = |bit: u32| is_regular(&ops.map(|ops| (ops >> bit & 1 == 1).then_some(())));
        let regular = table.sequence_keys().zip(&budget.in_sequence).filter(|it| is_regular(it.1));
        let peers =
            regular.filter_map(|(key, _)| key.channel.map(|(way, peer, _)| (key.comm, way, peer)));
        budget.role = (
            (0..128).filter(|&bit| has_op(bit)).map(|bit| 1 << bit).sum(),
            BTreeSet::from_iter(peers).len(),
        );
        Some(budget)
    }

    /// The part of a stretch that `time` is.
    pub fn share(&self, time: Nanos, stretch: usize) -> f64 {
        (time as f64 / self.length[stretch].max(1) as f64).min(1.0)
    }

    /// The sum of its shares in calls, over the stretches.
    pub fn share_in_calls(&self) -> f64 {
        (0..STRETCHES).map(|stretch| self.share(self.in_calls[stretch], stretch)).sum()
    }
}

/// Whether nearly all of a process's time outside calls is a few pauses, which keep to no place in its step.
pub fn has_only_odd_pauses(table: &CallTable) -> bool {
    const FEW: usize = 12;
    let gaps = || {
        let start = table.calls().next().map_or(0, |first| first.entered);
        table.calls().scan(start, |covered_until, call| {
            let gap = call.entered.saturating_sub(*covered_until);
            *covered_until = call.last_seen().max(*covered_until);
            Some((gap, (call.site, call.comm, call.op(), call.args.count)))
        })
    };
    let total: Nanos = gaps().map(|it| it.0).sum();
    let long = Vec::from_iter(gaps().filter(|it| it.0 >= MIN_PAUSE.max(total / 50)).take(FEW));
    let recurs = |place| long.iter().filter(|it| it.1 == place).count() >= STRETCHES - 1;
    long.len() < FEW
        && long.iter().map(|it| it.0).sum::<Nanos>() >= total / 10 * 9
        && !long.iter().any(|it| recurs(it.1))
}
