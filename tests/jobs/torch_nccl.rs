//! PyPI's PyTorch under `torchrun`, with its NCCL back end on the simulator. `TEST_TORCH_PYTHON` names the
//! Python of another release.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use colltrace_trace::{Op, OpKind, Summary};

use crate::support::{Analysis, Sandbox, build, short_or_full, wait_for, wait_until};

const SCRIPT: &str = "tests/programs/torch/on_nccl.py";
const CULPRIT: u32 = 2;
/// A timeout that no test lasts for.
const NEVER: &str = "1000";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Start {
    Preloaded,
    UnderRun,
    Untraced,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    /// PyTorch's watchdog ends it, long before our timeout.
    WatchdogFirst,
    WatchdogAfterUs,
    Killed,
}
use End::{Killed, WatchdogAfterUs, WatchdogFirst};
use Start::{Preloaded, UnderRun, Untraced};

fn python() -> PathBuf {
    std::env::var_os("TEST_TORCH_PYTHON").map_or_else(build::python, PathBuf::from)
}

fn job(sandbox: &Sandbox, start: Start, fault: &str, [ours, theirs]: [&str; 2]) -> Command {
    static SIMULATOR: LazyLock<String> = LazyLock::new(|| {
        let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("programs/for-torch");
        let built = Command::new(build::repository().join("tests/simulator/for-torch"))
            .args([python(), folder])
            .output()
            .unwrap();
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        String::from_utf8(built.stdout).unwrap().trim().into()
    });
    let mut command = sandbox.bare(if start == UnderRun { build::command() } else { python() });
    match start {
        UnderRun => command.args(["run", "--"]).arg(python()).env("LD_PRELOAD", &*SIMULATOR),
        Untraced => command.env("LD_PRELOAD", &*SIMULATOR),
        Preloaded => {
            command.env("LD_PRELOAD", format!("{}:{}", build::library().display(), *SIMULATOR))
        }
    };
    command.arg(python().with_file_name("torchrun")).args([
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=4",
    ]);
    command.arg(build::repository().join(SCRIPT)).args([fault, theirs]);
    // The watchdog would otherwise wait up to a minute for its own dump.
    command.envs([
        ("COLLTRACE_TIMEOUT_SEC", ours),
        ("OMP_NUM_THREADS", "1"),
        ("TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC", "200"),
    ]);
    command
}

/// Checks that the hang gets one verdict while it lasts, and the same once the job has been ended.
/// Each job takes a quarter of a minute, so only the long tests try every way.
fn assert_hang(fault: &str, in_short: (Start, End), words: &str, check: impl Fn(&Analysis)) {
    let all = [Preloaded, UnderRun]
        .into_iter()
        .flat_map(|start| [WatchdogFirst, WatchdogAfterUs, Killed].map(|end| (start, end)));
    for (start, end) in short_or_full(vec![in_short], all.collect()) {
        let timeouts = match end {
            WatchdogFirst => [NEVER, "7"],
            WatchdogAfterUs => ["3", "7"],
            Killed => [NEVER, NEVER],
        };
        let sandbox = Sandbox::new();
        let running = sandbox.start(&mut job(&sandbox, start, fault, timeouts));
        let is_it = |it: &Analysis| {
            // A mismatch shows as soon as two ranks have made the call, and its summary names all that have.
            let finding = &it.0["findings"][0];
            let have_all_come = finding["victims"].as_array().is_some_and(|it| it.len() == 3);
            finding["summary"].as_str().is_some_and(|it| it.starts_with(words))
                && (finding["verdict"] != "mismatch" || have_all_come)
                && finding["verdict"] != "inconclusive"
        };
        let live = wait_for(words, || sandbox.try_analyze().filter(is_it));
        check(&live);
        (end == Killed).then(|| sandbox.kill_all());
        let log = running.finish().stderr;
        let after = sandbox.analyze();
        check(&after);
        assert_eq!(after.summary(), live.summary(), "{start:?}, {end:?}");
        assert_eq!(after.0["run"]["program"], "on_nccl.py");
        // The log holds our own lines too.
        fs::create_dir_all(sandbox.path("dumps")).unwrap();
        fs::write(sandbox.path("dumps/job.log"), &log).unwrap();
        assert_eq!(sandbox.analyze().summary(), live.summary(), "{start:?}, {end:?}");
        if end != Killed {
            assert_eq!(
                log.matches(live.summary()).count(),
                usize::from(start == UnderRun),
                "{log}"
            );
            assert_eq!(
                log.contains("to see why, run: colltrace analyze"),
                (start, end) == (Preloaded, WatchdogAfterUs),
                "{log}"
            );
        }
    }
}

