//! One rank's timeout makes the others dump: on one host with one folder, and on two without.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;

use colltrace_trace::{MILLISECOND, Reason, Summary};

use crate::support::{Analysis, Ended, Job, Sandbox, Trace, build, wait_for, wait_until};

const RANK: &str = "tests/programs/hosts/rank.c";

fn summaries(sandbox: &Sandbox, folder: &str, ending: &str) -> Vec<Summary> {
    sandbox.files(folder, ending).iter().map(|path| Trace::read(path).summary).collect()
}

/// Starts two ranks that look ten times a second, under a launcher that gives every job one name.
/// Rank 1 alone has a short timeout, if any has.
fn start_pair(sandbox: &Sandbox, arguments: &[&str], timeout: &str) -> [Job; 2] {
    [("0", "1000"), ("1", timeout)].map(|(rank, timeout)| {
        let mut command = sandbox.preloaded(build::on_simulator(RANK));
        command.args(arguments).envs([("RANK", rank), ("COLLTRACE_TIMEOUT_SEC", timeout)]);
        command.envs([("WORLD_SIZE", "2"), ("MASTER_ADDR", "localhost"), ("MASTER_PORT", "1")]);
        sandbox.start(command.env("COLLTRACE_COORD_CHECK_MILSEC", "100")).wait_for_output("joining")
    })
}

/// Waits until every live process has had time for ten more looks.
fn let_all_look(sandbox: &Sandbox) {
    let now =
        || sandbox.rings().iter().map(|ring| ring.process.started_monotonic + ring.taken_at).max();
    let start = wait_for("a ring", now);
    wait_until("ten intervals", || now() > Some(start + 1000 * MILLISECOND));
}

#[test]
fn a_shared_folder_wakes_the_job_once_and_no_other_job() {
    let sandbox = Sandbox::new();
    let _other = start_pair(&sandbox, &["other"], "1000").map(|job| job.wait_for_output("waiting"));
    let _hung = start_pair(&sandbox, &["hung", "0"], "1");
    wait_until("the absent rank's dump", || !sandbox.files("dumps", "-peer.dump").is_empty());
    let _later = start_pair(&sandbox, &["later"], "1000").map(|job| job.wait_for_output("waiting"));
    let_all_look(&sandbox);

    let dumps = summaries(&sandbox, "dumps", ".dump");
    let who: Vec<_> = dumps.iter().map(|dump| (dump.likely_rank().unwrap(), dump.reason)).collect();
    assert_eq!(who, [(0, Reason::Peer), (1, Reason::Overdue)]);
    assert_eq!(dumps[0].communicators[0].identity, dumps[1].communicators[0].identity);
}

#[test]
fn a_rank_that_never_joined_is_woken_but_its_next_attempt_is_not() {
    let sandbox = Sandbox::new();
    let launched = |mut command: Command, rank| {
        command.envs([
            ("RANK", rank),
            ("WORLD_SIZE", "2"),
            ("COLLTRACE_COORD_CHECK_MILSEC", "100"),
        ]);
        command.envs([("MASTER_ADDR", "head"), ("MASTER_PORT", "1")]);
        command
    };
    let start_loner = |port| {
        let mut loner = launched(sandbox.host("wait"), "1");
        sandbox.start(loner.env("MASTER_PORT", port)).wait_for_output("waiting")
    };
    let _loners = ["1", "2"].map(start_loner);
    let mut waiter = launched(sandbox.preloaded(build::on_simulator(RANK)), "0");
    let _waiter = sandbox.start(waiter.arg("id").env("COLLTRACE_TIMEOUT_SEC", "1"));
    wait_until("the loner's dump", || !sandbox.files("dumps", "-peer.dump").is_empty());
    let _next_attempt = start_loner("1");
    let_all_look(&sandbox);
    let [woken] = &summaries(&sandbox, "dumps", "-peer.dump")[..] else { panic!("not one dump") };
    assert_eq!(woken.process.launch.job, "MASTER_PORT=1");
}

#[test]
fn silence_alerts_nobody() {
    let sandbox = Sandbox::new();
    let _idle = start_pair(&sandbox, &["id"], "1");
    wait_until("the silent rank's dump", || !sandbox.files("dumps", "-silence.dump").is_empty());
    let_all_look(&sandbox);
    assert_eq!(sandbox.files("dumps", "").len(), 1);
}

