//! Making communicators, and giving each an identity from what its members already share.

use std::ffi::{CStr, c_char, c_int};
use std::io::IoSliceMut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use colltrace_recorder::{Comm, OpenCall};
use colltrace_trace::{Call, CommFlags, CommState, Communicator, Library, Op, State, hash};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use parking_lot::Mutex;

use super::{MISSING, SUCCESS, UniqueId, end, is_error, state_after};
use crate::binding::wrap;
use crate::intercept::{Context, Intercepted};
use crate::{Opaque, array};

const NO_COLOUR: c_int = -1;
const MAX_UNCLAIMED: usize = 64;

/// Non-blocking creations, whose handles appear some time after their calls return.
static UNCLAIMED: Mutex<Vec<Creation>> = Mutex::new(Vec::new());
static HAS_UNCLAIMED: AtomicBool = AtomicBool::new(false);

/// A communicator on its way.
pub(super) struct Creation {
    /// Where the library puts the handle.
    out: usize,
    plan: Plan,
}

enum Plan {
    /// Its rank and size were known on entry, so a hang in its creation is on record.
    Recorded(Comm),
    /// Its rank and size have to be asked once it exists.
    ToAsk(Communicator),
    /// This rank gets no communicator, or none that can be recorded.
    Nothing,
}

/// The start of `ncclConfig_t`.
#[repr(C)]
struct Config {
    size: usize,
    magic: u32,
    other_fields: [u32; 9],
    name: *const c_char,
}

wrap! {
    fn ncclCommInitRank(out: *mut Opaque, size: c_int, id: UniqueId, rank: c_int)
        |call| trace(call, out, |context| from_id(context, Some(&id), rank, size, String::new()));
    fn ncclCommInitRankConfig(out: *mut Opaque, size: c_int, id: UniqueId, rank: c_int, config: *const Config)
        |call| trace(call, out, |context| from_id(context, Some(&id), rank, size, name_in(config)));
    fn ncclCommInitRankScalable(
        out: *mut Opaque, size: c_int, rank: c_int, id_count: c_int, ids: *const UniqueId, config: *const Config,
    ) |call| trace(call, out, |context| {
        from_id(context, if id_count > 0 { ids.as_ref() } else { None }, rank, size, name_in(config))
    });
    fn ncclCommSplit(parent: Opaque, colour: c_int, key: c_int, out: *mut Opaque, config: *const Config)
        |call| trace(call, out, |context| split(context, parent, colour, name_in(config)));
    fn ncclCommShrink(
        parent: Opaque, excluded: *const c_int, count: c_int, out: *mut Opaque, config: *const Config, flags: c_int,
    ) |call| trace(call, out, |context| shrink(context, parent, array(excluded, count), name_in(config)));
    fn ncclCommGrow(parent: Opaque, size: c_int, id: Opaque, rank: c_int, out: *mut Opaque, config: *const Config)
        |call| trace(call, out, |context| grow(context, parent, name_in(config)));
    fn ncclCommInitAll(out: *mut Opaque, size: c_int, devices: *const c_int) |call| call.trace(
        |context| Some(context.enter(None, &Call { count: size as u64, ..Call::new(Op::CommInit) })),
        |context, call, result| {
            end(call, result, State::Finished);
            if result == SUCCESS {
                add_all(context, array(out, size), array(devices, size));
            }
        },
    );
}

/// The communicator behind a handle that the job is using, and so must be ready.
#[inline(always)]
pub(super) fn communicator(context: &Context, handle: Opaque) -> Option<Comm> {
    context.recorder.communicator(handle).or_else(|| claim(context, handle))
}

/// # Safety
/// `out` is null, or valid until the call, or the group that it joins, has ended.
unsafe fn trace(
    intercepted: Intercepted<'_>,
    out: *mut Opaque,
    enter: impl FnOnce(&Context) -> (OpenCall, Plan),
) -> c_int {
    intercepted.trace(
        |context| Some(enter(context)),
        |context, (call, plan), result| {
            let creation = Creation { out: out as usize, plan };
            if context.thread.group.takes(result) {
                context.thread.group.add(call, Some(Box::new(creation)));
            } else {
                end(call, result, State::Finished);
                // SAFETY: the call has only just returned.
                unsafe { creation.settle(context, state_after(result, State::Finished)) };
            }
        },
    )
}

