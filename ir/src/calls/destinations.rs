//! Where each call and each jump through a register leads.
//!
//! A dataflow analysis follows the return address and the addresses of functions through copies, and through the lanes
//! of VGPRs, where LLVM spills them. Any other write loses them. A jump is a return only if it takes the address that
//! the caller passed, and a tail call only if it takes a function's.

use crate::{Destination, Exit, Field, Function, Inst, Mark, Opcode, Reg, Remark, Role, Trait};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

/// Where LLVM's calling convention keeps the return address.
const RETURN_ADDRESS: Reg = Reg::words(30, 2);
const RESTORED: &str = "the address that it restores from a spilled VGPR and jumps to is its return address";

/// Stands for all lanes of a VGPR that have no entry of their own.
const OTHER_LANES: i64 = -1;

/// What a word holds.
#[derive(Clone, Copy, PartialEq)]
enum Held {
    /// What this word held at the function's start.
    Passed(u16),
    /// The low word of an address of code.
    Address(Destination),
    /// The low word of the address of such an address, in the global offset table.
    TableEntry(Destination),
    /// A lane of a VGPR that has been through memory.
    Restored,
    Unknown,
}

impl Held {
    fn is_address(self) -> bool {
        matches!(self, Held::Address(_) | Held::TableEntry(_))
    }
}

/// What all words hold at a place.
#[derive(Clone, PartialEq)]
struct Holdings {
    scalars: Vec<Held>,
    /// By the word of a VGPR and a lane.
    lanes: FxHashMap<(u16, i64), Held>,
}

impl Holdings {
    fn word(&self, reg: Option<Reg>, word: u16) -> Held {
        let place = reg.and_then(|reg| reg.slice(word.into(), 1)).map(|it| usize::from(it.first_word()));
        place.and_then(|place| self.scalars.get(place).copied()).unwrap_or(Held::Unknown)
    }

    /// `clobbered` says which scalar words a call may overwrite.
    fn step(&mut self, inst: &Inst, clobbered: &dyn Fn(usize) -> bool) {
        let (source, lane) = (inst.reg(Field::Src0), inst.imm(Field::Src1));
        let result = inst.writes().next().unwrap_or(Reg::NONE);
        let lane_of = |reg: Option<Reg>| Some((reg?.first_word(), lane?));
        let held = match (inst.opcode.role, inst.destination) {
            (Role::WriteLane, _) if lane.is_some() => {
                return self.lanes.extend(lane_of(Some(result)).zip(Some(self.word(source, 0))));
            }
            (Role::ReadLane, _) => {
                let held =
                    |(word, lane)| self.lanes.get(&(word, lane)).or(self.lanes.get(&(word, OTHER_LANES))).copied();
                [lane_of(source).and_then(held).unwrap_or(Held::Restored); 2]
            }
            _ if inst.is(Trait::Call) => {
                let lost =
                    self.scalars.iter_mut().enumerate().filter(|(word, held)| held.is_address() && clobbered(*word));
                lost.for_each(|(_, held)| *held = Held::Unknown);
                [Held::Unknown; 2]
            }
            (_, Some(to)) if inst.marked(Mark::OffsetTable) => [Held::TableEntry(to), Held::Unknown],
            (_, Some(to)) => [Held::Address(to), Held::Unknown],
            (Role::ScalarMove | Role::Copy, _) => [0, 1].map(|word| self.word(inst.reads().next(), word)),
            _ => match self.word(inst.reg(Field::Sbase), 0) {
                Held::TableEntry(to) if inst.imm(Field::Offset).unwrap_or(0) == 0 => [Held::Address(to), Held::Unknown],
                _ => [Held::Unknown; 2],
            },
        };
        let copies_address = !inst.is(Trait::Loads) && inst.reads().any(|reg| self.word(Some(reg), 0).is_address());
        for written in inst.writes() {
            let written = if inst.plays(Role::RelativeMove) { written.through(Reg::SCALARS) } else { written };
            if Reg::VECTORS.contains(written) {
                // A reload brings back what was spilled, and anything else leaves no address.
                self.lanes.retain(|(word, _), _| !inst.is(Trait::Loads) || !written.word_range().contains(word));
                self.lanes.extend(copies_address.then_some(((written.first_word(), OTHER_LANES), Held::Unknown)));
                let lost = self.lanes.iter_mut().filter(|((word, _), _)| written.word_range().contains(word));
                lost.for_each(|(_, held)| *held = Held::Unknown);
            }
            for (at, word) in written.word_range().enumerate().take_while(|&(_, word)| word < Reg::SCALARS.word_count())
            {
                self.scalars[usize::from(word)] =
                    held.get(at).copied().filter(|_| written == result).unwrap_or(Held::Unknown);
            }
        }
    }

