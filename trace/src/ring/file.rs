//! Making a ring's file, finding one, and telling whether its process is alive.
//!
//! A process holds an `fcntl` lock on its ring. Unlike a process id, that means the same in every
//! namespace; unlike `flock`, it does not live on in a forked child.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl, posix_fallocate};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::statvfs::fstatvfs;

use super::layout::MAGIC;
use super::mapping::Mapping;
use super::{Areas, HEARTBEAT, Layout, Note};
use crate::folder::{Folder, Trust, refusal};
use crate::host::Cgroup;
use crate::places::{self, Directories};
use crate::{Nanos, ProcStat, Process, ProcessState, ReadError};

/// How a ring's name ends.
pub const SUFFIX: &str = ".ring";

/// The byte that the writing process locks.
const OWNER_BYTE: libc::off_t = 0;
/// The byte that a process locks while it saves an orphan, so that only one does.
const RESCUER_BYTE: libc::off_t = 1;

/// A heartbeat this old is not just late.
const FROZEN_AFTER: Nanos = 20 * HEARTBEAT.as_nanos() as Nanos;
/// A job that closes descriptors drops the lock, which its next heartbeat takes again.
const TIME_TO_RELOCK: Nanos = 3 * HEARTBEAT.as_nanos() as Nanos;

/// Whether a file that starts with these bytes is a ring.
pub fn has_magic(start: &[u8]) -> bool {
    start.starts_with(&MAGIC)
}

/// The ring that this process writes.
pub struct OwnRing {
    mapping: Mapping,
    layout: Layout,
}

impl OwnRing {
    /// Makes a ring file in `folder`, and returns it with its path and the descriptor that holds its
    /// lock. Readers find it only after `prepare` has filled it in.
    pub fn create(
        folder: &Folder,
        stem: &str,
        layout: Layout,
        prepare: impl Fn(&Areas<'_>),
    ) -> io::Result<(OwnRing, PathBuf, File)> {
        require_room(folder, layout.bytes() as u64)?;
        let (unfinished, name) = (format!(".{stem}.new"), format!("{stem}{SUFFIX}"));
        let file = folder.create_file(&unfinished)?;
        let build = || {
            hold(&file)?;
            posix_fallocate(&file, 0, layout.bytes() as libc::off_t)?;
            let ring = OwnRing::new(Mapping::of_file(&file, true)?, layout, prepare);
            folder.rename(&unfinished, &name).map(|()| ring)
        };
        let ring = build().inspect_err(|_| folder.remove(&unfinished))?;
        Ok((ring, folder.path().join(name), file))
    }

    /// Makes a ring that no other process can read.
    pub fn in_memory(layout: Layout, prepare: impl Fn(&Areas<'_>)) -> io::Result<OwnRing> {
        Ok(OwnRing::new(Mapping::anonymous(layout.bytes())?, layout, prepare))
    }

    fn new(mapping: Mapping, layout: Layout, prepare: impl Fn(&Areas<'_>)) -> OwnRing {
        layout.write(mapping.words());
        prepare(&layout.areas(mapping.words()));
        OwnRing { mapping, layout }
    }

    /// Its parts.
    pub fn areas(&self) -> Areas<'_> {
        self.layout.areas(self.mapping.words())
    }
}

/// Takes, or takes again, the lock which says that the ring's process is alive.
pub fn hold(ring: &File) -> io::Result<()> {
    fcntl(ring, FcntlArg::F_SETLK(&write_lock(OWNER_BYTE)))?;
    Ok(())
}

/// Communication libraries need the same tmpfs, so most of it is left to them.
fn require_room(folder: &Folder, bytes: u64) -> io::Result<()> {
    let space = fstatvfs(folder)?;
    // A tmpfs without a size limit reports no blocks at all.
    if space.blocks() != 0 && bytes > space.blocks_available() * space.fragment_size() / 4 {
        return Err(io::Error::new(io::ErrorKind::StorageFull, "too little free space"));
    }
    // Growing a file past this limit would kill the job with SIGXFSZ.
    if bytes > getrlimit(Resource::RLIMIT_FSIZE)?.0 {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, "the file size limit is too low"));
    }
    Ok(())
}

/// A ring that came as bytes, such as from an archive.
pub struct RingCopy(Mapping, Layout);

impl RingCopy {
    /// Checks and copies a whole ring.
    pub fn of(mut bytes: &[u8]) -> Result<RingCopy, ReadError> {
        let length = bytes.len();
        let mapping = Mapping::copy_of(&mut bytes, length)?;
        Layout::read(mapping.words()).map(|layout| RingCopy(mapping, layout))
    }

    /// Its parts.
    pub fn areas(&self) -> Areas<'_> {
        self.1.areas(self.0.words())
    }
}

/// Another process's ring.
pub struct FoundRing {
    path: PathBuf,
    file: File,
    mapping: Mapping,
    layout: Layout,
}

