//! Call sites: a return address is described in the ring once, and is a small number after that.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use colltrace_trace::{KeyTable, Module, Site, SiteId, places};

use crate::{Recorder, objects};

const CAPACITY: usize = 4096;

/// Stands for the id 0 of an address that cannot be described.
const NOWHERE: SiteId = SiteId::MAX;

pub(crate) struct Sites {
    addresses: Box<[AtomicU64; CAPACITY]>,
    /// 0 for a moment after an address is added.
    ids: Box<[AtomicU32; CAPACITY]>,
    /// Keeps further addresses off the slow path.
    is_full: AtomicBool,
}

impl Sites {
    pub(crate) fn new() -> Sites {
        Sites {
            addresses: KeyTable::allocate(),
            ids: KeyTable::allocate(),
            is_full: AtomicBool::new(false),
        }
    }
}

impl Recorder {
    /// The id of the site that returns to `address`, with this thread's stacks where they are kept, or 0.
    #[inline(always)]
    pub fn site(&self, address: usize) -> SiteId {
        match &self.stacks {
            Some(stacks) => self.site_with_stacks(stacks, address),
            None => self.plain_site(address),
        }
    }

    #[inline(always)]
    pub(crate) fn plain_site(&self, address: usize) -> SiteId {
        let known = KeyTable::new(&*self.sites.addresses).find(address as u64);
        match known.map(|at| self.sites.ids[at].load(Relaxed)) {
            Some(id @ 1..NOWHERE) => id,
            Some(NOWHERE) => 0,
            _ => self.add_site(address),
        }
    }

    /// Forgets the addresses that are no longer in use. Their sites stay in the ring.
    pub fn retain_sites(&self, is_loaded: impl Fn(usize) -> bool) {
        let table = KeyTable::new(&*self.sites.addresses);
        for (at, _) in table.entries().filter(|&(_, address)| !is_loaded(address as usize)) {
            self.sites.ids[at].store(0, Relaxed);
            table.remove(at);
            self.sites.is_full.store(false, Relaxed);
        }
        if let Some(stacks) = &self.stacks {
            stacks.forget_unloaded(is_loaded);
        }
    }

    #[cold]
    fn add_site(&self, address: usize) -> SiteId {
        if self.sites.is_full.load(Relaxed) {
            return 0;
        }
        let Some(at) = KeyTable::new(&*self.sites.addresses).find_or_insert(address as u64) else {
            self.sites.is_full.store(true, Relaxed);
            return 0;
        };
        // The loader's lock is taken before ours, never under it.
        let id = locate(address).and_then(|(module, offset)| {
            let mut notebook = self.notebook.lock();
            let module = notebook.module(module)?;
            notebook.site(Site { module, offset, ..Site::default() })
        });
        self.sites.ids[at].store(id.unwrap_or(NOWHERE), Relaxed);
        id.unwrap_or(0)
    }
}

pub(crate) fn locate(address: usize) -> Option<(Module, u64)> {
    let (name, build_id, bias) = objects::containing(address, |object| {
        (object.name.to_owned(), object.build_id().unwrap_or_default().to_vec(), object.bias)
    })?;
    let path = match Path::new(OsStr::from_bytes(name.to_bytes())) {
        name if name.as_os_str().is_empty() => std::env::current_exe().ok()?,
        name => places::absolute(name),
    };
    let build_id = build_id.iter().map(|byte| format!("{byte:02x}")).collect();
    Some((Module { path, build_id }, address.wrapping_sub(bias) as u64))
}
