//! A function with its callees laid into it, so that the analyses follow hazards through calls and returns.
//!
//! Each call gets a copy of its callee. A recursive call, and every call once the copies have grown too large, shares
//! a copy that exists. That adds paths which return to another call than they came from, and loses none.

use crate::{Block, Destination, Exit, Function, Inst, Opcode, Trait};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// How many instructions the copies may have before they are shared.
const MOST_COPIED: usize = 50_000;

/// Where an instruction of a linked function comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Home {
    /// Its index in the caller; for a callee's instruction, that of the caller's call that leads to it.
    pub index: usize,
    /// Whether it is a callee's.
    pub is_in_callee: bool,
    /// Whether a call through a pointer leads to it, which may as well lead elsewhere.
    pub is_guessed: bool,
}

/// A function and its callees, as one. The calls and returns between them are jumps.
pub struct Linked {
    /// The function.
    pub function: Function,
    /// Whether a callee is private, and so may leave anything to its callers.
    pub has_private: bool,
    /// The home of each of its instructions.
    pub homes: Vec<Home>,
}

/// How a copy of a callee has come about.
#[derive(Clone, Copy)]
struct Called {
    callee: usize,
    /// The instance that first called it.
    caller: usize,
    home: Home,
}

/// One copy of a function.
struct Instance<'f> {
    function: &'f Function,
    /// None for the caller itself.
    called: Option<Called>,
    /// The number of the first part of each of its blocks, which are cut behind their calls.
    parts: Vec<usize>,
    /// The blocks that it returns to.
    continuations: BTreeSet<usize>,
    /// The instances whose tail calls lead to it.
    tail_callers: Vec<usize>,
    /// Its blocks that return.
    returns: Vec<usize>,
}

struct Linker<'f> {
    root: &'f Function,
    instances: Vec<Instance<'f>>,
    /// The last instance of each callee.
    latest: FxHashMap<usize, usize>,
    block_count: usize,
    copied: usize,
}

impl<'f> Linker<'f> {
    /// The functions of the input that an instruction may call.
    fn callees(&self, inst: &Inst) -> Vec<(usize, &'f Function)> {
        let all = &self.root.callees;
        let places = match inst.destination {
            _ if !inst.is(Trait::Call) => Vec::new(),
            Some(Destination::Inside(at)) => vec![at as usize],
            Some(Destination::Outside) => Vec::new(),
            None => all.iter().positions(|it| it.as_ref().is_some_and(|it| it.is_named)).collect(),
        };
        places.into_iter().filter_map(|at| Some((at, &all.get(at)?.as_ref()?.function))).collect()
    }

    fn add(&mut self, function: &'f Function, called: Option<Called>) -> usize {
        let mut parts = Vec::new();
        for block in &function.blocks {
            parts.push(self.block_count);
            self.block_count +=
                1 + function.insts[block.insts.clone()].iter().filter(|it| !self.callees(it).is_empty()).count();
        }
        self.copied += function.insts.len();
        let (continuations, tail_callers, returns) = Default::default();
        self.instances.push(Instance { function, called, parts, continuations, tail_callers, returns });
        self.instances.len() - 1
    }

