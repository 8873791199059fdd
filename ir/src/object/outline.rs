//! What the symbols, descriptors and metadata of a code object say. A library has millions of symbols, so they are read
//! once for all its pieces.

use super::descriptor::{self, Descriptor};
use super::distinct::Labels;
use super::header::{Elf, damaged, elf, metadata, target};
use super::layout::{self, Functions, Place};
use super::relocations::{self, Relocation};
use super::waves::Waves;
use crate::asm::{Declared, Metadata};
use crate::error::quote;
use crate::{Entry, Error, Processor, Result, TargetHint};
use object::{Object, ObjectSection, ObjectSymbol};
use std::borrow::Cow;

pub(crate) struct Outline<'b> {
    pub(super) file: Elf<'b>,
    /// What the user says about its target.
    pub user: TargetHint,
    pub(super) processor: &'static Processor,
    pub(super) functions: Functions<'b>,
    pub(super) relocations: Vec<Relocation>,
    pub(super) descriptors: Vec<Descriptor<'b>>,
    pub(super) declared: Declared,
    /// The file with its relocations applied to its code.
    pub(super) linked: Cow<'b, [u8]>,
    pub(super) labels: Option<Labels<'b>>,
    /// None if the user or the processor settles the size of a wave.
    pub(super) waves: Option<Waves>,
}

impl std::fmt::Debug for Outline<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Outline").field("processor", &self.processor.name).finish_non_exhaustive()
    }
}

impl<'b> Outline<'b> {
    pub fn new(bytes: &'b [u8], user: TargetHint) -> Result<Self> {
        let file = elf(bytes)?;
        let functions = Functions::of(&file);
        let relocations = relocations::all(&file, &functions);
        let descriptors = descriptor::all(&file, &relocations)?;
        let stated = target(&file);
        let processor = match user.processor() {
            Some(processor) => processor,
            None => stated.clone()?.target()?.processor(),
        };
        let has_final_branches = !relocations.iter().any(Relocation::is_open_branch);
        let mut declared =
            Declared { target: stated, has_final_branches, is_compiled: names_compiler(&file), ..Declared::default() };
        declare(&mut declared, &file, &functions, &descriptors, processor)?;
        let is_open = processor.has_both_wave_sizes() && user.stated("wavefrontsize64").is_none();
        let waves = is_open.then(|| Waves::stated(&file, &functions, &descriptors));
        let (linked, labels) = (relocations::applied(&file, &relocations), Labels::of(&file));
        Ok(Outline { file, user, processor, functions, relocations, descriptors, declared, linked, labels, waves })
    }

    /// All names of each function that has several, by each of them.
    pub fn aliases(&self) -> rustc_hash::FxHashMap<&str, &[Cow<'b, str>]> {
        let shared = self.functions.0.values().filter(|names| names.len() > 1);
        shared.flat_map(|names| names.iter().map(move |it| (&**it, &names[..]))).collect()
    }

    pub fn functions_in(&self, piece: &super::pieces::Piece) -> usize {
        self.functions.0.keys().filter(|it| piece.addresses.contains(&it.address)).count()
    }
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
