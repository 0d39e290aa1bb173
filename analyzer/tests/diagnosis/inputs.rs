//! Input as people have it: packed, renamed, mixed and damaged.

use std::fs;
use std::io::Write;
use std::path::Path;

use colltrace_analyzer::report::{Report, Verdict};
use colltrace_trace::Library;

use crate::simulation::{Fault, Job, Run};
use crate::{assert_verdict, real_dump, try_analyze};

fn stuck(rank: u32) -> Vec<u8> {
    fs::read(real_dump(&format!("dataloader_stuck/trace_rank_{rank}"))).unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn tar(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, bytes.as_slice()).unwrap();
    }
    archive.into_inner().unwrap()
}

fn folder_of(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        fs::create_dir_all(folder.path().join(&name).parent().unwrap()).unwrap();
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    folder
}

fn stuck_job(name: impl Fn(u32) -> String) -> impl Iterator<Item = (String, Vec<u8>)> {
    (0..4).map(move |rank| (name(rank), stuck(rank)))
}

fn plain(rank: u32) -> String {
    format!("trace_rank_{rank}")
}

#[track_caller]
fn assert_rank_2_is_absent(path: &Path) -> Report {
    assert_verdict(path, Verdict::Absent, &[2])
}

#[test]
fn the_pickle_and_the_json_of_one_dump_count_once_and_the_users_own_line_is_shown() {
    let report = assert_rank_2_is_absent(&real_dump("dataloader_stuck"));
    assert_eq!(report.warnings, Vec::<String>::new());
    assert!(
        report.findings[0].evidence[0].rows[0]
            .place
            .as_ref()
            .unwrap()
            .short()
            .starts_with("train.py:")
    );
    assert_rank_2_is_absent(&real_dump("dataloader_stuck/json"));
}

#[test]
fn any_prefix_and_any_layout_of_folders_will_do() {
    let names: [fn(u32) -> String; 4] = [
        |rank| format!("_dump_{rank}"),
        |rank| format!("host{}/nccl_trace_rank_{rank}", rank / 2),
        |rank| format!("job7-worker-{}_rank{rank}_pid{}.pkl", 9 - rank / 2, 800 + rank),
        |rank| format!("run/rank_{rank}/trace"),
    ];
    for name in names {
        assert_eq!(
            assert_rank_2_is_absent(folder_of(stuck_job(name)).path()).warnings,
            Vec::<String>::new()
        );
    }
}

#[test]
fn compressed_files_and_archives_are_opened() {
    let mixed = [
        ("trace_rank_0.gz", gzip(&stuck(0))),
        ("trace_rank_1.zst", zstd(&stuck(1))),
        ("trace_rank_2", stuck(2)),
        ("trace_rank_3", gzip(&stuck(3))),
    ];
    let mixed = mixed.map(|(name, bytes)| (name.to_owned(), bytes));
    assert_rank_2_is_absent(folder_of(mixed.clone()).path());
    for archive in [tar(stuck_job(plain)), gzip(&tar(mixed.clone())), zstd(&tar(mixed))] {
        assert_rank_2_is_absent(&folder_of([("archive".into(), archive)]).path().join("archive"));
    }
}

#[test]
fn our_own_dumps_open_from_an_archive_and_differing_settings_are_pointed_out() {
    let job = Job {
        tp: 3,
        pp: 1,
        dp: 1,
        ep: 1,
        layers: 1,
        steps: 2,
        ahead: 1,
        has_device_states: true,
        seed: 0,
    };
    let (run, folder) = (Run::new(job, Some((2, Fault::Absent))), tempfile::tempdir().unwrap());
    let dumps = (0..3).map(|rank| {
        let mut trace = run.trace(rank, &[0, 1, 2], None);
        trace.summary.libraries.push(Library {
            name: "NCCL".into(),
            version: format!("2.{}", 27 + rank / 2),
            ..Library::default()
        });
        trace.summary.process.environment.insert("CUDA_VISIBLE_DEVICES".into(), rank.to_string());
        trace
            .summary
            .process
            .environment
            .extend((rank == 1).then(|| ("NCCL_ALGO".into(), "Tree".into())));
        trace.write(&folder.path().join("dump"), 100);
        (format!("{rank}.dump"), fs::read(folder.path().join("dump")).unwrap())
    });
    let report =
        assert_rank_2_is_absent(folder_of([("job.tar.gz".into(), gzip(&tar(dumps)))]).path());
    assert_eq!(
        report.warnings[1..],
        [
            "the version of NCCL differs: 2.28 on rank 2; 2.27 on ranks 0-1",
            "NCCL_ALGO differs: \"Tree\" on rank 1; unset on ranks 0,2"
        ]
    );
}

