//! Prints one instruction as MIR, or changes the operands of a line that is there.

use super::operands::{halves, operand_in, unprintable};
use crate::mir::words::{self, Parts, outside, split, virtual_id, virtual_parts};
use crate::text::offset_in;
use crate::{
    Class, Field, Function, Inst, Memory, Operand, Ordering, Reg, Result, Role, Rules, Slot, SlotKind, Source, Trait,
    Value, Virtual,
};
use itertools::{Itertools, izip};
use rustc_hash::FxHashMap;

/// How a function's text names registers.
#[derive(Default)]
pub(super) struct Names {
    /// How many units each virtual register has.
    widths: FxHashMap<u32, u8>,
    /// The name of each virtual register that the text has, and its class if an operand states that.
    declared: FxHashMap<u32, (String, Option<String>)>,
    /// Whether physical registers start with `%`, as they did until LLVM 6.
    has_old_sigil: bool,
    /// The memory operands on the lines that a merged access names.
    inherited: FxHashMap<u32, String>,
}

impl Inst {
    /// Its text in the MIR of LLVM 22. A virtual register is taken to be whole if it starts at its first unit, and
    /// gets a class where it is written.
    pub fn to_mir(&self, rules: &Rules) -> Result<String> {
        Names::default().inst(self, rules)
    }
}

/// The line without a flag, such as `killed`, on its operands.
pub(super) fn without_flag(code: &str, flag: &str) -> String {
    let word = format!(" {flag} ");
    let places = outside(code).map(|(at, _)| at).filter(|&at| code.as_bytes()[at..].starts_with(word.as_bytes()));
    let mut text = code.to_owned();
    places.collect_vec().into_iter().rev().for_each(|at| text.replace_range(at..at + 1 + flag.len(), ""));
    text
}

/// The text of a new instruction that computes something, with the `debug-location` of the line that it stands for.
pub(super) fn located(mut text: String, inst: &Inst, source: &Source) -> String {
    let line = source.line(inst.line);
    let location =
        split(Parts::new(words::code(&line)).operands, b',').find(|word| word.starts_with("debug-location "));
    if let Some(location) = location.filter(|_| inst.operands.iter().any(|it| it.written) || inst.is(Trait::Stores)) {
        text.insert_str(text.find(" :: ").unwrap_or(text.len()), &format!(", {location}"));
    }
    text
}

/// What is left of a bundle's line without the bundle.
pub(super) fn unbundled(line: &str) -> String {
    let code = words::code(line);
    let bare = without_flag(code.trim_end_matches(['{', '}', ' ', '\t']), "internal");
    if bare.is_empty() || bare.starts_with("BUNDLE") { String::new() } else { bare + &line[code.len()..] }
}

fn sub_register(first: u8, units: u8) -> String {
    match (units, first / 2) {
        (1, 0) => ["lo16", "hi16"][usize::from(first % 2)].to_owned(),
        (1, word) => format!("sub{word}_{}", sub_register(first % 2, 1)),
        (_, word) => (word..word + units / 2).map(|word| format!("sub{word}")).join("_"),
    }
}

/// The narrowest common class of a virtual register, which suits the most opcodes.
fn class(register: Virtual, rules: &Rules) -> String {
    let is_aligned = rules.target.has("gfx90a-insts") || rules.target.has("gfx1250-insts");
    match (register.vector, 16 * u32::from(register.units)) {
        (true, bits @ ..=32) => format!("vgpr_{bits}"),
        (true, bits) => format!("vreg_{bits}{}", if is_aligned { "_align2" } else { "" }),
        (false, 32) => "sreg_32_xm0_xexec".to_owned(),
        (false, 64) => "sreg_64_xexec".to_owned(),
        (false, bits) => format!("sgpr_{bits}"),
    }
}

