//! A model of the hazard recognizer's search: it walks backwards from a consumer, through all predecessors, for the
//! nearest producer, and pads what is missing.
//!
//! The induction is over the path that the program takes, read backwards. Each step of the search counts no more than
//! the machine does, and it leaves a block out only if it has already entered it at no greater distance.

use super::model::{Example, Fault, Judge, Model};
use super::program::{Choices, Shape, Size, Unknowns, value};
use crate::check::sequences::{Encounter, PartialMatch, Sequences};
use crate::theorems::proof::Proof;
use crate::theorems::terms::{FALSE, Num, TRUE, Truth, all, some};
use crate::{Machine, Options};
use itertools::Itertools;
use waitless_ir::spec::FOREVER;
use waitless_ir::{Block, Class, Function, Inst, Result, Rules};

/// Producers with consumers that come too early on some targets.
const PAIRS: [[&str; 2]; 2] = [
    ["v_readfirstlane_b32 s4, v0", "v_readlane_b32 s5, v1, s4"],
    ["global_atomic_fmax v[2:3], v1, off", "s_denorm_mode 0"],
];

/// A hazard of one target that only wait states end.
pub(in crate::theorems) struct Probe {
    producer: Inst,
    consumer: Inst,
    /// An instruction that has nothing to do with it.
    pub filler: Inst,
    /// The hazard as the checker has it, directly after the producer.
    pub partial: PartialMatch,
}

fn kernel(insts: Vec<Inst>, rules: &Rules) -> Function {
    let blocks = vec![Block::new(0..insts.len(), [])];
    Function { insts, blocks, ..Function::new("probe", 0, rules.target.clone()) }
}

impl Probe {
    pub fn new(rules: &Rules) -> Option<Probe> {
        PAIRS.iter().find_map(|pair| {
            let [producer, consumer, filler] =
                [pair[0], pair[1], "s_mov_b32 s9, 0"].map(|text| Inst::parse(text, rules).ok());
            let (producer, consumer, filler) = (producer?, consumer?, filler?);
            let function = kernel(vec![producer.clone(), consumer.clone()], rules);
            let machine = Machine::new(&function, rules);
            let (sequences, mut matches, mut struck) =
                (Sequences::new(&machine, &Options::default()), Vec::new(), Vec::new());
            for index in 0..2 {
                sequences.step(&mut matches, index, machine.meaning(index), |partial, outcome| {
                    let strikes = matches!(outcome, Encounter::Strikes(..)) && partial.needs != FOREVER;
                    struck.extend(strikes.then_some(*partial));
                    true
                });
            }
            Some(Probe { producer, consumer, filler, partial: struck.into_iter().max_by_key(|it| it.needs)? })
        })
    }

    pub fn function(&self, rules: &Rules) -> Function {
        kernel(vec![self.producer.clone(), self.consumer.clone()], rules)
    }
}

/// The kinds of instruction. Those from `NOP` on are `s_nop 0` and longer.
const ABSENT: i64 = 0;
const FILLER: i64 = 1;
const EMPTY_ASM: i64 = 2;
const PRODUCER: i64 = 3;
const NOP: i64 = 4;

/// The distance of a producer that is not there.
const FAR: i64 = 1000;

/// The wait states that the search counts for an instruction.
fn counted(kind: Num, faults: &[Fault]) -> Num {
    let is_free = kind.is(ABSENT) | kind.is(EMPTY_ASM) & !faults.contains(&Fault::InlineasmWaitState);
    is_free.pick(0, kind.ge(NOP).pick(kind - NOP + 1, 1))
}

/// Whether the search enters a block at a distance, if it has entered it at `best` or, with [`FAR`], not at all.
fn enters(best: Num, distance: Num, faults: &[Fault]) -> Truth {
    if faults.contains(&Fault::DiamondShortPath) { best.is(FAR) } else { distance.lt(best) }
}

fn padding(needs: Num, found: Num) -> Num {
    (needs - found).max(0)
}

pub(super) struct Search<'r> {
    rules: &'r Rules,
    probe: Probe,
}

/// A search in progress.
struct Walk<'p> {
    shape: Shape,
    blocks: &'p [Vec<Num>],
    needs: Num,
    faults: &'p [Fault],
    best: Vec<Num>,
    found: Num,
    /// The blocks on the way here. Going round a loop cannot shorten a distance.
    open: Vec<usize>,
}

impl Walk<'_> {
    /// Goes backwards through a block, if the search is `active`.
    fn scan(&mut self, block: usize, mut active: Truth, mut distance: Num) {
        self.open.push(block);
        for &kind in self.blocks[block].iter().rev() {
            self.found = (active & kind.is(PRODUCER)).pick(self.found.min(distance), self.found);
            distance = distance + counted(kind, self.faults);
            active = active & !kind.is(PRODUCER) & distance.lt(self.needs);
        }
        for (before, (_, end)) in self.shape.blocks().iter().enumerate().filter(|(_, (next, _))| next.contains(&block))
        {
            if !self.open.contains(&before) {
                let enters = active & enters(self.best[before], distance, self.faults);
                self.best[before] = enters.pick(distance, self.best[before]);
                let distance = distance + i64::from(end.is_some());
                self.scan(before, enters & distance.lt(self.needs), distance);
            }
        }
        self.open.pop();
    }
}

impl<'r> Search<'r> {
    pub fn new(rules: &'r Rules) -> Option<Self> {
        Some(Search { rules, probe: Probe::new(rules)? })
    }

    /// An instruction of a kind. Empty inline assembly has none.
    fn inst(&self, kind: i64) -> Result<Option<Inst>> {
        Ok(match kind {
            ABSENT | EMPTY_ASM => None,
            FILLER => Some(self.probe.filler.clone()),
            PRODUCER => Some(self.probe.producer.clone()),
            _ => Some(Inst::parse(&format!("s_nop {}", kind - NOP), self.rules)?),
        })
    }

