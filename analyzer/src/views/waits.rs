//! Who waits for whom, as trees that grow from the causes.

use colltrace_trace::Nanos;
use rustc_hash::FxHashSet;

use super::{Analysis, place_title};
use crate::Rank;
use crate::diagnose::describe;
use crate::diagnose::trail::{Holdup, Waiter};
use crate::report::sorted;

/// A cause, or ranks that wait for the node above them.
#[derive(Clone, Default)]
pub struct WaitNode {
    /// 0 for a cause.
    pub depth: usize,
    /// Whether it is its parent's last child.
    pub is_last: bool,
    /// Sorted. Empty for a cause that is no rank.
    pub ranks: Vec<Rank>,
    /// The call that they wait in, or how the cause stands.
    pub text: String,
    /// The call's arguments.
    pub arguments: String,
    /// Where it was made.
    pub place: String,
    /// The longest of their waits, if the records tell.
    pub age: Option<Nanos>,
    /// Whether the tree's own root is among them.
    pub closes_cycle: bool,
}

struct Forest<'a> {
    analysis: &'a Analysis,
    /// Each with its children.
    nodes: Vec<(WaitNode, Vec<usize>)>,
    /// For each rank, the holdups that wait for it.
    behind: Vec<Vec<usize>>,
    waits: Vec<bool>,
    is_placed: Vec<bool>,
    is_root: Vec<bool>,
}

impl Analysis {
    /// The trees, each from the top down. A rank waits in only one place in them.
    pub fn wait_trees(&self) -> Vec<WaitNode> {
        let mut forest = Forest::new(self);
        let holdups = &self.trail.holdups;
        holdups.iter().filter(|it| it.is_mismatch).for_each(|it| forest.plant_holdup(it));
        self.report.findings.iter().for_each(|finding| forest.plant_ranks(finding.named()));
        holdups.iter().filter(|it| it.waits_for.is_empty()).for_each(|it| forest.plant_holdup(it));
        // What is left belongs to no finding, so no rank is made its root.
        holdups.iter().for_each(|holdup| forest.plant_holdup(holdup));
        forest.into_list()
    }
}

impl<'a> Forest<'a> {
    fn new(analysis: &'a Analysis) -> Forest<'a> {
        let ranks = analysis.job.world_size() as usize;
        let (mut behind, mut waits) = (vec![Vec::new(); ranks], vec![false; ranks]);
        for (at, holdup) in analysis.trail.holdups.iter().enumerate() {
            holdup.waits_for.iter().for_each(|&rank| behind[rank as usize].push(at));
            holdup.waiters.iter().for_each(|waiter| waits[waiter.rank as usize] = true);
        }
        let (is_placed, is_root) = (vec![false; ranks], vec![false; ranks]);
        Forest { analysis, nodes: Vec::new(), behind, waits, is_placed, is_root }
    }

    /// Those that wait for nothing share a tree. One that waits is in a cycle, and starts its own.
    fn plant_ranks(&mut self, ranks: &[Rank]) {
        let awaited = ranks.iter().filter(|&&rank| !self.behind[rank as usize].is_empty());
        let (in_cycles, ends): (Vec<Rank>, _) =
            awaited.partition(|&&rank| self.waits[rank as usize]);
        for mut ranks in [ends].into_iter().chain(in_cycles.into_iter().map(|rank| vec![rank])) {
            ranks.retain(|&rank| !self.is_placed[rank as usize] && !self.is_root[rank as usize]);
            let text = match ranks[..] {
                [] => continue,
                [rank] if self.waits[rank as usize] => "is waited for, and waits too".into(),
                [rank] => self.analysis.standing(rank),
                _ => "are waited for, and wait for nobody".into(),
            };
            ranks.iter().for_each(|&rank| self.is_root[rank as usize] = true);
            self.nodes.push((WaitNode { ranks, text, ..WaitNode::default() }, Vec::new()));
            self.grow(self.nodes.len() - 1);
        }
    }

    fn plant_holdup(&mut self, holdup: &Holdup) {
        let root = self.nodes.len();
        self.nodes
            .push((WaitNode { text: holdup.reason.into(), ..WaitNode::default() }, Vec::new()));
        self.attach(root, holdup, false);
        if self.nodes[root].1.is_empty() {
            self.nodes.pop();
        } else {
            self.grow(root);
        }
    }

    /// Breadth first, so that each rank hangs as near to the cause as it can. A call that is queued
    /// behind another places its rank only if nothing else does.
    fn grow(&mut self, root: usize) {
        for takes_later_calls in [false, true] {
            let (mut is_seen, mut parent) = (FxHashSet::default(), root);
            while let Some((node, _)) = self.nodes.get(parent) {
                let behind = node.ranks.iter().flat_map(|&rank| &self.behind[rank as usize]);
                let new: Vec<usize> = behind.copied().filter(|&at| is_seen.insert(at)).collect();
                for holdup in new {
                    self.attach(parent, &self.analysis.trail.holdups[holdup], takes_later_calls);
                }
                parent += 1;
            }
        }
    }

    fn attach(&mut self, parent: usize, holdup: &Holdup, takes_later_calls: bool) {
        let job = &self.analysis.job;
        let is_new = |waiter: &&Waiter| {
            (takes_later_calls || !waiter.is_behind_another_call)
                && !std::mem::replace(&mut self.is_placed[waiter.rank as usize], true)
        };
        let waiters: Vec<&Waiter> = holdup.waiters.iter().filter(is_new).collect();
        let rows = describe::rows(job, waiters.iter().map(|waiter| waiter.made(job)));
        for row in rows {
            let ranks = sorted(row.ranks);
            let own = waiters.iter().filter(|waiter| ranks.binary_search(&waiter.rank).is_ok());
            let node = WaitNode {
                depth: self.nodes[parent].0.depth + 1,
                is_last: false,
                text: row.call,
                arguments: row.arguments,
                place: row.place.as_ref().map(place_title).unwrap_or_default(),
                age: own.map(|waiter| waiter.age).max().filter(|_| job.is_dated()),
                closes_cycle: ranks.iter().any(|&rank| self.is_root[rank as usize]),
                ranks,
            };
            let child = self.nodes.len();
            self.nodes.push((node, Vec::new()));
            self.nodes[parent].1.push(child);
        }
    }

    /// A loop, since a chain may be as long as the job is large.
    fn into_list(mut self) -> Vec<WaitNode> {
        let roots = (0..self.nodes.len()).rev().filter(|&at| self.nodes[at].0.depth == 0);
        let (mut to_visit, mut in_order) = (roots.collect::<Vec<_>>(), Vec::new());
        while let Some(at) = to_visit.pop() {
            let (node, children) = std::mem::take(&mut self.nodes[at]);
            children.last().inspect(|&&last| self.nodes[last].0.is_last = true);
            to_visit.extend(children.into_iter().rev());
            in_order.push(node);
        }
        in_order
    }
}
