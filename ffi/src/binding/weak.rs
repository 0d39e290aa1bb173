//! Undoing weak references that found only our export.
//!
//! A program that supports several releases of a library refers to the newer functions weakly, and
//! tests their addresses. mpi4py does so for all of MPI 4. Our exports would make every test pass,
//! so where no real function stands behind one, the reference is set back to null.
//!
//! That is safe only before the code has run: it may have tested the address, and be about to call.

use std::ops::ControlFlow;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use colltrace_recorder::objects::{self, Object};

use super::elf::Tables;
use super::symbol::Symbol;
use super::{loader, scope};

/// Repairs the executable and the libraries that came with it.
pub(crate) fn repair_at_startup() {
    objects::for_each(|object| {
        repair(object);
        ControlFlow::Continue(())
    });
}

/// Repairs an object that has just been loaded.
pub(super) fn repair_object_at(address: usize) {
    objects::containing(address, repair);
}

/// The loader's list is locked meanwhile, which keeps two threads from doing this at once.
fn repair(object: &Object<'_>) {
    let Some(tables) = Tables::of(object) else { return };
    for (name, slot) in tables.weak_references().filter(|(name, _)| Symbol::named(name).is_some()) {
        // SAFETY: the slot is an aligned word of a loaded object.
        let address = unsafe { AtomicUsize::from_ptr(slot as *mut usize) };
        if loader::is_ours(address.load(Relaxed)) && !scope::is_defined_elsewhere(name) {
            while_writable(object, slot, || address.store(0, Relaxed));
        }
    }
}

/// The loader makes part of an object read-only once it has relocated it.
fn while_writable(object: &Object<'_>, address: usize, write: impl FnOnce()) {
    // SAFETY: it has no preconditions.
    let page_size = unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize;
    let page_of = |address: usize| address & !(page_size - 1);
    let page = page_of(address);
    let is_sealed = object
        .segments_of(libc::PT_GNU_RELRO)
        .any(|sealed| (page_of(sealed.start)..page_of(sealed.end)).contains(&page));
    let protect = |protection| {
        // SAFETY: the page holds data, and ends with the protection that the loader gave it.
        !is_sealed || unsafe { libc::mprotect(page as *mut _, page_size, protection) } == 0
    };
    if protect(libc::PROT_READ | libc::PROT_WRITE) {
        write();
        protect(libc::PROT_READ);
    }
}
