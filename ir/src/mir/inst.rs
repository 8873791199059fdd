//! Reads one instruction of MIR, and fits its operands to its opcode, whichever release wrote them.

use super::ir::Module;
use super::words::{Parts, split, virtual_id, virtual_parts};
use super::{memory, names};
use crate::error::quote;
use crate::spec::{CounterId, Counts};
use crate::{Class, Field, Inst, Mark, Opcode, Operand, Reg, Role, Rules, Slot, SlotKind, Trait, Value, Virtual};
use itertools::Itertools;
use rustc_hash::FxHashMap;

/// What the instructions of one function are read with.
pub(super) struct Context<'c, 't> {
    pub module: &'c Module<'t>,
    pub rules: &'c Rules,
    /// The class of each virtual register.
    pub classes: FxHashMap<&'t str, names::RegisterClass>,
}

impl Context<'_, '_> {
    fn register(&self, word: &str) -> Result<Option<Value>, String> {
        let (name, part, _) = virtual_parts(&word[1..]);
        if name == "noreg" {
            return Ok(Some(Value::Reg(Reg::NULL)));
        }
        if let Some(reg) = Reg::from_mir(name).filter(|_| word.starts_with('$') || !self.classes.contains_key(name)) {
            return Ok(Some(Value::Reg(reg)));
        }
        let sub_register =
            |part: &str| names::sub_register(part).ok_or_else(|| format!("unknown sub-register {}", quote(part)));
        match (word.starts_with('%'), name, part) {
            (false, ..) => Err(format!("unknown register {}", quote(word))),
            (_, "bb", Some(block)) => {
                let number = block.split('.').next().and_then(|number| number.parse().ok());
                Ok(Some(Value::Block(number.ok_or_else(|| format!("{} names no block", quote(word)))?)))
            }
            (_, "subreg", Some(part)) => {
                sub_register(part).map(|(first, units)| Some(Value::Imm(i64::from(first) << 8 | i64::from(units))))
            }
            (_, "stack" | "fixed-stack" | "const" | "jump-table" | "ir" | "ir-block", Some(_)) => Ok(None),
            _ => {
                let unknown = || format!("the class of {} is not known", quote(word));
                let &names::RegisterClass { units: all, is_vector: vector } =
                    self.classes.get(name).ok_or_else(unknown)?;
                let (first, units) = part.map_or(Ok((0, all)), sub_register)?;
                Ok(Some(Value::Virtual(Virtual { id: virtual_id(name), first, units, vector })))
            }
        }
    }

    /// An operand, with the role `Implicit` if it is marked so and `Other` if not.
    pub fn operand(&self, text: &str) -> Result<Operand, String> {
        let mut operand = Operand::new(Field::Other, Value::Imm(0));
        let mut rest = text.split("/*").next().unwrap_or(text).trim_end();
        while let Some((flag, after)) = rest.split_once([' ', '\t']) {
            match flag {
                "implicit" => operand.field = Field::Implicit,
                "implicit-def" => (operand.field, operand.written) = (Field::Implicit, true),
                "def" => operand.written = true,
                "undef" => operand.undef = true,
                "dead" | "killed" | "internal" | "early-clobber" | "debug-use" | "renamable" => {}
                _ => break,
            }
            rest = after.trim_start();
        }
        let (first, more) = rest.split_once([' ', '\t']).unwrap_or((rest, ""));
        let register = match first.as_bytes() {
            [b'$' | b'%', next, ..] if *next != b'"' => self.register(first)?,
            b"_" => Some(Value::Reg(Reg::NULL)),
            _ => None,
        };
        // A register inside other text must not pass for a symbol, or its use would go unseen.
        if hides_register(if register.is_some() { more } else { rest }) {
            return Err(format!("{} is neither a register nor a constant", quote(text)));
        }
        let number = || rest.parse().ok().or_else(|| crate::asm::number::integer(rest)).map(Value::Imm);
        operand.value = register.or_else(number).unwrap_or_else(|| Value::symbol(rest));
        Ok(operand)
    }

