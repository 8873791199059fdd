//! Compares a function with its edited twin, and says what becomes of each line.
//!
//! In each block, the longest run of instructions that are still in their old order keeps its lines. All others are
//! written next to one of those.

use super::lines::{Edits, Lines};
use super::{asm, clauses, distances, inline, mir};
use crate::{Class, Error, Field, Function, Inst, Mark, Result, Rules, Value};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// What one line of the output holds: an instruction, or all those of one `INLINEASM`.
struct Unit {
    /// Indices into the edited function.
    new: Range<usize>,
    /// Indices into the function as it was read.
    old: Option<Range<usize>>,
}

/// A line that is to stand next to one that is kept.
struct Loose {
    origin: Option<usize>,
    /// The line whose place in the user's source it has. A wait or a nop has that of its neighbours.
    home: Option<u32>,
    text: String,
}

struct Diff<'d> {
    old: &'d Function,
    new: &'d Function,
    lines: &'d Lines<'d>,
    rules: &'d Rules,
    names: mir::Names,
    /// By how many bytes each instruction has moved away from the `s_getpc` that it adds to.
    shifts: FxHashMap<usize, i64>,
    edits: Edits,
}

pub(super) fn edits(old: &Function, new: &Function, lines: &Lines, rules: &Rules) -> Result<Edits> {
    let is_kept = |(at, inst): (usize, &Inst)| inst.origin == Some(at as u32) && old.insts[at].same_as(inst);
    if new.insts.iter().any(|inst| inst.origin.is_some_and(|at| at as usize >= old.insts.len())) {
        return Err(Error::at(old.line, "an edited instruction comes from another function"));
    }
    if old.blocks == new.blocks && new.insts.iter().enumerate().all(is_kept) {
        return Ok(Edits::new());
    }
    let new = &clauses::fitted(old, new, rules);
    let shifts = distances::shifts(old, new, lines)?;
    let names = if lines.is_mir() { mir::Names::new(old, new, lines.source) } else { mir::Names::default() };
    let mut diff = Diff { old, new, lines, rules, names, shifts, edits: Edits::new() };
    // A subroutine has a copy for each call, and all copies share their lines.
    let mut copied = FxHashMap::default();
    for block in 0..old.blocks.len() {
        let first = old.insts_of(block).first().filter(|it| it.marked(Mark::Kept) && !lines.is_mir());
        let Some(first) = first else {
            diff.block(block)?;
            continue;
        };
        let others = std::mem::take(&mut diff.edits);
        diff.block(block)?;
        let own = std::mem::replace(&mut diff.edits, others);
        if *copied.entry(first.line).or_insert_with(|| own.clone()) != own {
            return Err(Error::at(
                first.line,
                "several calls run this code, and they do not need the same change to it",
            ));
        }
    }
    diff.edits.extend(copied.into_values().flatten());
    Ok(diff.edits)
}

/// The positions of a longest strictly increasing subsequence.
fn longest_increasing(keys: impl Iterator<Item = (usize, usize)>) -> FxHashSet<usize> {
    let (mut ends, mut previous) = (Vec::<(usize, usize)>::new(), FxHashMap::default());
    for (position, key) in keys {
        let length = ends.partition_point(|&(_, last)| last < key);
        previous.extend(ends[..length].last().map(|&(before, _)| (position, before)));
        match ends.get_mut(length) {
            Some(end) => *end = (position, key),
            None => ends.push((position, key)),
        }
    }
    std::iter::successors(ends.last().map(|&(last, _)| last), |position| previous.get(position).copied()).collect()
}

fn has_registers(inst: &Inst) -> bool {
    inst.operands.iter().any(|it| it.reg().is_some() || matches!(it.value, Value::Virtual(_)))
}

/// Whether the two read the same register, as MIR's liveness counts reads.
fn share_a_read(left: &Inst, right: &Inst) -> bool {
    fn reads(inst: &Inst) -> impl Iterator<Item = Value> + '_ {
        let is_fixed = |reg: crate::Reg| reg.overlaps(crate::Reg::EXEC) || reg == crate::Reg::MODE;
        let all = inst.operands.iter().chain(&inst.listed).filter(|it| !it.written);
        all.filter(move |it| it.field != Field::Implicit || !it.reg().is_some_and(is_fixed)).map(|it| it.value)
    }
    reads(left).any(|left| {
        reads(right).any(|right| match (left, right) {
            (Value::Reg(left), Value::Reg(right)) => left.overlaps(right),
            (Value::Virtual(left), Value::Virtual(right)) => left.id == right.id,
            _ => false,
        })
    })
}

