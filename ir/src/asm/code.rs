//! The lines and labels of one section, before its functions are known.

use super::declared::Declared;
use crate::{Inst, Role};

/// An instruction, or something else that takes up room in code.
pub(super) struct Line<'t> {
    pub inst: Inst,
    /// Its last operand that only the linker can give a value.
    pub symbol: Option<&'t str>,
    /// The address that a listing shows.
    pub address: Option<u64>,
    /// That, or else where the assembler puts it, if it has been asked.
    pub place: Option<u64>,
    /// The value that the assembler gives its symbol.
    pub literal: Option<u32>,
    /// The distance in words that a branch encodes.
    pub offset: Option<i16>,
    pub unsupported: Option<String>,
    pub is_data: bool,
    /// Its place among the items of the text. Until the functions are known, a [`crate::Destination`] is such a number.
    pub number: u32,
}

impl Line<'_> {
    pub fn new(inst: Inst) -> Self {
        let (symbol, address, place, literal, offset, unsupported) = Default::default();
        Line { inst, symbol, address, place, literal, offset, unsupported, is_data: false, number: u32::MAX }
    }

    pub fn unsupported(line: u32, cause: String) -> Self {
        Line { unsupported: Some(cause), ..Line::new(Inst::opaque(line)) }
    }

    pub fn is_padding(&self) -> bool {
        self.is_data || matches!(self.inst.opcode.role, Role::Nop | Role::CodeEnd | Role::EndProgram)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Label<'t> {
    pub name: &'t str,
    /// The index of the line that follows it.
    pub at: usize,
    pub line: u32,
}

impl Label<'_> {
    pub fn ends_function(&self) -> bool {
        self.name.starts_with(".Lfunc_end")
    }
}

/// Those of some sorted labels that stand before a line.
pub(super) fn standing_at<'l, 't>(labels: &'l [Label<'t>], at: usize) -> impl Iterator<Item = &'l Label<'t>> {
    labels[labels.partition_point(|label| label.at < at)..].iter().take_while(move |label| label.at == at)
}

/// The content of one section. Each list is in the order of the text.
#[derive(Default)]
pub(super) struct Code<'t> {
    pub lines: Vec<Line<'t>>,
    pub labels: Vec<Label<'t>>,
    /// The symbols whose sizes are stated, and where.
    pub ends: Vec<Label<'t>>,
    /// The places at which the assembler pads.
    pub paddings: Vec<usize>,
    /// How each of them is sized.
    pub fillings: Vec<Filling>,
}

/// The nops that a directive stands for.
#[derive(Clone, Copy)]
pub(super) enum Filling {
    /// As many as reach a multiple of this many bytes.
    Aligned(u64),
    /// This many bytes of them.
    Bytes(u64),
    /// A number that is not known.
    Unknown,
}

impl<'t> Code<'t> {
    /// The [`Line::number`] behind each label with a wanted name.
    pub fn lines_labelled(&self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = u32> {
        self.labels.iter().filter(move |it| is_wanted(it.name)).filter_map(|it| Some(self.lines.get(it.at)?.number))
    }

    /// In a listing, the address of each symbol, and then that of the last line.
    pub fn addresses(&self) -> impl Iterator<Item = (&'t str, u64)> {
        let places = self.labels.iter().map(|it| (it.name, self.lines.get(it.at))).chain([("", self.lines.last())]);
        places.filter_map(|(name, line)| Some((name, line?.address?)))
    }

    pub fn is_compiled(&self, declared: &Declared) -> bool {
        declared.is_compiled || self.labels.iter().any(Label::ends_function)
    }
}
