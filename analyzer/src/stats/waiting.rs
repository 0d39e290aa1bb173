//! How much of each kind of call is spent waiting, and for whom. No two clocks are compared: ranks leave a synchronizing collective together,
//! so the less time one spends in it, the later it came.

use std::cmp::Reverse;

use colltrace_trace::history::polled_gaps;
use colltrace_trace::{CallFlags, Nanos, Op, OpKind, State};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::results::Delay;
use super::timing::{Kind, Timing, counted, measure};
use crate::align::{Job, MatchedSequence, Participant, RankCall};
use crate::model::{ENTRY_RESOLUTION, IdVec, Rank, RankRecord};
use crate::report::printable;
use crate::views::Analysis;

/// How many numbers are read from one rank before the next, which keeps to the processor's cache.
const BLOCK: usize = 64;
/// A rank is named as late in a kind of call if it costs this share of its time.
const NOTABLE_SHARE: f64 = 0.2;

/// Times are sums of nanoseconds, as floats so that no record can overflow them.
#[derive(Clone, Copy, Default)]
pub(super) struct Account {
    /// Its time in the calls that were compared.
    pub(super) in_calls: f64,
    /// The part of that before the last rank came.
    pub(super) waiting: f64,
    /// Its time in calls that cannot be compared, all of which may be waiting.
    elsewhere: f64,
    /// How long the median member waited for it.
    pub(super) late: f64,
}

impl Account {
    /// Its lateness, less what it may only have passed on.
    pub(super) fn net_lateness(&self) -> f64 {
        self.late - self.waiting - self.elsewhere
    }

    fn add(&mut self, other: Account) {
        self.in_calls += other.in_calls;
        self.waiting += other.waiting;
        self.late += other.late;
    }
}

/// The compared calls of one kind.
pub(super) struct Comparison {
    pub(super) calls: usize,
    /// The sum of their times once all ranks had come.
    pub(super) transfer: f64,
    accounts: Vec<(Rank, Account)>,
}

pub(super) struct Waiting {
    pub(super) accounts: IdVec<Rank, Account>,
    pub(super) comparisons: FxHashMap<Kind, Comparison>,
}

pub(super) fn of(job: &Job) -> Waiting {
    let comparisons: FxHashMap<Kind, Comparison> =
        job.sequences.par_iter().flat_map_iter(|sequence| compare(job, sequence)).collect();
    let open = |rank| Account {
        elsewhere: job
            .record_of(rank)
            .into_iter()
            .flat_map(times_elsewhere)
            .map(|(_, time)| time as f64)
            .sum(),
        ..Account::default()
    };
    let accounts: Vec<Account> =
        Vec::from_iter(job.all_ranks()).into_par_iter().map(open).collect();
    let mut accounts = IdVec::from(accounts);
    for &(rank, account) in comparisons.values().flat_map(|comparison| &comparison.accounts) {
        accounts[rank].add(account);
    }
    Waiting { accounts, comparisons }
}

fn is_compared(op: Op) -> bool {
    op.synchronizes() && op != Op::CommSplit
}

fn compare(job: &Job, sequence: &MatchedSequence) -> FxHashMap<Kind, Comparison> {
    let mut comparisons = FxHashMap::default();
    each_compared(job, sequence, |kind, _, times| {
        comparisons
            .entry(kind)
            .or_insert_with(|| Comparison::new(&sequence.participants))
            .add(times);
    });
    comparisons
}

/// Gives `take` each collective that all participants timed: its kind, when it ended, and their times.
pub(super) fn each_compared(
    job: &Job,
    sequence: &MatchedSequence,
    mut take: impl FnMut(Kind, i128, &[Nanos]),
) {
    let participants = &sequence.participants;
    // The rank that is missing may be the one that all the others wait for.
    if sequence.is_channel()
        || !sequence.is_complete
        || participants.len() < 2
        || !participants.iter().all(Participant::is_exact)
    {
        return;
    }
    let measured = counted(job, &participants[0]).filter_map(|call| {
        let (kind, _) = measure(job, sequence.group, call)?;
        let ended = job.moment((call.record, call.last_seen()));
        (kind.timing.is_exact() && is_compared(kind.op)).then_some((call.seq, kind, ended))
    });
    for block in measured.collect::<Vec<_>>().chunks(BLOCK) {
        let mut times = vec![Vec::with_capacity(participants.len()); block.len()];
        for participant in participants {
            for (&(seq, kind, _), times) in block.iter().zip(&mut times) {
                let own = job.held_call_of(participant, seq).filter(|&call| {
                    call.at >= job[call.record].history.held().unbroken_from()
                        && !waits_its_turn(job, kind, call)
                });
                let own = own.and_then(|it| measure(job, sequence.group, it));
                times.extend(own.filter(|own| own.0 == kind).map(|(_, time)| time));
            }
        }
        for (&(_, kind, ended), times) in block.iter().zip(times) {
            if times.len() == participants.len() {
                take(kind, ended, &times);
            }
        }
    }
}

