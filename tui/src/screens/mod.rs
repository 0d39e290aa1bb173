//! A file for each screen.

pub(crate) mod calls;
pub(crate) mod help;
mod map;
pub(crate) mod performance;
pub(crate) mod rank;
pub(crate) mod stacks;
pub(crate) mod verdict;
pub(crate) mod waits;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Screen {
    #[default]
    Verdict,
    Calls,
    Waits,
    Rank,
    Stacks,
    Performance,
    Help,
}

/// In the order of their keys, from 1.
pub(crate) const TABS: [(Screen, &str); 6] = [
    (Screen::Verdict, "Verdict"),
    (Screen::Calls, "Calls"),
    (Screen::Waits, "Waits"),
    (Screen::Rank, "Rank"),
    (Screen::Stacks, "Stacks"),
    (Screen::Performance, "Performance"),
];
