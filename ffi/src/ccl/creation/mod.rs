//! Making communicators, and tying each to the handle that the library gives it.

pub(crate) mod identity;

use std::ffi::{CStr, c_int};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use colltrace_recorder::markers::ErrorQuery;
use colltrace_recorder::{Comm, OpenCall, word_if_mapped};
use colltrace_trace::{Call, CommState, Communicator, Op, State};
use identity::Maker;
use parking_lot::Mutex;

use super::SUCCESS;
use super::group::Role;
use super::library::{Library, ask};
use super::vendor::{Family, Query};
use crate::intercept::{Context, Intercepted};
use crate::thread::Thread;
use crate::{Opaque, array};

const MAX_UNCLAIMED: usize = 64;

/// Non-blocking creations, whose handles appear some time after their calls return.
static UNCLAIMED: Mutex<Vec<Creation>> = Mutex::new(Vec::new());
static HAS_UNCLAIMED: AtomicBool = AtomicBool::new(false);

/// A communicator on its way.
pub(super) struct Creation {
    library: &'static Library,
    /// Where the library puts the handle.
    out: usize,
    plan: Plan,
}

pub(crate) enum Plan {
    /// Its rank and size were known on entry, so a hang in its creation is on record.
    Recorded(Comm),
    /// Its rank and size have to be asked once it exists. Until then, its size is the most it can be.
    ToAsk(Communicator),
    /// This rank gets no communicator, or none that can be recorded.
    Nothing,
}

/// The communicator behind a handle that the job is using, and so must be ready.
#[inline(always)]
pub(super) fn communicator(
    context: &Context,
    library: &'static Library,
    handle: Opaque,
) -> Option<Comm> {
    context.recorder.communicator(handle).or_else(|| find_unknown(context, library, handle))
}

