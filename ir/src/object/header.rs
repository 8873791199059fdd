//! Opens a code object, and reads its target and its notes, as LLVM's "AMDGPUUsage" lays them out.

use crate::{Error, Processor, Result, TargetHint};
use object::Endianness;
use object::read::elf::{ElfFile64, FileHeader, Note, SectionHeader};

pub(super) const NT_AMDGPU_METADATA: u32 = 32;
const ELFOSABI_AMDGPU_HSA: u8 = 64;

pub(crate) type Elf<'b> = ElfFile64<'b, Endianness>;

/// A code object that has the form which LLVM's disassembler and this reader need.
pub(crate) fn elf(bytes: &[u8]) -> Result<Elf<'_>> {
    if bytes.get(4..6) != Some(&[object::elf::ELFCLASS64, object::elf::ELFDATA2LSB]) {
        return Err(Error::new("this code object is not 64-bit and little-endian; those for R600 are not supported"));
    }
    let file = Elf::parse(bytes).map_err(damaged)?;
    match file.elf_section_table().is_empty() {
        true => Err(Error::new("this code object has lost its section headers; check it before they are stripped")),
        false => Ok(file),
    }
}

pub(crate) fn damaged(error: object::Error) -> Error {
    Error::new(format!("the ELF file is damaged or cut short: {error}"))
}

/// The little-endian number that some bytes, at most eight, spell.
pub(super) fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// `size` bytes from `offset` on, if they are there.
pub(super) fn slice(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)
}

pub(super) fn notes<'b>(file: &Elf<'b>) -> impl Iterator<Item = Note<'b, object::elf::FileHeader64<Endianness>>> {
    let sections = file.elf_section_table().iter().filter_map(|it| it.notes(file.endian(), file.data()).ok()?);
    sections.flat_map(|notes| notes.map_while(|note| note.ok()))
}

/// The content of each note of metadata.
pub(super) fn metadata<'b>(file: &Elf<'b>) -> impl Iterator<Item = &'b [u8]> {
    notes(file).filter(|note| note.n_type(file.endian()) == NT_AMDGPU_METADATA).map(|note| note.desc())
}

pub(super) fn flags(file: &Elf) -> u32 {
    file.elf_header().e_flags(file.endian())
}

pub(super) fn stated_processor(file: &Elf) -> Option<&'static Processor> {
    Processor::for_elf_machine(flags(file) & 0xff)
}

/// Whether the header has two bits for each feature, which tell "any" (1) from off (2) and on (3).
pub(super) fn has_open_features(file: &Elf) -> bool {
    let ident = file.elf_header().e_ident;
    ident.os_abi == ELFOSABI_AMDGPU_HSA && ident.abi_version >= 2
}

pub(super) fn target(file: &Elf) -> Result<TargetHint> {
    let flags = flags(file);
    if flags & 0xff == 0 {
        return Ok(TargetHint::default());
    }
    let unknown = || Error::new(format!("the code object is for an unknown processor, number {:#x}", flags & 0xff));
    let mut hint = TargetHint::of(stated_processor(file).ok_or_else(unknown)?);
    match (has_open_features(file), flags >> 8 & 3) {
        (true, 0 | 1) => {}
        (_, bits) => hint.set("xnack", bits & 1 == 1),
    }
    Ok(hint)
}

/// The target id that its header states, as in `gfx90a:xnack+`; empty if that names no processor.
pub(super) fn target_id(file: &Elf) -> String {
    let flags = flags(file);
    let name = match (stated_processor(file), flags & 0xff) {
        (Some(processor), _) => processor.name.to_owned(),
        (None, 0) => return String::new(),
        // Only code for a generic processor has a version.
        (None, number) => format!("{}processor {number:#x}", if flags >> 24 == 0 { "" } else { "generic " }),
    };
    let stated = [("sramecc", flags >> 10 & 3), ("xnack", flags >> 8 & 3)].into_iter();
    let stated = stated.filter(|&(_, bits)| has_open_features(file) && bits >= 2);
    stated.fold(name, |id, (feature, bits)| format!("{id}:{feature}{}", if bits == 3 { '+' } else { '-' }))
}

/// What counts of the user's word on the target of a code object. `listed_for` is what its container says.
pub(crate) fn hint_for(bytes: &[u8], listed_for: Option<&TargetHint>, user: &TargetHint) -> Result<TargetHint> {
    let own = target(&elf(bytes)?);
    let Some(listed_for) = listed_for else {
        return match own.ok().and_then(|it| it.processor()).zip(user.processor()) {
            Some((own, given)) if own.major != given.major => Err(Error::new(format!(
                "it holds no code for {}, only for {}, which has other encodings",
                given.name, own.name
            ))),
            _ => Ok(user.clone()),
        };
    };
    // There the user's processor only picks, so the code is read as what its header says.
    let own = own?;
    Ok(match own.processor() {
        None => user.over(listed_for),
        Some(_) if own.runs_on(user) => user.clone(),
        Some(_) => own.over(user),
    })
}
