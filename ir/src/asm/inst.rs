//! Reads one instruction: finds the form of its mnemonic that its operands fit, and gives each operand its role.

use super::immediate;
use super::lex::{split_name, words};
use super::number::{Symbols, substituted, value_of};
use super::operand::{Written, names_register, operand, plain};
use super::widths::{self, Fit};
use crate::error::quote;
use crate::opcode::{Form, Mnemonic, Part, keyword};
use crate::spec::Modifier;
use crate::{Class, Field, Inst, Mark, Opcode, Operand, Reg, Role, Rules, SlotKind, Trait, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::borrow::Cow;

/// The encodings that the assembler tries for a mnemonic that names none.
const SUFFIXES: [&str; 6] = ["", "_e32", "_e64", "_dpp", "_e64_dpp", "_sdwa"];
/// The starts of mnemonics that the assembler also takes without this end.
const SHORTENED: [(&str, &str); 2] = [("v_accvgpr_", "_b32"), ("v_mfma_", "_1k")];
/// What the value of `dim` may start with.
const DIM_PREFIX: &str = "sq_rsrc_img_";
const SOURCE_MODIFIERS: [Field; 3] = [Field::Src0Modifiers, Field::Src1Modifiers, Field::Src2Modifiers];
const SDWA_FIELDS: [Field; 4] = [Field::DstSel, Field::DstUnused, Field::Src0Sel, Field::Src1Sel];
const SOURCES: [Field; 4] = [Field::Src0, Field::Src1, Field::Src2, Field::Src3];
/// The bits of a source's modifiers that select its high half, and that of the result.
const HIGH_SOURCE: i64 = 4;
const HIGH_RESULT: i64 = 8;

/// An instruction, and the text of its last operand that only the linker can give a value.
pub(crate) type Parsed<'t> = (Inst, Option<&'t str>);

/// Reads instructions for one processor.
pub(crate) struct Parser<'r> {
    rules: &'r Rules,
    forms: FxHashMap<String, Result<Vec<&'static Form>, String>>,
}

/// What follows a mnemonic.
#[derive(Default)]
struct Arguments<'t> {
    operands: SmallVec<[Written<'t>; 5]>,
    fields: SmallVec<[Operand; 4]>,
    keywords: u8,
    /// The bits of `op_sel`, if any are written.
    op_sel: Option<u8>,
    /// Whether a modifier ties the instruction to its neighbours.
    pins: bool,
}

impl Arguments<'_> {
    /// Cuts the vector address of a global load or store with a scalar base to one register. Says whether it was a pair.
    fn narrow_offset(&mut self, opcode: &Opcode) -> bool {
        let has_base =
            matches!(self.operands[..], [_, _, Written { value: Value::Reg(base), .. }] if Reg::SGPRS.contains(base));
        let offset = self.operands.get_mut(usize::from(!opcode.is(Trait::Stores))).filter(|_| has_base);
        let Some(Written { value: Value::Reg(reg), .. }) = offset else { return false };
        let is_pair = reg.word_count() == 2;
        *reg = Reg::words(reg.first_word(), 1);
        is_pair
    }

    fn has(&self, field: Field) -> bool {
        self.fields.iter().any(|it| it.field == field)
    }

    /// Moves each bit of `op_sel` into the modifiers of its source, as MIR has them. The bit beyond the sources is the
    /// result's, and the assembler ignores any more. Of two bits that select a byte of the result, the first stands where
    /// a third source's would.
    fn spread_op_sel(&mut self, opcode: &Opcode) {
        let sources =
            (0..3).rfind(|&at| opcode.has(SOURCES[at]) || opcode.has(SOURCE_MODIFIERS[at])).map_or(0, |at| at + 1);
        let bits = self.op_sel.unwrap_or(0);
        (0..sources).filter(|at| bits >> at & 1 == 1).for_each(|at| self.add_bits(SOURCE_MODIFIERS[at], HIGH_SOURCE));
        if bits >> sources & 1 == 1 {
            self.add_bits(Field::Src0Modifiers, HIGH_RESULT);
        }
    }

    fn add_bits(&mut self, field: Field, bits: i64) {
        match self.fields.iter_mut().find(|it| it.field == field && field != Field::Other) {
            Some(Operand { value: Value::Imm(old), .. }) => *old |= bits,
            _ => self.fields.push(Operand::new(field, Value::Imm(bits))),
        }
    }
}

