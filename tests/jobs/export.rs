//! `colltrace export`, as read by Perfetto's definitions and by `torchfrtrace`.

use serde_json::Value;

use crate::support::{Sandbox, build, wait_until};

const BOTH: [&str; 5] = ["export", "--perfetto", "timeline", "--flight-recorder", "pickles"];

fn torchfrtrace(sandbox: &Sandbox) -> String {
    let mut command = sandbox.bare(build::python());
    let ended =
        sandbox.run(command.arg(build::python().with_file_name("torchfrtrace")).arg("pickles"));
    let ended = ended.succeeded();
    ended.stdout + &ended.stderr
}

#[test]
fn both_readers_see_a_mismatch() {
    let sandbox = Sandbox::new();
    let _job = sandbox.start(sandbox.preloaded(build::on_simulator("faults")).arg("count"));
    wait_until("the job to stand still", || {
        // The verdict comes first: before there are rings, all of them are still.
        sandbox.try_analyze().is_some_and(|it| it.verdict() == "mismatch")
            && sandbox.rings().iter().all(|it| it.taken_at - it.last_progress > 1_000_000_000)
    });
    sandbox.kill_all();
    sandbox.run(&mut sandbox.colltrace(&BOTH)).succeeded();

    let said = torchfrtrace(&sandbox);
    assert!(said.contains("SIZE_OR_SYNTAX_MISMATCH") && said.contains("[[32]]"), "{said}");
    let again = sandbox.run(&mut sandbox.colltrace(&["analyze", "--json", "pickles"]));
    let again: Value = serde_json::from_str(&again.stdout).unwrap();
    assert!(again["verdict"] == "mismatch" && again["culprits"][0] == 2, "{again}");

    let reader = build::repository().join("tests/programs/read_timeline.py");
    let read = sandbox.run(sandbox.bare(build::python()).arg(reader).arg("timeline")).succeeded();
    let slices: Vec<Value> = serde_json::from_str(&read.stdout).unwrap();
    let has = |slice: &Value, key: &str, start: &str| {
        slice[key].as_str().is_some_and(|text| text.starts_with(start))
    };
    for rank in 0..4 {
        let mut own = slices.iter().filter(|it| has(it, "rank", &format!("rank {rank} (")));
        assert!(own.any(|it| has(it, "track", "stream 0x") && it["name"] == "all_reduce"));
    }
    let odd: Vec<&Value> = slices.iter().filter(|it| has(it, "arguments", "f32 x 32")).collect();
    assert!(odd.len() == 1 && has(odd[0], "rank", "rank 2"), "{odd:?}");
    assert!(
        odd[0]["state"] == "unfinished" && odd[0]["ns"].as_u64() > Some(500_000_000),
        "{odd:?}"
    );
}

#[test]
fn calls_that_have_left_one_ring_are_not_taken_for_missing() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.preloaded(build::on_simulator("faults"));
    sandbox.run(command.arg("none").env("COLLTRACE_DEVICE_MARKERS", "off")).succeeded();
    let path = sandbox.files("dumps", "-exit.dump").remove(1);
    let trace = crate::support::Trace::read(&path);
    let later = trace.events.iter().skip(trace.events.len() / 2).cloned();
    colltrace_trace::dump::write(&mut std::fs::File::create(path).unwrap(), &trace.summary, later)
        .unwrap();
    sandbox.run(&mut sandbox.colltrace(&BOTH)).succeeded();
    let said = torchfrtrace(&sandbox);
    assert!(!said.contains("Not all ranks") && !said.contains("has errors"), "{said}");

    for (arguments, cause) in [(&BOTH[1..3], "timeline: File exists"), (&BOTH[3..], "not empty")] {
        let refused = sandbox.run(sandbox.colltrace(&["export"]).args(arguments));
        assert!(refused.status.code() == Some(2) && refused.stderr.contains(cause), "{refused:?}");
    }
}
