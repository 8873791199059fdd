//! The last step of every reader: settles calls and targets, and what operands mean under the modes in force.

use crate::relative::{self, LowWord};
use crate::{
    Class, Entry, Exit, Field, Format, Function, Inst, Mark, Operand, Reg, Remark, Result, Role, Rules, Spec,
    TargetHint, Trait, Value,
};
use itertools::Itertools;
use rustc_hash::FxHashSet;

/// `s_set_vgpr_msb` selects among banks of this many VGPRs.
const BANK_SIZE: u16 = 256;
/// The operands that the bits of an index mode stand for.
const INDEXED: [Field; 4] = [Field::Src0, Field::Src1, Field::Src2, Field::Vdst];

/// The classes that give the modes behind an instruction.
const MODES: [Class; 4] = [Class::NewBanks, Class::NewIndexMode, Class::NewSkip, Class::NewExpert];
/// The lowest `accum_offset` that a descriptor can have.
const LEAST_FIRST_AGPR: u32 = 4;

const ADDRESS_WIDTH: &str =
    "an image instruction whose text names more address registers than the fewest names them all";

const HIGH_WORD: &str = "the high word of the program counter is the same throughout its code";

/// A function as a reader has found it.
pub(crate) struct Unsettled {
    pub function: Function,
    /// What the user and the file say about its target.
    pub hint: TargetHint,
    /// What the file says of how it comes to run.
    pub entry: Option<Entry>,
    /// Whether data holds its address.
    pub is_named_by_data: bool,
}

/// Settles the functions of one input, among which calls may lead. `weak` are those that the linker may replace.
pub(crate) fn settle(
    found: Vec<Unsettled>,
    weak: &FxHashSet<&str>,
    spec: &Spec,
    format: Format,
) -> Result<Vec<Function>> {
    let (mut functions, hints, entries, in_data): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        found.into_iter().map(|it| (it.function, it.hint, it.entry, it.is_named_by_data)).multiunzip();
    let is_named =
        crate::calls::resolve(&mut functions, weak).into_iter().zip(in_data).map(|it| it.0 || it.1).collect_vec();
    functions.iter_mut().zip(entries).for_each(|(function, entry)| function.settle_entry(entry));
    crate::wave::settle(&mut functions, &hints, spec, format)?;
    functions.iter_mut().try_for_each(|function| settle_operands(function, spec, format))?;
    crate::calls::attach(&mut functions, &is_named);
    Ok(functions)
}

