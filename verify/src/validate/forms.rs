//! Gives the commuted, mirrored and shortened forms of an operation one name and one order of arguments.

use super::execute::Executor;
use super::term::Head;
use smallvec::smallvec;
use waitless_ir::semantics::{Builder, Term, WORD, Words};
use waitless_ir::{Class, Field, Inst, Meaning, Opcode, Operand, Trait, Value};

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
/// How they tell a matrix instruction that must accumulate in place from one that need not.
const TIED_FORMS: [(&str, &str); 1] = [("_mac_", "_")];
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

fn name_of(opcode: &Opcode, meaning: Meaning) -> &'static str {
    if meaning.is(Class::HasOwnForm) { opcode.name } else { opcode.stem }
}

/// The name of an instruction's operation on its operands as they stand.
pub fn own_name(meaning: Meaning) -> &'static str {
    let opcode = meaning.inst.opcode;
    let untied = meaning.is(Class::FillsAllLanes).then(|| renamed(opcode.name, &TIED_FORMS)).flatten();
    untied.map_or(name_of(opcode, meaning), |it| it.stem)
}

/// The name of an instruction's operation, and whether that takes the first two sources the other way round.
pub fn operation(meaning: Meaning) -> (&'static str, bool) {
    let (own, name_of) = (own_name(meaning), |opcode| name_of(opcode, meaning));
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

fn modifiers_of(inst: &Inst, source: &Operand) -> i64 {
    SOURCES.iter().find(|it| it.0 == source.field).and_then(|it| inst.imm(it.1)).unwrap_or(0)
}

/// Whether a constant of 64 bits is sure to be the same after its encoding in an instruction.
fn is_encodable(value: i64, meaning: Meaning) -> bool {
    let is_inline = (-16..=64).contains(&value);
    is_inline || if meaning.is(Class::EncodesHighWord) { value as u32 == 0 } else { (0..1 << 31).contains(&value) }
}

impl Executor<'_, '_> {
    /// A source as arguments, with a register that holds a constant as that constant. MIR gives a constant as the bits
    /// that a register would hold, where assembly may give its encoding. Only 0 is sure to be the same in every part.
    pub fn as_constant(&mut self, inst: &Inst, source: &Operand, mask: Option<Term>) -> Words {
        let words = self.argument(source, mask);
        let numbers: Option<Vec<u64>> = words.iter().map(|&it| self.arena.value(it)).collect();
        let (meaning, is_packed) = (self.rules.meaning(inst), inst.is(Trait::Vop3p));
        let is_whole = !inst.is(Trait::Sdwa) && (is_packed || modifiers_of(inst, source) & HIGH_HALF == 0);
        let number = match numbers.as_deref().filter(|_| self.state.is_mir() && !source.indexed) {
            Some(all @ [_, ..]) if all.iter().all(|&it| it == 0) => 0,
            Some(&[word]) if is_whole && !meaning.is(Class::MixesWidths) => (word as i32).into(),
            Some(&[low, high]) if is_whole && !is_packed && is_encodable((high << 32 | low) as i64, meaning) => {
                (high << 32 | low) as i64
            }
            _ => return words,
        };
        smallvec![self.arena.apply(Head::Immediate(None, number), &[])]
    }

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
        // Assembly lists the modifiers of packed sources by position, so they would stay behind.
        let has_lists = inst.operands.iter().any(|it| it.field == Field::Other && it.value != Value::Imm(0));
        let width = meaning.value(Class::PicksFloat);
        let is_symmetric =
            meaning.is(Class::Symmetric) || width != 0 && sources.iter().take(2).any(|&it| self.is_number(it, width));
        Form { name, sources, commutes: has_two && !has_lists && is_symmetric }
    }

    /// Whether a source is a constant that is no NaN of this width.
    fn is_number(&self, source: Term, width: i64) -> bool {
        let bits = match self.arena[source].head {
            Head::Immediate(None, value) => Some(value as u64),
            _ => self.arena.value(source),
        };
        bits.is_some_and(|bits| match width {
            16 => bits & 0x7fff <= 0x7c00,
            32 => !f32::from_bits(bits as u32).is_nan(),
            // Assembly may give only the high word.
            _ => !f64::from_bits(bits).is_nan() && !f64::from_bits(bits << 32).is_nan(),
        })
    }

    fn source(&mut self, inst: &Inst, operand: &Operand, mask: Option<Term>) -> Term {
        let meaning = self.rules.meaning(inst);
        let modifiers = modifiers_of(inst, operand);
        let mut words: Words = match operand.value {
            Value::Imm(value) if self.reads_words(meaning) => smallvec![self.arena.constant(value as u64 & WORD)],
            Value::Imm(value) => smallvec![self.arena.apply(Head::Immediate(None, value), &[])],
            _ if self.reads_words(meaning) => self.argument(operand, mask),
            _ => self.as_constant(inst, operand, mask),
        };
        if let Some(Head::Immediate(None, value)) = words.first().map(|&it| self.arena[it].head)
            && self.state.is_mir()
            && meaning.is(Class::ReadsHalves)
            && modifiers & HIGH_HALF == 0
        {
            words = smallvec![self.arena.apply(Head::Immediate(None, value & 0xffff), &[])];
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
