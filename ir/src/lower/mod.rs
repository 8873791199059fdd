//! Turns assembly as people write it into *plain* assembly, which has one instruction on each line, and back.
//!
//! Everything else in waitless sees only the plain text. A [`Source`] remembers the text that it was lowered from, so
//! that findings can name the user's lines, and edits can be made to the user's text.

mod conditions;
mod expander;
mod expansion;
mod fold;
mod macros;
mod preprocessor;
mod trail;
mod words;

pub(crate) use expander::{expanded, needs_expansion};
pub use trail::Written;
pub(crate) use words::Decoder;

use crate::print::lines::{Edits, Lines};
use crate::{Format, Result, Source};
use expansion::Expansion;
use std::sync::Arc;
use words::Decoding;

/// How a plain text has come about.
#[derive(Debug)]
pub(crate) struct Lowered {
    /// The text that it was made from, which may have been lowered itself.
    from: Source,
    how: Lowering,
}

#[derive(Debug)]
enum Lowering {
    /// Its macros, repetitions, conditions and included files were expanded.
    Macros(Box<Expansion>),
    /// Its instructions that are written as data were decoded.
    Words(Decoding),
}

impl Source {
    fn lowered_to(self, plain: String, how: Lowering) -> Source {
        let mut source = Source::new(&self.name, Format::Asm, plain.into_bytes());
        source.lowered = Some(Arc::new(Lowered { from: self, how }));
        source
    }

    /// The file as its author wrote it.
    pub fn written(&self) -> &Source {
        self.lowered.as_ref().map_or(self, |it| it.from.written())
    }

    /// The plain text as the assembler takes it: with data where its author has written data.
    pub(crate) fn as_assembled(&self) -> &Source {
        self.lowered.as_ref().filter(|it| matches!(it.how, Lowering::Words(_))).map_or(self, |it| &it.from)
    }

    /// The data that stands for the instruction on a line, if that was written as data.
    pub(crate) fn words_of(&self, line: u32) -> Option<&str> {
        let Lowering::Words(decoding) = &self.lowered.as_ref()?.how else { return None };
        decoding.words_of(line)
    }

    /// The author's file, changed so that it is lowered to this text with these edits.
    pub(crate) fn written_with(&self, edits: Edits) -> Result<Vec<u8>> {
        match self.lowered.as_deref() {
            None => Ok(Lines::new(self)?.render(edits)),
            Some(_) if edits.is_empty() => Ok(self.written().bytes().to_vec()),
            Some(Lowered { from, how: Lowering::Words(decoding) }) => from.written_with(decoding.edits(edits)),
            Some(Lowered { from, how: Lowering::Macros(expansion) }) => fold::folded(expansion, from, self, edits),
        }
    }
}
