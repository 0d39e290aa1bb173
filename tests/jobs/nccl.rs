//! NCCL's host side: on the simulator, and on NVIDIA's own library as far as it runs without a GPU.

use std::ffi::OsStr;

use colltrace_trace::{CommFlags, DataType, Op, ReduceOp, State};

use crate::support::{Analysis, Sandbox, build};

fn diagnose(fault: &str) -> Analysis {
    let sandbox = Sandbox::new();
    let program = build::on_simulator("tests/programs/nccl_faults.c");
    sandbox.run(
        sandbox
            .colltrace(&["run", "--timeout", "2", "--kill-on-hang", "--"])
            .arg(program)
            .arg(fault),
    );
    sandbox.analyze()
}

#[test]
fn a_correct_job_is_healthy() {
    diagnose("none").assert_is("healthy", &[]);
}

#[test]
fn ranks_whose_devices_wait_are_victims_though_their_calls_have_returned() {
    let analysis = diagnose("sleep");
    analysis.assert_is("absent", &[2]);
    assert_eq!(analysis.ranks("victims"), [0, 1, 3]);
}

#[test]
fn a_killed_rank_is_dead() {
    diagnose("kill").assert_is("dead", &[2]);
}

#[test]
fn a_mismatch_in_a_pair_is_laid_to_the_rank_that_left_the_pattern() {
    diagnose("count").assert_is("mismatch", &[2]).assert_field("count");
}

#[test]
fn a_call_in_a_group_that_never_ends_was_never_made() {
    let analysis = diagnose("open_group");
    assert!(
        analysis.assert_is("absent", &[2]).to_string().contains("never ended the group"),
        "{analysis}"
    );
}

#[test]
fn a_rank_that_never_joins_a_new_communicator_is_absent() {
    let analysis = diagnose("creation");
    assert!(
        analysis.assert_is("absent", &[2]).to_string().contains("never called comm_init"),
        "{analysis}"
    );
}

#[test]
fn one_process_may_hold_several_ranks() {
    assert_eq!(diagnose("one_process").assert_is("absent", &[2]).0["world_size"], 4);
}

#[test]
fn every_call_is_passed_on_and_recorded() {
    let sandbox = Sandbox::new();
    sandbox
        .run(&mut sandbox.preloaded(build::on_simulator("tests/programs/nccl_every_call.c")))
        .succeeded();
    sandbox.analyze().assert_is("healthy", &[]);
    let traces = sandbox.assert_traces_are_as_expected(2);

    for (name, ranks) in
        [("non-blocking", [0, 1]), ("scalable", [0, 1]), ("reversed", [1, 0]), ("late", [0, 1])]
    {
        let [a, b] = [0, 1].map(|rank| traces[rank].named(name)[0]);
        assert_eq!(
            (a.identity, a.hash, a.collectives, [a.rank, b.rank]),
            (b.identity, b.hash, 1, ranks),
            "{name}"
        );
    }
    assert!(traces[1].named("grown")[0].flags.contains(CommFlags::UNSHARED));
    let [world, other_view] = [0, 1].map(|rank| &traces[rank].summary.communicators[0]);
    assert_eq!((world.collectives, world.hash), (other_view.collectives, other_view.hash));

    let first = |op| traces[1].events.iter().find(|event| event.call.op == op).unwrap();
    let reductions =
        [Op::AllReduce, Op::Reduce, Op::ReduceScatter].map(|op| first(op).call.reduce_op);
    assert_eq!(reductions, [ReduceOp::SUM, ReduceOp::MAX, ReduceOp::MIN]);
    let (send, recv) = (first(Op::Send), first(Op::Recv));
    assert!(send.batch != 0 && send.batch == recv.batch && send.call.stream != 0);
    assert_eq!((send.seq, recv.seq, send.state, send.finished), (1, 1, State::Queued, None));
}

/// Runs `program` on NVIDIA's library with and without the preload.
fn check_real_library(program: &OsStr, arguments: &[&OsStr]) {
    let sandbox = Sandbox::new();
    // Where there is a GPU, the library must not find it.
    let [bare, traced] = [sandbox.bare(program), sandbox.preloaded(program)].map(|mut command| {
        sandbox.run(command.args(arguments).env("CUDA_VISIBLE_DEVICES", "")).succeeded()
    });
    assert_eq!((&traced.stdout, &traced.stderr), (&bare.stdout, &bare.stderr));

    let [trace] = &sandbox.traces()[..] else { panic!("not one trace") };
    let calls: Vec<_> = trace
        .events
        .iter()
        .map(|event| (event.call.op, event.call.count, event.call.dtype))
        .collect();
    let bare_call = |op| (op, 0, DataType::NONE);
    let expected = [
        bare_call(Op::CommInit),
        bare_call(Op::GroupEnd),
        (Op::Broadcast, 3, DataType::I32),
        (Op::AllGather, 5, DataType::F16),
        (Op::AllReduce, 4, DataType::F32),
        bare_call(Op::CommInit),
    ];
    assert_eq!(calls, expected);
    assert!(trace.events.iter().all(|event| event.result != 0), "{:?}", trace.events);
    assert_eq!(trace.summary.libraries[0].version, "2.32.3");
    sandbox.analyze().assert_is("failed", &[0]);
}

#[test]
fn the_real_library_gives_the_same_results_when_linked() {
    let library = build::nvidia("nccl/lib/libnccl.so.2");
    check_real_library(
        build::with_nccl("tests/programs/nccl_without_gpu.c", &library, "nccl_without_gpu")
            .as_ref(),
        &[],
    );
}

#[test]
fn the_real_library_gives_the_same_results_through_ctypes() {
    let script = build::repository().join("tests/programs/nccl_without_gpu.py");
    check_real_library(
        build::python().as_ref(),
        &[script.as_ref(), build::nvidia("nccl/lib/libnccl.so.2").as_ref()],
    );
}

#[test]
fn pytorch_reaches_the_real_library_through_the_preload() {
    let sandbox = Sandbox::new();
    let script = "import torch; print(len(torch.cuda.nccl.unique_id()))";
    assert_eq!(
        sandbox.run(sandbox.preloaded(build::python()).args(["-c", script])).succeeded().stdout,
        "128\n"
    );
}
