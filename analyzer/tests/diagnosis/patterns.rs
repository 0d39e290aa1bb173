//! Runs the patterns in `patterns.txt`, which also explains their notation.

use std::collections::BTreeMap;

use colltrace_analyzer::report::Report;
use colltrace_trace::{
    Call, CallFlags, CommFlags, CommId, DataType, Nanos, Op, ProcessState, ReduceOp, Splits, State,
    hash,
};

use crate::traces::{AGES, MILLISECOND, RankTrace, SECOND};

struct Rank {
    trace: RankTrace,
    clock: Nanos,
    groups: BTreeMap<String, CommId>,
    calls_kept: Option<usize>,
    time_to_dump: Nanos,
}

#[derive(Default)]
struct Pattern<'a> {
    ranks: Vec<Rank>,
    groups: Vec<(&'a str, Vec<u32>)>,
}

fn ranks_in(text: &str) -> Vec<u32> {
    let range = |part: &str| {
        part.split_once('-').unwrap_or((part, part)).0.parse().unwrap()
            ..=part.rsplit('-').next().unwrap().parse().unwrap()
    };
    text.split(',').filter(|part| !part.is_empty()).flat_map(range).collect()
}

/// Splits at spaces outside brackets and quotes.
fn words(text: &str) -> Vec<&str> {
    let mut is_enclosed = false;
    let is_gap = |c: char| {
        is_enclosed ^= "()\"".contains(c);
        c == ' ' && !is_enclosed
    };
    text.split(is_gap).filter(|word| !word.is_empty()).collect()
}

fn between(text: &str, open: char, close: char) -> Option<&str> {
    Some(text.split_once(open)?.1.split_once(close)?.0)
}

