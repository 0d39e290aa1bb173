//! Reading what a job recorded.

use std::path::Path;

use colltrace_trace::ring::FoundRing;
use colltrace_trace::{
    CallFlags, Communicator, Event, Op, OpKind, ProcessState, Reason, State, Summary, dump,
};

use super::Sandbox;

pub struct Trace {
    pub summary: Summary,
    pub events: Vec<Event>,
}

impl Trace {
    pub fn read(path: &Path) -> Trace {
        let bytes = std::fs::read(path).unwrap();
        let (summary, rest) = dump::read(bytes.as_slice()).unwrap();
        let mut events = Vec::new();
        rest.for_each(|event| events.push(event)).unwrap();
        Trace { summary, events }
    }

    pub fn named(&self, name: &str) -> Vec<&Communicator> {
        self.summary.communicators.iter().filter(|comm| comm.name == name).collect()
    }

    pub fn counts(&self) -> Vec<u64> {
        self.events.iter().map(|event| event.call.count).collect()
    }
}

impl Sandbox {
    /// The last dump of each process that exited, by rank.
    pub fn traces(&self) -> Vec<Trace> {
        self.files("dumps", "-exit.dump").iter().map(|path| Trace::read(path)).collect()
    }

    /// The calls that any dump shows as fatal, each with its rank.
    pub fn fatal_calls(&self) -> Vec<(Option<u32>, Op, State)> {
        let mut calls = Vec::new();
        for Trace { summary, events } in
            self.files("dumps", ".dump").iter().map(|it| Trace::read(it))
        {
            let fatal = events.iter().filter(|event| event.call.flags.contains(CallFlags::FATAL));
            calls.extend(fatal.map(|it| (summary.process.launch.rank, it.call.op, it.state)));
        }
        calls.dedup();
        calls
    }

    /// What the rings say now.
    pub fn rings(&self) -> Vec<Summary> {
        let rings =
            self.files("shm", ".ring").into_iter().filter_map(|path| FoundRing::open(&path).ok());
        rings
            .filter_map(|ring| Some(ring.areas().snapshot(Reason::Ring, ring.life()).ok()?.summary))
            .collect()
    }

    /// How many processes have a call open now.
    pub fn waiting(&self) -> usize {
        self.rings().iter().filter(|ring| !ring.pending.is_empty()).count()
    }

    /// Checks each rank's trace against the calls that the rank wrote down itself.
    #[track_caller]
    pub fn assert_traces_are_as_expected(&self, ranks: usize, has_details: bool) -> Vec<Trace> {
        let traces = self.traces();
        assert_eq!(traces.len(), ranks);
        for (rank, trace) in traces.iter().enumerate() {
            assert_eq!(trace.summary.pending, [], "rank {rank}");
            assert!(!trace.summary.unreliable);
            let mut events = trace.events.iter().peekable();
            for (number, line) in std::fs::read_to_string(self.path(format!("expected-{rank}")))
                .unwrap()
                .lines()
                .enumerate()
            {
                if line == "any number of waits" {
                    while events.next_if(|event| event.call.op.kind() == OpKind::Wait).is_some() {}
                    continue;
                }
                let event = events.next().unwrap_or_else(|| panic!("rank {rank} lacks {line}"));
                assert_eq!(describe(event, has_details), line, "rank {rank}, line {number}");
                assert_ne!(event.site, 0);
            }
            assert_eq!(events.next(), None);
        }
        traces
    }
}

fn describe(event: &Event, has_details: bool) -> String {
    let call = &event.call;
    let mut line = format!("{} {} {} {}", call.op.name(), call.count, call.dtype, call.peer);
    let splits = event.splits.clone().unwrap_or_default();
    let listed = |sizes: &[u64]| sizes.iter().map(u64::to_string).collect::<Vec<_>>().join(",");
    let details = [
        ("reduce", call.reduce_op.to_string(), "none"),
        ("send", listed(&splits.send), ""),
        ("recv", listed(&splits.recv), ""),
        ("stream", call.stream.to_string(), "0"),
    ];
    for (name, value, _) in details.iter().filter(|(_, value, none)| has_details && value != none) {
        line += &format!(" {name}={value}");
    }
    line
}

impl Sandbox {
    /// Waits until some rank has made this many collectives, and every rank that lives has then stood still
    /// for longer than it takes to be judged.
    pub fn wait_until_still(&self, collectives: u64) {
        super::wait_until("the job to stand still", || {
            let rings = self.rings();
            let has_begun =
                |ring: &Summary| ring.communicators.iter().any(|it| it.collectives >= collectives);
            let is_still = |ring: &Summary| {
                ring.life != ProcessState::Running
                    || ring.taken_at - ring.last_progress > 3_000_000_000
            };
            rings.iter().any(has_begun) && rings.iter().all(is_still)
        });
    }
}