#[test]
fn a_store_that_is_missing_or_of_another_kind_costs_one_warning() {
    type Server = fn(TcpListener);
    let servers: [(Server, &str); 3] = [
        (drop, "refused"),
        (|port| port.accept().unwrap().0.write_all(b"HTTP/1.1 400").unwrap(), "is not PyTorch's"),
        // As torch_npu's ParallelStore, which waits for a message as long as its first 8 bytes say.
        (|port| drop(port.accept().unwrap().0.read_to_end(&mut Vec::new())), "is silent"),
    ];
    for (server, words) in servers {
        let (sandbox, listener) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        let mut host = sandbox.host("wait");
        host.envs([
            ("COLLTRACE_USE_STORE", "1"),
            ("MASTER_ADDR", "127.0.0.1"),
            ("WORLD_SIZE", "2"),
        ]);
        host.env("RANK", "0").env("MASTER_PORT", listener.local_addr().unwrap().port().to_string());
        std::thread::spawn(move || server(listener));
        let job = sandbox.start(&mut host).wait_for_output("the store");
        job.finish().assert_survived_with_one_line(&[words, "COLLTRACE_DIR"]);
        assert_eq!(sandbox.traces().len(), 1);
    }
    let sandbox = Sandbox::new();
    sandbox
        .run(sandbox.host("plain").env("COLLTRACE_USE_STORE", "1"))
        .assert_survived_with_one_line(&["MASTER_ADDR"]);
}

/// The hosts of `tests/programs/hosts/cluster`.
struct Cluster {
    sandbox: Sandbox,
    namespaces: Job,
}

impl Cluster {
    fn new() -> Cluster {
        let sandbox = Sandbox::new();
        let mut command = sandbox.bare("unshare");
        command.args(["--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child"]);
        command.arg(build::repository().join("tests/programs/hosts/cluster"));
        let namespaces = sandbox.start(&mut command).wait_for_output("cluster is up");
        Cluster { sandbox, namespaces }
    }

    fn on_login_host(&self, words: &[&str]) -> Command {
        let mut command = self.sandbox.bare("nsenter");
        command.args(["--user", "--net", "--mount", "--preserve-credentials", "--target"]);
        command.arg(self.namespaces.id().to_string());
        command.args(["env", "--chdir"]).arg(self.sandbox.path("")).args(words);
        command.env("COLLTRACE_DIR", self.sandbox.path("local/dumps"));
        command.env("COLLTRACE_RING_DIR", self.sandbox.path("local/shm"));
        command
    }

    fn as_tester(&self, words: &[&str]) -> Command {
        self.on_login_host(&[&["unshare", "--map-user=1000", "--map-group=1000"], words].concat())
    }

    fn start_on(&self, host: &str, words: &[&str]) -> Job {
        let line = shlex::try_join(words.iter().copied()).unwrap();
        self.sandbox.start(&mut self.as_tester(&["ssh", "-F", "ssh_config", host, &line]))
    }

    /// Ranks 0 and 1 run on a, and 2 and 3 on b. Rank 3 stops, and only rank 2 ever times out.
    fn start_job(&self, store_port: u16, interval_ms: u64) -> [Job; 4] {
        let (library, program) = (build::library(), build::on_simulator(RANK));
        [(0, "a", 1000), (1, "a", 1000), (3, "b", 1000), (2, "b", 3)].map(|(rank, host, timeout)| {
            let variables = format!(
                "env RANK={rank} WORLD_SIZE=4 MASTER_ADDR=192.0.2.2 MASTER_PORT={store_port} TMPDIR=tmp \
                 COLLTRACE_DIR=local/dumps COLLTRACE_RING_DIR=local/shm COLLTRACE_USE_STORE=1 \
                 COLLTRACE_TIMEOUT_SEC={timeout} TORCH_NCCL_COORD_CHECK_MILSEC={interval_ms}"
            );
            let preload = format!("LD_PRELOAD={}", library.display());
            let rest = [&preload, program.to_str().unwrap(), "id", "3"];
            let words: Vec<&str> = variables.split(' ').chain(rest).collect();
            self.start_on(host, &words).wait_for_output("joining")
        })
    }

