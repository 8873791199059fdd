//! The sample instructions of one target, and the renaming that ties them to each other.

use itertools::Itertools;
use regex::{Captures, Regex};
use serde::Deserialize;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use waitless_ir::semantics::Question;
use waitless_ir::spec::{Builtin, RuleFamily, Text, Version, read_toml};
use waitless_ir::{Error, Inst, Module, Reader, Reg, Result, Rules, Spec, Target};

static SHORT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$([vsa])(?:(\d+)|\[(\d+):(\d+)\])").expect("a valid pattern"));
static REGISTER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$([vsa]gpr\d+(?:_[vsa]gpr\d+)*)").expect("a valid pattern"));
const FILES: [Reg; 3] = [Reg::VGPRS, Reg::SGPRS, Reg::AGPRS];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "format")]
    _format: Version,
    feature: Vec<Feature>,
    group: Vec<Group>,
    overlap: Vec<Group>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    rule: Option<Builtin>,
    on: Option<Text>,
    lines: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Feature {
    name: String,
    on: Option<Text>,
    changes: Option<RuleFamily>,
}

fn file() -> Result<File> {
    read_toml("instructions.toml", include_str!("../../../samples/instructions.toml"))
}

/// The target with each feature that brings rules of its own, and the group of rules that this changes besides.
pub fn variants(rules: &Rules) -> Result<Vec<(Target, Option<RuleFamily>)>> {
    let mut found = Vec::new();
    for feature in file()?.feature.into_iter().filter(|it| !rules.target.has(&it.name)) {
        let mut hint = rules.target.hint();
        hint.set(&feature.name, true);
        found.extend(applies(&feature.on, rules)?.then_some((hint.target()?, feature.changes)));
    }
    Ok(found)
}

/// An instruction with its line of MIR.
#[derive(Clone, Debug)]
pub struct Op {
    pub text: String,
    pub inst: Inst,
}

/// A program for one of the rules about LDS: what stands before the place of its wait, and what after.
#[derive(Clone)]
pub struct Overlap {
    pub rule: Builtin,
    pub parts: [Vec<Op>; 2],
}

#[derive(Clone)]
pub struct Samples<'s> {
    pub rules: Arc<Rules>,
    /// A reader that knows the target, its wave size included.
    pub reader: Reader<'s>,
    pub ops: Vec<Op>,
    pub overlaps: Vec<Overlap>,
}

/// Whether a target is among those that an expression of the spec names.
pub fn applies(on: &Option<Text>, rules: &Rules) -> Result<bool> {
    Ok(rules.formulas(on)?.iter().all(|formula| rules.constant(formula) != 0))
}

/// What stands before a line's first `{a|b}`, in it, and after it.
pub fn first_choice(line: &str) -> Option<[&str; 3]> {
    let (head, rest) = line.split_once('{')?;
    rest.split_once('}').map(|(options, tail)| [head, options, tail])
}

/// One line for each choice of `{a|b}`.
pub fn choices(line: &str) -> Vec<String> {
    let Some([head, options, tail]) = first_choice(line) else { return vec![line.to_owned()] };
    options.split('|').flat_map(|option| choices(&format!("{head}{option}{tail}"))).collect()
}

impl<'s> Samples<'s> {
    pub fn new(spec: &'s Spec, target: &Target) -> Result<Self> {
        let file = file()?;
        let mut hint = target.hint();
        hint.set("wavefrontsize64", target.wave_size() == 64);
        let (rules, reader) = (spec.rules(target)?, Reader::new(spec, hint));
        let mut samples = Samples { rules, reader, ops: Vec::new(), overlaps: Vec::new() };
        for group in file.group.iter().chain(&file.overlap) {
            if !applies(&group.on, &samples.rules)? {
                continue;
            }
            let (before, after) = group.lines.split_once("--\n").unwrap_or((&group.lines, ""));
            let ops = |lines: &str| lines.lines().flat_map(choices).filter_map(|line| samples.op(&line)).collect_vec();
            let parts = [ops(before), ops(after)];
            match group.rule {
                Some(rule) => samples.overlaps.push(Overlap { rule, parts }),
                None => samples.ops.extend(parts.into_iter().flatten()),
            }
        }
        Ok(samples)
    }

    pub fn read(&self, text: &str) -> Result<Module> {
        let module = self.reader.text("a generated test", text.into())?;
        match module.functions.iter().flat_map(|it| &it.unsupported).next() {
            Some(it) => Err(Error::new(format!("{} in `{}`", it.reason, module.source.line(it.line).trim()))),
            None => Ok(module),
        }
    }

    /// A line in the samples' notation, if the target can run it.
    pub fn op(&self, line: &str) -> Option<Op> {
        let tuple = |found: &Captures| {
            let number = |at| found.get(2).or(found.get(at)).and_then(|it| it.as_str().parse::<u32>().ok());
            let words = number(3).unwrap_or(0)..=number(4).unwrap_or(0);
            format!("${}", words.map(|it| format!("{}gpr{it}", &found[1])).join("_"))
        };
        let (code, memory) = line.split_at(line.find(" ::").unwrap_or(line.len()));
        let text = match code.starts_with(|it: char| it.is_ascii_lowercase()) {
            true => Inst::parse(code, &self.rules).ok()?.to_mir(&self.rules).ok()? + memory,
            false => SHORT.replace_all(line, tuple).into_owned(),
        };
        let labels =
            text.split("%bb.").skip(1).map(|rest| format!("  bb.{}:\n", rest.split(',').next().unwrap_or(rest)));
        let mut module = self.read(&format!("name: f\nbody: |\n  bb.999:\n    {text}\n{}", labels.format(""))).ok()?;
        Some(Op { inst: module.functions.pop()?.insts.pop()?, text })
    }

