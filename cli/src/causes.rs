//! Sorts the findings of a function by their causes and their gravity, so that one mistake is reported once.
//!
//! Two findings have one cause if one edit is likely to mend both:
//!
//! - they are about the same lines of a macro;
//! - they are pending on one counter behind the same wait, or behind none in the same block;
//! - they are races that one barrier would part;
//! - they lack wait states under one rule between the same two kinds of instruction, as when a generator lacks that rule.

use crate::render;
use std::collections::HashMap;
use waitless_ir::spec::RuleFamily;
use waitless_ir::{Function, Rules, Source};
use waitless_verify::Finding;

/// What kind of thing is reported. The graver is the less.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Gravity {
    /// A violation of the rules on counters, LDS or ordering.
    Completion,
    WaitStates,
    /// A violation that needs xnack to be on.
    Xnack,
    Unknown,
    Warning,
    Needless,
}

impl Gravity {
    pub fn of(finding: &Finding, is_violation: bool, rules: &Rules) -> Gravity {
        let is_distance =
            rules.rules.iter().find(|it| it.name == finding.rule).is_some_and(|it| it.family == RuleFamily::WaitStates);
        match (is_violation, finding.needs_xnack, is_distance) {
            (false, ..) => Gravity::Warning,
            (_, true, _) => Gravity::Xnack,
            (.., true) => Gravity::WaitStates,
            _ => Gravity::Completion,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Gravity::Completion | Gravity::WaitStates | Gravity::Xnack => "violation",
            Gravity::Unknown => "unknown",
            Gravity::Warning => "warning",
            Gravity::Needless => "needless",
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Cause<'f> {
    Lines(&'f str, Vec<(&'f str, u32)>),
    Wait { counter: &'f str, line: Option<u32>, block: Option<usize>, is_of_registers: bool },
    Distance(&'f str, Vec<String>),
    Repair(&'f str),
}

/// The places of the findings in `all`, in groups. Each group and the groups themselves keep their order.
pub fn grouped<'f>(all: &'f [Finding], function: Option<&Function>, source: &'f Source) -> Vec<Vec<usize>> {
    let blocks = function.iter().filter(|_| all.len() > 1).flat_map(|function| {
        let lines = |(at, block): (usize, &waitless_ir::Block)| {
            function.insts[block.insts.clone()].iter().map(move |it| (it.line, at))
        };
        function.blocks.iter().enumerate().flat_map(lines)
    });
    let blocks: HashMap<u32, usize> = blocks.collect();
    let causes = |finding: &'f Finding| {
        let ends = || finding.producer.into_iter().chain([finding.line]);
        let homes = ends().map(|line| source.home(line)).map(|it| (it.file.name.as_str(), it.line)).collect();
        let mnemonic = |line| render::code(source, line).split_whitespace().next().unwrap_or_default().to_lowercase();
        let other = match &finding.counter {
            Some(counter) => Cause::Wait {
                counter,
                line: finding.wait,
                block: blocks.get(&finding.line).copied(),
                is_of_registers: finding.register.is_some(),
            },
            None if finding.launch.is_some() => Cause::Repair(&finding.repair),
            None => Cause::Distance(&finding.rule, ends().map(mnemonic).collect()),
        };
        [Cause::Lines(&finding.rule, homes), other]
    };
    let (mut groups, mut known) = (Vec::<Vec<usize>>::new(), HashMap::new());
    for (at, own) in all.iter().map(causes).enumerate() {
        let group = own.iter().filter_map(|it| known.get(it).copied()).min().unwrap_or(groups.len());
        groups.resize_with(groups.len().max(group + 1), Vec::new);
        groups[group].push(at);
        own.into_iter().for_each(|it| _ = known.entry(it).or_insert(group));
    }
    groups
}
