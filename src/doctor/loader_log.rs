//! What a job's programs loaded, from the log that glibc's loader keeps under `LD_DEBUG=scopes`.
//!
//! The loader sees what the tracer cannot: programs that dropped the preload, and where each library
//! looks first for its functions. It writes as it goes, so a killed process is covered too.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::library;

/// One program, from an `exec` to the next. Paths are as the loader was given them.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Program {
    /// Its first argument.
    pub(super) name: PathBuf,
    pub(super) libraries: BTreeSet<PathBuf>,
    pub(super) has_tracer: bool,
    /// What a library searches before the global scope. The log does not quote paths, so it is unsplit.
    searched_first: BTreeMap<PathBuf, Vec<u8>>,
}

/// Makes each process of `job` write a log in `folder`.
pub(super) fn turn_on(job: &mut Command, folder: &Path) {
    job.env("LD_DEBUG", "scopes").env("LD_DEBUG_OUTPUT", folder.join("loader"));
}

/// Ranks that loaded the same files count as one program.
pub(super) fn read(folder: &Path) -> std::io::Result<BTreeSet<Program>> {
    let mut programs = BTreeSet::new();
    for entry in folder.read_dir()? {
        programs.extend(parse(&std::fs::read(entry?.path())?));
    }
    Ok(programs)
}

fn parse(log: &[u8]) -> Vec<Program> {
    let mut programs: Vec<Program> = Vec::new();
    let mut is_starting = false;
    // Forked children share their parent's log. For each, its latest object and that one's scopes.
    let mut listings: BTreeMap<&[u8], (&Path, Vec<u8>)> = BTreeMap::new();
    for (process, line) in log.split(|&byte| byte == b'\n').filter_map(process_and_text) {
        if line == b"Initial object scopes" {
            is_starting = true;
        } else if let Some(named) = line.strip_prefix(b"object=") {
            // The number of its namespace follows.
            let end = named.iter().rposition(|&byte| byte == b' ').unwrap_or(named.len());
            let object = Path::new(OsStr::from_bytes(&named[..end]));
            listings.insert(process, (object, Vec::new()));
            if std::mem::take(&mut is_starting) {
                programs.push(Program { name: object.into(), ..Program::default() });
            } else if let Some(program) = programs.last_mut() {
                program.add(object);
            }
        } else if let Some(numbered) = line.strip_prefix(b" scope ")
            && let Some(scope) = numbered.splitn(2, |&byte| byte == b':').nth(1)
            && let Some((object, earlier)) = listings.get_mut(process)
            && let Some(program) = programs.last_mut()
        {
            // The global scope, which has the preloads, starts with the program.
            if !scope.starts_with(&as_listed(&program.name)) {
                earlier.extend(scope.iter().chain(b" "));
            } else if !earlier.is_empty() {
                program.searched_first.insert(object.to_path_buf(), std::mem::take(earlier));
            }
        }
    }
    programs
}

/// A line is a process id, a tab and text. It may begin in the middle of another process's.
fn process_and_text(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut parts = line.rsplit(|&byte| byte == b'\t');
    let text = parts.next()?;
    Some((parts.next()?.rsplit(|&byte| byte == b' ').next()?, text))
}

fn as_listed(path: &Path) -> Vec<u8> {
    [b" ", path.as_os_str().as_bytes(), b" "].concat()
}

impl Program {
    /// The other libraries in which `library` looks for a function before it looks in the preloads.
    pub(super) fn searched_first_by(&self, library: &Path) -> impl Iterator<Item = &PathBuf> {
        let listing = self.searched_first.get(library);
        self.libraries.iter().filter(move |&other| {
            let wanted = as_listed(other);
            other != library
                && listing.is_some_and(|all| all.windows(wanted.len()).any(|one| one == wanted))
        })
    }

    fn add(&mut self, object: &Path) {
        let name = object.as_os_str().as_bytes();
        if name.ends_with(library::FILE_NAME.as_bytes()) {
            self.has_tracer = true;
        // The kernel's own library has no path, and no file.
        } else if name.contains(&b'/') && object != self.name {
            self.libraries.insert(object.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn execs_spaces_forked_writers_and_a_cut_line_are_told_apart() {
        let log = "  81:\tInitial object scopes
  81:\tobject=sh [0]
  81:\tobject=/libcolltrace.so [0]
  81:\tInitial object scopes
  81:\tobject=./a job [0]
  81:\tobject=linux-vdso.so.1 [0]
  81:\tobject=./a job.so [0]
  82:\t scope 0: ./a job  83:\tobject=/plain.so [0]
  81:\t scope 0: ./a job.so /libnccl.so.2
  83:\t scope 0: ./a job /libc.so.6
  81:\t scope 1: ./a job /libc.so.6
  83:\t scope 1: /plain.so /libnccl.so.2
  81:\tobject=/libnccl.so.2 [0]
  81:\tobject=";
        let [shell, job] = &parse(log.as_bytes())[..] else { panic!("not two programs") };
        assert_eq!((shell.has_tracer, job.has_tracer), (true, false));
        assert_eq!(
            job.libraries,
            ["./a job.so", "/libnccl.so.2", "/plain.so"].map(Into::into).into()
        );
        let first = |library: &'static str| Vec::from_iter(job.searched_first_by(library.as_ref()));
        assert_eq!(first("./a job.so"), [Path::new("/libnccl.so.2")]);
        assert!(first("/plain.so").is_empty());
    }
}