fn from_id(
    context: &Context,
    id: Option<&UniqueId>,
    rank: c_int,
    size: c_int,
    name: String,
) -> (OpenCall, Plan) {
    let comm = id.filter(|_| (0..size).contains(&rank)).and_then(|id| {
        let recipe = hash::mix(hash::of_bytes(&id.0), size as u64);
        // With this variable every communicator of every run has the same id.
        let (identity, flags) =
            if std::env::var_os("NCCL_COMM_ID").is_some_and(|address| !address.is_empty()) {
                numbered(context, recipe, rank as u32, CommFlags::empty())
            } else {
                (recipe, CommFlags::UNIQUE)
            };
        let (rank, size) = (rank as u32, size as u32);
        context.recorder.add_communicator(&Communicator {
            identity,
            flags,
            rank,
            size,
            ..template(context, None, name)
        })
    });
    recorded(context, Op::CommInit, comm)
}

fn split(context: &Context, parent: Opaque, colour: c_int, name: String) -> (OpenCall, Plan) {
    let parent = communicator(context, parent);
    let mut new = template(context, parent, name);
    let call = enter(context, parent, &Call { tag: colour, ..Call::new(Op::CommSplit) });
    if let Some(parent) = parent {
        new.identity = hash::of_words([parent.identity(), parent.progress().0, colour as u64]);
    }
    (call, if colour == NO_COLOUR { Plan::Nothing } else { Plan::ToAsk(new) })
}

/// The excluded ranks make no call, so this is no collective of the parent.
fn shrink(context: &Context, parent: Opaque, excluded: &[c_int], name: String) -> (OpenCall, Plan) {
    let mut excluded = excluded.to_vec();
    excluded.sort_unstable();
    excluded.dedup();
    let comm = communicator(context, parent).and_then(|parent| {
        let (old_rank, old_size) = parent.membership();
        let rank =
            old_rank.checked_sub(excluded.binary_search(&(old_rank as c_int)).err()? as u32)?;
        let size = old_size.checked_sub(excluded.len() as u32).filter(|&size| rank < size)?;
        let recipe =
            excluded.iter().fold(parent.identity(), |state, &rank| hash::mix(state, rank as u64));
        let new = template(context, Some(parent), name);
        let (identity, flags) = numbered(context, recipe, old_rank, new.flags);
        context.recorder.add_communicator(&Communicator { identity, flags, rank, size, ..new })
    });
    recorded(context, Op::CommShrink, comm)
}

/// No argument is common to the old and the new ranks, so there is no identity to share.
fn grow(context: &Context, parent: Opaque, name: String) -> (OpenCall, Plan) {
    let new = Communicator {
        flags: CommFlags::UNSHARED,
        ..template(context, communicator(context, parent), name)
    };
    (enter(context, None, &Call::new(Op::CommGrow)), Plan::ToAsk(new))
}

fn add_all(context: &Context, handles: &[Opaque], devices: &[c_int]) {
    let identity = hash::of_words([context.thread.id().into(), context.recorder.now()]);
    let size = handles.len() as u32;
    let all = Communicator {
        identity,
        flags: CommFlags::UNIQUE,
        size,
        ..template(context, None, String::new())
    };
    for (rank, &handle) in (0..).zip(handles) {
        let device = Some(devices.get(rank as usize).map_or(rank, |&device| device as u32));
        context.recorder.bind(
            handle,
            context.recorder.add_communicator(&Communicator { rank, device, ..all.clone() }),
        );
    }
}

/// An identity for the next communicator that `member` makes from `recipe`.
fn numbered(context: &Context, recipe: u64, member: u32, flags: CommFlags) -> (u64, CommFlags) {
    match context.recorder.count_use_of(hash::mix(recipe, member.into())) {
        Some(uses) => (hash::mix(recipe, uses), flags),
        None => (0, CommFlags::UNSHARED),
    }
}

/// What a new communicator has from its library and its parent.
fn template(context: &Context, parent: Option<Comm>, name: String) -> Communicator {
    let inherited = CommFlags::UNIQUE | CommFlags::UNSHARED;
    Communicator {
        name,
        parent: parent.map_or(0, Comm::serial),
        library: parent.map_or_else(|| add_library(context), Comm::library),
        device: parent.and_then(Comm::device),
        flags: parent.map_or(CommFlags::UNSHARED, |parent| parent.flags() & inherited),
        ..Communicator::default()
    }
}

