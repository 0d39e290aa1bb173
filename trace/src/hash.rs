//! The hash behind communicator identities and checksums.
//!
//! Its values are stored in files and compared between processes that may run different releases,
//! so it must never change.

pub(crate) const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Adds `word` to `state`. The order of words matters.
#[inline]
pub const fn mix(state: u64, word: u64) -> u64 {
    let product = (state.rotate_left(23) ^ word).wrapping_add(1).wrapping_mul(MULTIPLIER);
    product ^ (product >> 29)
}

/// Hashes a sequence of words.
#[inline]
pub fn of_words(words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(0, mix)
}

/// Hashes a byte string.
pub fn of_bytes(bytes: &[u8]) -> u64 {
    of_words(bytes.iter().map(|&byte| u64::from(byte)))
}
