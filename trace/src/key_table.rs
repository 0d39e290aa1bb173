//! A fixed-size, lock-free index from keys to positions.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

const EMPTY: u64 = 0;

/// A key lives within this many places of its hash. A miss reads them all, so that removing a key
/// needs no tombstone.
const WINDOW: usize = 32;

/// Finds the position of a non-zero key. The caller keeps the values, in an array of the same length.
#[derive(Clone, Copy)]
pub struct KeyTable<'a> {
    keys: &'a [AtomicU64],
}

impl<'a> KeyTable<'a> {
    /// Uses `keys`, which start as zeros and whose number is a power of two above 1.
    #[inline]
    pub const fn new(keys: &'a [AtomicU64]) -> KeyTable<'a> {
        KeyTable { keys }
    }

    /// The memory for a table's keys or values, made without passing through the job's stack.
    pub fn allocate<T: Default, const N: usize>() -> Box<[T; N]> {
        let items: Box<[T]> = (0..N).map(|_| T::default()).collect();
        items.try_into().unwrap_or_else(|_| unreachable!("there are N items"))
    }

    /// Every position that holds `key`.
    #[inline]
    pub fn positions(self, key: u64) -> impl Iterator<Item = usize> {
        self.window(key).filter(move |&at| key != EMPTY && self.keys[at].load(Acquire) == key)
    }

    /// The first position that holds `key`.
    #[inline(always)]
    pub fn find(self, key: u64) -> Option<usize> {
        let home = self.home(key);
        if key != EMPTY && self.keys[home].load(Acquire) == key {
            Some(home)
        } else {
            self.search(key)
        }
    }

    /// Adds `key`, even if it is there already. Fails if its neighbourhood is full.
    pub fn insert(self, key: u64) -> Option<usize> {
        self.window(key).find(|&at| key != EMPTY && self.take(at, key) == EMPTY)
    }

    /// Finds `key` or adds it. Threads that add one key at once get one position.
    #[cold]
    pub fn find_or_insert(self, key: u64) -> Option<usize> {
        self.find(key)
            .or_else(|| self.window(key).find(|&at| [EMPTY, key].contains(&self.take(at, key))))
    }

    /// Frees a position.
    pub fn remove(self, position: usize) {
        self.keys[position].store(EMPTY, Release);
    }

    /// Every position in use, with its key.
    pub fn entries(self) -> impl Iterator<Item = (usize, u64)> {
        self.keys.iter().map(|key| key.load(Acquire)).enumerate().filter(|&(_, key)| key != EMPTY)
    }

    #[inline(never)]
    fn search(self, key: u64) -> Option<usize> {
        self.positions(key).next()
    }

    /// Puts `key` at `position` if that is empty, and returns what was there.
    fn take(self, position: usize, key: u64) -> u64 {
        match self.keys[position].load(Relaxed) {
            EMPTY => self.keys[position]
                .compare_exchange(EMPTY, key, AcqRel, Acquire)
                .unwrap_or_else(|other| other),
            other => other,
        }
    }

    #[inline]
    fn window(self, key: u64) -> impl Iterator<Item = usize> {
        let home = self.home(key);
        (home..home + WINDOW).map(move |at| at & (self.keys.len() - 1))
    }

    #[inline(always)]
    fn home(self, key: u64) -> usize {
        (key.wrapping_mul(crate::hash::MULTIPLIER)
            >> (u64::BITS - self.keys.len().trailing_zeros())) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_table_refuses_and_a_removal_hides_no_other_key() {
        let keys: Vec<AtomicU64> = (0..WINDOW).map(|_| AtomicU64::new(0)).collect();
        let table = KeyTable::new(&keys);
        let positions: Vec<usize> =
            (1..=WINDOW as u64).map(|key| table.find_or_insert(key).unwrap()).collect();
        assert_eq!(table.find_or_insert(1000), None);

        table.remove(positions[0]);
        assert_eq!(table.find(1), None);
        for (key, &position) in (1..).zip(&positions).skip(1) {
            assert_eq!(table.find_or_insert(key), Some(position));
        }
        assert_eq!(table.insert(1000), Some(positions[0]));
        assert_eq!(table.find(EMPTY), None);
    }
}
