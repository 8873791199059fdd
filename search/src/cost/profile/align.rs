//! Finds the instruction that each row of a profile speaks of.
//!
//! A row is the instruction after that of the row before it, or the target of a branch. So code that has not run, and
//! that the profile therefore lacks, needs no addresses.

use super::summary::{Row, Section};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use waitless_ir::{Error, Field, Function, Inst, Mark, Operand, Reader, Reg, Result, Role, Source, Trait, Value};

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

/// Whether two values may be spellings of one. A disassembler may give a low half as its register, and 16 bits unsigned.
fn is_alike(this: Value, that: Value) -> bool {
    let is_short = |value: i64| (i16::MIN.into()..=u16::MAX.into()).contains(&value);
    match (this, that) {
        (Value::Imm(this), Value::Imm(that)) if is_short(this) && is_short(that) => this as u16 == that as u16,
        (Value::Imm(this), Value::Imm(that)) => this as u32 == that as u32,
        (Value::Reg(this), Value::Reg(that)) => this.aligned(1) == that.aligned(1),
        (_, Value::Symbol(_) | Value::Block(_)) => true,
        _ => false,
    }
}

/// Whether an instruction may have become the other. What the linker fills in, and what is left at 0, is not compared.
fn is_same(written: &Inst, run: &Inst) -> bool {
    let is_in = |operand: &Operand, other: &Inst| {
        let mut others = other.operands.iter().filter(|it| (it.field, it.second) == (operand.field, operand.second));
        let is_unspelt =
            matches!(operand.value, Value::Symbol(_) | Value::Block(_) | Value::Imm(0) | Value::Reg(Reg::NULL));
        is_unspelt
            || operand.field == Field::Implicit
            || operand.indexed
            || others.any(|it| it.indexed || is_alike(operand.value, it.value))
    };
    // A scalar access without an offset has two encodings.
    let stems = |inst: &Inst| {
        (inst.opcode.stem.trim_end_matches("_IMM").trim_end_matches("_SGPR"), inst.dual.map(|it| it.stem))
    };
    let covers = |this: &Inst, other: &Inst| this.operands.iter().all(|operand| is_in(operand, other));
    written.marked(Mark::Opaque) || stems(written) == stems(run) && covers(written, run) && covers(run, written)
}

/// Whether it is what an assembler pads an alignment with.
fn is_padding(inst: &Inst) -> bool {
    inst.plays(Role::Nop) && inst.imm(Field::Simm16).unwrap_or(0) == 0 || inst.plays(Role::CodeEnd)
}

struct Aligner<'a> {
    function: &'a Function,
    source: &'a Source,
    rows: &'a [Row],
    parsed: FxHashMap<usize, Inst>,
    /// The instruction at each address that a row or a branch has shown.
    places: FxHashMap<u64, usize>,
}

impl Aligner<'_> {
    /// The first instruction from `index` on that has any bytes, or the end.
    fn real(&self, index: usize) -> usize {
        let insts = &self.function.insts;
        (index..insts.len()).find(|&it| !insts[it].is(Trait::Meta)).unwrap_or(insts.len())
    }

    fn start(&self, block: usize) -> usize {
        self.real(self.function.blocks[block].insts.start)
    }

    fn matches(&self, at: usize, index: usize) -> bool {
        self.function.insts.get(index).zip(self.parsed.get(&at)).is_some_and(|(inst, run)| is_same(inst, run))
    }

    fn refusal(&self, at: usize, what: &str, index: usize) -> Error {
        let found = match self.function.insts.get(index) {
            Some(inst) => format!("{}:{} has `{}`", self.source.name, inst.line, self.source.line(inst.line).trim()),
            None => format!("{} has ended", self.function.name),
        };
        let Row { line, instruction, .. } = &self.rows[at];
        Error::at(*line, format!("this profile is of other code: it {what} `{instruction}` where {found}"))
    }

    /// For each row, whether it is padding that runs up to the target of a branch.
    fn before_targets(&self) -> Vec<bool> {
        let targets: FxHashSet<u64> = self.rows.iter().filter_map(|row| Some(branch(row)?.1)).collect();
        let mut pads = vec![false; self.rows.len()];
        for at in (1..self.rows.len()).rev() {
            pads[at - 1] = self.parsed.get(&(at - 1)).is_some_and(is_padding)
                && !targets.contains(&self.rows[at - 1].address)
                && (pads[at] || targets.contains(&self.rows[at].address));
        }
        pads
    }

    /// The instruction of a row that no row falls into. If no branch has named it yet, a later one will.
    fn after_gap(&self, at: usize, next: usize) -> usize {
        let later = (self.function.block_of(next) + 1..self.function.blocks.len()).map(|block| self.start(block));
        let searched = || std::iter::once(next).chain(later).find(|&index| self.matches(at, index));
        let named = self.places.get(&self.rows[at].address).copied();
        named.or_else(|| (self.rows[at].hits > 0).then(searched).flatten()).unwrap_or(next)
    }

    /// Notes which instruction stands at an address. Gives the other one, if another has been seen there.
    fn place(&mut self, address: u64, index: usize) -> Option<usize> {
        self.places.insert(address, index).filter(|&known| known != index)
    }
}