impl<'a> Pattern<'a> {
    fn new(lines: &[&'a str]) -> Pattern<'a> {
        let subjects = lines.iter().filter_map(|line| {
            line.split([':', ' ']).next().filter(|word| word.starts_with(char::is_numeric))
        });
        let size = subjects.flat_map(ranks_in).max().unwrap() + 1;
        let rank = |rank| {
            let mut trace = RankTrace::new(rank, size, rank / 4, 0);
            let groups = BTreeMap::from([("world".into(), trace.join(0, "world", rank, size))]);
            Rank { trace, clock: 0, groups, calls_kept: Some(usize::MAX), time_to_dump: AGES }
        };
        let mut pattern = Pattern { ranks: (0..size).map(rank).collect(), groups: Vec::new() };
        lines.iter().for_each(|line| pattern.read(line));
        pattern
    }

    fn read(&mut self, line: &'a str) {
        let words = words(line);
        if let ["group", name, members] = words[..] {
            self.groups.push((name, ranks_in(members)));
            return ranks_in(members).into_iter().for_each(|member| _ = self.join(member, name));
        }
        if let ["unmade", "group", name, members] = words[..] {
            return self.groups.push((name, ranks_in(members)));
        }
        for number in ranks_in(words[0].trim_end_matches(':')) {
            let rank = &mut self.ranks[number as usize];
            match words[1..] {
                ["die"] => (rank.trace.summary.life, rank.time_to_dump) = (ProcessState::Killed, 0),
                ["die", "late"] => {
                    (rank.trace.summary.life, rank.time_to_dump) =
                        (ProcessState::Killed, AGES - 10 * SECOND)
                }
                ["exit", status] => {
                    (rank.trace.summary.life, rank.time_to_dump) =
                        (ProcessState::Exited(status.parse().unwrap()), 0)
                }
                ["lose", "count"] => rank.trace.summary.unreliable = true,
                ["run", "in", file] => rank.trace.see_thread_in(file),
                ["spin"] => rank.trace.see_thread(None),
                ["sleep"] => rank.trace.see_thread(Some("")),
                ["sleep", "in", function] => rank.trace.see_thread(Some(function)),
                ["are", "stopped"] => rank.trace.summary.life = ProcessState::Frozen,
                ["leave", "no", "file"] => rank.calls_kept = None,
                ["keep", calls] => rank.calls_kept = Some(calls.parse().unwrap()),
                ["were", "just", "dumped"] => rank.time_to_dump = MILLISECOND,
                ["were", "dumped", "after", time] => {
                    rank.time_to_dump = time.parse::<Nanos>().unwrap() * MILLISECOND
                }
                [times, ref calls @ ..] if times.ends_with('x') => {
                    (0..times.trim_end_matches('x').parse().unwrap())
                        .for_each(|_: u32| self.make(number, calls))
                }
                _ => self.make(number, &words[1..]),
            }
        }
    }

    fn make(&mut self, number: u32, words: &[&str]) {
        let (mut took, mut batch) = (MILLISECOND, 0);
        for word in words {
            let rank = &mut self.ranks[number as usize];
            match word.split_at(1) {
                ("+", time) => rank.clock += time.parse::<Nanos>().unwrap() * MILLISECOND,
                ("~", time) => took = time.parse::<Nanos>().unwrap() * MILLISECOND,
                ("{", _) => batch = rank.trace.events.len() as u32 + 1,
                ("}", _) => batch = 0,
                _ => self.call(number, word, std::mem::replace(&mut took, MILLISECOND), batch),
            }
        }
    }

    fn join(&mut self, number: u32, name: &str) -> CommId {
        let rank = &mut self.ranks[number as usize];
        *rank.groups.entry(name.into()).or_insert_with(|| {
            let (identity, (_, members)) = (1..)
                .zip(&self.groups)
                .find(|(_, group)| group.0 == name && group.1.contains(&number))
                .unwrap();
            rank.trace.join(
                identity,
                name,
                members.binary_search(&number).unwrap() as u32,
                members.len() as u32,
            )
        })
    }

    fn call(&mut self, number: u32, word: &str, took: Nanos, batch: u32) {
        let comm = self.join(number, between(word, '[', ']').unwrap_or("world"));
        let rank = &mut self.ranks[number as usize];
        let op_name = word.split(|c: char| !c.is_alphanumeric()).next().unwrap();
        let mut call = Call::new(operation(op_name));
        call.reduce_op = if [Op::AllReduce, Op::ReduceScatter].contains(&call.op) {
            ReduceOp::SUM
        } else {
            ReduceOp::NONE
        };
        let (mut splits, mut thread) = (Splits::default(), 1);
        for argument in
            between(word, '(', ')').into_iter().flat_map(|arguments| arguments.split(','))
        {
            let sizes = |text: &str| text.split(' ').map(|size| size.parse().unwrap()).collect();
            match argument.split_once(' ').unwrap_or((argument, "")) {
                ("captured", _) => {
                    call.flags |= CallFlags::CAPTURED | CallFlags::NO_EFFECT;
                    rank.trace.summary.communicators[comm as usize - 1].flags |=
                        CommFlags::REPLAYED;
                }
                ("started", _) => call.flags |= CallFlags::MARKED | CallFlags::TIMED,
                ("unstarted", _) => {
                    call.flags |= CallFlags::MARKED | CallFlags::TIMED | CallFlags::NOT_STARTED
                }
                ("marked", _) => call.flags |= CallFlags::MARKED,
                ("nonblocking", _) => call.flags |= CallFlags::NONBLOCKING,
                ("timed", "out") => call.flags |= CallFlags::TIMED_OUT,
                ("lost", "peer") => call.flags |= CallFlags::LOST_PEER,
                ("f64", _) => call.dtype = DataType::F64,
                ("to" | "from" | "root", peer) => call.peer = peer.parse().unwrap(),
                ("i32", _) => call.dtype = DataType::I32,
                ("tag", tag) => call.tag = tag.parse().unwrap(),
                ("unread", _) => call.flags |= CallFlags::OP_ONLY,
                ("stream", handle) => call.stream = handle.parse().unwrap(),
                ("thread", id) => thread = id.parse().unwrap(),
                ("send", text) => (splits.send, call.op) = (sizes(text), Op::AllToAllV),
                ("recv", text) => splits.recv = sizes(text),
                (count, _) => (call.count, call.dtype) = (count.parse().unwrap(), DataType::F32),
            }
        }
        let number_after = |mark| {
            word.split_once(mark).map(|(_, rest)| {
                rest.split(|c: char| !c.is_numeric()).next().unwrap().parse::<u64>().unwrap()
            })
        };
        let state = match word.chars().last() {
            Some('.') => State::InFlight,
            Some('!') => State::Entered,
            Some('?') => State::Queued,
            _ if word.contains('/') => State::Failed,
            _ => State::Finished,
        };
        let line = number_after('@').unwrap_or(0x100 + hash::of_bytes(op_name.as_bytes()) % 0xff);
        let event = rank.trace.call(comm, call, line, state, rank.clock, took);
        (event.batch, event.thread, event.result) =
            (batch, thread, number_after('/').unwrap_or(0) as i32);
        event.splits = (splits != Splits::default()).then(|| Box::new(splits));
        rank.clock += took;
    }

    fn analyze(self) -> Report {
        let folder = tempfile::tempdir().unwrap();
        for (number, Rank { mut trace, clock, calls_kept, time_to_dump, .. }) in
            self.ranks.into_iter().enumerate()
        {
            trace.summary.taken_at = clock + time_to_dump;
            calls_kept.into_iter().zip([trace]).for_each(|(kept, trace)| {
                trace.write(&folder.path().join(format!("{number}.dump")), kept)
            });
        }
        crate::try_analyze(folder.path()).unwrap()
    }
}

fn operation(name: &str) -> Op {
    match name {
        "AR" => Op::AllReduce,
        "AG" => Op::AllGather,
        "RS" => Op::ReduceScatter,
        "A2A" => Op::AllToAll,
        "BC" => Op::Broadcast,
        "init" => Op::CommInit,
        "destroy" => Op::CommDestroy,
        _ => (0..=u8::MAX).map(Op::from).find(|op| op.name() == name).expect(name),
    }
}

/// What is wrong with the report, if anything.
fn objection(report: &Report, expectation: &str) -> Option<String> {
    let json: serde_json::Value = serde_json::from_str(&report.to_json()).unwrap();
    let (words, first) = (words(expectation), &json["findings"][0]);
    let mut checks = vec![
        json["verdict"] == words[0],
        expectation.contains("culprits=") || report.culprits().is_empty(),
    ];
    checks.extend(words[1..].iter().map(|word| match word.split_once('=') {
        Some(("culprits", ranks)) => crate::numbers(&report.culprits()) == ranks_in(ranks),
        Some((key @ ("suspects" | "victims"), ranks)) => {
            first[key] == serde_json::json!(ranks_in(ranks))
        }
        Some(("unchecked", what)) => json["unchecked"] == serde_json::json!([what]),
        Some(("word", word)) => report.shown()[0].word == word,
        Some(("findings", count)) => report.findings.len().to_string() == count,
        Some((key, value)) => first[key] == value,
        None => format!("{report:?}").contains(word.trim_matches('"')),
    }));
    let advice = report.findings.first().map_or("", |finding| &finding.advice);
    checks.contains(&false).then(|| format!("expected {expectation}\n  got {json}\n  {advice}"))
}

#[test]
fn every_pattern_gets_its_verdict() {
    let patterns: Vec<&str> = include_str!("patterns.txt").split("\n== ").skip(1).collect();
    let objections = patterns.iter().filter_map(|text| {
        let lines: Vec<&str> = text.lines().filter(|line| !line.is_empty()).collect();
        let [title, body @ .., expectation] = &lines[..] else { panic!("{text}") };
        Some(format!(
            "{title}: {}",
            objection(&Pattern::new(body).analyze(), expectation.strip_prefix("expect ").unwrap())?
        ))
    });
    let objections: Vec<String> = objections.collect();
    assert!(!patterns.is_empty() && objections.is_empty(), "{}", objections.join("\n"));
}
