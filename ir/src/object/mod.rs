//! Code objects, and the files that hold them.
//!
//! `container` finds the GPU code in a file. The other modules make a listing of one code object, which the reader of
//! assembly then takes.

mod calls;
mod code;
mod container;
mod data;
mod descriptor;
mod distinct;
mod layout;
mod listing;
mod pieces;
mod relocations;
mod waves;

pub(crate) use code::{Disassembly, disassemble, has_code, hint_for};
pub use container::{Contents, Holds};
pub(crate) use container::{contents, holds};
pub(crate) use data::data;

use crate::{Error, Result, TargetHint};
use container::{Content, Kind};
use itertools::Itertools;
use object::Endianness;
use object::read::elf::ElfFile64;
use std::borrow::Cow;

type Elf<'b> = ElfFile64<'b, Endianness>;

/// A text or a code object that can be read by itself.
#[derive(Clone, Debug)]
pub struct Part<'b> {
    /// The file's name, and for code within a container, which of its members or entries it is.
    pub name: String,
    content: Content<'b>,
    /// For code within a container, what that says of its target.
    pub(crate) listed_for: Option<TargetHint>,
    pub(crate) piece: Option<pieces::Piece>,
}

impl<'b> Part<'b> {
    /// Whether it is all of its file.
    pub fn is_whole(&self) -> bool {
        self.listed_for.is_none()
    }

    /// Calls `work` with runs of its functions that have about `size` bytes of code each, or else with itself.
    pub fn in_pieces<T>(&self, size: u64, work: impl FnOnce(&[Part]) -> T) -> Result<T> {
        let bytes = self.bytes().map_err(|error| error.in_file(&self.name))?;
        let (name, listed_for) = (&self.name, &self.listed_for);
        let part =
            |piece| Part { name: name.clone(), content: Content::Plain(&bytes), listed_for: listed_for.clone(), piece };
        let pieces = if is_code_object(&bytes) { pieces::cut(&bytes, size) } else { Ok(None) };
        Ok(match pieces.map_err(|error| error.in_file(name))? {
            Some(pieces) => work(&pieces.into_iter().map(Some).map(part).collect_vec()),
            None => work(&[part(None)]),
        })
    }

    /// Its bytes, which are a code object or meant as text.
    pub(crate) fn bytes(&self) -> Result<Cow<'b, [u8]>> {
        let bytes = self.content.bytes()?;
        match Kind::of(&bytes) {
            Kind::CodeObject | Kind::Text => Ok(bytes),
            // The reader of text says where its first NUL is.
            Kind::Unknown if self.is_whole() => Ok(bytes),
            other => Err(other.refusal()),
        }
    }
}

pub(crate) fn is_code_object(bytes: &[u8]) -> bool {
    Kind::of(bytes) == Kind::CodeObject
}

/// A code object that has the form which LLVM's disassembler and this reader need.
fn elf(bytes: &[u8]) -> Result<Elf<'_>> {
    if bytes.get(4..6) != Some(&[object::elf::ELFCLASS64, object::elf::ELFDATA2LSB]) {
        return Err(Error::new("this code object is not 64-bit and little-endian; those for R600 are not supported"));
    }
    let file = Elf::parse(bytes).map_err(damaged)?;
    match file.elf_section_table().is_empty() {
        true => Err(Error::new("this code object has lost its section headers; check it before they are stripped")),
        false => Ok(file),
    }
}

fn damaged(error: object::Error) -> Error {
    Error::new(format!("the ELF file is damaged or cut short: {error}"))
}

/// The little-endian number that some bytes, at most eight, spell.
fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// `size` bytes from `offset` on, if they are there.
fn slice(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)
}
