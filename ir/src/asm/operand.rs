//! One operand of an instruction: a register, a constant, or something that the linker fills in.

use super::lex::{call, names, words};
use super::number::{Symbols, integer, substituted, value_of};
use crate::error::quote;
use crate::{Reg, Value};
use smallvec::SmallVec;

/// The bits of `src0_modifiers` and its kin, as MIR has them.
const NEGATED: u8 = 1;
const ABSOLUTE: u8 = 2;
const SIGN_EXTENDED: u8 = 16;
/// The most registers in a tuple.
const WIDEST: u32 = 32;

/// An operand as it is written, before it has a role.
#[derive(Clone, Debug)]
pub(super) struct Written<'t> {
    pub text: &'t str,
    pub value: Value,
    pub modifiers: u8,
    /// The number, if it is written as a floating-point one. `value` then has its pattern of 32 bits.
    pub float: Option<f64>,
    /// The width of the literal that `lit` or `lit64` asks for, or 0.
    pub literal_bits: u8,
    /// The further registers of a list such as `[v4, v9]`.
    pub rest: SmallVec<[Reg; 4]>,
}

impl<'t> Written<'t> {
    pub fn new(text: &'t str, value: Value) -> Self {
        Written { text, value, modifiers: 0, float: None, literal_bits: 0, rest: SmallVec::new() }
    }

    pub fn is_register(&self) -> bool {
        matches!(self.value, Value::Reg(_))
    }

    pub fn is_off(&self) -> bool {
        self.text.eq_ignore_ascii_case("off")
    }
}

/// Reads a register's name.
pub(crate) fn register(word: &str) -> Option<Reg> {
    register_with(word, &Symbols::default()).ok().flatten()
}

/// Reads what may be a register's name. One that can be nothing else but names no register is an error.
fn register_with(word: &str, symbols: &Symbols) -> Result<Option<Reg>, String> {
    let letters = word.bytes().take_while(u8::is_ascii_alphabetic).count();
    let Some(file) = Reg::file(&word[..letters]) else {
        return Ok(if letters > 0 { Reg::named(word) } else { None });
    };
    let (number, high) = match word[letters..].trim_start().rsplit_once('.') {
        Some((number, "l" | "L")) => (number, Some(false)),
        Some((number, "h" | "H")) => (number, Some(true)),
        _ => (word[letters..].trim_start(), None),
    };
    let reg = if let Some(range) = number.strip_prefix('[') {
        let bound = |text: &str| u32::try_from(value_of(text, symbols)?).ok();
        range.strip_suffix(']').and_then(|range| {
            let (first, last) = range.split_once(':').unwrap_or((range, range));
            let first = bound(first)?;
            file.slice(first, bound(last)?.checked_sub(first).filter(|&more| more < WIDEST)? + 1)
        })
    } else if !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit()) {
        number.parse().ok().and_then(|number| file.slice(number, 1))
    } else {
        return Ok(None);
    };
    let reg = reg.ok_or_else(|| format!("{} names no register", quote(word)))?;
    Ok(Some(high.map_or(reg, |high| reg.half(high))))
}

/// Takes one modifier, such as the sign of `-v0`, from around an operand.
fn unwrap_modifier(word: &str) -> Option<(&str, u8)> {
    match word.as_bytes().first()? {
        b'|' => Some((word[1..].strip_suffix('|')?, ABSOLUTE)),
        b'-' => (!word[1..].trim_start().starts_with('-')).then_some((&word[1..], NEGATED)),
        _ if !word.ends_with(')') => None,
        _ => {
            let (name, inner) = call(word)?;
            let known = [("neg", NEGATED), ("abs", ABSOLUTE), ("sext", SIGN_EXTENDED), ("lit", 0), ("lit64", 0)];
            known.iter().find_map(|&(word, bit)| word.eq_ignore_ascii_case(name).then_some((inner, bit)))
        }
    }
}

fn float(word: &str) -> Option<f64> {
    let (sign, digits) = word.strip_prefix('-').map_or((1.0, word), |rest| (-1.0, rest.trim_start()));
    let is_number = digits.starts_with(|it: char| it.is_ascii_digit()) && digits.contains(['.', 'e']);
    Some(sign * is_number.then(|| digits.parse::<f64>().ok())??)
}

