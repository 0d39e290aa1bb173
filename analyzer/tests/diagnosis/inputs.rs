//! Input as people have it: packed, renamed and damaged.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use colltrace_analyzer::report::Verdict;
use colltrace_analyzer::{Input, analyze};
use colltrace_trace::places::Directories;
use colltrace_trace::{Call, CommFlags, Library, Op, State};

use crate::folders::{assert_rank_2_is_absent, assert_warns, folder_of, plain, stuck, stuck_job};
use crate::simulation::{Backend, Fault, Job, Run};
use crate::traces::{AGES, RankTrace};
use crate::{assert_verdict, real_dump, try_analyze};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn xz(bytes: &[u8]) -> Vec<u8> {
    let options = lzma_rust2::XzOptions::with_preset(1);
    let mut encoder = lzma_rust2::XzWriter::new(Vec::new(), options).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn bzip2(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// As `pzstd` writes it, with a skippable frame that gives the size of the next.
fn zstd_with_its_size(bytes: &[u8]) -> Vec<u8> {
    let frame = zstd(bytes);
    [&b"\x50\x2a\x4d\x18\x04\0\0\0"[..], &(frame.len() as u32).to_le_bytes(), &frame].concat()
}

fn zip(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Vec<u8> {
    // Written as a stream, so that only the index at the end has the sizes.
    let mut archive = zip::ZipWriter::new_stream(Vec::new());
    for (name, bytes) in files {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(&bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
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

#[test]
fn the_pickle_and_the_json_of_one_dump_count_once_and_the_users_own_line_is_shown() {
    let report = assert_rank_2_is_absent(&real_dump("dataloader_stuck"));
    assert_eq!(report.warnings, ["passed over 1 file with no dump: truth.json"]);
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
    let names: [fn(u32) -> String; 12] = [
        |rank| format!("_dump_{rank}"),
        |rank| format!("host{}/nccl_trace_rank_{rank}", rank / 2),
        |rank| format!("job7-worker-{}_rank{rank}_pid{}.pkl", 9 - rank / 2, 800 + rank),
        |rank| format!("run/rank_{rank}/trace"),
        |rank| format!("rank_{rank}/fr_step500.pkl"),
        |rank| format!("rank_{rank}/fr_step1.pkl"),
        |rank| format!("{rank}/fr"),
        |rank| format!("fr_{rank}_job4412.pkl"),
        |rank| format!("fr_{rank}_attempt1.pkl"),
        |rank| format!("trace_{rank}_2026-12-26"),
        |rank| format!("trace_{rank} (1)"),
        |rank| format!("{}_{rank}", ["oak", "elm", "ash", "fir"][rank as usize]),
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
fn each_compression_is_read_whole_or_in_several_parts() {
    for (ending, compress) in [
        ("gz", gzip as fn(&[u8]) -> Vec<u8>),
        ("zst", zstd),
        ("zst", zstd_with_its_size),
        ("xz", xz),
        ("bz2", bzip2),
    ] {
        let files = (0..4).map(|rank| (format!("trace_{rank}.{ending}"), compress(&stuck(rank))));
        assert_eq!(assert_rank_2_is_absent(folder_of(files).path()).warnings, [""; 0]);
        let parts = tar(stuck_job(plain)).chunks(5000).flat_map(compress).collect();
        let folder = folder_of([(format!("job.tar.{ending}"), parts)]);
        assert_eq!(assert_rank_2_is_absent(folder.path()).warnings, [""; 0]);
    }
}

#[test]
fn a_zip_archive_is_read_wherever_it_is_and_its_hidden_files_are_passed_over() {
    let litter = ("__MACOSX/job/._trace_rank_0".to_owned(), b"\0\x05\x16\x07".to_vec());
    let archive = zip(stuck_job(|rank| format!("job/{}", plain(rank))).chain([litter]));
    for bytes in [gzip(&tar([("inner.zip".into(), archive.clone())])), archive] {
        let folder = folder_of([("attachment".into(), bytes)]);
        assert_eq!(assert_rank_2_is_absent(folder.path()).warnings, [""; 0]);
    }
}

#[test]
fn an_archive_that_is_cut_short_is_named_and_makes_no_rank_dead() {
    let rest = || stuck_job(plain).skip(3);
    for (name, archive) in [("host.zip", zip(rest())), ("host.tar.xz", xz(&tar(rest())))] {
        let cut = (name.to_owned(), archive[..archive.len() / 2].to_vec());
        let report = try_analyze(folder_of(stuck_job(plain).take(3).chain([cut])).path()).unwrap();
        assert_warns(&report.warnings, &[name]);
        assert!(report.findings.iter().all(|finding| finding.verdict != Verdict::Dead));
    }
}

#[test]
fn names_that_do_not_tell_the_ranks_are_refused_with_the_cause() {
    type Naming = fn(u32) -> String;
    let names: [(Naming, _); 6] = [
        (|rank| format!("trace_{}", rank + 1), "do not fit the groups"),
        (|rank| format!("trace_rank_{}", rank + 1), "do not fit the groups"),
        (|rank| format!("trace_pid{}", 800 + rank), "do not fit the groups"),
        (|rank| format!("trace_{}", char::from(b'a' + rank as u8)), "no number"),
        (|rank| format!("gpu{}_worker{rank}.pkl", 3 - rank), "more than one"),
        (
            |rank| format!("{}/trace_rank_{}", ["oak", "elm"][rank as usize / 2], rank % 2),
            "the same number",
        ),
    ];
    for (name, cause) in names {
        let warnings = refusals(folder_of(stuck_job(name)).path());
        assert_warns(&warnings, &["4 files", "the names do not tell the ranks", cause]);
    }
}

#[test]
fn links_are_followed_and_one_that_loops_or_leads_nowhere_is_passed_over() {
    let (dumps, folder) = (folder_of(stuck_job(plain)), tempfile::tempdir().unwrap());
    for (name, target) in [("job", dumps.path()), ("loop", folder.path()), ("gone", "x".as_ref())] {
        std::os::unix::fs::symlink(target, folder.path().join(name)).unwrap();
    }
    assert_eq!(assert_rank_2_is_absent(folder.path()).warnings, [""; 0]);
}

#[test]
fn a_local_ring_that_cannot_be_read_is_named() {
    let (dumps, rings) =
        (folder_of(stuck_job(plain)), folder_of([("7.ring".into(), vec![7; 4096])]));
    fs::set_permissions(rings.path(), fs::Permissions::from_mode(0o700)).unwrap();
    let input = Input {
        paths: vec![dumps.path().to_owned()],
        places: Directories { rings: vec![rings.path().to_owned()], ..Directories::default() },
        ..Input::default()
    };
    assert_warns(&analyze(&input).unwrap().warnings, &["7.ring: "]);
}

#[test]
fn messages_past_the_recorders_channels_are_counted_if_the_history_is_whole() {
    const TAGS: i32 = 20;
    const LISTED: i32 = 5;
    // Rank 0 waits in its last receive, which rank 1 has either sent or not.
    let job = |sent: i32, calls_kept: usize| {
        let folder = tempfile::tempdir().unwrap();
        for (rank, op, count) in [(0, Op::Recv, TAGS), (1, Op::Send, sent)] {
            let mut trace = RankTrace::new(rank, 2, 0, 0);
            let comm = trace.join(1, "world", rank, 2);
            for tag in 0..count {
                let call = Call { peer: 1 - rank.cast_signed(), tag, ..Call::new(op) };
                let state = if (op, tag) == (Op::Recv, TAGS - 1) {
                    State::Entered
                } else {
                    State::Finished
                };
                let event = trace.call(comm, call, 1, state, 10_000 * tag as u64, 1000);
                event.seq = if tag < LISTED { event.seq } else { 0 };
            }
            trace.summary.communicators[0].channels.truncate(LISTED as usize);
            trace.summary.communicators[0].flags |= CommFlags::CHANNELS_LOST;
            trace.summary.taken_at = AGES;
            trace.write(&folder.path().join(format!("{rank}.dump")), calls_kept);
        }
        folder
    };
    assert_verdict(job(TAGS, 100).path(), Verdict::Stalled, &[]);
    assert_verdict(job(TAGS - 1, 100).path(), Verdict::Absent, &[1]);
    let report = try_analyze(job(TAGS, 10).path()).unwrap();
    assert!(
        report.verdict() != Verdict::Healthy && report.culprits().is_empty(),
        "{}",
        report.to_json()
    );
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
        backend: Backend::Marked,
        root: None,
        has_two_installs: false,
        seed: 0,
    };
    let (run, folder) = (Run::new(job, &[(2, Fault::Absent)]), tempfile::tempdir().unwrap());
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
        ("notes.txt", b"loading"),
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
    let crowded_summary = [
        b"\x92\xaecolltrace-dump\x01\x81\xa7remarks\xdd\x01\0\0\0".as_slice(),
        &vec![0xa0; 1 << 24],
    ];
    for (bytes, cause) in [
        (zstd(&endless), "over 256 MiB"),
        ((0..5).fold(stuck(0), |bytes, _| gzip(&bytes)), "layers"),
        ([b"{\"entries\":".as_slice(), &b"[".repeat(100_000)].concat(), "recursion limit"),
        (shared.concat(), "repeats its contents"),
        (zstd(&endless[..17_000_000]), "over 16000000 values"),
        (
            [b"{\"entries\":[".as_slice(), &b"0,".repeat(17_000_000)].concat(),
            "over 16000000 values",
        ),
        (
            [b"{\"version\":\"2.4\",\"entries\":[".as_slice(), &b"0,".repeat(1 << 20), b"0]}"]
                .concat(),
            "over 1000000 entries",
        ),
        (zstd(&crowded_summary.concat()), "summary has over 8 MiB"),
        (zstd(&tar([("a".repeat(1 << 20), stuck(0))])), "header has over 16 KiB"),
        (
            gzip(&[b"PK\x03\x04".as_slice(), &endless[..65 << 20]].concat()),
            "packed zip of over 64 MiB",
        ),
    ] {
        let warnings = refusals(folder_of([(plain(0), bytes)]).path());
        assert!(warnings[0].contains(cause), "{warnings:?}");
    }
}

fn refusals(path: &std::path::Path) -> Vec<String> {
    match try_analyze(path) {
        Err(colltrace_analyzer::NothingToAnalyze::NoRecords(warnings)) => warnings,
        other => panic!("{other:?}"),
    }
}
