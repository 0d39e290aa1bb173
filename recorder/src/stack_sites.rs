//! Call sites with whole stacks. A stack is described in the ring once, and known by a hash after that.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use colltrace_trace::{KeyTable, SiteId, hash};

use crate::native_stack::Unwinder;
use crate::python::{Interpreter, OwnStack, PythonFrame};
use crate::{Recorder, sites};

/// About twice what the ring has room to describe.
const CAPACITY: usize = 16 << 10;

/// Stacks that are remembered by their addresses. One that has lost its place is found again by its content.
const RECENT: usize = 1 << 10;
/// The bits of a recent entry that hold the site. The others are its key's.
const RECENT_SITE: u64 = 0xffff;

pub(crate) struct StackSites {
    python: Option<Interpreter>,
    unwinder: Option<Unwinder>,
    recent: Box<[AtomicU64; RECENT]>,
    keys: Box<[AtomicU64; CAPACITY]>,
    /// 0 for a moment after a key is added.
    ids: Box<[AtomicU32; CAPACITY]>,
    is_full: AtomicBool,
}

impl StackSites {
    /// `None` if there are no stacks to record.
    pub(crate) fn new(python: Option<Interpreter>, with_native: bool) -> Option<Box<StackSites>> {
        (python.is_some() || with_native).then(|| {
            Box::new(StackSites {
                python,
                unwinder: with_native.then(Unwinder::new),
                recent: KeyTable::allocate(),
                keys: KeyTable::allocate(),
                ids: KeyTable::allocate(),
                is_full: AtomicBool::new(false),
            })
        })
    }

    pub(crate) fn forget_unloaded(&self, is_loaded: impl Fn(usize) -> bool) {
        self.recent.iter().for_each(|entry| entry.store(0, Relaxed));
        if let Some(unwinder) = &self.unwinder {
            unwinder.forget_unloaded(is_loaded);
        }
    }
}

impl Recorder {
    /// The site that returns to `address`, with this thread's stacks if there is room for them.
    #[inline(never)]
    pub(crate) fn site_with_stacks(&self, stacks: &StackSites, address: usize) -> SiteId {
        let python = stacks.python.as_ref().and_then(Interpreter::own_stack);
        let passing = match &python {
            _ if stacks.unwinder.is_some() => None,
            Some(stack) => stack.passing_fingerprint(),
            None => Some(0),
        };
        let Some(key) = passing.map(|passing| hash::mix(passing, address as u64)) else {
            return self.site_by_content(stacks, address, python);
        };
        let recent = &stacks.recent[key as usize % RECENT];
        match recent.load(Relaxed) ^ (key & !RECENT_SITE) {
            id @ 1..=RECENT_SITE => id as SiteId,
            _ => {
                let id = self.site_by_content(stacks, address, python);
                if u64::from(id) <= RECENT_SITE {
                    recent.store(key & !RECENT_SITE | u64::from(id), Relaxed);
                }
                id
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn site_by_content(
        &self,
        stacks: &StackSites,
        address: usize,
        python: Option<OwnStack>,
    ) -> SiteId {
        let plain = self.plain_site(address);
        if python.is_none() && stacks.unwinder.is_none() {
            return plain;
        }
        let key = hash::of_words([
            plain.into(),
            python.as_ref().map_or(0, OwnStack::fingerprint),
            stacks.unwinder.as_ref().map_or(0, Unwinder::fingerprint),
        ]);
        match KeyTable::new(&*stacks.keys).find(key).map(|at| stacks.ids[at].load(Relaxed)) {
            Some(0) | None if stacks.is_full.load(Relaxed) => plain,
            Some(0) | None => {
                let frames = python.map(|stack| stack.frames()).unwrap_or_default();
                self.add_stacks(stacks, key, plain, &frames).unwrap_or(plain)
            }
            Some(id) => id,
        }
    }

    #[cold]
    fn add_stacks(
        &self,
        stacks: &StackSites,
        key: u64,
        plain: SiteId,
        python: &[PythonFrame],
    ) -> Option<SiteId> {
        let addresses = stacks.unwinder.iter().flat_map(Unwinder::addresses);
        let native: Vec<_> = addresses.filter_map(sites::locate).collect();
        let added = KeyTable::new(&*stacks.keys).find_or_insert(key).and_then(|at| {
            let id = self.notebook.lock().site_with_stacks(plain, python, native)?;
            stacks.ids[at].store(id, Relaxed);
            Some(id)
        });
        if added.is_none() && !stacks.is_full.swap(true, Relaxed) {
            self.remark(
                "too many different stacks; calls from new ones are recorded without".into(),
            );
        }
        added
    }

    /// An address in the object that holds Python, if its stacks are read. It must stay loaded.
    pub fn python_address(&self) -> Option<usize> {
        self.python().map(Interpreter::address)
    }

    pub(crate) fn python(&self) -> Option<&Interpreter> {
        self.stacks.as_ref()?.python.as_ref()
    }
}
