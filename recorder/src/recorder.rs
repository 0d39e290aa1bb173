//! One process's recorder, from its first traced call to its exit.

use std::fs::File;
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use colltrace_python::{Interpreter, LookUp, RELEASES};
use colltrace_trace::config::Config;
use colltrace_trace::places::Directories;
use colltrace_trace::ring::{Clock, HEARTBEAT, Layout, Note};
use colltrace_trace::{
    CommFlags, Communicator, Launch, Nanos, Process, Reason, SECOND, orphans, variables,
};
use crossbeam::sync::Parker;
use parking_lot::Mutex;

use crate::config::{identity, placement};
use crate::markers::Markers;
use crate::os::{KeptFile, NoCancel, Spawn, Threads, WarnOnce, job_environment, warn};
use crate::output::alerts::{Alerts, StoreThread};
use crate::output::dump_copy::DumpCopy;
use crate::output::dumper::Dumper;
use crate::output::host::HostReader;
use crate::output::requests::{DumpRequests, Ticket};
use crate::output::sampler::Sampler;
use crate::output::side_outputs::{self, SideOutput};
use crate::record::{Comm, Communicators, Metadata, RingWriter, Sites};
use crate::watchdog::{Announcer, FrameworkPipe, Monitor, RequestPipe, Watchdog};

/// How long a hung dump folder may delay the job's exit, or a dump that it asks for.
const FOLDER_TIMEOUT: Duration = Duration::from_secs(5);

/// How long the first traced call waits for the files that our threads read at the start.
const START_TIMEOUT: Duration = Duration::from_millis(50);

/// A watchdog aborts each of a process's communicators within this time.
const ABORTS_OF_ONE_HANG: Duration = Duration::from_secs(10);

/// Records this process. It is made once and never dropped.
pub struct Recorder {
    /// Whether the `colltrace run` that started the job is on this host.
    is_run_here: bool,
    /// Writes its calls.
    pub calls: &'static RingWriter,
    /// Its communicators.
    pub communicators: Communicators,
    /// Its call sites.
    pub sites: Sites,
    /// Its libraries, and remarks on the record.
    pub metadata: &'static Metadata,
    /// Follows its calls onto devices.
    pub markers: Markers,
    process: &'static Process,
    ring_file: Option<KeptFile>,
    pipe: RequestPipe,
    framework_pipe: Option<FrameworkPipe>,
    /// When the last dump before an abort was asked for.
    before_abort: Mutex<Option<(Instant, Ticket)>>,
    dumper: Dumper,
    side_outputs: Vec<&'static SideOutput>,
    is_rescuing: AtomicBool,
}

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

impl Recorder {
    /// Makes the ring and starts the threads. Returns `None` if recording is off or impossible.
    ///
    /// `framework_makes_pipes` is asked only if a framework's variable names one.
    pub fn start(
        spawn: Spawn,
        look_up: LookUp,
        framework_makes_pipes: fn() -> bool,
    ) -> Option<&'static Recorder> {
        let _no_cancel = NoCancel::begin();
        let environment = &job_environment();
        let config = Config { environment, warn: |message| warn(message) };
        let clock = Clock::best();
        let start = clock.paired_with_monotonic();
        let process = leak(identity::this_process(config.settings()?, environment, start.1));
        let (settings, file_stem) = (&process.settings, &*process.file_stem().leak());
        // One line is enough for a job.
        if process.launch.rank.is_none_or(|rank| rank == 0) {
            config.warn_of_unknown_names();
        }

        let found = settings.python_stacks.then(|| Interpreter::find(look_up)).flatten();
        let (is_python_unknown, python) =
            (matches!(found, Some(Err(_))), found.and_then(Result::ok));
        let has_stacks = python.is_some() || settings.native_stacks;
        let layout = Layout::keeping(settings.buffer_size as usize).with_stacks(has_stacks);
        let directories = leak(Directories::of(environment));
        let (ring, ring_file) = placement::place_ring(directories, file_stem, layout, |ring| {
            ring.header.start_clock(clock, start);
            let has_room = ring.notes.append(&Note::Process(Box::new(process.clone())));
            assert!(has_room, "the first note fits");
        })?;

