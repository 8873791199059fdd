//! What the code of one function shows of its wave size.

use crate::Reg;
use crate::asm::register;
use crate::object::listing::Line;
use crate::text::regex;
use itertools::Itertools;
use regex::Regex;
use std::sync::LazyLock;

/// What is known of the wave size of one function.
#[derive(Clone, Copy)]
pub(super) enum Size {
    Stated(u32),
    /// With what shows it.
    Inferred(u32, &'static str),
    /// Nothing shows it, and the registers in use do not depend on it.
    Immaterial,
    Undecided,
}

impl Size {
    pub fn lanes(self) -> Option<u32> {
        match self {
            Size::Stated(lanes) | Size::Inferred(lanes, _) => Some(lanes),
            Size::Immaterial | Size::Undecided => None,
        }
    }
}

/// Scalar operations on all of EXEC.
static WAVE64: LazyLock<Regex> = LazyLock::new(|| regex(r"^s_\w+(exec_b64|_b64 .*(?-u:\b)exec(?-u:\b))"));
/// Dual issue, and the operations that save a mask of 32 lanes.
static WAVE32: LazyLock<Regex> = LazyLock::new(|| regex(r"^(v_dual_|s_\w+exec_b32)"));
/// Operations that change the low half of EXEC or combine a mask with it.
static LOW_EXEC: LazyLock<Regex> = LazyLock::new(|| regex(r"^s_(\w+_b32 exec_lo|(and|x?or)\w*_b32 .*exec_lo)"));

/// The wave size of a function that has instructions which serve only one.
pub(super) fn of_instructions(lines: &[Line]) -> Option<u32> {
    let shown =
        [(32, &WAVE32), (64, &WAVE64)].into_iter().filter(|(_, it)| lines.iter().any(|line| it.is_match(line.code())));
    shown.map(|(lanes, _)| lanes).exactly_one().ok()
}

fn operands<'l>(line: &Line<'l>) -> impl Iterator<Item = &'l str> + use<'l> {
    line.code().split([' ', ',', '|', '(', ')']).skip(1).map(|it| it.trim_start_matches('-'))
}

/// What can be said of a function from its listings as wave32 and as wave64.
pub(super) fn of_masks(narrow: &[Line], wide: &[Line]) -> Size {
    let pairs = narrow.iter().zip(wide).flat_map(|(narrow, wide)| operands(narrow).zip(operands(wide)));
    let masks = pairs.filter(|(narrow, wide)| narrow != wide).filter_map(|(narrow, _)| register(narrow));
    let masks: Vec<Reg> = masks.unique().collect();
    let is_aligned = narrow.len() == wide.len();
    // A mask of 64 lanes starts at an even register.
    let has_odd_mask = is_aligned && masks.iter().any(|it| Reg::SGPRS.contains(*it) && it.first_word() % 2 == 1);
    let has = |test: &dyn Fn(&str) -> bool| narrow.iter().any(|line| test(line.code()));
    if has_odd_mask
        || has(&|code| LOW_EXEC.is_match(code)) && !has(&|code| code.contains("exec_hi") || WAVE64.is_match(code))
    {
        return Size::Inferred(32, "as its lane masks have");
    }
    // Only wave64 has a hazard between a mask and a scalar operation on either half of it.
    let shares_mask = |line: &Line| {
        let is_shared = |reg: Reg, mask: &Reg| {
            reg.overlaps(Reg::words(mask.first_word() + 1, 1)) || line.code().starts_with("s_") && reg.overlaps(*mask)
        };
        operands(line).filter_map(register).any(|reg| masks.iter().any(|mask| is_shared(reg, mask)))
    };
    let is_same_code = is_aligned && narrow.iter().zip(wide).all(|(narrow, wide)| narrow.size == wide.size);
    match narrow.iter().any(shares_mask) || !is_same_code {
        true => Size::Undecided,
        false if masks.is_empty() => Size::Immaterial,
        false => Size::Inferred(32, "the processor's default"),
    }
}
