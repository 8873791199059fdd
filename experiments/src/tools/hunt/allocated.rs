//! Random MIR with physical registers, for the passes that add waits, nops and cache operations.
//!
//! A program starts from a scenario of one rule, laid across one shape of control flow. Some of its instructions are
//! exchanged for others of their kind, and more are mixed in: padding up to the rule's distance, waits, a second scenario,
//! and any instructions on the same few registers.

use super::record::Coverage;
use super::shrink::{Outline, Specimen, kept, name};
use super::stock::Stock;
use crate::tools::generate::program::{self, Line, Program};
use crate::tools::generate::samples::{Op, Samples, number};
use crate::tools::generate::{self, Origin, Scenario};
use itertools::Itertools;
use rand::Rng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use std::collections::BTreeMap;
use std::sync::Arc;
use waitless_ir::spec::{CounterId, FOREVER, RuleId};
use waitless_ir::{Class, Result, Role, Rules, Trait};
use waitless_verify::validate::keep::is_filler;
use waitless_verify::{Machine, Options, hazards};

/// `P` is a scenario's producer, `C` its consumer and `.` a place for other instructions. `:1` starts a block, to which
/// `?1` may branch and `!1` jumps.
const SHAPES: [(&str, &[&str]); 9] = [
    ("straight", &[". P . C ."]),
    ("meta", &[". P . meta . C"]),
    ("inline-asm", &[". P . asm . C"]),
    ("bundle", &[". { P . C }", "{ . P } . C", "P . { . C }"]),
    ("call", &[". P . call . C"]),
    ("branch", &[". P . !1 :1 . C", "P . ?2 :1 . C :2", "P . :1 . C"]),
    ("two-branches", &["P . ?2 !1 :1 end :2 . C"]),
    ("join", &[". P . ?2 :1 . :2 . C", ". ?2 :1 . P . :2 . C", "P ?2 :1 . !3 :2 . :3 . C", "?2 :1 . P !3 :2 . . :3 C"]),
    ("loop", &[". :1 . C . P . ?1 :2", "P . :1 . C . ?1 :2", ". :1 . C . ?3 :2 P . :3 ?1 :4", ". :1 . P . ?1 :2 . C"]),
];
/// The kinds of instruction by which programs are grouped. The first that fits is taken.
#[rustfmt::skip]
const KINDS: [(Trait, &str); 16] = [
    (Trait::Mai, "mfma"), (Trait::Wmma, "wmma"), (Trait::Swmmac, "wmma"), (Trait::UsesAsync, "async"),
    (Trait::UsesTensor, "tensor"), (Trait::Smem, "smem"), (Trait::Ds, "ds"), (Trait::Ldsdir, "ldsdir"),
    (Trait::Global, "vmem"), (Trait::Scratch, "vmem"), (Trait::Flat, "flat"), (Trait::Mubuf, "vmem"),
    (Trait::Mtbuf, "vmem"), (Trait::Exp, "exp"), (Trait::Loads, "image"), (Trait::Trans, "trans"),
];

/// The instructions and scenarios of one target.
pub struct Material<'m> {
    pub samples: Samples<'m>,
    /// The scenarios of each rule whose breach is a violation.
    scenarios: Vec<Vec<Scenario>>,
    others: Vec<Op>,
}

#[derive(Clone)]
pub struct Allocated {
    program: Program,
    rules: Arc<Rules>,
}

fn kind(op: &Op) -> Option<&'static str> {
    let fits = |&(of, _): &(Trait, &str)| op.inst.is(of) && (of != Trait::Loads || op.inst.memory.is_some());
    op.inst.plays(Role::AtomicFence).then_some("fence").or(KINDS.into_iter().find(fits).map(|(_, name)| name))
}

fn target_of(op: &Op) -> Option<u32> {
    op.text.split("%bb.").nth(1)?.split(',').next()?.parse().ok()
}

fn stays_inside(op: &Op) -> bool {
    ![Trait::Branch, Trait::Returns].iter().any(|&it| op.inst.is(it))
}