/// Each participant's part in one collective, given their times in it.
pub(super) fn accounts_of(times: &[Nanos]) -> impl Iterator<Item = Account> {
    let shortest = times.iter().copied().min().unwrap_or(0);
    let median = *times.to_vec().select_nth_unstable(times.len() / 2).1;
    times.iter().map(move |&time| Account {
        in_calls: time as f64,
        waiting: (time - shortest) as f64,
        elsewhere: 0.0,
        late: median.saturating_sub(time) as f64,
    })
}

/// Whether a host made the call while its call before still ran, so that its time is partly that one's.
fn waits_its_turn(job: &Job, kind: Kind, call: RankCall<'_>) -> bool {
    let before = call.at.checked_sub(1).and_then(|at| job[call.record].history.held().get(at));
    let end = before.and_then(|before| before.ended);
    kind.timing == Timing::Host && end > Some(call.entered.saturating_add(ENTRY_RESOLUTION))
}

impl Comparison {
    fn new(participants: &[Participant]) -> Comparison {
        let accounts =
            participants.iter().map(|participant| (participant.rank, Account::default()));
        Comparison { calls: 0, transfer: 0.0, accounts: accounts.collect() }
    }

    /// Adds one collective, given each participant's time in it.
    fn add(&mut self, times: &[Nanos]) {
        self.calls += 1;
        self.transfer += times.iter().copied().min().unwrap_or(0) as f64;
        self.accounts
            .iter_mut()
            .zip(accounts_of(times))
            .for_each(|((_, sum), account)| sum.add(account));
    }
}

/// The start and length of each wait that cannot be compared between ranks.
pub(super) fn times_elsewhere(record: &RankRecord) -> impl Iterator<Item = (Nanos, Nanos)> {
    let table = record.history.held();
    let polls = polled_gaps(table).filter(|&(_, time)| time > 0);
    let calls = table.unbroken_calls().filter(|call| {
        let is_start_or_end = matches!(call.kind(), OpKind::Creation | OpKind::Teardown);
        // A request's waiting is done in polls, or in a wait, which is a call of its own.
        call.state == State::Finished
            && !is_start_or_end
            && !is_compared(call.op())
            && !call.has(CallFlags::NONBLOCKING)
            && (call.has(CallFlags::TIMED) || !call.has(CallFlags::MARKED))
            && call.replay.is_none()
    });
    calls.filter_map(|call| Some((call.entered, call.ended? - call.entered))).chain(polls)
}

impl Waiting {
    /// The rank that made the others wait longest in a kind of call, and how long, if that is notable.
    pub(super) fn latest_in(&self, kind: Kind) -> Option<(Rank, Nanos)> {
        let accounts = &self.comparisons.get(&kind)?.accounts;
        let usual = accounts.iter().map(|(_, it)| it.in_calls).sum::<f64>() / accounts.len() as f64;
        let own_doing = |&(rank, here): &(Rank, Account)| {
            (rank, here.late, here.late.min(self.accounts[rank].net_lateness()))
        };
        let (rank, late, own) =
            accounts.iter().rev().map(own_doing).max_by(|a, b| a.2.total_cmp(&b.2))?;
        (own > NOTABLE_SHARE * usual).then_some((rank, late as Nanos))
    }

    pub(super) fn delays(&self, analysis: &Analysis) -> Vec<Delay> {
        let mut late: Vec<(Rank, &Account)> =
            self.accounts.with_ids().filter(|(_, account)| account.late > 0.0).collect();
        late.sort_by_key(|(_, it)| Reverse(it.net_lateness() as i64));
        let delay = |(rank, account): (Rank, &Account)| Delay {
            rank,
            host: analysis.job().host_name(rank).map(printable),
            late_ns: account.late as Nanos,
            waiting_ns: (account.waiting + account.elsewhere) as Nanos,
        };
        late.into_iter().map(delay).collect()
    }
}
