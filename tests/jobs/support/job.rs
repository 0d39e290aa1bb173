//! Starting, waiting for and ending a test's processes.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Sandbox, wait_for, wait_until};

/// Every process that a sandbox starts inherits this variable, whatever session it moves to.
pub(super) const MARK: &str = "TEST_SANDBOX";

pub struct Job {
    child: Child,
    output: [PathBuf; 2],
    /// MPICH's launcher fails if its input closes just as its ranks end.
    keeps_input_open: bool,
}

#[derive(Debug)]
pub struct Ended {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn start(&self, command: &mut Command) -> Job {
        static JOBS: AtomicUsize = AtomicUsize::new(0);
        let number = JOBS.fetch_add(1, Ordering::Relaxed);
        let output = ["out", "err"].map(|stream| self.path(format!(".{number}.{stream}")));
        command.stdout(File::create(&output[0]).unwrap()).stderr(File::create(&output[1]).unwrap());
        let child = command.stdin(Stdio::piped()).process_group(0).spawn();
        Job {
            child: child.unwrap_or_else(|error| panic!("{command:?}: {error}; run scripts/test")),
            output,
            keeps_input_open: command
                .get_args()
                .chain([command.get_program()])
                .any(|word| word == "mpirun.mpich"),
        }
    }

    #[track_caller]
    pub fn run(&self, command: &mut Command) -> Ended {
        self.start(command).finish()
    }

    /// Stops every process of this sandbox and then kills them, so that none sees another die.
    pub fn kill_all(&self) {
        wait_until("the processes to end", || {
            let processes = self.processes();
            for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
                for &process in &processes {
                    let _ = kill(process, signal);
                }
            }
            processes.is_empty()
        });
    }

    /// The process in which `run` watches its job.
    pub fn watcher(&self) -> Option<Pid> {
        let words = |process: &Pid| fs::read_to_string(format!("/proc/{process}/cmdline"));
        self.processes()
            .into_iter()
            .find(|it| words(it).is_ok_and(|words| words.contains("internal-watch")))
    }

    pub fn processes(&self) -> Vec<Pid> {
        let mark = [MARK.as_bytes(), b"=", self.root.path().as_os_str().as_bytes()].concat();
        let all = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let is_ours = |pid: &i32| {
            let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
            environment.split(|&byte| byte == 0).any(|variable| variable == mark)
        };
        all.filter(is_ours).map(Pid::from_raw).collect()
    }
}

impl Job {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits for `text` on either of its streams.
    #[track_caller]
    pub fn wait_for_output(self, text: &str) -> Job {
        wait_until(text, || self.printed().iter().any(|printed| printed.contains(text)));
        self
    }

    /// Closes its standard input and waits for its end.
    #[track_caller]
    pub fn finish(mut self) -> Ended {
        drop(self.child.stdin.take_if(|_| !self.keeps_input_open));
        let status = wait_for("the job's end", || self.child.try_wait().unwrap());
        let [stdout, stderr] = self.printed();
        Ended { status, stdout, stderr }
    }

    fn printed(&self) -> [String; 2] {
        self.output
            .each_ref()
            .map(|path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned())
    }
}

/// A test that fails shows what its running jobs had printed.
impl Drop for Job {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let printed = self.output.iter().filter_map(|path| fs::read(path).ok());
            printed.for_each(|bytes| println!("{}", String::from_utf8_lossy(&bytes)));
        }
    }
}

impl Ended {
    #[track_caller]
    pub fn succeeded(self) -> Ended {
        assert!(self.status.success(), "{}\n{}\n{}", self.status, self.stdout, self.stderr);
        self
    }

    /// Checks that `host.c` got through, and that we printed just one line, with these words in it.
    #[track_caller]
    pub fn assert_survived_with_one_line(self, words: &[&str]) {
        let Ended { stdout, stderr, .. } = self.succeeded();
        assert!(stdout.ends_with("done\n"), "{stdout}");
        assert!(stderr.starts_with("colltrace[") && stderr.lines().count() == 1, "{stderr}");
        assert!(words.iter().all(|word| stderr.contains(word)), "{stderr}");
    }

    #[track_caller]
    pub fn assert_survived_in_silence(self) {
        let Ended { stdout, stderr, .. } = self.succeeded();
        assert!(stdout.ends_with("done\n") && stderr.is_empty(), "{stdout}{stderr}");
    }
}
