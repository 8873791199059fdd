//! The instructions that a change must leave as they are, and that nothing may cross.

use super::explained::unexplained;
use super::fillers::{is_filler, is_padding};
use crate::check::hazard::Options;
use crate::check::machine::Machine;
use rustc_hash::FxHashMap;
use waitless_ir::{Class, Destination, Exit, Inst, Mark, Rules, Trait};

/// Why an instruction is pinned. Where several hold, the later counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pin {
    /// It is padding that no rule explains.
    Unexplained,
    /// It is a wait or a nop next to such padding, and so adds to its distance.
    BesidePadding,
    /// It is an ALU wait directly before an instruction with an effect.
    BeforeEffect,
    /// It is padding near an entry, a call or a return whose other side is not in the input.
    AtBoundary,
    /// It stands next to a stranger.
    Neighbour,
    /// It is on no allow-list.
    Stranger,
}

impl std::fmt::Display for Pin {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Pin::Unexplained | Pin::BesidePadding => "it is padding that no known rule explains",
            Pin::BeforeEffect => "it completes ALU work before an instruction with an effect",
            Pin::AtBoundary => "it is padding that code outside the input may need",
            Pin::Neighbour => "it stands next to an instruction whose hazards are not all known",
            Pin::Stranger => "its hazards are not all known",
        })
    }
}

/// Whether it is a soft wait or a fence, which a later pass drops or turns into other instructions.
fn is_request(inst: &Inst, rules: &Rules) -> bool {
    inst.is(Trait::Pseudo) && rules.wait_form(inst).is_some() || rules.meaning(inst).is(Class::Lowered)
}

#[derive(Clone, Copy)]
enum Direction {
    Backward,
    Forward,
}

/// A place between two instructions of a block, by the index of the later one.
#[derive(Clone, Copy)]
struct Place {
    block: usize,
    before: usize,
}

struct Pinner<'a> {
    machine: &'a Machine<'a>,
    pins: Vec<Option<Pin>>,
}

impl Pinner<'_> {
    fn inst(&self, index: usize) -> &Inst {
        &self.machine.function.insts[index]
    }

    fn beside(&self, index: usize, direction: Direction) -> Place {
        let before = index + usize::from(matches!(direction, Direction::Forward));
        Place { block: self.machine.function.block_of(index), before }
    }

    fn pin(&mut self, index: usize, pin: Pin) {
        let rules = self.machine.rules;
        if !is_request(self.inst(index), rules) && !self.machine.meaning(index).is(Class::Hint) {
            self.pins[index] = self.pins[index].max(Some(pin));
        }
    }

    /// The instructions on all paths from a place, until `length` of each has used up `budget`.
    fn within(&self, from: Place, direction: Direction, budget: i64, length: impl Fn(&Inst) -> i64) -> Vec<usize> {
        let (blocks, graph) = (&self.machine.function.blocks, &self.machine.graph);
        let (mut found, mut work, mut best) = (Vec::new(), vec![(from, budget)], FxHashMap::default());
        while let Some((Place { block, before }, mut left)) = work.pop() {
            let range = blocks[block].insts.clone();
            let (mut ahead, next): (Box<dyn Iterator<Item = usize>>, _) = match direction {
                Direction::Backward => (Box::new((range.start..before).rev()), &graph.predecessors[block]),
                Direction::Forward => (Box::new(before..range.end), &graph.successors[block]),
            };
            while let Some(index) = ahead.next().filter(|_| left > 0) {
                if !self.inst(index).is(Trait::Meta) {
                    found.push(index);
                    left -= length(self.inst(index));
                }
            }
            for &block in next.iter().filter(|_| left > 0) {
                if best.get(&block).is_none_or(|&known| known < left) {
                    best.insert(block, left);
                    let range = &blocks[block].insts;
                    let before = if matches!(direction, Direction::Forward) { range.start } else { range.end };
                    work.push((Place { block, before }, left));
                }
            }
        }
        found
    }

    /// The fillers from a place on, and the nearest other instruction on each path.
    fn up_to_next(&self, from: Place, direction: Direction) -> Vec<usize> {
        let rules = self.machine.rules;
        self.within(from, direction, 1, |inst| (!is_filler(inst, rules) && !is_request(inst, rules)).into())
    }

    fn pin_padding(&mut self, indices: impl IntoIterator<Item = usize>, pin: Pin) {
        for index in indices {
            if is_padding(self.inst(index), self.machine.rules) {
                self.pin(index, pin);
            }
        }
    }

    fn pin_boundaries(&mut self) {
        let (function, rules) = (self.machine.function, self.machine.rules);
        let mut sides = Vec::new();
        let entry = Place { block: 0, before: function.blocks[0].insts.start };
        match self.machine.is_callable() {
            true => sides.push((entry, Direction::Forward)),
            false => self.pin_padding(self.up_to_next(entry, Direction::Forward), Pin::AtBoundary),
        }
        for index in self.machine.reachable().filter(|&it| self.machine.meaning(it).is(Class::Leaves)) {
            if !matches!(self.inst(index).destination, Some(Destination::Inside(_))) {
                sides.extend([Direction::Backward, Direction::Forward].map(|it| (self.beside(index, it), it)));
            }
        }
        let open = function.blocks.iter().enumerate().filter(|(_, block)| block.exit == Exit::Open);
        sides.extend(open.map(|(block, it)| (Place { block, before: it.insts.end }, Direction::Backward)));
        let reach = rules.constant(Class::LongestHazard);
        for (place, direction) in sides {
            let length = |inst: &Inst| (!is_padding(inst, rules)).into();
            self.pin_padding(self.within(place, direction, reach, length), Pin::AtBoundary);
        }
    }
}

