//! Writes a code object as assembly that can be changed, and assembles that again.
//!
//! Every distance that a change would make wrong becomes a label or a symbol. The writer is not trusted: its text counts
//! only once it has been assembled, and the result compared with the object.

mod code;
mod compare;
mod data;
mod headers;
mod lines;
mod references;
mod symbols;

use super::header::{has_open_features, target_id};
use super::outline::Outline;
use super::{dwarf, listing};
use crate::asm::assembler::Assembler;
use crate::{Error, Result, TargetHint, Tools};
use object::{Object, ObjectKind, ObjectSection};
use references::References;
use symbols::Symbols;

/// The most code that is written as one text, which takes a hundred times as much memory.
const LARGEST_CODE: u64 = 64 << 20;

/// A code object as assembly.
#[derive(Clone)]
pub struct Disassembled {
    /// The assembly.
    pub text: Vec<u8>,
    /// Whether the object has debug information, of which the text keeps only the lines.
    pub has_debug_information: bool,
    /// A line of the text with a number that may be a distance between two sections, which no change would follow.
    pub(crate) fixed_distance: Option<u32>,
    assembler: Assembler,
    is_linked: bool,
    /// The gaps between its sections of data, if linked code addresses those.
    gaps: Option<Vec<u64>>,
}

impl std::fmt::Debug for Disassembled {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Disassembled").field("options", &self.assembler.options).finish_non_exhaustive()
    }
}

impl Disassembled {
    /// The code object of this text or of a changed one. It is linked if the original is.
    pub fn assemble(&self, text: &[u8]) -> Result<Vec<u8>> {
        let object = self.assembler.object(text)?;
        let object = if self.is_linked { self.assembler.link(&object)? } else { object };
        if self.gaps.as_ref().is_some_and(|gaps| super::elf(&object).is_ok_and(|it| data::gaps(&it) != *gaps)) {
            return Err(Error::new("its sections of data would move apart; change the object before it is linked"));
        }
        Ok(object)
    }

    /// `refine` may offer a text that is better to edit. It is taken if it assembles to the same object too.
    pub(crate) fn new(
        outline: &Outline,
        tools: &Tools,
        refine: impl FnOnce(&[u8]) -> Option<Vec<u8>>,
    ) -> Result<Disassembled> {
        let file = &outline.file;
        if !has_open_features(file) {
            return Err(Error::new("only code objects for HSA of version 4 or later can be written as assembly"));
        } else if super::layout::code_sections(file).map(|it| it.size()).sum::<u64>() > LARGEST_CODE {
            return Err(Error::new(format!(
                "it has more than {} MB of code, which is too much to write as one text",
                LARGEST_CODE >> 20
            )));
        }
        let decoded = super::code::decode(outline, None, tools)?;
        let mut hint = TargetHint::from_id(&target_id(file))?;
        if outline.processor.has_both_wave_sizes()
            && outline.user.over_stated(&decoded.declared.target)?.stated("wavefrontsize64") == Some(true)
        {
            hint.set("wavefrontsize64", true);
        }
        let (assembler, is_linked) = (Assembler::new(&hint, tools)?, file.kind() != ObjectKind::Relocatable);
        let listing = String::from_utf8_lossy(&decoded.listing);
        let (lines, mut symbols) = (listing::lines(file, &listing), Symbols::of(file));
        let references = References::of(outline, &lines, &mut symbols);
        let mut text = headers::opening(file, &assembler, is_linked);
        let headers = headers::Headers::of(outline, &text, &assembler, tools)?;
        let writer = code::Writer {
            outline,
            symbols: &symbols,
            references: &references,
            headers: &headers,
            source_lines: &decoded.source_lines,
        };
        text += &writer.sections(&lines, &assembler)?;
        let fixed_distance = data::write(&mut text, outline, &symbols, &references, &headers);
        text += &(symbols.undefined(file) + &headers.notes + &headers::signature(file));
        let has_debug_information = dwarf::has_lines(file);
        let gaps = (!references.linked.is_empty()).then(|| data::gaps(file));
        let mut found =
            Disassembled { text: text.into(), has_debug_information, fixed_distance, assembler, is_linked, gaps };
        let confirm =
            |found: &Disassembled, text: &[u8]| compare::confirm(outline, &references, &found.assemble(text)?);
        match references
            .has_bare_counters
            .then(|| refine(&found.text))
            .flatten()
            .filter(|it| confirm(&found, it).is_ok())
        {
            Some(refined) => found.text = refined,
            None => confirm(&found, &found.text)
                .map_err(|error| Error::new(format!("it cannot be written as assembly: {}", error.cause())))?,
        }
        Ok(found)
    }
}
