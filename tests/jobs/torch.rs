//! Real PyTorch jobs on Gloo, under `torchrun` or with ranks that the script starts itself.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use colltrace_trace::{CallFlags, Event, Op, OpKind, State};
use serde_json::Value;

use crate::support::{Analysis, Sandbox, Trace, build, short_or_full, wait_for, wait_until};

#[derive(Clone, Copy)]
enum Launch {
    Torchrun,
    /// The cheapest, since PyTorch is imported once.
    Fork,
    Spawn,
}
use Launch::{Fork, Spawn, Torchrun};

/// Either way finds the same, so the slow one is left to the long tests.
fn quick_or_real() -> Launch {
    short_or_full(Fork, Torchrun)
}

fn job(sandbox: &Sandbox, launch: Launch, ranks: u32, script: &str) -> Command {
    let mut command = sandbox.preloaded(build::python());
    command.env("GLOO_SOCKET_IFNAME", "lo").env("OMP_NUM_THREADS", "1");
    command.env("TEST_RANKS", ranks.to_string());
    match launch {
        Torchrun => command
            .arg(build::python().with_file_name("torchrun"))
            .args(["--standalone", "--local-addr=127.0.0.1"])
            .arg(format!("--nproc-per-node={ranks}")),
        Fork => command.env("TEST_START_METHOD", "fork"),
        Spawn => command.env("TEST_START_METHOD", "spawn"),
    };
    command.arg(build::repository().join("tests/programs/torch").join(script));
    command
}

fn under_run(sandbox: &Sandbox, flags: &[&str], job: &Command) -> Command {
    let mut run = sandbox.colltrace(&["run"]);
    run.args(flags).arg("--").arg(job.get_program()).args(job.get_args());
    run.envs(job.get_envs().filter_map(|(name, value)| Some((name, value?))));
    run
}

fn faulty(sandbox: &Sandbox, launch: Launch, ranks: u32, fault: &str, culprit: u32) -> Command {
    let mut command = job(sandbox, launch, ranks, "faults.py");
    command.args([fault, &culprit.to_string()]);
    command
}

/// Judges a job once all ranks but the culprit wait for it, so that a slow start is not what is judged.
fn hang(launch: Launch, ranks: u32, (fault, culprit): (&str, u32), summary: &str) -> Analysis {
    let sandbox = Sandbox::new();
    let _job = sandbox.start(&mut faulty(&sandbox, launch, ranks, fault, culprit));
    wait_for(summary, || {
        let analysis =
            (sandbox.waiting() + 1 >= ranks as usize).then(|| sandbox.try_analyze())??;
        let is_it = analysis.0["findings"][0]["summary"].as_str()?.contains(summary);
        is_it.then_some(analysis)
    })
}

fn crash(launch: Launch, ranks: u32, fault: &str, culprit: u32) -> (Analysis, String) {
    let sandbox = Sandbox::new();
    let ended = sandbox.run(&mut faulty(&sandbox, launch, ranks, fault, culprit));
    assert!(!ended.status.success(), "{ended:?}");
    (sandbox.analyze(), ended.stderr)
}

#[test]
fn every_call_is_recorded_once_with_its_arguments() {
    let sandbox = Sandbox::new();
    let ended = sandbox.run(&mut job(&sandbox, Spawn, 3, "every_call.py")).succeeded();
    assert!(!ended.stderr.contains("colltrace["), "{}", ended.stderr);
    let traces = sandbox.assert_traces_are_as_expected(3, true);
    for (rank, trace) in traces.iter().enumerate() {
        let unfinished = trace.events.iter().filter(|event| event.state != State::Finished);
        let refused = if rank == 0 { &[State::Withdrawn; 2][..] } else { &[] };
        assert_eq!(unfinished.map(|event| event.state).collect::<Vec<_>>(), refused);
        let mut elsewhere = trace.events.iter().filter(|it| it.thread != trace.summary.process.pid);
        assert!(elsewhere.all(|callback| callback.call.op == Op::Broadcast));
    }
    let identity = |rank: usize, name| traces[rank].named(name)[0].identity;
    assert_eq!(identity(1, "pair"), identity(2, "pair"));
    assert_ne!(identity(1, "pair"), identity(1, "world"));
    sandbox.analyze().assert_is("healthy", &[]);
}

