//! Code objects, and the bundles and host files that hold them.

mod bundle;
mod code;
mod distinct;
mod pieces;

pub(crate) use code::disassemble;

use crate::{Error, Result, TargetHint};
use itertools::Itertools;
use object::read::elf::{ElfFile64, ElfSection64};
use object::{Endianness, Object, ObjectSection, SectionKind};
use std::borrow::Cow;

/// The section in which a host file holds its GPU code.
const FAT_BINARY: &str = ".hip_fatbin";

/// A text or a code object that can be read by itself.
#[derive(Clone, Debug)]
pub struct Part<'b> {
    /// The file's name, and for a code object within a file, which one it is.
    pub name: String,
    content: Content<'b>,
    pub(crate) piece: Option<pieces::Piece>,
}

#[derive(Clone, Debug)]
enum Content<'b> {
    Whole(&'b [u8]),
    Bundled(bundle::Entry<'b>),
}

impl<'b> Part<'b> {
    /// Whether it is a code object rather than text.
    pub fn is_code_object(&self) -> bool {
        !matches!(self.content, Content::Whole(bytes) if !bytes.starts_with(&object::elf::ELFMAG))
    }

    /// Calls `work` with runs of its functions that have about `size` bytes of code each, or else with itself.
    pub fn in_pieces<T>(&self, size: u64, work: impl FnOnce(&[Part]) -> T) -> Result<T> {
        let bytes = self.bytes().map_err(|error| error.in_file(&self.name))?;
        let part = |piece| Part { name: self.name.clone(), content: Content::Whole(&bytes), piece };
        let file = self.is_code_object().then(|| elf(&bytes)).transpose().map_err(|it| it.in_file(&self.name))?;
        Ok(match file.and_then(|file| pieces::cut(&file, size)) {
            Some(pieces) => work(&pieces.into_iter().map(Some).map(part).collect_vec()),
            None => work(&[part(None)]),
        })
    }

    pub(crate) fn bytes(&self) -> Result<Cow<'b, [u8]>> {
        match &self.content {
            Content::Whole(bytes) => Ok(Cow::Borrowed(bytes)),
            Content::Bundled(entry) => entry.content(),
        }
    }
}

fn elf(bytes: &[u8]) -> Result<ElfFile64<'_, Endianness>> {
    match bytes.starts_with(&object::elf::ELFMAG) {
        true => ElfFile64::parse(bytes).map_err(damaged),
        false => Err(Error::new("this entry of the bundle is no code object; bitcode has to be compiled first")),
    }
}

/// Whether a file is a whole ELF file for another machine, with no GPU code inside.
pub fn is_host_only(bytes: &[u8]) -> bool {
    elf(bytes).is_ok_and(|file| !code::is_amdgpu(&file) && file.section_by_name(FAT_BINARY).is_none())
}

/// The section of code, if there is just one.
fn only_code_section<'b, 'f>(file: &'f ElfFile64<'b, Endianness>) -> Option<ElfSection64<'b, 'f, Endianness>> {
    file.sections().filter(|it| it.kind() == SectionKind::Text && it.size() > 0).exactly_one().ok()
}

fn damaged(error: object::Error) -> Error {
    Error::new(format!("the ELF file is damaged or cut short: {error}"))
}

/// The parts of a file. Of several code objects, those for other processors than the user's are left out.
pub(crate) fn parts<'b>(name: &str, bytes: &'b [u8], hint: &TargetHint) -> Result<Vec<Part<'b>>> {
    let whole = Part { name: name.to_owned(), content: Content::Whole(bytes), piece: None };
    let bundles = if bundle::starts(bytes) {
        bytes
    } else if !whole.is_code_object() {
        return Ok(vec![whole]);
    } else {
        let file = elf(bytes)?;
        if code::is_amdgpu(&file) {
            return Ok(vec![whole]);
        }
        let none =
            || Error::new("this ELF file is not for an AMD GPU, and has no .hip_fatbin section with code for one");
        file.section_by_name(FAT_BINARY).ok_or_else(none)?.data().map_err(damaged)?
    };
    let mut entries = bundle::entries(bundles)?;
    entries.retain(|entry| entry.id.contains("amdgcn-") && entry.size > 0);
    let held = entries.iter().map(|entry| target_id(&entry.id)).unique().join(", ");
    let is_wanted = |entry: &bundle::Entry| {
        let own = crate::asm::target_of_triple(&entry.id).ok().and_then(|own| own.processor());
        hint.processor().is_none_or(|wanted| own == Some(wanted))
    };
    let part = |(number, entry): (usize, bundle::Entry<'b>)| Part {
        name: format!("{name}[{number}:{}]", target_id(&entry.id)),
        content: Content::Bundled(entry),
        piece: None,
    };
    let parts: Vec<Part> = entries.into_iter().enumerate().filter(|it| is_wanted(&it.1)).map(part).collect();
    match (parts.is_empty(), hint.processor().filter(|_| !held.is_empty())) {
        (false, _) => Ok(parts),
        (true, Some(wanted)) => Err(Error::new(format!("it holds no code for {}, only for {held}", wanted.name))),
        (true, None) => Err(Error::new("its offload bundles hold no code object for an AMD GPU")),
    }
}

fn target_id(id: &str) -> String {
    id[id.find("gfx").unwrap_or(0)..].replace(char::is_control, " ")
}
