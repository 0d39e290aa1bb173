//! The frame that every wrapper shares: bookkeeping, the real call, bookkeeping.

use std::any::Any;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};

use colltrace_recorder::{Caller, Comm, OpenCall, Recorder};
use colltrace_trace::ring::SplitsRef;
use colltrace_trace::{Call, SiteId};

use crate::binding::Origin;
use crate::process;
use crate::thread::Thread;

/// A call that has reached a wrapper. Each method calls the real function and returns its result.
pub(crate) struct Intercepted<'a> {
    pub(crate) origin: Origin,
    /// The real function with the job's arguments. Wrappers share their code through this pointer.
    pub(crate) real: &'a dyn Fn() -> c_int,
}

/// What a wrapper's bookkeeping works with.
#[derive(Clone, Copy)]
pub(crate) struct Context {
    pub(crate) recorder: &'static Recorder,
    pub(crate) thread: &'static Thread,
    pub(crate) origin: Origin,
}

/// How a C++ function ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Returned(c_int),
    Threw,
}

/// Rust cannot catch a C++ exception, but runs destructors as one passes.
struct AfterCall<F: FnOnce(Outcome)> {
    end: Option<F>,
    outcome: Outcome,
}

impl<F: FnOnce(Outcome)> Drop for AfterCall<F> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(end) = self.end.take() {
            end(self.outcome);
        }
    }
}

impl Intercepted<'_> {
    /// Runs `before` and, if that returns something, `after`, unless a library made the call itself.
    #[inline(always)]
    pub(crate) fn trace<S>(
        self,
        before: impl FnOnce(&Context) -> Option<S>,
        after: impl FnOnce(&Context, S, c_int),
    ) -> c_int {
        self.run(false, before, after)
    }

    /// Like [`Intercepted::trace`], for a call that matters even from a library's callback.
    pub(crate) fn trace_even_if_nested<S>(
        self,
        before: impl FnOnce(&Context) -> Option<S>,
        after: impl FnOnce(&Context, S, c_int),
    ) -> c_int {
        self.run(true, before, after)
    }

    /// Like [`Intercepted::trace`], for a C++ function: `after` runs also as an exception passes.
    #[inline(always)]
    pub(crate) fn trace_throwing<S>(
        self,
        before: impl FnOnce(&Context) -> Option<S>,
        after: impl FnOnce(&Context, S, Outcome),
    ) -> c_int {
        let thread = Thread::current();
        let inside = thread.go_inside();
        let Some(recorder) = (!inside.is_nested).then(process::recorder).flatten() else {
            return (self.real)();
        };
        let context = Context { recorder, thread, origin: self.origin };
        let begun = harmlessly(thread, || before(&context));
        let end = |outcome| {
            harmlessly(thread, || begun.map(|begun| after(&context, begun, outcome)));
        };
        let mut after_call = AfterCall { end: Some(end), outcome: Outcome::Threw };
        let result = (self.real)();
        after_call.outcome = Outcome::Returned(result);
        result
    }

    /// Takes note of a library's own step. It starts no recorder, and hides no call that the step makes.
    #[inline(always)]
    pub(crate) fn observe(self, before: impl FnOnce(&Context) -> Option<()>) -> c_int {
        if let Some(recorder) = process::recording() {
            let thread = Thread::current();
            harmlessly(thread, || before(&Context { recorder, thread, origin: self.origin }));
        }
        (self.real)()
    }

    /// The same call, for a function that runs the job's own callbacks, whose calls count as the job's.
    pub(crate) fn with_callbacks(self, trace: impl FnOnce(Intercepted<'_>) -> c_int) -> c_int {
        let thread = Thread::current();
        let is_nested = thread.is_inside();
        let real = || {
            let _outside = (!is_nested).then(|| thread.go_outside());
            (self.real)()
        };
        trace(Intercepted { origin: self.origin, real: &real })
    }

    /// For a call that is worth recording, or starting the recorder for, only by what it returns.
    #[inline(always)]
    pub(crate) fn trace_result<S>(
        self,
        judge: impl FnOnce(c_int) -> Option<S>,
        after: impl FnOnce(&Context, S),
    ) -> c_int {
        let thread = Thread::current();
        let inside = thread.go_inside();
        let result = (self.real)();
        if !inside.is_nested {
            harmlessly(thread, || {
                let finding = judge(result)?;
                after(
                    &Context { recorder: process::recorder()?, thread, origin: self.origin },
                    finding,
                );
                Some(())
            });
        }
        result
    }

    // Left to itself the compiler keeps the closures apart, and passing their captures through
    // memory then costs as much as the recording.
    #[inline(always)]
    fn run<S>(
        self,
        even_if_nested: bool,
        before: impl FnOnce(&Context) -> Option<S>,
        after: impl FnOnce(&Context, S, c_int),
    ) -> c_int {
        let thread = Thread::current();
        let inside = thread.go_inside();
        let may_record = even_if_nested || !inside.is_nested;
        let Some(recorder) = may_record.then(process::recorder).flatten() else {
            return (self.real)();
        };
        let context = Context { recorder, thread, origin: self.origin };
        let begun = harmlessly(
            thread,
            #[inline(always)]
            || {
                #[cfg(feature = "planted-panic")]
                planted_panic();
                before(&context)
            },
        );
        let result = (self.real)();
        harmlessly(
            thread,
            #[inline(always)]
            || {
                after(&context, begun?, result);
                Some(())
            },
        );
        result
    }
}

/// Runs our own code so that neither a panic nor a changed `errno` reaches the job.
#[inline(always)]
pub(crate) fn harmlessly<T>(thread: &Thread, work: impl FnOnce() -> Option<T>) -> Option<T> {
    let _errno = thread.keep_errno();
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(discard)
}

#[cold]
fn discard<T>(_panic: Box<dyn Any + Send>) -> Option<T> {
    None
}

impl Context {
    #[inline(always)]
    pub(crate) fn site(&self) -> SiteId {
        self.recorder.site(self.origin.return_address)
    }

    #[inline(always)]
    pub(crate) fn caller(&self, batch: u32) -> Caller {
        Caller { site: self.site(), thread: self.thread.id(), batch, at: None }
    }

    /// Records the entry of a call that is in no batch and has no splits.
    pub(crate) fn enter(&self, comm: Option<Comm>, call: &Call) -> OpenCall {
        self.enter_with(0, comm, call, SplitsRef::default())
    }

    /// One shared copy of the hot path, for the many wrappers.
    #[inline(never)]
    pub(crate) fn enter_with(
        &self,
        batch: u32,
        comm: Option<Comm>,
        call: &Call,
        splits: SplitsRef,
    ) -> OpenCall {
        self.recorder.enter(self.caller(batch), comm, call, splits)
    }
}

#[cfg(feature = "planted-panic")]
fn planted_panic() {
    use std::sync::atomic::{AtomicU64, Ordering};
    static CALLS: AtomicU64 = AtomicU64::new(1);
    let call = CALLS.fetch_add(1, Ordering::Relaxed).to_string();
    assert!(std::env::var("COLLTRACE_PLANTED_PANIC") != Ok(call), "planted by a test");
}
