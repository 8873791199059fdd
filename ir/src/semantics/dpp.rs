//! The number of a DPP control, which assembly spells in words (ISA manuals, DPP_CTRL).

use crate::{Field, Inst, Value};
use rustc_hash::FxHashMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

/// The controls that take a number, each with what is added to that.
const NUMBERED: [(&str, RangeInclusive<u64>, u64); 12] = [
    ("row_shl", 1..=15, 0x100),
    ("row_shr", 1..=15, 0x110),
    ("row_ror", 1..=15, 0x120),
    ("wave_shl", 1..=1, 0x12f),
    ("wave_rol", 1..=1, 0x133),
    ("wave_shr", 1..=1, 0x137),
    ("wave_ror", 1..=1, 0x13b),
    ("row_bcast", 15..=15, 0x133),
    ("row_bcast", 31..=31, 0x124),
    ("row_share", 0..=15, 0x150),
    ("row_newbcast", 0..=15, 0x150),
    ("row_xmask", 0..=15, 0x160),
];
const PLAIN: [(&str, u64); 2] = [("row_mirror", 0x140), ("row_half_mirror", 0x141)];

static CONTROLS: LazyLock<FxHashMap<Value, u64>> = LazyLock::new(|| {
    let quad = |it: u64| (format!("quad_perm:[{},{},{},{}]", it & 3, it >> 2 & 3, it >> 4 & 3, it >> 6), it);
    let numbered =
        NUMBERED.into_iter().flat_map(|(name, all, base)| all.map(move |it| (format!("{name}:{it}"), base + it)));
    let all = (0..0x100).map(quad).chain(numbered).chain(PLAIN.map(|(name, it)| (name.to_owned(), it)));
    all.map(|(text, number)| (Value::symbol(&text), number)).collect()
});

/// None if another operand, such as `fi`, may change what the control means.
pub(super) fn control(inst: &Inst) -> Option<u64> {
    let is_other = |it: &crate::Operand| it.field == Field::Other && it.value != Value::Imm(0);
    let has_masks = [Field::RowMask, Field::BankMask].iter().all(|&it| inst.imm(it).is_some());
    match inst.operand(Field::DppCtrl).filter(|_| has_masks && !inst.operands.iter().any(is_other))?.value {
        Value::Imm(number) => CONTROLS.values().copied().find(|&it| it == number as u64),
        spelled => CONTROLS.get(&spelled).copied(),
    }
}