#[test]
fn ddp_fsdp_and_a_pipeline_train_as_untraced_and_as_the_flight_recorder_says() {
    let (traced, untraced) = (Sandbox::new(), Sandbox::new());
    untraced.run(job(&untraced, Torchrun, 2, "train.py").env_remove("LD_PRELOAD")).succeeded();
    traced.run(&mut job(&traced, Torchrun, 2, "train.py")).succeeded();
    traced.analyze().assert_is("healthy", &[]);
    let traces = traced.traces();
    assert_eq!(traces.len(), 2, "the launcher is no rank");
    for (rank, trace) in traces.iter().enumerate() {
        let losses =
            |run: &Sandbox| fs::read_to_string(run.path(format!("losses-{rank}"))).unwrap();
        assert_eq!(losses(&traced), losses(&untraced));
        let dump = fs::read(traced.path(format!("flight-{rank}.json"))).unwrap();
        assert_agrees_with_flight_recorder(trace, rank, &serde_json::from_slice(&dump).unwrap());
    }
}

fn assert_agrees_with_flight_recorder(trace: &Trace, rank: usize, dump: &Value) {
    let is_traffic =
        |event: &&Event| !matches!(event.call.op.kind(), OpKind::Creation | OpKind::Teardown);
    let ours: Vec<&Event> = trace.events.iter().filter(is_traffic).collect();
    let theirs = dump["entries"].as_array().unwrap();
    assert_eq!(ours.len(), theirs.len());
    for op in [Op::Broadcast, Op::AllReduce, Op::AllGather, Op::ReduceScatter, Op::Send, Op::Recv] {
        assert!(ours.iter().any(|event| event.call.op == op), "no {op:?}");
    }
    for (event, entry) in ours.into_iter().zip(theirs) {
        let (call, both) = (event.call, format!("{event:?}\n{entry}"));
        let name = entry["profiling_name"].as_str().unwrap().trim_start_matches("gloo:");
        let (our_name, side) = match call.op {
            Op::Send => (format!("send {rank}->{}", call.peer), "input"),
            Op::Recv => (format!("recv {rank}<-{}", call.peer), "output"),
            Op::ReduceScatter => (call.op.name().into(), "output"),
            op => (op.name().into(), "input"),
        };
        assert_eq!(name.trim_start_matches('_').trim_end_matches("_base"), our_name, "{both}");
        assert_eq!((event.state, event.comm), (State::Finished, trace.named("world")[0].serial));
        assert_eq!(entry["process_group"][1], "default_pg");
        if call.op.kind() == OpKind::Collective {
            assert_eq!(entry["collective_seq_id"], event.seq, "{both}");
        }
        if call.op != Op::Barrier {
            let shape: Vec<u64> =
                serde_json::from_value(entry[format!("{side}_sizes")][0].clone()).unwrap();
            let dtype = match entry[format!("{side}_dtypes")][0].as_str().unwrap() {
                "Float" => "f32",
                "Long" => "i64",
                "Int" => "i32",
                "Byte" => "u8",
                other => other,
            };
            let expected = (shape.iter().product(), dtype.to_owned());
            assert_eq!((call.count, call.dtype.to_string()), expected, "{both}");
        }
    }
}

#[test]
fn forked_ranks_that_finish_are_healthy() {
    let sandbox = Sandbox::new();
    sandbox.run(&mut job(&sandbox, Fork, 3, "every_call.py")).succeeded();
    assert_eq!(sandbox.analyze().assert_is("healthy", &[]).0["world_size"], 3);
}

#[test]
fn groups_are_joined_however_they_were_made() {
    let sandbox = Sandbox::new();
    sandbox.run(&mut job(&sandbox, Fork, 3, "groups.py")).succeeded();
    sandbox.analyze().assert_is("healthy", &[]);
    let mut members = BTreeMap::<_, Vec<u32>>::new();
    for comm in sandbox.rings().into_iter().flat_map(|ring| ring.communicators) {
        members.entry((comm.name, comm.size, comm.identity)).or_default().push(comm.rank);
    }
    assert!(
        members.iter().all(|((_, size, _), ranks)| ranks.len() == *size as usize),
        "{members:?}"
    );
    let groups: Vec<_> = members.keys().map(|(name, size, _)| (name.as_str(), *size)).collect();
    let expected =
        [("bare", 3), ("group 1", 2), ("group 2", 2), ("late", 3), ("world", 3), ("world", 3)];
    assert_eq!(groups, expected);
}

