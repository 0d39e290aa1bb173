//! Who keeps the others waiting.
//!
//! No two clocks are compared. A late rank finds the others already waiting, so it spends less of its
//! own time in calls than they do. The ranks that it delays wait like the rest.

use std::borrow::Cow;
use std::cmp::Reverse;

pub(crate) use colltrace_trace::history::STRETCHES;
use colltrace_trace::history::{self, Budget, MIN_PAUSE, is_regular, is_untimed};
use colltrace_trace::{CallFlags, CommFlags, MILLISECOND, Nanos, State};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::align::{CallId, Job, MatchedSequence, Participant, RankCall};
use crate::model::{IdVec, Rank, RankRecord, RecordId, SequenceId, sorted};

/// A material cost is this share of the waiter's time.
const MIN_SHARE: f64 = 0.2;
/// And this long in its stretch, since a busy machine's scheduler alone makes short gaps.
const MIN_LOSS: Nanos = 50 * MILLISECOND;
/// In a large group, one rank in this many may wait longer than the one that sets the standard.
const OUTLIERS: usize = 32;
/// Where histories are read on demand, single pauses are followed in this many sequences.
const SEQUENCES_FOLLOWED: usize = 8;
/// In those with more participants than this, only each rank's longest pauses are.
const SMALL_GROUP: usize = 16;

pub(crate) struct Lateness {
    /// What each rank costs those that wait longest for it, where ranks could be compared.
    pub(crate) costs: Vec<(Rank, Costs)>,
    /// For each sequence in which single pauses held up the group: who paused, and what that cost.
    pub(crate) pauses: Vec<(Vec<Rank>, Costs)>,
    /// Whether the costs rest on a sample, so that a single stretch says little.
    pub(crate) is_estimated: bool,
    /// Whether some rank could be materially late in time that may also have been waiting.
    pub(crate) is_hidden_by_polling: bool,
}

/// The waiting that something causes in each stretch.
#[derive(Clone, Copy, Default)]
pub(crate) struct Costs(pub(crate) [Cost; STRETCHES]);

#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    /// Of the waiter's time.
    pub(crate) share: f64,
    pub(crate) time: Nanos,
}

type Budgets<'a> = IdVec<RecordId, Option<Cow<'a, Budget>>>;

impl Lateness {
    pub(super) fn of(job: &Job) -> Lateness {
        let records = job.records.par_iter().zip(&*job.ranks_of_record);
        let budgets =
            records.map(|(record, ranks)| (ranks.len() == 1).then(|| budget_of(record))?);
        let budgets: Budgets<'_> = budgets.collect::<Vec<_>>().into();

        let compared = job.sequences.par_iter().flat_map_iter(|it| compare(&budgets, it));
        let mut costs: Vec<(Rank, Costs)> = compared.collect();
        costs.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.severity().total_cmp(&a.1.severity())));
        costs.dedup_by_key(|&mut (rank, _)| rank);
        let is_estimated = budgets.iter().flatten().any(|budget| budget.is_estimated);
        let is_hidden_by_polling = job.records.iter().any(makes_one_sided_calls)
            || budgets.iter().flatten().any(|budget| polls_materially(budget));
        Lateness { costs, pauses: pauses(job, &budgets), is_estimated, is_hidden_by_polling }
    }
}

impl Cost {
    pub(crate) fn is_material(self) -> bool {
        self.share >= MIN_SHARE && self.time >= MIN_LOSS
    }
}

impl Costs {
    /// The least cost in the stretches that agree.
    pub(crate) fn steady(&self) -> Cost {
        let mut costs = self.0;
        costs.sort_by(|a, b| {
            a.is_material().cmp(&b.is_material()).then(a.share.total_cmp(&b.share))
        });
        let least =
            |a: Cost, b: &Cost| Cost { share: a.share.min(b.share), time: a.time.min(b.time) };
        costs[2..].iter().fold(costs[1], least)
    }

    pub(crate) fn mean_share(&self) -> f64 {
        self.0.iter().map(|cost| cost.share).sum::<f64>() / STRETCHES as f64
    }

    fn severity(&self) -> f64 {
        self.steady().share + self.mean_share() / 100.0
    }
}

/// The latest call from the site before which a rank spends the most time outside calls.
pub(crate) fn after_longest_gaps(job: &Job, rank: Rank) -> Option<CallId> {
    let mut gaps: FxHashMap<_, (Nanos, CallId)> = FxHashMap::default();
    let mut covered_until = job.calls_of_rank(rank).next()?.entered;
    for call in job.calls_of_rank(rank) {
        let key = (call.site, call.comm, call.op(), call.args.count);
        let gap = call.entered.saturating_sub(covered_until);
        let total = gaps.get(&key).map_or(0, |it| it.0).saturating_add(gap);
        gaps.insert(key, (total, call.id()));
        covered_until = covered_until.max(call.last_seen());
    }
    gaps.into_values().max().map(|(_, call)| call)
}

