//! What the encoding of an instruction says of it, as the comment of `llvm-objdump` or the assembler shows that.

use super::code::Line;
use super::layout::Placed;
use super::{lex, number};
use crate::{Class, Format, Inst, Mark, Rules, Source, Trait, Value};

/// The address and the first word of the encoding.
fn listed(comment: &str) -> Option<(u64, u32)> {
    let (address, encoding) = comment.strip_prefix("// ")?.split_once(':').filter(|(address, _)| address.len() >= 8)?;
    Some((u64::from_str_radix(address, 16).ok()?, u32::from_str_radix(encoding.get(1..9)?, 16).ok()?))
}

impl Source {
    /// The address of the instruction on a line of disassembly.
    pub fn address(&self, line: u32) -> Option<u64> {
        let text = matches!(self.format, Format::Listing | Format::Object).then(|| self.line(line))?;
        listed(&text[lex::comment_start(&text)..]).map(|(address, _)| address)
    }
}

/// Adds to a line what its comment shows, if that is a listing's.
pub(super) fn annotate(line: &mut Line, text: &str, comment: &str, rules: &Rules) {
    let Some((address, word)) = listed(comment) else { return };
    (line.address, line.place) = (Some(address), Some(address));
    // The linker fills gaps with zeros, which decode as an instruction.
    line.is_data = word == 0;
    note_distance(line, word, rules);
    note_literals(line, text, comment);
}

/// Adds to a line what the assembler has made of it.
pub(super) fn place(line: &mut Line, text: &str, placed: &Placed, rules: &Rules) {
    (line.place, line.literal) = (Some(placed.address), placed.word(1).filter(|_| placed.bytes.len() == 8));
    placed.word(0).into_iter().for_each(|word| note_distance(line, word, rules));
    if placed.is_decoded {
        // The assembler may have no syntax for it.
        line.inst.mark_if(Mark::Kept, !line.inst.is(Trait::Sopp));
        note_literals(
            line,
            text,
            &(0..).map_while(|at| placed.word(at)).map(|it| format!(" {it:08X}")).collect::<String>(),
        );
    }
}

fn note_distance(line: &mut Line, word: u32, rules: &Rules) {
    if !line.inst.jumps() {
        return;
    }
    line.offset = Some(word as i16);
    let faulty = rules.meaning(&line.inst).value(Class::FaultyBranchOffset);
    if line.inst.is(Trait::Branch) && line.inst.is(Trait::Sopp) && i64::from(word as i16) == faulty {
        line.unsupported = Some("a branch over this distance goes wrong on this processor".into());
    }
}

fn note_literals(line: &mut Line, text: &str, encoding: &str) {
    tell_inline_halves(&mut line.inst, encoding);
    if shows_small_literal(&line.inst, text) {
        line.unsupported = Some("this literal is the high word of a double, and reads like a small integer".into());
    }
}

/// A disassembler prints an inline integer in decimal, so a small number in hexadecimal is a literal.
fn shows_small_literal(inst: &Inst, text: &str) -> bool {
    let is_small =
        |word: &&str| word.starts_with("0x") && number::integer(word).is_some_and(|it| (1..=64).contains(&it));
    inst.is(Trait::Valu) && inst.opcode.stem.contains("F64") && lex::words(text).iter().any(is_small)
}

/// A disassembler prints an inline float as the same 16 bits as a literal, though an operation on integers gets others.
fn tell_inline_halves(inst: &mut Inst, encoding: &str) {
    const INLINE_HALVES: [i64; 9] = [0x3118, 0x3800, 0xb800, 0x3c00, 0xbc00, 0x4000, 0xc000, 0x4400, 0xc400];
    let is_wanted = inst.is(Trait::Valu) && inst.opcode.stem.contains("16");
    for operand in inst.operands.iter_mut().filter(|_| is_wanted) {
        if let Value::Imm(half) = operand.value
            && operand.field.modifiers().is_some()
            && INLINE_HALVES.contains(&half)
            && !encoding.contains(&format!(" {half:08X}"))
        {
            operand.value = Value::symbol(&format!("inline {half:x}"));
        }
    }
}
