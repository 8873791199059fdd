//! Groups waits and nops by their neighbours, and gives each group its cause from `samples/padding.toml`.

use crate::studies::kernels::FORMAT;
use itertools::Itertools;
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use waitless_ir::spec::read_toml;
use waitless_ir::{Class, Error, Function, Inst, Result, Rules, Trait};
use waitless_verify::validate::keep::is_filler;

/// The cause of a group that no entry of the table matches.
const UNSORTED: &str = "unsorted";

/// What the waits and nops of one group have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Group {
    /// The family of processors.
    pub family: String,
    /// The counter of a wait, or the opcode of anything else.
    pub padding: String,
    /// What the rules say of it.
    pub excess: String,
    /// The kind of the nearest other instruction before it in its block.
    pub previous: String,
    /// The same behind it.
    pub next: String,
}

/// What an instruction is, for a group: its unit, or its opcode if that may have hazards of its own.
fn kind(inst: &Inst, rules: &Rules) -> String {
    let holds = |class| rules.meaning(inst).is(class);
    let units = [
        (Trait::Smem, "smem"),
        (Trait::Ds, "ds"),
        (Trait::Global, "global"),
        (Trait::Scratch, "scratch"),
        (Trait::Flat, "flat"),
        (Trait::Mubuf, "buffer"),
        (Trait::Mtbuf, "buffer"),
        (Trait::Mimg, "image"),
        (Trait::Vimage, "image"),
        (Trait::Vsample, "image"),
        (Trait::Exp, "export"),
        (Trait::Call, "call"),
        (Trait::Branch, "branch"),
        (Trait::Mai, "matrix"),
        (Trait::Wmma, "matrix"),
        (Trait::Swmmac, "matrix"),
        (Trait::Trans, "trans"),
        (Trait::Dpp, "dpp"),
        (Trait::Valu, "valu"),
        (Trait::Salu, "salu"),
    ];
    let access = match (inst.is(Trait::Loads), inst.is(Trait::Stores)) {
        _ if !holds(Class::MemoryOperation) => "",
        (true, true) => " atomic",
        (true, false) => " load",
        (false, true) => " store",
        (false, false) => "",
    };
    match units.iter().find(|&&(unit, _)| inst.is(unit)) {
        _ if inst.marked(waitless_ir::Mark::InlineAsm) => "inline asm".into(),
        _ if holds(Class::Invalidate) => "invalidate".into(),
        _ if holds(Class::WriteBack) => "write-back".into(),
        _ if holds(Class::BarrierArrive) || holds(Class::BarrierLeave) => "barrier".into(),
        _ if inst.is(Trait::Returns) => if holds(Class::Leaves) { "return" } else { "end" }.into(),
        Some((_, unit)) if !holds(Class::Stranger) => format!("{unit}{access}"),
        _ => inst.opcode.name.into(),
    }
}

impl Group {
    /// The group of some padding that stands at an index.
    pub(super) fn at(function: &Function, index: usize, rules: &Rules, padding: &str, excess: &str) -> Group {
        let block = function.block_of(index);
        let range = function.blocks[block].insts.clone();
        let is_other = |inst: &&Inst| !inst.is(Trait::Meta) && !is_filler(inst, rules);
        let previous = function.insts[range.start..index].iter().rev().find(is_other);
        let next = function.insts[index + 1..range.end].iter().find(is_other);
        Group {
            family: rules.family.clone(),
            padding: padding.into(),
            excess: excess.into(),
            previous: previous.map_or(if block == 0 { "entry" } else { "label" }.into(), |it| kind(it, rules)),
            next: next.map_or("label".into(), |it| kind(it, rules)),
        }
    }
}

/// What one compilation shows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Sample {
    /// The family of its processor; none if it has no result.
    pub family: Option<String>,
    /// Why it has none.
    pub failure: Option<String>,
    /// How many waits and nops were looked at.
    pub fillers: usize,
    /// Those in question, each with where it is.
    pub found: Vec<(Group, String)>,
}

impl Sample {
    pub fn failed(name: &str, error: &Error) -> Sample {
        Sample { failure: Some(format!("{name}: {}", error.cause())), ..Sample::default() }
    }
}

/// One group.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    /// What its members have in common.
    #[serde(flatten)]
    pub group: Group,
    /// How many it has.
    pub count: usize,
    /// Where the first of them is.
    pub example: String,
    /// The name of its cause, or `unsorted`.
    pub cause: String,
}

/// The groups, and their sums.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Results {
    /// The version of this format.
    pub format: u32,
    /// How many files have a result, by family.
    pub files: BTreeMap<String, usize>,
    /// The others, each with the reason.
    pub left_out: Vec<String>,
    /// How many waits and nops they hold.
    pub fillers: usize,
    /// The members of all groups, by cause. A wait counts once for each of its counters that is in question.
    pub causes: BTreeMap<String, usize>,
    /// The groups.
    pub rows: Vec<Row>,
}

#[derive(Deserialize)]
struct Table {
    cause: Vec<Cause>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cause {
    name: String,
    /// Each has a regular expression for some of a group's fields, which must match all of the field.
    groups: Vec<BTreeMap<String, String>>,
}

/// The name of a cause, and the patterns that the fields of its groups match.
struct Matcher {
    cause: String,
    fields: Vec<(String, Regex)>,
}

fn matchers() -> Result<Vec<Matcher>> {
    let table: Table = read_toml("padding.toml", include_str!("../../../samples/padding.toml"))?;
    let compiled = |(field, pattern): (String, String)| {
        Ok((field, Regex::new(&format!("^(?:{pattern})$")).map_err(|error| Error::new(error.to_string()))?))
    };
    let each = table.cause.into_iter().flat_map(|it| std::iter::repeat(it.name).zip(it.groups));
    each.map(|(cause, fields)| Ok(Matcher { cause, fields: fields.into_iter().map(compiled).collect::<Result<_>>()? }))
        .collect()
}

fn cause_of<'m>(group: &Group, matchers: &'m [Matcher]) -> &'m str {
    let fields = serde_json::json!(group);
    let fits = |(field, pattern): &(String, Regex)| fields[field].as_str().is_some_and(|it| pattern.is_match(it));
    matchers.iter().find(|it| it.fields.iter().all(fits)).map_or(UNSORTED, |it| &it.cause)
}

impl Results {
    pub(super) fn of(samples: &[Sample]) -> Result<Results> {
        let matchers = matchers()?;
        let found = BTreeMap::from_iter(samples.iter().flat_map(|it| it.found.clone()).into_group_map());
        let row = |(group, places): (Group, Vec<String>)| Row {
            cause: cause_of(&group, &matchers).into(),
            group,
            count: places.len(),
            example: places[0].clone(),
        };
        let rows = found.into_iter().map(row).collect_vec();
        Ok(Results {
            format: FORMAT,
            files: samples.iter().filter_map(|it| it.family.clone()).counts().into_iter().collect(),
            left_out: samples.iter().filter_map(|it| it.failure.clone()).collect(),
            fillers: samples.iter().map(|it| it.fillers).sum(),
            causes: rows.iter().map(|it| (it.cause.clone(), it.count)).into_grouping_map().sum().into_iter().collect(),
            rows,
        })
    }
}
