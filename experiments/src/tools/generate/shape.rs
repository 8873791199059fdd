//! Lays a scenario out across control flow, once with its hazard and once cured.

use super::assembly;
use super::case::{Case, Demand};
use super::cause::Topic;
use super::pattern::{self, Cure};
use super::program::{Line, Program};
use super::samples::{Op, Samples};
use super::scenario::{Noise, Origin, Scenario, lines_of};
use crate::llvm::lit::word;
use itertools::Itertools;
use waitless_ir::spec::{FOREVER, Level, Repair, RuleFamily};
use waitless_ir::{Class, Error, Field, Format, Inst, Opcode, Reg, Result, Trait, Value};
use waitless_verify::{Options, Verdict};

/// What stands between a scenario's producer and the place of its cure, in the notation of the samples. A line that
/// starts with `|` is not on the shortest path.
struct Shape {
    name: &'static str,
    about: &'static str,
    lines: &'static [&'static str],
    frame: Frame,
}

/// What the scenario as a whole stands in.
#[derive(Clone, Copy)]
enum Frame {
    Plain,
    Bundle,
    Loop,
}

const BRANCH: &str = "S_CBRANCH_SCC0 %bb.2, implicit undef $scc";
const STRAIGHT: Shape = Shape { name: "", about: "", lines: &[], frame: Frame::Plain };

#[rustfmt::skip]
const SHAPES: [Shape; 9] = [
    STRAIGHT,
    Shape { name: "_meta", about: "A meta instruction between them is not issued.", lines: &["$v99 = IMPLICIT_DEF"], ..STRAIGHT },
    Shape { name: "_inline_asm", about: "Empty inline assembly between them issues nothing.", lines: &["INLINEASM &\"\", 1"], ..STRAIGHT },
    Shape { name: "_bundle", about: "They stand in one bundle.", frame: Frame::Bundle, ..STRAIGHT },
    Shape { name: "_call", about: "A call stands between them.", lines: &["$s[42:43] = S_SWAPPC_B64 $s[40:41]"], ..STRAIGHT },
    Shape { name: "_branch", about: "A branch stands between them.", lines: &["S_BRANCH %bb.1", "bb.1"], ..STRAIGHT },
    Shape {
        name: "_first_of_two_branches", about: "The branch after the one that is taken does not run.",
        lines: &[BRANCH, "|S_BRANCH %bb.1", "bb.1", "|s_endpgm", "bb.2"], ..STRAIGHT
    },
    Shape {
        name: "_diamond", about: "The shorter arm of a diamond decides.",
        lines: &[BRANCH, "bb.1", "|s_nop 0", "|S_BRANCH %bb.3", "bb.2", "bb.3"], ..STRAIGHT
    },
    Shape { name: "_back_edge", about: "The consumer is that of the next iteration.", lines: &[BRANCH], frame: Frame::Loop },
];

/// Instructions that add distance and do nothing else, in the order of preference.
const FILLERS: [&str; 4] = ["v_mov_b32_e32 v99, 0", "s_mov_b32 s99, 0", "v_nop", "s_nop 0"];

struct Maker<'m> {
    samples: &'m Samples<'m>,
    scenario: &'m Scenario,
    name: String,
    /// What else the scenario breaks when its instructions stand in a row. No shape may add to that.
    noise: Noise,
}

