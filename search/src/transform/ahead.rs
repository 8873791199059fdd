//! Issues the loads of a loop a trip ahead, so that they are in flight while the trip before computes.
//!
//! The loop is one block that branches on SCC and has no other effect. What needs no load goes first, which gives the next
//! trip's counters and the branch's condition. Then the loaded words are copied to where the input has them, and the
//! next addresses are made in free registers. EXEC is 0 for the next loads unless the branch will be taken, so no load
//! runs that the input does not run. The first trip's loads end the block before the loop.

use crate::analysis::draft::File;
use crate::analysis::hints;
use crate::analysis::ranges::Ranges;
use crate::analysis::units::words;
use crate::analysis::variables::{DefinitionId, Variables};
use crate::assign::move_of;
use crate::form::{Form, contents};
use crate::rewrite::Rewrite;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use waitless_ir::{Class, Field, Inst, Mark, Operand, Reg, Trait, Value};
use waitless_verify::validate::has_too_many_scalars;

struct Loop<'a> {
    variables: &'a Variables<'a>,
    /// The words that hold something in it, or have been given out.
    taken: FxHashSet<u16>,
    /// The word in which the next trip's copy of each definition is.
    names: FxHashMap<DefinitionId, u16>,
}

impl Loop<'_> {
    fn free(&mut self, file: File, count: usize) -> Option<Reg> {
        let whole = self.variables.needs.context.files.iter().find(|it| file.registers().contains(**it))?;
        let starts = (0..whole.word_count().min(256)).step_by(count.next_power_of_two().min(4));
        let mut tuples = starts.filter_map(|start| whole.slice(start.into(), count as u32));
        let reg = tuples.find(|it| it.word_range().all(|word| !self.taken.contains(&word)))?;
        self.taken.extend(reg.word_range());
        Some(reg)
    }

    /// Gives free registers to all that some instructions write, the widest operands first.
    fn name(&mut self, insts: &[usize]) -> Option<()> {
        let variables = self.variables;
        let is_new = |id: &DefinitionId| variables.definitions[*id].writer().is_some_and(|it| insts.contains(&it));
        let operands = insts.iter().flat_map(|&index| &variables.operands[index]).filter(|it| it.iter().any(is_new));
        for definitions in operands.sorted_by_key(|it| Reverse(it.len())) {
            if definitions.iter().all(|it| is_new(it) && !self.names.contains_key(it)) {
                let file = variables.all[variables.definitions[definitions[0]].variable].file;
                let reg = self.free(if file == File::Special { File::Scalar } else { file }, definitions.len())?;
                self.names.extend(definitions.iter().copied().zip(reg.word_range()));
            }
            let named: Vec<u16> = definitions.iter().map(|it| self.names.get(it).copied()).collect::<Option<_>>()?;
            named.iter().tuple_windows().all(|(this, next)| this + 1 == *next).then_some(())?;
        }
        Some(())
    }

    /// An instruction as it runs for the next trip. One that implies VCC gets the encoding that names its mask.
    fn renamed(&self, index: usize) -> Option<Inst> {
        let (rules, old) = (self.variables.needs.context.rules, &self.variables.needs.function.insts[index]);
        let (mut inst, mut is_widened) = (old.clone(), false);
        inst.origin = None;
        for (operand, definitions) in inst.operands.iter_mut().zip(&self.variables.operands[index]) {
            let Some(&word) = definitions.first().and_then(|it| self.names.get(it)) else { continue };
            operand.value = Value::Reg(Reg::words(word, definitions.len() as u16));
            if operand.field == Field::Implicit {
                (operand.field, is_widened) = (if operand.written { Field::Sdst } else { Field::Src2 }, true);
            }
        }
        if is_widened {
            let opcode = rules.encodings(old.opcode.stem).into_iter().find(|it| it.is(Trait::Vop3))?;
            let given = inst.operands.iter().map(|it| (it.field, it.value)).collect_vec();
            inst = Inst::build(opcode, old.line, &given, rules.target.wave_size())?;
        }
        (!has_too_many_scalars(rules.meaning(&inst))).then_some(inst)
    }

    /// The loads and what their addresses are made from, in their order.
    fn slice(&self, body: &[usize], loads: &[usize]) -> Option<Vec<usize>> {
        let (variables, mut slice) = (self.variables, FxHashSet::from_iter(loads.iter().copied()));
        for &index in body.iter().rev() {
            let (meaning, definitions) = (variables.needs.machine.meaning(index), variables.operands[index].iter());
            let (inst, is_odd) =
                (meaning.inst, [Class::KeepsOldBits, Class::MayTrap].into_iter().any(|it| meaning.is(it)));
            if !slice.contains(&index) {
                continue;
            }
            let is_simple = |it: &Operand| {
                !it.tied
                    && it.value.half().is_none()
                    && ![Some(Reg::SCC), Some(Reg::M0)].contains(
                        &it.reg().filter(|_| it.written || it.field != Field::Implicit || inst.is(Trait::Salu)),
                    )
            };
            let is_plain = !inst.is(Trait::Dpp)
                && !inst.is(Trait::Sdwa)
                && inst.dual.is_none()
                && inst.operands.iter().all(is_simple);
            (is_plain && !is_odd && (inst.is(Trait::Salu) || meaning.is(Class::LaneWise))).then_some(())?;
            let read = inst.operands.iter().zip(definitions).filter(|(it, _)| !it.written).flat_map(|(_, it)| it);
            let writers =
                read.filter_map(|&it| variables.definitions[it].writer()).filter(|it| body.contains(it)).collect_vec();
            (!writers.iter().any(|it| loads.contains(it))).then_some(())?;
            slice.extend(writers);
        }
        Some(slice.into_iter().sorted().collect())
    }

    /// The instructions that need no load and those that do, without the loads and what only they need.
    fn parted(&self, body: &[usize], loads: &[usize], slice: &[usize]) -> Option<[Vec<usize>; 2]> {
        let (variables, insts) = (self.variables, &self.variables.needs.function.insts);
        let (mut read, mut kept) = (FxHashSet::<DefinitionId>::default(), Vec::new());
        for &index in body.iter().rev().filter(|it| !loads.contains(it)) {
            let operands = |written: bool| {
                insts[index]
                    .operands
                    .iter()
                    .zip(&variables.operands[index])
                    .filter(move |(it, _)| it.written == written)
                    .flat_map(|(_, it)| it)
            };
            let is_later = |id: &DefinitionId| {
                variables
                    .operands
                    .iter()
                    .enumerate()
                    .any(|(at, all)| !body.contains(&at) && all.iter().flatten().contains(id))
            };
            if !slice.contains(&index)
                || operands(true).any(|it| read.contains(it) || variables.definitions[*it].is_shared || is_later(it))
            {
                read.extend(operands(false));
                kept.push(index);
            }
        }
        let (mut parts, mut late) = ([Vec::new(), Vec::new()], FxHashMap::<u16, bool>::default());
        for index in kept.into_iter().chain(loads.iter().copied()).sorted() {
            let follows = words(&insts[index])
                .any(|(word, written)| late.get(&word).is_some_and(|&is_written| is_written || written));
            let is_load = loads.contains(&index);
            (!(follows && is_load)).then_some(())?;
            for (word, written) in words(&insts[index]).filter(|&(_, written)| follows || is_load && written) {
                *late.entry(word).or_default() |= written;
            }
            parts[usize::from(follows)].extend((!is_load).then_some(index));
        }
        let sources = slice.iter().flat_map(|&index| insts[index].operands.iter().zip(&variables.operands[index]));
        let leaves =
            sources.filter(|(_, own)| own.iter().any(|it| !self.names.contains_key(it))).filter_map(|(it, _)| it.reg());
        leaves.chain([Reg::SCC]).flat_map(Reg::word_range).all(|word| late.get(&word) != Some(&true)).then_some(parts)
    }
}

