//! Completes the operands of an instruction with those that its text and LLVM's tables leave out.

use crate::{Class, Field, Format, Inst, Operand, Reg, Rules, Trait, Value};

/// The operands that the bits of an index mode stand for.
const INDEXED: [Field; 4] = [Field::Src0, Field::Src1, Field::Src2, Field::Vdst];

/// Does so as far as no mode decides. Each step sees the operands that the earlier ones have left.
pub(crate) fn complete_operands(inst: &mut Inst, rules: &Rules, wave_size: u32, format: Format) {
    let lane_mask = |reg: Reg| Reg::words(reg.first_word(), wave_size as u16 / 32);
    let meaning = rules.meaning(inst);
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
            let is_spared = |it: &Operand| it.written && it.reg().is_some_and(|it| it.overlaps(reg));
            inst.operands.retain(|it| !(it.field == Field::Implicit && is_spared(it)));
        }
    }
    for (reg, _) in hidden_reads.into_iter().filter(|&(_, is_read)| is_read) {
        add_read(inst, Field::Implicit, reg);
    }
    if let Some(half) = rules.halves.iter().find(|it| rules.meaning(inst).is(it.is)) {
        for operand in &mut inst.operands {
            if let Some(reg) = half.regs.picks(operand).filter(|reg| reg.bits() == 32) {
                operand.value = Value::Reg(reg.half(half.is_high));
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

/// Widens the operands to which M0 is added, to the tuple that MIR lists or else to the end of their file.
pub(super) fn index_operands(inst: &mut Inst, mode: u8) {
    let is_move = inst.opcode.is(Trait::Salu) || inst.opcode.is(Trait::Pseudo) || inst.opcode.stem.contains("REL");
    for (at, operand) in inst.operands.iter_mut().enumerate().filter(|(_, it)| it.field != Field::Implicit) {
        let role = if is_move { [3, 0].get(at).copied() } else { INDEXED.iter().position(|&it| it == operand.field) };
        // The old value of a result is indexed with the result.
        let mode = if operand.tied && !is_move { mode | (mode >> 3 & 1) << role.unwrap_or(3) } else { mode };
        let scalar_files = [Reg::SGPRS.through(Reg::VCC), Reg::TTMPS, Reg::SCALARS];
        let file = if inst.opcode.is(Trait::Salu) { &scalar_files[..] } else { &[Reg::VGPRS, Reg::AGPRS] };
        let Some(reg) = operand.reg() else { continue };
        let Some(&file) = file.iter().find(|it| it.contains(reg)) else { continue };
        if role.is_some_and(|role| mode >> role & 1 == 1) && !operand.indexed {
            let tuple = inst.listed.iter().filter_map(Operand::reg).find(|tuple| tuple.contains(reg) && *tuple != reg);
            operand.value = Value::Reg(tuple.unwrap_or(reg.through(file)));
            (operand.indexed, operand.written) = (true, operand.written || role == Some(3));
        }
    }
}

/// Gives an instruction's lane masks the width of a wave. An opcode's implicit VCC and EXEC are such masks,
/// unless its name says how much of EXEC it uses.
pub(crate) fn resize_masks(inst: &mut Inst, wave_size: u32) {
    let opcodes = [Some(inst.opcode), inst.dual];
    let stated = inst.is(Trait::Salu).then(|| inst.opcode.stem.split_once("EXEC_B")?.1.parse().ok()).flatten();
    let wave_size = stated.unwrap_or(wave_size);
    for operand in &mut inst.operands {
        let Some(reg) = operand.reg() else { continue };
        let whole = Reg::words(reg.first_word(), 2);
        let is_own = |it: &Operand| opcodes.iter().flatten().any(|opcode| opcode.implies(whole, it.written));
        let is_implicit = operand.field == Field::Implicit && matches!(whole, Reg::VCC | Reg::EXEC);
        if wave_size == 32 && is_implicit {
            operand.value = Value::Reg(Reg::words(reg.first_word(), 1));
        } else if wave_size == 64 && (operand.is_mask || is_implicit && is_own(operand)) {
            operand.value = Value::Reg(whole);
        }
    }
}
