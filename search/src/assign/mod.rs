//! Turns the plans that extraction has picked into a function.
//!
//! `groups` ties the variables that must lie side by side, and those that a copy joins. `place` gives each group its
//! registers; before allocation `virtuals` names them instead. `counts` keeps waits and clauses true to the accesses
//! that are left.

mod counts;
mod groups;
mod place;
mod virtuals;

use crate::analysis::draft::{Draft, File, Variable, VariableId};
use crate::analysis::hints;
use crate::analysis::ranges::Ranges;
use crate::analysis::variables::Variables;
use crate::select::{Phase, Problem};
use groups::Groups;
use index_vec::{IndexSlice, IndexVec};
use itertools::Itertools;
use rustc_hash::FxHashSet;
use waitless_ir::{Field, Function, Inst, Reg, Rules, Value};

/// A goal, and the number of one of its plans.
pub(crate) type Pick = (usize, usize);

/// A draft in the new code.
#[derive(Clone, Copy)]
struct Entry<'d> {
    draft: &'d Draft,
    /// The instruction of the input at which it stands, and whether it takes that one's place.
    index: usize,
    is_own: bool,
    /// The plan that it is of, unless it is as it was written.
    pick: Option<Pick>,
}

/// The new code, block by block.
struct Code<'d> {
    blocks: Vec<Vec<Entry<'d>>>,
    variables: &'d Variables<'d>,
    all: &'d IndexSlice<VariableId, [Variable]>,
}

/// What has come of some picks.
#[derive(Default)]
pub(crate) struct Assigned {
    /// None if some variables have found no registers.
    pub function: Option<Function>,
    /// The picks that are to blame for that.
    pub blamed: Vec<Pick>,
    /// The picks with a copy that has not vanished, once for each, with its block.
    pub copies: Vec<(Pick, usize)>,
}

/// The instruction that copies a word within a file, with stand-ins for its registers.
pub(crate) fn move_of(file: File, line: u32, rules: &Rules) -> Option<Inst> {
    let (stem, result) = [("S_MOV_B32", Field::Sdst), ("V_MOV_B32", Field::Vdst)].get(file as usize).copied()?;
    let given = [result, Field::Src0].map(|field| (field, file.stand_in(1)));
    Inst::build(rules.encodings(stem).first()?, line, &given, rules.target.wave_size())
}

impl<'d> Code<'d> {
    fn new(problem: &'d Problem, picks: &[Pick], variables: &'d Variables<'d>) -> Code<'d> {
        let (function, mut blocks) =
            (variables.needs.function, vec![Vec::new(); variables.needs.function.blocks.len()]);
        let drafts = picks
            .iter()
            .flat_map(|&(goal, plan)| problem.plans[goal][plan].drafts.iter().map(move |it| ((goal, plan), it)));
        for ((goal, plan), (site, phase, draft)) in
            drafts.sorted_by_key(|&((goal, _), (site, phase, _))| (site.index, *phase, goal))
        {
            let pick = (plan != 0 || goal >= function.insts.len()).then_some((goal, plan));
            blocks[site.block].push(Entry { draft, index: site.index, is_own: *phase == Phase::Own, pick });
        }
        Code { blocks, variables, all: &problem.variables }
    }

    fn entries(&self) -> impl Iterator<Item = &Entry<'d>> {
        self.blocks.iter().flatten()
    }

    /// The instructions of each block, each with the entry that it is of.
    fn lowered(
        &self,
        words: &IndexVec<VariableId, Option<u16>>,
        assigned: &mut Assigned,
    ) -> Vec<Vec<(Entry<'d>, Inst)>> {
        let mut origins = FxHashSet::default();
        let mut lower = |block: usize, entry: &Entry<'d>| {
            let Entry { draft, pick, .. } = *entry;
            let mut inst = draft.inst.clone();
            if draft.is_copy() {
                (words[draft.words[0][0]] != words[draft.words[1][0]]).then_some(())?;
                assigned.copies.extend(pick.map(|pick| (pick, block)));
                let moves = move_of(File::of(inst.operands[0].value), inst.line, self.variables.needs.context.rules);
                assigned.blamed.extend(pick.filter(|_| moves.is_none()));
                inst = moves?;
            }
            for (operand, own) in inst.operands.iter_mut().zip(&draft.words) {
                let Some((reg, word)) = operand.reg().zip(own.first().and_then(|&it| words[it])) else { continue };
                let whole = Reg::words(word, reg.word_count());
                operand.value = if word == reg.first_word() {
                    operand.value
                } else {
                    Value::Reg(if reg.bits() == 16 { whole.half(reg.is_high_half()) } else { whole })
                };
            }
            // An instruction may both be hoisted and stay.
            inst.origin = inst.origin.filter(|&it| origins.insert(it));
            Some((*entry, inst))
        };
        self.blocks
            .iter()
            .enumerate()
            .map(|(block, all)| all.iter().filter_map(|it| lower(block, it)).collect())
            .collect()
    }
}

/// The function for some picks. The copies of those that are `apart` are not made to vanish. New virtual registers are
/// numbered from `first_free` on.
pub(crate) fn assign(
    problem: &Problem,
    picks: &[Pick],
    apart: &FxHashSet<Pick>,
    variables: &Variables,
    first_free: u32,
) -> Assigned {
    let (code, needs, mut assigned) = (Code::new(problem, picks, variables), variables.needs, Assigned::default());
    let (function, context) = (needs.function, needs.context);
    if function.has_virtual_registers {
        let blocks = virtuals::lowered(&code, first_free, &mut assigned.blamed);
        return Assigned { function: assigned.blamed.is_empty().then(|| function.with_blocks(blocks)), ..assigned };
    }
    let drafts = code.blocks.iter().map(|all| all.iter().map(|it| it.draft).collect_vec()).collect_vec();
    let ranges = Ranges::new(&drafts, variables, code.all.len());
    let mut groups = Groups::new(&code, &ranges, &mut assigned.blamed);
    groups.coalesce(&code, &ranges, |pick| !apart.contains(&pick));
    let (words, homeless) = place::placed(&code, &ranges, &groups);
    let names = |it: &&Entry| it.draft.words.iter().flatten().any(|it| homeless.contains(it));
    assigned.blamed.extend(code.entries().filter(names).filter_map(|it| it.pick));
    if assigned.blamed.is_empty() && homeless.is_empty() {
        let blocks = counts::recounted(code.lowered(&words, &mut assigned), needs);
        let is_same = |(new, old): (&Vec<Inst>, &waitless_ir::Block)| {
            new.iter()
                .map(|it| (it.origin, it.opcode))
                .eq(function.insts[old.insts.clone()].iter().map(|it| (it.origin, it.opcode)))
        };
        let same = blocks.iter().zip(&function.blocks).map(is_same).collect_vec();
        assigned.function = assigned
            .blamed
            .is_empty()
            .then(|| hints::refreshed(function.with_blocks(blocks), |block| !same[block], context));
    }
    assigned
}