/// The cases of one rule's scenarios. The first scenario of each case of the rule gets every shape, and the others one.
pub fn cases(samples: &Samples, scenarios: &[Scenario]) -> Result<Vec<Case>> {
    let (mut cases, mut names, mut shaped) = (Vec::new(), Vec::new(), Vec::new());
    for scenario in scenarios {
        let ops = scenario.before.iter().chain(&scenario.after);
        let ops = ops.filter(|op| op.inst.opcode.stem != "V_MOV_B32" || scenario.after.len() == 1);
        let stem = ops.map(pattern::name_of).join("_");
        names.push(stem.clone());
        let name = match names.iter().filter(|it| **it == stem).count() {
            1 => stem,
            number => format!("{stem}_{number}"),
        };
        let unreadable = || Error::new(format!("the generated test {name} cannot be read"));
        let noise = scenario.straight_noise(samples).ok_or_else(unreadable)?;
        let part = match scenario.origin {
            Origin::Sequence(at, _) => Some(at.index()),
            Origin::Pending(.., ordering) => ordering.map(|id| id.index()),
        };
        let is_first = !shaped.contains(&part) && !scenario.before.is_empty();
        shaped.push(part);
        let maker = Maker { samples, scenario, name, noise };
        let shapes = if is_first { &SHAPES[..] } else { &[STRAIGHT] };
        cases.extend(shapes.iter().flat_map(|shape| maker.across(shape)).flatten());
        cases.extend(maker.boundary());
    }
    Ok(cases)
}

