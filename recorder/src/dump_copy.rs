//! The copy of a rank's latest dump, under the fixed name that a Flight Recorder's user asks for.

use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use colltrace_trace::folder::{Folder, Trust};
use colltrace_trace::{dump, variables};

use crate::settings::{self, Given};

pub(crate) struct DumpCopy {
    stem: Given<PathBuf>,
}

impl DumpCopy {
    pub(crate) fn from_environment() -> Option<DumpCopy> {
        settings::path(&variables::DUMP_COPY).map(|stem| DumpCopy { stem })
    }

    pub(crate) fn stem(&self) -> &Path {
        &self.stem.value
    }

    pub(crate) fn replace_with(&self, dump: &Path, rank: u32) -> io::Result<()> {
        let (folder, start) = match self.stem().parent().zip(self.stem().file_name()) {
            Some(split) if !self.stem().as_os_str().as_bytes().ends_with(b"/") => split,
            _ => (self.stem(), Default::default()),
        };
        let start = start.to_string_lossy();
        let name = if self.stem.is_borrowed {
            // `torchfrtrace` unpickles every file whose name holds its stem, and takes any name
            // that ends in a digit for another stem.
            let start = start.trim_end_matches(['_', '-', '.']);
            let start = if start.is_empty() { "rank" } else { start };
            format!("{start}{}.{rank}{}", self.stem.mark(), dump::SUFFIX)
        } else {
            format!("{start}{rank}")
        };
        Folder::create(folder, Trust::Chosen)?
            .replace(&name, |copy| io::copy(&mut File::open(dump)?, copy).map(drop))
    }
}
