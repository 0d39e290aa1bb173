//! The clock of the hot path: the processor's counter, turned into time only by readers.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

/// A reading of a [`Clock`]. Never 0.
pub type Ticks = u64;

/// How often a live process notes the time in its ring.
pub const HEARTBEAT: Duration = Duration::from_millis(100);
/// How often a process that has marked a call asks its devices, and notes the time of that.
pub const DEVICE_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// A source of ticks that all threads and processes of a host share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    Monotonic = 0,
    /// The processor's constant-rate counter.
    Counter = 1,
}

impl Clock {
    /// The counter where it can be trusted.
    pub fn best() -> Clock {
        // The kernel stops offering the time-stamp counter if it finds the cores out of step.
        let offered = || {
            std::fs::read_to_string(
                "/sys/devices/system/clocksource/clocksource0/available_clocksource",
            )
        };
        let has_steady_counter = cfg!(target_arch = "aarch64")
            || offered().is_ok_and(|names| names.split_whitespace().any(|name| name == "tsc"));
        if has_steady_counter { Clock::Counter } else { Clock::Monotonic }
    }

    /// Reads the clock.
    #[inline]
    pub fn now(self) -> Ticks {
        match self {
            Clock::Counter => processor_counter(),
            Clock::Monotonic => monotonic_now(),
        }
    }

    /// This clock and the monotonic one at the same moment.
    pub fn paired_with_monotonic(self) -> (Ticks, u64) {
        // Being descheduled between the readings would skew the rate, so take the tightest of a few.
        let reading = || {
            let (before, nanos, after) = (self.now(), monotonic_now(), self.now());
            (after.wrapping_sub(before), before.midpoint(after), nanos)
        };
        let (_, ticks, nanos) = reading().min(reading()).min(reading());
        (ticks, nanos)
    }
}

/// What the wall clock showed at an earlier reading of the monotonic one.
pub fn unix_time_at(monotonic: u64) -> u64 {
    let estimate = || {
        let unix = nanoseconds(ClockId::CLOCK_REALTIME);
        unix.saturating_sub(monotonic_now().saturating_sub(monotonic))
    };
    // Being descheduled between the two readings makes an estimate early, so take the latest of a few.
    estimate().max(estimate()).max(estimate())
}

#[inline(never)]
fn monotonic_now() -> u64 {
    nanoseconds(ClockId::CLOCK_MONOTONIC)
}

fn nanoseconds(clock: ClockId) -> u64 {
    clock_gettime(clock).map_or(1, |time| Duration::from(time).as_nanos() as u64)
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
#[inline]
fn processor_counter() -> Ticks {
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(target_arch = "aarch64")]
#[allow(unsafe_code)]
#[inline]
fn processor_counter() -> Ticks {
    let ticks;
    // SAFETY: Linux lets every process read this register, and reading it touches no memory.
    unsafe {
        std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack, preserves_flags))
    };
    ticks
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SECOND;

    #[test]
    fn a_delay_after_the_start_does_not_move_its_time() {
        let (delay, before) = (10 * SECOND, nanoseconds(ClockId::CLOCK_REALTIME));
        let start = monotonic_now() - delay;
        let after = nanoseconds(ClockId::CLOCK_REALTIME);
        assert!((before - SECOND..after + SECOND).contains(&(unix_time_at(start) + delay)));
    }
}