    fn instance_for(&mut self, (callee, function): (usize, &'f Function), caller: usize, home: Home) -> usize {
        let mut chain = std::iter::successors(Some(caller), |&it| Some(self.instances[it].called?.caller));
        let recursive = chain.find(|&it| self.instances[it].called.is_some_and(|called| called.callee == callee));
        let shared = recursive.or(self.latest.get(&callee).copied().filter(|_| self.copied > MOST_COPIED));
        let instance = shared.unwrap_or_else(|| self.add(function, Some(Called { callee, caller, home })));
        self.latest.insert(callee, instance);
        instance
    }

    fn lay_out(&mut self, instance: usize, linked: &mut Linked) {
        let Instance { function, called, .. } = self.instances[instance];
        let Linked { function: Function { insts, blocks, .. }, has_private, homes } = linked;
        *has_private |= called.is_some() && function.is_private;
        for block in &function.blocks {
            let (mut start, mut is_handed_on) = (insts.len(), false);
            for (index, inst) in block.insts.clone().map(|index| (index, &function.insts[index])) {
                let home = called.map_or(Home { index, is_in_callee: false, is_guessed: false }, |it| it.home);
                insts.push(inst.clone());
                homes.push(home);
                let callees = self.callees(inst);
                if callees.is_empty() {
                    continue;
                }
                let home =
                    Home { is_in_callee: true, is_guessed: home.is_guessed || inst.destination.is_none(), ..home };
                let callees = callees.into_iter().map(|it| self.instance_for(it, instance, home)).collect_vec();
                is_handed_on = inst.is(Trait::Returns);
                for &callee in &callees {
                    match is_handed_on {
                        true => self.instances[callee].tail_callers.push(instance),
                        false => _ = self.instances[callee].continuations.insert(blocks.len() + 1),
                    }
                }
                let mut part = Block::new(start..insts.len(), []);
                jump(insts, &mut part, callees.iter().map(|&it| self.instances[it].parts[0]));
                blocks.push(part);
                start = insts.len();
            }
            let first_part = |block: usize| self.instances[instance].parts[block];
            let (taken, next) = (block.taken.map(first_part), block.successors.iter().copied().map(first_part));
            let exit = if is_handed_on { Exit::End } else { block.exit };
            blocks.push(Block { taken, exit, label: block.label, ..Block::new(start..insts.len(), next) });
            let returns = matches!(exit, Exit::Return | Exit::TailCall);
            self.instances[instance].returns.extend(returns.then_some(blocks.len() - 1));
        }
    }

    /// Leads each return to the calls that may have come before it.
    fn connect_returns(&mut self, function: &mut Function) {
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for at in 0..self.instances.len() {
                let callers = self.instances[at].tail_callers.iter();
                let inherited = callers.flat_map(|&it| self.instances[it].continuations.clone()).collect_vec();
                inherited.into_iter().for_each(|it| has_grown |= self.instances[at].continuations.insert(it));
            }
        }
        for instance in self.instances.iter().filter(|it| !it.continuations.is_empty()) {
            for &block in &instance.returns {
                // A tail call to code outside the input comes back as a call does.
                let is_call = function.blocks[block].exit == Exit::TailCall;
                jump(&mut function.insts, &mut function.blocks[block], instance.continuations.iter().copied());
                if is_call {
                    function.insts[function.blocks[block].insts.end - 1].opcode = Opcode::known("SI_CALL");
                }
            }
        }
    }
}

/// Makes the call or return that ends a block a jump to other blocks. It keeps the registers that it uses.
fn jump(insts: &mut [Inst], block: &mut Block, targets: impl Iterator<Item = usize>) {
    *block = Block { label: block.label, ..Block::new(block.insts.clone(), targets) };
    insts[block.insts.end - 1].opcode = Opcode::known("S_BRANCH");
}

impl Function {
    /// The name of the function of its input that a call leads to.
    pub fn callee_name(&self, call: &Inst) -> Option<&str> {
        let Destination::Inside(at) = call.destination? else { return None };
        Some(&self.callees.get(at as usize)?.as_ref()?.function.name)
    }

    /// The function with the functions of its input that it calls; none if it calls none.
    pub fn linked(&self) -> Option<Linked> {
        let mut linker =
            Linker { root: self, instances: Vec::new(), latest: FxHashMap::default(), block_count: 0, copied: 0 };
        if self.callees.is_empty() || self.insts.iter().all(|inst| linker.callees(inst).is_empty()) {
            return None;
        }
        linker.add(self, None);
        let function = Function { blocks: Vec::new(), callees: Default::default(), ..self.with_blocks([]) };
        let (mut linked, mut next) = (Linked { function, has_private: false, homes: Vec::new() }, 0);
        while next < linker.instances.len() {
            linker.lay_out(next, &mut linked);
            next += 1;
        }
        linker.connect_returns(&mut linked.function);
        let size = self.target.wave_size();
        linked.function.insts.iter_mut().for_each(|inst| crate::semantics::resize_masks(inst, size));
        Some(linked)
    }
}
