//! The lines that random programs are made of, from `samples/hunt.toml` and `samples/programs.toml`.

use crate::tools::generate::samples::{applies, choices, first_choice};
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use serde::Deserialize;
use waitless_ir::spec::{Text, Version, read_toml};
use waitless_ir::{Result, Rules};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stock {
    #[serde(rename = "format")]
    _format: Version,
    pub registers: String,
    pub values: String,
    instructions: Vec<Set>,
    pub accesses: Vec<Set>,
    pub obstacles: Vec<Set>,
    pub statements: Vec<Set>,
}

/// What kernels in HIP and OpenCL are made of, and how IR is mutated.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Programs {
    #[serde(rename = "format")]
    _format: Version,
    pub hip: String,
    pub opencl: String,
    pub common: String,
    pub arguments: String,
    pub start: String,
    pub statements: Vec<Set>,
    pub mutations: Vec<Mutation>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mutation {
    pub name: String,
    pub from: Text,
    pub to: String,
}

impl Programs {
    pub fn new() -> Result<Programs> {
        read_toml("programs.toml", include_str!("../../../samples/programs.toml"))
    }
}

/// Lines that belong together.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Set {
    pub name: String,
    on: Option<Text>,
    lines: String,
}

impl Stock {
    pub fn new() -> Result<Stock> {
        read_toml("hunt.toml", include_str!("../../../samples/hunt.toml"))
    }

    pub fn instructions(&self, rules: &Rules) -> Result<Vec<String>> {
        Ok(usable(&self.instructions, rules)?.iter().flat_map(|set| set.lines.lines()).flat_map(choices).collect())
    }
}

/// The sets that a target can run.
pub fn usable<'s>(sets: &'s [Set], rules: &Rules) -> Result<Vec<&'s Set>> {
    sets.iter().filter_map(|set| applies(&set.on, rules).map(|it| it.then_some(set)).transpose()).collect()
}

impl Set {
    /// One of its lines, with its choices still open.
    pub fn line(&self, random: &mut ChaCha8Rng) -> &str {
        self.lines.lines().collect::<Vec<_>>().choose(random).copied().unwrap_or_default()
    }
}

/// A line with one of each `{a|b}`.
pub fn chosen(line: &str, random: &mut ChaCha8Rng) -> String {
    let Some([head, options, tail]) = first_choice(line) else { return line.to_owned() };
    let option = options.split('|').collect::<Vec<_>>().choose(random).copied().unwrap_or_default();
    format!("{head}{option}{}", chosen(tail, random))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::generate::{self, samples::Samples};
    use waitless_ir::{Spec, TargetHint};

    #[test]
    fn some_target_can_run_each_instruction() {
        let (spec, stock) = (Spec::default(), Stock::new().unwrap());
        let mut left: Vec<_> = stock.instructions.iter().flat_map(|set| set.lines.lines()).flat_map(choices).collect();
        for target in generate::targets(&spec, &TargetHint::default()).unwrap() {
            let samples = Samples::new(&spec, &target).unwrap();
            let own = stock.instructions(&samples.rules).unwrap();
            left.retain(|line| !own.contains(line) || samples.op(line).is_none());
        }
        assert_eq!(left, [""; 0]);
    }
}