/// The row of each instruction of a function, if the profile has one.
pub(super) fn rows_of<'s>(
    function: &Function,
    section: &'s Section,
    source: &Source,
    reader: &Reader,
) -> Result<Vec<Option<&'s Row>>> {
    let (parsed, insts) = (read(section, function, reader)?, &function.insts);
    let mut aligner = Aligner { function, source, rows: &section.rows, parsed, places: FxHashMap::default() };
    let jumped_to: FxHashSet<usize> = function.blocks.iter().filter_map(|it| Some(aligner.start(it.taken?))).collect();
    let (mut rows, pads, first) = (vec![None; insts.len()], aligner.before_targets(), section.first_run());
    // A kernel that preloads its arguments has two entries, which an empty block leads to.
    let entries = function.blocks.first().filter(|it| it.insts.is_empty()).into_iter().flat_map(|it| &it.successors);
    let entry = entries.map(|&block| aligner.start(block)).find(|&index| aligner.matches(first, index));
    let mut next = entry.unwrap_or(aligner.real(0));
    // The row that has run and falls into `next`.
    let mut falling = Some(first);
    for (at, row) in section.rows.iter().enumerate().skip(first) {
        let index = if falling.is_some() { next } else { aligner.after_gap(at, next) };
        let matches = aligner.matches(at, index);
        if pads[at] && jumped_to.contains(&index) || !matches && aligner.parsed.get(&at).is_some_and(is_padding) {
            continue;
        }
        match matches {
            false if row.hits == 0 && falling.is_none() => continue,
            false => return Err(aligner.refusal(at, "has", index)),
            true if row.hits == 0 && falling.is_none() && !aligner.places.contains_key(&row.address) => {}
            true => aligner.place(row.address, index).map_or(Ok(()), |it| Err(aligner.refusal(at, "jumps to", it)))?,
        }
        let block = &function.blocks[function.block_of(index)];
        if let Some(((_, address), taken)) = branch(row).zip(block.taken.filter(|_| index + 1 == block.insts.end))
            && aligner.place(address, aligner.start(taken)).is_some()
        {
            return Err(aligner.refusal(at, "has another target for", index));
        }
        let is_adjacent =
            section.rows.get(at + 1).is_some_and(|it| it.address.wrapping_sub(row.address) == BRANCH_BYTES);
        let inst = &insts[index];
        let falls =
            !inst.is(Trait::NoFallThrough) && !inst.is(Trait::Returns) && (!inst.is(Trait::Branch) || is_adjacent);
        (rows[index], next, falling) = (Some(row), aligner.real(index + 1), (row.hits > 0 && falls).then_some(at));
    }
    // A trace does not show the instruction that ends a wave.
    match falling.filter(|_| insts.get(next).is_some_and(|it| !it.is(Trait::Returns))) {
        Some(last) => Err(aligner.refusal(last, "has nothing behind", next)),
        None => Ok(rows),
    }
}