/// How many instructions a loop may have.
const LONGEST: usize = 1024;

/// The function with the loads of a block issued a trip ahead, if it is such a loop and has the registers.
pub(crate) fn rotated(variables: &Variables, ranges: &Ranges, block: usize) -> Option<Form> {
    let (needs, context) = (variables.needs, variables.needs.context);
    let (function, rules) = (needs.function, context.rules);
    let (before, own) = (&function.blocks[block.checked_sub(1)?], &function.blocks[block]);
    let is_only_way = before.successors[..] == [block]
        && before.taken.is_none()
        && needs.machine.graph.predecessors[block].len() == 2;
    let body = own
        .insts
        .clone()
        .filter(|&it| !needs.facts[it].is_filler && !function.insts[it].plays(waitless_ir::Role::Clause))
        .collect_vec();
    let (&branch, body) =
        body.split_last().filter(|_| is_only_way && own.taken == Some(block) && body.len() <= LONGEST)?;
    let loads = body.iter().copied().filter(|&it| needs.machine.meaning(it).is(Class::HasEffect)).collect_vec();
    let is_load = |&index: &usize| {
        needs.machine.meaning(index).is(Class::LaneWise)
            && needs.facts[index].written_memories == 0
            && needs.facts[index].is_access
            && !needs.facts[index].synchronises
    };
    let is_free = |&index: &usize| {
        !variables.stays[index] && !function.insts[index].writes().any(|it| it.overlaps(Reg::EXEC) || it == Reg::MODE)
    };
    let is_held = function.insts[before.insts.start..own.insts.end].iter().any(|it| it.marked(Mark::Kept));
    let branches_on_scc = function.insts[branch].reads().any(|it| it == Reg::SCC);
    (branches_on_scc && !is_held && !loads.is_empty() && loads.iter().all(is_load) && body.iter().all(is_free))
        .then_some(())?;

    let taken = ranges.in_blocks[block].iter().filter_map(|&(id, _)| variables.all[id].word()).collect();
    let mut found = Loop { variables, taken, names: FxHashMap::default() };
    let slice = found.slice(body, &loads)?;
    found.name(&slice)?;
    let [early, late] = found
        .parted(body, &loads, &slice)?
        .map(|part| part.into_iter().map(|it| function.insts[it].clone()).collect_vec());
    let (addresses, next): (Vec<Inst>, Vec<Inst>) = slice
        .iter()
        .map(|&it| found.renamed(it))
        .collect::<Option<Vec<_>>>()?
        .into_iter()
        .partition(|it| !it.is(Trait::Loads));
    let mut copies = Vec::new();
    for (&load, new) in loads.iter().zip(&next) {
        let old = &function.insts[load];
        for (to, from) in old.writes().flat_map(Reg::word_range).zip(new.writes().flat_map(Reg::word_range)) {
            let mut copy = move_of(File::of(Value::Reg(Reg::words(to, 1))), old.line, rules)?;
            copy.operands
                .iter_mut()
                .zip([to, from])
                .for_each(|(operand, word)| operand.value = Value::Reg(Reg::words(word, 1)));
            copies.push(copy);
        }
    }
    let (lanes, line) = (rules.target.wave_size(), function.insts[loads[0]].line);
    let [saved, exec] =
        [found.free(File::Scalar, lanes as usize / 32)?, Reg::words(Reg::EXEC.first_word(), lanes as u16 / 32)]
            .map(Value::Reg);
    let scalar = |stem: &str, values: &[Value]| {
        let given = [Field::Sdst, Field::Src0, Field::Src1].into_iter().zip(values.iter().copied()).collect_vec();
        Inst::build(rules.encodings(&format!("{stem}_B{lanes}")).first()?, line, &given, lanes).map(|it| vec![it])
    };
    let is_inverted = needs.machine.meaning(branch).is(Class::BranchesOnZero);
    let gate =
        scalar("S_CSELECT", &if is_inverted { [exec, Value::Imm(0), exec] } else { [exec, exec, Value::Imm(0)] })?;
    let mut blocks = contents(function);
    // Nothing may come to stand between the first trip's loads and the loop.
    let first = next.iter().cloned().update(|it| it.mark(Mark::Kept));
    blocks[block - 1].extend(addresses.iter().cloned().chain(first));
    let (save, restore) = (scalar("S_MOV", &[saved, exec])?, scalar("S_MOV", &[exec, saved])?);
    blocks[block] =
        [early, copies, addresses, save, gate, next, restore, late, vec![function.insts[branch].clone()]].concat();
    // What the loop and the block before it have waited for is over before those loads.
    let waits = (before.insts.start..own.insts.end)
        .flat_map(|it| needs.machine.meaning(it).waits())
        .map(|(counter, _)| (counter, 0));
    let mut drained = rules.wait_insts(
        &waits
            .filter(|it| rules.events.iter().any(|event| event.counter == it.0 && event.is_access))
            .unique()
            .collect_vec(),
    );
    drained.iter_mut().for_each(|it| it.mark(Mark::Kept));
    let at = before.insts.len() + slice.len() - loads.len();
    blocks[block - 1].splice(at..at, drained.into_iter().map(|it| it.on_line(line)));
    let form = context.finished(hints::refreshed(function.with_blocks(blocks), |it| it == block, context))?;
    Some(form.by(Rewrite::LoadAhead, loads.iter().map(|&it| function.insts[it].line)))
}
