//! Random MIR with virtual registers, for the pass that merges accesses: a few of one family, with obstacles between.

use super::shrink::{Outline, Specimen, kept, name};
use super::stock::{Stock, chosen, usable};
use crate::tools::generate::spelled;
use itertools::Itertools;
use rand::Rng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use waitless_ir::{Result, Rules};

#[derive(Clone)]
pub struct Ssa {
    /// The definitions of the registers that lines may read.
    registers: String,
    /// Each line, after the name of its set.
    lines: Vec<(String, String)>,
}

pub fn programs(count: usize, stock: &Stock, rules: &Rules, random: &mut ChaCha8Rng) -> Result<Vec<Ssa>> {
    let (families, obstacles) = (usable(&stock.accesses, rules)?, usable(&stock.obstacles, rules)?);
    let (registers, mut programs) = (spelled(&stock.registers, rules)?, Vec::new());
    for family in families.iter().cycle().take(count) {
        let (usual, mut lines) = (family.line(random), Vec::new());
        for number in 10..random.random_range(13..18) {
            let other = match random.random_range(0..8) {
                0 => families.choose(random),
                1 | 2 => obstacles.choose(random),
                3 => Some(family),
                _ => None,
            };
            let (set, line) = other.map_or((family, usual), |set| (set, set.line(random)));
            let line = chosen(&spelled(line, rules)?, random).replace("%out", &format!("%{number}"));
            lines.push((set.name.clone(), line));
        }
        programs.push(Ssa { registers: registers.clone(), lines });
    }
    Ok(programs)
}

impl Ssa {
    fn body(&self) -> Vec<String> {
        let lines = self.lines.iter().map(|(_, line)| line.as_str());
        let is_read = |line: &&str| {
            let register = line.split(':').next().unwrap_or(line);
            lines.clone().any(|it| it.split([' ', ',']).contains(&register))
        };
        let results = lines.clone().filter_map(|line| line.strip_prefix('%')?.split_once(':'));
        let end = format!("S_ENDPGM 0{}", results.map(|(result, _)| format!(", implicit %{result}")).join(""));
        self.registers.lines().filter(is_read).chain(lines.clone()).map(str::to_owned).chain([end]).collect()
    }
}

impl Specimen for Ssa {
    const EXTENSION: &'static str = "mir";
    const KIND: &'static str = "SSA MIR";
    /// These programs have only one shape.
    const MOST_REDUCED: usize = 20;

    fn parts(&self) -> usize {
        self.lines.len()
    }

    fn without(&self, parts: &[usize]) -> Option<Self> {
        Some(Ssa { lines: kept(&self.lines, parts), registers: self.registers.clone() })
    }

    fn file(all: &[&Self]) -> String {
        let function = |(at, it): (usize, &&Ssa)| {
            format!("---\nname: {}\nbody: |\n  bb.0:\n    {}\n...\n", name(at), it.body().join("\n    "))
        };
        all.iter().enumerate().map(function).join("")
    }

    fn instructions(&self) -> usize {
        self.body().len()
    }

    fn outline(&self) -> Outline {
        Outline { shape: "merge", kinds: self.lines.iter().map(|(set, _)| set.clone()).sorted().dedup().collect() }
    }
}
