//! Turning a module and an offset into a function, file and line, from the files on this machine.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::Loader;
use colltrace_trace::{Module, Site};
use object::{Object, ReadCache};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::model::Record;
use crate::report::Place;

/// Gives each record its places. Each module is read once, however many ranks used it.
pub(super) fn resolve(records: &mut [Record], warnings: &mut Vec<String>) {
    let mut offsets: FxHashMap<Module, BTreeSet<u64>> = FxHashMap::default();
    for summary in records.iter().map(|record| &record.summary) {
        for (number, module) in (0..).zip(&summary.modules) {
            let in_module = summary.sites.iter().filter(|site| site.module == number);
            offsets.entry(module.clone()).or_default().extend(in_module.map(|site| site.offset));
        }
    }
    let resolved: FxHashMap<Module, Resolved> = offsets
        .into_par_iter()
        .map(|(module, offsets)| {
            let resolved = resolve_module(&module, offsets);
            (module, resolved)
        })
        .collect();
    warnings.extend(
        resolved.values().filter_map(|module| module.problem.clone()).collect::<BTreeSet<_>>(),
    );

    for record in records {
        let modules: Vec<&Resolved> =
            record.summary.modules.iter().map(|module| &resolved[module]).collect();
        let place = |site: &Site| {
            modules.get(site.module as usize).map(|module| module.places[&site.offset].clone())
        };
        record
            .places
            .extend(record.summary.sites.iter().map(|site| place(site).unwrap_or_default()));
    }
}

struct Resolved {
    places: BTreeMap<u64, Arc<Place>>,
    problem: Option<String>,
}

fn resolve_module(module: &Module, offsets: BTreeSet<u64>) -> Resolved {
    let is_the_one = |path: &PathBuf| build_id(path).is_some_and(|id| id == module.build_id);
    let file =
        separate_debug_file(module).into_iter().chain([module.path.clone()]).find(is_the_one);
    let problem = file.is_none().then(|| {
        let cause = if module.path.exists() {
            "has been rebuilt since the job ran"
        } else {
            "is not on this machine"
        };
        format!("{} {cause}, so its call sites have no source lines", module.path.display())
    });
    let loader = file.and_then(|file| Loader::new(file).ok());
    let place = |offset: u64| {
        let mut place = Place {
            module: Some(module.path.to_string_lossy().into_owned()),
            offset: Some(offset),
            ..Place::default()
        };
        // The return address belongs to the next statement; the byte before it, to the call.
        loader.as_ref().inspect(|loader| fill_in(&mut place, loader, offset.saturating_sub(1)));
        (offset, Arc::new(place))
    };
    Resolved { places: offsets.into_iter().map(place).collect(), problem }
}

fn fill_in(place: &mut Place, loader: &Loader, address: u64) {
    if let Some(frame) =
        loader.find_frames(address).ok().and_then(|mut frames| frames.next().ok()?)
    {
        place.function =
            frame.function.and_then(|function| Some(function.demangle().ok()?.into_owned()));
        place.file = frame.location.as_ref().and_then(|location| location.file).map(str::to_owned);
        place.line = frame.location.and_then(|location| location.line);
    }
    if place.function.is_none() {
        let symbol = loader.find_symbol(address);
        place.function =
            symbol.map(|name| addr2line::demangle_auto(name.into(), None).into_owned());
    }
}

/// Where distributions install a module's debug information.
fn separate_debug_file(module: &Module) -> Option<PathBuf> {
    let (first, rest) = module.build_id.split_at_checked(2)?;
    let is_hexadecimal = module.build_id.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_hexadecimal.then(|| format!("/usr/lib/debug/.build-id/{first}/{rest}.debug").into())
}

/// Empty for an object file without one. A dump may name any path, so only a regular file is opened.
fn build_id(path: &Path) -> Option<String> {
    let contents = ReadCache::new(path.is_file().then(|| std::fs::File::open(path).ok())??);
    let file = object::File::parse(&contents).ok()?;
    Some(
        file.build_id()
            .ok()?
            .unwrap_or_default()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect(),
    )
}
