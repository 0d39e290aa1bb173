//! A wrapped name, and the real function that each caller would have reached by it.

use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use colltrace_recorder::warn;
use crossbeam::atomic::AtomicCell;

use super::loader::{self, Loaded};
use super::weak;
use crate::intercept::harmlessly;
use crate::thread::Thread;

/// The two ends of an intercepted call.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) return_address: usize,
    pub(crate) real: usize,
}

/// One wrapped name. The linker gathers all of them into one array.
pub(crate) struct Symbol {
    name: *const c_char,
    wrapper: *const (),
    routes: AtomicCell<Option<&'static Route>>,
}

// SAFETY: the two pointers are to constants and code.
unsafe impl Sync for Symbol {}

/// Where calls from one object go. Two plugins may each bring their own copy of a library.
struct Route {
    callers: Range<usize>,
    real: usize,
    next: Option<&'static Route>,
}

impl Route {
    #[inline(always)]
    fn real_for(&self, caller: usize) -> Option<usize> {
        let mut route = self;
        while !route.callers.contains(&caller) {
            route = route.next?;
        }
        Some(route.real)
    }
}

impl Symbol {
    pub(crate) const fn new(name_with_zero: &'static str, wrapper: *const ()) -> Symbol {
        assert!(CStr::from_bytes_with_nul(name_with_zero.as_bytes()).is_ok());
        Symbol { name: name_with_zero.as_ptr().cast(), wrapper, routes: AtomicCell::new(None) }
    }

    /// The symbol with exactly this name. It neither allocates nor locks.
    pub(super) fn named(name: &CStr) -> Option<&'static Symbol> {
        unsafe extern "C" {
            static __start_colltrace_symbols: u8;
            static __stop_colltrace_symbols: u8;
        }
        let (start, stop) =
            (&raw const __start_colltrace_symbols, &raw const __stop_colltrace_symbols);
        let count = (stop as usize - start as usize) / size_of::<Symbol>();
        // SAFETY: the section holds nothing but the `Symbol`s that `wrap!` puts there.
        let all: &[Symbol] = unsafe { std::slice::from_raw_parts(start.cast(), count) };
        // SAFETY: a name has at least its ending zero.
        let starts_alike = |symbol: &&Symbol| unsafe { *symbol.name == *name.as_ptr() };
        all.iter().filter(starts_alike).find(|symbol| symbol.name() == name)
    }

    pub(super) fn name(&self) -> &'static CStr {
        // SAFETY: `new` checked that it ends in a zero.
        unsafe { CStr::from_ptr(self.name) }
    }

    pub(super) fn wrapper(&self) -> usize {
        self.wrapper as usize
    }

    /// Finds the real function for a call, unless a thunk has `bound` it.
    #[inline(always)]
    pub(crate) fn origin(&self, return_address: usize, bound: usize) -> Option<Origin> {
        let real = match bound {
            0 => self.routes.load().and_then(|routes| routes.real_for(return_address)),
            bound => Some(bound),
        };
        Some(Origin { return_address, real: real.or_else(|| self.add_route(return_address))? })
    }

    /// A failure is not remembered: the library may be loaded later.
    #[cold]
    fn add_route(&self, caller: usize) -> Option<usize> {
        harmlessly(Thread::current(), || {
            weak::repair_before_first_call_from(caller);
            let Some(real) = visible_from(caller, self.name()).or_else(|| anywhere(self.name()))
            else {
                static HAS_WARNED: AtomicBool = AtomicBool::new(false);
                if !HAS_WARNED.swap(true, Relaxed) {
                    warn(format_args!(
                        "the job called {:?}, which no loaded library has; returning an error",
                        self.name()
                    ));
                }
                return None;
            };
            loader::pin(real);
            // Generated code is in no object.
            let callers = Loaded::containing(caller)
                .map_or(caller & !0xffff..(caller | 0xffff) + 1, |object| object.extent);
            // A route that a racing thread overwrites is merely found again.
            self.routes.store(Some(Box::leak(Box::new(Route {
                callers,
                real,
                next: self.routes.load(),
            }))));
            Some(real)
        })
    }
}

/// What the code at `caller` would be bound to if we were not there.
pub(super) fn visible_from(caller: usize, name: &CStr) -> Option<usize> {
    let objects = Loaded::all();
    let position = |address| objects.iter().position(|object| object.extent.contains(&address));
    let global = loader::behind_us(name);
    // The global scope comes first, but only as it stood when the caller was loaded. Objects up to
    // the loader itself came with the program, and so did every preload.
    let at_startup = position(loader::address_in_loader());
    global
        .filter(|&global| position(global) < position(caller).max(at_startup))
        .or_else(|| {
            objects[position(caller)?].look_up(name).filter(|&own| !is_ahead_of_us(own, name))
        })
        .or(global)
}

/// For a caller that is hidden by a tail call or a foreign-function library. A copy that some
/// object links is likelier to be meant than one that was only opened by name.
fn anywhere(name: &CStr) -> Option<usize> {
    let objects = Loaded::all();
    let found = objects.iter().filter_map(|object| {
        let real = object.look_up(name).filter(|&real| !is_ahead_of_us(real, name))?;
        Some((object.extent.contains(&real), real))
    });
    found.min_by_key(|&(is_its_own, _)| is_its_own).map(|(_, real)| real)
}

/// Another tool's wrapper that stands ahead of ours is what called us. Calling it back would loop.
fn is_ahead_of_us(address: usize, name: &CStr) -> bool {
    Symbol::named(name).is_some() && loader::global(name) == Some(address)
}

impl Origin {
    /// The function with this name that belongs to the same library as the real one.
    ///
    /// # Safety
    /// `F` is the type of a pointer to that function.
    pub(crate) unsafe fn sibling<F: Copy>(self, name: &CStr) -> Option<F> {
        // The real function may be another tool's wrapper, which need not link the library.
        let address = Loaded::containing(self.real)
            .and_then(|library| library.look_up(name))
            .or_else(|| visible_from(self.return_address, name))?;
        // SAFETY: the caller vouches for the type.
        Some(unsafe { std::mem::transmute_copy(&address) })
    }

    /// The address of one of the library's variables. The executable may have its own copy of it.
    pub(crate) fn variable(self, name: &CStr) -> Option<usize> {
        // SAFETY: an address is all that is asked for.
        unsafe { self.sibling(name) }.map(|own| loader::global(name).unwrap_or(own))
    }

    /// The file that the real function is in.
    pub(crate) fn library_path(self) -> String {
        Loaded::containing(self.real)
            .map(|object| object.name.to_string_lossy().into_owned())
            .unwrap_or_default()
    }
}
