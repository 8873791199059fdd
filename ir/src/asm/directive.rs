//! What a directive does to the code around it. One that is not known to leave code alone counts as data.

use super::code::{Code, Filling, Label, Line};
use super::lex::split_name;
use super::number::{Symbols, value_of};
use crate::error::quote;
use crate::{Field, Role};

/// The starts of the directives that put no bytes where they stand.
#[rustfmt::skip]
const INERT: [&str; 36] = [
    ".amd", ".end_amd", ".hsa", ".cfi_", ".cv_", ".loc", ".file", ".line", ".stab", ".type", ".size", ".hidden",
    ".protected", ".internal", ".weak", ".extern", ".comm", ".lcomm", ".symver", ".ident", ".version", ".addrsig",
    ".cg_profile", ".pseudoprobe", ".lto_", ".memtag", ".no_dead_strip", ".print", ".warning", ".subsection", ".macros_",
    ".noaltmacro", ".purgem", ".p2align", ".balign", ".align",
];
/// The encoding of `s_nop 0` on every processor.
const NOP_WORD: u64 = 0xbf80_0000;

const LONGEST_CLAUSE: i64 = 64;

pub(crate) fn may_hold_data(directive: &str) -> bool {
    !INERT.iter().any(|start| directive.starts_with(start))
}

impl<'t> Code<'t> {
    fn is_in_clause(&self) -> bool {
        let members = |line: &Line| line.inst.imm(Field::Simm16).filter(|_| line.inst.plays(Role::Clause));
        let mut earlier = (0..LONGEST_CLAUSE).zip(self.lines.iter().rev());
        earlier.any(|(behind, line)| members(line).is_some_and(|count| behind <= count % LONGEST_CLAUSE))
    }

    pub(super) fn directive(&mut self, line: u32, name: &str, arguments: &'t str, symbols: &Symbols) {
        let at = self.lines.len();
        let value = |word: &str| u64::try_from(value_of(word, symbols)?).ok();
        let is_nop = |word: &str| value(word) == Some(NOP_WORD);
        let words: Vec<&str> = arguments.split(',').map(str::trim).collect();
        let is_alignment = name.contains("align") && !may_hold_data(name);
        let is_nops = match words[..] {
            [_, "4", fill] if name == ".fill" => is_nop(fill),
            [_] | [_, "", ..] => is_alignment,
            [_, fill, ..] => is_alignment && name.ends_with('l') && is_nop(fill),
            [] => false,
        };
        if name == ".size" {
            self.ends.push(Label { name: split_name(arguments.trim_start()).0, at, line });
        } else if name == ".reloc" {
            self.lines.push(Line::unsupported(line, "`.reloc` lets the linker change an instruction".into()));
        } else if is_nops && self.is_in_clause() {
            self.lines.push(Line::unsupported(line, "this may put nops into a clause".into()));
        } else if is_nops {
            // Elsewhere nops can only help.
            self.paddings.push(at);
            self.fillings.push(match value(words[0]) {
                Some(count) if !is_alignment => Filling::Bytes(count.saturating_mul(4)),
                // A third argument limits the padding.
                Some(_) if words.len() > 2 => Filling::Unknown,
                Some(power @ ..64) if name.starts_with(".p2align") => Filling::Aligned(1 << power),
                Some(bytes) => Filling::Aligned(bytes),
                None => Filling::Unknown,
            });
        } else if is_alignment || may_hold_data(name) {
            let goes_on =
                self.lines.last().is_some_and(|last| last.is_data) && self.labels.last().is_none_or(|it| it.at < at);
            if !goes_on {
                let cause = format!("control reaches the data of {}, which is not decoded", quote(name));
                self.lines.push(Line { is_data: true, ..Line::unsupported(line, cause) });
            }
        }
    }
}
