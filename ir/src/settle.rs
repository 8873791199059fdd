//! The last step of every reader: settles a function's target, and what its operands mean under the modes in force.

use crate::spec::Test;
use crate::{
    Entry, Exit, Field, Format, Function, Inst, Mark, Opcode, Operand, Reg, Remark, Result, Rules, Site, Spec, Target,
    TargetHint, Trait, Value,
};

/// `s_set_vgpr_msb` selects among banks of this many VGPRs.
const BANK_SIZE: u16 = 256;
/// The operands that the bits of an index mode stand for.
const INDEXED: [Field; 4] = [Field::Src0, Field::Src1, Field::Src2, Field::Vdst];

const ADDRESS_WIDTH: &str = "an image instruction reads no more address registers than its text names";

pub(crate) fn settle(
    function: &mut Function,
    spec: &Spec,
    hint: &TargetHint,
    stated: Option<Entry>,
    format: Format,
) -> Result<()> {
    function.settle_entry(stated);
    name_exits(function);
    function.target = settle_wave_size(function, spec, hint)?;
    let rules = spec.rules(&function.target)?;
    let mut has_modes = function.target.has("expert-scheduling");
    let (wave_size, mut trusts_width) = (function.target.wave_size(), false);
    for (index, inst) in function.insts.iter_mut().enumerate() {
        inst.origin = Some(index as u32);
        if inst.operands.iter().any(|it| it.value == Value::Reg(Reg::VCCZ)) {
            add_read(inst, Field::Implicit, Reg::VCC);
        }
        narrow_masks(inst, wave_size);
        let plan = rules.plan(inst.opcode);
        has_modes |= plan.sets_mode;
        if !plan.is_special {
            continue;
        }
        let reasons = rules.unmodelled.iter().filter(|it| plan.holds(it.0, Site::alone(inst)));
        function.gaps.extend(reasons.map(|it| Remark { line: inst.line, reason: it.1.clone() }));
        if let Some((_, selector, high)) = rules.halves.iter().find(|it| plan.holds(it.0, Site::alone(inst))) {
            for operand in &mut inst.operands {
                if let Some(reg) = selector.picks(operand).filter(|reg| reg.bits() == 32) {
                    operand.value = Value::Reg(reg.half(*high));
                }
            }
        }
        index_operands(inst, plan.value(rules.classes.relative_operands, Site::alone(inst)) as u8);
        if plan.holds(rules.classes.reads_result, Site::alone(inst)) {
            let result = inst.writes().next();
            result.into_iter().for_each(|result| add_read(inst, Field::Old, result));
        }
        match (plan.value(rules.classes.unstated_address_words, Site::alone(inst)), format) {
            (0, _) | (_, Format::Mir) => {}
            (words, Format::Listing) => widen_address(inst, words as u16),
            _ => trusts_width = true,
        }
    }
    function.assumptions.extend(trusts_width.then(|| ADDRESS_WIDTH.into()));
    if has_modes {
        follow_modes(function, &rules, format);
    }
    let graph = function.graph();
    open_ends(function, &graph.order, &rules, format);
    let unreached = function.blocks.iter().zip(&graph.rank).filter(|it| *it.1 == usize::MAX && !it.0.insts.is_empty());
    if let Some(first) = unreached.map(|(block, _)| function.insts[block.insts.start].line).next() {
        function.assumptions.push(format!("no control flow leads to the block on line {first}: it never runs"));
    }
    function.gaps.sort();
    function.gaps.dedup();
    Ok(())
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

/// Gives a jump that leaves the function the opcode that MIR has for it, by which the rules know a return or a call.
fn name_exits(function: &mut Function) {
    for block in function.blocks.iter().filter(|block| matches!(block.exit, Exit::Return | Exit::TailCall)) {
        if let Some(jump) = function.insts[block.insts.clone()].last_mut().filter(|it| !it.is(Trait::Returns)) {
            jump.opcode = Opcode::known(if block.exit == Exit::Return { "S_SETPC_B64_return" } else { "SI_TCRETURN" });
        }
    }
}

/// Notes where control runs off the end. LLVM leaves such an end where it is never reached, and before an epilogue.
fn open_ends(function: &mut Function, reached: &[usize], rules: &Rules, format: Format) {
    for &at in reached {
        let block = &function.blocks[at];
        let last = function.insts[block.insts.clone()].last();
        let stops = last.is_some_and(|it| rules.named_value("may_end_code", Site::alone(it)) != Some(0));
        let is_epilogue = function.entry == Entry::Shader && at + 1 == function.blocks.len();
        if block.exit != Exit::End || stops || format == Format::Mir && !is_epilogue {
            continue;
        }
        let line = last.map_or(block.line.max(function.line), |it| it.line);
        function
            .assumptions
            .push(format!("no code that needs a wait follows line {line}, where control runs off the end"));
        if function.entry != Entry::Kernel {
            function.blocks[at].exit = Exit::Open;
        }
    }
}

fn settle_wave_size(function: &mut Function, spec: &Spec, hint: &TargetHint) -> Result<Target> {
    let (default, mut wide) = (hint.target()?, hint.clone());
    wide.set("wavefrontsize64", true);
    let wide = wide.target()?;
    if hint.states("wavefrontsize64") || default == wide {
        return Ok(default);
    }
    let rules = spec.rules(&default)?;
    let widths = function.insts.iter().map(|inst| rules.value(rules.classes.mask_bits, Site::alone(inst)));
    let narrowest = widths.filter(|&bits| bits > 0).min();
    function.assumptions.push(match narrowest {
        Some(bits) => format!("a wave has {bits} lanes, as its lane masks have"),
        None => format!("a wave has {} lanes, the processor's default", default.wave_size()),
    });
    Ok(if narrowest == Some(64) { wide } else { default })
}

/// In a wave of 32 lanes, an opcode's implicit VCC and EXEC are their low halves.
pub(crate) fn narrow_masks(inst: &mut Inst, wave_size: u32) {
    let is_wide = |operand: &&mut Operand| {
        operand.field == Field::Implicit && matches!(operand.value, Value::Reg(Reg::VCC | Reg::EXEC))
    };
    for operand in inst.operands.iter_mut().filter(is_wide).take_while(|_| wave_size == 32) {
        operand.value = operand.reg().and_then(|reg| reg.slice(0, 1)).map_or(operand.value, Value::Reg);
    }
}

/// Widens the operands to which M0 is added, to the tuple that MIR lists or else to the end of their file.
fn index_operands(inst: &mut Inst, mode: u8) {
    let is_move = inst.opcode.is(Trait::Salu) || inst.opcode.is(Trait::Pseudo) || inst.opcode.stem.contains("REL");
    for (at, operand) in inst.operands.iter_mut().enumerate().filter(|it| it.1.field != Field::Implicit) {
        let role = if is_move { [3, 0].get(at).copied() } else { INDEXED.iter().position(|&it| it == operand.field) };
        let file = if inst.opcode.is(Trait::Salu) { &[Reg::SGPRS][..] } else { &[Reg::VGPRS, Reg::AGPRS] };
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
        let plan = rules.plan(inst.opcode);
        let new = |test: Test| Some(plan.value(test, Site::alone(inst))).filter(|&value| value >= 0);
        if self.indexed != 0 && rules.named_value("loses_index_mode", Site::alone(inst)) != Some(0) {
            return Modes { indexed: u8::MAX, ..self };
        }
        if !plan.sets_mode {
            return self;
        }
        Modes {
            banks: new(rules.classes.new_banks).map_or(self.banks, |banks| Some(banks as u8)),
            indexed: new(rules.classes.new_index_mode).map_or(self.indexed, |mode| mode as u8),
            skips: new(rules.classes.new_skip).map_or(self.skips, |on| on != 0),
            expert: new(rules.classes.new_expert).map_or(self.expert, |on| on != 0),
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
    let entry = Modes { banks: Some(0), indexed: 0, skips: false, expert: function.target.has("expert-scheduling") };
    let flow = |block: usize, modes: &Modes| {
        function.insts[function.blocks[block].insts.clone()].iter().fold(*modes, |modes, inst| modes.after(inst, rules))
    };
    let before = function.graph().solve(entry, flow, Modes::join);
    // MIR has the full numbers. Once a pass has selected banks for them, only their low bits are encoded.
    let has_banks = format != Format::Mir || function.insts.iter().any(|it| it.opcode.stem == "S_SET_VGPR_MSB");
    for (block, mut modes) in function.blocks.iter().zip(before).filter_map(|(block, modes)| Some((block, modes?))) {
        for inst in &mut function.insts[block.insts.clone()] {
            if modes.expert {
                inst.mark(Mark::Expert);
            }
            if modes.skips && !inst.is(Trait::Salu) && !inst.is(Trait::Smem) {
                inst.mark(Mark::MaySkip);
            }
            if modes.indexed != 0 && rules.holds(rules.classes.valu, Site::alone(inst)) {
                index_operands(inst, modes.indexed);
            }
            let reason = match modes.banks {
                _ if !has_banks => None,
                Some(banks) if format == Format::Mir => (!inst.marked(Mark::InlineAsm) && !fits_banks(inst, banks))
                    .then_some("this names a VGPR outside the bank that is selected for it"),
                Some(banks) => {
                    add_banks(inst, banks);
                    None
                }
                None => (inst.operands.iter().filter_map(Operand::reg).any(|it| Reg::VGPRS.contains(it)))
                    .then_some("the paths that lead here select different banks of VGPRs"),
            };
            function.gaps.extend(reason.map(|reason| Remark { line: inst.line, reason: reason.into() }));
            modes = modes.after(inst, rules);
        }
    }
}

/// An operand's VGPR, and the bank that is selected for it.
fn bank_of(inst: &Inst, operand: &Operand, banks: u8) -> Option<(Reg, u16)> {
    let reg = operand.reg().filter(|&reg| Reg::VGPRS.contains(reg))?;
    let slots = &inst.dual.filter(|_| operand.second).unwrap_or(inst.opcode).slots;
    let slot = slots.iter().find(|slot| slot.field == operand.field)?;
    let place = slot.tied.map_or(slot, |result| &slots[usize::from(result)]).bank?;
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
