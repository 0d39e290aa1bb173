//! The quirks of Flight Recorder dumps, from back ends and releases of which we have no real file.

use std::path::Path;
use std::time::{Duration, SystemTime};

use colltrace_analyzer::report::Verdict;
use serde_json::{Value, json};

use crate::assert_verdict;

const START: u64 = 1_750_000_000_000_000_000;

/// An entry of the default group, with its collective and message numbers.
fn entry(name: &str, (collective, message): (u64, u64), size: u64, state: &str) -> Value {
    json!({"process_group": ["0", "default_pg"], "pg_id": 0, "profiling_name": name, "is_p2p": message > 0,
           "collective_seq_id": collective, "p2p_seq_id": message, "state": state, "time_created_ns": START,
           "input_sizes": [[size]], "input_dtypes": ["Float"], "output_sizes": [[size]], "output_dtypes": ["Float"]})
}

fn done(name: &str, seq: u64) -> Value {
    entry(name, (seq, 0), 8, "completed")
}

fn pending(name: &str, seq: u64) -> Value {
    entry(name, (seq, 0), 8, "scheduled")
}

/// Writes one JSON dump for each list of entries, as from a ring that has wrapped.
fn write(folder: &Path, ranks: Vec<Vec<Value>>) {
    let members = format!("{:?}", Vec::from_iter(0..ranks.len()));
    for (rank, mut entries) in ranks.into_iter().enumerate() {
        (100..).zip(&mut entries).for_each(|(id, entry)| entry["record_id"] = id.into());
        let dump = json!({"version": "2.4", "pg_config": {"0": {"name": "0", "desc": "", "ranks": members}}, "entries": entries});
        std::fs::write(folder.join(format!("hccl_trace_rank_{rank}")), dump.to_string()).unwrap();
    }
}

#[track_caller]
fn check(ranks: Vec<Vec<Value>>, verdict: Verdict, culprits: &[u32]) {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), ranks);
    assert_verdict(folder.path(), verdict, culprits);
}

#[test]
fn entries_without_names_still_show_who_is_absent_or_differs() {
    let waiting = || vec![done("", 6), pending("", 7)];
    check(vec![waiting(), vec![done("", 6)], waiting()], Verdict::Absent, &[1]);
    check(
        vec![waiting(), waiting(), vec![done("", 6), entry("", (7, 0), 9, "scheduled")]],
        Verdict::Mismatch,
        &[2],
    );
    // It may have been an all-to-all, or a batch of messages.
    check(vec![vec![done("", 6)], vec![entry("", (6, 0), 9, "completed")]], Verdict::Healthy, &[]);
    check(
        vec![vec![done("", 6), entry("", (6, 1), 8, "scheduled")], vec![done("", 6)]],
        Verdict::Absent,
        &[1],
    );
}

#[test]
fn the_members_of_a_batch_take_the_state_of_its_end() {
    let exchange = |own: u32, state| {
        let name = |verb, arrow| format!("nccl:{verb} {own}{arrow}{}", 1 - own);
        vec![
            entry(&name("send", "->"), (0, 5), 8, "scheduled"),
            entry(&name("recv", "<-"), (0, 5), 8, "scheduled"),
            entry("nccl:coalesced", (0, 5), 0, state),
        ]
    };
    check(vec![exchange(0, "completed"), exchange(1, "completed")], Verdict::Healthy, &[]);
    check(vec![exchange(0, "scheduled"), exchange(1, "scheduled")], Verdict::Stalled, &[]);
    check(vec![exchange(0, "completed"), exchange(1, "scheduled")], Verdict::Absent, &[0]);
}

#[test]
fn a_batch_of_collectives_that_the_ring_has_cut_is_no_mismatch() {
    let batch = |members| {
        [
            vec![pending("nccl:_all_gather_base", 4); members],
            vec![done("nccl:ALLGATHER_coalesced", 4), done("nccl:all_reduce", 5)],
        ]
        .concat()
    };
    check(
        vec![[vec![done("nccl:all_reduce", 3)], batch(3)].concat(), batch(1), batch(0)],
        Verdict::Healthy,
        &[],
    );
}

#[test]
fn a_rank_without_entries_has_not_made_the_call_that_all_others_wait_in() {
    check(
        vec![vec![pending("nccl:all_reduce", 900)], vec![], vec![pending("nccl:all_reduce", 900)]],
        Verdict::Absent,
        &[1],
    );
}

#[test]
fn all_to_all_totals_that_differ_are_a_mismatch_without_a_culprit() {
    let mut greedy = pending("nccl:all_to_all", 2);
    greedy["output_sizes"] = json!([[11]]);
    check(vec![vec![pending("nccl:all_to_all", 2)], vec![greedy]], Verdict::Mismatch, &[]);
}

#[test]
fn files_written_just_after_their_last_entries_are_a_snapshot_of_a_running_job() {
    let folder = tempfile::tempdir().unwrap();
    write(
        folder.path(),
        vec![
            vec![done("nccl:all_reduce", 6), pending("nccl:all_reduce", 7)],
            vec![done("nccl:all_reduce", 6)],
        ],
    );
    for (delay, verdict, culprits) in
        [(20, Verdict::Healthy, &[][..]), (20_000, Verdict::Absent, &[1])]
    {
        let written =
            SystemTime::UNIX_EPOCH + Duration::from_nanos(START) + Duration::from_millis(delay);
        for file in std::fs::read_dir(folder.path()).unwrap() {
            std::fs::File::open(file.unwrap().path()).unwrap().set_modified(written).unwrap();
        }
        assert_verdict(folder.path(), verdict, culprits);
    }
}

#[test]
fn text_from_a_dump_cannot_command_the_terminal() {
    let mut hostile = pending("nccl:all_reduce", 1);
    hostile["frames"] =
        json!([{"name": "f\u{1b}[2J", "filename": "/a/\u{9b}31m\u{202e}.py", "line": 3}]);
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), vec![vec![hostile], vec![]]);
    let report = assert_verdict(folder.path(), Verdict::Absent, &[1]);
    let place = report.findings[0].evidence[0].rows[0].place.as_ref().unwrap();
    assert_eq!(
        (place.short().as_str(), place.function.as_deref()),
        (r"\u{9b}31m\u{202e}.py:3", Some(r"f\u{1b}[2J"))
    );
}

#[test]
fn a_number_that_was_rewritten_or_lost_convicts_nobody() {
    for (seq, size) in [
        (json!(7.0), json!(8.0)),
        (json!("7"), json!("8")),
        (json!(7), json!(null)),
        (json!(null), json!(8)),
    ] {
        let mut rewritten = pending("nccl:all_reduce", 7);
        (rewritten["collective_seq_id"], rewritten["input_sizes"]) = (seq, json!([[size]]));
        let (before, waiting) = (done("nccl:all_reduce", 6), pending("nccl:all_reduce", 7));
        let ranks = vec![
            vec![before.clone(), waiting.clone()],
            vec![before.clone(), rewritten],
            vec![before.clone()],
            vec![before, waiting],
        ];
        check(ranks, Verdict::Absent, &[2]);
    }
}
