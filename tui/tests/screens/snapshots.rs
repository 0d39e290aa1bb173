//! Every screen for each verdict, at 80 x 24. `INSTA_UPDATE=always` rewrites them.

use colltrace_analyzer::report::Verdict::{self, *};

use crate::User;
use crate::scenes::Scene;

const VERDICTS: [Verdict; 9] =
    [Mismatch, Failed, Dead, Absent, Deadlock, Stalled, Straggler, Inconclusive, Healthy];

#[test]
fn every_screen_of_each_verdict() {
    for verdict in VERDICTS {
        let analysis = Scene::with(verdict, 8).analyze();
        assert_eq!(analysis.report.verdict(), verdict);
        let mut user = User::of(analysis);
        let screens = ["", "2", "3", "4", "5", "6"].map(|key| user.types(key));
        insta::assert_snapshot!(format!("{verdict:?}").to_lowercase(), screens.join("\n"));
    }
}

#[test]
fn a_large_job_folds_and_still_shows_its_culprit() {
    let mut user = User::of(Scene::with(Absent, 512).analyze());
    insta::assert_snapshot!(["", "2", "3"].map(|key| user.types(key)).join("\n"));
}

#[test]
fn help() {
    insta::assert_snapshot!(User::of(Scene::with(Healthy, 8).analyze()).types("?"));
}
