//! Gives a value another register, where its own keeps its instruction from starting earlier.
//!
//! Allocation reuses a register as soon as it can, which ties a load to the last reader of the value before. This
//! undoes such ties, and moves nothing: the region's search then finds the order. Each web in turn may take registers
//! that are free for all of its life, so the code is right after every step. It takes only registers that the function
//! can have at its occupancy.
//!
//! The choice follows a rough schedule without a limit on issue. In it, a unit starts once its operands are there and
//! its registers are free, but no earlier than the block would need it if nothing stalled.

mod webs;

use crate::analysis::context::Context;
use crate::analysis::pending::Needs;
use crate::analysis::ranges::Ranges;
use crate::analysis::units::Unit;
use crate::analysis::variables::Variables;
use crate::form::BlockForm;
use itertools::Itertools;
use std::collections::BTreeSet;
use waitless_ir::{Inst, Reg, Value};
use webs::{Web, Webs};

/// How many accesses before one are looked at, to see what it must follow.
const MOST_ACCESSES: usize = 64;

type Time = i64;

/// Whose results are worth another register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Aim {
    /// Loads, and what their operands are made from.
    Loads,
    /// Every instruction.
    All,
}

/// When something has to start for nothing to stall, and whether the aim covers it.
#[derive(Clone, Copy)]
struct Deadline {
    time: Time,
    is_aim: bool,
}

impl Deadline {
    const NONE: Deadline = Deadline { time: Time::MAX, is_aim: false };

    fn add(&mut self, time: Time, is_aim: bool) {
        *self = Deadline { time: self.time.min(time), is_aim: self.is_aim || is_aim };
    }
}

/// What the renaming of all blocks of a function shares.
pub(crate) struct Renamer<'a> {
    needs: &'a Needs<'a>,
    variables: Variables<'a>,
    ranges: Ranges,
}

impl<'a> Renamer<'a> {
    /// None if the function's liveness cannot be told from its text, and for MIR, whose own account of liveness would
    /// have to be kept true.
    pub fn new(needs: &'a Needs<'a>) -> Option<Renamer<'a>> {
        let variables = (!needs.context.is_mir()).then(|| Variables::new(needs))??;
        Some(Renamer { needs, ranges: Ranges::as_written(&variables), variables })
    }

    /// A block with other registers, and the lines that write them; none if no value gains by moving.
    pub fn renamed(&self, block: usize, aim: Aim) -> Option<BlockForm> {
        let (function, context, units) = (self.needs.function, self.needs.context, &self.needs.units[block]);
        let range = function.blocks[block].insts.clone();
        let Webs { values, webs } = Webs::new(&self.variables, &self.ranges, block);
        let words = usize::from(Reg::ALL.word_count());
        let mut file = File { values, held: vec![BTreeSet::new(); words], released: vec![0; words] };
        (0..file.values.len()).for_each(|value| file.hold(value));
        let (mut insts, mut lines) = (function.insts[range.clone()].to_vec(), Vec::new());
        let (wanted, mut webs) = (self.deadlines(units, aim), webs.iter().peekable());
        let (mut written, mut starts, mut floor) = (vec![0; words], Vec::<(usize, Time)>::new(), 0);
        for (at, unit) in units.iter().enumerate() {
            let own = unit.insts.start - range.start..unit.insts.end - range.start;
            let operands = insts[own.clone()].iter().flat_map(Inst::reads).flat_map(Reg::word_range);
            let follows = |access: usize| unit.insts.clone().any(|index| self.needs.keep_order(access, index));
            let ordered =
                starts.iter().rev().take(MOST_ACCESSES).filter_map(|&(it, start)| follows(it).then_some(start));
            let ready = operands.map(|word| written[usize::from(word)]).chain(ordered).fold(floor, Time::max);
            let mut start = ready.max(wanted[at].time);
            while let Some(web) = webs.next_if(|web| web.values.iter().any(|&it| file.values[it].first <= at)) {
                let Some(shift) = self.better(web, &file, start).filter(|_| wanted[at].is_aim) else { continue };
                file.shift(web, shift);
                lines.push(insts[own.start].line);
                for &(index, place) in &web.operands {
                    let operand = &mut insts[index - range.start].operands[place];
                    operand.value = operand.reg().map_or(operand.value, |reg| Value::Reg(shifted(reg, shift)));
                }
            }
            let results = || insts[own.clone()].iter().flat_map(Inst::writes).flat_map(Reg::word_range);
            start = results().map(|word| file.released[usize::from(word)]).fold(start, Time::max);
            if unit.is_fixed {
                start = file.released.iter().copied().fold(start, Time::max);
                floor = start;
            }
            for (index, inst) in unit.insts.clone().zip(&insts[own.clone()]) {
                let end = start + latency(inst, context);
                inst.reads().for_each(|reg| file.release(reg, start));
                inst.writes().for_each(|reg| file.release(reg, end));
                inst.writes().flat_map(Reg::word_range).for_each(|word| written[usize::from(word)] = end);
                let facts = &self.needs.facts[index];
                starts.extend((facts.is_access || facts.ordered).then_some((index, start)));
            }
        }
        lines.dedup();
        (!lines.is_empty()).then_some(BlockForm { block, insts, lines })
    }

    /// The deadline of each unit.
    fn deadlines(&self, units: &[Unit], aim: Aim) -> Vec<Deadline> {
        let (insts, context) = (&self.needs.function.insts, self.needs.context);
        let issue = |unit: &Unit| insts[unit.insts.clone()].iter().map(|it| context.timer.time(it).issue).sum::<u32>();
        let mut now: Time = units.iter().map(|unit| Time::from(issue(unit))).sum();
        let (mut read, mut found) = (vec![Deadline::NONE; Reg::ALL.word_count().into()], Vec::new());
        for unit in units.iter().rev() {
            now -= Time::from(issue(unit));
            let mut own = Deadline { time: now, is_aim: aim == Aim::All };
            for inst in insts[unit.insts.clone()].iter().rev() {
                own.is_aim |= inst.is(waitless_ir::Trait::Loads);
                for word in inst.writes().flat_map(Reg::word_range) {
                    let Deadline { time, is_aim } = std::mem::replace(&mut read[usize::from(word)], Deadline::NONE);
                    own.add(time - latency(inst, context), is_aim);
                }
            }
            for word in insts[unit.insts.clone()].iter().flat_map(Inst::reads).flat_map(Reg::word_range) {
                read[usize::from(word)].add(own.time, own.is_aim);
            }
            found.push(own);
        }
        found.reverse();
        found
    }

    /// By how many words a web should move, to be free at `start` or as soon as can be after that.
    fn better(&self, web: &Web, file: &File, start: Time) -> Option<i32> {
        let words = || web.values.iter().map(|&value| file.values[value].word);
        let (low, high) = words().minmax().into_option().filter(|_| !web.is_pinned)?;
        let whole = self.needs.context.files.iter().find(|it| it.contains(Reg::words(low, high - low + 1)))?;
        let release = |shift: i32| words().map(|word| file.released[(i32::from(word) + shift) as usize]).max();
        let own = release(0).filter(|&own| own > start)?;
        let base = whole.first_word() + (low - whole.first_word()) / web.reach * web.reach;
        let end = whole.word_range().end.min(base.saturating_add(web.reach));
        let shifts = (i32::from(base) - i32::from(low)..i32::from(end) - i32::from(high))
            .filter(|shift| shift % i32::from(web.step) == 0);
        let better = shifts.filter_map(|shift| Some((release(shift).filter(|&it| it < own)?, shift)));
        // Of the registers that are free in time, the one that became so last leaves the others to those that need them.
        let ranked = better.sorted_by_key(|&(release, shift)| (release.max(start), -release, shift.abs()));
        ranked.map(|(_, shift)| shift).find(|&shift| file.has_room(web, shift))
    }
}