fn recorded(context: &Context, op: Op, comm: Option<Comm>) -> (OpenCall, Plan) {
    (enter(context, comm, &Call::new(op)), comm.map_or(Plan::Nothing, Plan::Recorded))
}

fn enter(context: &Context, comm: Option<Comm>, call: &Call) -> OpenCall {
    context.enter_with(context.thread.group.batch(), comm, call, Default::default())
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
        let handle = match self.out {
            0 => 0,
            // SAFETY: the caller vouches for it. One of NCCL's threads may be about to write it.
            out => unsafe { (out as *const Opaque).read_volatile() },
        };
        match self.plan {
            Plan::Nothing => {}
            Plan::Recorded(comm) if handle != 0 && !is_ready => {
                context.recorder.bind(handle, Some(comm))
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
        let ask = |name| ask_about(context, handle, name);
        let comm = match self.plan {
            Plan::Recorded(comm) => Some(comm),
            Plan::ToAsk(new) => {
                ask(c"ncclCommUserRank").zip(ask(c"ncclCommCount")).and_then(|(rank, size)| {
                    context.recorder.add_communicator(&Communicator { rank, size, ..new })
                })
            }
            Plan::Nothing => None,
        };
        if let Some(comm) = comm.filter(|comm| comm.device().is_none()) {
            comm.set_device(ask(c"ncclCommCuDevice"));
        }
        context.recorder.bind(handle, comm);
        comm
    }
}

/// Looks for the non-blocking creation that has produced `handle`.
#[cold]
fn claim(context: &Context, handle: Opaque) -> Option<Comm> {
    if handle == 0 || !HAS_UNCLAIMED.load(Relaxed) {
        return None;
    }
    let creation = {
        let mut unclaimed = UNCLAIMED.lock();
        let mut producers =
            (0..unclaimed.len()).filter(|&at| read_if_mapped(unclaimed[at].out) == Some(handle));
        // Two creations that wrote to one variable cannot be told apart.
        let only = producers.next().filter(|_| producers.next().is_none())?;
        HAS_UNCLAIMED.store(unclaimed.len() > 1, Relaxed);
        unclaimed.remove(only)
    };
    creation.adopt(context, handle)
}

/// The job may have freed the variable by now, so the kernel does the reading.
fn read_if_mapped(address: usize) -> Option<Opaque> {
    let mut bytes = [0; size_of::<Opaque>()];
    let source = RemoteIoVec { base: address, len: bytes.len() };
    process_vm_readv(nix::unistd::getpid(), &mut [IoSliceMut::new(&mut bytes)], &[source]).ok()?;
    Some(Opaque::from_ne_bytes(bytes))
}

fn ask_about(context: &Context, handle: Opaque, query: &CStr) -> Option<u32> {
    let mut answer = -1;
    // SAFETY: each query takes a ready communicator and an `int` to fill.
    let result = unsafe {
        context.origin.sibling::<unsafe extern "C" fn(Opaque, &mut c_int) -> c_int>(query)?(
            handle,
            &mut answer,
        )
    };
    answer.try_into().ok().filter(|_| !is_error(result))
}

fn add_library(context: &Context) -> u8 {
    let mut code = 0;
    // SAFETY: it takes an `int` to fill.
    unsafe {
        context
            .origin
            .sibling::<unsafe extern "C" fn(&mut c_int) -> c_int>(c"ncclGetVersion")
            .map(|get| get(&mut code))
    };
    let major_unit = if code < 10_000 { 1000 } else { 10_000 };
    let version = format!("{}.{}.{}", code / major_unit, code % major_unit / 100, code % 100);
    context.recorder.add_library(Library {
        name: "NCCL".into(),
        version,
        path: context.origin.library_path(),
    })
}

/// # Safety
/// `config` is null or points to an `ncclConfig_t` of any release.
unsafe fn name_in(config: *const Config) -> String {
    const MAGIC: u32 = 0xcafe_beef;
    // SAFETY: every release starts with the size and the magic, and the size covers the name.
    unsafe {
        let has_name =
            !config.is_null() && (*config).magic == MAGIC && (*config).size >= size_of::<Config>();
        let name = if has_name { (*config).name } else { std::ptr::null() };
        if name.is_null() {
            String::new()
        } else {
            CStr::from_ptr(name).to_string_lossy().into_owned()
        }
    }
}