    fn join(&mut self, other: &Holdings) -> bool {
        let before = self.clone();
        let meet = |this: Held, that: Held| match (this, that) {
            _ if this == that => this,
            (Held::Passed(_), Held::Restored) | (Held::Restored, Held::Passed(_)) => Held::Restored,
            _ => Held::Unknown,
        };
        self.scalars.iter_mut().zip(&other.scalars).for_each(|(this, that)| *this = meet(*this, *that));
        for lane in before.lanes.keys().chain(other.lanes.keys()) {
            let [this, that] = [&before, other].map(|it| it.lanes.get(lane).copied().unwrap_or(Held::Restored));
            self.lanes.insert(*lane, meet(this, that));
        }
        *self != before
    }
}

/// The jumps that the reader could not follow, and has taken for returns.
fn is_presumed_return(function: &Function, at: usize) -> bool {
    let block = &function.blocks[function.block_of(at)];
    block.exit == Exit::Return && block.insts.end == at + 1 && !function.insts[at].is(Trait::Returns)
}

/// What both words of the target hold at each call and each presumed return that goes through a register.
fn targets(function: &Function, clobbered: &dyn Fn(usize) -> bool) -> Vec<(usize, [Held; 2])> {
    let register = |inst: &Inst| inst.reads().next().filter(|it| Reg::SCALARS.contains(*it) && it.word_count() == 2);
    let is_wanted = |at: usize| {
        let inst = &function.insts[at];
        inst.is(Trait::Call) && inst.destination.is_none()
            || inst.is(Trait::Branch)
                && !inst.marked(Mark::Computed)
                && (is_presumed_return(function, at) || inst.reg(Field::Src0).is_some())
    };
    if !(0..function.insts.len()).any(is_wanted) {
        return Vec::new();
    }
    let mut found = FxHashMap::default();
    let entry =
        Holdings { scalars: Reg::SCALARS.word_range().map(Held::Passed).collect(), lanes: FxHashMap::default() };
    let flow = |block: usize, before: &Holdings| {
        let mut holdings = before.clone();
        for at in function.blocks[block].insts.clone() {
            let inst = &function.insts[at];
            found.extend(is_wanted(at).then(|| (at, [0, 1].map(|word| holdings.word(register(inst), word)))));
            holdings.step(inst, clobbered);
        }
        holdings
    };
    function.graph().solve(entry, flow, Holdings::join);
    found.into_iter().sorted_by_key(|&(at, _)| at).collect()
}

/// For each scalar word, up to two of the functions that write it and that can return.
fn scalar_writers(functions: &[Function]) -> Vec<Vec<usize>> {
    let mut writers = vec![Vec::new(); Reg::SCALARS.word_count().into()];
    for (at, function) in functions.iter().enumerate().filter(|(_, it)| !never_returns(it)) {
        for word in function.insts.iter().flat_map(Inst::writes).flat_map(|reg| reg.word_range()) {
            if let Some(known) = writers.get_mut(usize::from(word)).filter(|it| it.len() < 2 && !it.contains(&at)) {
                known.push(at);
            }
        }
    }
    writers
}

