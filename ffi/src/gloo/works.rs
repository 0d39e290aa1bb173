//! Following a collective from the job's thread to the worker thread that ends it.
//!
//! PyTorch queues one *work* for most collectives, and several for some. A collective stays entered
//! until the last has ended, since a job may wait for it through a future, which we cannot see.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use colltrace_recorder::OpenCall;
use colltrace_trace::{Call, CallFlags, Op, State};
use parking_lot::Mutex;

use super::errors::{self, Exception};
use super::messages::Message;
use super::torch::Torch;
use super::{MISSING, THROWN};
use crate::Opaque;
use crate::binding::wrap;
use crate::intercept::{Context, Outcome};

/// The unfinished calls, by the address of their work. No lock is held across a call to PyTorch.
#[derive(Default)]
pub(super) struct Works {
    collectives: Mutex<BTreeMap<Opaque, Arc<Collective>>>,
    pub(super) messages: Mutex<BTreeMap<Opaque, Message>>,
}

/// It is shared by its works and the method that makes them, and finishes with the last of them.
struct Collective(Mutex<Option<OpenCall>>);

/// The collective whose method a thread is in.
struct Issue {
    collective: Arc<Collective>,
    has_work: bool,
}

thread_local! {
    /// It has no destructor, for the reason that [`Thread`](crate::thread::Thread) has none.
    static ISSUE: ManuallyDrop<Cell<Option<Issue>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

impl Collective {
    fn new(call: OpenCall) -> Arc<Collective> {
        Arc::new(Collective(Mutex::new(Some(call))))
    }

    fn end(&self, state: State, result: i32) {
        if let Some(call) = self.0.lock().take() {
            call.end(state, result);
        }
    }
}

impl Drop for Collective {
    fn drop(&mut self) {
        if let Some(call) = self.0.get_mut().take() {
            call.end(State::Finished, 0);
        }
    }
}

/// Ties to `call` the works that this thread queues, until [`end_issue`].
pub(super) fn begin_issue(call: OpenCall) {
    ISSUE.with(|issue| {
        issue.set(Some(Issue { collective: Collective::new(call), has_work: false }))
    });
}

pub(super) fn end_issue(outcome: Outcome) {
    let Some(Issue { collective, has_work }) = ISSUE.with(|issue| issue.take()) else { return };
    match (outcome, has_work) {
        (Outcome::Returned(_), true) => {}
        (Outcome::Returned(_), false) => collective.end(State::Queued, 0),
        (Outcome::Threw, true) => collective.end(State::Failed, THROWN),
        (Outcome::Threw, false) => collective.end(State::Withdrawn, THROWN),
    }
}

fn enqueue(context: &Context, group: Opaque, work: Opaque) -> Option<()> {
    let torch = Torch::known(context).filter(|torch| torch.shows_completion)?;
    let collective = ISSUE.with(|issue| {
        let collective = issue.take()?.collective;
        issue.set(Some(Issue { collective: collective.clone(), has_work: true }));
        Some(collective)
    });
    // A method that we do not know still takes its turn on the group.
    let collective = collective.unwrap_or_else(|| {
        let call = Call::new(Op::SomeCollective).flagged(CallFlags::OP_ONLY);
        Collective::new(context.enter(context.recorder.communicator(group), &call))
    });
    torch.works.collectives.lock().insert(work, collective);
    Some(())
}

fn take(context: &Context, work: Opaque) -> Option<Arc<Collective>> {
    Torch::known(context)?.works.collectives.lock().remove(&work)
}

/// # Safety
/// `error` is alive.
unsafe fn fail(context: &Context, work: Opaque, error: &Exception) -> Option<()> {
    let call = take(context, work)?.0.lock().take()?;
    let reader = Torch::known(context)?.errors.as_ref();
    // SAFETY: the caller vouches for it.
    errors::fail(call, reader.map(|reader| unsafe { reader.cause(error) }));
    Some(())
}

/// The address is about to be free for another work.
fn forget(context: &Context, work: Opaque) -> Option<()> {
    Torch::known(context)?.works.messages.lock().remove(&work);
    take(context, work).map(|collective| collective.end(State::Untracked, 0))
}

// A work is ended before PyTorch wakes the job, or runs its callbacks, which may make the next call.
wrap! {
    fn _ZN4c10d16ProcessGroupGloo7enqueueEN3c1013intrusive_ptrINS0_9AsyncWorkENS1_6detail34intrusive_target_default_null_typeIS3_EEEE(group: Opaque, work: *const Opaque)
        |call| call.observe(|context| enqueue(context, group, *work));
    fn _ZN4c10d16ProcessGroupGloo9AsyncWork14finishWorkGlooEv(work: Opaque)
        |call| call.observe(|context| take(context, work).map(drop));
    fn _ZN4c10d16ProcessGroupGloo9AsyncWork19finishWorkGlooErrorERKNSt15__exception_ptr13exception_ptrE(work: Opaque, error: *const Exception)
        |call| call.observe(|context| fail(context, work, &*error));
    fn _ZN4c10d16ProcessGroupGloo9AsyncWork19finishWorkGlooErrorENSt15__exception_ptr13exception_ptrE(work: Opaque, error: *const Exception)
        |call| call.observe(|context| fail(context, work, &*error));
    fn _ZN4c10d4WorkD2Ev(work: Opaque) |call| call.observe(|context| forget(context, work));
}
