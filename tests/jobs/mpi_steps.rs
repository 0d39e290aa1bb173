//! Real MPI jobs that repeat a step of collectives, each reduced from a public bug report.

use crate::support::cluster::{Cluster, Mpi, on_both};
use crate::support::{Sandbox, wait_until};

const SOURCE: &str = "tests/programs/mpi_steps.c";
const POLLS: &str = "tests/programs/mpi_polls.c";

/// The most collectives that any rank has made on one communicator.
fn steps(sandbox: &Sandbox) -> u64 {
    let communicators = sandbox.rings().into_iter().flat_map(|ring| ring.communicators);
    communicators.map(|comm| comm.collectives).max().unwrap_or(0)
}

on_both! {
    fn pauses_that_take_turns_slow_the_job_with_no_one_culprit(cluster) {
        cluster.diagnose(SOURCE, 4, "pauses_take_turns").assert_is("straggler", &[]);
    }

    fn a_rank_that_polls_for_a_straggler_is_not_one(cluster) {
        for mode in ["by_tests", "beside_waits", "by_probes", "on_window"] {
            let sandbox = Sandbox::new();
            let analysis = sandbox.diagnose(&cluster.job(POLLS, 5, mode));
            analysis.assert_is("straggler", &[1]);
            assert_eq!(analysis.0["unchecked"], serde_json::json!(["lateness"]), "{analysis}");
        }
    }

    fn a_rank_that_is_slow_while_its_requests_are_open_is_a_straggler(cluster) {
        cluster.diagnose(POLLS, 4, "overlapped").assert_is("straggler", &[1]);
    }

    fn a_skipped_call_is_not_taken_for_a_wrong_count(cluster) {
        cluster.diagnose(SOURCE, 4, "batch_without_image").assert_is("mismatch", &[1]).assert_says("skipped");
    }

    fn a_skipped_call_is_told_without_a_majority(cluster) {
        cluster.diagnose(SOURCE, 2, "batch_without_image").assert_is("mismatch", &[1]).assert_says("skipped");
    }

    fn of_two_ranks_the_one_that_left_its_step_is_blamed(cluster) {
        cluster.diagnose(SOURCE, 2, "dtype_from_data").assert_is("mismatch", &[1]).assert_field("dtype");
    }

    fn ranks_that_are_busy_on_another_group_are_absent_but_not_killed(cluster) {
        let sandbox = &cluster.sandbox;
        let job = sandbox.start(&mut sandbox.watched(&cluster.job(SOURCE, 5, "world_instead_of_subgroup")));
        let mut job = job.wait_for_output("HANG");
        let analysis = sandbox.analyze();
        analysis.assert_is("absent", &[2, 3, 4]).assert_shows(0, SOURCE, "world");
        assert_eq!(analysis.0["findings"][0]["confidence"], "medium");

        let when_printed = steps(sandbox);
        wait_until("the busy ranks to go on", || job.has_ended() || steps(sandbox) > when_printed + 25);
        assert!(!job.has_ended());
    }

    fn a_job_that_is_killed_while_it_makes_progress_has_no_suspects(cluster) {
        let sandbox = &cluster.sandbox;
        let _job = sandbox.start(cluster.preloaded(4).arg(cluster.mpi.compile(SOURCE, "-O0")).arg("vote_never_passes"));
        wait_until("the job to be under way", || steps(sandbox) > 50);
        sandbox.kill_all();
        assert_eq!(sandbox.analyze().assert_is("inconclusive", &[]).suspects(), [0; 0]);
    }
}