/// Whether nearly all of a rank's time outside calls is a few pauses, which keep to no place in its step.
pub(crate) fn has_only_odd_pauses(job: &Job, rank: Rank) -> bool {
    job.record_of(rank).is_some_and(|RankRecord { history, .. }| match history.excerpt() {
        Some(excerpt) => excerpt.has_only_odd_pauses,
        None => history::has_only_odd_pauses(history.held()),
    })
}

fn budget_of(record: &RankRecord) -> Option<Cow<'_, Budget>> {
    match record.history.excerpt() {
        _ if !is_timed(record) => None,
        Some(excerpt) => excerpt.budget.as_ref().map(Cow::Borrowed),
        None => Budget::of(record.history.held()).map(Cow::Owned),
    }
}

/// Whether a history says how long its calls took. A marker alone tells how long a call was queued, which
/// depends on how far its host runs ahead, so some must have been timed.
fn is_timed(record: &RankRecord) -> bool {
    let has = |flags| record.history.signatures().any(|call| call.has(flags));
    !record.replays_unseen()
        && !makes_one_sided_calls(record)
        && record.history.signatures().all(|call| call.state != State::Queued)
        && (has(CallFlags::TIMED) || !has(CallFlags::MARKED))
}

fn makes_one_sided_calls(record: &RankRecord) -> bool {
    record.communicators.iter().any(|comm| comm.flags.contains(CommFlags::ONE_SIDED))
}

fn polls_materially(budget: &Budget) -> bool {
    let polled = |at| Cost { share: budget.share(budget.polled[at], at), time: budget.polled[at] };
    Costs(std::array::from_fn(polled)).steady().is_material()
}

/// One participant's budget, and its time in the sequence at hand.
#[derive(Clone, Copy)]
struct Account<'a> {
    rank: Rank,
    budget: &'a Budget,
    here: &'a [Option<Nanos>; STRETCHES],
}

/// Sets each participant against the one of its role that waits longest. In a group's collectives it
/// is also set against the median member of any role, as far as that one waits in those very calls.
fn compare(budgets: &Budgets<'_>, sequence: &MatchedSequence) -> Vec<(Rank, Costs)> {
    let account = |it: &Participant| {
        let budget = budgets[it.record].as_deref()?;
        let here = Some(&budget.in_sequence[it.own_sequence?]).filter(|here| is_regular(here))?;
        Some(Account { rank: it.rank, budget, here })
    };
    let mut accounts: Vec<Account<'_>> = sequence.participants.iter().filter_map(account).collect();
    if accounts.len() < 2
        || accounts.iter().any(|it| it.budget.replays != accounts[0].budget.replays)
    {
        return Vec::new();
    }
    accounts.sort_by(|a, b| b.budget.share_in_calls().total_cmp(&a.budget.share_in_calls()));
    let mut costs = Vec::new();
    if !sequence.is_channel() && accounts.len() > 2 {
        let median = accounts[accounts.len() / 2];
        costs.extend(accounts.iter().map(|it| (it.rank, it.costs(median, true))));
    }
    accounts.sort_by_key(|account| account.budget.role);
    for alike in accounts.chunk_by(|a, b| a.budget.role == b.budget.role).filter(|it| it.len() > 1)
    {
        costs.extend(
            alike.iter().map(|it| (it.rank, it.costs(alike[alike.len() / OUTLIERS], false))),
        );
    }
    costs
}

impl Account<'_> {
    /// How much longer `waiter` spends in calls, or in this sequence's calls if that is less.
    fn costs(&self, waiter: Account<'_>, is_here_only: bool) -> Costs {
        Costs(std::array::from_fn(|stretch| {
            let excess = |time: fn(&Account<'_>, usize) -> Nanos| {
                waiter.budget.share(time(&waiter, stretch), stretch)
                    - self.budget.share(time(self, stretch), stretch)
            };
            let in_all = excess(|it, stretch| it.budget.in_calls[stretch]);
            let here = excess(|it, stretch| it.here[stretch].unwrap_or(0));
            let share = if is_here_only { in_all.min(here) } else { in_all };
            let share = share - self.budget.share(self.budget.unknown[stretch], stretch);
            let share = if waiter.budget.catches_up[stretch] { share.max(0.0) } else { 0.0 };
            Cost { share, time: (share * self.budget.length[stretch] as f64) as Nanos }
        }))
    }
}

/// The ranks whose pauses held up one sequence.
#[derive(Default)]
struct Delays {
    ranks: Vec<Rank>,
    /// The stretch and cost of each delayed call. Ranks that pause before the same call delay it once.
    by_number: FxHashMap<u64, (usize, Cost)>,
}