        let (ring, threads, parker) =
            (leak(ring).areas(), leak(Threads::new(spawn)), Parker::new());
        let calls = leak(RingWriter::new(ring, clock, settings.buffer_size));
        let metadata = leak(Metadata::new(ring));
        let copy = DumpCopy::start(config, threads);
        let requests = leak(DumpRequests::new(parker.unparker().clone(), copy));
        let (alerts, store) = Alerts::new(ring, process, environment, requests);
        let (alerts, sampler) = (leak(alerts), leak(Sampler::new(ring, metadata, python)));
        let (trouble, pipe_stem) = (WarnOnce::new(), config.path(&variables::PIPE));
        let borrowed_stem =
            pipe_stem.as_ref().filter(|it| it.is_borrowed).map(|it| it.value.clone());
        let host_parker = Parker::new();
        let host = HostReader::new(&host_parker);
        let recorder = leak(Recorder {
            is_run_here: process.launch.is_run_here(),
            calls,
            communicators: Communicators::new(ring, metadata),
            sites: Sites::new(metadata, python, settings.native_stacks),
            metadata,
            markers: Markers::new(settings.device_markers, calls, metadata, threads),
            process,
            ring_file: ring_file.and_then(|(path, file)| KeptFile::new(path, file).ok()),
            pipe: RequestPipe::new(pipe_stem, file_stem, directories),
            framework_pipe: borrowed_stem
                .map(|stem| FrameworkPipe::new(stem, framework_makes_pipes())),
            before_abort: Mutex::default(),
            dumper: Dumper {
                ring,
                settings,
                directories,
                requests,
                sampler,
                host,
                alerts,
                trouble,
            },
            side_outputs: side_outputs::start(config, ring, file_stem, threads),
            is_rescuing: AtomicBool::new(true),
        });