#[test]
fn a_backlog_beyond_our_room_is_told_of_and_leaves_nothing_pending() {
    let sandbox = Sandbox::new();
    let ended = sandbox.run(&mut job(&sandbox, Spawn, 2, "backlog.py")).succeeded();
    assert_eq!(ended.stderr.matches("Gloo calls are unfinished").count(), 1, "{}", ended.stderr);
    let [sender, receiver] = &sandbox.traces()[..] else { panic!("two ranks") };
    let count = |trace: &Trace, op, state| {
        trace.events.iter().filter(|event| (event.call.op, event.state) == (op, state)).count()
    };
    let followed = count(receiver, Op::Recv, State::Finished);
    assert!(followed > 3000, "{followed}");
    assert_eq!(followed + count(receiver, Op::Recv, State::Untracked), 5001);
    assert_eq!(count(sender, Op::Send, State::Finished), 5000);
    assert_eq!(count(sender, Op::Send, State::Untracked), 1, "it was dropped without a wait");
    assert_eq!((sender.summary.unreliable, receiver.summary.unreliable), (false, true));
    assert!(sender.summary.pending.is_empty() && receiver.summary.pending.is_empty());
    assert!(sandbox.analyze().culprits().is_empty());
}

#[test]
fn a_stuck_data_loader_is_absent_at_its_line() {
    let sandbox = Sandbox::new();
    let _job = sandbox.start(&mut faulty(&sandbox, Torchrun, 2, "loader", 1));
    let line = build::line_of("tests/programs/torch/faults.py", "loader");
    let analysis = wait_for("the loader's line", || {
        let analysis = sandbox.try_analyze()?;
        let finding = &analysis.0["findings"][0];
        let is_it = finding["summary"].as_str()?.contains("never called all_reduce #9 on world")
            && finding["whereabouts"][0]["thread"]["place"]["line"] == line;
        is_it.then_some(analysis)
    });
    assert_eq!(analysis.assert_is("absent", &[1]).0["world_size"], 2);
}

#[test]
fn a_cascade_through_a_mesh_blames_one_rank() {
    let analysis =
        hang(quick_or_real(), 4, ("cascade", 2), "never called all_reduce #4 on mesh_tp {2-3}");
    assert_eq!(analysis.assert_is("absent", &[2]).ranks("victims"), [0, 1, 3]);
}

#[test]
fn a_chain_of_messages_blames_its_end() {
    let analysis = hang(quick_or_real(), 3, ("relay", 1), "rank 1 never");
    assert_eq!(analysis.assert_is("absent", &[1]).ranks("victims"), [0, 2]);
}

#[test]
fn a_barrier_on_rank_0_alone_is_a_mismatch() {
    let analysis = hang(quick_or_real(), 3, ("barrier", 0), "where ranks 1-2 called all_reduce");
    analysis.assert_is("mismatch", &[0]).assert_field("op");
}

#[test]
fn a_wrong_root_is_a_mismatch() {
    let analysis = hang(quick_or_real(), 3, ("root", 2), "ranks 0-1 passed root 0");
    analysis.assert_is("mismatch", &[2]).assert_field("root");
}

#[test]
fn a_wrong_reduce_op_is_a_mismatch_though_the_job_succeeds() {
    let sandbox = Sandbox::new();
    sandbox.run(&mut faulty(&sandbox, quick_or_real(), 3, "reduce_op", 1)).succeeded();
    sandbox.analyze().assert_is("mismatch", &[1]).assert_field("reduce_op");
}

#[test]
fn a_killed_rank_is_dead_with_its_last_call() {
    for launch in [Torchrun, Fork] {
        let (analysis, _) = crash(launch, 3, "kill", 1);
        assert_eq!(analysis.assert_is("dead", &[1]).ranks("victims"), [0, 2]);
        let calls = analysis.0["findings"][0]["calls"].as_array().unwrap();
        let is_its_last = |call: &Value| {
            call["ranks"] == serde_json::json!([1]) && call["call"] == "broadcast #7 on world {0-2}"
        };
        assert!(calls.iter().any(is_its_last), "{analysis}");
    }
}