fn lower(word: &str) -> Cow<'_, str> {
    if word.bytes().any(|byte| byte.is_ascii_uppercase()) { word.to_ascii_lowercase().into() } else { word.into() }
}

/// A modifier's value, or its list of values, in one spelling and free of the file's symbols.
fn worked_out(value: &str, symbols: &Symbols) -> String {
    let one = |text: &str| match value_of(text, symbols) {
        Some(number) => number.to_string(),
        None => lower(&substituted(text, symbols)).replace([' ', '\t'], "").replace(DIM_PREFIX, ""),
    };
    match value.strip_prefix('[').and_then(|list| list.strip_suffix(']')) {
        Some(list) => format!("[{}]", itertools::join(list.split(',').map(one), ",")),
        None => one(value),
    }
}

impl<'r> Parser<'r> {
    pub fn new(rules: &'r Rules) -> Self {
        Parser { rules, forms: FxHashMap::default() }
    }

    pub fn parse<'t>(&mut self, text: &'t str, symbols: &Symbols) -> Result<Parsed<'t>, String> {
        let (name, rest) = split_name(text);
        let name = lower(name);
        if let Some(model) = self.rules.target.processor().model_of(&name) {
            let (mut inst, symbol) = self.single(model, rest, symbols)?;
            inst.operands.push(Operand::new(Field::Other, Value::symbol(&name)));
            inst.mark_if(Mark::Borrowed, true);
            return Ok((inst, symbol));
        }
        if !name.starts_with("v_dual_") {
            let parsed = self.single(&name, rest, symbols);
            return parsed.map_err(|cause| if name.is_empty() { unknown(text) } else { cause });
        }
        let (first, second) = text.split_once("::").ok_or("a dual instruction needs two halves, parted by `::`")?;
        let (mut inst, second) = (self.half(first, symbols)?, self.half(second.trim_start(), symbols)?);
        inst.join(second);
        Ok((inst, None))
    }

    fn half(&mut self, text: &str, symbols: &Symbols) -> Result<Inst, String> {
        let (name, rest) = split_name(text);
        let single =
            lower(name).strip_prefix("v_dual_").map(|name| format!("v_{name}")).ok_or_else(|| unknown(name))?;
        // Two halves have no instruction of their own, and are read as their nearest kin.
        let (single, rest) = match single.as_str() {
            "v_bitop2_b32" => {
                let (operands, table) = rest.split_at(lower(rest).find("bitop3").unwrap_or(rest.len()));
                ("v_bitop3_b32", format!("{operands}, 0 {table}").into())
            }
            "v_dot2acc_f32_bf16" => ("v_dot2acc_f32_f16", format!("{rest} high").into()),
            other => (other, Cow::from(rest)),
        };
        self.single(single, &rest, symbols).map(|(inst, _)| inst)
    }

    fn forms_of(&self, name: &str) -> Result<Vec<&'static Form>, String> {
        let processor = self.rules.target.processor();
        let bare = ["_e32", "_e64", "_dpp"].iter().find_map(|suffix| name.strip_suffix(suffix));
        let mut known: Vec<_> = SUFFIXES.iter().filter_map(|it| Mnemonic::named(&format!("{name}{it}"))).collect();
        known.extend(bare.and_then(Mnemonic::named));
        if known.is_empty() {
            known = aliased(name);
        }
        let mut forms = Vec::new();
        // gfx12 has this one only as half of a dual instruction.
        let is_half = name == "v_dot2acc_f32_f16" && self.rules.target.has("vopd");
        for mnemonic in known.iter().filter(|it| is_half || processor.takes(it)) {
            // An old name that the assembler still takes has only the forms of the versions that printed it.
            let is_current = |form: &&Form| form.majors >> processor.major & 1 == 1;
            forms.extend(mnemonic.forms.iter().filter(is_current));
            forms.extend(mnemonic.forms.iter().filter(|form| !is_current(form)));
        }
        match (known.is_empty(), forms.is_empty()) {
            (true, _) => Err(unknown(name)),
            (_, true) if processor.is_defined() => {
                Err(format!("nothing is known of {} on {}", quote(name), processor.name))
            }
            (_, true) => Err(format!("{} has no instruction {}", processor.name, quote(name))),
            _ => Ok(forms),
        }
    }

    fn single<'t>(&mut self, name: &str, rest: &'t str, symbols: &Symbols) -> Result<Parsed<'t>, String> {
        if !self.forms.contains_key(name) {
            self.forms.insert(name.to_owned(), self.forms_of(name));
        }
        let forms = self.forms[name].as_ref().map_err(Clone::clone)?;
        let opcode = forms[0].opcode;
        let mut arguments = self.arguments(opcode, rest.trim_ascii(), symbols)?;
        if opcode.is(Trait::Exp) {
            return self.export(&arguments).map(|inst| (inst, None));
        }
        if opcode.role == Role::EndProgram {
            arguments.operands.retain(|it| !matches!(it.value, Value::Imm(_)));
        }
        let mut chosen = choose(forms, &arguments, name);
        // Before LLVM 15, a load into LDS named a register that it did not write.
        if chosen.is_none() && arguments.keywords & keyword("lds") != 0 && !arguments.operands.is_empty() {
            arguments.operands.remove(0);
            chosen = choose(forms, &arguments, name);
        }
        // Before LLVM 12, the offset from a scalar base was written as a pair, of which only the first register is read.
        if chosen.is_none()
            && name.starts_with("global_")
            && self.rules.target.processor().major <= 10
            && arguments.narrow_offset(opcode)
        {
            chosen = choose(forms, &arguments, name);
        }
        let (form, fit) =
            chosen.ok_or_else(|| format!("these operands, or their widths, fit no form of {}", quote(name)))?;
        let symbol = arguments.operands.iter().rev().find(|it| matches!(it.value, Value::Symbol(_)) && !it.is_off());
        let symbol = symbol.map(|it| it.text);
        arguments.operands.iter_mut().for_each(|it| it.keep_literal(form.opcode));
        let mut inst = self.build(form, &fit, arguments)?.with_encodable_constant()?;
        if let Some(shortest) = widths::shortest_address(form) {
            widths::check_image(&inst, shortest, self.rules)?;
            inst.mark_if(Mark::ShortestAddress, widths::address_words(&inst) == shortest);
        }
        let takes_any = inst.jumps() || ["S_DELAY_ALU", "S_VERSION"].contains(&opcode.name);
        match symbol.filter(|_| !takes_any && inst.opcode.has(Field::Simm16) && inst.imm(Field::Simm16).is_none()) {
            Some(text) => Err(unknown_value(text)),
            None => Ok((inst, symbol)),
        }
    }

    /// Reads what follows a mnemonic, one of whose forms has `opcode`.
    fn arguments<'t>(&self, opcode: &Opcode, text: &'t str, symbols: &Symbols) -> Result<Arguments<'t>, String> {
        let mut arguments = Arguments::default();
        if opcode.is(Trait::Sopp) && opcode.stem.starts_with("S_WAIT") && text.contains('(') {
            let form = self.rules.waits.iter().find(|form| form.opcode == opcode);
            let value = match (immediate::named_value(text, self.rules, symbols), form) {
                (Some(value), _) => value,
                (None, Some(form)) => immediate::wait(text, form, self.rules, symbols)?,
                // gfx12 still takes `s_waitcnt` with the old counters, but gives its operand no meaning.
                (None, None) if opcode.name == "S_WAITCNT" && !names_register(text, symbols) => 0,
                (None, None) => return Err(unknown_value(text)),
            };
            arguments.operands.push(Written::new(text, Value::Imm(value)));
        } else if opcode.role == Role::DelayAlu && !names_register(text, symbols) {
            let bits = crate::Delay::parse(text).map(crate::Delay::encode);
            let bits = bits.or_else(|| immediate::named_value(text, self.rules, symbols));
            let value = bits.map_or(Value::symbol(&substituted(text, symbols)), Value::Imm);
            arguments.operands.push(Written::new(text, value));
        } else {
            for word in words(text) {
                // `a16` is a register, but for a modifier that follows the operands of an image instruction.
                let is_modifier = || opcode.stem.starts_with("IMAGE") && arguments.operands.len() > 1;
                let is_register = || word.eq_ignore_ascii_case("a16") && !is_modifier();
                // A label may have the name of a modifier, as `done` has.
                let may_be_label = opcode.is(Trait::Branch) || opcode.is(Trait::Call);
                match plain(word) {
                    Some(written) => arguments.operands.push(written),
                    None if is_register() || may_be_label => arguments.operands.push(operand(word, symbols)?),
                    None => self.argument(word, &mut arguments, symbols)?,
                }
            }
        }
        Ok(arguments)
    }

    fn argument<'t>(&self, word: &'t str, arguments: &mut Arguments<'t>, symbols: &Symbols) -> Result<(), String> {
        let (name, rest) = split_name(word);
        let value = rest.trim_start().strip_prefix(':').map(str::trim);
        let is_plain_operand = matches!(name.as_bytes(), [] | [b'0'..=b'9', ..] | [b'v' | b's', b'0'..=b'9', ..]);
        if value.is_some() || rest.is_empty() && !is_plain_operand && !symbols.contains_key(name) {
            if value.is_some_and(|value| names_register(value, symbols)) {
                return Err(format!("{} gives a modifier a register", quote(word)));
            }
            let name = lower(name);
            let (bit, modifier) = (keyword(&name), self.rules.modifiers.get(&*name));
            arguments.keywords |= bit;
            arguments.pins |= modifier.is_some_and(|it| it.pins);
            let number = |text: &str| immediate::named_value(text, self.rules, symbols);
            match (modifier, value) {
                (Some(Modifier { field: Field::OpSel, .. }), Some(list)) => {
                    let bit = |word: &&str| number(word).filter(|bit| bit >> 1 == 0);
                    let bits: Option<Vec<i64>> = words(list.trim_matches(['[', ']'])).iter().map(bit).collect();
                    let malformed = || format!("{} is no list of bits", quote(word));
                    let bits = bits.filter(|bits| bits.len() <= 4).ok_or_else(malformed)?;
                    arguments.op_sel = bits.iter().rev().map(|&bit| bit as u8).reduce(|all, bit| all << 1 | bit);
                }
                (Some(&Modifier { field: field @ (Field::Other | Field::DppCtrl | Field::Format), .. }), _) => {
                    let text = value.map_or(name.to_string(), |value| format!("{name}:{}", worked_out(value, symbols)));
                    arguments.fields.push(Operand::new(field, Value::symbol(&text)))
                }
                (Some(&Modifier { field, bits: Some(bits), .. }), None) => arguments.add_bits(field, bits),
                (Some(&Modifier { field, shift, .. }), Some(text)) => {
                    let is_choice = field == Field::Cpol || SDWA_FIELDS.contains(&field);
                    match if is_choice { immediate::chosen_value(text, self.rules, symbols) } else { number(text) } {
                        Some(value) => arguments.add_bits(field, value << shift),
                        None if field == Field::Offset => {
                            arguments.fields.push(Operand::new(field, Value::symbol(&substituted(text, symbols))))
                        }
                        None => return Err(unknown_value(word)),
                    }
                }
                (None, Some(_)) => return Err(format!("unknown modifier {}", quote(word))),
                _ if bit != 0 => {}
                _ => arguments.operands.push(operand(word, symbols)?),
            }
            return Ok(());
        }
        arguments.operands.push(match word.ends_with(')').then(|| immediate::packed(word, self.rules, symbols)) {
            Some(Some(value)) => Written::new(word, Value::Imm(value)),
            _ => operand(word, symbols)?,
        });
        Ok(())
    }

    fn export(&self, arguments: &Arguments) -> Result<Inst, String> {
        let said = |word| arguments.fields.iter().any(|it| it.value == Value::symbol(word));
        let names = [["EXP", "EXP_DONE"], ["EXP_ROW", "EXP_ROW_DONE"]];
        let mut inst = Inst::new(Opcode::known(names[usize::from(said("row_en"))][usize::from(said("done"))]), 0);
        let [target, sources @ ..] = &arguments.operands[..] else { return Err("this export has no target".into()) };
        let number = immediate::export_target(target.text, self.rules);
        inst.set_imm(Field::Tgt, number.ok_or_else(|| format!("unknown export target {}", quote(target.text)))?);
        if sources.len() != 4 || !sources.iter().all(|it| it.is_off() || it.is_register()) {
            return Err("an export takes four sources, each a register or `off`".into());
        }
        let used = SOURCES.iter().zip(sources).filter(|(_, source)| source.is_register());
        inst.operands.extend(used.map(|(&field, source)| Operand::new(field, source.value)));
        inst.operands.extend(arguments.fields.iter().copied());
        inst.operands.extend(inst.opcode.implicit.iter().map(Operand::implicit));
        Ok(inst)
    }

    fn build(&self, form: &Form, fit: &Fit, mut arguments: Arguments) -> Result<Inst, String> {
        let (opcode, operands) = (form.opcode, std::mem::take(&mut arguments.operands));
        let mut inst = Inst::new(opcode, 0);
        let mut values: SmallVec<[Option<Value>; 16]> = SmallVec::from_elem(None, opcode.slots.len());
        let mut listed: SmallVec<[Operand; 4]> = SmallVec::new();
        let mut masks: SmallVec<[Field; 2]> = SmallVec::new();
        let show_lanes =
            |inst: &mut Inst, lanes| inst.mark(if lanes == 64 { Mark::WideMask } else { Mark::NarrowMask });
        fit.wave_size.into_iter().for_each(|lanes| show_lanes(&mut inst, lanes));
        for (place, (part, written)) in parts(form, operands.len()).zip(&operands).enumerate() {
            match part {
                Part::Slot(at) => {
                    let field = opcode.slots[at].field;
                    if let (Value::Reg(mask), true) = (written.value, fit.masks.contains(&place)) {
                        masks.push(field);
                        show_lanes(&mut inst, mask.bits());
                    }
                    // The tables have no types of operands, so the pattern of another width is not known.
                    let is_single = || !opcode.is(Trait::SideEffects) && self.holds(Class::ReadsFloatsAsF32, &inst);
                    let float = written.float.map(f64::to_bits).filter(|&bits| bits != 0 && !is_single());
                    let spelled = |bits| format!("float {bits:x} {} {} {field:?}", written.literal_bits, opcode.stem);
                    values[at] = Some(float.map_or(written.value, |bits| Value::symbol(&spelled(bits))));
                    if let Some(modifiers) = field.modifiers().filter(|_| written.modifiers != 0) {
                        arguments.add_bits(modifiers, written.modifiers.into());
                    }
                    let last = written.rest.last().filter(|_| field != Field::Vaddr);
                    if let (Value::Reg(first), Some(last)) = (written.value, last) {
                        let mut words = first.word_range().chain(written.rest.iter().flat_map(|it| it.word_range()));
                        if !words.by_ref().eq(first.word_range().start..last.word_range().end) {
                            return Err(format!("the registers of {} do not follow each other", quote(written.text)));
                        }
                        values[at] = Some(Value::Reg(first.through(*last)));
                    } else {
                        listed.extend(written.rest.iter().map(|&reg| Operand::new(Field::Vaddr1, Value::Reg(reg))));
                        // The members of a list stand in the slots that follow, where some are written in place.
                        for (slot, &reg) in opcode.slots[at + 1..].iter().zip(&written.rest) {
                            let is_member = matches!(slot.field, Field::Vaddr1 | Field::Vaddr2 | Field::Vaddr3);
                            let result = slot.tied.filter(|_| is_member).map(usize::from);
                            result.into_iter().for_each(|result| values[result] = Some(Value::Reg(reg)));
                        }
                    }
                }
                Part::Vcc => {
                    show_lanes(&mut inst, if written.value == Value::Reg(Reg::VCC) { 64 } else { 32 });
                    // On gfx8, VCC is all that an SDWA compare can write, so its encoding has no field for the result.
                    if place == 0 && opcode.slots.first().is_some_and(|it| it.field == Field::Sdst) {
                        values[0] = Some(written.value);
                    }
                }
                Part::Off | Part::Fixed => {}
            }
        }
        for (at, slot) in opcode.slots.iter().enumerate() {
            if let Some(result) = slot.tied.map(usize::from) {
                if values[result].or(values[at]).is_none() && !listed.is_empty() {
                    return Err("its list of addresses is too short".into());
                }
                values[result] = values[result].or(values[at]);
                values[at] = values[at].or(values[result]);
            }
        }
        for (slot, value) in opcode.slots.iter().zip(values) {
            let is_unread = slot.field == Field::Old && opcode.is(Trait::TiedUnread);
            let (written, tied) = (slot.kind == SlotKind::Result, slot.tied.is_some());
            let is_mask = masks.contains(&slot.field);
            let operand = |value| Operand { written, tied, is_mask, ..Operand::new(slot.field, value) };
            inst.operands.extend(value.filter(|_| !is_unread).map(operand));
        }
        inst.mark_if(Mark::HasStrangeModifier, arguments.pins);
        arguments.spread_op_sel(opcode);
        inst.operands.extend(listed.into_iter().chain(arguments.fields));
        if opcode.is(Trait::Dpp) && inst.imm(Field::BoundCtrl) == Some(0) && self.holds(Class::BoundCtrl0Is1, &inst) {
            inst.set_imm(Field::BoundCtrl, 1);
        }
        if opcode.is(Trait::Sdwa) {
            self.fill_sdwa_defaults(&mut inst);
        }
        inst.operands.extend(opcode.implicit.iter().map(Operand::implicit));
        Ok(inst)
    }

    fn holds(&self, class: Class, inst: &Inst) -> bool {
        self.rules.meaning(inst).is(class)
    }

    fn fill_sdwa_defaults(&self, inst: &mut Inst) {
        let (whole, preserve) = (self.rules.symbol("DWORD"), self.rules.symbol("UNUSED_PRESERVE"));
        let defaults = [Field::DstSel, Field::Src0Sel, Field::Src1Sel].map(|field| (field, whole));
        for (field, default) in defaults.into_iter().chain([(Field::DstUnused, preserve)]) {
            if let Some(value) = default.filter(|_| inst.opcode.has(field) && inst.operand(field).is_none()) {
                inst.set_imm(field, value);
            }
        }
        if let Some(result) = inst.reg(Field::Vdst)
            && inst.imm(Field::DstUnused) == preserve
            && inst.imm(Field::DstSel) != whole
        {
            inst.operands.push(Operand { tied: true, ..Operand::new(Field::Old, Value::Reg(result)) });
        }
    }
}

