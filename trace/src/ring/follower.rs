//! Reading a ring's calls as they come, without the writer's knowledge.

use super::Areas;
use crate::{Event, State};

/// A reader's place in a ring.
#[derive(Default)]
pub struct Follower {
    next: u64,
    /// The indexes to look at again, in order, each with whether its call has been seen.
    open: Vec<(u64, bool)>,
}

/// One look at one call.
pub struct Sighting {
    /// The call as it stands.
    pub event: Event,
    /// Whether it is seen for the first time.
    pub is_first: bool,
    /// Whether it will change no more, and so is not seen again.
    pub is_last: bool,
}

impl Follower {
    /// Visits the calls that were unfinished last time, then the new ones, oldest first. Returns
    /// about how many were overwritten before their end was seen.
    pub fn advance(&mut self, ring: &Areas<'_>, mut visit: impl FnMut(&Sighting)) -> u64 {
        let (head, time) = (ring.events.head(), ring.header.timebase());
        let lap = ring.events.0.slots.len() as u64;
        let first_new = self.next.max(head.saturating_sub(lap));
        let mut lost = first_new - self.next;
        self.next = head;

        let new = (first_new..head).map(|index| (index, false));
        for (index, was_seen) in std::mem::take(&mut self.open).into_iter().chain(new) {
            match ring.events.get(index, time) {
                Some((mut event, splits)) => {
                    event.splits = ring.splits.get(splits);
                    let is_last = !event.state.is_pending() && event.state != State::InFlight;
                    self.open.extend((!is_last).then_some((index, true)));
                    visit(&Sighting { event, is_first: !was_seen, is_last });
                }
                // It is being written, or its slot was held by an older call and stepped over.
                None if ring.events.head() - index <= lap => self.open.push((index, was_seen)),
                None => lost += u64::from(was_seen || index >= first_new),
            }
        }
        lost
    }
}
