//! `straggler`: calls finish, but some ranks are steadily and materially late.

use super::claim::{Blame, Cause, Claim, Confidence};
use crate::align::Job;
use crate::evidence::Evidence;
use crate::evidence::lateness::has_only_odd_pauses;
use crate::evidence::lateness::{Cost, Costs, Lateness, STRETCHES};
use crate::model::{Rank, sorted};

pub(super) fn claims(Evidence { job, lateness, .. }: &Evidence) -> Vec<Claim> {
    steady(job, lateness).or_else(|| taking_turns(lateness)).into_iter().collect()
}

fn steady(job: &Job, lateness: &Lateness) -> Option<Claim> {
    let late = lateness.costs.iter().filter(|(_, costs)| costs.steady().is_material());
    let late = late.filter(|&&(rank, _)| !has_only_odd_pauses(job, rank));
    let (ranks, shares): (Vec<Rank>, Vec<f64>) =
        late.map(|(rank, it)| (*rank, it.mean_share())).unzip();
    // Where most are late, the few that wait may simply have less to do.
    let are_most = 2 * ranks.len() > lateness.costs.len();
    (!ranks.is_empty()).then(|| Claim {
        cause: Cause::Straggler { share: mean(&shares) },
        blame: Blame::Culprits(ranks),
        confidence: if are_most { Confidence::Low } else { Confidence::Medium },
        explains: Vec::new(),
    })
}

fn taking_turns(lateness: &Lateness) -> Option<Claim> {
    let by_step = lateness
        .pauses
        .iter()
        .filter(|(ranks, costs)| ranks.len() > 1 && costs.steady().is_material());
    let by_step = by_step.map(|(_, costs)| costs.mean_share()).max_by(f64::total_cmp);
    let share =
        by_step.or_else(|| by_stretch(&lateness.costs).filter(|_| !lateness.is_estimated))?;
    let cause = Cause::TakingTurns { share };
    Some(Claim { cause, blame: Blame::Nobody, confidence: Confidence::Low, explains: Vec::new() })
}

/// The mean cost, if nearly every stretch has a few late ranks of its own.
fn by_stretch(costs: &[(Rank, Costs)]) -> Option<f64> {
    let late_in = |stretch: usize| {
        let late = costs
            .iter()
            .map(|(rank, costs)| (*rank, costs.0[stretch]))
            .filter(|it| it.1.is_material());
        Some(Vec::from_iter(late)).filter(|late| (1..=costs.len() / 2).contains(&late.len()))
    };
    let troubled: Vec<Vec<(Rank, Cost)>> = (0..STRETCHES).filter_map(late_in).collect();
    let (ranks, shares): (Vec<Rank>, Vec<f64>) =
        troubled.iter().flatten().map(|it| (it.0, it.1.share)).unzip();
    (troubled.len().min(sorted(ranks).len()) >= STRETCHES - 1).then(|| mean(&shares))
}

fn mean(shares: &[f64]) -> f64 {
    shares.iter().sum::<f64>() / shares.len() as f64
}
