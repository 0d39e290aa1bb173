//! The named pipe through which a process is asked to dump.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::OFlag;

use crate::folder::{Folder, PRIVATE_FILE, Trust, refusal};

/// How a pipe's name ends.
pub const SUFFIX: &str = ".pipe";

/// Makes the pipe at `path`, or takes over one that a dead process of this user left there.
///
/// It is opened for writing too: otherwise `poll` reports a hang-up for ever once a writer has left.
pub fn listen(path: &Path) -> io::Result<File> {
    let (folder, name) = split(path)?;
    match nix::unistd::mkfifoat(&folder, name, PRIVATE_FILE) {
        Err(Errno::EEXIST) => match open_to_write(&folder, name) {
            Ok(_) => return Err(refusal("another process listens on it")),
            Err(error) if has_no_listener(&error) => {}
            Err(error) => return Err(error),
        },
        made => made?,
    }
    let pipe = require_pipe(folder.open_own(name)?)?;
    nix::sys::stat::fchmod(&pipe, PRIVATE_FILE)?;
    Ok(pipe)
}

/// Asks the listener for a dump. Never blocks.
pub fn request_dump(path: &Path) -> io::Result<()> {
    let (folder, name) = split(path)?;
    match open_to_write(&folder, name)?.write_all(b"dump\n") {
        // A full pipe holds a request already.
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(()),
        written => written,
    }
}

/// Removes the pipe at `path`, unless a later process has taken it over.
pub(crate) fn remove_if_abandoned(path: &Path) {
    if let Ok((folder, name)) = split(path)
        && open_to_write(&folder, name).is_err_and(|error| has_no_listener(&error))
    {
        folder.remove(name);
    }
}

fn split(path: &Path) -> io::Result<(Folder, &OsStr)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    Ok((Folder::open(&parent.canonicalize()?, Trust::Chosen)?, name))
}

fn open_to_write(folder: &Folder, name: &OsStr) -> io::Result<File> {
    require_pipe(folder.open_own_with(name, OFlag::O_WRONLY)?)
}

fn require_pipe(file: File) -> io::Result<File> {
    if file.metadata()?.file_type().is_fifo() { Ok(file) } else { Err(refusal("it is not a pipe")) }
}

fn has_no_listener(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::ENXIO)
}
