//! Finds the instruction that each row of a profile speaks of.
//!
//! A row is the instruction after that of the row before it, or the target of a branch. So code that has not run, and
//! that the profile therefore lacks, needs no addresses.

use super::summary::{Row, Section};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use waitless_ir::{Error, Function, Inst, Mark, Operand, Reader, Result, Role, Source, Trait, Value};

/// The bytes of a branch, and the unit of its offset.
const BRANCH_BYTES: u64 = 4;

/// A row's words, if they are a branch by a number: its mnemonic, and the address that it leads to.
fn branch(row: &Row) -> Option<(&str, u64)> {
    let (mnemonic, offset) = row.instruction.split_whitespace().collect_tuple()?;
    let words = offset.parse::<i32>().ok().filter(|_| mnemonic.to_ascii_lowercase().contains("branch"))? as i16;
    Some((
        mnemonic,
        (row.address.wrapping_add(BRANCH_BYTES)).wrapping_add_signed(i64::from(words) * BRANCH_BYTES as i64),
    ))
}

/// The rows as instructions, by their places.
fn read(section: &Section, function: &Function, reader: &Reader) -> Result<FxHashMap<usize, Inst>> {
    // Each row stands behind a branch around it, so that the reader finds all of them reachable.
    let text = |(at, row): (usize, &Row)| {
        let inst =
            branch(row).map_or_else(|| row.instruction.replace(['\n', '\r'], " "), |it| format!("{} .L{at}", it.0));
        format!("s_cbranch_scc0 .L{at}\n{inst}\n.L{at}: ")
    };
    let listing = section.rows.iter().enumerate().map(text).join("") + "s_endpgm\n";
    let row_of = |line: u32| (line as usize / 2).wrapping_sub(1);
    let placed = |error: Error| {
        let row = error.line().and_then(|line| section.rows.get(row_of(line)));
        Error::at(row.map_or(section.line, |it| it.line), format!("this profile is of other code: {}", error.cause()))
    };
    let module = Reader::new(reader.spec, function.target.hint()).text("profile", listing.into()).map_err(placed)?;
    Ok(module
        .functions
        .into_iter()
        .flat_map(|it| it.insts)
        .filter(|inst| inst.line % 2 == 0)
        .map(|inst| (row_of(inst.line), inst))
        .collect())
}

/// Whether an instruction may have become the other. What the linker fills in, and what is left at 0, is not compared.
fn is_same(written: &Inst, run: &Inst) -> bool {
    let is_in = |operand: &Operand, other: &Inst| {
        let mut alike = other.operands.iter().filter(|it| (it.field, it.second) == (operand.field, operand.second));
        let is_open = |value| matches!(value, Value::Symbol(_) | Value::Block(_));
        let is_equal = |other: &Operand| match (operand.value, other.value) {
            (Value::Imm(this), Value::Imm(that)) => this as u32 == that as u32,
            (this, that) => this == that || is_open(that) || other.indexed,
        };
        let is_spelt = operand.field != waitless_ir::Field::Implicit && !operand.indexed && !is_open(operand.value);
        !is_spelt || operand.value == Value::Imm(0) || alike.any(is_equal)
    };
    let stems = |inst: &Inst| (inst.opcode.stem, inst.dual.map(|it| it.stem));
    let covers = |this: &Inst, other: &Inst| this.operands.iter().all(|operand| is_in(operand, other));
    written.marked(Mark::Opaque) || stems(written) == stems(run) && covers(written, run) && covers(run, written)
}

/// The row of each instruction of a function, if the profile has one.
pub(super) fn rows_of<'s>(
    function: &Function,
    section: &'s Section,
    source: &Source,
    reader: &Reader,
) -> Result<Vec<Option<&'s Row>>> {
    let (parsed, insts) = (read(section, function, reader)?, &function.insts);
    let (mut rows, mut targets, mut next) = (vec![None; insts.len()], FxHashMap::default(), 0);
    let mut has_fallen_through = true;
    for (at, row) in section.rows.iter().enumerate() {
        let matches = |index: usize| insts.get(index).zip(parsed.get(&at)).is_some_and(|(it, run)| is_same(it, run));
        let real = |from: usize| (from..insts.len()).find(|&it| !insts[it].is(Trait::Meta)).unwrap_or(insts.len());
        let mut index = real(targets.get(&row.address).copied().unwrap_or(next));
        if !has_fallen_through && !targets.contains_key(&row.address) && !matches(index) {
            // Only a later branch leads here.
            let later = function.blocks[function.block_of(index)..].iter().map(|block| real(block.insts.start));
            index = later.filter(|&it| it > index).find(|&it| matches(it)).unwrap_or(index);
        }
        // Alignment is padded with nops, which the assembly does not show.
        let is_padding = parsed.get(&at).is_some_and(|it| it.plays(Role::Nop) || it.plays(Role::CodeEnd));
        if !matches(index) && (is_padding || row.hits == 0) {
            continue;
        }
        if !matches(index) {
            let found = match insts.get(index) {
                Some(inst) => format!("{}:{} has `{}`", source.name, inst.line, source.line(inst.line).trim()),
                None => format!("{} has ended", function.name),
            };
            let cause = format!("this profile is of other code: it has `{}` where {found}", row.instruction);
            return Err(Error::at(row.line, cause));
        }
        let block = &function.blocks[function.block_of(index)];
        let target = branch(row).zip(block.taken.filter(|_| index + 1 == block.insts.end));
        targets.extend(target.map(|((_, address), taken)| (address, function.blocks[taken].insts.start)));
        let ends = index + 1 == block.insts.end && (block.taken.is_some() || block.successors.is_empty());
        let is_adjacent =
            section.rows.get(at + 1).is_some_and(|it| it.address.wrapping_sub(row.address) == BRANCH_BYTES);
        (rows[index], next, has_fallen_through) = (Some(row), index + 1, row.hits > 0 && (!ends || is_adjacent));
    }
    Ok(rows)
}
