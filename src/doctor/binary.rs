//! What a program's or library's file says about collective functions.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, ensure};
use object::elf::{self, FileHeader64, Sym64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{Endianness, ReadCache, StringTable};

use super::families::Family;

/// Functions that have the prefix of a family.
#[derive(Default)]
pub(super) struct Functions(BTreeSet<(&'static Family, String)>);

#[derive(Default)]
pub(super) struct Binary {
    pub(super) exported: Functions,
    pub(super) imported: Functions,
    /// Exported or not. In a stripped file, only the exported ones are known.
    pub(super) defined: Functions,
    /// Whether it reports its own calls, through `colltrace.h`.
    pub(super) uses_api: bool,
    /// A program that does not ignores every preload.
    pub(super) asks_for_loader: bool,
}

impl Binary {
    /// Reads the symbol tables alone, since a library can have gigabytes of device code.
    pub(super) fn read(path: &Path) -> anyhow::Result<Binary> {
        // Opening a pipe would block.
        ensure!(path.metadata()?.is_file(), "it is not a regular file");
        let data = &ReadCache::new(File::open(path)?);
        let header = FileHeader64::<Endianness>::parse(data).ok();
        let header = header.context("it is not a 64-bit ELF file")?;
        let endian = header.endian()?;
        let segments = header.program_headers(endian, data)?;
        let mut binary = Binary {
            asks_for_loader: segments.iter().any(|one| one.p_type(endian) == elf::PT_INTERP),
            ..Binary::default()
        };

        let sections = header.sections(endian, data)?;
        for section in sections.iter() {
            let is_dynamic = section.sh_type(endian) == elf::SHT_DYNSYM;
            if !is_dynamic && section.sh_type(endian) != elf::SHT_SYMTAB {
                continue;
            }
            let names = sections.section(section.link(endian))?.data(endian, data)?;
            let names = StringTable::new(names, 0, names.len() as u64);
            for symbol in section.data_as_array::<Sym64<Endianness>, _>(endian, data)? {
                let name = symbol.name(endian, names)?;
                binary.uses_api |= name == b"colltrace_call_begin" && symbol.is_undefined(endian);
                let Some(family) = Family::of_function(name) else { continue };
                let function = (family, String::from_utf8_lossy(name).into_owned());
                match (is_dynamic, symbol.is_undefined(endian)) {
                    (true, true) => binary.imported.0.insert(function),
                    (true, false) => {
                        binary.defined.0.insert(function.clone());
                        binary.exported.0.insert(function)
                    }
                    (false, false) => binary.defined.0.insert(function),
                    (false, true) => continue,
                };
            }
        }
        Ok(binary)
    }
}

impl Functions {
    /// The families whose library these functions are, or are a part of.
    pub(super) fn libraries(&self) -> BTreeSet<&'static Family> {
        let telltales = self.0.iter().filter(|(family, name)| family.is_telltale(name));
        telltales.map(|&(family, _)| family).collect()
    }

    /// The families of the functions that are in both.
    pub(super) fn shared_with(&self, other: &Functions) -> BTreeSet<&'static Family> {
        self.0.intersection(&other.0).map(|&(family, _)| family).collect()
    }
}