        // Without a heartbeat the process would look frozen, and be blamed for it.
        if let Err(cause) = recorder.start_threads(threads, parker) {
            warn(format_args!("cannot start the watchdog: {cause}; recording is off"));
            recorder.side_outputs.iter().for_each(|output| output.request_last());
            recorder.remove_files();
            return None;
        }
        recorder.start_optional_threads(threads, store);
        // Without it, dumps say nothing of the host.
        let host = &recorder.dumper.host;
        let reader = threads.spawn(c"colltrace-host", move || host.serve(&host_parker, metadata));
        // The threads that read the host and rescue dead jobs' rings open files now. If the job went on
        // to close all descriptors and open its own, they would read from its files.
        wait_at_most(START_TIMEOUT, || {
            (reader.is_err() || host.has_started()) && !recorder.is_rescuing.load(Relaxed)
        });
        if is_python_unknown {
            metadata.remark(format!("this Python is not {RELEASES}, so calls get no Python lines; COLLTRACE_PYTHON_STACKS=0 silences this"));
        }
        Some(recorder)
    }

    fn start_threads(&'static self, threads: &'static Threads, parker: Parker) -> io::Result<()> {
        let watchdog = Watchdog {
            writer: self.calls,
            settings: &self.process.settings,
            ring_file: self.ring_file.as_ref(),
            pipe: &self.pipe,
            dumps: self.dumper.requests,
            alerts: self.dumper.alerts,
            side_outputs: &self.side_outputs,
            threads,
            monitor: Monitor::new(&self.process.settings, self.metadata),
            announcer: Announcer {
                ring: self.dumper.ring,
                process: self.process,
                directories: self.dumper.directories,
                job_key: self.dumper.alerts.job_key(),
            },
        };
        threads.spawn(c"colltrace-dump", move || self.dumper.serve(&parker))?;
        threads.spawn(c"colltrace-watch", move || watchdog.watch())
    }

    fn start_optional_threads(
        &'static self,
        threads: &'static Threads,
        store: Option<StoreThread>,
    ) {
        let Dumper { sampler, alerts, directories, settings, .. } = self.dumper;
        let timeout = Duration::from_nanos(settings.timeout());
        let launch = &self.process.launch;
        let speaker = launch
            .run
            .is_empty()
            .then(|| launch.rank.map_or("this process".into(), |rank| format!("rank {rank}")));
        // Without it, dumps still have their samples.
        let _ = threads.spawn(c"colltrace-look", move || {
            sampler.sample_when_silent(timeout, threads, speaker.as_deref())
        });
        // On its own thread, since another job's dump folder may hang.
        let rescue = threads.spawn(c"colltrace-tidy", move || {
            orphans::rescue(directories, Some(&self.process.file_stem()), |_| true);
            self.is_rescuing.store(false, Relaxed);
        });
        self.is_rescuing.fetch_and(rescue.is_ok(), Relaxed);
        if let Some(pipe) = &self.framework_pipe {
            // Without it, our own pipe still works.
            let _ =
                threads.spawn(c"colltrace-pipe", move || pipe.serve(&self.pipe, alerts, settings));
        }
        if let Some(store) = store
            && let Err(cause) = threads.spawn(c"colltrace-store", || store.run(alerts))
        {
            warn(format_args!("cannot start the thread that watches the store: {cause}"));
        }
    }

    /// Records a communicator that is being made, or has been. Fails if too many are in use.
    pub fn add_communicator(&self, new: &Communicator) -> Option<Comm> {
        let is_world = new.flags.contains(CommFlags::WORLD);
        let rank =
            self.process.launch.rank_beside(new.size).filter(|_| !is_world).unwrap_or(new.rank);
        self.pipe.listen_as(rank, self.metadata);
        self.communicators.add(new)
    }

    /// Notes that an accelerator's library has made a communicator.
    pub fn note_device_communicator(&self) {
        self.framework_pipe.as_ref().inspect(|pipe| pipe.note_device_communicator());
    }

    /// Call it before the job aborts a communicator. That lets blocked calls go, and the job runs on for a
    /// moment, so the state in which it hung is dumped first.
    pub fn before_abort(&self) {
        let Dumper { ring, settings, requests, alerts, .. } = self.dumper;
        let mut last = self.before_abort.lock();
        if last.is_none_or(|(asked, _)| asked.elapsed() >= ABORTS_OF_ONE_HANG) {
            let (now, waits) = (ring.header.now(), ring.activity().blocked_since);
            let is_long = |&(since, _): &(Nanos, u64)| now.saturating_sub(since) >= SECOND;
            if !settings.dump_on_timeout || !waits.iter().any(is_long) {
                return;
            }
            alerts.note_timeout(Reason::Abort, now);
            *last = Some((Instant::now(), requests.request(Reason::Abort)));
        }
        let ticket = last.map(|(_, ticket)| ticket);
        drop(last);
        wait_until(|| ticket.is_none_or(|ticket| requests.has_served(ticket)));
    }

    /// What the launcher said of this process.
    pub fn launch(&self) -> &Launch {
        &self.process.launch
    }

    /// Call it after a write, with the return address. It notes a Python exception
    /// whose traceback begins there, and for any other caller does nothing that a signal handler must not.
    ///
    /// # Safety
    /// The arguments are those of a call to `write` that is in progress.
    #[allow(unsafe_code)]
    pub unsafe fn after_write(&self, caller: usize, bytes: *const u8, length: usize) {
        // SAFETY: the caller vouches for it.
        unsafe { self.dumper.sampler.note_if_printed(caller, bytes, length) }
    }

    /// Asks for a dump, and waits until one has been tried: the caller may be about to abort.
    pub fn dump_now(&self) {
        let ticket = self.dumper.requests.request(Reason::Request);
        wait_until(|| self.dumper.requests.has_served(ticket));
    }

    /// Writes the exit status into the ring, and says if it did. A signal handler may call it.
    pub fn note_exit(&self, status: i32) -> bool {
        // A child made by `vfork` or `clone` runs no fork handler, but may run the exit handlers.
        let is_ours = std::process::id() == self.process.pid;
        if is_ours {
            self.calls.ring.header.beat();
            self.calls.ring.header.set_exit_status(status);
        }
        is_ours
    }

    /// Writes the last dump and removes the ring and the pipe.
    ///
    /// It allocates nothing and waits for a bounded time, as `exit` may come from a signal handler.
    pub fn exit(&self, status: i32) {
        if !self.note_exit(status) {
            return;
        }
        let (dumps, now) = (self.dumper.requests, || self.calls.ring.header.now());
        dumps.request_last();
        self.side_outputs.iter().for_each(|output| output.request_last());
        // The watchdog itself ends a process whose other threads have all ended.
        let silent_from = now() + 3 * HEARTBEAT.as_nanos() as Nanos;
        wait_until(|| {
            dumps.last_was_saved().is_some()
                && !dumps.is_copying()
                && !self.is_rescuing.load(Relaxed)
                && (now() > silent_from || !Announcer::has_more_to_say(self.calls.ring))
                && !self.side_outputs.iter().any(|output| output.is_working(now()))
        });
        dumps.copy.inspect(|copy| copy.warn_if_unfinished());
        self.side_outputs.iter().for_each(|output| output.warn_if_hung(now()));

        match dumps.last_was_saved() {
            // No dump holds an exception's message. `run` takes it from the ring, and then removes that.
            Some(true)
                if status != 0
                    && self.is_run_here
                    && self.dumper.sampler.exceptions.has_printed_one() =>
            {
                self.pipes().for_each(KeptFile::remove);
            }
            Some(was_saved) if was_saved || status == 0 => self.remove_files(),
            // The ring is the only evidence left. The next job, or `analyze`, will find it.
            outcome => {
                self.pipes().for_each(KeptFile::remove);
                if outcome.is_none() {
                    self.dumper.warn_of_hung_folder();
                }
            }
        }
    }

    /// The files that we hold open, for a forked child to close.
    pub fn open_files(&self) -> impl Iterator<Item = &'static File> {
        self.kept_files().filter_map(KeptFile::intact)
    }

    fn kept_files(&self) -> impl Iterator<Item = &KeptFile> {
        self.ring_file.iter().chain(self.pipes())
    }

    fn pipes(&self) -> impl Iterator<Item = &KeptFile> {
        self.pipe
            .file()
            .into_iter()
            .chain(self.framework_pipe.as_ref().and_then(FrameworkPipe::file))
    }

    fn remove_files(&self) {
        self.kept_files().for_each(KeptFile::remove);
    }
}

fn wait_until(is_done: impl Fn() -> bool) {
    wait_at_most(FOLDER_TIMEOUT, is_done);
}

fn wait_at_most(timeout: Duration, is_done: impl Fn() -> bool) {
    let (start, _no_cancel) = (Instant::now(), NoCancel::begin());
    while !is_done() && start.elapsed() < timeout {
        std::thread::sleep(Duration::from_micros(250));
    }
}
