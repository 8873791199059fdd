//! Selectors, which pick register operands: `writes vgpr`, `src0 src1`, `reads explicit`.
//!
//! Words of one kind add up, and the kinds narrow each other.

use crate::error::quote;
use crate::{Field, Inst, Operand, Reg, Value};
use smallvec::SmallVec;

/// A set of an instruction's register operands.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selector {
    written: Option<bool>,
    /// Which half of a dual instruction is meant. Any other instruction has only a first.
    second: Option<bool>,
    explicit: bool,
    defined: bool,
    pairs: bool,
    fields: u64,
    files: SmallVec<[Reg; 2]>,
}

impl Selector {
    pub(crate) fn parse<'w>(words: impl IntoIterator<Item = &'w str>) -> Result<Selector, String> {
        let mut selector = Selector::default();
        for word in words {
            match word {
                "reads" | "writes" => selector.written = Some(word == "writes"),
                "first" | "second" => selector.second = Some(word == "second"),
                "explicit" => selector.explicit = true,
                "defined" => selector.defined = true,
                "pairs" => selector.pairs = true,
                "sgpr" => selector.files.extend([Reg::SGPRS, Reg::TTMPS]),
                "ttmp" => selector.files.push(Reg::TTMPS),
                "scalar" => selector.files.push(Reg::SCALARS),
                "vgpr" => selector.files.push(Reg::VGPRS),
                "agpr" => selector.files.push(Reg::AGPRS),
                "vector" => selector.files.push(Reg::VECTORS),
                _ => match (word.parse::<Field>(), Reg::single(word)) {
                    (Ok(field), _) => selector.fields |= 1 << field as u32,
                    (_, Some(reg)) => selector.files.push(reg),
                    _ => return Err(format!("{} selects no operand or register", quote(word))),
                },
            }
        }
        Ok(selector)
    }

    #[inline]
    fn has_role(&self, operand: &Operand) -> bool {
        self.written.is_none_or(|written| written == operand.written)
            && self.second.is_none_or(|second| second == operand.second)
            && (self.fields == 0 || self.fields >> operand.field as u32 & 1 == 1)
            && !(self.explicit && operand.field == Field::Implicit)
            && !(self.defined && operand.undef)
    }

    /// Whether it picks this operand.
    #[inline]
    pub fn picks(&self, operand: &Operand) -> Option<Reg> {
        let reg = operand.reg()?;
        let in_files = self.files.is_empty() || self.files.iter().any(|file| file.overlaps(reg));
        (in_files && self.has_role(operand)).then(|| if self.pairs { reg.aligned(2) } else { reg })
    }

    /// The registers that it picks.
    #[inline]
    pub fn regs<'a>(&'a self, inst: &'a Inst) -> impl Iterator<Item = Reg> + 'a {
        inst.operands.iter().filter_map(|operand| self.picks(operand))
    }

    /// Every register that it could pick.
    pub fn files(&self) -> &[Reg] {
        if self.files.is_empty() { &[Reg::ALL] } else { &self.files }
    }

    /// The bits of the widest operand that it picks, virtual registers included.
    pub(crate) fn width(&self, inst: &Inst) -> u32 {
        let bits = |operand: &Operand| match operand.value {
            Value::Virtual(reg) if self.files.is_empty() && self.has_role(operand) => Some(16 * u32::from(reg.units)),
            _ => self.picks(operand).map(Reg::bits),
        };
        inst.operands.iter().filter_map(bits).max().unwrap_or(0)
    }
}
