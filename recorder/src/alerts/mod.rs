//! When one rank times out, all dump.
//!
//! The rank raises a counter on a board that its peers watch: the dump folder, and on request the
//! job's store. Each job has counters of its own there.

mod address;
mod folder;
mod store;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use colltrace_trace::{MILLISECOND, Nanos, Process, Reason, SECOND};
use crossbeam::sync::{Parker, Unparker};

use crate::Recorder;
use address::{Address, Job};
pub(crate) use folder::FolderBoard;
use store::StoreBoard;

/// The longest time in which further alerts are taken to be about the same stall.
const LONGEST_STALL_SPREAD: Nanos = 60 * SECOND;
/// Ranks time out nearly together, so one that hears of it waits this long for its own dump.
const LONGEST_GRACE: Nanos = 250 * MILLISECOND;

/// Counters that all the ranks can reach. Either call may block, and gives `None` on failure.
pub(crate) trait Board {
    fn read(&mut self, address: Address) -> Option<u64>;
    fn raise(&mut self, address: Address) -> Option<()>;
    /// The shortest time between a rank's looks that the board can bear from this many ranks.
    fn least_interval(ranks: u32) -> Nanos;
}

/// What this process's watchdog and its listeners share. A time of 0 means never.
pub(crate) struct Alerts {
    job: Job,
    /// How many alerts this process has meant to raise.
    raised: AtomicU64,
    last_raised_or_heard: AtomicU64,
    last_own_timeout: AtomicU64,
    store_waker: Option<Unparker>,
}

/// The store's listener, before it has a thread.
pub(crate) struct StoreThread(StoreBoard, Parker);

impl Alerts {
    pub(crate) fn new(process: &Process) -> (Alerts, Option<StoreThread>) {
        let is_asked_for = process.settings.use_store && process.settings.dump_on_timeout;
        let board = is_asked_for.then(StoreBoard::from_environment).flatten();
        let store = board.map(|board| StoreThread(board, Parker::new()));
        let alerts = Alerts {
            job: Job::from_environment(process),
            raised: AtomicU64::new(0),
            last_raised_or_heard: AtomicU64::new(0),
            last_own_timeout: AtomicU64::new(0),
            store_waker: store.as_ref().map(|store| store.1.unparker().clone()),
        };
        (alerts, store)
    }
}

impl Recorder {
    /// Notes a timeout of this process, and tells its peers unless it is merely idle. Never blocks.
    pub(crate) fn alert_peers(&self, reason: Reason, now: Nanos) {
        self.alerts.last_own_timeout.store(now, SeqCst);
        if reason != Reason::Silence && self.begins_new_stall(now) {
            self.alerts.raised.fetch_add(1, SeqCst);
            self.alerts.store_waker.as_ref().inspect(|waker| waker.unpark());
        }
    }

    /// Keeps a thousand ranks that time out one by one from making each other dump a thousand times.
    fn begins_new_stall(&self, now: Nanos) -> bool {
        let round_trip = 2 * self.interval::<FolderBoard>(self.alerts.job.audience(self).ranks);
        let spread = (self.settings.timeout() / 2).min(LONGEST_STALL_SPREAD).max(round_trip);
        let renew = |last| (!is_recent(last, now, spread)).then_some(now);
        self.alerts.last_raised_or_heard.fetch_update(SeqCst, SeqCst, renew).is_ok()
    }

    fn interval<B: Board>(&self, ranks: u32) -> Nanos {
        (Nanos::from(self.settings.polling_interval_ms) * MILLISECOND).max(B::least_interval(ranks))
    }
}

fn is_recent(time: Nanos, now: Nanos, span: Nanos) -> bool {
    time != 0 && now.saturating_sub(time) < span
}

impl StoreThread {
    pub(crate) fn run(self, recorder: &Recorder) {
        let mut listener = Listener::new(self.0);
        loop {
            self.1.park_timeout(listener.attend(recorder));
        }
    }
}

/// Carries alerts between this process and one board.
pub(crate) struct Listener<B> {
    board: B,
    raised: u64,
    seen: Option<(Address, u64)>,
    next_look: Nanos,
    dump_at: Option<Nanos>,
}

impl<B: Board> Listener<B> {
    pub(crate) fn new(board: B) -> Listener<B> {
        Listener { board, raised: 0, seen: None, next_look: 0, dump_at: None }
    }

    /// Does what is due, and returns the time until more is.
    pub(crate) fn attend(&mut self, recorder: &Recorder) -> Duration {
        let (alerts, now) = (&recorder.alerts, || recorder.ring.header.now());
        let audience = alerts.job.audience(recorder);
        let interval = recorder.interval::<B>(audience.ranks);
        let is_on = recorder.settings.dump_on_timeout && audience.ranks > 1;

        let wanted = alerts.raised.load(SeqCst);
        if self.raised != wanted
            && (!is_on || audience.addresses().all(|address| self.board.raise(address).is_some()))
        {
            self.raised = wanted;
        }
        if now() >= self.next_look {
            self.next_look = now() + interval;
            if is_on && self.has_news(audience.address()) && recorder.begins_new_stall(now()) {
                self.dump_at = Some(now() + (interval / 4).min(LONGEST_GRACE));
            }
        }
        if self.dump_at.take_if(|&mut due| due <= now()).is_some()
            && !is_recent(alerts.last_own_timeout.load(SeqCst), now(), 2 * interval)
        {
            recorder.dumper.request(Reason::Peer);
        }
        let next = self.next_look.min(self.dump_at.unwrap_or(Nanos::MAX));
        Duration::from_nanos(next.saturating_sub(now()))
    }

    fn has_news(&mut self, address: Address) -> bool {
        let Some(count) = self.board.read(address) else { return false };
        let before = match self.seen.replace((address, count)) {
            Some((watched, before)) if watched == address => before,
            _ if address.is_unique() => 0,
            // What is there at the first look is an earlier attempt's.
            _ => count,
        };
        count > before
    }
}
