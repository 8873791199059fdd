//! Settles the branches of BEFORE that AFTER has simplified, so that the control flow of the two can be paired.
//!
//! - A branch on VCC becomes one on EXEC if VCC is a copy of EXEC, and goes one way if VCC is 0.
//! - A branch that skips code where no lane is active goes, if that code then changes nothing that is read later.
//! - A comparison's result needs no masking with EXEC before a branch tests it.
//!
//! AFTER only shows where to try. Each change is proved on BEFORE alone, from any state at the start of its block.

use super::depth::Depth;
use super::execute::Executor;
use super::regions::Regions;
use super::state::{Layout, RegisterFile};
use super::term::{Arena, Side};
use super::unread::is_unread;
use itertools::Itertools;
use waitless_ir::semantics::{Builder, Place};
use waitless_ir::{Block, Class, Field, Function, Inst, Opcode, Reg, Rules, Value};

/// Two values of the spec's `branch_test`.
pub const TESTS_VCC: i64 = 2;
pub const TESTS_EXEC: i64 = 3;

/// What becomes of a block's conditional branch.
enum Change {
    AlwaysTaken,
    NeverTaken,
    TestsExec,
    /// It stays, and the instruction with this index goes.
    Unmasked(usize),
}

fn test_of(function: &Function, block: usize, rules: &Rules) -> i64 {
    let last = function.insts[function.blocks[block].insts.clone()].last();
    last.map_or(0, |it| rules.meaning(it).value(Class::BranchTest))
}

/// The first part of each block of the MIR, which ends with its first branch.
fn heads(function: &Function) -> Vec<usize> {
    (0..function.blocks.len())
        .dedup_by(|&this, &that| function.blocks[this].label == function.blocks[that].label)
        .collect()
}

fn untaken(block: &Block) -> Option<usize> {
    block.successors.iter().copied().filter(|&it| Some(it) != block.taken).exactly_one().ok()
}

fn changes(inst: &Inst, reg: Reg, rules: &Rules) -> bool {
    rules.meaning(inst).changes().any(|it| it.overlaps(reg))
}

impl Executor<'_, '_> {
    /// Runs a block from any state.
    fn run_alone(&mut self, block: &Block) {
        let (function, mut numbers) = (self.state.function, 0..);
        self.state.row = self.state.entry.clone();
        for index in block.insts.clone() {
            let effects = self.step(&function.insts[index], index);
            if !effects.is_empty() {
                self.finish(&function.insts[index], &effects, &numbers.by_ref().take(effects.len()).collect_vec());
            }
        }
    }

    fn clear(&mut self, register: Value) {
        let zero = self.arena.constant(0);
        register.places().for_each(|place| self.state.set(place, zero));
    }

    /// What a branch on VCC comes to, if its block shows what VCC holds.
    fn folded(&mut self, block: &Block) -> Option<Change> {
        self.run_alone(block);
        let [vcc, exec] = [Reg::VCC, Reg::EXEC].map(|it| self.read(self.lanes_of(it), None));
        let on_zero = self.rules.meaning(&self.state.function.insts[block.insts.end - 1]).is(Class::BranchesOnZero);
        match vcc.iter().all(|&it| self.arena.value(it) == Some(0)) {
            true => Some(if on_zero { Change::AlwaysTaken } else { Change::NeverTaken }),
            false => (vcc == exec).then_some(Change::TestsExec),
        }
    }

    /// That a branch need not be taken, if it only skips code that is idle where no lane is active.
    fn unskipped(&mut self, block: &Block) -> Option<Change> {
        let (function, rules, target) = (self.state.function, self.rules, block.taken?);
        rules.meaning(&function.insts[block.insts.end - 1]).is(Class::BranchesOnZero).then_some(())?;
        let next = |&at: &usize| function.blocks[at].successors.iter().copied().exactly_one().ok();
        let way = std::iter::successors(untaken(block), next).take(function.blocks.len());
        let mut way = way.take_while_inclusive(|&it| it != target).collect_vec();
        way.pop().filter(|&it| it == target)?;
        self.run_alone(block);
        self.clear(self.lanes_of(Reg::EXEC));
        let skipping = self.state.row.clone();
        for index in way.into_iter().flat_map(|it| function.blocks[it].insts.clone()) {
            let (inst, meaning) = (&function.insts[index], rules.meaning_at(function, index));
            if !meaning.is(Class::IdleWithoutLanes) || changes(inst, Reg::EXEC, rules) {
                return None;
            }
            self.step(inst, index);
            meaning.results().filter(|_| meaning.is(Class::ComparesLanes)).for_each(|it| self.clear(it.value));
        }
        let start = (target, function.blocks[target].insts.start);
        let is_harmless = |(slot, place): (usize, &Place)| {
            skipping[slot] == self.state.row[slot]
                || matches!(*place, Place::Physical(word) if is_unread(Reg::words(word, 1), function, start, rules))
        };
        self.state.layout.places.iter().enumerate().all(is_harmless).then_some(Change::NeverTaken)
    }