    /// The dumps on both hosts' disks of the job with this store, once there is one for each rank.
    fn wait_for_dumps(&self, store_port: u16) -> Vec<Summary> {
        wait_for("every rank's dump", || {
            let all = ["disk-a", "disk-b"].map(|disk| summaries(&self.sandbox, disk, ".dump"));
            let job = format!("MASTER_PORT={store_port}");
            let dumps = all.into_iter().flatten().filter(|dump| dump.process.launch.job == job);
            Some(dumps.collect::<Vec<_>>()).filter(|dumps| dumps.len() >= 4)
        })
    }

    fn set_cable(&self, host: &str, state: &str) {
        let words = ["/bin/ip", "link", "set", &format!("cable-{host}"), state];
        self.sandbox.run(&mut self.on_login_host(&words)).succeeded();
    }

    fn collect_and_analyze(&self, into: &str, timeout: &str) -> (Ended, Analysis) {
        let colltrace = build::command();
        let mut collect = self.as_tester(&[colltrace.to_str().unwrap(), "collect", "a", "b"]);
        collect.args(["--via", "ssh -F ssh_config", "--into", into, "--timeout", timeout]);
        let collected = self.sandbox.run(&mut collect);
        let analyzed = self.sandbox.run(&mut self.sandbox.colltrace(&["analyze", "--json", into]));
        let report = serde_json::from_str(&analyzed.stdout);
        let report = report.unwrap_or_else(|_| panic!("{collected:?} {analyzed:?}"));
        (collected, Analysis(report))
    }
}

#[test]
fn two_hosts_dump_on_one_timeout_and_collect_brings_the_culprit() {
    const INTERVAL_MS: u64 = 2000;
    let cluster = Cluster::new();
    let (python, script) =
        (build::python(), build::repository().join("tests/programs/hosts/store.py"));
    let words = [python.to_str().unwrap(), script.to_str().unwrap(), "192.0.2.2"];
    let store = cluster.start_on("a", &words).wait_for_output("serving");

    // One job for each of PyTorch's servers. The later one is the one that is analyzed.
    let _jobs = [29501, 29500].map(|port| {
        let ranks = cluster.start_job(port, INTERVAL_MS);
        let dumps = cluster.wait_for_dumps(port);
        let who: Vec<_> = dumps.iter().map(|dump| (&dump.process.host[..], dump.reason)).collect();
        let (peer, overdue) = (Reason::Peer, Reason::Overdue);
        assert_eq!(who, [("a", peer), ("a", peer), ("b", overdue), ("b", peer)]);
        let time = |dump: &Summary| dump.process.started_monotonic + dump.taken_at;
        let delay = dumps.iter().map(time).max().unwrap() - time(&dumps[2]);
        assert!(delay <= 2 * INTERVAL_MS * MILLISECOND, "{delay} ns");
        ranks
    });
    assert!(cluster.sandbox.files("local", "").is_empty(), "the hosts share no folder");

    let (collected, analysis) = cluster.collect_and_analyze("from-both", "60");
    collected.succeeded();
    assert_eq!(analysis.assert_is("absent", &[3]).ranks("victims"), [0, 1, 2]);

    cluster.set_cable("a", "down");
    let (collected, analysis) = cluster.collect_and_analyze("from-b", "5");
    assert_eq!(collected.status.code(), Some(1));
    assert!(collected.stderr.ends_with("no answer from a\n"), "{collected:?}");
    analysis.assert_is("absent", &[3]);

    // Without the culprit's host there is nobody to blame.
    cluster.set_cable("a", "up");
    cluster.set_cable("b", "down");
    let (collected, analysis) = cluster.collect_and_analyze("from-a", "5");
    assert!(collected.stderr.ends_with("no answer from b\n"), "{collected:?}");
    analysis.assert_is("inconclusive", &[]);
    let text = cluster.sandbox.run(&mut cluster.sandbox.colltrace(&["analyze", "from-a"])).stdout;
    assert!(text.contains("collect HOST"), "{text}");
    store.finish().succeeded();
}
