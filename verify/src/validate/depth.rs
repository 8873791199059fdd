//! How much of the meaning of instructions an attempt at a proof uses.

use itertools::Itertools;
use waitless_ir::{Class, Entry, Function, Meaning, Rules, Trait};

pub const LAUNCHED_LANES: &str =
    "no result of a matrix instruction that matters depends on lanes that the launch leaves off";

pub const CONSTANT_ARGUMENTS: &str = "the kernel's arguments do not change while it runs";

/// Each depth knows more of the instructions than the one before it does. A proof at any depth is a proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// Only moves are exact, and the code is that of a single lane. This rests on [`super::threads::STRUCTURED`].
    Threads,
    /// Moves and additions are exact, and other operations go by their names. Differences are reported from here.
    Names,
    /// Every formula of the spec is used, sets of lanes are followed, and a load may take its value from an earlier access.
    /// A load of a kernel's argument is no effect, which rests on [`CONSTANT_ARGUMENTS`].
    Formulas,
    /// A matrix instruction reads only the lanes that were launched. That rests on [`LAUNCHED_LANES`].
    LaunchedLanes,
}

impl Depth {
    /// The greatest depth that there is evidence for. A matrix instruction spreads its operands over all lanes of a
    /// wave, so a kernel that has one, and whose workgroups may be whole waves, is written for those.
    pub fn greatest(function: &Function, rules: &Rules) -> Depth {
        let size = function.launch.size.map(|size| size.iter().fold(1u32, |all, &it| all.saturating_mul(it)));
        let size = size.or(function.launch.max_size).filter(|_| function.entry == Entry::Kernel);
        let has_matrix = || function.insts.iter().any(|inst| rules.meaning(inst).is(Class::FillsAllLanes));
        match size.is_some_and(|size| size.is_multiple_of(function.target.wave_size())) && has_matrix() {
            true => Depth::LaunchedLanes,
            false => Depth::Formulas,
        }
    }

    /// The depths in the order in which they are likeliest to prove that two functions do the same.
    pub fn order(functions: [&Function; 2], rules: &Rules) -> Vec<Depth> {
        let work = functions.map(|function| {
            let computing = function.insts.iter().filter(|inst| !super::keep::is_spacer(inst, rules));
            computing.map(|inst| inst.opcode.id).counts()
        });
        let mut depths = vec![Depth::Names, Depth::Formulas];
        depths.rotate_left((work[0] != work[1]).into());
        depths.extend(Some(Depth::greatest(functions[0], rules)).filter(|&it| it == Depth::LaunchedLanes));
        depths
    }

    /// Whether the results of an instruction come from its formula.
    pub fn computes(self, meaning: Meaning) -> bool {
        let inst = meaning.inst;
        let has_formula = || {
            meaning.computations()[0].is_some_and(|it| !it.is_cross_lane)
                && (inst.is(Trait::Salu) || meaning.is(Class::LaneWise))
                && !inst.is(Trait::Branch)
                && !meaning.is(Class::KeepsOldBits)
                && !meaning.is(Class::NarrowConstants)
                && !meaning.is(Class::SetsModeOnly)
        };
        self >= Depth::Names && meaning.is(Class::IsExact) || self > Depth::Names && has_formula()
    }
}
