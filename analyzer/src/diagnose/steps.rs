//! The training step that a finding's culprits had reached, where the job marks its steps.

use crate::align::Job;
use crate::report::{Finding, Section, phrases};

pub(super) fn add_to(finding: &mut Finding, job: &Job) {
    let step_of = |&rank| job.record_of(rank)?.history.marked_step;
    let steps: Vec<u64> =
        finding.culprits.iter().map(step_of).collect::<Option<_>>().unwrap_or_default();
    let reached = match steps.iter().min().zip(steps.iter().max()) {
        Some((first, last)) if first == last => format!("step {first}"),
        Some((first, last)) => format!("steps {first} to {last}"),
        None => return,
    };
    let heading =
        format!("{} had reached {reached} when last seen", phrases::ranks(&finding.culprits));
    finding.evidence.push(Section { heading, rows: Vec::new() });
}
