//! Gives the commuted, mirrored and shortened forms of an operation one name and one order of arguments.

use super::execute::Executor;
use super::term::Head;
use smallvec::smallvec;
use waitless_ir::semantics::{Builder, Term, WORD, Words};
use waitless_ir::{Class, Field, Inst, Meaning, Opcode, Operand, Value};

/// How LLVM's names tell an operation from its mirror image.
const MIRRORS: [(&str, &str); 6] = [
    ("_GT_", "_LT_"),
    ("_GE_", "_LE_"),
    ("_NGT_", "_NLT_"),
    ("_NGE_", "_NLE_"),
    ("SUBREV", "SUB"),
    ("SUBBREV", "SUBB"),
];
/// How they tell the short forms of a multiply-add from the long one.
const SHORT_FORMS: [(&str, &str); 6] =
    [("FMAC", "FMA"), ("FMAAK", "FMA"), ("FMAMK", "FMA"), ("MAC", "MAD"), ("MADAK", "MAD"), ("MADMK", "MAD")];
/// Each source, with the field of its modifiers.
const SOURCES: [(Field, Field); 3] =
    [(Field::Src0, Field::Src0Modifiers), (Field::Src1, Field::Src1Modifiers), (Field::Src2, Field::Src2Modifiers)];
/// The modifier that selects a source's high half.
const HIGH_HALF: i64 = 4;

/// The name of the operation that makes one argument of a source's words and modifiers.
const SOURCE: &str = "source";

/// An operation and its sources, in the one form that stands for all.
pub struct Form {
    pub name: &'static str,
    pub sources: Words,
    pub commutes: bool,
}

fn renamed(name: &str, changes: &[(&str, &str)]) -> Option<&'static Opcode> {
    let (from, to) = changes.iter().find(|(from, _)| name.contains(from))?;
    let name = name.replacen(from, to, 1);
    ["", "_e64", "_e32"].iter().find_map(|suffix| Opcode::named(&format!("{name}{suffix}")))
}

/// The name of an instruction's operation, and whether that takes the first two sources the other way round.
pub fn operation(meaning: Meaning) -> (&'static str, bool) {
    let name_of = |opcode: &Opcode| if meaning.is(Class::HasOwnForm) { opcode.name } else { opcode.stem };
    let own = name_of(meaning.inst.opcode);
    let other = |class, changes| {
        (meaning.is(Class::HasPlainSources) && meaning.is(class)).then(|| renamed(own, changes)).flatten().map(name_of)
    };
    match other(Class::Mirrored, &MIRRORS) {
        Some(name) => (name, true),
        None => (other(Class::ShortMultiplyAdd, &SHORT_FORMS).unwrap_or(own), false),
    }
}

/// Whether an operation is known to change with the order of its arguments, as one that has a mirror image does.
pub fn is_ordered(name: &str) -> bool {
    name == SOURCE || MIRRORS.iter().any(|(_, own)| name.contains(own))
}

/// Whether an operand is a source of an instruction with plain sources, or modifies one.
pub fn is_in_form(operand: &Operand) -> bool {
    operand.field == Field::Imm || SOURCES.iter().any(|it| operand.field == it.0 || operand.field == it.1)
}

impl Executor<'_, '_> {
    /// The form of an instruction with plain sources.
    pub fn form(&mut self, inst: &Inst, mask: Option<Term>) -> Form {
        let meaning = self.rules.meaning(inst);
        let is_source = |it: &&Operand| it.field == Field::Imm || SOURCES.iter().any(|(field, _)| it.field == *field);
        let operands = inst.operands.iter().filter(|it| !it.written).filter(is_source);
        let mut sources: Words = operands.map(|it| self.source(inst, it, mask)).collect();
        let ((name, is_mirrored), has_two) = (operation(meaning), sources.len() >= 2);
        if is_mirrored && has_two {
            sources.swap(0, 1);
        }
        Form { name, sources, commutes: has_two && meaning.is(Class::Symmetric) }
    }

    fn source(&mut self, inst: &Inst, operand: &Operand, mask: Option<Term>) -> Term {
        let meaning = self.rules.meaning(inst);
        let modifiers = SOURCES.iter().find(|it| it.0 == operand.field).and_then(|it| inst.imm(it.1)).unwrap_or(0);
        let mut words: Words = match operand.value {
            Value::Imm(value) if self.reads_words(meaning) => smallvec![self.arena.constant(value as u64 & WORD)],
            Value::Imm(value) => smallvec![self.arena.apply(Head::Immediate(None, value), &[])],
            _ => self.argument(operand, mask),
        };
        // MIR gives a constant operand as the bits that a register would hold. Assembly may give its encoding.
        if self.state.is_mir() && !inst.is(waitless_ir::Trait::Vop3p) {
            let numbers: Option<Vec<u64>> = words.iter().map(|&it| self.arena.value(it)).collect();
            let is_half = meaning.is(Class::ReadsHalves) && modifiers & HIGH_HALF == 0;
            let number = match (operand.value, numbers.as_deref()) {
                (Value::Imm(value), _) if is_half => Some(value & 0xffff),
                (_, Some(&[word])) if is_half => Some(word as i64 & 0xffff),
                (_, Some(&[low, high])) => Some((high << 32 | low) as i64),
                _ => None,
            };
            words = number.map_or(words, |it| smallvec![self.arena.apply(Head::Immediate(None, it), &[])]);
        }
        words.extend(
            (modifiers != 0).then(|| self.arena.apply(Head::Immediate(Some(Field::Src0Modifiers), modifiers), &[])),
        );
        match words[..] {
            [word] => word,
            _ => self.arena.apply(Head::Operation { name: SOURCE, commutes: false }, &words),
        }
    }
}