/// One memory operand for each address space. They state no size and no pointer, which is always true.
fn memory_operands(inst: &Inst, memory: &Memory) -> String {
    let order = ["", "monotonic ", "acquire ", "release ", "acq_rel ", "seq_cst "][memory.ordering as usize];
    let scope = format!("{:?}-", memory.scope).to_lowercase().replace("system-", "");
    let scope = if memory.one_space { scope + "one-as" } else { scope.trim_end_matches('-').to_owned() };
    let words = [
        (memory.volatile, "volatile ".to_owned()),
        (memory.invariant, "invariant ".to_owned()),
        (inst.is(Trait::Loads), "load ".to_owned()),
        (inst.is(Trait::Stores), "store ".to_owned()),
        (memory.ordering != Ordering::Plain && !scope.is_empty(), format!("syncscope(\"{scope}\") ")),
    ];
    let kind: String = words.into_iter().filter_map(|(holds, word)| holds.then_some(word)).collect();
    let spaces = (0..32).filter(|space| memory.spaces >> space & 1 == 1);
    spaces
        .map(|space| format!("({kind}{order}unknown-size, align {}, addrspace {space})", memory.align.max(1)))
        .join(", ")
}

/// What assembly means by leaving an operand out.
fn default(inst: &Inst, slot: &Slot) -> Option<Operand> {
    let is_packed = inst.opcode.name.starts_with("V_PK_") && inst.is(Trait::Vop3p);
    let value = match (slot.field, slot.kind) {
        (Field::RowMask | Field::BankMask, _) => Value::Imm(15),
        (Field::Src0Modifiers | Field::Src1Modifiers | Field::Src2Modifiers, _) if is_packed => Value::Imm(8),
        (Field::Swz, _) | (_, SlotKind::Immediate) => Value::Imm(0),
        _ if inst.is(Trait::Exp) => Value::Reg(Reg::VGPRS.slice(0, 1)?),
        _ => operand_in(inst, &inst.opcode.slots, slot.tied?.into())?.value,
    };
    Some(Operand { undef: !matches!(value, Value::Imm(_)), ..Operand::new(slot.field, value) })
}

impl Names {
    pub fn new(old: &Function, new: &Function, source: &Source) -> Names {
        let mut names = Names::default();
        for operand in old.insts.iter().chain(&new.insts).flat_map(|inst| inst.operands.iter().chain(&inst.listed)) {
            if let Value::Virtual(it) = operand.value {
                let width = names.widths.entry(it.id).or_default();
                *width = (*width).max(it.first + it.units);
            }
        }
        for &line in new.insts.iter().filter_map(|inst| inst.memory.as_deref()).flat_map(|it| &it.lines) {
            names.inherited.insert(line, Parts::new(words::code(&source.line(line))).memory.trim().to_owned());
        }
        for inst in &old.insts {
            let line = source.line(inst.line);
            for word in line.split('%').skip(1).filter_map(|rest| rest.split([' ', '\t', ',']).next()) {
                let (name, _, class) = virtual_parts(word);
                match names.widths.contains_key(&virtual_id(name)) {
                    true => {
                        let (_, known) =
                            names.declared.entry(virtual_id(name)).or_insert_with(|| (name.to_owned(), None));
                        *known = known.take().or(class.map(str::to_owned));
                    }
                    false => names.has_old_sigil |= Reg::from_mir(name).is_some(),
                }
            }
        }
        names
    }

    fn value(&self, inst: &Inst, operand: &Operand, rules: &Rules) -> Result<String> {
        let takes_parts = matches!(inst.opcode.role, Role::RegSequence | Role::InsertSubreg);
        Ok(match operand.value {
            _ if operand.indexed => return Err(unprintable(inst, "M0 picks one of its registers")),
            Value::Reg(reg) => {
                // The reader narrows the register of a 16-bit access, which MIR names in full.
                let is_whole = reg.bits() == 16 && !inst.opcode.name.contains("_t16");
                let name = if is_whole { reg.aligned(1) } else { reg }.mir_name();
                format!("{}{name}", if self.has_old_sigil { '%' } else { '$' })
            }
            Value::Virtual(it) => {
                let is_whole = it.first == 0 && self.widths.get(&it.id).is_none_or(|&width| width == it.units);
                let part = if is_whole { String::new() } else { format!(".{}", sub_register(it.first, it.units)) };
                let whole = Virtual { units: self.widths.get(&it.id).copied().unwrap_or(it.units), ..it };
                match self.declared.get(&it.id) {
                    Some((name, Some(class))) if operand.written => format!("%{name}{part}:{class}"),
                    Some((name, _)) => format!("%{name}{part}"),
                    None if operand.written => format!("%{}{part}:{}", it.id, class(whole, rules)),
                    None => format!("%{}{part}", it.id),
                }
            }
            Value::Imm(part) if takes_parts => format!("%subreg.{}", sub_register((part >> 8) as u8, part as u8)),
            Value::Imm(value) => value.to_string(),
            Value::Block(number) => format!("%bb.{number}"),
            Value::Symbol(_) => return Err(unprintable(inst, "the text of one of its operands is not kept")),
        })
    }