/// A numbered register or a small number as LLVM prints them, which most operands are.
pub(super) fn plain(text: &str) -> Option<Written<'_>> {
    let number = |digits: &[u8]| match digits {
        [] | [b'0', _, ..] | [_, _, _, _, _, ..] => None,
        _ => digits.iter().try_fold(0, |value, digit| Some(10 * value + char::from(*digit).to_digit(10)?)),
    };
    let value = match text.as_bytes() {
        [prefix @ (b'v' | b's'), rest @ ..] => {
            let (first, last) = match rest {
                [b'[', range @ .., b']'] => {
                    let (first, last) = range.split_at(range.iter().position(|&byte| byte == b':')?);
                    (number(first)?, number(&last[1..])?)
                }
                digits => number(digits).map(|number| (number, number))?,
            };
            let file = if *prefix == b'v' { Reg::VGPRS } else { Reg::SGPRS };
            Value::Reg(file.slice(first, last.checked_sub(first).filter(|&more| more < WIDEST)? + 1)?)
        }
        digits => Value::Imm(number(digits)?.into()),
    };
    Some(Written::new(text, value))
}

impl Written<'_> {
    /// Keeps a forced literal as its text where it may not mean what the bare number does: a vector instruction may
    /// have no room for it, and a wide operation extends it otherwise.
    pub fn keep_literal(&mut self, opcode: &crate::Opcode) {
        let has = |kinds: &[&str]| kinds.iter().any(|kind| opcode.stem.contains(kind));
        let Value::Imm(number) = self.value else { return };
        let differs = match self.literal_bits {
            32 => opcode.is(crate::Trait::Valu) || has(&["64"]),
            64 => has(&["F64", "I64"]) && matches!(number >> 32, 0 | -1),
            _ => false,
        };
        if differs {
            self.value = Value::symbol(&format!("lit{}({number}, {:?})", self.literal_bits, self.float));
        }
    }
}

pub(super) fn operand<'t>(text: &'t str, symbols: &Symbols) -> Result<Written<'t>, String> {
    let mut written = Written::new(text, Value::Imm(0));
    if let Some(list) = text.strip_prefix('[').and_then(|list| list.strip_suffix(']')) {
        let entry =
            |word: &&str| register_with(word, symbols)?.ok_or_else(|| format!("{} is no register", quote(word)));
        written.rest = words(list).iter().map(entry).collect::<Result<_, _>>()?;
        if written.rest.is_empty() {
            return Err("this list of registers is empty".into());
        }
        written.value = Value::Reg(written.rest.remove(0));
        return Ok(written);
    }
    let mut word = text;
    for _ in 0..4 {
        let constant = || value_of(word, symbols).map(Value::Imm);
        if let Some(value) = register_with(word, symbols)?.map(Value::Reg).or_else(constant) {
            return Ok(Written { value, ..written });
        }
        if let float @ Some(number) = float(word) {
            return Ok(Written { value: Value::Imm((number as f32).to_bits().into()), float, ..written });
        }
        let Some((inner, bit)) = unwrap_modifier(word) else { break };
        if bit == 0 {
            written.literal_bits = if word.get(3..5) == Some("64") { 64 } else { 32 };
        }
        (word, written.modifiers) = (inner.trim(), written.modifiers | bit);
    }
    // A register inside other text must not pass for a symbol, or its use would go unseen.
    if names_register(text, symbols) || text.contains(['[', '\\', '%', '{']) {
        return Err(format!("{} is neither a register nor a constant", quote(text)));
    }
    if names(text).all(|name| integer(name).is_some() || name.bytes().all(|byte| byte.is_ascii_digit())) {
        let why = "it is malformed, too large or nested too deeply";
        return Err(format!("the value of {} is not known: {why}", quote(text)));
    }
    Ok(Written { value: Value::symbol(&substituted(text, symbols)), modifiers: 0, ..written })
}

/// Whether a register's name stands anywhere in a text.
pub(super) fn names_register(text: &str, symbols: &Symbols) -> bool {
    let is_tuple = |name: &str| Reg::file(name).is_some() && text.contains(&format!("{name}["));
    names(text).any(|name| !matches!(register_with(name, symbols), Ok(None)) || is_tuple(name))
}