#[test]
fn a_rank_that_raises_is_dead() {
    crash(Fork, 3, "raise", 2).0.assert_is("dead", &[2]);
}

#[test]
fn a_timeout_reaches_the_script_and_blames_the_absent_rank() {
    let (analysis, stderr) = crash(Fork, 2, "timeout", 1);
    assert!(stderr.contains("RuntimeError") && stderr.contains("Timed out waiting"), "{stderr}");
    analysis.assert_is("absent", &[1]);
}

#[test]
fn a_receive_that_times_out_is_a_failed_call() {
    let sandbox = Sandbox::new();
    let _job = sandbox.start(&mut faulty(&sandbox, Fork, 2, "unsent", 1));
    wait_until("a dump of the error", || {
        let dumps = sandbox.files("dumps", ".dump");
        dumps.iter().flat_map(|path| Trace::read(path).events).any(|event| {
            (event.call.op, event.state) == (Op::Recv, State::Failed)
                && event.call.flags.contains(CallFlags::TIMED_OUT)
        })
    });
    sandbox.wait_for_verdict("absent").assert_is("absent", &[1]);
}

#[test]
fn a_rank_that_never_connects_is_named() {
    let analysis = hang(quick_or_real(), 3, ("unconnected", 1), "rank 1, which left no record");
    assert_eq!((analysis.culprits(), analysis.ranks("victims")), (vec![1], vec![0, 2]));
}

#[test]
fn a_rank_that_never_joins_a_new_group_is_absent() {
    hang(quick_or_real(), 3, ("subgroup", 2), "never called comm_init on group 1")
        .assert_is("absent", &[2]);
}

#[test]
fn groups_that_only_their_members_create_get_one_name() {
    let fault = ("only_members_create_group", 0);
    assert_eq!(
        hang(quick_or_real(), 3, fault, "different groups under one name").verdict(),
        "mismatch"
    );
}

#[test]
fn ranks_that_are_all_stuck_outside_any_call_are_idle_at_their_line() {
    let sandbox = Sandbox::new();
    let mut job = faulty(&sandbox, quick_or_real(), 3, "all_stuck", 0);
    let _job = sandbox.start(job.env("COLLTRACE_TIMEOUT_SEC", "2"));
    let line = format!("faults.py:{}", build::line_of("tests/programs/torch/faults.py", "stuck"));
    wait_until("IDLE, with the line", || {
        let text = sandbox.analyze_as_text();
        text.starts_with("IDLE") && text.contains(&line)
    });
    let analysis = sandbox.analyze();
    assert!(!analysis.assert_is("healthy", &[]).0["idle"].is_null(), "{analysis}");
}

fn unchecked_pytorch() -> PathBuf {
    const SOURCE: &str = "tests/programs/torch/unchecked.cpp";
    let library = build::compile("c++", "unchecked.so", &[SOURCE, "-DLIBRARY", "-shared", "-fPIC"]);
    build::compile("c++", "unchecked", &[SOURCE, library.to_str().unwrap()])
}

#[test]
fn a_message_is_not_taken_for_an_earlier_one_whose_end_went_unseen() {
    let sandbox = Sandbox::new();
    sandbox.run(sandbox.preloaded(unchecked_pytorch()).arg("messages")).succeeded();
    let states: Vec<_> = sandbox.traces()[0].events.iter().map(|event| event.state).collect();
    assert_eq!(states, [State::Untracked, State::Finished]);
}

#[test]
fn an_unchecked_pytorch_gets_less_recorded_and_is_left_unharmed() {
    let sandbox = Sandbox::new();
    let ended = sandbox.run(&mut sandbox.preloaded(unchecked_pytorch()));
    ended.assert_survived_with_one_line(&["sizes", "roots", "completion"]);
    let events = &sandbox.traces()[0].events;
    let calls: Vec<_> = events.iter().map(|event| (event.call.op, event.state)).collect();
    assert_eq!(calls, [(Op::Broadcast, State::Withdrawn), (Op::AllReduce, State::Queued)]);
}

