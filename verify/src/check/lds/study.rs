//! What is known of a function's addresses, whatever its waits.
//!
//! Repairs and searches check many variants of one function that differ in waits and nops alone. So addresses are
//! studied on the function without those, and each thread keeps its last few studies.

use super::layout::Layout;
use crate::check::machine::Machine;
use crate::symbolic::{Probes, Program};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use waitless_ir::semantics::Fact;
use waitless_ir::spec::{Computation, Expr};
use waitless_ir::{Block, Class, Inst, Mark, Meaning, Rules};

const MOST_KEPT: usize = 3;
/// The bit of LDS in the spec's `memories`.
pub const LDS_MEMORY: i64 = 2;

/// How an instruction touches LDS.
#[derive(Clone, Copy, PartialEq)]
pub struct Kind {
    /// Its place in [`Rules::lds`]; none for a call or a return, after which anything may be touched.
    pub entry: Option<usize>,
    pub writes: bool,
    pub is_copy: bool,
    pub in_order: bool,
    pub per_wave: bool,
    /// Whether it is taken to be global, except against its own wave's copies.
    pub seems_global: bool,
}

impl Kind {
    pub fn of(meaning: Meaning, rules: &Rules) -> Option<Kind> {
        let Some(access) = meaning.lds_access() else {
            let anything = Kind {
                entry: None,
                writes: true,
                is_copy: false,
                in_order: false,
                per_wave: true,
                seems_global: false,
            };
            return meaning.is(Class::Leaves).then_some(anything);
        };
        Some(Kind {
            entry: rules.lds.iter().position(|it| std::ptr::eq(it, access)),
            writes: meaning.value(Class::WrittenMemories) & LDS_MEMORY != 0,
            is_copy: access.copy,
            in_order: access.in_order,
            per_wave: access.per_wave,
            seems_global: meaning.inst.marked(Mark::AssumedGlobal),
        })
    }

    /// The formulas of its length and of its addresses.
    fn probes(self, rules: &Rules) -> Rc<[Computation]> {
        let anywhere = [Expr::Number(1), Expr::Call("anything".into(), vec![Expr::Number(u32::MAX.into())])];
        let stated = self.entry.and_then(|at| rules.extent(&rules.lds[at]).ok()).filter(|extent| !extent.is_empty());
        stated.unwrap_or_else(|| anywhere.iter().flat_map(|expr| rules.computation(expr)).collect()).into()
    }
}

type Layouts = FxHashMap<BTreeSet<usize>, Option<Rc<RefCell<Layout>>>>;

pub struct Study {
    /// The function without its inert instructions. Its blocks keep their numbers.
    pub program: Program,
    pub facts: Vec<Fact>,
    pub accesses: FxHashMap<usize, Kind>,
    /// The instructions of each block at which a wave arrives at a barrier.
    pub arrivals: Vec<Vec<usize>>,
    serial: u64,
    layouts: RefCell<Layouts>,
}

thread_local!(static KEPT: RefCell<Vec<Rc<Study>>> = RefCell::default());

/// Calls `work` with the study of a function, and the index in the function of each instruction of the study.
pub fn with_study<T>(machine: &Machine, facts: &[Fact], work: impl FnOnce(&Study, &[usize]) -> T) -> T {
    let is_kept = |&at: &usize| !machine.meaning(at).is(Class::Inert);
    let indices: Vec<usize> = (0..machine.function.insts.len()).filter(is_kept).collect();
    let study = KEPT.with_borrow_mut(|kept| {
        let found = kept.iter().position(|study| study.is_of(machine, &indices, facts)).map(|at| kept.remove(at));
        kept.truncate(MOST_KEPT - 1);
        kept.insert(0, found.unwrap_or_else(|| Rc::new(Study::new(machine, &indices, facts))));
        kept[0].clone()
    });
    work(&study, &indices)
}

impl Study {
    fn new(machine: &Machine, indices: &[usize], facts: &[Fact]) -> Study {
        let (whole, rules) = (machine.function, machine.rules);
        let kept = |block: &Block| {
            block
                .insts
                .clone()
                .filter(|at| indices.binary_search(at).is_ok())
                .map(|at| whole.insts[at].clone())
                .collect()
        };
        let function = whole.with_blocks(whole.blocks.iter().map(kept));
        let accesses: FxHashMap<usize, Kind> = indices
            .iter()
            .enumerate()
            .filter_map(|(own, &at)| Some((own, Kind::of(machine.meaning(at), rules)?)))
            .collect();
        let mut formulas = FxHashMap::default();
        let probes: Probes = accesses
            .iter()
            .map(|(&at, kind)| (at, formulas.entry(kind.entry).or_insert_with(|| kind.probes(rules)).clone()))
            .collect();
        let arrives = |&at: &usize| rules.meaning_at(&function, at).is(Class::BarrierArrive);
        let arrivals: Vec<Vec<usize>> =
            function.blocks.iter().map(|block| block.insts.clone().filter(arrives).collect()).collect();
        // A branch matters if an access or a barrier can follow it.
        let mut matters = vec![false; function.blocks.len()];
        let has_work = |&block: &usize| {
            !arrivals[block].is_empty() || function.blocks[block].insts.clone().any(|at| accesses.contains_key(&at))
        };
        let mut work: Vec<usize> = machine.graph.order.iter().copied().filter(has_work).collect();
        while let Some(block) = work.pop() {
            work.extend(
                machine.graph.predecessors[block].iter().filter(|&&from| !std::mem::replace(&mut matters[from], true)),
            );
        }
        let program = Program::new(function, rules, probes, |block| matters[block], facts).across_waves(rules, facts);
        Study { program, facts: facts.to_vec(), accesses, arrivals, serial: rules.serial, layouts: RefCell::default() }
    }

    /// Whether this is the study of a function.
    fn is_of(&self, machine: &Machine, indices: &[usize], facts: &[Fact]) -> bool {
        let (own, other) = (&self.program.function, machine.function);
        let same_block = |(own, other): (&Block, &Block)| {
            (&own.successors, own.taken) == (&other.successors, other.taken)
                && own.insts.end == indices.partition_point(|&at| at < other.insts.end)
        };
        let same_inst = |(own, other): (&Inst, &Inst)| {
            let marks =
                [Mark::MaySkip, Mark::AssumedGlobal, Mark::Opaque].iter().all(|&it| own.marked(it) == other.marked(it));
            let operands = (own.opcode, own.dual, &own.operands, &own.listed)
                == (other.opcode, other.dual, &other.operands, &other.listed);
            marks && operands && own.memory == other.memory && (facts.is_empty() || own.line == other.line)
        };
        (self.serial, &self.facts[..], own.entry, &own.launch)
            == (machine.rules.serial, facts, other.entry, &other.launch)
            && (own.insts.len(), own.blocks.len()) == (indices.len(), other.blocks.len())
            && own.blocks.iter().zip(&other.blocks).all(same_block)
            && own.insts.iter().zip(indices.iter().map(|&at| &other.insts[at])).all(same_inst)
    }

    /// The layout in which the branches of some blocks are remembered, unless it is too large.
    pub fn layout(&self, rules: &Rules, remembered: &BTreeSet<usize>) -> Option<Rc<RefCell<Layout>>> {
        let build = || Layout::new(self, rules, remembered).map(|layout| Rc::new(RefCell::new(layout)));
        self.layouts.borrow_mut().entry(remembered.clone()).or_insert_with(build).clone()
    }
}