fn settle_operands(function: &mut Function, spec: &Spec, format: Format) -> Result<()> {
    let rules = spec.rules(&function.target)?;
    let mut has_modes = function.target.has("expert-scheduling");
    let (wave_size, mut trusts_width) = (function.target.wave_size(), false);
    let lane_mask = |reg: Reg| Reg::words(reg.first_word(), wave_size as u16 / 32);
    for (index, inst) in function.insts.iter_mut().enumerate() {
        inst.origin = Some(index as u32);
        let meaning = rules.meaning(inst);
        let lack = meaning.lack().filter(|_| !inst.marked(Mark::Opaque));
        function.unsupported.extend(lack.map(|reason| Remark { line: inst.line, reason: reason.into() }));
        trusts_width |= format != Format::Mir && meaning.is(Class::StatesAddressWidth);
        has_modes |= MODES.iter().any(|&class| meaning.fixed(class) != Some(-1));
        let flags = meaning.value(Class::ShownFlags);
        let hidden_reads = [
            (lane_mask(Reg::VCC), inst.reads().any(|reg| reg == Reg::VCCZ)),
            (Reg::words(0, 2), meaning.is(Class::PassesQueue)),
            (Reg::SCC, flags & 1 != 0),
            (lane_mask(Reg::VCC), flags & 2 != 0),
            (lane_mask(Reg::EXEC), flags & 2 != 0),
            (Reg::FLAT_SCRATCH, meaning.is(Class::OmitsFlatScratch)),
            (Reg::M0, meaning.is(Class::OmitsM0)),
        ];
        // MIR has to keep to what LLVM believes.
        for (class, reg) in [(Class::SparesVcc, Reg::VCC), (Class::SparesScc, Reg::SCC)] {
            if format != Format::Mir && rules.meaning(inst).is(class) {
                inst.operands.retain(|it| {
                    !(it.field == Field::Implicit && it.written && it.reg().is_some_and(|it| it.overlaps(reg)))
                });
            }
        }
        for (reg, _) in hidden_reads.into_iter().filter(|&(_, is_read)| is_read) {
            add_read(inst, Field::Implicit, reg);
        }
        if let Some((_, selector, high)) = rules.halves.iter().find(|it| rules.meaning(inst).is(it.0)) {
            for operand in &mut inst.operands {
                if let Some(reg) = selector.picks(operand).filter(|reg| reg.bits() == 32) {
                    operand.value = Value::Reg(reg.half(*high));
                }
            }
        }
        if let mode @ 1.. = rules.meaning(inst).value(Class::RelativeOperands) {
            index_operands(inst, mode as u8);
        }
        if rules.meaning(inst).is(Class::ReadsResult) {
            let result = inst.writes().next();
            result.into_iter().for_each(|result| add_read(inst, Field::Old, result));
        }
        if let words @ 1.. = rules.meaning(inst).value(Class::UnstatedAddressWords) {
            widen_address(inst, words as u16);
        }
    }
    let counters = relative::counters(function);
    // A listing shows no symbols, and is never written.
    let bare = counters.iter().find(|it| it.1 == LowWord::Bare && format != Format::Listing);
    function.counts_bytes = function.counts_bytes.or(bare.map(|it| it.0));
    function.assumptions.extend(counters.iter().any(|it| it.1 == LowWord::Dropped).then(|| HIGH_WORD.into()));
    function.assumptions.extend(trusts_width.then(|| ADDRESS_WIDTH.into()));
    function.unsupported.extend(shared_vector(function));
    if has_modes {
        follow_modes(function, &rules, format);
    }
    let graph = function.graph();
    open_ends(function, &graph.order, &rules, format);
    let unreached = function.blocks.iter().zip(&graph.rank).filter(|it| *it.1 == usize::MAX && !it.0.insts.is_empty());
    if let Some(first) = unreached.map(|(block, _)| function.insts[block.insts.start].line).next() {
        function.assumptions.push(format!("no control flow leads to the block on line {first}: it never runs"));
    }
    function.unsupported.sort();
    function.unsupported.dedup();
    Ok(())
}

/// A VGPR that is an AGPR too. In a unified file, the AGPRs start at the offset that the descriptor gives.
fn shared_vector(function: &Function) -> Option<Remark> {
    let is_open = !function.is_compiled && function.launch.descriptor.contains_key("accum_offset");
    let offset = function.launch.first_agpr.or(is_open.then_some(LEAST_FIRST_AGPR))?;
    let named = || {
        let operands = function.insts.iter().flat_map(|inst| inst.operands.iter().map(move |it| (inst.line, it)));
        operands.filter(|it| !it.1.indexed).filter_map(|(line, it)| Some((line, it.reg()?)))
    };
    let end = |file: Reg, reg: Reg| file.contains(reg).then(|| u32::from(reg.word_range().end - file.first_word()));
    named().find_map(|it| end(Reg::AGPRS, it.1))?;
    let (line, reg) = named().find(|it| end(Reg::VGPRS, it.1) > Some(offset))?;
    Some(Remark { line, reason: format!("{reg} is not known to lie below accum_offset, where the AGPRs start") })
}

/// Adds a read that LLVM's tables do not list.
fn add_read(inst: &mut Inst, field: Field, reg: Reg) {
    if !inst.operands.iter().any(|it| !it.written && (it.field, it.value) == (field, Value::Reg(reg))) {
        inst.operands.push(Operand { tied: field == Field::Old, ..Operand::new(field, Value::Reg(reg)) });
    }
}

