//! Follows the modes that change what instructions mean: banks of VGPRs, indexing, skipping and expert scheduling.

use super::meaning::Meaning;
use super::operands::index_operands;
use crate::{Class, Field, Format, Function, Inst, Mark, Operand, Reg, Remark, Role, Rules, Trait, Value};

/// `s_set_vgpr_msb` selects among banks of this many VGPRs.
const BANK_SIZE: u16 = 256;

/// Whether an instruction with this opcode can change a mode.
pub(crate) fn may_set_modes(meaning: Meaning) -> bool {
    let classes = [Class::NewBanks, Class::NewIndexMode, Class::NewSkip, Class::NewExpert];
    classes.into_iter().any(|class| meaning.fixed(class) != Some(-1))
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
    fn after(self, meaning: Meaning) -> Modes {
        let new = |class: Class| Some(meaning.value(class)).filter(|&value| value >= 0);
        if self.indexed != 0 && meaning.is(Class::LosesIndexMode) {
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

/// Gives each instruction the marks and the operands that it has under the modes which reach it.
pub(crate) fn follow_modes(function: &mut Function, rules: &Rules, format: Format) {
    let is_always_expert = function.target.has("expert-scheduling");
    let entry = Modes { banks: Some(0), indexed: 0, skips: false, expert: is_always_expert };
    let flow = |block: usize, modes: &Modes| {
        function.insts_of(block).iter().fold(*modes, |modes, inst| modes.after(rules.meaning(inst)))
    };
    let before = function.graph().solve(entry, flow, Modes::join);
    // MIR has the full numbers. Once a pass has selected banks for them, only their low bits are encoded.
    let has_banks = format != Format::Mir || function.insts.iter().any(|it| it.plays(Role::SelectBanks));
    for (block, mut modes) in function.blocks.iter().zip(before).filter_map(|(block, modes)| Some((block, modes?))) {
        for inst in &mut function.insts[block.insts.clone()] {
            inst.mark_if(Mark::Expert, modes.expert);
            inst.mark_if(Mark::MaySkip, modes.skips && !inst.is(Trait::Salu) && !inst.is(Trait::Smem));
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
            function.unsupported.extend(reason.map(|reason| Remark::new(inst.line, reason)));
            modes = modes.after(rules.meaning(inst));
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
