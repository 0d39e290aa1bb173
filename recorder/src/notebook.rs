//! The writer of the ring's notes, which numbers libraries, modules and sites as it adds them.

use colltrace_trace::ring::{Areas, Note};
use colltrace_trace::{Library, Module, Site, SiteId};

pub(crate) struct Notebook {
    ring: Areas<'static>,
    libraries: Vec<Library>,
    modules: Vec<Module>,
    sites: SiteId,
}

impl Notebook {
    pub(crate) fn new(ring: Areas<'static>) -> Notebook {
        Notebook { ring, libraries: Vec::new(), modules: Vec::new(), sites: 0 }
    }

    /// Returns whether there was room.
    pub(crate) fn append(&mut self, note: &Note) -> bool {
        self.ring.notes.append(note)
    }

    pub(crate) fn library(&mut self, library: Library) -> Option<u8> {
        index_of(&mut self.libraries, library, |new| self.ring.notes.append(&Note::Library(new)))?
            .try_into()
            .ok()
    }

    pub(crate) fn module(&mut self, module: Module) -> Option<u32> {
        index_of(&mut self.modules, module, |new| self.ring.notes.append(&Note::Module(new)))?
            .try_into()
            .ok()
    }

    pub(crate) fn site(&mut self, site: Site) -> Option<SiteId> {
        self.append(&Note::Site(site)).then(|| {
            self.sites += 1;
            self.sites
        })
    }
}

fn index_of<T: Clone + PartialEq>(
    known: &mut Vec<T>,
    item: T,
    append: impl FnOnce(T) -> bool,
) -> Option<usize> {
    known.iter().position(|other| *other == item).or_else(|| {
        append(item.clone()).then(|| {
            known.push(item);
            known.len() - 1
        })
    })
}