impl<'m> Material<'m> {
    pub fn new(samples: Samples<'m>, stock: &Stock, only: Option<&str>) -> Result<Self> {
        let is_error =
            |rule: RuleId| only.map_or(samples.rules.is_error(rule), |name| samples.rules.rules[rule].name == name);
        let scenarios =
            generate::scenarios(&samples, is_error).into_iter().filter(|it| it.before.iter().all(stays_inside));
        let scenarios = BTreeMap::from_iter(scenarios.into_group_map_by(|it| it.rule)).into_values().collect();
        let more = stock.instructions(&samples.rules)?.into_iter().filter_map(|line| samples.op(&line));
        let others = samples.ops.iter().cloned().chain(more).filter(stays_inside).collect();
        Ok(Material { samples, scenarios, others })
    }

    /// Whether it can make a program for a rule.
    pub fn reaches(&self, rule: &str) -> bool {
        self.scenarios.iter().any(|all| self.samples.rules.rules[all[0].rule].name == rule)
    }

    /// An instruction on the lowest registers, where it is likely to meet the others.
    fn near(&self, op: &Op, random: &mut ChaCha8Rng) -> Option<Op> {
        // A matrix instruction's result may not overlap its other operands, so they all move together.
        let is_matrix = [Trait::Mai, Trait::Wmma, Trait::Swmmac].iter().any(|&it| op.inst.is(it));
        let shift = is_matrix.then(|| 2 * random.random_range(0..3));
        self.samples.renamed(op, |reg| match shift {
            Some(shift) => number(reg) + shift,
            None => random.random_range(0..4 + u32::from(reg.word_count())),
        })
    }

    fn any(&self, random: &mut ChaCha8Rng) -> Option<Op> {
        // Accesses that synchronise are many, and bring waits that end most hazards.
        let draws = [(); 2].map(|()| self.others.choose(random));
        self.near(draws.into_iter().flatten().max_by_key(|op| generate::is_plain(op))?, random)
    }

    /// Another instruction of the same kind, one time in three.
    fn varied(&self, op: &Op, random: &mut ChaCha8Rng) -> Option<Op> {
        let is_alike = |other: &&Op| kind(other) == kind(op) && other.inst.is(Trait::Valu) == op.inst.is(Trait::Valu);
        match random.random_ratio(1, 3) && stays_inside(op) {
            true => self.near(self.others.iter().filter(is_alike).collect_vec().choose(random)?, random),
            false => Some(op.clone()),
        }
    }

    /// What goes into one place between a scenario's instructions.
    fn filling(&self, scenario: &Scenario, second: &mut Vec<Op>, random: &mut ChaCha8Rng) -> Option<Vec<Op>> {
        let (samples, rules) = (&self.samples, &self.samples.rules);
        let distance = match scenario.origin {
            Origin::Sequence(_, missing) if missing != FOREVER => u32::from(missing),
            _ => 3,
        };
        let length = if random.random() { distance - 1 } else { random.random_range(0..distance + 1) };
        match random.random_range(0..16) {
            0..=2 => (0..random.random_range(1..3)).map(|_| self.any(random)).collect(),
            3 => (0..length)
                .step_by(8)
                .map(|done| samples.op(&format!("s_nop {}", (length - done).min(8) - 1)))
                .collect(),
            4 => {
                let models = [self.others.choose(random), self.others.first(), scenario.before.last()];
                let model = (*models.choose(random)?).filter(|op| !op.inst.is(Trait::Pseudo))?;
                let count = if distance == 1 { random.random_range(1..8) } else { length.min(8) };
                let place =
                    |reg, copy| if model.inst.writes().contains(&reg) { 64 + 4 * copy } else { 16 + number(reg) };
                let apart = |copy| samples.renamed(model, |reg| place(reg, copy));
                (0..count).map(apart).collect()
            }
            5 => {
                let count = (CounterId::new(random.random_range(0..rules.counters.len())), random.random_range(0..2));
                rules.wait_insts(&[count]).iter().map(|wait| samples.op_of(wait)).collect()
            }
            6 => Some(vec![self.near(scenario.before.last()?, random)?]),
            _ => Some(second.pop().into_iter().collect()),
        }
    }

