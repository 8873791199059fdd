//! What is known of a function's addresses, whatever its waits: they are studied on the function without its waits and nops.

use crate::check::machine::Machine;
use crate::reach;
use crate::symbolic::{Probes, Program};
use itertools::{Either, Itertools};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::rc::Rc;
use waitless_ir::semantics::Fact;
use waitless_ir::spec::{Computation, Expr};
use waitless_ir::{Block, Class, Field, Graph, Inst, Mark, Meaning, Rules, Trait};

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
    /// How many words of what it stores are probed, behind its addresses.
    pub stored_words: usize,
}

impl Kind {
    pub fn of(meaning: Meaning) -> Option<Kind> {
        let Some(access) = meaning.lds_access() else {
            let anything = Kind { writes: true, per_wave: true, ..Kind::default() };
            return meaning.is(Class::Leaves).then_some(anything);
        };
        let seems_global = meaning.inst.marked(Mark::AssumedGlobal);
        Some(Kind {
            entry: meaning.rules.lds.iter().position(|it| std::ptr::eq(it, access)),
            writes: meaning.value(Class::WrittenMemories) & LDS_MEMORY != 0
                || seems_global && meaning.inst.is(waitless_ir::Trait::Stores),
            is_copy: access.copy,
            in_order: access.in_order,
            per_wave: access.per_wave,
            seems_global,
            stored_words: 0,
        })
    }

    /// The formulas of its length and of its addresses.
    fn probes(self, rules: &Rules) -> Rc<[Computation]> {
        let anywhere = [Expr::Number(1), Expr::Call("anything".into(), vec![Expr::Number(u32::MAX.into())])];
        let stated = self.entry.and_then(|at| rules.extent(&rules.lds[at]).ok()).filter(|extent| !extent.is_empty());
        stated.unwrap_or_else(|| anywhere.iter().flat_map(|expr| rules.computation(expr)).collect()).into()
    }
}

/// The formulas for the words that a plain store to LDS writes, in the order of its bytes.
fn stored(meaning: Meaning) -> Vec<Computation> {
    let is_plain = meaning.inst.is(Trait::Ds) && meaning.is(Class::MovesPlainBytes) && !meaning.is(Class::Atomic);
    let words = |(field, name): (Field, &'static str)| {
        let count = meaning.inst.reg(field).filter(|_| is_plain).map_or(0, |it| it.word_count());
        (0..count).map(move |word| Expr::Call("word".into(), vec![Expr::Name(name.into()), Expr::Number(word.into())]))
    };
    let all = [(Field::Data0, "data0"), (Field::Data1, "data1")].into_iter().flat_map(words);
    all.flat_map(|it| meaning.rules.computation(&it)).collect()
}

/// The instructions that a study has of a function: none that is inert, and moves in the place of spills.
pub struct Excerpt<'e> {
    /// The index in the function of each.
    pub indices: Vec<usize>,
    insts: Vec<Cow<'e, Inst>>,
}

impl<'e> Excerpt<'e> {
    pub fn of(machine: &Machine<'e>) -> Self {
        let mut moves = super::spills::moves(machine.function, machine.rules).unwrap_or_default();
        let kept = machine.meanings().enumerate().filter(|(_, it)| !it.is(Class::Inert)).flat_map(|(at, it)| {
            let own = moves.remove(&at).map_or(Either::Left([Cow::Borrowed(it.inst)].into_iter()), |all| {
                Either::Right(all.into_iter().map(Cow::Owned))
            });
            own.map(move |inst| (at, inst))
        });
        let (indices, insts) = kept.unzip();
        Excerpt { indices, insts }
    }
}

/// What a study probes.
#[derive(Clone, Copy)]
pub enum Probed<'p> {
    Addresses,
    /// The addresses of the instructions that this picks.
    Some(&'p dyn Fn(usize) -> bool),
    /// What each plain store writes, too.
    Values,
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
    pub fn new(machine: &Machine, Excerpt { indices, insts }: &Excerpt, facts: &[Fact], probed: Probed) -> Study {
        let (whole, rules) = (machine.function, machine.rules);
        let kept = |block: &Block| {
            let [start, end] = [block.insts.start, block.insts.end].map(|end| indices.partition_point(|&at| at < end));
            insts[start..end].iter().map(|it| Inst::clone(it)).collect()
        };
        let function = whole.with_blocks(whole.blocks.iter().map(kept));
        let (mut accesses, mut probes, mut formulas) = (FxHashMap::default(), Probes::default(), FxHashMap::default());
        for (own, meaning) in indices.iter().map(|&at| machine.meaning(at)).enumerate() {
            let is_wanted = |_: &Kind| !matches!(probed, Probed::Some(picks) if !picks(indices[own]));
            let Some(kind) = Kind::of(meaning).filter(is_wanted) else { continue };
            let extent: &Rc<[_]> = formulas.entry(kind.entry).or_insert_with(|| kind.probes(rules));
            let values = if matches!(probed, Probed::Values) && kind.writes { stored(meaning) } else { Vec::new() };
            accesses.insert(own, Kind { stored_words: values.len(), ..kind });
            probes.insert(
                own,
                if values.is_empty() { extent.clone() } else { extent.iter().cloned().chain(values).collect() },
            );
        }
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
    pub fn is_of(&self, machine: &Machine, Excerpt { indices, insts }: &Excerpt, facts: &[Fact]) -> bool {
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
            && own.insts.iter().zip(insts.iter().map(|it| &**it)).all(same_inst)
    }
}
