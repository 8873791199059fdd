//! Small programs for the models: drawn at random, left open for z3, or rebuilt from z3's answer.

use crate::theorems::terms::{Num, Truth};
use rand::Rng;
use rand_chacha::ChaCha8Rng;
use std::fmt::Write;
use waitless_ir::{Inst, Result, Rules};

/// The numbers that a program leaves open.
#[derive(Default)]
pub(crate) struct Unknowns {
    pub numbers: Vec<Num>,
    pub bounds: Vec<Truth>,
}

/// Where the numbers that make up a program come from.
pub(crate) enum Choices<'r> {
    /// Unknowns, which are listed with their bounds.
    Open(&'r mut Unknowns),
    /// The values that z3 found for those unknowns.
    Given(std::vec::IntoIter<i64>),
    Random(&'r mut ChaCha8Rng),
}

impl Choices<'_> {
    /// A number in `0..count`.
    pub fn below(&mut self, count: usize) -> Num {
        match self {
            Choices::Open(unknowns) => {
                let unknown = Num::any("choice");
                unknowns.numbers.push(unknown);
                unknowns.bounds.push(unknown.within(0, count as i64 - 1));
                unknown
            }
            Choices::Given(values) => values.next().unwrap_or_default().into(),
            Choices::Random(random) => random.random_range(0..count as i64).into(),
        }
    }

    /// Something that holds in one of `count` random programs.
    pub fn one_in(&mut self, count: usize) -> Truth {
        self.below(count).is(0)
    }
}

/// A number of a program that has no unknowns.
pub(super) fn value(number: Num) -> i64 {
    number.known().expect("only programs without unknowns are printed")
}

/// A program's control flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Line,
    Loop,
    Diamond,
}

/// A shape, and how many instructions each of its blocks has.
pub(crate) type Size = (Shape, usize);

impl Shape {
    pub const ALL: [Shape; 3] = [Shape::Line, Shape::Loop, Shape::Diamond];

    /// Each block's successors and the instructions that end it.
    pub fn blocks(self) -> &'static [(&'static [usize], Option<&'static str>)] {
        const END: Option<&str> = Some("S_ENDPGM 0");
        match self {
            Shape::Line => &[(&[], END)],
            Shape::Loop => &[(&[1], None), (&[1, 2], Some("S_CBRANCH_SCC1 %bb.1, implicit $scc")), (&[], END)],
            Shape::Diamond => &[
                (&[1, 2], Some("S_CBRANCH_SCC1 %bb.2, implicit $scc")),
                (&[3], Some("S_BRANCH %bb.3")),
                (&[3], None),
                (&[], END),
            ],
        }
    }

    /// The paths from the first block to the last, with up to two trips of a loop.
    pub fn paths(self) -> &'static [&'static [usize]] {
        match self {
            Shape::Line => &[&[0]],
            Shape::Loop => &[&[0, 1, 2], &[0, 1, 1, 2]],
            Shape::Diamond => &[&[0, 1, 3], &[0, 2, 3]],
        }
    }

    /// A kernel in MIR whose blocks have these lines.
    pub fn kernel(self, lines: &[Vec<String>]) -> String {
        let mut text = "---\nname: kernel\nmachineFunctionInfo:\n  isEntryFunction: true\nbody: |\n".to_owned();
        for (number, ((successors, end), lines)) in self.blocks().iter().zip(lines).enumerate() {
            _ = writeln!(text, "  bb.{number}:");
            if !successors.is_empty() {
                let names = itertools::join(successors.iter().map(|it| format!("%bb.{it}")), ", ");
                _ = writeln!(text, "    successors: {names}");
            }
            lines.iter().map(String::as_str).chain(*end).for_each(|line| _ = writeln!(text, "    {line}"));
        }
        text + "...\n"
    }
}

/// An instruction of assembly as a line of MIR.
pub(super) fn mir(assembly: &str, rules: &Rules) -> Result<String> {
    Inst::parse(assembly, rules)?.to_mir(rules)
}