/// What a name stands for that LLVM never prints: a mnemonic without its end, or the name that its opcode has in MIR.
fn aliased(name: &str) -> Vec<&'static Mnemonic> {
    let mut ends = SHORTENED.iter().filter(|(start, _)| name.starts_with(start));
    let whole = ends.find_map(|(_, end)| Mnemonic::named(&format!("{name}{end}")));
    let stem = name.to_ascii_uppercase();
    let is_opcode = whole.is_none() && SUFFIXES.iter().any(|it| Opcode::named(&format!("{stem}{it}")).is_some());
    let has_stem = |mnemonic: &&Mnemonic| mnemonic.forms.iter().all(|form| form.opcode.stem == stem);
    if is_opcode { Mnemonic::all().filter(has_stem).collect() } else { Vec::from_iter(whole) }
}

fn unknown_value(text: &str) -> String {
    format!("the value of {} is not known", quote(text))
}

fn unknown(name: &str) -> String {
    format!("unknown instruction {}", quote(name))
}

/// The parts of a form that `count` operands stand for. VCC and a last offset may be left out.
fn parts(form: &Form, count: usize) -> impl Iterator<Item = Part> {
    let is_short = count < form.parts.len();
    form.parts.iter().copied().filter(move |&part| !(is_short && part == Part::Vcc))
}