    pub fn inst(&self, parts: &Parts, line: u32) -> Result<Inst, String> {
        let result = |text| match self.operand(text)? {
            operand if is_register(&operand) => Ok(Operand { written: true, ..operand }),
            _ => Err(format!("the result {} is no register", quote(text))),
        };
        let mut results: Vec<Operand> = split(parts.results, b',').map(result).collect::<Result<_, _>>()?;
        let (mut sources, mut implicit, mut mmra) = (Vec::new(), Vec::new(), "");
        for text in split(parts.operands, b',') {
            match text.split_once(' ') {
                Some(("mmra", node)) => mmra = node,
                Some(("debug-location" | "debug-instr-number" | "pcsections", _)) => {}
                Some(("pre-instr-symbol" | "post-instr-symbol", _)) => {}
                _ => match self.operand(text)? {
                    operand if operand.field == Field::Implicit => implicit.push(operand),
                    operand => sources.push(operand),
                },
            }
        }
        let mut inst = match names::dual(parts.name) {
            Some(halves) => dual(halves, parts.name.contains("_e96"), &results, &sources)?.on_line(line),
            None if names::ASYNC_MARKS.contains(&parts.name) => {
                let mut mark = Inst::new(Opcode::known("WAVE_BARRIER"), line);
                let values = [Value::symbol(parts.name)].into_iter().chain(sources.iter().map(|it| it.value));
                mark.operands.extend(values.map(|it| Operand::new(Field::Other, it)));
                mark.mark(Mark::Borrowed);
                mark
            }
            None => {
                let opcode = names::opcode(parts.name, results.len())
                    .ok_or_else(|| format!("unknown opcode {}", quote(parts.name)))?;
                // Before LLVM 15, a load into LDS named a register that it did not write.
                if opcode.name.contains("_LDS") && opcode.is(Trait::Mubuf) {
                    results.clear();
                }
                results.extend(sources);
                fit(opcode, &results, line)?
            }
        };
        if !parts.name.ends_with("_ci") && self.rules.meaning(&inst).is(Class::LiteralOffset) {
            return Err(format!("the offset does not fit into {}", quote(parts.name)));
        }
        if inst.plays(Role::DelayAlu)
            && let Some(delay) = crate::Delay::parse(parts.operands)
        {
            inst.set_imm(Field::Simm16, delay.encode());
        }
        if inst.opcode.has(Field::Simm16)
            && matches!(inst.operand(Field::Simm16), Some(Operand { value: Value::Symbol(_), .. }))
            && !inst.plays(Role::DelayAlu)
            && inst.is(Trait::SideEffects)
        {
            let word = split(parts.operands, b',').find(|word| word.starts_with('.')).unwrap_or(parts.operands);
            let value =
                self.symbolic_wait(&inst, word).ok_or_else(|| format!("the value of {} is not known", quote(word)))?;
            inst.set_imm(Field::Simm16, value);
        }
        // MIR prints the upper half of these unsigned offsets as negative numbers.
        if let Some(offset) = inst.imm(Field::Offset).filter(|_| inst.is(Trait::Ds)) {
            inst.set_imm(Field::Offset, offset & 0xffff);
        }
        // The tables do not name the constants that hold a WMMA's hints of reuse, so any that is set may be one.
        let is_set = |it: &Operand| it.field == Field::Other && matches!(it.value, Value::Imm(-1 | 1));
        let is_wmma = inst.is(Trait::XdlUnit) && !inst.is(Trait::Mai);
        inst.mark_if(Mark::HasStrangeModifier, is_wmma && inst.operands.iter().any(is_set));
        inst.liberties = liberties(parts.flags);
        add_implicit(&mut inst, implicit);
        let memory = match inst.operands.iter().map(|it| it.value).next_tuple() {
            Some((Value::Imm(ordering), Value::Imm(scope))) if inst.plays(Role::AtomicFence) => {
                let fence = memory::fence(ordering, scope, mmra, self.module);
                Some(fence.ok_or("this fence has an unknown ordering or scope")?)
            }
            _ => memory::operands(parts.memory, self.module)?,
        };
        inst.memory = memory.map(Box::new);
        Ok(inst)
    }