#[test]
fn stray_files_are_named_and_cost_nothing() {
    let strays = [
        ("config.json", &b"{\"lr\": 1}"[..]),
        ("rank2.log", b"loading"),
        ("trace_rank_2_py_traceback", b"pid 3"),
        ("done", b""),
    ];
    let files = stuck_job(plain).chain(strays.map(|(name, bytes)| (name.into(), bytes.into())));
    let report = assert_rank_2_is_absent(folder_of(files).path());
    assert!(
        strays.iter().all(|(name, _)| report.warnings.concat().contains(name)),
        "{:?}",
        report.warnings
    );
}

#[test]
fn a_rank_without_a_file_is_dead_but_one_with_an_unreadable_file_is_not() {
    let others = || stuck_job(plain).filter(|(name, _)| !name.ends_with('2'));
    assert_verdict(
        folder_of(others().chain([("rank2.log".into(), Vec::new())])).path(),
        Verdict::Dead,
        &[2],
    );
    let whole = stuck(2);
    for (bytes, cause) in [
        (&whole[..whole.len() / 2], "cut short"),
        (b"", "empty"),
        (b"hello", "not a dump"),
        (b"\x80\x02cos\nsystem\n.", "import or call"),
        (&gzip(&whole)[..200], ""),
    ] {
        let report = assert_verdict(
            folder_of(others().chain([(plain(2), bytes.to_vec())])).path(),
            Verdict::Inconclusive,
            &[],
        );
        assert!(
            report.warnings[0].contains("trace_rank_2: ") && report.warnings[0].contains(cause),
            "{:?}",
            report.warnings
        );
    }
}

#[test]
fn of_two_runs_the_latest_is_analyzed_and_the_other_is_named() {
    let report = assert_verdict(&real_dump(""), Verdict::Absent, &[2]);
    let names_it = |warning: &String| {
        warning.starts_with("left out 1 other run: 4 processes") && warning.contains("healthy_ddp")
    };
    assert!(report.warnings.iter().any(names_it), "{:?}", report.warnings);
}

#[test]
fn bombs_are_refused() {
    let mut endless = b"\x80\x02".to_vec();
    endless.resize(257 << 20, b'N');
    // A list of 2,000 references to an entry that has 2,000 tensors of 2,000 dimensions.
    let many = |item: &[u8]| [b"](".as_slice(), &item.repeat(2000), b"e"].concat();
    let shared = [
        b"\x80\x02".as_slice(),
        &many(b"K\x01"),
        b"q\x00}(\x8c\x0binput_sizes",
        &many(b"h\x00"),
        b"uq\x01}(\x8c\x07version\x8c\x012\x8c\x07entries",
        &many(b"h\x01"),
        b"u.",
    ];
    for (bytes, cause) in [
        (zstd(&endless), "over 256 MiB"),
        ((0..5).fold(stuck(0), |bytes, _| gzip(&bytes)), "layers"),
        ([b"{\"entries\":".as_slice(), &b"[".repeat(100_000)].concat(), "recursion limit"),
        (shared.concat(), "repeats its contents"),
    ] {
        let warnings = try_analyze(folder_of([(plain(0), bytes)]).path()).unwrap_err().warnings;
        assert!(warnings[0].contains(cause), "{warnings:?}");
    }
}