    pub fn op_of(&self, inst: &Inst) -> Option<Op> {
        Some(Op { text: inst.to_mir(&self.rules).ok()?, inst: inst.clone() })
    }

    pub fn value(&self, test: impl Question, op: &Op) -> i64 {
        self.rules.meaning(&op.inst).value(test)
    }

    pub fn holds(&self, test: impl Question, op: &Op) -> bool {
        self.value(test, op) != 0
    }

    /// An instruction whose registers start where `place` says, which is asked once for each and may ignore alignment.
    pub fn renamed(&self, op: &Op, mut place: impl FnMut(Reg) -> u32) -> Option<Op> {
        let mut places = Vec::new();
        for reg in outer_registers(op) {
            let (file, words) = (FILES[file_of(reg)?], u32::from(reg.word_count()));
            let alignment = alignment(file, words);
            places.push((reg, file.slice(place(reg) / alignment * alignment, words)?));
        }
        self.moved(op, &places)
    }

    fn moved(&self, op: &Op, places: &[(Reg, Reg)]) -> Option<Op> {
        let rename = |found: &Captures| {
            let moved = Reg::from_mir(&found[1]).and_then(|reg| {
                let (old, new) = places.iter().find(|(old, _)| old.contains(reg))?;
                new.slice((reg.first_word() - old.first_word()).into(), reg.word_count().into())
            });
            moved.map_or(found[0].to_owned(), |reg| format!("${}", reg.mir_name()))
        };
        self.op(&REGISTER.replace_all(&op.text, rename))
    }

    /// The instructions with registers of their own, but for those that `ties` makes the same.
    pub fn tied(&self, ops: &[&Op], ties: &[Tie]) -> Option<Vec<Op>> {
        let (mut next, mut bases) = ([0u32; 3], HashMap::new());
        let mut renamed = Vec::new();
        for (index, op) in ops.iter().enumerate() {
            let mut places: Vec<(Reg, Reg)> = Vec::new();
            for reg in outer_registers(op) {
                let (file, tie) = (file_of(reg)?, ties.iter().find(|tie| tie.op == index && reg.contains(tie.reg)));
                let group = ties.iter().filter(|other| tie.is_some_and(|tie| tie.group == other.group));
                let words =
                    group.map(|it| it.offset + u32::from(it.reg.word_count())).fold(reg.word_count().into(), u32::max);
                let known = tie.and_then(|tie| bases.get(&tie.group)).copied();
                let base = known.unwrap_or_else(|| {
                    let base = next[file].next_multiple_of(alignment(FILES[file], words));
                    next[file] = base + words;
                    base
                });
                bases.extend(tie.map(|tie| (tie.group, base)));
                places.push((reg, FILES[file].slice(base + tie.map_or(0, |it| it.offset), reg.word_count().into())?));
            }
            renamed.push(self.moved(op, &places)?);
        }
        Some(renamed)
    }
}

/// The registers of a sample that can be renamed. One that lies inside another is left out, and stays inside it.
fn outer_registers(op: &Op) -> Vec<Reg> {
    let named = REGISTER.captures_iter(&op.text).filter_map(|found| Reg::from_mir(&found[1]));
    let named = named.filter(|&reg| file_of(reg).is_some()).unique().collect_vec();
    named.iter().copied().filter(|&reg| !named.iter().any(|&other| other != reg && other.contains(reg))).collect()
}

/// The number by which assembly names the first word of a register that can be renamed.
pub fn number(reg: Reg) -> u32 {
    file_of(reg).map_or(0, |file| (reg.first_word() - FILES[file].first_word()).into())
}

fn alignment(file: Reg, words: u32) -> u32 {
    words.next_power_of_two().min(if file == Reg::SGPRS { 4 } else { 2 })
}

/// Says that a register of one instruction starts `offset` words into the registers of a group.
#[derive(Clone, Copy)]
pub struct Tie {
    pub op: usize,
    pub reg: Reg,
    pub group: usize,
    pub offset: u32,
}

/// The register file in which a sample's register may be renamed. None may be that a rule names by its number.
fn file_of(reg: Reg) -> Option<usize> {
    let is_fixed = Reg::SGPRS.slice(30, 76)?.overlaps(reg) || Reg::VGPRS.slice(63, 1) == Some(reg);
    FILES.iter().position(|file| file.contains(reg) && !is_fixed)
}

/// Whether renaming can make the two registers overlap, or they do already and cannot be renamed.
pub fn can_meet(left: Reg, right: Reg) -> bool {
    file_of(left) == file_of(right) && (file_of(left).is_some() || left.overlaps(right))
}
