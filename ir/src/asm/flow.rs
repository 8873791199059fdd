//! Finds the functions and the control flow in one section of assembly.
//!
//! A function is all that control can reach from its start. Starts are the labels that are declared as functions,
//! the targets of calls, code whose address is taken, and the labels, other than local ones, that nothing else reaches.

use super::code::{Code, Filling, Label, standing_at};
use super::computed::{Computed, MOST_COPIED};
use super::declared::{Declaration, Declared};
use super::distances::Followed;
use super::jumps::{Jump, Walk};
use crate::size::{least_bytes, most_bytes};
use crate::{
    Block, Destination, Entry, Error, Exit, Field, Function, Inst, Mark, Remark, Result, Role, Target, Trait, Value,
};
use itertools::Itertools;
use rustc_hash::FxHashMap;

/// How far the second entry of a kernel that preloads its arguments lies behind the first, in bytes.
const PRELOAD_ENTRY: u64 = 256;
const NOP_BYTES: u64 = 4;
/// Each function gets a copy of the code that it shares with others. This many copied instructions bound the memory.
const MOST_SHARED: usize = 2_000_000;

/// A function as its section shows it.
pub(super) struct Shown {
    pub function: Function,
    /// What the section says of how it comes to run.
    pub entry: Option<Entry>,
    /// The [`super::code::Line::number`] of its first line.
    pub start: u32,
    pub followed: Followed,
}

/// Lines that control passes through one after the other.
struct Stretch {
    end: usize,
    /// Where the last of them jumps.
    jump: Jump,
}

/// A function whose instructions are still lines of the section.
struct Found<'t> {
    label: Option<Label<'t>>,
    lines: Vec<usize>,
    blocks: Vec<Block>,
    unsupported: Vec<Remark>,
    /// None if its addresses or its returns could not be followed.
    computed: Option<Computed>,
}

/// The functions of a section.
struct Survey<'t> {
    found: Vec<Found<'t>>,
    /// How often they hold each line.
    users: Vec<u32>,
    /// The instructions that none of them reaches.
    dead: Vec<usize>,
}