    fn operand(&self, inst: &Inst, operand: &Operand, rules: &Rules) -> Result<String> {
        let is_early = operand.written && operand.field != Field::Implicit && inst.opcode.name.ends_with("_ec");
        let flags = [
            (operand.field == Field::Implicit, if operand.written { "implicit-def " } else { "implicit " }),
            (operand.undef || !operand.written && operand.value == Value::Reg(Reg::NULL), "undef "),
            (is_early, "early-clobber "),
        ];
        let flags: String = flags.into_iter().filter_map(|(holds, flag)| holds.then_some(flag)).collect();
        Ok(flags + &self.value(inst, operand, rules)?)
    }

    /// The opcode's full name, and all operands in MIR's order.
    fn spelled_out(inst: &Inst, rules: &Rules) -> Result<(String, Vec<Operand>)> {
        let (opcode, slots) = (inst.opcode, &inst.opcode.slots);
        let mut name = opcode.name.to_owned();
        let mut operands: Vec<Operand> = Vec::new();
        if let Some([first, second]) = halves(inst) {
            if [&first, &second].iter().any(|half| half.opcode.name.ends_with("_e64")) {
                return Err(unprintable(inst, "it has the long dual encoding"));
            }
            let family = if rules.target.has("gfx1250-insts") { 1250 } else { rules.target.processor().major.into() };
            name = format!("V_DUAL_{}_X_{}_gfx{family}", &first.opcode.name[2..], &second.opcode.name[2..]);
            operands.extend(inst.operands.iter().filter(|it| it.field != Field::Implicit));
        } else {
            for (at, slot) in slots.iter().enumerate() {
                let operand = operand_in(inst, slots, at).copied().or_else(|| default(inst, slot));
                operands.push(operand.ok_or_else(|| unprintable(inst, "it lacks an operand"))?);
            }
            let others = slots.iter().filter(|slot| slot.field == Field::Other).count();
            operands.extend(inst.operands.iter().filter(|it| it.field == Field::Other).skip(others));
        }
        if rules.meaning(inst).is(Class::LiteralOffset) {
            name += "_ci";
        }
        // The tables leave the width of an image instruction's data out of its name.
        if name.starts_with("IMAGE_")
            && let Some(at) = crate::mir::image_widths(&name)
            && let Some(data) = operands.iter().find(|it| matches!(it.field, Field::Vdata | Field::Vdst))
        {
            let words = match data.value {
                Value::Virtual(it) => u16::from(it.units / 2),
                _ => data.reg().map_or(1, Reg::word_count),
            };
            name.insert_str(at, &format!("_V{words}"));
        }
        let is_undef = |own: &Operand| {
            let undefined = inst.operands.iter().filter(|it| it.undef && it.field == own.field);
            undefined.filter_map(Operand::reg).any(|reg| own.reg().is_some_and(|own| own.overlaps(reg)))
        };
        let own = opcode.implicit.iter().chain(inst.dual.iter().flat_map(|it| &it.implicit)).map(Operand::implicit);
        let own = own.map(|own| Operand { undef: !own.written && is_undef(&own), ..own });
        operands.extend(own.sorted_by_key(|it| !it.written).chain(inst.listed.iter().copied()));
        Ok((name, operands))
    }