#[test]
fn a_healthy_job_agrees_call_by_call_with_pytorchs_own_recorder() {
    let sandbox = Sandbox::new();
    let log = sandbox
        .run(job(&sandbox, Preloaded, "none", [NEVER; 2]).env("TORCH_FR_BUFFER_SIZE", "2000"))
        .succeeded()
        .stderr;
    assert!(!log.contains("colltrace["), "{log}");
    sandbox.analyze().assert_is("healthy", &[]);
    let traces = sandbox.traces();
    assert_eq!(traces.len(), 4);
    for (rank, trace) in traces.iter().enumerate() {
        let calls = trace
            .events
            .iter()
            .map(|event| event.call)
            .filter(|call| call.op.kind() == OpKind::Collective && call.op.has_data());
        let ours = calls.map(|call| {
            (
                call.op.name().replace('_', ""),
                call.count * if call.op == Op::ReduceScatter { 4 } else { 1 },
            )
        });
        let theirs = fs::read_to_string(sandbox.path(format!("calls-{rank}"))).unwrap();
        assert_eq!((ours.clone().count(), theirs.lines().count()), (19, 19), "{theirs}");
        for ((op, count), line) in ours.zip(theirs.lines()) {
            assert!(
                line.replace('_', "").contains(&format!(":{op}"))
                    && line.ends_with(&format!(" {count}")),
                "{op} {count}: {line}"
            );
        }
    }
}

#[test]
fn a_rank_that_is_stuck_in_its_loader_is_absent() {
    assert_hang(
        "absent",
        (Preloaded, WatchdogAfterUs),
        "rank 2 never called all_reduce #6",
        |analysis| {
            analysis.assert_is("absent", &[CULPRIT]).assert_shows(3, SCRIPT, "pair");
            assert_eq!(
                analysis.0["findings"][0]["whereabouts"][0]["thread"]["place"]["line"],
                build::line_of(SCRIPT, "loader"),
                "{analysis}"
            );
        },
    );
}

#[test]
fn another_size_is_a_mismatch() {
    assert_hang("size", (UnderRun, Killed), "rank 2 passed", |analysis| {
        analysis.assert_is("mismatch", &[CULPRIT]).assert_field("count").assert_shows(
            CULPRIT,
            SCRIPT,
            "gradients",
        );
    });
}

#[test]
fn a_stray_barrier_is_a_mismatch() {
    assert_hang("barrier", (Preloaded, Killed), "rank 2", |analysis| {
        analysis.assert_is("mismatch", &[CULPRIT]).assert_shows(CULPRIT, SCRIPT, "barrier");
    });
}

#[test]
fn a_stage_of_a_pipeline_that_stops_is_absent() {
    assert_hang("pipeline", (UnderRun, WatchdogFirst), "rank 2 never", |analysis| {
        analysis.assert_is("absent", &[CULPRIT]).assert_shows(3, SCRIPT, "receive");
    });
}

#[test]
fn an_untraced_jobs_log_names_the_culprit() {
    let all = vec![("absent", "absent"), ("pipeline", "absent"), ("killed", "dead")];
    for (fault, verdict) in short_or_full(all[..1].to_vec(), all) {
        let sandbox = Sandbox::new();
        let mut job = job(&sandbox, Untraced, fault, [NEVER, "7"]);
        let log = sandbox.run(job.env("TEST_LOGS_EVERY_TIMEOUT", "1")).stderr;
        sandbox.analyze_log(&log).assert_is(verdict, &[CULPRIT]);
    }
}