/// For each instruction, why it is pinned, if it is.
pub fn pins(machine: &Machine, options: &Options) -> Vec<Option<Pin>> {
    let (function, rules) = (machine.function, machine.rules);
    let mut pinner = Pinner { machine, pins: vec![None; function.insts.len()] };
    let holds = |class, index: usize| machine.meaning(index).is(class);
    // Inline assembly without instructions is its author's way to keep code from moving.
    let is_barrier = |inst: &Inst| inst.marked(Mark::InlineAsm) && inst.is(Trait::Meta);
    machine.reachable().filter(|&it| is_barrier(&function.insts[it])).for_each(|it| pinner.pin(it, Pin::Stranger));
    // Before register allocation no rule explains padding, and arithmetic has neither its place nor its neighbours yet.
    if !machine.is_allocated() {
        pinner.pin_padding(machine.reachable().filter(|_| !options.complete_rules), Pin::Unexplained);
        let has_effect =
            |inst: &Inst| [Trait::SideEffects, Trait::Loads, Trait::Stores].into_iter().any(|it| inst.is(it));
        let strangers = machine.reachable().filter(|&it| holds(Class::Stranger, it) && has_effect(&function.insts[it]));
        strangers.for_each(|index| pinner.pin(index, Pin::Stranger));
        return pinner.pins;
    }
    let around = |pinner: &Pinner, index: usize| {
        [Direction::Backward, Direction::Forward].map(|it| pinner.up_to_next(pinner.beside(index, it), it)).concat()
    };
    for index in machine.reachable() {
        if holds(Class::Stranger, index) {
            pinner.pin(index, Pin::Stranger);
            around(&pinner, index).into_iter().for_each(|it| pinner.pin(it, Pin::Neighbour));
        } else if holds(Class::AluWait, index) {
            let next = pinner.up_to_next(pinner.beside(index, Direction::Forward), Direction::Forward);
            if next.into_iter().any(|it| holds(Class::AwaitsCompletion, it)) {
                pinner.pin(index, Pin::BeforeEffect);
            }
        }
    }
    pinner.pin_boundaries();
    let unexplained = if options.complete_rules { Vec::new() } else { unexplained(machine) };
    let mut done = 0;
    for &index in &unexplained {
        pinner.pin(index, Pin::Unexplained);
        // One walk serves a whole run of padding.
        if index >= done {
            let block = function.blocks[function.block_of(index)].insts.clone();
            let is_beside = |at: &usize| is_filler(&function.insts[*at], rules) || function.insts[*at].is(Trait::Meta);
            let start = (block.start..index).rev().take_while(is_beside).last().unwrap_or(index);
            done = (index..block.end).take_while(is_beside).last().unwrap_or(index) + 1;
            let is_other = |at: &usize| unexplained.binary_search(at).is_err() && !function.insts[*at].is(Trait::Meta);
            (start..done).filter(is_other).for_each(|at| pinner.pin(at, Pin::BesidePadding));
        }
    }
    pinner.pins
}
