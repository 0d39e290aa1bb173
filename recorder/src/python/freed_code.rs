//! Counting the code objects that Python frees. While the count stands still, an address means one
//! and the same code, which spares each call from reading that code.
//!
//! No release from 3.10 on keeps such a count, so we chain the type's destructor, as profilers do.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::Interpreter;
use super::layout::TYPE_DESTRUCTOR;

type Destructor = unsafe extern "C-unwind" fn(usize);

static FREED: AtomicU64 = AtomicU64::new(0);
/// The destructor that we replaced. A forked child inherits it, along with the changed type.
static NEXT: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C-unwind" fn count_and_free(code: usize) {
    // The GIL orders this before any frame of code that takes the address over.
    FREED.fetch_add(1, Relaxed);
    // SAFETY: `NEXT` was set to the type's destructor before anyone could call this one.
    unsafe { std::mem::transmute::<usize, Destructor>(NEXT.load(Acquire))(code) }
}

impl Interpreter {
    /// Code that is being freed meanwhile goes uncounted, but is in no frame any more.
    pub(super) fn start_counting_freed_code(&self) {
        let theirs = self.code_destructor().load(Acquire);
        if theirs != 0 && NEXT.compare_exchange(0, theirs, AcqRel, Acquire).is_ok() {
            let ours = count_and_free as Destructor as usize;
            let _ = self.code_destructor().compare_exchange(theirs, ours, AcqRel, Acquire);
        }
    }

    /// `None` while another tool has the destructor, since it may pass us by.
    #[inline(always)]
    pub(super) fn freed_code(&self) -> Option<u64> {
        let is_ours = self.code_destructor().load(Relaxed) == count_and_free as Destructor as usize;
        is_ours.then(|| FREED.load(Relaxed))
    }

    #[inline(always)]
    fn code_destructor(&self) -> &AtomicUsize {
        // SAFETY: a type object is static and writable, and this field is an aligned pointer.
        unsafe { AtomicUsize::from_ptr((self.code_type + TYPE_DESTRUCTOR) as *mut usize) }
    }
}