    /// The immediate of a wait such as `.Vmcnt_0_Lgkmcnt_1`, as releases after 22 print it.
    fn symbolic_wait(&self, inst: &Inst, word: &str) -> Option<i64> {
        let form = self.rules.waits.iter().find(|form| form.opcode.stem == inst.opcode.stem)?;
        let words: Vec<&str> = word.strip_prefix('.')?.split('_').collect();
        let counter = |name: &str| {
            let is_named = |id: &CounterId| self.rules.counters[*id].name.replace('_', "").eq_ignore_ascii_case(name);
            form.counts.iter().map(|&(counter, _)| counter).find(is_named)
        };
        let count = |pair: &[&str]| Some((counter(pair[0])?, pair.get(1)?.parse().ok()?));
        let counts: Counts =
            if words == ["AllOff"] { Counts::new() } else { words.chunks(2).map(count).collect::<Option<_>>()? };
        Some(form.encode(&counts))
    }
}

/// One bit for each flag that allows later passes something. All that are not known share the last.
fn liberties(flags: &str) -> u16 {
    #[rustfmt::skip]
    const KNOWN: [&str; 15] = [
        "nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc", "nuw", "nsw", "exact", "nofpexcept", "disjoint",
        "nneg", "inbounds", "noconvergent",
    ];
    const NOTES: [&str; 4] = ["frame-setup", "frame-destroy", "nomerge", "unpredictable"];
    let bit = |flag: &str| 1 << KNOWN.iter().position(|it| *it == flag).unwrap_or(KNOWN.len());
    flags.split_whitespace().filter(|it| !NOTES.contains(it)).fold(0, |bits, flag| bits | bit(flag))
}

/// Whether text that is not read as a register names one, or leaves a string open that could hide one.
fn hides_register(text: &str) -> bool {
    let is_mask = text.starts_with("CustomRegMask(") || text.starts_with("liveout(");
    let mut words = text.split('"').step_by(2).flat_map(|part| part.split([' ', '\t', ',', '(', ')', '$']));
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit());
    let is_register = |word: &str| Reg::from_mir(word.trim_start_matches('%')).is_some();
    !is_plain && !is_mask && (text.matches('"').count() % 2 == 1 || words.any(is_register))
}

fn is_register(operand: &Operand) -> bool {
    matches!(operand.value, Value::Reg(_) | Value::Virtual(_))
}

fn is_modifiers(slot: &Slot) -> bool {
    Field::SOURCES.iter().any(|&(_, modifiers)| modifiers == slot.field)
}

/// Gives explicit operands their roles. Older releases have more constants, or fewer; no register is ever lost.
fn fit(opcode: &'static Opcode, operands: &[Operand], line: u32) -> Result<Inst, String> {
    let mut inst = Inst::new(opcode, line);
    let lacks_modifiers = operands.len() <= opcode.slots.iter().filter(|slot| !is_modifiers(slot)).count();
    let mut rest = operands;
    for slot in opcode.slots.iter().filter(|slot| !(lacks_modifiers && is_modifiers(slot))) {
        let Some(operand) = rest.first() else {
            let is_optional = slot.kind == SlotKind::Immediate || slot.tied.is_some() || slot.field == Field::Swz;
            if is_optional || opcode.is(Trait::Pseudo) {
                continue;
            }
            return Err(format!("{} lacks operands", opcode.name));
        };
        let fits = match slot.kind {
            SlotKind::Result => operand.written,
            SlotKind::Immediate => !is_register(operand),
            SlotKind::Register | SlotKind::Source => !operand.written && (slot.tied.is_none() || is_register(operand)),
        };
        if !fits && slot.kind == SlotKind::Result && !opcode.is(Trait::Pseudo) {
            return Err(format!("{} lacks a result", opcode.name));
        }
        if !fits {
            continue;
        }
        rest = &rest[1..];
        if !(slot.field == Field::Old && opcode.is(Trait::TiedUnread) && operand.reg().is_some()) {
            inst.operands.push(Operand { field: slot.field, tied: slot.tied.is_some(), ..*operand });
        }
        if slot.field == Field::Cpol {
            rest = fold_cache_bits(&mut inst, rest);
        }
    }
    if opcode.is(Trait::Exp) {
        drop_idle_sources(&mut inst);
    }
    inst.operands.extend(rest.iter().copied());
    Ok(inst)
}