    fn inst(&self, inst: &Inst, rules: &Rules) -> Result<String> {
        let (name, operands) = Names::spelled_out(inst, rules)?;
        let (results, sources): (Vec<_>, Vec<_>) =
            operands.iter().partition(|it| it.written && it.field != Field::Implicit);
        let list = |operands: Vec<&Operand>| -> Result<String> {
            operands.iter().map(|it| self.operand(inst, it, rules)).process_results(|mut it| it.join(", "))
        };
        let results = if results.is_empty() { String::new() } else { list(results)? + " = " };
        let memory = inst.memory.as_ref().filter(|_| inst.is(Trait::Loads) || inst.is(Trait::Stores));
        let memory = memory
            .map(|it| match it.lines.iter().map(|line| self.inherited.get(line)).collect::<Option<Vec<_>>>() {
                Some(parts) if !parts.is_empty() => parts.iter().join(", "),
                _ => memory_operands(inst, it),
            })
            .filter(|it| !it.is_empty());
        let text = format!("{results}{name} {}", list(sources)?);
        Ok(text.trim_end().to_owned() + &memory.map_or(String::new(), |it| format!(" :: {it}")))
    }

    /// A new instruction. One that copies a register to itself only borrows it, so it may hold no value.
    pub fn inserted(&self, inst: &Inst, later: &[Inst], rules: &Rules) -> Result<String> {
        let mut marked = inst.clone();
        for operand in marked.operands.iter_mut().filter(|it| !it.written && it.field != Field::Implicit) {
            if let Some(reg) = operand.reg().filter(|&reg| !inst.is(Trait::Loads) && inst.writes().any(|it| it == reg))
            {
                let uses = later.iter().flat_map(|next| next.operands.iter().sorted_by_key(|it| it.written));
                let next = uses.into_iter().find(|it| it.reg().is_some_and(|it| it.overlaps(reg)));
                operand.undef |= next.is_none_or(|it| it.written || it.undef);
            }
        }
        self.inst(&marked, rules)
    }

    /// The text `code` of `old`, changed to say `new`. Flags, memory operands and all else that stays keep their text.
    pub fn edited(&self, code: &str, old: &Inst, new: &Inst, rules: &Rules) -> Result<String> {
        let bare = code.trim_end_matches(['{', '}', ' ', '\t']);
        let parts = Parts::new(bare);
        let explicit =
            |inst: &Inst| inst.operands.iter().filter(|it| it.field != Field::Implicit).copied().collect_vec();
        let (before, after) = (explicit(old), explicit(new));
        let is_explicit =
            |word: &&str| !["implicit", "debug-", "mmra ", "pcsections "].iter().any(|it| word.starts_with(it));
        let mut words = split(parts.results, b',').chain(split(parts.operands, b',')).filter(is_explicit).collect_vec();
        let unread = old.opcode.slots.iter().position(|it| it.field == Field::Old && old.operand(Field::Old).is_none());
        if let Some(unread) = unread.filter(|&at| words.len() == before.len() + 1 && at < words.len()) {
            words.remove(unread);
        }
        let has_same_roles = before.iter().map(|it| it.field).eq(after.iter().map(|it| it.field));
        if (old.opcode, old.dual) != (new.opcode, None) || !has_same_roles || words.len() != before.len() {
            let keeps_memory = old.opcode == new.opcode && old.memory == new.memory && !parts.memory.is_empty();
            let mut new = new.clone();
            new.memory.take_if(|_| keeps_memory);
            let memory = if keeps_memory { format!(" :: {}", parts.memory) } else { String::new() };
            return Ok(self.inst(&new, rules)? + &memory + &code[bare.len()..]);
        }
        let mut text = code.to_owned();
        for (word, old, operand) in izip!(&words, &before, &after).rev().filter(|(_, old, new)| old.value != new.value)
        {
            let start = offset_in(code, word);
            let stays = old.reg().is_some() && operand.reg().is_some()
                || matches!((old.value, operand.value), (Value::Virtual(_), Value::Virtual(_)));
            let flags = word.split(' ').filter(|flag| stays && ["undef", "early-clobber", "def"].contains(flag));
            let value = self.value(new, operand, rules)?;
            let undef = (operand.undef && !old.undef).then_some("undef");
            text.replace_range(start..start + word.len(), &flags.chain(undef).chain([value.as_str()]).join(" "));
        }
        Ok(text)
    }
}