/// The pauses that the rest of a group spent waiting, by sequence.
fn pauses(job: &Job, budgets: &Budgets<'_>) -> Vec<(Vec<Rank>, Costs)> {
    let mut delays: FxHashMap<SequenceId, Delays> = FxHashMap::default();
    for (call, pause) in pauses_to_follow(job, budgets) {
        let delay = delay(job, call).filter(|it| it.1 >= MIN_PAUSE.max(pause / 2));
        if let Some(((sequence, time), budget)) = delay.zip(budgets[call.record].as_deref()) {
            let stretch = call.at * STRETCHES / job[call.record].history.len();
            let Delays { ranks, by_number } = delays.entry(sequence).or_default();
            ranks.push(call.rank);
            by_number
                .insert(call.seq, (stretch, Cost { share: budget.share(time, stretch), time }));
        }
    }
    let total = |Delays { ranks, by_number }| {
        let mut costs = Costs::default();
        for (stretch, Cost { share, time }) in by_number.into_values() {
            let sum = &mut costs.0[stretch];
            *sum = Cost { share: sum.share + share, time: sum.time.saturating_add(time) };
        }
        (sorted(ranks), costs)
    };
    delays.into_values().map(total).collect()
}

/// Each call that its rank came to after a long pause, with that pause.
fn pauses_to_follow<'a>(job: &'a Job, budgets: &Budgets<'_>) -> Vec<(RankCall<'a>, Nanos)> {
    let of_record = |record: RecordId, budget: &Budget| {
        let call = |at| Some(job.attribute(record, job[record].history.get(at)?));
        Vec::from_iter(budget.pauses.iter().filter_map(|&(at, pause)| Some((call(at)?, pause))))
    };
    let of_records = budgets.with_ids().filter_map(|(id, it)| Some(of_record(id, it.as_deref()?)));
    if job.allowance.is_none() {
        return of_records.flatten().collect();
    }

    // Pauses that matter keep some member in the sequence's calls for much of its time.
    const MIN_WAITING: f64 = 0.15;
    let waiting = |it: &Participant| {
        let budget = budgets[it.record].as_deref()?;
        let here = &budget.in_sequence[it.own_sequence?];
        Some((0..STRETCHES).map(|at| budget.share(here[at].unwrap_or(0), at)).sum::<f64>())
    };
    let mut pausers: FxHashMap<SequenceId, usize> = FxHashMap::default();
    for pauses in of_records {
        let sequences = pauses.iter().filter_map(|&(call, _)| Some(job.sequence_of(call)?.id));
        sorted(sequences).into_iter().for_each(|it| *pausers.entry(it).or_default() += 1);
    }
    let longest_wait = |(id, pausers): (SequenceId, usize)| {
        let most = job[id].participants.iter().filter_map(waiting).fold(0.0, f64::max);
        (pausers > 1 && most >= MIN_WAITING * (STRETCHES - 1) as f64)
            .then(|| (Reverse(most.to_bits()), id))
    };
    let followed =
        sorted(pausers.into_iter().filter_map(longest_wait)).into_iter().take(SEQUENCES_FOLLOWED);
    let in_sequence = |(_, id): (_, SequenceId)| {
        let participants = &job[id].participants;
        let of_participant = move |it: &Participant| {
            let budget = budgets[it.record].as_deref()?;
            let whole = (participants.len() <= SMALL_GROUP).then(|| job[it.record].history.whole());
            let all = whole.filter(|it| it.unbroken_from() == 0).and_then(Budget::of);
            Some(of_record(it.record, all.as_ref().unwrap_or(budget)))
        };
        let all = participants.iter().filter_map(of_participant).flatten();
        all.filter(move |&(call, _)| job.sequence_of(call).is_some_and(|it| it.id == id))
    };
    followed.flat_map(in_sequence).collect()
}

/// How much longer than its own rank two other members both spent in a call.
fn delay(job: &Job, call: RankCall<'_>) -> Option<(SequenceId, Nanos)> {
    let (MatchedSequence { id, participants, .. }, own) = job.participant_of(call)?;
    let duration =
        |call: RankCall<'_>| Some(call.ended.filter(|_| !is_untimed(*call))? - call.entered);
    // Where each history has to be read, the same few members are asked about every call.
    let is_few = job.allowance.is_some() && participants.len() > SMALL_GROUP;
    let of_other = |distance: usize| {
        let from = if is_few { usize::from(own.index == distance) } else { own.index };
        duration(job.call_of(&participants[(from + distance) % participants.len()], call.seq)?)
    };
    Some((*id, of_other(1)?.min(of_other(participants.len() / 2)?).checked_sub(duration(call)?)?))
}