/// Traces a call that makes one communicator.
///
/// # Safety
/// `out` is null, or valid until the call, or the group that it joins, has ended.
pub(crate) unsafe fn trace(
    intercepted: Intercepted<'_>,
    family: &'static Family,
    out: *mut Opaque,
    enter: &dyn Fn(&Maker<'_>) -> (OpenCall, Plan),
) -> c_int {
    // SAFETY: the caller vouches for it.
    unsafe { trace_several(intercepted, family, out, 1, &|maker, _| enter(maker)) }
}

/// Traces a call that makes `count` communicators, as one call for each.
///
/// # Safety
/// As for [`trace`], with room for that many handles.
pub(crate) unsafe fn trace_several(
    intercepted: Intercepted<'_>,
    family: &'static Family,
    out: *mut Opaque,
    count: usize,
    enter: &dyn Fn(&Maker<'_>, usize) -> (OpenCall, Plan),
) -> c_int {
    intercepted.trace(
        |context| {
            let maker = Maker { context, library: Library::of(family, context.origin) };
            Some((maker.library, (0..count).map(|at| enter(&maker, at)).collect::<Vec<_>>()))
        },
        |context, (library, calls), result| {
            for (at, (call, plan)) in calls.into_iter().enumerate() {
                let out = if out.is_null() { 0 } else { out.wrapping_add(at) as usize };
                let (creation, numbers) = (Creation { library, out, plan }, &library.numbers);
                if context.thread.group.batch() != 0 && !numbers.is_error(result) {
                    context.thread.group.add(call, Role::Creation(Box::new(creation)));
                } else {
                    numbers.end(call, result);
                    // SAFETY: the call has only just returned.
                    unsafe {
                        creation.settle(context, numbers.state_after(result, State::Finished))
                    };
                }
            }
        },
    )
}

/// Traces a call that makes all ranks of a communicator in this process.
///
/// # Safety
/// Each array is null or has `size` items.
pub(crate) unsafe fn trace_all_ranks(
    intercepted: Intercepted<'_>,
    family: &'static Family,
    out: *mut Opaque,
    size: i64,
    devices: *const c_int,
) -> c_int {
    intercepted.trace(
        |context| {
            Some(context.enter(None, &Call { count: size as u64, ..Call::new(Op::CommInit) }))
        },
        |context, call, result| {
            let maker = Maker { context, library: Library::of(family, context.origin) };
            maker.library.numbers.end(call, result);
            // SAFETY: the caller vouches for both.
            let (handles, devices) = unsafe { (array(out, size), array(devices, size)) };
            let all = maker.within_process(handles.len() as u32);
            for (rank, &handle) in (0..).zip(handles).filter(|_| result == SUCCESS) {
                let device = Some(devices.get(rank as usize).map_or(rank, |&device| device as u32));
                let new = Communicator { rank, device, ..all.clone() };
                bind(context, maker.library, handle, context.recorder.add_communicator(&new));
            }
        },
    )
}

impl Creation {
    /// Ties the communicator to its handle, now that its call is in `state`.
    ///
    /// # Safety
    /// The place of the handle is null or still valid.
    pub(super) unsafe fn settle(self, context: &Context, state: State) {
        let is_ready = state == State::Finished;
        if !is_ready && state != State::Queued {
            if let Plan::Recorded(comm) = self.plan {
                context.recorder.end_communicator(comm, CommState::Failed);
            }
            return;
        }
        if matches!(self.plan, Plan::Nothing) {
            return;
        }
        let handle = match self.out {
            0 => 0,
            // SAFETY: the caller vouches for it. One of the library's threads may be about to write it.
            out => unsafe { (out as *const Opaque).read_volatile() },
        };
        match self.plan {
            Plan::Recorded(comm) if handle != 0 && !is_ready => {
                bind(context, self.library, handle, Some(comm))
            }
            _ if handle != 0 && is_ready => drop(self.adopt(context, handle)),
            _ => {
                let mut unclaimed = UNCLAIMED.lock();
                let excess = unclaimed.len().saturating_sub(MAX_UNCLAIMED - 1);
                unclaimed.drain(..excess);
                unclaimed.push(self);
                HAS_UNCLAIMED.store(true, Relaxed);
            }
        }
    }

    /// The communicator must be ready: NCCL logs a warning if it is asked anything before.
    fn adopt(self, context: &Context, handle: Opaque) -> Option<Comm> {
        let (queries, ask) = (self.library.vendor.queries, |name| ask(context, handle, name));
        let comm = match self.plan {
            // The size of a rank table's communicator was only counted from the text.
            Plan::Recorded(comm) => Some(comm).inspect(|comm| {
                let asked = queries.name.and_then(|_| ask(queries.size));
                asked.inspect(|&size| comm.set_membership(comm.membership().0, size));
            }),
            // Some libraries answer with memory that they never set.
            Plan::ToAsk(new) => ask(queries.rank)
                .zip(ask(queries.size))
                .filter(|&(rank, size)| rank < size && size <= new.size)
                .and_then(|(rank, size)| {
                    context.recorder.add_communicator(&Communicator { rank, size, ..new })
                }),
            Plan::Nothing => None,
        };
        if let Some(comm) = comm.filter(|comm| comm.device().is_none()) {
            comm.set_device(ask(queries.device));
        }
        bind(context, self.library, handle, comm);
        comm
    }
}

fn bind(context: &Context, library: &'static Library, handle: Opaque, comm: Option<Comm>) {
    // The poller must stop asking about one that had this handle, and was freed out of our sight.
    context.recorder.communicator(handle).inspect(|&stale| context.recorder.unwatch(stale));
    context.recorder.bind(handle, comm);
    if let Some(comm) = comm.filter(|_| context.recorder.has_markers()) {
        context.recorder.watch(comm, error_query(context, library, handle));
    }
}

fn error_query(context: &Context, library: &'static Library, handle: Opaque) -> Option<ErrorQuery> {
    // SAFETY: it has the type of every query.
    let query: Query = unsafe { context.origin.sibling(library.vendor.queries.async_error?)? };
    Some(Arc::new(move || {
        let (_inside, mut state) = (Thread::current().go_inside(), SUCCESS);
        // SAFETY: the recorder stops asking before the job frees the communicator.
        let result = unsafe { query(handle, &mut state) };
        (result == SUCCESS && library.numbers.is_error(state)).then_some(state)
    }))
}

#[cold]
fn find_unknown(context: &Context, library: &'static Library, handle: Opaque) -> Option<Comm> {
    let creation =
        (handle != 0).then(|| claim(handle).or_else(|| by_name(context, library, handle)));
    creation??.adopt(context, handle)
}

/// The non-blocking creation that has produced `handle`.
fn claim(handle: Opaque) -> Option<Creation> {
    let mut unclaimed = HAS_UNCLAIMED.load(Relaxed).then(|| UNCLAIMED.lock())?;
    // The job may have freed the variables by now.
    let mut producers =
        (0..unclaimed.len()).filter(|&at| word_if_mapped(unclaimed[at].out) == Some(handle));
    // Two creations that wrote to one variable cannot be told apart.
    let only = producers.next().filter(|_| producers.next().is_none())?;
    HAS_UNCLAIMED.store(unclaimed.len() > 1, Relaxed);
    Some(unclaimed.remove(only))
}

/// Stands for a creation that we missed, where the library names its communicators.
fn by_name(context: &Context, library: &'static Library, handle: Opaque) -> Option<Creation> {
    type NameQuery = unsafe extern "C" fn(Opaque, &mut [u8; 256]) -> c_int;
    let mut name = [0; _];
    // SAFETY: the job is about to use the handle, and the name has twice the room that it needs.
    let result = unsafe {
        context.origin.sibling::<NameQuery>(library.vendor.queries.name?)?(handle, &mut name)
    };
    let name = CStr::from_bytes_until_nul(&name).ok().filter(|_| result == SUCCESS)?;
    let plan = Maker { context, library }.named(name.to_string_lossy().into_owned());
    Some(Creation { library, out: 0, plan })
}