/// Every ring of this user on this host, except the one whose name starts with `own_stem`.
pub fn local_rings(
    places: &Directories,
    own_stem: Option<&str>,
) -> impl Iterator<Item = (PathBuf, Result<FoundRing, ReadError>)> {
    let rings = places.open_ring_folders().flat_map(move |folder| {
        let names = folder.names_ending(SUFFIX).into_iter();
        let others = names.filter(move |name| own_stem != name.strip_suffix(SUFFIX));
        others.map(move |name| (folder.path().join(&name), FoundRing::map(&folder, &name)))
    });
    // A ring goes when its process ends.
    rings.filter(|(_, ring)| !matches!(ring, Err(ReadError::Io(error)) if error.kind() == io::ErrorKind::NotFound))
}

impl FoundRing {
    fn map(folder: &Folder, name: &str) -> Result<FoundRing, ReadError> {
        let file = folder.open_own(name.as_ref())?;
        if !file.metadata()?.is_file() {
            return Err(refusal("it is not a regular file").into());
        }
        let mapping = Mapping::of_file(&file, false)?;
        Ok(FoundRing {
            path: folder.path().join(name),
            layout: Layout::read(mapping.words())?,
            file,
            mapping,
        })
    }

    /// Opens a ring at a path that the user gave.
    pub fn open(path: &Path) -> Result<FoundRing, ReadError> {
        let mut file = File::open(path)?;
        if holder(&file).is_some()
            && let Some((parent, name)) =
                path.parent().zip(path.file_name().and_then(|name| name.to_str()))
        {
            // A copy of a ring that is being written would hold torn slots.
            return FoundRing::map(
                &Folder::open(&places::absolute(&parent.join(".")), Trust::Private)?,
                name,
            );
        }
        let bytes = (file.metadata()?.len() as usize)
            .min(Layout::keeping(Layout::MAX_CALLS).with_stacks(true).bytes());
        let mapping = Mapping::copy_of(&mut file, bytes)?;
        Ok(FoundRing {
            path: path.to_owned(),
            layout: Layout::read(mapping.words())?,
            file,
            mapping,
        })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its parts.
    pub fn areas(&self) -> Areas<'_> {
        self.layout.areas(self.mapping.words())
    }

    /// Whether its process is there. If that has only just been killed, telling takes a few heartbeats.
    pub fn life(&self) -> ProcessState {
        if !self.has_living_holder() && !self.is_locked_again() {
            ProcessState::Killed
        } else if self.heartbeat_age() < FROZEN_AFTER {
            ProcessState::Running
        } else {
            ProcessState::Frozen
        }
    }

    fn is_locked_again(&self) -> bool {
        if self.areas().header.has_exited() {
            return false;
        }
        let beat = self.areas().header.heartbeat();
        let time_left = TIME_TO_RELOCK.saturating_sub(self.heartbeat_age());
        std::thread::sleep(Duration::from_nanos(time_left));
        // A job that keeps closing descriptors may never be seen with the lock.
        self.has_living_holder() || self.areas().header.heartbeat() != beat
    }

    /// A killed process keeps its lock while its memory and devices are freed, which can take seconds.
    /// It must not seem to have outlived the ranks that were killed with it.
    fn has_living_holder(&self) -> bool {
        let stat = |pid| ProcStat::read(format!("/proc/{pid}").as_ref());
        holder(&self.file).is_some_and(|pid| !stat(pid).is_some_and(|it| it.is_dying()))
    }

    fn heartbeat_age(&self) -> Nanos {
        let header = self.areas().header;
        header.now().abs_diff(header.heartbeat())
    }

    /// Whose ring it is. Far cheaper than a snapshot.
    pub fn process(&self) -> Option<Process> {
        self.areas()
            .notes
            .read()
            .find_map(|note| if let Note::Process(process) = note { Some(*process) } else { None })
    }

    /// Its process's cgroup, as it was when recording began.
    pub(crate) fn cgroup(&self) -> Option<Cgroup> {
        self.areas()
            .notes
            .read()
            .find_map(|note| if let Note::Cgroup(it) = note { Some(it) } else { None })
    }

    /// Where its process listens for requests to dump.
    pub fn pipe(&self) -> Option<PathBuf> {
        self.areas()
            .notes
            .read()
            .find_map(|note| if let Note::Pipe(path) = note { Some(path) } else { None })
    }

    /// Becomes the one process that saves this ring, for as long as `self` lives.
    pub(crate) fn claim_for_rescue(&self) -> bool {
        let is_still_linked = || self.file.metadata().is_ok_and(|metadata| metadata.nlink() > 0);
        fcntl(&self.file, FcntlArg::F_SETLK(&write_lock(RESCUER_BYTE))).is_ok() && is_still_linked()
    }
}

/// The process that holds a ring's lock. Its id is 0 if it is outside our namespace.
fn holder(file: &File) -> Option<libc::pid_t> {
    let mut lock = write_lock(OWNER_BYTE);
    fcntl(file, FcntlArg::F_GETLK(&mut lock)).ok()?;
    (lock.l_type != libc::F_UNLCK as libc::c_short).then_some(lock.l_pid)
}

fn write_lock(byte: libc::off_t) -> libc::flock {
    let (l_type, l_whence) = (libc::F_WRLCK as libc::c_short, libc::SEEK_SET as libc::c_short);
    libc::flock { l_type, l_whence, l_start: byte, l_len: 1, l_pid: 0 }
}
