//! NVIDIA's own library, as far as it runs without a GPU.

use std::ffi::OsStr;

use colltrace_trace::{DataType, Op};

use crate::support::{Sandbox, build};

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

#[test]
fn a_copy_that_lacks_a_query_does_not_have_its_handle_given_to_another_copy() {
    let flags = ["-shared", "-fPIC", "-Itests/simulator", "benches/null_nccl.c"];
    let bare_copy = build::compile("cc", "bare-copy/libnccl.so", &flags);
    let script = "import ctypes, sys
real, other = (ctypes.CDLL(path) for path in sys.argv[1:])
class Id(ctypes.Structure): _fields_ = [('bytes', ctypes.c_char * 128)]
print(other.ncclCommInitRank(ctypes.byref(ctypes.c_void_p()), 1, Id(), 0))";
    let sandbox = Sandbox::new();
    let mut python = sandbox.preloaded(build::python());
    python.args(["-c", script]).args([build::nvidia("nccl/lib/libnccl.so.2"), bare_copy]);
    assert_eq!(sandbox.run(&mut python).succeeded().stdout, "0\n");
    assert_eq!(sandbox.traces()[0].summary.libraries[0].version, "");
}
