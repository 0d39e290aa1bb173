//! Intel's own oneCCL, on CPU.

use colltrace_trace::{Op, State};

use crate::support::{Sandbox, build};

fn run(fault: &str, timeout: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let program =
        build::for_vendor("intel", "oneccl_faults", "linked", &build::vendor_file("intel-cpu"));
    let mut command = sandbox.colltrace(&["run", "--timeout", timeout, "--kill-on-hang", "--"]);
    sandbox.run(command.arg(program).arg(fault));
    sandbox
}

#[test]
fn a_correct_job_is_healthy_and_its_calls_finish() {
    let sandbox = run("none", "100");
    sandbox.analyze().assert_is("healthy", &[]);
    let traces = sandbox.traces();
    assert_eq!((traces.len(), &*traces[0].summary.libraries[0].name), (4, "oneCCL"));
    let last = traces[0].events.iter().rfind(|event| event.call.op == Op::AllReduce).unwrap();
    assert!(last.seq > 1 && last.state == State::Finished, "{last:?}");
}

#[test]
fn a_rank_that_sleeps_is_absent() {
    run("sleep", "8").analyze().assert_is("absent", &[2]);
}

#[test]
fn a_wrong_count_is_a_mismatch_though_the_library_aborts_other_ranks() {
    run("count", "8").analyze().assert_is("mismatch", &[2]).assert_field("count");
}
