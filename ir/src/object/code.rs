//! One code object: its target, symbols, kernel descriptors and metadata, as LLVM's "AMDGPUUsage" lays them out.

use super::pieces::Piece;
use super::{damaged, elf};
use crate::asm::{Declared, Metadata};
use crate::{Entry, Error, Processor, Reg, Result, TargetHint, Tools};
use object::read::elf::{ElfFile64, FileHeader, SectionHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, RelocationFlags, SymbolKind};
use std::ops::Range;

const NT_AMDGPU_METADATA: u32 = 32;
const R_AMDGPU_REL16: u32 = 14;
const STT_AMDGPU_HSA_KERNEL: u8 = 10;
const ELFOSABI_AMDGPU_HSA: u8 = 64;

pub(super) fn is_amdgpu(file: &ElfFile64<Endianness>) -> bool {
    file.elf_header().e_machine(file.endian()) == object::elf::EM_AMDGPU
}

/// What `llvm-objdump` prints for a code object or a piece of it, and what the object declares.
pub(crate) fn disassemble(
    bytes: &[u8],
    piece: Option<&Piece>,
    user: &TargetHint,
    tools: &Tools,
) -> Result<(Vec<u8>, Declared)> {
    let file = elf(bytes)?;
    let mut relocations = file.sections().flat_map(|section| section.relocations().map(|it| it.1.flags()));
    let has_final_branches = !relocations.any(|it| it == RelocationFlags::Elf { r_type: R_AMDGPU_REL16 });
    let mut declared = Declared { target: target(&file), has_final_branches, ..Declared::default() };
    let processor = match (user.processor(), &declared.target) {
        (Some(processor), _) => processor,
        (None, stated) => stated.clone()?.target()?.processor(),
    };
    for symbol in file.symbols().chain(file.dynamic_symbols()).filter(|symbol| !symbol.is_undefined()) {
        let name = String::from_utf8_lossy(symbol.name_bytes().map_err(damaged)?);
        if symbol.elf_symbol().st_type() == STT_AMDGPU_HSA_KERNEL {
            declared.function(&name).entry = Some(Entry::Kernel);
        } else if symbol.kind() == SymbolKind::Text {
            declared.starts.extend(piece.map(|_| symbol.address()));
            declared.function(&name).end = (symbol.size() > 0).then(|| symbol.address().wrapping_add(symbol.size()));
        } else if let Some((kernel, section)) = name.strip_suffix(".kd").zip(symbol.section_index()) {
            let descriptor = file.section_by_index(section).and_then(|it| it.data_range(symbol.address(), 64));
            let cut = || Error::new(format!("the descriptor of {} is cut short", crate::error::quote(kernel)));
            read_descriptor(&mut declared, kernel, descriptor.map_err(damaged)?.ok_or_else(cut)?, processor);
        }
    }
    for section in file.elf_section_table().iter() {
        let notes =
            section.notes(file.endian(), bytes).ok().flatten().into_iter().flatten().map_while(|note| note.ok());
        for note in notes.filter(|note| note.n_type(file.endian()) == NT_AMDGPU_METADATA) {
            // Metadata only narrows what a launch can be, so a proof without it holds as well.
            declared.add_metadata(rmp_serde::from_slice::<Metadata>(note.desc()).unwrap_or_default());
        }
    }
    let mut arguments = vec![format!("--mcpu={}", processor.name)];
    arguments.extend(user.states("wavefrontsize64").then(|| format!("--mattr={}", user.stated_mattr())));
    let addresses = piece.map(|it| &it.addresses);
    let mut listing = match super::distinct::listing(&file, addresses, processor, &arguments, tools) {
        Some(listing) => listing,
        None => dump(bytes, addresses, arguments, tools)?,
    };
    if piece.is_some_and(|it| it.is_open) {
        // Control that runs off the end then meets data, which leaves its function undecided.
        listing.extend(b"\t.long 0\n");
    }
    Ok((listing, declared))
}

fn dump(bytes: &[u8], addresses: Option<&Range<u64>>, mut arguments: Vec<String>, tools: &Tools) -> Result<Vec<u8>> {
    arguments.extend(["-d".into(), "-z".into()]);
    if let Some(Range { start, end }) = addresses {
        arguments.extend([format!("--start-address={start}"), format!("--stop-address={end}")]);
    }
    let mut listing = tools.filter("llvm-objdump", &arguments, bytes)?;
    // Its heading names a temporary file.
    let heading = memchr::memmem::find(&listing, b"Disassembly of section").unwrap_or(listing.len());
    listing.drain(..heading);
    Ok(listing)
}

fn target(file: &ElfFile64<Endianness>) -> Result<TargetHint> {
    let (flags, ident) = (file.elf_header().e_flags(file.endian()), file.elf_header().e_ident);
    if flags & 0xff == 0 {
        return Ok(TargetHint::default());
    }
    let unknown = || Error::new(format!("the code object is for an unknown processor, number {:#x}", flags & 0xff));
    let mut hint = TargetHint::of(Processor::for_elf_machine(flags & 0xff).ok_or_else(unknown)?);
    // From code object version 4 on, two bits tell "any" (1) from off (2) and on (3).
    match (ident.os_abi == ELFOSABI_AMDGPU_HSA && ident.abi_version >= 2, flags >> 8 & 3) {
        (true, 0 | 1) => {}
        (_, bits) => hint.set("xnack", bits & 1 == 1),
    }
    Ok(hint)
}

fn read_descriptor(declared: &mut Declared, kernel: &str, bytes: &[u8], processor: &Processor) {
    let bits = |byte: usize, first: u32, width: u32| {
        bytes[byte..byte + 4].iter().rev().fold(0, |word, &it| word << 8 | u32::from(it)) >> first & ((1 << width) - 1)
    };
    let function = declared.function(kernel);
    function.entry = Some(Entry::Kernel);
    function.launch.id_dimensions = Some(bits(52, 11, 2).min(2) as u8 + 1);
    // The information follows the user's SGPRs and the ids of the workgroup, unless those have registers of their own.
    let info = Reg::SGPRS.slice(bits(52, 1, 5) + bits(52, 7, 3).count_ones(), 1).filter(|_| processor.major < 12);
    function.launch.workgroup_info = (bits(52, 10, 1) == 1).then(|| info.unwrap_or(Reg::SGPRS));
    function.preloads = bits(56, 16, 7) != 0;
    if processor.has("gfx90a-insts") {
        function.hint.set("tgsplit", bits(44, 16, 1) == 1);
        function.launch.vgprs = Some(8 * (bits(48, 0, 6) + 1));
    }
    if processor.has("wavefrontsize32") {
        function.hint.set("wavefrontsize32", bits(56, 10, 1) == 1);
        function.hint.set("cumode", bits(48, 29, 1) == 0);
    }
}