fn shifted(reg: Reg, shift: i32) -> Reg {
    let whole = Reg::words((i32::from(reg.first_word()) + shift) as u16, reg.word_count());
    if reg.bits() == 16 { whole.half(reg.is_high_half()) } else { whole }
}

/// The time from an instruction's start until its results are there.
fn latency(inst: &Inst, context: &Context) -> Time {
    let timing = context.timer.time(inst);
    timing.flights.iter().map(|it| it.latency + it.transfer).fold(timing.issue.max(timing.result), u32::max).into()
}

/// Who holds each register when.
struct File {
    values: Vec<webs::Value>,
    /// For each word, its values, each behind its first and its last unit.
    held: Vec<BTreeSet<(usize, usize, usize)>>,
    /// For each word, when the units that have been timed are done with it.
    released: Vec<Time>,
}

impl File {
    fn hold(&mut self, value: usize) {
        let webs::Value { word, first, last, .. } = self.values[value];
        self.held[usize::from(word)].insert((first, last, value));
    }

    fn release(&mut self, reg: Reg, time: Time) {
        reg.word_range().map(usize::from).for_each(|word| self.released[word] = self.released[word].max(time));
    }

    /// A value never takes over a register at the unit that last reads it: some instructions write before they read.
    fn has_room(&self, web: &Web, shift: i32) -> bool {
        web.values.iter().map(|&value| &self.values[value]).all(|value| {
            let held = &self.held[(i32::from(value.word) + shift) as usize];
            let earlier = held.range(..=(value.last, usize::MAX, usize::MAX)).rev();
            earlier.take_while(|&&(_, last, _)| last >= value.first).all(|(.., other)| web.values.contains(other))
        })
    }

    fn shift(&mut self, web: &Web, shift: i32) {
        for &value in &web.values {
            let webs::Value { word, first, last, .. } = &mut self.values[value];
            self.held[usize::from(*word)].remove(&(*first, *last, value));
            *word = (i32::from(*word) + shift) as u16;
        }
        web.values.iter().for_each(|&value| self.hold(value));
    }
}
