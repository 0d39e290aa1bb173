//! A private world for each test: its own folders, programs and processes.

pub mod build;
pub mod cluster;
mod job;
mod report;
pub mod slurm;
mod tmux;
mod traces;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub use job::{Ended, Job};
pub use report::Analysis;
pub use tmux::Tmux;
pub use traces::Trace;

/// No wait in any test lasts longer.
const LIMIT: Duration = Duration::from_secs(120);

/// `scripts/test-long` asks for the full form of a test.
pub fn short_or_full<T>(short: T, full: T) -> T {
    if std::env::var_os("TEST_FULL").is_some() { full } else { short }
}

/// Polls until `found` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(start.elapsed() < LIMIT, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// A working folder with `dumps`, `shm` and `tmp` in it. Its processes end with it.
pub struct Sandbox {
    root: tempfile::TempDir,
}

impl Sandbox {
    pub fn new() -> Sandbox {
        let sandbox = Sandbox { root: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap() };
        ["shm", "tmp"].iter().for_each(|name| fs::create_dir(sandbox.path(name)).unwrap());
        sandbox
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn ring_folder(&self) -> PathBuf {
        self.path(format!("shm/colltrace-{}", nix::unistd::geteuid()))
    }

    /// A program without the preload, and without any setting from outside the test.
    pub fn bare(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(["PATH", "HOME"].iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.current_dir(self.root.path()).env("TMPDIR", self.path("tmp"));
        command
            .env("COLLTRACE_DIR", self.path("dumps"))
            .env("COLLTRACE_RING_DIR", self.path("shm"));
        command.env(job::MARK, self.root.path()).env("NCCL_SOCKET_IFNAME", "lo");
        command
    }

    pub fn preloaded(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.bare(program);
        command.env("LD_PRELOAD", build::library());
        command
    }

    pub fn colltrace(&self, arguments: &[&str]) -> Command {
        let mut command = self.bare(build::command());
        command.args(arguments);
        command
    }

    /// A job under `run`, which ends it if it hangs for two seconds.
    pub fn watched(&self, job: &[OsString]) -> Command {
        let mut command = self.colltrace(&["run", "--timeout", "2", "--kill-on-hang", "--"]);
        command.args(job);
        command
    }

    /// The program and arguments of `command`, in a mount namespace that the script `setup` has prepared.
    pub fn after_mounting(&self, setup: &str, command: &Command) -> Command {
        let mut outer = self.bare("unshare");
        outer.args(["--map-current-user", "--keep-caps", "--mount", "sh", "-ec"]);
        outer
            .arg(format!("{setup}\nexec \"$0\" \"$@\""))
            .arg(command.get_program())
            .args(command.get_args());
        outer
    }

    /// Until this many processes have taken their first reading.
    pub fn wait_for_readings_of_the_host(&self, processes: usize) {
        let has_read = |pid: &nix::unistd::Pid| {
            let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
            let mut states =
                threads.filter_map(|it| fs::read_to_string(it.path().join("stat")).ok());
            states.any(|it| it.contains("(colltrace-host) S"))
        };
        wait_until("the readings", || {
            self.processes().into_iter().filter(has_read).count() >= processes
        });
    }

    /// The one-rank program `host.c`, traced.
    pub fn host(&self, behaviour: &str) -> Command {
        let mut command = self.preloaded(build::on_simulator("tests/programs/host.c"));
        command.arg(behaviour);
        command
    }

    /// The files under one of its folders whose names end in `suffix`, sorted.
    pub fn files(&self, folder: &str, suffix: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten().flatten();
        let mut files: Vec<PathBuf> = entries
            .flat_map(|entry| match entry.file_type() {
                Ok(kind) if kind.is_dir() => self.files(entry.path().to_str().unwrap(), suffix),
                _ => Vec::from_iter(
                    entry.path().to_string_lossy().ends_with(suffix).then(|| entry.path()),
                ),
            })
            .collect();
        files.sort();
        files
    }

    #[track_caller]
    pub fn assert_no_ring_or_pipe_is_left(&self) {
        assert_eq!(self.files("shm", ""), Vec::<PathBuf>::new());
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let mut analyze = self.bare("timeout");
        analyze.args(["--signal=KILL", &LIMIT.as_secs().to_string()]);
        if std::thread::panicking()
            && let Ok(report) = analyze.arg(build::command()).args(["analyze", "--text"]).output()
        {
            println!("The job's last state:\n{}", String::from_utf8_lossy(&report.stdout));
        }
        self.kill_all();
    }
}
