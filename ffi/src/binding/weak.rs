//! Undoing weak references that found only our export.
//!
//! A program that supports several releases of a library refers to the newer functions weakly, and
//! tests their addresses. mpi4py does so for all of MPI 4. Our exports would make every test pass,
//! so where no real function stands behind one, the reference is set back to null.

use std::ffi::CStr;
use std::ops::{ControlFlow, Range};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use colltrace_recorder::objects::{self, Object};

use super::loader::{self, Loaded};
use super::symbol::{Symbol, visible_from};

const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
/// How many relocations at the start refer to no symbol.
const DT_RELACOUNT: usize = 0x6fff_fff9;
const STB_WEAK: u8 = 2;
const R_GLOB_DAT: u32 = if cfg!(target_arch = "x86_64") { 6 } else { 1025 };

struct WeakReference {
    object: Loaded,
    symbol: &'static Symbol,
    /// Its entry in the global offset table.
    slot: usize,
    /// The part of the object that the loader made read-only after relocating it.
    sealed: Range<usize>,
}

/// Repairs every object the first time, and after that the caller's.
pub(super) fn repair_before_first_call_from(caller: usize) {
    static HAS_REPAIRED_ALL: AtomicBool = AtomicBool::new(false);
    if HAS_REPAIRED_ALL.swap(true, Relaxed) { repair_object_at(caller) } else { repair(|_| true) }
}

pub(super) fn repair_object_at(address: usize) {
    repair(|object| object.extent().contains(&address));
}

fn repair(is_wanted: impl Fn(&Object<'_>) -> bool) {
    let mut references = Vec::new();
    objects::for_each(|object| {
        if is_wanted(object) {
            references.extend(weak_references_to_us(object).into_iter().flatten());
        }
        ControlFlow::Continue(())
    });
    for reference in references {
        // Holding it also waits for another thread that is still loading it.
        let Some(_held) = reference.object.hold() else { continue };
        let is_still_there =
            Loaded::containing(reference.slot).is_some_and(|now| now.name == reference.object.name);
        if is_still_there && visible_from(reference.slot, reference.symbol.name()).is_none() {
            // SAFETY: the slot is in an object that is held.
            unsafe { reference.clear() };
        }
    }
}

fn weak_references_to_us<'a>(
    object: &'a Object<'_>,
) -> Option<impl Iterator<Item = WeakReference> + 'a> {
    let dynamic = object.segments_of(libc::PT_DYNAMIC).next()?;
    // SAFETY: the dynamic segment is a loaded array of tags and values.
    let entries: &[[usize; 2]] =
        unsafe { std::slice::from_raw_parts(dynamic.start as *const _, dynamic.len() / 16) };
    let value = |tag| {
        entries
            .iter()
            .take_while(|entry| entry[0] != 0)
            .find(|entry| entry[0] == tag)
            .map(|entry| entry[1])
    };
    // The loader adds the bias to these, except where the segment is read-only.
    let address = |tag| {
        let found = value(tag)?;
        [found, found.wrapping_add(object.bias)]
            .into_iter()
            .find(|address| object.extent().contains(address))
    };
    let (names, symbols) = (address(DT_STRTAB)?, address(DT_SYMTAB)? as *const libc::Elf64_Sym);
    let count = value(DT_RELASZ)? / size_of::<libc::Elf64_Rela>();
    // SAFETY: the loader reads this same table.
    let relocations: &[libc::Elf64_Rela] =
        unsafe { std::slice::from_raw_parts(address(DT_RELA)? as *const _, count) };

    let with_symbols = relocations.iter().skip(value(DT_RELACOUNT).unwrap_or(0));
    Some(with_symbols.filter(|relocation| relocation.r_info as u32 == R_GLOB_DAT).filter_map(
        move |relocation| {
            // SAFETY: and it follows these same indexes.
            let target = unsafe { &*symbols.add((relocation.r_info >> 32) as usize) };
            if target.st_info >> 4 != STB_WEAK || target.st_shndx != 0 {
                return None;
            }
            // SAFETY: as above.
            let name = unsafe { CStr::from_ptr((names + target.st_name as usize) as *const _) };
            Some(WeakReference {
                symbol: Symbol::named(name)?,
                object: Loaded::new(object),
                slot: object.bias.wrapping_add(relocation.r_offset as usize),
                sealed: object.segments_of(libc::PT_GNU_RELRO).next().unwrap_or(0..0),
            })
        },
    ))
}

impl WeakReference {
    /// # Safety
    /// The object is still loaded.
    unsafe fn clear(&self) {
        /// One thread must not seal a page that another is about to write.
        static WRITING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        // SAFETY: the slot is an aligned word of a loaded object.
        let (slot, page_size) = unsafe {
            (
                AtomicUsize::from_ptr(self.slot as *mut usize),
                libc::getauxval(libc::AT_PAGESZ) as usize,
            )
        };
        if !loader::is_ours(slot.load(Relaxed)) {
            return;
        }
        let page_of = |address: usize| address & !(page_size - 1);
        let page = page_of(self.slot);
        let is_sealed = (page_of(self.sealed.start)..page_of(self.sealed.end)).contains(&page);
        let protect = |protection| {
            // SAFETY: the page holds data, and ends with the protection that the loader gave it.
            !is_sealed || unsafe { libc::mprotect(page as *mut _, page_size, protection) } == 0
        };
        let _writing = WRITING.lock();
        if protect(libc::PROT_READ | libc::PROT_WRITE) {
            slot.store(0, Relaxed);
            protect(libc::PROT_READ);
        }
    }
}
