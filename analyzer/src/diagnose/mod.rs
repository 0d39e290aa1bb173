//! From an aligned job to its root causes. Blaming an innocent rank is the worst outcome, so thin
//! evidence yields suspects, not culprits.

mod absent;
mod dead;
mod deadlock;
pub(crate) mod describe;
mod failed;
mod graph;
mod inconclusive;
mod lost_peer;
mod mismatch;
mod obstacles;
mod occupation;
mod pattern;
mod remarks;
mod replay;
mod stalled;
mod steps;
mod straggler;
pub(crate) mod trail;
mod unseen_waits;
mod waits;
pub(crate) mod whereabouts;

use rustc_hash::FxHashSet;

use crate::Rank;
use crate::align::Job;
use crate::report::phrases::counted;
use crate::report::{Finding, Report, Verdict};
use graph::{Node, WaitGraph};
use trail::Trail;

/// What each diagnosis works from, and adds to.
struct Case<'a> {
    job: &'a Job,
    graph: &'a WaitGraph<'a>,
    findings: Vec<Finding>,
    /// Ranks whose troubles a finding accounts for, so that they are not reported again.
    explained: FxHashSet<Rank>,
    /// Ranks that may be at fault, to be named if nobody is convicted.
    suspects: Vec<Rank>,
}

impl Case<'_> {
    fn add(&mut self, finding: Finding) {
        self.explained.extend(&finding.culprits);
        self.findings.push(finding);
    }

    /// Names the culprits, with how they stand and who waits for them.
    fn convict(&self, finding: &mut Finding, culprits: Vec<Rank>) {
        finding.evidence = describe::standings(self.job, &culprits);
        let causes: Vec<Node> = culprits.iter().copied().map(Node::Rank).collect();
        finding.culprits = culprits;
        self.graph.add_victims(finding, &causes, true);
    }

    fn has(&self, verdict: Verdict) -> bool {
        self.findings.iter().any(|finding| finding.verdict == verdict)
    }
}

pub(crate) fn diagnose(job: &Job, mut warnings: Vec<String>) -> (Report, Trail) {
    let mismatches = mismatch::find(job);
    let graph = WaitGraph::new(job, &mismatches);
    let trail = Trail::of(&graph, &mismatches);
    let mut case = Case {
        job,
        graph: &graph,
        findings: Vec::new(),
        explained: FxHashSet::default(),
        suspects: Vec::new(),
    };

    // Launchers kill the survivors within milliseconds, so the order of deaths convicts nobody. Each
    // step passes over what an earlier one has explained.
    mismatch::report(&mut case, mismatches);
    failed::report_aborts_and_refusals(&mut case);
    dead::report(&mut case);
    absent::report(&mut case);
    deadlock::report(&mut case);
    stalled::report_lagging_devices(&mut case);
    stalled::report(&mut case);
    dead::report_unrecorded(&mut case);
    failed::report_errors(&mut case);
    inconclusive::report(&mut case);
    straggler::report(&mut case);

    let mut findings = case.findings;
    // A finding that names nobody must not hide one that does.
    findings.sort_by_key(|finding| {
        (
            finding.culprits.is_empty() && finding.verdict != Verdict::Mismatch,
            finding.verdict,
            std::cmp::Reverse(finding.victims.len()),
        )
    });
    findings.iter_mut().for_each(|finding| whereabouts::add_to(finding, job));
    findings.iter_mut().for_each(|finding| steps::add_to(finding, job));
    warnings.extend(remarks::of(job, &findings));
    (Report { world_size: job.world_size(), findings, overview: overview(job), warnings }, trail)
}

fn overview(job: &Job) -> String {
    let calls = job.records.iter().map(|record| record.history.len()).sum();
    let groups = job.groups.iter().filter(|group| group.size > 1).count();
    let state = match job.records.iter().filter(|record| record.has_ended()).count() {
        _ if !job.is_dated() => "from Flight Recorder dumps",
        0 => "running when last seen",
        ended if ended == job.records.len() => "ended",
        _ => "partly ended",
    };
    format!(
        "{}, {} in {}; {state}",
        counted(job.world_size() as usize, "rank"),
        counted(calls, "call"),
        counted(groups, "group")
    )
}
