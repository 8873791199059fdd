//! What is known of a function's addresses, whatever its waits: they are studied on the function without its waits and nops.

use crate::check::machine::Machine;
use crate::reach;
use crate::symbolic::{Probes, Program};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::rc::Rc;
use waitless_ir::semantics::Fact;
use waitless_ir::spec::{Computation, Expr};
use waitless_ir::{Block, Class, Graph, Inst, Mark, Meaning, Rules};

/// The bit of LDS in the spec's `memories`.
pub const LDS_MEMORY: i64 = 2;

/// How an instruction touches LDS.
#[derive(Clone, Copy, Default, PartialEq)]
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
    pub fn of(meaning: Meaning) -> Option<Kind> {
        let Some(access) = meaning.lds_access() else {
            let anything = Kind { writes: true, per_wave: true, ..Kind::default() };
            return meaning.is(Class::Leaves).then_some(anything);
        };
        Some(Kind {
            entry: meaning.rules.lds.iter().position(|it| std::ptr::eq(it, access)),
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

pub struct Study {
    /// The function without its inert instructions. Its blocks keep their numbers.
    pub program: Program,
    pub facts: Vec<Fact>,
    pub accesses: FxHashMap<usize, Kind>,
    /// The instructions of each block at which a wave arrives at a barrier.
    pub arrivals: Vec<Vec<usize>>,
    serial: u64,
}

impl Study {
    /// `indices` are the instructions of the function that are not inert.
    pub fn new(machine: &Machine, indices: &[usize], facts: &[Fact]) -> Study {
        let (whole, rules) = (machine.function, machine.rules);
        let is_kept = |at: &usize| indices.binary_search(at).is_ok();
        let kept = |block: &Block| block.insts.clone().filter(is_kept).map(|at| whole.insts[at].clone()).collect();
        let function = whole.with_blocks(whole.blocks.iter().map(kept));
        let kinds = indices.iter().enumerate().filter_map(|(own, &at)| Some((own, Kind::of(machine.meaning(at))?)));
        let accesses: FxHashMap<usize, Kind> = kinds.collect();
        let mut formulas = FxHashMap::default();
        let mut probes_of = |kind: &Kind| formulas.entry(kind.entry).or_insert_with(|| kind.probes(rules)).clone();
        let probes: Probes = accesses.iter().map(|(&at, kind)| (at, probes_of(kind))).collect();
        let arrives = |&at: &usize| rules.meaning_at(&function, at).is(Class::BarrierArrive);
        let arrivals: Vec<Vec<usize>> =
            function.blocks.iter().map(|block| block.insts.clone().filter(arrives).collect()).collect();
        // A branch matters if an access or a barrier can follow it.
        let has_work = |&block: &usize| {
            !arrivals[block].is_empty() || function.blocks[block].insts.clone().any(|at| accesses.contains_key(&at))
        };
        let Graph { order, predecessors, .. } = &machine.graph;
        let last = order.iter().copied().filter(has_work).flat_map(|block| predecessors[block].clone()).collect_vec();
        let matter = reach::blocks(predecessors, &last, None);
        let program =
            Program::new(function, rules, probes, |it| matter.contains(&it), facts).across_waves(rules, facts);
        Study { program, facts: facts.to_vec(), accesses, arrivals, serial: rules.serial }
    }

    /// Whether this is the study of a function.
    pub fn is_of(&self, machine: &Machine, indices: &[usize], facts: &[Fact]) -> bool {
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
}