/// Settles the calls and returns of a file's functions. `weak` are those that the linker may replace.
///
/// The reader has given a [`Destination`] to each instruction that names code. Afterwards, only calls have one.
/// Returns, for each function, whether its address is taken.
pub(crate) fn resolve(functions: &mut [Function], weak: &FxHashSet<&str>) -> Vec<bool> {
    let writers = std::cell::LazyCell::new(|| scalar_writers(functions));
    let of = |(own, function)| targets(function, &|word| writers[word].iter().any(|&it| it != own));
    let targets = functions.iter().enumerate().map(of).collect_vec();
    let (mut links, mut is_named) = (vec![Vec::new(); functions.len()], vec![false; functions.len()]);
    for (function, targets) in functions.iter_mut().zip(&targets) {
        let leaving: FxHashSet<usize> =
            function.blocks.iter().filter(|it| it.exit == Exit::TailCall).map(|it| it.insts.end - 1).collect();
        for (at, inst) in function.insts.iter_mut().enumerate().filter(|(_, it)| it.destination.is_some()) {
            if !inst.is(Trait::Call)
                && !leaving.contains(&at)
                && let Some(Destination::Inside(named)) = inst.destination.take()
            {
                is_named[named as usize] = true;
            }
        }
        for &(at, [low, _]) in targets {
            if let Held::Address(to) = low {
                function.insts[at].destination = Some(to);
            }
        }
        for inst in function.insts.iter().filter(|it| it.is(Trait::Call)) {
            if let Some(Destination::Inside(callee)) = inst.destination {
                links[callee as usize].extend(inst.writes().next());
            }
        }
    }
    for ((function, targets), links) in functions.iter_mut().zip(targets).zip(links) {
        for (at, held) in targets {
            if is_presumed_return(function, at) {
                classify(function, at, held, &links);
            }
        }
        name_exits(function);
    }
    end_at_final_calls(functions, weak);
    is_named
}

/// Decides what a presumed return is. `links` are the registers in which the file's calls pass a return address.
fn classify(function: &mut Function, at: usize, held: [Held; 2], links: &[Reg]) {
    let is_link = |reg: Reg| if links.is_empty() { reg == RETURN_ADDRESS } else { links.iter().all(|it| *it == reg) };
    let block = function.block_of(at);
    function.blocks[block].exit = match held {
        [Held::Passed(low), Held::Passed(high)] if high == low + 1 && is_link(Reg::words(low, 2)) => Exit::Return,
        [Held::Restored, Held::Restored] => {
            function.assume(RESTORED);
            Exit::Return
        }
        [Held::Address(_), _] => Exit::TailCall,
        _ => {
            let reason = "the target of this indirect jump is neither the return address nor a named function".into();
            function.unsupported.push(Remark { line: function.insts[at].line, reason });
            Exit::End
        }
    };
}

/// Gives a jump that leaves the function the opcode that MIR has for it, by which the rules know a return or a call.
fn name_exits(function: &mut Function) {
    for block in function.blocks.iter().filter(|block| matches!(block.exit, Exit::Return | Exit::TailCall)) {
        if let Some(jump) = function.insts[block.insts.clone()].last_mut().filter(|it| !it.is(Trait::Returns)) {
            jump.opcode = Opcode::known(if block.exit == Exit::Return { "S_SETPC_B64_return" } else { "SI_TCRETURN" });
        }
    }
}

/// Whether every way through a function stops the wave.
fn never_returns(function: &Function) -> bool {
    let stops = |at: usize| matches!(function.insts[at].opcode.role, Role::EndProgram | Role::Trap);
    let mut ends = function.blocks.iter().filter(|it| it.successors.is_empty());
    function.unsupported.is_empty() && ends.all(|it| it.insts.clone().last().is_some_and(stops))
}

/// Takes away the edge behind each call to a function that never returns. LLVM lays any other block there.
fn end_at_final_calls(functions: &mut [Function], weak: &FxHashSet<&str>) {
    let is_final = |it: &&Function| never_returns(it) && !weak.contains(it.name.as_str());
    let finals = functions.iter().map(|it| Some(it).filter(is_final).map(|it| it.name.clone())).collect_vec();
    for function in functions {
        for at in 0..function.blocks.len() {
            let block = &mut function.blocks[at];
            let last = function.insts[block.insts.clone()]
                .last()
                .filter(|it| it.is(Trait::Call) && !block.successors.is_empty());
            let Some(Destination::Inside(callee)) = last.and_then(|it| it.destination) else { continue };
            let Some(name) = &finals[callee as usize] else { continue };
            block.successors.clear();
            block.exit = Exit::End;
            function.assume(&format!("calls to {name} do not return"));
        }
    }
}
