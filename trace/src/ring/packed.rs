//! A MessagePack value in words: one that holds its length in bytes, then its bytes, padded to a word.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;

/// Writes `value` at the start of `words` if it fits, and returns how many it took.
pub(super) fn write(value: &impl Serialize, words: &[AtomicU64]) -> Option<usize> {
    let mut bytes = rmp_serde::to_vec_named(value).ok()?;
    let length = (bytes.len() as u64).to_le_bytes();
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    let room = words.get(..1 + bytes.len() / 8)?;
    for (word, chunk) in room.iter().zip([length].iter().chain(bytes.as_chunks().0)) {
        word.store(u64::from_le_bytes(*chunk), Relaxed);
    }
    Some(room.len())
}

/// Takes one value's bytes off the start of `words`.
pub(super) fn take(words: &mut &[AtomicU64]) -> Option<Vec<u8>> {
    let length = words.split_off_first()?.load(Relaxed) as usize;
    let value = words.split_off(..length.div_ceil(8))?;
    Some(value.iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).collect())
}
