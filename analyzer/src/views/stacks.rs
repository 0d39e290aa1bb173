//! Where the ranks are in their code, with like ranks merged.

use rustc_hash::FxHashMap;

use super::{Analysis, Role, place_title};
use crate::Rank;
use crate::diagnose::describe;
use crate::model::Record;
use crate::report::Place;

/// A way through the job's code.
pub struct Stack {
    /// What it is the stack of, such as `in all_reduce`.
    pub title: String,
    /// The innermost first.
    pub frames: Vec<String>,
}

/// Ranks that have one part in the diagnosis, and are at one place.
pub struct StackGroup {
    /// Sorted.
    pub ranks: Vec<Rank>,
    /// Their part.
    pub role: Role,
}

impl Analysis {
    /// The stacks that say where `rank` is.
    pub fn stacks(&self, rank: Rank) -> Vec<Stack> {
        let stacks = self.record_of(rank).map(stacks).unwrap_or_default();
        let show = |(title, frames): (String, Vec<&Place>)| Stack {
            title,
            frames: frames.into_iter().map(place_title).collect(),
        };
        stacks.into_iter().map(show).collect()
    }

    /// The gravest first, and then the smallest, since the odd one out is the one to look at.
    pub fn stack_groups(&self) -> Vec<StackGroup> {
        let mut alike = FxHashMap::<_, Vec<Rank>>::default();
        for (rank, record) in self.job.ranks() {
            alike.entry((self.role(rank), stacks(record))).or_default().push(rank);
        }
        let mut groups: Vec<StackGroup> =
            alike.into_iter().map(|((role, _), ranks)| StackGroup { ranks, role }).collect();
        groups.sort_by_key(|it| (it.role, it.ranks.len(), it.ranks[0]));
        groups
    }
}

fn stacks(record: &Record) -> Vec<(String, Vec<&Place>)> {
    let Some(call) = record.history.calls().next_back() else { return Vec::new() };
    let frames = record.place(call.site).map(|place| &**place).into_iter().collect();
    vec![(format!("last call, {}", describe::op(&call.call)), frames)]
}
