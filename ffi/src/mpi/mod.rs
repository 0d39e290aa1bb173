//! MPI, for Open MPI and for MPICH and the libraries that share its binary interface.
//!
//! The two differ in the size of a handle and in every constant. Both pass a handle in one register
//! or stack slot, so one set of wrappers serves them, and [`abi`] holds the differences.

mod abi;
mod collectives;
mod communicators;
mod describe;
mod errors;
mod files_and_windows;
mod fortran;
mod lifetime;
mod messages;
mod queries;
mod requests;
mod untraced;
mod waits;

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use colltrace_recorder::{Comm, OpenCall, Recorder, warn};
use colltrace_trace::State;

use crate::intercept::{Context, Intercepted};
use abi::{Abi, Handle};
use queries::Queries;
use requests::{Request, Requests};

const SUCCESS: c_int = 0;

/// What a wrapper returns when no library stands behind it: an internal or "other" error.
const MISSING: c_int = 16;

static MPI: OnceLock<Option<Mpi>> = OnceLock::new();

/// The process's MPI library.
struct Mpi {
    recorder: &'static Recorder,
    abi: Abi,
    queries: Queries,
    library: u8,
    requests: Requests,
    has_one_sided_calls: AtomicBool,
    /// Its words for each error class, from 1. They are asked for early, since asking may fail after an error.
    error_texts: OnceLock<Vec<String>>,
}

impl Mpi {
    #[inline]
    fn of(context: &Context) -> Option<&'static Mpi> {
        let mpi = MPI.get_or_init(|| Mpi::recognize(context)).as_ref();
        // In a forked child, the requests are the parent's. After an unload, the addresses are stale.
        mpi.filter(|mpi| {
            std::ptr::eq(mpi.recorder, context.recorder) && LOADED_AT.load(Relaxed) != 0
        })
    }

    #[cold]
    fn recognize(context: &Context) -> Option<Mpi> {
        let Some((abi, queries)) = Abi::of(context.origin).zip(Queries::of(context.origin)) else {
            let path = context.origin.library_path();
            warn(format_args!(
                "{path} has the interface of neither Open MPI nor MPICH; its calls are not recorded"
            ));
            return None;
        };
        LOADED_AT.store(queries.address(), Relaxed);
        let library =
            context.recorder.metadata.add_library(queries.describe_library(context.origin));
        Some(Mpi {
            recorder: context.recorder,
            abi,
            queries,
            library,
            requests: Requests::new(),
            has_one_sided_calls: AtomicBool::new(false),
            error_texts: OnceLock::new(),
        })
    }

    /// An unknown handle may be an invalid one, so the library is never asked about it.
    #[inline]
    fn communicator(&self, handle: Handle) -> Option<Comm> {
        self.recorder.communicators.find(self.abi.key(handle))
    }

    #[inline]
    fn end(&self, call: OpenCall, result: c_int) {
        call.end(self.state_after(result), result);
    }

    #[inline]
    fn state_after(&self, result: c_int) -> State {
        match result {
            SUCCESS => State::Finished,
            _ => self
                .note_error(result)
                .map_or(State::Failed, |class| self.abi.constants.state_after(class)),
        }
    }

    /// Notes the library's words for a result that it has returned. Returns its class.
    #[cold]
    fn note_error(&self, result: c_int) -> Option<c_int> {
        self.queries
            .error_class(result)
            .inspect(|&class| _ = self.note_error_of_class(result, class))
    }

    fn note_error_of_class(&self, result: c_int, class: c_int) -> Option<()> {
        let text = self.error_texts.get()?.get(usize::try_from(class).ok()?.checked_sub(1)?)?;
        self.recorder.metadata.note_error(result, || Some(text.clone()));
        Some(())
    }

    /// Follows a call that has returned a request, until a wait or test ends it.
    ///
    /// # Safety
    /// If `result` is a success, `handle` points to the new request.
    #[inline]
    unsafe fn follow(&self, mut request: Request, handle: *const Handle, result: c_int) {
        if result == SUCCESS {
            request.post();
            // SAFETY: the caller vouches for it.
            self.requests.add(unsafe { self.abi.key_at(handle, 0) }, request);
        } else {
            request.end(self.state_after(result), result);
        }
    }
}

/// Traces a call, unless the library is one that we do not know.
#[inline(always)]
fn trace<S>(
    intercepted: Intercepted<'_>,
    before: impl FnOnce(&Context, &'static Mpi) -> Option<S>,
    after: impl FnOnce(&Context, &'static Mpi, S, c_int),
) -> c_int {
    intercepted.trace(
        |context| Mpi::of(context).and_then(|mpi| Some((mpi, before(context, mpi)?))),
        |context, (mpi, state), result| after(context, mpi, state, result),
    )
}

/// Wraps a function and its twin from MPI 4, in which `Count` has 64 bits.
macro_rules! wrap_both_widths {
    ($(fn $name:ident, $large:ident $parameters:tt |$call:ident| $body:expr;)*) => {$(
        const _: () = {
            type Count = std::ffi::c_int;
            $crate::mpi::fortran::wrap! { fn $name $parameters |$call| $body; }
        };
        const _: () = {
            type Count = i64;
            $crate::mpi::fortran::wrap! { fn $large $parameters |$call| $body; }
        };
    )*};
}
use wrap_both_widths;

/// An address in the library that we have state about, until that library is unloaded.
static LOADED_AT: AtomicUsize = AtomicUsize::new(0);

/// Forgets the library if it has been unloaded.
pub(crate) fn retain(is_loaded: impl Fn(usize) -> bool) {
    fortran::retain(&is_loaded);
    if !is_loaded(LOADED_AT.load(Relaxed)) {
        LOADED_AT.store(0, Relaxed);
    }
}