impl<'t> Code<'t> {
    fn survey(&self, walk: &Walk, declared: &Declared) -> Result<Survey<'t>> {
        let (declaration, count) = (|label: Option<Label<'t>>| declared.functions.get(label?.name), self.lines.len());
        let is_placed = self.lines.iter().any(|it| it.place.is_some());
        let computes = is_placed && self.lines.iter().any(|it| it.inst.plays(Role::GetPc) || it.inst.is(Trait::Call));
        let mut users = vec![0u32; count];
        let mut found: Vec<Found> = Vec::new();
        let mut room = count + MOST_SHARED;
        let mut add = |start: usize, label: Option<Label<'t>>, users: &mut [u32]| {
            let mut function = walk.function(start, label, declaration(label), false);
            let may_compute = |inst: &Inst| inst.is(Trait::Call) || inst.jumps() && !inst.opcode.has(Field::Simm16);
            if computes && function.lines.iter().any(|&at| may_compute(&self.lines[at].inst)) {
                function = walk.function(start, label, declaration(label), true);
            }
            let crowded = || {
                Error::at(self.lines[start].inst.line, format!("functions share more than {MOST_SHARED} instructions"))
            };
            room = room.checked_sub(function.lines.len().min(count)).ok_or_else(crowded)?;
            let function = walk.with_copies(function);
            function.lines.iter().for_each(|&line| users[line] += 1);
            found.push(function);
            Ok::<(), Error>(())
        };
        let labels_at = |at: usize| standing_at(&self.labels, at).copied();
        let name_of = |at| {
            let public = labels_at(at).filter(|label| !is_local(label.name));
            labels_at(at).filter(|&label| declaration(Some(label)).is_some()).last().or(public.last())
        };
        for start in (0..count).filter(|&at| walk.starts[at]) {
            add(start, name_of(start).or(labels_at(start).next()), &mut users)?;
        }
        let mut dead: Vec<usize> = Vec::new();
        let (mut is_outside, mut stated_end) = (true, 0);
        let ends: FxHashMap<&str, usize> = self.ends.iter().map(|it| (it.name, it.at)).collect();
        for (at, line) in self.lines.iter().enumerate() {
            if walk.starts[at] {
                stated_end = labels_at(at).filter_map(|it| ends.get(it.name).copied()).fold(stated_end, usize::max);
            }
            is_outside = (is_outside || walk.walls[at]) && users[at] == 0;
            // In a code object, symbols say what is a function; a label may be all that is left of a branch's target.
            // So may one within the stated size of a function, unless something takes its address.
            let is_named = || {
                let is_free = at >= stated_end || line.inst.marked(Mark::Anchored);
                name_of(at).is_some() && (line.address.is_none() && is_free || declared.functions.is_empty())
            };
            // Data that runs into nameless code may be that code's first instructions.
            let leads_on =
                || line.address.is_none() && !walk.walls[at + 1] && users[at + 1] == 0 && name_of(at + 1).is_none();
            let is_filler =
                line.is_data && (!leads_on() || self.lines[at + 1].is_data) || line.inst.plays(Role::CodeEnd);
            let is_start =
                is_outside && !line.is_padding() || !is_filler && (is_named() || at == 0 && line.address.is_none());
            if users[at] == 0 && is_start {
                add(at, name_of(at), &mut users)?;
            } else if users[at] == 0 && !line.is_padding() {
                dead.push(at);
            }
        }
        dead.retain(|&at| users[at] == 0);
        found.sort_by_key(|it| it.lines[0]);
        Ok(Survey { found, users, dead })
    }

    pub fn functions(self, declared: &Declared, target: &Target) -> Result<Vec<Shown>> {
        let (declaration, count) = (|label: Option<Label<'t>>| declared.functions.get(label?.name), self.lines.len());
        let mut walk = Walk::new(&self, declared, self.lines.iter().any(|it| it.place.is_some()));
        let mut survey = self.survey(&walk, declared)?;
        // A subroutine may keep its return address where only the calling convention finds it again, or be called by others.
        let has_subroutine = !walk.addressed.is_empty() || (0..count).any(|at| walk.subroutine_called_by(at).is_some());
        let is_called =
            |at: &usize| survey.found.iter().flat_map(|it| &it.computed).any(|it| it.aims.values().contains(at));
        if has_subroutine && survey.found.iter().any(|it| it.computed.is_none())
            || !walk.addressed.iter().all(is_called)
        {
            walk = Walk::new(&self, declared, false);
            survey = self.survey(&walk, declared)?;
        }
        let (Survey { found, mut users, dead }, nothing) = (survey, Computed::default());
        let mut functions: Vec<_> = (found.iter().enumerate())
            .map(|(index, it)| {
                let until = found.get(index + 1).map_or(count, |next| next.lines[0]);
                let unreached =
                    &dead[dead.partition_point(|&at| at < it.lines[0])..dead.partition_point(|&at| at < until)];
                let note = |&first: &usize| {
                    let (count, line) = (unreached.len(), self.lines[first].inst.line);
                    format!(
                        "no control flow leads to {count} of its instructions, the first on line {line}: they never run"
                    )
                };
                let first_line = self.lines[it.lines[0]].inst.line;
                let (name, line) = it.label.map_or(("(unnamed)", first_line), |it| (it.name, it.line));
                let declaration = declaration(it.label).cloned().unwrap_or_default();
                let mut function = Function::new(name, line, target.clone());
                function.launch = declaration.launch;
                let others = standing_at(&self.labels, it.lines[0]).filter(|it| it.name != name && !is_local(it.name));
                function.aliases = others.map(|it| it.name.to_owned()).collect();
                let computed = it.computed.as_ref().unwrap_or(&nothing);
                let is_call = |at: &usize| self.lines[*at].inst.is(Trait::Call) && !computed.targets.contains_key(at);
                let calls = it.lines.iter().any(is_call) || it.blocks.iter().any(|it| it.exit == Exit::TailCall);
                let jumps_away = calls || it.blocks.iter().any(|it| it.exit == Exit::Return);
                let may_be_entered =
                    |inst: &Inst| calls && inst.is(Trait::Branch) || jumps_away && inst.marked(Mark::Anchored);
                match unreached.first() {
                    Some(&first) if unreached.iter().any(|&at| may_be_entered(&self.lines[at].inst)) => {
                        let reason = "no branch leads here, but one of the function's returns or calls might".into();
                        function.unsupported.push(Remark { line: self.lines[first].inst.line, reason });
                    }
                    first => function.assumptions.extend(first.map(note)),
                }
                function.is_compiled = walk.is_compiled;
                let entry = declaration.entry.or(walk.callees[it.lines[0]].then_some(Entry::Callable));
                let numeric = it.lines.iter().filter_map(|&at| Some((at, walk.numeric_target(at)?))).unique();
                let followed = Followed::new(&self.lines, computed, numeric);
                Shown { function, entry, start: self.lines[it.lines[0]].number, followed }
            })
            .collect();
        let destination = |line: Option<usize>| match line {
            Some(line) => self.lines.get(line).map(|it| Destination::Inside(it.number)),
            None => Some(Destination::Outside),
        };
        let references: Vec<_> = walk.references().into_iter().map(|(from, to)| (from, destination(to))).collect();
        drop(walk);
        let mut insts: Vec<Inst> = self.lines.into_iter().map(|line| line.inst).collect();
        for (from, to) in references {
            // A symbol has been looked up in all sections.
            insts[from].destination = insts[from].destination.or(to);
        }
        for (Shown { function, .. }, found) in functions.iter_mut().zip(found) {
            let take = |&at: &usize| {
                users[at] -= 1;
                let left = Inst::new(insts[at].opcode, 0);
                if users[at] > 0 { insts[at].clone() } else { std::mem::replace(&mut insts[at], left) }
            };
            function.insts = found.lines.iter().map(take).collect();
            // No motion takes an instruction past the start of its function.
            function.insts.iter_mut().take(1).for_each(|inst| inst.unmark(Mark::Anchored));
            function.blocks = found.blocks;
            function.unsupported.extend(found.unsupported);
            found.computed.iter().for_each(|it| it.settle(function, &found.lines));
            // A jump whose target is known names a block, as in MIR.
            for block in function.blocks.iter().filter(|block| block.taken.is_some()) {
                let inst = &mut function.insts[block.insts.end - 1];
                let is_call = inst.opcode.role == Role::Jump && inst.operands.first().is_some_and(|it| it.written);
                if let Some(operand) = inst.operands.get_mut(usize::from(is_call)).filter(|it| it.reg().is_none()) {
                    operand.value = Value::Block(block.taken.unwrap_or_default() as u32);
                }
            }
        }
        Ok(functions)
    }
}