#[test]
fn a_server_that_waits_on_a_queue_is_spared_where_its_wait_is_allowed() {
    let run = |flags: &[&str]| {
        let sandbox = Sandbox::new();
        let flags = [&["--timeout", "3", "--kill-on-hang"], flags].concat();
        sandbox.run(&mut under_run(
            &sandbox,
            &flags,
            &job(&sandbox, quick_or_real(), 2, "server.py"),
        ))
    };
    let (ended, line) = (run(&[]), build::line_of("tests/programs/torch/server.py", "queue"));
    assert!(
        ended.status.code() == Some(124)
            && ended.stderr.contains(&format!("--allow-wait server.py:{line}")),
        "{ended:?}"
    );
    assert!(!run(&["--allow-wait", "next_request"]).succeeded().stderr.contains("HANG"));
}

#[test]
fn an_evaluation_that_ends_well_does_not_hide_a_hang() {
    let sandbox = Sandbox::new();
    let ended = sandbox.run(&mut under_run(
        &sandbox,
        &["--timeout", "4", "--kill-on-hang"],
        &job(&sandbox, Fork, 2, "evaluation.py"),
    ));
    assert!(
        ended.status.code() == Some(124) && ended.stderr.contains("HANG  rank 1 never"),
        "{ended:?}"
    );
    assert_eq!(sandbox.analyze().assert_is("absent", &[1]).0["runs"][1]["verdict"], "healthy");
}

#[test]
fn worlds_that_share_a_group_are_one_run_and_keep_their_own_numbers() {
    let sandbox = Sandbox::new();
    let mut hung = job(&sandbox, Torchrun, 4, "two_worlds.py");
    let _job = sandbox.start(hung.arg("hang"));
    let analysis = wait_for("both workers", || {
        sandbox
            .try_analyze()
            .filter(|it| it.culprits().len() == 2 && it.to_string().contains("wait_for_request"))
    });
    let world = &analysis.0["worlds"][analysis.culprits()[1] as usize];
    assert_eq!(
        (analysis.verdict(), &analysis.0["world_size"], &world["own_rank"]),
        ("absent", &4.into(), &1.into())
    );
    analysis
        .assert_says(&format!("ranks 0-1 of world {} never called broadcast #4", world["world"]));

    let sandbox = Sandbox::new();
    sandbox.run(job(&sandbox, Torchrun, 4, "two_worlds.py").arg("well")).succeeded();
    let analysis = sandbox.analyze();
    assert_eq!(
        (analysis.verdict(), &analysis.0["world_size"]),
        ("healthy", &4.into()),
        "{analysis}"
    );
}

#[test]
fn a_rank_that_waits_for_a_stragglers_message_is_not_one() {
    let sandbox = Sandbox::new();
    sandbox.run(&mut job(&sandbox, Fork, 5, "slow_sender.py")).succeeded();
    sandbox.analyze().assert_is("straggler", &[1]);
}

#[test]
fn restart_counts_that_differ_do_not_split_a_run() {
    let sandbox = Sandbox::new();
    let _job = sandbox.start(&mut job(&sandbox, Torchrun, 3, "restart_counts.py"));
    let assert_suspects = |suspects: &[u32], summary: &str| {
        let analysis = sandbox.wait_for_verdict("mismatch");
        analysis.assert_is("mismatch", &[]).assert_says(summary);
        let runs = analysis.0["runs"].as_array().unwrap().len();
        assert_eq!((runs, &analysis.suspects()[..]), (1, suspects), "{analysis}");
    };
    // Until rank 1 comes, neither id has a majority.
    assert_suspects(&[0, 2], "ranks 0,2 set up the world under different ids");
    fs::write(sandbox.path("go"), "").unwrap();
    wait_until("rank 1's call", || sandbox.waiting() == 3);
    assert_suspects(&[2], "rank 2 set up the world under a different id from the other ranks");
}

#[test]
fn run_reports_the_first_failure_of_an_elastic_job() {
    let sandbox = Sandbox::new();
    let mut elastic = under_run(&sandbox, &[], &job(&sandbox, Torchrun, 2, "elastic.py"));
    let log = sandbox.run(elastic.env("PET_MAX_RESTARTS", "1")).succeeded().stderr;
    assert!(log.contains("DEAD  rank 1") && log.contains("colltrace analyze --run 1 "), "{log}");
}