impl Maker<'_> {
    fn ops(&self, insts: &[Inst]) -> Option<Vec<Op>> {
        insts.iter().map(|inst| self.samples.op_of(inst)).collect()
    }

    /// The fewest `s_nop` for this many wait states.
    fn nops(&self, total: u8) -> Option<Vec<Op>> {
        let rules = &self.samples.rules;
        let longest = rules.meaning(&Inst::new(Opcode::known("S_NOP"), 0)).value(Class::LongestNop);
        let lengths =
            (0..i64::from(total)).step_by(longest as usize).map(|done| (i64::from(total) - done).min(longest));
        lengths.map(|length| self.samples.op(&format!("s_nop {}", length - 1))).collect()
    }

    /// What the spec prescribes when this much distance is missing.
    fn cure(&self, missing: u8) -> Option<Cure> {
        let (samples, consumer) = (self.samples, self.scenario.consumer());
        let changed = |field, value| {
            let mut inst = consumer.inst.clone();
            inst.operands.iter_mut().find(|it| it.field == field)?.value = value;
            let memory = consumer.text.find(" ::").map_or("", |at| &consumer.text[at..]);
            inst.memory = None;
            Some(Cure::Change(field, samples.op(&(inst.to_mir(&samples.rules).ok()? + memory))?))
        };
        let repair = match &self.scenario.origin {
            Origin::Pending(_, counts, _) => &Repair::Wait(counts.clone()),
            Origin::Sequence(..) => &self.scenario.sequence(samples)?.repair,
        };
        match repair {
            Repair::Nops => Some(Cure::Nops(missing, self.nops(missing)?)),
            Repair::Pad(text) => Some(Cure::Insert(vec![samples.op(text)?; missing.into()])),
            Repair::Wait(counts) => Some(Cure::Wait(counts.clone(), self.ops(&samples.rules.wait_insts(counts))?)),
            Repair::Insert { lines, borrow, .. } => {
                let borrowed =
                    borrow.and_then(|field| consumer.inst.reg(field)).map_or("v0".to_owned(), |it| it.to_string());
                let ops = lines.iter().map(|line| samples.op(&line.replace("v0", &borrowed)));
                ops.collect::<Option<_>>().map(Cure::Insert)
            }
            Repair::Lower(field) => changed(*field, Value::Imm(0)),
            Repair::Cpol(bits) => changed(Field::Cpol, Value::Imm(samples.value(*bits, consumer))),
            Repair::Swap(field) => {
                let reg = consumer.inst.reg(*field)?;
                changed(*field, Value::Reg(Reg::words(reg.first_word() - 1, reg.word_count())))
            }
        }
    }

    /// The program with `gap` and then `cure` before the consumer, and the place of the consumer.
    fn program(&self, shape: &Shape, gap: &[Line], cure: Option<&Cure>) -> Option<(Program, usize)> {
        let mut scenario = self.scenario.clone();
        let added = match cure {
            Some(Cure::Nops(_, ops) | Cure::Wait(_, ops) | Cure::Insert(ops)) => lines_of(ops, 0),
            Some(Cure::Change(_, consumer)) => {
                *scenario.after.last_mut()? = consumer.clone();
                Vec::new()
            }
            None => Vec::new(),
        };
        let breaks_row = |op: &Op| [Trait::Branch, Trait::Returns, Trait::Pseudo].iter().any(|&it| op.inst.is(it));
        let is_straight = !scenario.before.iter().chain(&scenario.after).any(breaks_row);
        let (lines, place) = match shape.frame {
            Frame::Bundle | Frame::Loop if !is_straight => return None,
            Frame::Bundle => {
                let (lines, place) = scenario.straight(added);
                ([vec![Line::Text("BUNDLE {")], lines, vec![Line::Text("}")]].concat(), place + 1)
            }
            Frame::Loop => {
                let head = [vec![Line::Label(2)], added, lines_of(&scenario.after, 0)].concat();
                let place = head.len() - 1;
                ([&head, &lines_of(&scenario.before, 0), gap, &[Line::Label(3)]].concat(), place)
            }
            Frame::Plain => scenario.straight([gap, &added].concat()),
        };
        Some(scenario.program(lines, place, self.samples))
    }

    /// The hazard across a shape and its twin, or just the twin if the shape ends the hazard.
    fn across(&self, shape: &Shape) -> Option<Vec<Case>> {
        let line = |text: &&str| match text.strip_prefix("bb.") {
            Some(number) => number.parse().ok().map(Line::Label),
            None => self.samples.op(text.trim_start_matches('|')).map(Line::Op),
        };
        let gap: Vec<Line> = shape.lines.iter().map(line).collect::<Option<_>>()?;
        let on_path = gap.iter().zip(shape.lines).filter(|(_, text)| !text.starts_with('|'));
        let path = on_path.filter_map(|(line, _)| if let Line::Op(op) = line { Some(op) } else { None }).collect_vec();
        let has_no_steps = self.scenario.sequence(self.samples).is_some_and(|it| it.steps.is_empty());
        let missing = if has_no_steps { FOREVER } else { self.scenario.missing_after(&path, self.samples)? };
        match missing {
            0 => Some(self.twin(shape, shape.name, &gap, None).into_iter().collect()),
            missing => {
                let cure = self.cure(missing)?;
                let hazard = self.hazard(shape, shape.name, &gap, &cure)?;
                Some([hazard].into_iter().chain(self.twin(shape, shape.name, &gap, Some(&cure))).collect())
            }
        }
    }

    /// One unit of distance too little or a count one too high, and a twin that has just enough distance.
    fn boundary(&self) -> Vec<Case> {
        let (samples, shape) = (self.samples, &Shape { about: "It misses by one.", ..STRAIGHT });
        let cases = || match (&self.scenario.origin, self.scenario.sequence(samples).map(|it| &it.repair)) {
            (Origin::Pending(_, counts, _), _) => {
                let weaker = counts.iter().map(|&(counter, count)| (counter, count + 1)).collect_vec();
                let gap = lines_of(&self.ops(&samples.rules.wait_insts(&weaker)).filter(|it| !it.is_empty())?, 0);
                Some([self.hazard(shape, "_boundary", &gap, &self.cure(FOREVER)?), None])
            }
            (Origin::Sequence(_, 0 | 1 | FOREVER), _) | (_, Some(Repair::Lower(_))) => None,
            (&Origin::Sequence(_, missing), Some(Repair::Nops)) => {
                Some([self.hazard(shape, "_boundary", &lines_of(&self.nops(missing - 1)?, 0), &self.cure(1)?), None])
            }
            (&Origin::Sequence(_, missing), _) => {
                let adds_one = |op: &Op| self.scenario.missing_after(&[op], samples) == Some(missing - 1);
                let filler = Line::Op(FILLERS.iter().filter_map(|text| samples.op(text)).find(adds_one)?);
                let gap = vec![filler; missing.into()];
                let enough = Shape { about: "The distance is just enough.", ..STRAIGHT };
                Some([
                    self.hazard(shape, "_boundary", &gap[1..], &self.cure(1)?),
                    self.twin(&enough, "_boundary", &gap, None),
                ])
            }
        };
        cases().into_iter().flatten().flatten().collect()
    }

    fn hazard(&self, shape: &Shape, suffix: &str, gap: &[Line], cure: &Cure) -> Option<Case> {
        let rule = &self.samples.rules.rules[self.scenario.rule];
        let (mut program, place) = self.program(shape, gap, None)?;
        self.scenario.noise(&program, place, self.samples).filter(|it| it.is_subset(&self.noise))?;
        let is_violation = rule.level == Level::Error
            || self.scenario.noise(&self.shown(&program), place, self.samples)?.iter().any(|it| it.is_violation);
        let checks = pattern::of_hazard(self.samples, self.scenario, &program, gap, cure)?;
        program.marked = Some((place, word(&rule.name)));
        let about = [shape.about.to_owned(), format!("It needs {}.", cure.describe(&self.samples.rules))];
        let verdict = if is_violation { Verdict::Violation } else { Verdict::Safe };
        self.case(suffix, about.into(), Demand::Safety, verdict, program, checks)
    }

    /// The cured program. Where that still breaks other rules, they are repaired, and it serves checkers only.
    fn twin(&self, shape: &Shape, suffix: &str, gap: &[Line], cure: Option<&Cure>) -> Option<Case> {
        let (samples, rules) = (self.samples, &self.samples.rules);
        let (mut program, place) = self.program(shape, gap, cure)?;
        let is_ordering = rules.rules[self.scenario.rule].family == RuleFamily::Ordering;
        // Had the cure failed, that would be the checker's to say; so its word on the scenario itself is left aside.
        let noise = self.scenario.noise(&program, place, samples)?;
        let is_quiet = !noise.iter().any(|it| it.is_violation || it.rule == self.scenario.rule);
        if !is_quiet {
            let function =
                samples.read(&program.file("f", rules)).ok().filter(|_| suffix.is_empty())?.functions.pop()?;
            let repaired = waitless_verify::edit::repair::repair(&function, rules, Format::Mir, &Options::default());
            program = program.with_insts(&repaired, samples)?;
        }
        // A compiler lowers orderings and a callee's entry anew, whatever stands there already.
        let is_tight = noise.is_empty() && !is_ordering && !program.is_callable(rules);
        let demand = if is_tight { Demand::Tightness } else { Demand::Nothing };
        let about = vec![shape.about.to_owned(), "Nothing more is needed.".to_owned()];
        let checks = pattern::of_twin(&program, rules);
        self.case(suffix, about, demand, Verdict::Safe, program, checks)
    }

    /// A fence that a program holds for the compiler's sake is no part of what a checker is given.
    fn shown(&self, program: &Program) -> Program {
        let mut shown = program.clone();
        for line in shown.lines.iter_mut().filter(|_| self.scenario.after.len() > 1) {
            if matches!(line, Line::Op(op) if op.inst.is(Trait::Pseudo) && !op.inst.is(Trait::Meta)) {
                *line = Line::Text("");
            }
        }
        shown
    }

    fn case(
        &self,
        suffix: &str,
        mut about: Vec<String>,
        demand: Demand,
        verdict: Verdict,
        program: Program,
        checks: Vec<String>,
    ) -> Option<Case> {
        let rules = &self.samples.rules;
        let name = format!("{}{suffix}{}", self.name, if demand == Demand::Safety { "" } else { "_safe" });
        let topic = Topic::new(&self.name, suffix.trim_start_matches('_'), &about[0]);
        let mir = self.shown(&program).file(&name, rules);
        let (text, extension) =
            assembly::of(&self.samples.read(&mir).ok()?, rules).map_or((mir, "mir"), |text| (text, "s"));
        about.retain(|sentence| !sentence.is_empty());
        let (rule, target) = (rules.rules[self.scenario.rule].name.clone(), rules.target.clone());
        Some(Case { rule, target, name, about, demand, verdict, text, extension, topic, program, checks })
    }
}