    fn kinds(&self) -> i64 {
        NOP + self.rules.meaning(&self.probe.filler).value(Class::LongestNop)
    }

    /// The wait states that the spec gives an instruction.
    fn supplied(&self, kind: Num) -> Result<Num> {
        (0..self.kinds()).try_fold(Num::Known(0), |others, known| {
            let states = self.inst(known)?.map_or(0, |it| self.rules.meaning(&it).value(Class::WaitStates));
            Ok(kind.is(known).pick(states, others))
        })
    }

    /// A program whose first block has a producer and whose last ends in the consumer, and the padding before that.
    fn run(&self, (shape, length): Size, choices: &mut Choices, faults: &[Fault]) -> (Vec<Vec<Num>>, Num) {
        let mut draw = || choices.one_in(2).pick(choices.below(NOP as usize + 2), ABSENT);
        let mut blocks: Vec<Vec<Num>> =
            shape.blocks().iter().map(|_| (0..length.min(3)).map(|_| draw()).collect()).collect();
        blocks[0].insert(0, PRODUCER.into());
        let (needs, best) = (i64::from(self.probe.partial.needs).into(), vec![FAR.into(); blocks.len()]);
        let mut walk = Walk { shape, blocks: &blocks, needs, faults, best, found: FAR.into(), open: Vec::new() };
        walk.scan(blocks.len() - 1, TRUE, 0.into());
        let padding = padding(needs, walk.found);
        (blocks, padding)
    }
}

impl Model for Search<'_> {
    fn prove(&self, faults: &[Fault], proof: &mut Proof) -> Result<Vec<Judge>> {
        let claim = "The model of the hazard recognizer's backward search pads enough on every path.";
        let bounds = "by induction, all programs of any length and control flow, with s_nop of every length and empty inline \
            assembly; every distance that a rule can need";
        proof.states(claim, bounds);
        let [kind, needs, distance, real, best, rest] =
            ["kind", "needs", "distance", "real", "best", "rest"].map(Num::any);
        let given =
            all([kind.within(0, self.kinds() - 1), needs.within(1, i64::from(FOREVER)), distance.within(0, real)]);
        let given = given & distance.lt(needs) & best.within(0, FAR) & rest.ge(0);
        let counts_less = (distance + counted(kind, faults)).le(real + self.supplied(kind)?);
        let (is_left_out, was_nearer) = (!enters(best, distance, faults), (best + rest).le(real + rest));
        let (is_nearest, is_enough) = (rest.le(distance), (real + padding(needs, rest)).ge(needs));
        let steps = [
            ("an instruction counts for no more than it supplies", TRUE, counts_less),
            ("a block is left out only if it was entered from no further away", is_left_out, was_nearer),
            ("the padding for the nearest producer is enough for all", is_nearest, is_enough),
        ];
        let failed =
            steps.into_iter().filter_map(|(step, premise, claim)| proof.shows(step, given & premise, claim)).count();
        // The steps are the search's only decisions. On small programs, z3 also checks the search as a whole.
        for &(shape, length) in self.sizes().iter().filter(|_| failed == 0) {
            let mut unknowns = Unknowns::default();
            let wrong = self.goes_wrong((shape, length), &mut Choices::Open(&mut unknowns), faults, Judge::Check)?;
            proof.shows(&format!("the search is right on every {shape:?}"), all(unknowns.bounds), !wrong);
        }
        Ok((proof.theorem.verdict == crate::Verdict::Violation).then_some(Judge::Check).into_iter().collect())
    }

    fn sizes(&self) -> &'static [Size] {
        &[(Shape::Line, 1), (Shape::Diamond, 1), (Shape::Loop, 2), (Shape::Diamond, 2)]
    }

    fn goes_wrong(&self, size @ (shape, _): Size, choices: &mut Choices, faults: &[Fault], _: Judge) -> Result<Truth> {
        let (blocks, padding) = self.run(size, choices, faults);
        let mut wrong = vec![FALSE];
        for path in shape.paths() {
            let mut since = Num::Known(FAR);
            for (at, &block) in path.iter().enumerate() {
                for &kind in &blocks[block] {
                    since = kind.is(PRODUCER).pick(0, since + self.supplied(kind)?);
                }
                since = since + i64::from(at + 1 < path.len() && shape.blocks()[block].1.is_some());
            }
            wrong.push((since + padding).lt(i64::from(self.probe.partial.needs)));
        }
        Ok(some(wrong))
    }

    fn example(&self, size @ (shape, _): Size, choices: &mut Choices, faults: &[Fault]) -> Result<Example> {
        let (blocks, padding) = self.run(size, choices, faults);
        let line = |kind: i64| match self.inst(kind)? {
            None => Ok((kind == EMPTY_ASM).then(|| "INLINEASM &\"\", 1".to_owned())),
            Some(inst) => inst.to_mir(self.rules).map(Some),
        };
        let text = |padding: i64| -> Result<String> {
            let lines = |kinds: &Vec<Num>| kinds.iter().filter_map(|&kind| line(value(kind)).transpose()).collect();
            let mut lines: Vec<Vec<String>> = blocks.iter().map(lines).try_collect()?;
            let end = line(if padding == 0 { ABSENT } else { NOP + padding - 1 })?.into_iter();
            lines[blocks.len() - 1].extend(end.chain([self.probe.consumer.to_mir(self.rules)?]));
            Ok(shape.kernel(&lines))
        };
        Ok(Example { before: text(0)?, after: text(value(padding))? })
    }
}