/// An export names a register even for a source that is switched off. Its last two constants say whether it is
/// compressed, so that a source feeds two channels, and which channels are on.
fn drop_idle_sources(inst: &mut Inst) {
    let [.., compressed, channels] = inst.operands[..] else { return };
    let Value::Imm(channels) = channels.value else { return };
    let width = if compressed.value == Value::Imm(0) { 1 } else { 2 };
    let sources = inst.operands.iter_mut().filter(|it| is_register(it));
    for (at, source) in sources.enumerate().take(4) {
        if source.undef && channels >> (width * at) & ((1 << width) - 1) == 0 {
            source.value = Value::Reg(Reg::NULL);
        }
    }
}

/// Until LLVM 13, `slc` and `dlc` followed `glc` as operands of their own. Returns the operands after them.
fn fold_cache_bits<'o>(inst: &mut Inst, rest: &'o [Operand]) -> &'o [Operand] {
    let constants = rest.iter().take_while(|operand| !is_register(operand)).count();
    let bits: &[i64] = match constants {
        1.. if inst.is(Trait::Flat) => &[2, 4],
        1.. if inst.is(Trait::Smem) => &[4],
        3.. if inst.is(Trait::Mubuf) => &[2, 0, 4],
        _ => &[],
    };
    let set = bits.iter().zip(&rest[..constants]).filter(|(_, flag)| flag.value != Value::Imm(0));
    inst.set_imm(Field::Cpol, set.fold(inst.imm(Field::Cpol).unwrap_or(0), |all, (bit, _)| all | bit));
    &rest[constants.min(bits.len())..]
}

/// A dual instruction lists both results, and then the sources of each half, without the results' modifiers.
fn dual(halves: [&'static Opcode; 2], is_long: bool, results: &[Operand], sources: &[Operand]) -> Result<Inst, String> {
    let malformed = || "the operands do not fit this dual instruction".to_owned();
    let mut rest = sources.iter().copied().peekable();
    let mut half = |at: usize| {
        let (opcode, result) = (halves[at], *results.get(at).ok_or_else(malformed)?);
        let mut inst = Inst::new(opcode, 0);
        inst.operands.push(Operand { field: Field::Vdst, ..result });
        let is_bit_op = opcode.has(Field::Bitop3);
        let has_modifiers = is_long && (opcode.implies(Reg::MODE, false) || opcode.stem.contains("CNDMASK"));
        for slot in opcode.slots.iter().filter(|slot| matches!(slot.kind, SlotKind::Register | SlotKind::Source)) {
            if is_bit_op && slot.field == Field::Src2 {
                inst.operands.extend(rest.next().map(|table| Operand { field: Field::Bitop3, ..table }));
                continue;
            }
            let is_mask = opcode.stem.contains("CNDMASK") && slot.field == Field::Src2;
            if has_modifiers && slot.tied.is_none() && !is_mask {
                let field = slot.field.modifiers().unwrap_or(Field::Other);
                inst.operands.extend(rest.next().map(|modifiers| Operand { field, ..modifiers }));
            }
            let operand = rest.next().ok_or_else(malformed)?;
            inst.operands.push(Operand { field: slot.field, tied: slot.tied.is_some(), ..operand });
        }
        if is_long && opcode.name == "V_CNDMASK_B32_e32" {
            inst.opcode = Opcode::known("V_CNDMASK_B32_e64");
            inst.operands.extend(rest.next().map(|mask| Operand { field: Field::Src2, ..mask }));
        }
        Ok::<Inst, String>(inst)
    };
    let (mut inst, mut second) = (half(0)?, half(1)?);
    if results.len() > 2 {
        return Err(malformed());
    }
    second.operands.extend(rest);
    second.operands.extend(second.opcode.implicit.iter().map(Operand::implicit));
    inst.join(second);
    Ok(inst)
}

/// Adds the opcode's own implicit operands. Of those that MIR lists, the others are kept apart.
fn add_implicit(inst: &mut Inst, mut listed: Vec<Operand>) {
    for own in &inst.opcode.implicit {
        let is_same = |it: &Operand| it.written == own.written && it.reg().is_some_and(|reg| own.reg.contains(reg));
        let stated = listed.iter().position(is_same).map(|at| listed.remove(at));
        let is_narrowed = stated.is_some_and(|it| it.value != Value::Reg(Reg::VCC));
        inst.mark_if(Mark::NarrowMask, own.reg == Reg::VCC && is_narrowed);
        inst.operands.push(Operand { undef: stated.is_some_and(|it| it.undef), ..Operand::implicit(own) });
    }
    inst.listed = listed.into();
}