/// Adds the registers that an image's address may go on into, as a disassembler names only the fewest.
fn widen_address(inst: &mut Inst, words: u16) {
    let further = inst.reg(Field::Vaddr).map(|address| Reg::words(address.word_range().end, words));
    let operand = |reg| Operand { indexed: true, ..Operand::new(Field::Vaddr1, Value::Reg(reg)) };
    inst.operands.extend(further.filter(|&it| Reg::VGPRS.contains(it)).map(operand));
}

/// Notes where control runs off the end. LLVM leaves such an end where it is never reached, and before an epilogue.
fn open_ends(function: &mut Function, reached: &[usize], rules: &Rules, format: Format) {
    for &at in reached {
        let block = &function.blocks[at];
        let last = function.insts[block.insts.clone()].last();
        let stops = last.is_some_and(|it| rules.meaning(it).is(Class::MayEndCode));
        let is_epilogue = function.entry == Entry::Shader && at + 1 == function.blocks.len();
        if block.exit != Exit::End || stops || format == Format::Mir && !is_epilogue {
            continue;
        }
        let line = last.map_or(block.line.max(function.line), |it| it.line);
        function
            .assumptions
            .push(format!("the code that follows line {line}, where control runs off the end, needs no wait state"));
        function.blocks[at].exit = Exit::Open;
    }
}

/// Widens the operands to which M0 is added, to the tuple that MIR lists or else to the end of their file.
fn index_operands(inst: &mut Inst, mode: u8) {
    let is_move = inst.opcode.is(Trait::Salu) || inst.opcode.is(Trait::Pseudo) || inst.opcode.stem.contains("REL");
    for (at, operand) in inst.operands.iter_mut().enumerate().filter(|it| it.1.field != Field::Implicit) {
        let role = if is_move { [3, 0].get(at).copied() } else { INDEXED.iter().position(|&it| it == operand.field) };
        // The old value of a result is indexed with the result.
        let mode = if operand.tied && !is_move { mode | (mode >> 3 & 1) << role.unwrap_or(3) } else { mode };
        let scalar_files = [Reg::SGPRS.through(Reg::VCC), Reg::TTMPS, Reg::SCALARS];
        let file = if inst.opcode.is(Trait::Salu) { &scalar_files[..] } else { &[Reg::VGPRS, Reg::AGPRS] };
        let Some((reg, file)) = operand.reg().and_then(|reg| Some((reg, *file.iter().find(|it| it.contains(reg))?)))
        else {
            continue;
        };
        if role.is_some_and(|role| mode >> role & 1 == 1) && !operand.indexed {
            let tuple = inst.listed.iter().filter_map(Operand::reg).find(|tuple| tuple.contains(reg) && *tuple != reg);
            operand.value = Value::Reg(tuple.unwrap_or(reg.through(file)));
            (operand.indexed, operand.written) = (true, operand.written || role == Some(3));
        }
    }
}

/// What may hold at a place. Only the banks have to be known exactly.
#[derive(Clone, Copy, PartialEq)]
struct Modes {
    banks: Option<u8>,
    indexed: u8,
    skips: bool,
    expert: bool,
}

impl Modes {
    fn after(self, inst: &Inst, rules: &Rules) -> Modes {
        let new = |class: Class| Some(rules.meaning(inst).value(class)).filter(|&value| value >= 0);
        if self.indexed != 0 && rules.meaning(inst).is(Class::LosesIndexMode) {
            return Modes { indexed: u8::MAX, ..self };
        }
        Modes {
            banks: new(Class::NewBanks).map_or(self.banks, |banks| u8::try_from(banks).ok()),
            indexed: new(Class::NewIndexMode).map_or(self.indexed, |mode| mode as u8),
            skips: new(Class::NewSkip).map_or(self.skips, |on| on != 0),
            expert: new(Class::NewExpert).map_or(self.expert, |on| on != 0),
        }
    }

    fn join(&mut self, other: &Modes) -> bool {
        let joined = Modes {
            banks: self.banks.filter(|_| self.banks == other.banks),
            indexed: self.indexed | other.indexed,
            skips: self.skips | other.skips,
            expert: self.expert | other.expert,
        };
        std::mem::replace(self, joined) != joined
    }
}

