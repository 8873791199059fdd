//! Symbols that are measured from the program counter.
//!
//! The addend of `f@rel32@lo+4` makes up for the distance between `s_getpc` and the operand, so it has to grow when a
//! wait is put between them. Readers take that growth out again. The same address then reads as the same symbol, and
//! an addend that was forgotten as another.

use crate::text::regex;
use crate::{Function, Inst, Mark, Reg, Role, Value};
use itertools::Itertools;
use regex::{Captures, Regex};
use std::sync::LazyLock;

/// A symbol that the linker makes relative to the place where it stands, in assembly or MIR, and its addend.
pub(crate) static RELATIVE: LazyLock<Regex> = LazyLock::new(|| {
    let symbol = r#"(?i:@(?:rel|gotpcrel)(?:32@lo|32@hi|64)?)|amdgpu-(?:rel|gotprel)[\w-]*\) (?:@"[^"]*"|[^\s,]+)"#;
    regex(&format!(r"({symbol})(?:\s*([+-])\s*(0|[1-9]\d{{0,14}})\b)?"))
});

/// How many instructions after `s_getpc` may measure from it.
pub const PC_REACH: usize = 8;

/// An instruction or operand with `bytes` added to the addend of its relative symbol.
pub(crate) fn shifted(code: &str, bytes: i64) -> String {
    let with_addend = |found: &Captures| {
        let addend = found.get(3).and_then(|digits| digits.as_str().parse::<i64>().ok()).unwrap_or(0);
        let addend = bytes + if found.get(2).is_some_and(|sign| sign.as_str() == "-") { -addend } else { addend };
        let gap = if found[1].starts_with('@') { "" } else { " " };
        format!("{}{gap}{}{gap}{}", &found[1], if addend < 0 { '-' } else { '+' }, addend.abs())
    };
    RELATIVE.replace(code, with_addend).into_owned()
}

/// The addend of an operand that is nothing but a relative symbol.
pub(crate) fn addend(operand: &str) -> Option<i64> {
    let found = RELATIVE.captures(operand)?;
    let (whole, digits) = (found.get(0)?, found.get(3).map_or(Some(0), |it| it.as_str().parse::<i64>().ok())?);
    let is_alone = whole.end() == operand.len() && !operand[..whole.start()].contains(['+', '-', '*', '(']);
    is_alone.then_some(if found.get(2).is_some_and(|sign| sign.as_str() == "-") { -digits } else { digits })
}

/// What becomes of the low word of an `s_getpc`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LowWord {
    /// A symbol is added to it, which makes up for where it stands.
    Completed,
    /// It is overwritten unread, as shaders do that want only the high word.
    Dropped,
    /// It may be used as it is.
    Bare,
}

/// The line of the first `s_getpc` of whose low word this becomes.
pub(crate) fn first_counter(function: &Function, wanted: LowWord) -> Option<u32> {
    let fate = |at: usize| {
        let low = Reg::words(function.insts[at].writes().next()?.first_word(), 1);
        let later = &function.insts[at + 1..function.blocks[function.block_of(at)].insts.end];
        let user = later.iter().find(|it| it.reads().chain(it.writes()).any(|reg| reg.overlaps(low)));
        let is_symbolic =
            |inst: &Inst| inst.operands.iter().any(|it| matches!(it.value, Value::Symbol(_) | Value::Block(_)));
        Some(match user {
            Some(user) if !user.reads().any(|reg| reg.overlaps(low)) => LowWord::Dropped,
            Some(user) if is_symbolic(user) => LowWord::Completed,
            _ => LowWord::Bare,
        })
    };
    let mut counters = function.insts.iter().positions(|it| it.plays(Role::GetPc) && !it.marked(Mark::Computed));
    counters.find(|&at| fate(at) == Some(wanted)).map(|at| function.insts[at].line)
}
