//! Files of several runs in one folder are told apart.

use std::fs;
use std::time::{Duration, SystemTime};

use colltrace_analyzer::report::Verdict;
use colltrace_analyzer::{Input, files_of_earlier_runs};
use colltrace_trace::job_end::{EndStatus, JobEnd};
use colltrace_trace::{Call, Launch, Op, ProcessState, SECOND, State};
use serde_json::Value;

use crate::folders::{assert_rank_2_is_absent, assert_warns, folder_of, plain, real, stuck_job};
use crate::traces::RankTrace;
use crate::{assert_verdict, real_dump, try_analyze};

/// The stuck job's JSON dump of `rank`, with `change` applied to each of its times.
fn retimed(rank: u32, change: impl Fn(u64) -> u64) -> (String, Vec<u8>) {
    let bytes = fs::read(real_dump(&format!("dataloader_stuck/json/rank_{rank}.json"))).unwrap();
    let mut dump: Value = serde_json::from_slice(&bytes).unwrap();
    for entry in dump["entries"].as_array_mut().unwrap() {
        for key in ["time_created_ns", "time_discovered_completed_ns"] {
            entry[key] = entry[key].as_u64().filter(|&time| time > 0).map_or(0, &change).into();
        }
    }
    (plain(rank), dump.to_string().into_bytes())
}

#[test]
fn of_two_runs_the_latest_is_analyzed_and_the_other_is_named() {
    let in_folder = |folder| {
        (0..4).map(move |rank| (format!("{folder}/{}", plain(rank)), real(folder, rank).1))
    };
    let folder = folder_of(in_folder("healthy_ddp").chain(in_folder("dataloader_stuck")));
    let report = assert_rank_2_is_absent(folder.path());
    let names_it = |warning: &String| {
        warning.starts_with("left out 1 other run: 4 processes") && warning.contains("healthy_ddp")
    };
    assert!(report.warnings.iter().any(names_it), "{:?}", report.warnings);
}

#[test]
fn a_stray_copy_displaces_nothing() {
    let names =
        ["trace_rank_1 (1)", "trace_rank_1.bak", "copy_1", "trace_1_2", "trace_rank_9", "backup"];
    // An earlier run's dump, this run's, and a later run's.
    for folder in ["healthy_ddp", "dataloader_stuck", "rank_killed"] {
        for (name, rank) in names.into_iter().flat_map(|name| [(name, 1), (name, 2)]) {
            for own_name in [plain, |rank| format!("trace_{rank}")] {
                let stray = (name.to_owned(), real(folder, rank).1);
                let report = try_analyze(folder_of(stuck_job(own_name).chain([stray])).path());
                let verdict = report.map(|report| (report.verdict(), report.culprits().len())).ok();
                assert_eq!(verdict, Some((Verdict::Absent, 1)), "{folder}'s rank {rank} as {name}");
            }
        }
    }
}

#[test]
fn a_copy_does_not_stand_in_for_a_rank_that_left_no_file() {
    let files = (0..3).map(|rank| real("rank_killed", rank));
    let copy = ("copy_3".to_owned(), real("rank_killed", 0).1);
    assert_verdict(folder_of(files.chain([copy])).path(), Verdict::Dead, &[3]);
}

#[test]
fn a_file_of_an_earlier_run_is_told_by_its_contents() {
    let killed = (0..3).map(|rank| real("rank_killed", rank));
    let folder = folder_of(killed.chain([real("healthy_ddp", 3)]));
    let report = assert_verdict(folder.path(), Verdict::Dead, &[3]);
    assert_warns(&report.warnings, &["left out 1 other run: 1 process", "trace_rank_3"]);

    let folder = folder_of(stuck_job(plain).skip(1).chain([real("healthy_ddp", 0)]));
    let report = try_analyze(folder.path()).unwrap();
    assert!(
        report.verdict() != Verdict::Healthy
            && report.culprits().contains(&colltrace_analyzer::Rank(2))
    );
    assert_warns(&report.warnings, &["left out 1 other run: 1 process", "trace_rank_0"]);
}

