//! Asking one host, within a time limit.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::fd::AsFd;
use std::process::{Child, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::stream::Inbox;
use super::transport::{Host, Transport};

/// How long the command gets to end by itself, and again after it has been asked to.
const TIME_TO_END: Duration = Duration::from_secs(1);

pub(super) struct Request<'a> {
    pub(super) transport: &'a Transport,
    pub(super) script: Vec<u8>,
    pub(super) limit: Duration,
    pub(super) inbox: &'a Inbox,
}

impl Request<'_> {
    /// Returns the host's remarks.
    pub(super) fn fetch(&self, host: &Host) -> anyhow::Result<Vec<String>> {
        let mut errors = tempfile::tempfile().context("cannot make a temporary file")?;
        let mut command = self.transport.shell_on(host);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors.try_clone()?);
        let mut child =
            command.spawn().with_context(|| format!("cannot run {}", self.transport.program))?;
        // The script fits in the pipe. If the command has failed already, its own words say why.
        let _ = child.stdin.take().expect("it is piped").write_all(&self.script);

        let output = child.stdout.take().expect("it is piped");
        let mut output = Limited { output, start: Instant::now(), limit: self.limit };
        let answer = self.inbox.receive(BufReader::new(&mut output));
        let is_late = output.time_left().is_zero();
        drop(output);
        if is_late || !ends_soon(&mut child) {
            end(&mut child);
        }
        answer.map_err(|error| {
            let has_broken_off = error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::UnexpectedEof);
            match last_line(&mut errors) {
                _ if is_late => anyhow!("timed out after {} s", self.limit.as_secs_f64()),
                Some(words) if has_broken_off => anyhow!("{error:#}: {words}"),
                _ => error,
            }
        })
    }
}

/// A command's output, which fails once the time is up, whoever still holds the pipe.
struct Limited {
    output: ChildStdout,
    start: Instant,
    limit: Duration,
}

impl Limited {
    fn time_left(&self) -> Duration {
        self.limit.saturating_sub(self.start.elapsed())
    }
}

impl Read for Limited {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.time_left().is_zero() {
            let timeout = PollTimeout::try_from(self.time_left()).unwrap_or(PollTimeout::MAX);
            if poll(&mut [PollFd::new(self.output.as_fd(), PollFlags::POLLIN)], timeout)? > 0 {
                return self.output.read(buffer);
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }
}

/// `SIGTERM` comes first, as it lets `srun` cancel its step.
fn end(child: &mut Child) {
    let _ = kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGTERM);
    if !ends_soon(child) {
        let _ = child.kill();
        ends_soon(child);
    }
}

fn ends_soon(child: &mut Child) -> bool {
    let start = Instant::now();
    while let Ok(None) = child.try_wait() {
        if start.elapsed() >= TIME_TO_END {
            return false;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    true
}

fn last_line(errors: &mut File) -> Option<String> {
    const TAIL_BYTES: u64 = 1024;
    let (length, mut tail) = (errors.metadata().ok()?.len(), Vec::new());
    errors.seek(io::SeekFrom::Start(length.saturating_sub(TAIL_BYTES))).ok()?;
    errors.take(TAIL_BYTES).read_to_end(&mut tail).ok()?;
    String::from_utf8_lossy(&tail)
        .lines()
        .map(str::trim)
        .rfind(|line| !line.is_empty())
        .map(Into::into)
}