impl Diff<'_> {
    fn units(&self, block: usize) -> Result<Vec<Unit>> {
        let (old, new, range) = (&self.old.insts, &self.new.insts, self.new.blocks[block].insts.clone());
        let (mut units, mut at) = (Vec::new(), range.start);
        while at < range.end {
            let old = new[at].origin.map(|origin| {
                let (origin, line) = (origin as usize, old[origin as usize].line);
                let on_line = |inst: &&Inst| inst.line == line && self.lines.is_mir();
                origin - old[..origin].iter().rev().take_while(on_line).count()
                    ..origin + 1 + old[origin + 1..].iter().take_while(on_line).count()
            });
            let mut end = at + 1;
            if let Some(old) = old.as_ref().filter(|old| old.len() > 1) {
                let is_member = |inst: &Inst| inst.origin.is_some_and(|origin| old.contains(&(origin as usize)));
                let run = new[at..range.end].iter().take_while(|inst| inst.origin.is_none() || is_member(inst));
                end = at + run.positions(is_member).last().unwrap_or(0) + 1;
                if new[..at].iter().chain(&new[end..]).any(is_member) {
                    let cause = "the instructions of one inline assembly statement cannot be parted in MIR";
                    return Err(Error::at(self.old.insts[old.start].line, cause));
                }
            }
            units.push(Unit { new: at..end, old });
            at = end;
        }
        Ok(units)
    }

    fn block(&mut self, block: usize) -> Result<()> {
        let (units, range) = (self.units(block)?, self.old.blocks[block].insts.clone());
        let origin = |at: usize| units[at].old.as_ref().map(|old| old.start);
        let own = (0..units.len()).filter_map(|at| Some((at, origin(at).filter(|it| range.contains(it))?)));
        let kept = longest_increasing(own);
        let revived = if self.lines.is_mir() { self.revived(&units, &kept) } else { FxHashSet::default() };
        let stays: FxHashSet<usize> = kept.iter().filter_map(|&at| units[at].old.clone()).flatten().collect();
        for gone in range.clone().filter(|at| !stays.contains(at)).map(|at| &self.old.insts[at]) {
            self.edits.entry(gone.line).or_default().replacement = Some(String::new());
            let bundle = if gone.marked(Mark::Bundled) { self.lines.bundle(gone.line) } else { continue };
            let is_left = stays.iter().any(|&at| bundle.contains(&self.old.insts[at].line));
            if has_registers(gone) || !is_left || gone.line == *bundle.start() || gone.line == *bundle.end() {
                self.unbundle(gone);
            }
        }
        let (mut previous, mut waiting) = (None, Vec::new());
        for (at, unit) in units.iter().enumerate() {
            let text = self.text(unit, revived.contains(&at))?;
            let Some(old) = origin(at).filter(|_| kept.contains(&at)) else {
                let text = text.unwrap_or_else(|| self.whole_line(origin(at).unwrap_or_default()));
                let text = if self.lines.is_mir() { mir::unbundled(&text) } else { text };
                let inst = &self.new.insts[unit.new.start];
                let is_filler = self.rules.wait_form(inst).is_some() || self.rules.meaning(inst).is(Class::Filler);
                waiting.push(Loose { origin: origin(at), home: (!is_filler).then_some(inst.line), text });
                continue;
            };
            let inst = &self.old.insts[old];
            let reads_others = |new: &Inst| !inst.reads().eq(new.reads()) || !inst.writes().eq(new.writes());
            let takes_in = previous.is_some() && waiting.iter().any(|it: &Loose| it.origin.is_some());
            if takes_in && self.is_bundled_with(inst, previous)
                || revived.contains(&at)
                || text.is_some() && reads_others(&self.new.insts[unit.new.start])
            {
                self.unbundle(inst);
            }
            // What came from above stays with the line above, so that it crosses no comment or directive.
            let above =
                waiting.iter().rposition(|it| it.origin.is_some() && it.origin < previous).map_or(0, |last| last + 1);
            if let Some(previous) = previous.filter(|_| above > 0) {
                let line = self.old.insts[previous].line;
                let texts = self.located(waiting.drain(..above), line, Some(inst.line));
                self.edits.entry(line).or_default().after.extend(texts);
            }
            if text.is_some() || !waiting.is_empty() {
                let texts = self.located(waiting.drain(..), inst.line, None);
                let edit = self.edits.entry(inst.line).or_default();
                edit.before.extend(texts);
                edit.replacement = text;
            }
            previous = Some(old);
        }
        let neighbour = previous.or(range.clone().next()).map(|at| self.old.insts[at].line);
        let texts = self.located(waiting.into_iter(), neighbour.unwrap_or(self.old.blocks[block].line), None);
        match (previous, self.old.insts[range].first(), self.old.blocks[block].line) {
            _ if texts.is_empty() => {}
            (Some(last), ..) => self.edits.entry(self.old.insts[last].line).or_default().after.extend(texts),
            (None, Some(first), _) => self.edits.entry(first.line).or_default().before.extend(texts),
            (None, None, 0) => {
                return Err(Error::at(self.old.line, "no line is run by all of this function's entries"));
            }
            (None, None, heading) => self.edits.entry(heading).or_default().after.extend(texts),
        }
        Ok(())
    }

    fn located(&self, loose: impl Iterator<Item = Loose>, place: u32, next: Option<u32>) -> Vec<String> {
        let text = |it: &Loose| match it.origin {
            Some(origin) => self.lines.moved(&it.text, self.old.insts[origin].line, place),
            None => it.text.clone(),
        };
        self.lines.locations.around(loose.map(|it| (it.home, text(&it))).collect(), place, next)
    }

    fn is_bundled_with(&self, inst: &Inst, earlier: Option<usize>) -> bool {
        inst.marked(Mark::Bundled)
            && earlier.is_some_and(|at| self.old.insts[at].line >= *self.lines.bundle(inst.line).start())
    }

    /// A bundle's header sums up its registers, so one whose registers change is taken apart.
    fn unbundle(&mut self, member: &Inst) {
        if member.marked(Mark::Bundled) {
            self.lines.bundle(member.line).for_each(|line| self.edits.entry(line).or_default().unbundled = true);
        }
    }

    /// The units that may no longer be the last to read a register, and so lose their `killed` flags.
    fn revived(&self, units: &[Unit], kept: &FxHashSet<usize>) -> FxHashSet<usize> {
        let insts = |at: usize| &self.new.insts[units[at].new.clone()];
        let origin = |at: usize| units[at].old.as_ref().map(|old| old.start);
        let sources =
            |inst: &Inst| inst.operands.iter().filter(|it| !it.written).flat_map(|it| it.value.places()).collect_vec();
        let is_changed =
            |at: usize| origin(at).is_none_or(|old| !sources(&self.old.insts[old]).eq(&sources(&insts(at)[0])));
        let shares =
            |left, right| insts(left).iter().any(|it| insts(right).iter().any(|other| share_a_read(it, other)));
        let mut found = FxHashSet::default();
        for at in (0..units.len())
            .filter(|&at| (!kept.contains(&at) || is_changed(at)) && insts(at).iter().any(has_registers))
        {
            let was_later = |other: usize| origin(other) > origin(at) || is_changed(at);
            found.extend((0..at).filter(|&other| was_later(other) && shares(other, at)));
            if is_changed(at) || (at + 1..units.len()).any(|other| origin(other) < origin(at) && shares(other, at)) {
                found.insert(at);
            }
        }
        found.retain(|&at| origin(at).is_some_and(|old| self.whole_line(old).contains("killed ")));
        found
    }

    fn whole_line(&self, origin: usize) -> String {
        let cut = self.lines.cut(self.old.insts[origin].line);
        self.lines.source.words_of(self.old.insts[origin].line).map_or(cut.code, String::from) + cut.comment.trim_end()
    }

    /// The unit's instruction and comment, unless they are as they were.
    fn text(&self, unit: &Unit, revived: bool) -> Result<Option<String>> {
        let (new, is_mir) = (&self.new.insts[unit.new.clone()], self.lines.is_mir());
        let Some(old) = unit.old.clone().map(|old| &self.old.insts[old]) else {
            let later = &self.new.insts[unit.new.end..];
            return Ok(Some(match is_mir {
                true => mir::located(self.names.inserted(&new[0], later, self.rules)?, &new[0], self.lines.source),
                false => new[0].to_asm(self.rules)?,
            }));
        };
        let is_same = old.len() == new.len() && old.iter().zip(new).all(|(old, new)| old.same_as(new));
        let shift = self.shifts.get(&unit.new.start);
        if is_same && !revived && shift.is_none() {
            return Ok(None);
        }
        let cut = self.lines.cut(old[0].line);
        let code = match is_mir {
            _ if is_same => Ok(cut.code),
            true if old[0].marked(Mark::InlineAsm) => inline::edited(&cut.code, old, new, self.rules),
            true => self.names.edited(&cut.code, &old[0], &new[0], self.rules),
            false => asm::edited(&cut.code, &old[0], &new[0], self.rules),
        };
        let mut code = code.map_err(|error| Error::at(old[0].line, error.cause()))?;
        if let Some(&bytes) = shift {
            code = crate::relative::shifted(&code, bytes);
        }
        Ok(Some(if revived { mir::without_flag(&code, "killed") } else { code } + &cut.comment))
    }
}
