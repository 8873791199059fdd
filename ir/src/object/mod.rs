//! Code objects, and the files that hold them.
//!
//! `container` finds the GPU code in a file. The other modules make a listing of one code object, which the reader of
//! assembly then takes. `assembly` writes one as a text that can be changed and assembled again.

mod assembly;
mod calls;
mod code;
mod container;
mod data;
mod descriptor;
mod distinct;
mod dwarf;
mod encodings;
mod header;
mod layout;
mod listing;
mod outline;
mod pieces;
mod relocations;
mod waves;

pub use assembly::Disassembled;
pub(crate) use code::{Disassembly, disassemble, has_code};
pub use container::{Contents, Holds, Part};
pub(crate) use container::{contents, holds, is_code_object};
pub(crate) use data::data;
pub(crate) use header::{damaged, elf, hint_for};
pub(crate) use listing::extent;
pub(crate) use outline::Outline;
pub use pieces::Kernels;
pub(crate) use pieces::cut;