    fn program(&self, scenario: &Scenario, layout: &str, random: &mut ChaCha8Rng) -> Option<Allocated> {
        let (samples, mut lines) = (&self.samples, Vec::new());
        let other = self.scenarios.choose(random)?.choose(random)?;
        let mut second = other.before.iter().chain(&other.after).rev().cloned().collect_vec();
        let has_second = random.random_ratio(1, 3);
        second.retain(|op| has_second && stays_inside(op));
        for word in layout.split(' ') {
            let one = |text: &str| samples.op(text).map(|op| vec![op]);
            let ops = match word.split_at(1) {
                ("P", _) => scenario.before.iter().map(|op| self.varied(op, random)).collect(),
                ("C", _) => scenario.after.iter().map(|op| self.varied(op, random)).collect(),
                (".", _) => Some(self.filling(scenario, &mut second, random).unwrap_or_default()),
                ("?", label) => one(&format!("S_CBRANCH_SCC0 %bb.{label}, implicit undef $scc")),
                ("!", label) => one(&format!("S_BRANCH %bb.{label}")),
                ("m", _) => one("$v99 = IMPLICIT_DEF"),
                ("a", _) => one("INLINEASM &\"\", 1"),
                ("c", _) => one("$s[30:31] = S_SWAPPC_B64 $s[40:41]"),
                ("e", _) => one("s_endpgm"),
                (":", label) => {
                    lines.push(Line::Label(label.parse().ok()?));
                    continue;
                }
                (brace, _) => {
                    lines.push(Line::Text(if brace == "{" { "BUNDLE {" } else { "}" }));
                    continue;
                }
            };
            for op in ops? {
                // A consumer that branches or returns gets a block after it.
                let (leaves, text) = (word == "C" && !stays_inside(&op), op.text.replace("%bb.0", "%bb.9"));
                lines.push(Line::Op(Op { text, ..op }));
                lines.extend(leaves.then_some(Line::Label(9)));
            }
        }
        let end = if random.random_ratio(1, 8) { "S_SETPC_B64_return $s[30:31]" } else { "s_endpgm" };
        lines.push(Line::Op(samples.op(end)?));
        let program = Program { lines, marked: None, needs_convention: true };
        Some(Allocated { program, rules: samples.rules.clone() }).filter(Allocated::is_valid)
    }

    /// Makes programs, each for the least covered of a few rules and shapes, and adds them to the coverage.
    pub fn programs(&self, count: usize, coverage: &mut Coverage, random: &mut ChaCha8Rng) -> Vec<Allocated> {
        let (rules, mut options) = (&self.samples.rules, Options::default());
        options.lds = false;
        let make = |_| {
            let rule = |scenarios: &[Scenario]| &rules.rules[scenarios[0].rule].name;
            // Tries count a little, or a pair that cannot be covered would take all the time.
            let score = |(scenarios, (shape, _)): &(&Vec<Scenario>, &(&str, _))| {
                let counts = coverage.get(rule(scenarios)).and_then(|it| it.get(*shape));
                counts.map_or(0, |[tried, covered]| tried + 4 * covered) * if *shape == SHAPES[0].0 { 1 } else { 4 }
            };
            let draws = (0..6).filter_map(|_| self.scenarios.choose(random).zip(SHAPES.choose(random)));
            let (scenarios, (shape, layouts)) = draws.min_by_key(score)?;
            let counts = coverage.entry(rule(scenarios).clone()).or_default().entry((*shape).to_owned()).or_default();
            counts[0] += 1;
            let made = self.program(scenarios.choose(random)?, layouts.choose(random)?, random)?;
            let module = self.samples.read(&Allocated::file(&[&made])).ok()?;
            let found = hazards(&Machine::new(module.functions.first()?, rules), &options).hazards;
            counts[1] += u32::from(found.iter().any(|it| it.rule == scenarios[0].rule));
            Some(made)
        };
        (0..count).filter_map(make).collect()
    }
}

impl Allocated {
    /// Whether it has waits, nops or cache operations of its own.
    pub fn waits(&self) -> bool {
        let controls_caches = |op: &Op| self.rules.meaning(&op.inst).is(Class::CacheControl);
        self.program.ops().any(|op| is_filler(&op.inst, &self.rules) || controls_caches(op))
    }

    fn has_two_branches(&self) -> bool {
        let is_branch = |line: &Line| matches!(line, Line::Op(op) if op.inst.is(Trait::Branch));
        self.program.lines.iter().tuple_windows().any(|(this, next)| is_branch(this) && is_branch(next))
    }

