//! Memory seen as atomic words.
//!
//! Touching a mapped page that its file no longer covers raises SIGBUS. So a ring's blocks are
//! reserved before it is mapped, no code of ours shrinks one, and only files in the user's private
//! ring folders are mapped. A ring from anywhere else is copied.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::sync::atomic::AtomicU64;

use memmap2::{MmapOptions, MmapRaw};

/// Page-aligned memory that is only ever accessed as atomic words.
pub(super) struct Mapping(MmapRaw);

impl Mapping {
    /// Shares the whole of `file`. `prefault` pays now for the page faults of the first lap.
    pub(super) fn of_file(file: &File, prefault: bool) -> io::Result<Mapping> {
        let mut options = MmapOptions::new();
        if prefault {
            options.populate();
        }
        options.map_raw(file).map(Mapping)
    }

    /// Zeroed private memory.
    pub(super) fn anonymous(bytes: usize) -> io::Result<Mapping> {
        Ok(Mapping(MmapOptions::new().len(bytes).populate().map_anon()?.into()))
    }

    /// A private copy of the next `bytes` of `input`.
    pub(super) fn copy_of(input: &mut impl Read, bytes: usize) -> io::Result<Mapping> {
        let mut memory = MmapOptions::new().len(bytes).map_anon()?;
        input.read_exact(&mut memory)?;
        Ok(Mapping(memory.into()))
    }

    pub(super) fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, readable, writable and lives as long as `self`. Any
        // bits are a valid word, and every writer, in any process, writes it atomically.
        unsafe {
            std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / size_of::<u64>())
        }
    }
}