    /// The instruction that masks VCC with EXEC for a branch, if a comparison under the same EXEC has written VCC.
    fn unmasked(&self, number: usize) -> Option<Change> {
        let (function, rules) = (self.state.function, self.rules);
        let [vcc, exec] = [Reg::VCC, Reg::EXEC].map(|it| self.lanes_of(it));
        let writers = function.blocks[number].insts.clone().rev();
        let (last, first) = writers.filter(|&it| changes(&function.insts[it], Reg::VCC, rules)).next_tuple()?;
        let (comparison, mask) = (rules.meaning_at(function, first), &function.insts[last]);
        let operands = [Field::Sdst, Field::Src0, Field::Src1].map(|field| mask.operand(field).map(|it| it.value));
        let is_needless = mask.opcode.stem == format!("S_AND_B{}", self.arena.lanes())
            && [[vcc, exec, vcc], [vcc, vcc, exec]].iter().any(|it| operands == it.map(Some))
            && comparison.is(Class::ComparesLanes)
            && comparison.results().map(|it| it.value).eq([vcc])
            && !function.insts[first..last].iter().any(|it| changes(it, Reg::EXEC, rules))
            && is_unread(Reg::SCC, function, (number, last + 1), rules);
        is_needless.then_some(Change::Unmasked(last))
    }
}

fn changed(function: &Function, changes: Vec<(usize, Change)>, rules: &Rules) -> Option<Function> {
    let mut contents = function.blocks.iter().map(|it| function.insts[it.insts.clone()].to_vec()).collect_vec();
    let mut blocks = function.blocks.clone();
    for (number, change) in changes {
        let (content, block) = (&mut contents[number], &mut blocks[number]);
        let branch = content.pop()?;
        let label = branch.operands.first().map(|it| (it.field, it.value))?;
        let jump = |name| {
            let mut jump = Inst::build(Opcode::named(name)?, branch.line, &[label], function.target.wave_size())?;
            jump.origin = branch.origin;
            Some(jump)
        };
        match change {
            Change::AlwaysTaken => {
                content.push(jump("S_BRANCH")?);
                block.successors = block.taken.into_iter().collect();
            }
            Change::NeverTaken => (block.successors, block.taken) = ([untaken(block)?].into_iter().collect(), None),
            Change::TestsExec => {
                let on_zero = rules.meaning(&branch).is(Class::BranchesOnZero);
                content.push(jump(if on_zero { "S_CBRANCH_EXECZ" } else { "S_CBRANCH_EXECNZ" })?);
            }
            Change::Unmasked(index) => {
                content.remove(index - block.insts.start);
                content.push(branch);
            }
        }
    }
    Some(Function { blocks, ..function.with_blocks([]) }.with_blocks(contents))
}

/// A function that does what `before` does, with branches more like those of `after`. None if none can be settled.
pub fn settled(before: &Function, after: &Function, rules: &Rules) -> Option<Function> {
    let is_allocated_mir = |it: &Function| {
        !it.has_virtual_registers && it.unsupported.is_empty() && it.blocks.first().is_some_and(|it| it.label.is_some())
    };
    let [old, new] = [before, after].map(heads);
    (is_allocated_mir(before) && is_allocated_mir(after) && old.len() == new.len()).then_some(())?;
    let conditions = |function: &Function, block: usize| {
        function.insts[function.blocks[block].insts.clone()].iter().filter(|it| changes(it, Reg::VCC, rules)).count()
    };
    let is_simplified =
        |&(this, that): &(usize, usize)| match [test_of(before, this, rules), test_of(after, that, rules)] {
            [TESTS_VCC, TESTS_VCC] => conditions(before, this) > conditions(after, that),
            [TESTS_VCC, _] | [TESTS_EXEC, 0] => true,
            _ => false,
        };
    let pairs = Some(old.into_iter().zip(new).filter(is_simplified).collect_vec()).filter(|it| !it.is_empty())?;
    let regions = Regions::pair([before; 2], rules).ok()?;
    let (layout, mut arena) =
        (Layout::new([before; 2], &regions), Arena::new(before.target.wave_size(), Depth::Formulas));
    let mut state = RegisterFile::new(before, Side::Before, &layout, 0, &mut arena);
    let mut executor = Executor::new(&mut state, &mut arena, rules);
    let change = |(this, that): (usize, usize)| {
        let found = match [test_of(before, this, rules), test_of(after, that, rules)] {
            [TESTS_VCC, TESTS_VCC] => executor.unmasked(this),
            [TESTS_VCC, _] => executor.folded(&before.blocks[this]),
            _ => executor.unskipped(&before.blocks[this]),
        };
        Some((this, found?))
    };
    changed(before, Some(pairs.into_iter().filter_map(change).collect_vec()).filter(|it| !it.is_empty())?, rules)
}
