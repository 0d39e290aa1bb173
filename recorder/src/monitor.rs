//! The heartbeat monitor: notices a poller that is stuck in a driver.

use colltrace_trace::ring::HEARTBEAT;
use colltrace_trace::{MILLISECOND, Nanos, Reason, Settings};

use crate::dumper::Ticket;
use crate::markers::gate;
use crate::{Recorder, warn};

pub(crate) struct Monitor {
    timer: StuckTimer,
    /// Once the process is to end: the dump that it waits for, and the latest time.
    ending: Option<(Ticket, Nanos)>,
}

/// Counts only the time in which this process ran, so a suspended one is not taken for stuck.
struct StuckTimer {
    timeout: Nanos,
    passage: Option<u64>,
    stuck_for: Nanos,
    last_tick: Nanos,
}

impl Monitor {
    pub(crate) fn new(settings: &Settings) -> Monitor {
        let timeout = (settings.heartbeat_timeout_sec * 1e9) as Nanos;
        Monitor { timer: StuckTimer::new(timeout), ending: None }
    }

    pub(crate) fn check(&mut self, recorder: &Recorder, now: Nanos) {
        if self.timer.has_just_run_out(now, gate::passage()) {
            recorder.remark(format!(
                "the device's runtime has not answered for {} s",
                recorder.settings.heartbeat_timeout_sec
            ));
            recorder.alert_peers(Reason::Stuck, now);
            let dump = recorder.dumper.request(Reason::Stuck);
            let patience = Nanos::from(recorder.settings.dump_patience_ms) * MILLISECOND;
            self.ending = recorder.settings.enable_monitoring.then_some((dump, now + patience));
        }
        if self.ending.is_some_and(|(dump, latest)| recorder.has_dumped(dump) || now >= latest) {
            warn("ending the process, as COLLTRACE_ENABLE_MONITORING asks");
            std::process::abort();
        }
    }
}

impl StuckTimer {
    fn new(timeout: Nanos) -> StuckTimer {
        StuckTimer { timeout, passage: None, stuck_for: 0, last_tick: 0 }
    }

    fn has_just_run_out(&mut self, now: Nanos, passage: Option<u64>) -> bool {
        let step = now.saturating_sub(std::mem::replace(&mut self.last_tick, now));
        if passage.is_none() || std::mem::replace(&mut self.passage, passage) != passage {
            self.stuck_for = 0;
            return false;
        }
        let before = self.stuck_for;
        self.stuck_for += step.min(2 * HEARTBEAT.as_nanos() as Nanos);
        before < self.timeout && self.timeout <= self.stuck_for
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK: Nanos = HEARTBEAT.as_nanos() as Nanos;

    fn alarms(ticks: impl Iterator<Item = (Nanos, Option<u64>)>) -> Vec<Nanos> {
        let mut timer = StuckTimer::new(10 * TICK);
        ticks
            .filter(|&(tick, passage)| timer.has_just_run_out(tick * TICK, passage))
            .map(|(tick, _)| tick)
            .collect()
    }

    #[test]
    fn one_long_call_sounds_once() {
        assert_eq!(alarms((0..100).map(|tick| (tick, (tick >= 5).then_some(7)))), [15]);
    }

    #[test]
    fn many_short_calls_do_not() {
        assert_eq!(alarms((0..100).map(|tick| (tick, Some(tick / 5)))), []);
    }

    #[test]
    fn a_suspension_in_the_midst_of_a_call_does_not() {
        assert_eq!(alarms([(1, Some(7)), (5000, Some(7)), (5001, None)].into_iter()), []);
    }
}
