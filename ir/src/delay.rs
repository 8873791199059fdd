//! The operand of `s_delay_alu`, in its three spellings: a number, assembly's and MIR's.

use itertools::Itertools;

#[rustfmt::skip]
const IDS: [&str; 12] = [
    "NO_DEP", "VALU_DEP_1", "VALU_DEP_2", "VALU_DEP_3", "VALU_DEP_4", "TRANS32_DEP_1", "TRANS32_DEP_2", "TRANS32_DEP_3",
    "FMA_ACCUM_CYCLE_1", "SALU_CYCLE_1", "SALU_CYCLE_2", "SALU_CYCLE_3",
];
const SKIPS: [&str; 6] = ["SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4"];

/// What the next instruction depends on, and what a later one does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Delay {
    /// The dependence of the next instruction, or 0.
    pub first: u8,
    /// How many places after that the other instruction stands.
    pub skip: u8,
    /// The dependence of the other instruction, or 0.
    pub second: u8,
}

impl Delay {
    /// The largest `skip`.
    pub const LONGEST_SKIP: u8 = SKIPS.len() as u8 - 1;

    /// The dependence on the VALU instruction this many places back, if a hint can name it.
    pub fn valu(places: u8) -> Option<u8> {
        (1..=4).contains(&places).then_some(places)
    }

    /// The dependence on the transcendental this many places back, if a hint can name it.
    pub fn transcendental(places: u8) -> Option<u8> {
        (1..=3).contains(&places).then(|| 4 + places)
    }

    /// The dependence on a SALU result that takes this many more cycles, if a hint can name it.
    pub fn salu(cycles: u8) -> Option<u8> {
        (1..=3).contains(&cycles).then(|| 8 + cycles)
    }

    /// The fields of an immediate.
    pub fn decode(bits: i64) -> Delay {
        Delay { first: bits as u8 & 15, skip: (bits >> 4) as u8 & 7, second: (bits >> 7) as u8 & 15 }
    }

    /// Its immediate.
    pub fn encode(self) -> i64 {
        i64::from(self.first) | i64::from(self.skip) << 4 | i64::from(self.second) << 7
    }

    /// Reads `instid0(A) | instskip(B) | instid1(C)`, or MIR's `.id0_A_skip_B_id1_C`.
    pub(crate) fn parse(text: &str) -> Option<Delay> {
        let text = match text.trim().strip_prefix(".id0_") {
            Some(rest) => format!("instid0({})", rest.replace("_skip_", ")|instskip(").replace("_id1_", ")|instid1(")),
            None => text.to_owned(),
        };
        text.split('|').try_fold(Delay::default(), |delay, part| {
            let (field, name) = part.trim().strip_suffix(')')?.split_once('(')?;
            let place = |names: &[&str]| names.iter().position(|it| *it == name.trim()).map(|at| at as u8);
            match field.trim() {
                "instid0" => Some(Delay { first: place(&IDS)?, ..delay }),
                "instskip" => Some(Delay { skip: place(&SKIPS)?, ..delay }),
                "instid1" => Some(Delay { second: place(&IDS)?, ..delay }),
                _ => None,
            }
        })
    }

    /// Its text in assembly, unless it has none.
    pub(crate) fn to_asm(self) -> Option<String> {
        let fields =
            [("instid0", &IDS[..], self.first), ("instskip", &SKIPS, self.skip), ("instid1", &IDS, self.second)];
        let stated = fields.into_iter().filter(|&(.., value)| value != 0);
        let words = stated.map(|(field, names, value)| Some(format!("{field}({})", names.get(usize::from(value))?)));
        Some(words.collect::<Option<Vec<_>>>()?.iter().join(" | ")).filter(|text| !text.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_three_spellings_agree() {
        let text = "instid0(VALU_DEP_3) | instskip(SKIP_1) | instid1(SALU_CYCLE_1)";
        let delay = Delay::parse(text).unwrap();
        assert_eq!((delay.encode(), delay.to_asm().as_deref()), (0x4a3, Some(text)));
        assert_eq!(Delay::parse(".id0_VALU_DEP_3_skip_SKIP_1_id1_SALU_CYCLE_1"), Some(Delay::decode(0x4a3)));
        assert_eq!(Delay::parse("instid0(VALU_DEP_9)"), None);
    }
}
