//! Entry points that are bound to one real function, for jobs that look functions up by handle.
//!
//! A process may hold two copies of a library, and a handle means one of them.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use super::Symbol;
use super::stubs::{self, THUNK_BYTES};

pub(super) const THUNKS: usize = 1024;

/// What a thunk reads. Its layout is known to the assembly.
#[repr(C, align(16))]
pub(super) struct Binding {
    real: AtomicUsize,
    wrapper: AtomicUsize,
}

pub(super) static BINDINGS: [Binding; THUNKS] =
    [const { Binding { real: AtomicUsize::new(0), wrapper: AtomicUsize::new(0) } }; THUNKS];

/// An address that traces calls of `symbol` and makes them at `real`, unless all thunks are taken.
pub(super) fn bind(symbol: &Symbol, real: usize) -> Option<usize> {
    let number = BINDINGS.iter().position(|binding| {
        match binding.real.compare_exchange(0, real, AcqRel, Acquire) {
            Ok(_) => {
                binding.wrapper.store(symbol.wrapper(), Release);
                true
            }
            Err(taken_by) => taken_by == real && binding.wrapper.load(Acquire) == symbol.wrapper(),
        }
    })?;
    Some(stubs::thunks as *const () as usize + number * THUNK_BYTES)
}