#[test]
fn the_same_calls_at_another_pace_are_another_run_but_at_another_hour_a_wrong_clock() {
    let with_rank_0 = |change: &dyn Fn(u64) -> u64| {
        folder_of((1..4).map(|rank| retimed(rank, |time| time)).chain([retimed(0, change)]))
    };
    let slower_and_earlier = |time| time - 600 * SECOND + 3 * (time % (10 * SECOND));
    let report = try_analyze(with_rank_0(&slower_and_earlier).path()).unwrap();
    assert_warns(&report.warnings, &["left out 1 other run: 1 process", "trace_rank_0"]);

    for skew in [-3600 * SECOND.cast_signed(), 3600 * SECOND.cast_signed()] {
        let report =
            assert_rank_2_is_absent(with_rank_0(&|time| time.strict_add_signed(skew)).path());
        assert_warns(&report.warnings, &["trace_rank_0", "clock differs"]);
    }
}

#[test]
fn a_file_that_was_written_before_the_others_began_is_of_an_earlier_run() {
    let earlier = retimed(0, |time| time - 600 * SECOND);
    let folder = folder_of((1..4).map(|rank| retimed(rank, |time| time)).chain([earlier]));
    for (rank, year) in [(0, 30), (1, 90), (2, 90), (3, 90)] {
        let written = SystemTime::UNIX_EPOCH + Duration::from_secs(year * 365 * 24 * 3600);
        fs::File::open(folder.path().join(plain(rank))).unwrap().set_modified(written).unwrap();
    }
    let warnings = try_analyze(folder.path()).unwrap().warnings;
    assert_warns(&warnings, &["left out 1 other run: 1 process", "trace_rank_0"]);
}

#[test]
fn the_end_of_a_job_counts_for_its_own_run_alone_and_is_no_stray() {
    for (ended_run, is_healthy) in [("ours", false), ("another", true)] {
        let folder = tempfile::tempdir().unwrap();
        for rank in 0..2 {
            let mut trace = RankTrace::new(rank, 2, 0, 0);
            trace.summary.process.launch.run = "ours".into();
            let comm = trace.join(1, "world", rank, 2);
            trace.call(comm, Call::new(Op::Barrier), 1, State::Finished, SECOND, 1000);
            (trace.summary.life, trace.summary.taken_at) = (ProcessState::Exited(0), 2 * SECOND);
            trace.write(&folder.path().join(format!("{rank}.dump")), 100);
        }
        let end = JobEnd {
            seen: None,
            program: "job".into(),
            started_unix: 0,
            run: ended_run.into(),
            status: EndStatus::Exited(1),
            was_stopped: false,
            ended_unix: 0,
        };
        end.write(fs::File::create(folder.path().join("run.end")).unwrap()).unwrap();
        let report = try_analyze(folder.path()).unwrap();
        assert_eq!(report.verdict() == Verdict::Healthy, is_healthy, "{}", report.to_json());
        assert!(!report.warnings.concat().contains("run.end"), "{:?}", report.warnings);
    }
}

#[test]
fn a_process_of_the_next_job_that_has_no_rank_yet_is_not_of_the_job_that_just_ended() {
    let folder = tempfile::tempdir().unwrap();
    for (pid, rank, start) in [(1, Some(0), 0), (2, None, SECOND / 2)] {
        let mut trace = RankTrace::new(0, 1, 0, start);
        trace.summary.process.pid = pid;
        trace.summary.process.launch = Launch { rank, run: pid.to_string(), ..Launch::default() };
        (trace.summary.life, trace.summary.taken_at) = (ProcessState::Exited(0), SECOND / 4);
        trace.write(&folder.path().join(format!("{pid}.dump")), 100);
    }
    let input = Input { paths: vec![folder.path().into()], ..Input::default() };
    let earlier = files_of_earlier_runs(&input, 1_800_000_000 * SECOND + SECOND / 3, 0);
    assert!(earlier.contains(&folder.path().join("1.dump")), "{earlier:?}");
    assert!(!earlier.contains(&folder.path().join("2.dump")), "{earlier:?}");
}