fn choose(forms: &[&'static Form], arguments: &Arguments, name: &str) -> Option<(&'static Form, Fit)> {
    let selecting = forms.iter().fold(0, |bits, form| bits | form.keywords) | !keyword("tfe");
    let wants_sdwa = SDWA_FIELDS.iter().any(|&it| arguments.has(it));
    let count = arguments.operands.len();
    let fits = |form: &&&Form| {
        let opcode = form.opcode;
        let takes = |(part, written): (Part, &Written)| match part {
            Part::Slot(at) => match opcode.slots[at].kind {
                SlotKind::Result | SlotKind::Register => written.is_register(),
                SlotKind::Source => !written.is_off(),
                SlotKind::Immediate => !written.is_register() && !written.is_off(),
            },
            Part::Off => written.is_off(),
            Part::Vcc => matches!(written.value, Value::Reg(reg) if reg.first_word() == Reg::VCC.first_word()),
            Part::Fixed => {
                matches!(written.value, Value::Reg(reg) if reg == Reg::NULL || opcode.implicit.iter().any(|it| it.reg == reg))
            }
        };
        let is_optional = |part| opcode.is(Trait::Smem) && count > 1 && form.field_of(part) == Some(Field::Offset);
        form.keywords == arguments.keywords & selecting
            && parts(form, count).count() >= count
            && parts(form, count).skip(count).all(is_optional)
            && parts(form, count).zip(&arguments.operands).all(takes)
            && opcode.is(Trait::Dpp) == arguments.has(Field::DppCtrl)
            && opcode.is(Trait::Sdwa) == (wants_sdwa || name.ends_with("_sdwa"))
            && (opcode.has(Field::Offset) || !arguments.has(Field::Offset) || !opcode.is(Trait::Smem))
    };
    let asks_for_result =
        |it: &Operand| it.field == Field::Cpol && matches!(it.value, Value::Imm(bits) if bits & 1 == 1);
    let returns = arguments.fields.iter().any(asks_for_result);
    let has_results = |form: &Form| form.opcode.slots.iter().any(|slot| slot.kind == SlotKind::Result);
    let needs_fields = arguments.op_sel.is_some()
        || arguments.has(Field::Clamp)
        || arguments.operands.iter().any(|it| it.modifiers != 0);
    let suits = |(form, _): &(&Form, Fit)| {
        let is_atomic = form.opcode.stem.contains("ATOMIC");
        (!is_atomic || has_results(form) == returns) && !(needs_fields && form.opcode.name.ends_with("_e32"))
    };
    let with_widths = |&form: &&'static Form| {
        let is_written = |at: &usize| count >= form.parts.len() || form.parts[*at] != Part::Vcc;
        let places: SmallVec<[usize; 8]> = (0..form.parts.len()).filter(is_written).collect();
        Some((form, widths::fit(form, &places, &arguments.operands)?))
    };
    let mut fitting = forms.iter().filter(fits).filter_map(with_widths);
    let first = fitting.next()?;
    Some(if suits(&first) { first } else { fitting.find(suits).unwrap_or(first) })
}