    /// Whether branches end their blocks and have targets, and bundles hold something that can be bundled.
    fn is_valid(&self) -> bool {
        let (lines, mut is_bundled) = (&self.program.lines, false);
        let is_label = |label| lines.iter().any(|line| matches!(line, Line::Label(it) if *it == label));
        let ends_once =
            self.program.ops().filter(|op| op.inst.is(Trait::Returns)).map(|op| op.inst.opcode.name).all_equal();
        ends_once
            && lines.iter().tuple_windows().all(|pair| match pair {
                (Line::Text(brace), next) => {
                    let was_bundled = std::mem::replace(&mut is_bundled, *brace != "}");
                    was_bundled != is_bundled && (was_bundled || matches!(next, Line::Op(_)))
                }
                (Line::Label(_), _) => !is_bundled,
                (Line::Op(op), _) if stays_inside(op) => {
                    !is_bundled || generate::is_plain(op) && !op.inst.is(Trait::Meta)
                }
                (Line::Op(op), next) => {
                    let ends = match next {
                        Line::Op(jump) => {
                            !op.inst.is(Trait::NoFallThrough)
                                && target_of(jump).is_some()
                                && jump.inst.is(Trait::NoFallThrough)
                        }
                        other => matches!(other, Line::Label(_)),
                    };
                    ends && !is_bundled && target_of(op).is_none_or(is_label)
                }
            })
            && !is_bundled
    }
}

impl Specimen for Allocated {
    const EXTENSION: &'static str = "mir";
    const KIND: &'static str = "allocated MIR";

    fn parts(&self) -> usize {
        self.program.lines.len() - 1
    }

    fn without(&self, parts: &[usize]) -> Option<Self> {
        let is_brace = |line: &Line| matches!(line, Line::Text(_));
        let unbundles = parts.iter().any(|&part| is_brace(&self.program.lines[part]));
        let mut lines = kept(&self.program.lines, parts);
        lines.retain(|line| !(unbundles && is_brace(line)));
        let program = Program { lines, marked: None, needs_convention: true };
        // Two branches that only the reduction puts in a row would be another program, and may show another fault.
        let is_same = |left: &Allocated| left.is_valid() && (self.has_two_branches() || !left.has_two_branches());
        Some(Allocated { program, rules: self.rules.clone() }).filter(is_same)
    }

    fn file(all: &[&Self]) -> String {
        let functions = all.iter().enumerate().map(|(at, it)| it.program.function(&name(at), &[], &it.rules)).join("");
        let definitions = all.iter().enumerate().filter_map(|(at, it)| it.program.definition(&name(at), &it.rules));
        program::module(definitions, &functions) + &functions
    }

    fn instructions(&self) -> usize {
        self.program.ops().count()
    }

    fn outline(&self) -> Outline {
        let (lines, ops) = (&self.program.lines, || self.program.ops());
        let is_back = |(at, line): (usize, &Line)| {
            let Line::Op(op) = line else { return false };
            lines[..at].iter().any(|it| matches!(it, Line::Label(label) if Some(*label) == target_of(op)))
        };
        let shapes = [
            ("two-branches", self.has_two_branches()),
            ("loop", lines.iter().enumerate().any(is_back)),
            ("join", ops().any(|op| op.inst.opcode.name == "S_CBRANCH_SCC0")),
            ("call", ops().any(|op| op.inst.is(Trait::Call))),
            ("bundle", lines.iter().any(|line| matches!(line, Line::Text(_)))),
            ("inline-asm", ops().any(|op| op.text.starts_with("INLINEASM"))),
            ("meta", ops().any(|op| op.text.ends_with("IMPLICIT_DEF"))),
            ("branch", lines.iter().any(|line| matches!(line, Line::Label(_)))),
        ];
        let shape = shapes.into_iter().find_map(|(shape, fits)| fits.then_some(shape)).unwrap_or("straight");
        // That a branch is miscounted has nothing to do with what stands around it.
        let kinds = ops().filter_map(kind).filter(|_| !self.has_two_branches()).sorted().dedup_with_count();
        let kinds = kinds.map(|(count, kind)| if count > 1 { format!("{kind}+{kind}") } else { kind.into() });
        Outline { shape, kinds: kinds.collect() }
    }
}