#[test]
fn a_killed_rank_is_dead() {
    for start in [Preloaded, UnderRun] {
        let sandbox = Sandbox::new();
        let log = sandbox.run(&mut job(&sandbox, start, "killed", [NEVER; 2])).stderr;
        sandbox.analyze().assert_is("dead", &[CULPRIT]).assert_shows(CULPRIT, SCRIPT, "gradients");
        assert_eq!(log.contains("DEAD  rank 2"), start == UnderRun, "{log}");
    }
}

#[test]
fn pairs_that_are_made_in_a_ring_are_a_deadlock_of_all() {
    let sandbox = Sandbox::new();
    let _job = sandbox.start(&mut job(&sandbox, Preloaded, "ring", [NEVER; 2]));
    let analysis = sandbox.wait_for_verdict("deadlock");
    assert_eq!([analysis.culprits(), analysis.suspects()].concat(), [0, 1, 2, 3], "{analysis}");
    analysis.assert_shows(0, SCRIPT, "first_send");
}

#[test]
#[ignore = "needs a PyTorch that has the pipe, as scripts/test-torch installs"]
fn one_echo_makes_both_recorders_dump() {
    let sandbox = Sandbox::new();
    let mut job = job(&sandbox, Preloaded, "absent", [NEVER; 2]);
    job.envs([
        ("TORCH_NCCL_DEBUG_INFO_PIPE_FILE", "ask_"),
        ("TORCH_NCCL_DEBUG_INFO_TEMP_FILE", "theirs_"),
        ("TORCH_NCCL_TRACE_BUFFER_SIZE", "2000"),
    ]);
    let _job = sandbox.start(&mut job);
    sandbox.wait_for_verdict("absent");
    sandbox.run(sandbox.bare("sh").args(["-c", "echo dump > ask_1.pipe"])).succeeded();
    wait_until("PyTorch's dump, and ours of each rank", || {
        sandbox.path("theirs_1").exists() && sandbox.files("dumps", "-request.dump").len() == 4
    });
}

/// Checks the verdict on a job that replays graphs while it hangs, and after it is killed.
fn assert_hang_with_graphs(fault: &str, verdict: &str, sites: &[&str]) {
    let sandbox = Sandbox::new();
    let _job = sandbox.start(&mut job(&sandbox, Preloaded, fault, [NEVER; 2]));
    sandbox.wait_until_still(8 + 7 * 4);
    let live = sandbox.analyze();
    sandbox.kill_all();
    for analysis in [live, sandbox.analyze()] {
        analysis.assert_is(verdict, &[CULPRIT]);
        sites.iter().for_each(|site| _ = analysis.assert_shows(0, SCRIPT, site));
    }
}

#[test]
fn a_rank_that_stops_replaying_is_absent() {
    assert_hang_with_graphs("graphs_absent", "absent", &["replay", "capture"]);
}

#[test]
fn a_rank_that_replays_another_batch_size_is_a_mismatch() {
    assert_hang_with_graphs("graphs_size", "mismatch", &["replay", "capture"]);
}

#[test]
fn a_hang_in_eager_calls_after_a_capture_is_diagnosed() {
    assert_hang_with_graphs("graphs_eager", "absent", &["after_replay"]);
}

#[test]
fn a_mix_of_eager_and_replayed_steps_is_healthy_and_has_no_suspect_once_it_is_killed() {
    let sandbox = Sandbox::new();
    let _job = sandbox.start(&mut job(&sandbox, Preloaded, "graphs_endless", [NEVER; 2]));
    let has_served = |ring: &Summary| ring.communicators.iter().any(|it| it.collectives > 200);
    wait_until("many steps", || sandbox.rings().iter().any(has_served));
    sandbox.wait_for_verdict("healthy");
    sandbox.kill_all();
    let analysis = sandbox.analyze();
    assert_eq!((analysis.culprits(), analysis.suspects()), (vec![], vec![]), "{analysis}");
}
