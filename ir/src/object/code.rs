//! Makes the listing of one code object, and notes what its symbols, descriptors and metadata declare.

use super::descriptor::{self, Descriptor};
use super::header::{Elf, damaged, elf, metadata, number, target};
use super::layout::{self, Functions, Place};
use super::listing::Decoder;
use super::pieces::Piece;
use super::waves::{Unstated, Waves};
use super::{calls, relocations};
use crate::asm::{Declared, Metadata};
use crate::error::quote;
use crate::{Entry, Error, Processor, Result, TargetHint, Tools};
use object::{Object, ObjectSection, ObjectSymbol};

/// The words that fill the room between functions: zero, `s_nop 0` and `s_code_end`.
const FILLERS: [u32; 3] = [0, 0xbf80_0000, 0xbf9f_0000];

/// What `llvm-objdump` prints for a code object or a piece of it, and what the object declares.
pub(crate) struct Disassembly {
    pub listing: Vec<u8>,
    pub declared: Declared,
    pub unstated: Unstated,
}

pub(crate) fn disassemble(
    bytes: &[u8],
    piece: Option<&Piece>,
    user: &TargetHint,
    tools: &Tools,
) -> Result<Disassembly> {
    let file = elf(bytes)?;
    let functions = Functions::of(&file);
    let relocations = relocations::all(&file, &functions);
    let descriptors = descriptor::all(&file, &relocations)?;
    let stated = target(&file);
    let processor = match user.processor() {
        Some(processor) => processor,
        None => stated.clone()?.target()?.processor(),
    };
    let has_final_branches = !relocations.iter().any(relocations::Relocation::is_open_branch);
    let mut declared =
        Declared { target: stated, has_final_branches, is_compiled: names_compiler(&file), ..Declared::default() };
    declare(&mut declared, &file, &functions, &descriptors, processor)?;
    declared.starts.extend(piece.iter().flat_map(|_| functions.0.keys().map(|it| it.address)));
    let (linked, addresses) = (relocations::applied(&file, &relocations), piece.map(|it| &it.addresses));
    let decoder = Decoder { file: &elf(&linked)?, addresses, processor, user, tools };
    let (listing, unstated) = match user.stated("wavefrontsize64") {
        _ if !processor.has_both_wave_sizes() => (decoder.decode(None)?, Unstated::default()),
        Some(is_wide) => (decoder.decode(Some(if is_wide { 64 } else { 32 }))?, Unstated::default()),
        None => {
            let mut waves = Waves::stated(&file, &functions, &descriptors);
            if !waves.is_complete() {
                waves.follow(&calls::all(decoder.file, &functions, &relocations, addresses));
            }
            waves.decode(&decoder, &functions, &mut declared)?
        }
    };
    let mut listing = relocations::named(&file, &relocations, listing);
    if piece.is_some_and(|it| it.is_open) {
        // Control that runs off the end then meets data, which leaves its function undecided.
        listing.extend(b"\t.long 0\n");
    }
    Ok(Disassembly { listing, declared, unstated })
}

/// Whether clang has signed it. The assembler leaves no comment, and the linker only its own name.
fn names_compiler(file: &Elf) -> bool {
    let comment = file.section_by_name(".comment").and_then(|it| it.data().ok());
    comment.is_some_and(|text| memchr::memmem::find(text, b"clang version").is_some())
}

/// Notes what symbols, descriptors and metadata say of each function.
fn declare(
    declared: &mut Declared,
    file: &Elf,
    functions: &Functions,
    descriptors: &[Descriptor],
    processor: &Processor,
) -> Result<()> {
    let kernels = descriptors.iter().filter_map(|it| Some((it.entry?, &*it.kernel)));
    let mut starts = functions.0.iter().map(|(&start, names)| (start, &*names[0])).chain(kernels);
    if let Some((_, name)) = starts.find(|(start, _)| !start.is_code(file)) {
        return Err(Error::new(format!("the code of {} is in a section that is not executable", quote(name))));
    }
    let enters_within = |it: &&Descriptor| {
        let is_named = |entry| layout::symbols(file).any(|symbol| Place::of(&symbol) == Some(entry));
        it.entry.is_some_and(|entry| !functions.0.contains_key(&entry) && !is_named(entry))
    };
    if let Some(descriptor) = descriptors.iter().find(enters_within) {
        let kernel = quote(&descriptor.kernel);
        return Err(Error::new(format!("the descriptor of {kernel} points at code that no symbol names")));
    }
    for symbol in layout::symbols(file).filter(layout::is_function) {
        let function = declared.function(&String::from_utf8_lossy(symbol.name_bytes().map_err(damaged)?));
        if layout::has_header(&symbol) {
            function.entry = Some(Entry::Kernel);
        } else {
            function.end = (symbol.size() > 0).then(|| symbol.address().wrapping_add(symbol.size()));
        }
    }
    let exported = layout::symbols(file).filter(|it| !it.is_local());
    declared.exported.extend(exported.map(|it| layout::name(&it).into_owned()));
    // A listing shows only one of the names that a place has, and a function's own descriptor has the last word.
    for descriptor in descriptors {
        let names = descriptor.entry.map_or(&[][..], |entry: Place| functions.names_at(entry));
        names.iter().for_each(|name| descriptor.declare(declared, name, processor));
    }
    descriptors.iter().for_each(|it| it.declare(declared, &it.kernel, processor));
    for note in metadata(file) {
        // Metadata only narrows what a launch can be, so a proof without it holds as well.
        declared.add_metadata(rmp_serde::from_slice::<Metadata>(note).unwrap_or_default());
    }
    Ok(())
}

/// Whether it may hold instructions. That of a source without kernels has none, or only padding.
pub(crate) fn has_code(bytes: &[u8]) -> bool {
    let is_padding = |code: &[u8]| code.chunks(4).all(|word| FILLERS.contains(&(number(word) as u32)));
    elf(bytes).map_or(true, |file| {
        layout::symbols(&file).any(|it| layout::is_function(&it) || layout::name(&it).ends_with(".kd"))
            || layout::code_sections(&file).any(|it| !it.data().is_ok_and(is_padding))
    })
}