fn is_local(label: &str) -> bool {
    [".L", "BB"].iter().any(|prefix| label.starts_with(prefix))
        || label.starts_with(|first: char| first.is_ascii_digit())
}

impl Walk<'_, '_> {
    fn function<'t>(
        &self,
        start: usize,
        label: Option<Label<'t>>,
        declaration: Option<&Declaration>,
        computes: bool,
    ) -> Found<'t> {
        let lines = &self.code.lines;
        let is_kernel = declaration.is_some_and(|it| it.entry.is_some());
        let preloads = declaration.is_some_and(|it| it.preloads);
        let preload_entry = preloads.then(|| self.preload_entry(start)).flatten();
        let second_entry = preload_entry.filter(|&it| it != start);
        let computed = if computes { self.computed(start, is_kernel) } else { Some(Computed::default()) };
        let jump_at = |at: usize| match computed.as_ref().and_then(|it| it.targets.get(&at)) {
            Some(targets) => Jump::Among(targets.iter().copied().collect()),
            None => self.jump_within(at, is_kernel),
        };
        // By their first lines.
        let mut runs = std::collections::BTreeMap::<usize, Stretch>::new();
        let mut work: Vec<usize> = second_entry.into_iter().chain([start]).collect();
        while let Some(first) = work.pop() {
            let last = runs.range_mut(..=first).next_back();
            if let Some((&earlier, run)) = last.filter(|(at, run)| first < run.end || first == **at) {
                if earlier < first {
                    let tail = std::mem::replace(run, Stretch { end: first, jump: Jump::None });
                    runs.insert(first, tail);
                }
                continue;
            }
            let limit = runs.range(first..).next().map_or(lines.len(), |(&next, _)| next);
            let (mut end, mut jump) = (first, Jump::None);
            while end < limit && matches!(jump, Jump::None) && (end == first || !self.walls[end]) {
                (end, jump) = (end + 1, jump_at(end));
            }
            match &jump {
                Jump::To(target) => work.push(*target),
                Jump::Among(targets) => work.extend(targets),
                _ => {}
            }
            work.extend(self.falls_from(first, end, &jump));
            runs.insert(first, Stretch { end, jump });
        }
        let order: Vec<_> = runs.range(start..).chain(runs.range(..start)).collect();
        let lead = usize::from(second_entry.is_some());
        let numbers: FxHashMap<usize, usize> =
            order.iter().enumerate().map(|(index, &(&first, _))| (first, index + lead)).collect();
        let mut found = Found { label, lines: Vec::new(), blocks: Vec::new(), unsupported: Vec::new(), computed };
        found.blocks.extend(second_entry.map(|second| Block::new(0..0, [numbers[&start], numbers[&second]])));
        let mut needs_exit = false;
        if preloads && preload_entry.is_none() {
            let reason = format!(
                "firmware that preloads arguments enters {PRELOAD_ENTRY} bytes on, and which instruction stands there is not known"
            );
            found.unsupported.push(Remark { line: lines[start].inst.line, reason });
        }
        for (&first, Stretch { end, jump }) in order {
            let range = found.lines.len()..found.lines.len() + end - first;
            found.lines.extend(first..*end);
            let taken = if let Jump::To(target) = jump { Some(numbers[target]) } else { None };
            let next = self.falls_from(first, *end, jump).map(|next| numbers[&next]);
            // A conditional branch that ends the code falls into an empty block, so that this way out is seen.
            let falls_off = taken.is_some() && next.is_none() && !lines[end - 1].inst.is(Trait::NoFallThrough);
            needs_exit |= falls_off;
            let next = next.or(falls_off.then_some(lead + runs.len()));
            let line = standing_at(&self.code.labels, first).last().map_or(0, |label| label.line);
            let mut block = Block { taken, line, ..Block::new(range, next.into_iter().chain(taken)) };
            let unsupported = lines[first..*end].iter().filter_map(|it| Some((it.inst.line, it.unsupported.as_ref()?)));
            found.unsupported.extend(unsupported.map(|(line, reason)| Remark::new(line, reason)));
            match jump {
                Jump::Out(exit) => block.exit = *exit,
                Jump::Lost(reason) => found.unsupported.push(Remark::new(lines[end - 1].inst.line, reason)),
                Jump::Among(targets) => {
                    let falls = targets[..] == [*end]
                        && !lines[end - 1].inst.is(Trait::NoFallThrough)
                        && !lines[end - 1].inst.is(Trait::Call);
                    let successors = targets.iter().map(|it| numbers[it]);
                    let taken = successors.clone().exactly_one().ok().filter(|_| !falls);
                    block = Block { taken, line, ..Block::new(block.insts, successors) };
                }
                Jump::None | Jump::To(_) => {}
            }
            if self.runs_past_end(*end, jump) {
                let reason = "control runs on past the stated end of the function".into();
                found.unsupported.push(Remark { line: lines[end - 1].inst.line, reason });
            }
            found.blocks.push(block);
        }
        found.blocks.extend(needs_exit.then(|| Block::new(found.lines.len()..found.lines.len(), [])));
        found
    }

    /// The function with a copy of each subroutine for each of its calls.
    fn with_copies<'t>(&self, mut found: Found<'t>) -> Found<'t> {
        let Some(computed) = found.computed.as_ref().filter(|it| !it.targets.is_empty()) else { return found };
        let line = |at: usize| self.code.lines[at].inst.line;
        match self.unshared(&found.lines, &found.blocks, computed) {
            Ok(copied) => (found.lines, found.blocks) = copied,
            Err(Some(at)) => {
                found.unsupported.push(Remark::new(line(at), "the target of this jump is not known on every path"))
            }
            Err(None) => {
                let reason = format!(
                    "with a copy of each subroutine for each call, it has more than {MOST_COPIED} instructions"
                );
                found.unsupported.push(Remark::new(line(found.lines[0]), reason))
            }
        }
        found
    }

    /// Where firmware that preloads arguments enters a kernel. Behind nothing but nops, that is as good as its start.
    fn preload_entry(&self, start: usize) -> Option<usize> {
        let lines = &self.code.lines;
        if let Some(address) = lines[start].address {
            return self.at_address(address.wrapping_add(PRELOAD_ENTRY));
        }
        let nops = lines[start..].iter().take_while(|it| it.inst.plays(Role::Nop)).count();
        if nops as u64 * NOP_BYTES >= PRELOAD_ENTRY {
            return Some(start);
        }
        let first = self.code.paddings.iter().position(|&at| at > start)?;
        let (padded, header) = (self.code.paddings[first], &lines[start..self.code.paddings[first]]);
        let [least, most] = [least_bytes, most_bytes].map(|size| header.iter().map(|it| size(&it.inst)).sum::<u64>());
        let covers_entry = match self.code.fillings[first] {
            Filling::Aligned(bytes) => bytes >= PRELOAD_ENTRY,
            Filling::Bytes(bytes) => least.saturating_add(bytes) >= PRELOAD_ENTRY,
            Filling::Unknown => false,
        };
        (covers_entry && most <= PRELOAD_ENTRY && !self.walls[start + 1..=padded].contains(&true)).then_some(padded)
    }

    /// Whether the first line from `at` on that is no nop is code, and no label on the way starts a function.
    fn is_nameless_code(&self, at: usize) -> bool {
        let (lines, labels) = (&self.code.lines, &self.code.labels);
        // In a code object, only symbols say what is a function.
        let is_named = |at: usize| {
            self.starts[at] || lines[at].address.is_none() && standing_at(labels, at).any(|it| !is_local(it.name))
        };
        let first = (at..lines.len()).find(|&at| is_named(at) || !lines[at].inst.plays(Role::Nop));
        first.is_some_and(|at| !is_named(at) && !lines[at].is_padding())
    }

    /// Where a jump leads. LLVM lets a branch to a block that is never reached lead to the end of the function.
    pub(super) fn jump_within(&self, at: usize, is_kernel: bool) -> Jump {
        let (jump, code) = (self.jump(at, is_kernel), self.code);
        let Jump::To(target) = jump else { return jump };
        if target <= at || !self.walls[target] || self.walls[at + 1..target].contains(&true) {
            return jump;
        }
        let is_own_end = match (code.lines[at].address, self.starts[target]) {
            (None, _) => {
                let ends = standing_at(&code.labels, target).filter(|it| it.ends_function());
                let end = ends.chain(standing_at(&code.ends, target)).map(|it| it.line).min();
                let name = self.target_name(at);
                standing_at(&code.labels, target).any(|it| Some(it.name) == name && Some(it.line) <= end)
            }
            (Some(_), true) => {
                return Jump::Lost("this branch may mean the end of its function or the start of the next".into());
            }
            (Some(_), false) => true,
        };
        if is_own_end && !self.is_nameless_code(target) { Jump::To(code.lines.len()) } else { jump }
    }

    /// Whether a run falls through a wall into code. A compiler lets one that is never reached fall into a function.
    fn runs_past_end(&self, end: usize, jump: &Jump) -> bool {
        let last = &self.code.lines[end - 1].inst;
        let may_stop = self.is_compiled || last.is(Trait::Call) || last.plays(Role::Trap);
        let next = || self.code.lines[end..].iter().find(|it| !it.inst.plays(Role::Nop));
        let meets_code = || next().is_some_and(|it| !it.is_data && !it.inst.plays(Role::CodeEnd));
        self.walls[end]
            && !last.is(Trait::NoFallThrough)
            && (self.is_nameless_code(end) || !may_stop && meets_code())
            && !matches!(jump, Jump::Out(_) | Jump::Among(_))
    }

    /// The line into which control falls from the run `first..end`.
    fn falls_from(&self, first: usize, end: usize, jump: &Jump) -> Option<usize> {
        let last = &self.code.lines[first..end].last()?.inst;
        (!last.is(Trait::NoFallThrough) && !matches!(jump, Jump::Out(_) | Jump::Among(_)) && !self.walls[end])
            .then_some(end)
    }
}
