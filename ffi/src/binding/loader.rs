//! Asking the dynamic loader, without going through our own `dlsym` or leaving an error behind.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ops::{ControlFlow, Range};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use colltrace_recorder::objects::{self, Object};

pub(super) type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// The oldest version of `dlsym`, which every later glibc keeps.
const DLSYM_VERSION: &CStr =
    if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };

/// The C library's own `dlsym`.
fn libc_dlsym() -> Dlsym {
    static FOUND: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: both strings end in a zero.
    remembered(&FOUND, || unsafe {
        libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), DLSYM_VERSION.as_ptr())
    })
}

/// The `dlsym` that the job would get without us: another preload's, or the C library's.
pub(super) fn next_dlsym() -> Dlsym {
    static FOUND: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: the name ends in a zero.
    remembered(&FOUND, || unsafe { libc_dlsym()(libc::RTLD_NEXT, c"dlsym".as_ptr()) })
}

fn remembered(found: &AtomicUsize, find: impl FnOnce() -> *mut c_void) -> Dlsym {
    if found.load(Relaxed) == 0 {
        // Using the result here also keeps the lookup from becoming a tail call, with another scope.
        found.store(find() as usize, Relaxed);
    }
    // SAFETY: every glibc has `dlsym`, with this signature. It is why the crate builds for no other.
    unsafe { std::mem::transmute::<usize, Dlsym>(found.load(Relaxed)) }
}

/// Looks a name up and leaves any error for `dlerror`. Our own functions do not count as found.
pub(super) fn look_up_loudly(handle: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: `handle` is open, or one of the loader's special ones.
    let address = unsafe { libc_dlsym()(handle, name.as_ptr()) } as usize;
    (address != 0 && !is_ours(address)).then_some(address)
}

fn look_up(handle: *mut c_void, name: &CStr) -> Option<usize> {
    let address = look_up_loudly(handle, name);
    clear_error();
    address
}

/// The first definition in the global scope.
pub(super) fn global(name: &CStr) -> Option<usize> {
    look_up(libc::RTLD_DEFAULT, name)
}

/// The definition that follows ours in the global scope.
pub(super) fn behind_us(name: &CStr) -> Option<usize> {
    look_up(libc::RTLD_NEXT, name)
}

pub(super) fn is_ours(address: usize) -> bool {
    objects::containing(address, |object| {
        object.extent().contains(&(is_ours as *const () as usize))
    }) == Some(true)
}

pub(super) fn address_in_loader() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::getauxval(libc::AT_BASE) as usize }
}

fn clear_error() {
    // SAFETY: it has no preconditions.
    unsafe { libc::dlerror() };
}

/// An object that was loaded when we looked.
pub(super) struct Loaded {
    pub(super) name: CString,
    pub(super) extent: Range<usize>,
}

/// Keeps an object loaded.
pub(super) struct Held(*mut c_void);

impl Loaded {
    pub(super) fn new(object: &Object<'_>) -> Loaded {
        Loaded { name: object.name.to_owned(), extent: object.extent() }
    }

    /// In the order of loading.
    pub(super) fn all() -> Vec<Loaded> {
        let mut all = Vec::new();
        objects::for_each(|object| {
            all.push(Loaded::new(object));
            ControlFlow::Continue(())
        });
        all
    }

    pub(super) fn containing(address: usize) -> Option<Loaded> {
        objects::containing(address, Loaded::new)
    }

    /// Opens it again, unless it has gone.
    pub(super) fn hold(&self) -> Option<Held> {
        let name = if self.name.is_empty() { std::ptr::null() } else { self.name.as_ptr() };
        // SAFETY: the name is null or ends in a zero, and with RTLD_NOLOAD no code runs.
        let handle = unsafe { libc::dlopen(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        clear_error();
        (!handle.is_null()).then(|| Held(handle))
    }

    /// The first definition in it or in the libraries that it needs.
    pub(super) fn look_up(&self, name: &CStr) -> Option<usize> {
        look_up(self.hold()?.0, name)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and is closed only here.
        unsafe { libc::dlclose(self.0) };
    }
}

/// Keeps the code at `address` mapped for good, since we are about to remember the address.
pub(super) fn pin(address: usize) {
    std::mem::forget(Loaded::containing(address).and_then(|object| object.hold()));
}
