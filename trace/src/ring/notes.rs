//! Facts that are written once: an append-only list of MessagePack values.

use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use serde::{Deserialize, Serialize};

use crate::{Library, Module, Process, Site};

/// One fact. Libraries, modules and sites are numbered by their order in the list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Note {
    Process(Box<Process>),
    Library(Library),
    Module(Module),
    Site(Site),
    Remark(String),
    /// Where the process listens for requests to dump.
    Pipe(#[serde(with = "crate::process::path_bytes")] PathBuf),
}

/// The list. Each note is a word that holds its length in bytes, then its bytes, padded to a word.
pub struct Notes<'a> {
    /// Words in use.
    pub(super) length: &'a AtomicU64,
    pub(super) words: &'a [AtomicU64],
}

impl Notes<'_> {
    /// Adds a note, unless the area is full. The caller keeps other writers out.
    #[must_use]
    pub fn append(&self, note: &Note) -> bool {
        let Ok(mut bytes) = rmp_serde::to_vec_named(note) else { return false };
        let length = (bytes.len() as u64).to_le_bytes();
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        let start = self.length.load(Relaxed) as usize;
        let end = start + 1 + bytes.len() / 8;
        let Some(room) = self.words.get(start..end) else { return false };
        for (word, chunk) in room.iter().zip([length].iter().chain(bytes.as_chunks().0)) {
            word.store(u64::from_le_bytes(*chunk), Relaxed);
        }
        self.length.store(end as u64, Release);
        true
    }

    /// The notes in order. Kinds that a later release added are passed over.
    pub(super) fn read(&self) -> impl Iterator<Item = Note> {
        let mut rest = self.words.get(..self.length.load(Acquire) as usize).unwrap_or_default();
        let records = std::iter::from_fn(move || {
            let length = rest.split_off_first()?.load(Relaxed) as usize;
            let words = rest.split_off(..length.div_ceil(8))?;
            Some(
                words.iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).collect::<Vec<u8>>(),
            )
        });
        records.filter_map(|bytes| crate::dump::decode(&mut bytes.as_slice()).ok())
    }
}