fn follow_modes(function: &mut Function, rules: &Rules, format: Format) {
    let is_always_expert = function.target.has("expert-scheduling");
    let entry = Modes { banks: Some(0), indexed: 0, skips: false, expert: is_always_expert };
    let flow = |block: usize, modes: &Modes| {
        function.insts[function.blocks[block].insts.clone()].iter().fold(*modes, |modes, inst| modes.after(inst, rules))
    };
    let before = function.graph().solve(entry, flow, Modes::join);
    // MIR has the full numbers. Once a pass has selected banks for them, only their low bits are encoded.
    let has_banks = format != Format::Mir || function.insts.iter().any(|it| it.plays(Role::SelectBanks));
    for (block, mut modes) in function.blocks.iter().zip(before).filter_map(|(block, modes)| Some((block, modes?))) {
        for inst in &mut function.insts[block.insts.clone()] {
            if modes.expert {
                inst.mark(Mark::Expert);
            }
            if modes.skips && !inst.is(Trait::Salu) && !inst.is(Trait::Smem) {
                inst.mark(Mark::MaySkip);
            }
            if modes.indexed != 0 && rules.meaning(inst).is(Class::Valu) {
                let is_shifted = rules.meaning(inst).is(Class::SecondSourceIsThird);
                index_operands(inst, if is_shifted { modes.indexed | modes.indexed >> 1 & 2 } else { modes.indexed });
            }
            let is_default =
                Modes { expert: modes.expert && !is_always_expert, ..modes } == Modes { expert: false, ..entry };
            if !is_default && rules.meaning(inst).is(Class::Leaves) {
                let reason = "other code starts here under a mode that changes what its instructions mean".into();
                function.unsupported.push(Remark { line: inst.line, reason });
            }
            let reason = match modes.banks {
                _ if !has_banks => None,
                Some(banks) if format == Format::Mir => (!fits_banks(inst, banks)
                    && (banks != 0 || !inst.marked(Mark::InlineAsm)))
                .then_some("this names a VGPR outside the bank that is selected for it"),
                Some(banks) => {
                    add_banks(inst, banks);
                    None
                }
                None => (inst.operands.iter().filter_map(Operand::reg).any(|it| Reg::VGPRS.contains(it)))
                    .then_some("it is not known which banks of VGPRs the paths that lead here select"),
            };
            function.unsupported.extend(reason.map(|reason| Remark { line: inst.line, reason: reason.into() }));
            modes = modes.after(inst, rules);
        }
    }
}

/// An operand's VGPR, and the bank that is selected for it.
fn bank_of(inst: &Inst, operand: &Operand, banks: u8) -> Option<(Reg, u16)> {
    let reg = operand.reg().filter(|&reg| Reg::VGPRS.contains(reg))?;
    let slots = &inst.dual.filter(|_| operand.second).unwrap_or(inst.opcode).slots;
    // The old value of a result may have no slot of its own.
    let own = slots.iter().position(|it| it.field == operand.field).or((operand.field == Field::Old).then_some(0))?;
    // A result and the source that is tied to it are one register, whose bank either of the two may name.
    let result = slots.get(own)?.tied.map_or(own, usize::from);
    let tied = || slots.iter().find(|it| it.tied.map(usize::from) == Some(result))?.bank;
    let place = slots[result].bank.or_else(tied)?;
    Some((reg, (banks >> (2 * place) & 3).into()))
}

fn fits_banks(inst: &Inst, banks: u8) -> bool {
    let mut named = inst.operands.iter().filter(|it| !it.indexed).filter_map(|it| bank_of(inst, it, banks));
    named.all(|(reg, bank)| (reg.first_word() - Reg::VGPRS.first_word()) / BANK_SIZE == bank)
}

fn add_banks(inst: &mut Inst, banks: u8) {
    for at in 0..inst.operands.len() {
        let moved = bank_of(inst, &inst.operands[at], banks).map(|(reg, bank)| reg.shifted(BANK_SIZE * bank));
        if let Some(moved) = moved.filter(|&it| Reg::VGPRS.contains(it)) {
            inst.operands[at].value = Value::Reg(moved);
        }
    }
}
