//! Prints one instruction as assembly, or changes the operands of a line that is there.

use super::modifiers::{self, Word};
use super::operands::{halves, operand_in, unprintable};
use crate::asm::lex::{split_name, words};
use crate::opcode::{Form, KEYWORDS, Mnemonic, Part};
use crate::{Field, Inst, Opcode, Operand, Reg, Result, Role, Rules, Slot, Trait, Value};
use itertools::Itertools;
use std::collections::HashMap;
use std::sync::LazyLock;

#[derive(Clone, Copy)]
struct Spelling {
    mnemonic: &'static Mnemonic,
    form: &'static Form,
}

fn spellings(mnemonic: &'static Mnemonic) -> impl Iterator<Item = Spelling> {
    mnemonic.forms.iter().map(move |form| Spelling { mnemonic, form })
}

/// Every way to write the opcodes that share a stem.
static SPELLINGS: LazyLock<HashMap<&str, Vec<Spelling>>> =
    LazyLock::new(|| Mnemonic::all().flat_map(spellings).into_group_map_by(|it| operation(it.form.opcode)));

/// The stem, without the width of an image instruction's address.
fn operation(opcode: &Opcode) -> &'static str {
    let is_width = |tail: &str| opcode.stem.starts_with("IMAGE") && tail.parse::<u8>().is_ok();
    opcode.stem.rsplit_once("_V").filter(|(_, tail)| is_width(tail)).map_or(opcode.stem, |(head, _)| head)
}

/// MIR has twins of an opcode that differ only in their register constraints. The tables spell one of them.
fn spelling(opcode: &'static Opcode, rules: &Rules) -> Option<Spelling> {
    let processor = rules.target.processor();
    let is_taken = |it: &Spelling| processor.takes(it.mnemonic);
    let is_current = |it: &Spelling| it.form.majors >> processor.major & 1 == 1;
    let mut own = Mnemonic::named(&opcode.name.to_ascii_lowercase()).into_iter().flat_map(spellings);
    own.find(|it| it.form.opcode == opcode && is_taken(it) && is_current(it)).or_else(|| {
        let encodings = [Trait::Vop3, Trait::Dpp, Trait::Sdwa];
        let is_twin =
            |it: &Spelling| encodings.iter().all(|&encoding| it.form.opcode.is(encoding) == opcode.is(encoding));
        let twins = SPELLINGS.get(operation(opcode))?.iter().copied().filter(is_taken).filter(is_twin);
        let has_as_many = |it: &Spelling| it.form.opcode.slots.len() == opcode.slots.len();
        twins.rev().max_by_key(|it| (is_current(it), it.form.opcode == opcode, has_as_many(it), it.form.keywords == 0))
    })
}

impl Rules {
    /// The plain encodings that the target has of the opcodes with a stem, the shortest first.
    pub fn encodings(&self, stem: &str) -> Vec<&'static Opcode> {
        let processor = self.target.processor();
        let is_own = |it: &&Spelling| processor.takes(it.mnemonic) && it.form.majors >> processor.major & 1 == 1;
        let opcodes = SPELLINGS.get(stem).into_iter().flatten().filter(is_own).map(|it| it.form.opcode);
        let plain = opcodes.filter(|it| !it.is(Trait::Dpp) && !it.is(Trait::Sdwa));
        plain.sorted_by_key(|it| (it.is(Trait::Vop3), it.id)).dedup().collect()
    }
}

/// The opcode that is issued. MIR has 16-bit accesses whose register picks one of two instructions.
fn issued(inst: &Inst) -> Option<&'static Opcode> {
    let half = inst.operands.iter().filter_map(Operand::reg).find(|it| it.bits() == 16 && !inst.is(Trait::Valu));
    let Some(half) = half else { return Some(inst.opcode) };
    let name = inst.opcode.name.replace("_t16", "");
    let (access, mode) = name
        .split_at(["_SADDR", "_ST_", "_SVS"].iter().find_map(|it| format!("{name}_").find(it)).unwrap_or(name.len()));
    let part = match (half.is_high_half(), inst.is(Trait::Loads)) {
        _ if name == inst.opcode.name => return Some(inst.opcode),
        (true, _) => "_D16_HI",
        (false, true) => "_D16",
        (false, false) => "",
    };
    Opcode::named(&format!("{}{part}{mode}", access.trim_end_matches("_D16")))
}

/// An attribute to interpolate, such as `attr0.x`, if that is what the slot holds.
fn attribute(inst: &Inst, slots: &[Slot], at: usize) -> Option<String> {
    let constant = |at: usize| match operand_in(inst, slots, slots.get(at).map(|_| at)?) {
        Some(&Operand { field: Field::Other, value: Value::Imm(value), .. }) => usize::try_from(value).ok(),
        _ => None,
    };
    let first = constant(at).filter(|_| inst.is(Trait::Ldsdir) || inst.opcode.stem.contains("INTERP"))?;
    match inst.opcode.stem.contains("MOV") && at == 1 {
        true => ["p10", "p20", "p0"].get(first).map(|&name| name.to_owned()),
        false => Some(format!("attr{first}.{}", "xyzw".chars().nth(constant(at + 1)?)?)),
    }
}

/// One half of a dual instruction. It names neither its encoding nor VCC, and a bit operation has only two sources.
fn dual_half(half: &Inst, rules: &Rules) -> Result<String> {
    let mut whole = half.clone();
    if half.opcode.has(Field::Bitop3) {
        whole.set_imm(Field::Src2, 0);
    }
    let text = whole.to_asm(rules)?.replacen("v_", "v_dual_", 1).replace("_e32", "").replace("_e64", "");
    Ok(match text.rsplit_once(", 0").filter(|_| half.opcode.has(Field::Bitop3)) {
        Some((sources, table)) => sources.replace("bitop3", "bitop2") + table,
        None if half.opcode.name.ends_with("_e32") => text.trim_end_matches(", vcc_lo").to_owned(),
        None => text,
    })
}

/// A register's name. Assembly counts VGPRs from the start of their bank.
fn register(reg: Reg, inst: &Inst) -> String {
    let bank = if Reg::VGPRS.contains(reg) { (reg.first_word() - Reg::VGPRS.first_word()) / 256 } else { 0 };
    let whole = Reg::words(reg.first_word() - 256 * bank, reg.word_count());
    if reg.bits() == 16 && inst.is(Trait::Valu) { whole.half(reg.is_high_half()) } else { whole }.to_string()
}

fn value(inst: &Inst, operand: &Operand) -> Result<String> {
    match operand.value {
        Value::Reg(_) if operand.indexed => Err(unprintable(inst, "M0 picks one of its registers")),
        Value::Reg(reg) => Ok(register(reg, inst)),
        Value::Imm(value @ ..0) if operand.field == Field::Simm16 => Ok(format!("{:#x}", value as u16)),
        Value::Imm(value @ ..=64) => Ok(value.to_string()),
        Value::Imm(value) => Ok(format!("{value:#x}")),
        Value::Virtual(_) => Err(unprintable(inst, "assembly has no virtual registers")),
        Value::Block(_) | Value::Symbol(_) => Err(unprintable(inst, "the text of one of its operands is not kept")),
    }
}

/// An operand with its sign and the like, or the registers of an address that are not adjacent.
fn operand(inst: &Inst, operand: &Operand) -> Result<String> {
    let mut text = value(inst, operand)?;
    let more = inst.operands.iter().filter(|it| matches!(it.field, Field::Vaddr1 | Field::Vaddr2 | Field::Vaddr3));
    let unnamed = inst.operands.iter().filter(|it| it.field == Field::Other && it.reg().is_some());
    let more: Vec<String> = more.chain(unnamed).map(|it| value(inst, it)).try_collect()?;
    if operand.field == Field::Vaddr && inst.opcode.stem.starts_with("IMAGE") && !more.is_empty() {
        return Ok(format!("[{text}, {}]", more.join(", ")));
    }
    let bits = operand.field.modifiers().and_then(|it| inst.imm(it)).filter(|_| !inst.is(Trait::Vop3p)).unwrap_or(0);
    for (bit, name) in [(2, "abs"), (1, "neg"), (16, "sext")] {
        text = if bits & bit == 0 { text } else { format!("{name}({text})") };
    }
    Ok(text)
}

/// The counts of a wait that has several, such as `vmcnt(0) lgkmcnt(1)`, if they say all that its immediate does.
fn counts(inst: &Inst, rules: &Rules) -> Option<String> {
    if inst.plays(Role::DelayAlu) {
        return crate::Delay::decode(inst.imm(Field::Simm16)?).to_asm();
    }
    let (form, bits) = (rules.wait_form(inst)?, inst.imm(Field::Simm16)?);
    let decode = |pieces: &[[u8; 2]]| {
        pieces.iter().rev().fold(0, |count, &[first, width]| count << width | bits >> first & ((1 << width) - 1))
    };
    let named = form.counts.iter().map(|(id, pieces)| (&rules.counters[*id], decode(pieces)));
    let named = named.filter(|(counter, count)| *count < counter.capacity.into());
    // The order in which LLVM prints them.
    let named = named.sorted_by_key(|(counter, _)| !counter.name.starts_with("vm"));
    let text = named.map(|(counter, count)| format!("{}{}({count})", form.prefix, counter.name)).join(" ");
    (["S_WAITCNT", "S_WAITCNT_DEPCTR"].contains(&inst.opcode.stem) && !text.is_empty()).then_some(text)
}

impl Inst {
    /// Its text in assembly. An instruction with a symbol, a label or a virtual register has none.
    pub fn to_asm(&self, rules: &Rules) -> Result<String> {
        if let Some([first, second]) = halves(self) {
            return Ok(format!("{} :: {}", dual_half(&first, rules)?, dual_half(&second, rules)?));
        }
        let missing = || unprintable(self, &format!("the assembly of {} has no such instruction", rules.target));
        if self.is(Trait::Exp) {
            return export(self, rules);
        }
        let Spelling { mnemonic, form } =
            issued(self).and_then(|opcode| spelling(opcode, rules)).ok_or_else(missing)?;
        if let Some(counts) = counts(self, rules) {
            return Ok(format!("{} {counts}", mnemonic.name));
        }
        let slots = &form.opcode.slots;
        let part = |part: &Part| match *part {
            Part::Slot(at) => match operand_in(self, slots, at) {
                Some(found) => attribute(self, slots, at).map_or_else(|| operand(self, found), Ok),
                None if slots[at].field == Field::Offset => Ok("0".to_owned()),
                None => Err(unprintable(self, "it lacks an operand")),
            },
            Part::Off => Ok("off".to_owned()),
            Part::Vcc => Ok(if rules.target.wave_size() == 32 { "vcc_lo" } else { "vcc" }.to_owned()),
            Part::Fixed => Ok(self.opcode.implicit.first().map_or(Reg::NULL, |it| it.reg).to_string()),
        };
        let operands: Vec<String> = form.parts.iter().map(part).try_collect()?;
        let is_positional = |field| form.parts.iter().any(|&part| form.field_of(part) == Some(field));
        let keywords = KEYWORDS.iter().enumerate().filter(|&(bit, _)| form.keywords >> bit & 1 == 1);
        let mut trailing: Vec<Word> = keywords.map(|(_, keyword)| Word::new(keyword, rules)).collect();
        for field in self.operands.iter().map(|it| it.field).unique().filter(|&field| !is_positional(field)) {
            trailing.extend(modifiers::words(self, field, rules)?);
        }
        trailing.extend(modifiers::selects(self));
        if !is_positional(Field::Other) {
            trailing.extend(modifiers::unnamed(self, rules)?.iter().map(|text| Word::new(text, rules)));
        }
        let words = [mnemonic.name.to_owned(), operands.join(", ")].into_iter().filter(|word| !word.is_empty());
        Ok(words.chain(trailing.into_iter().sorted_by_key(|word| word.rank).map(|word| word.text).unique()).join(" "))
    }
}

fn export(inst: &Inst, rules: &Rules) -> Result<String> {
    let number = inst.imm(Field::Tgt).unwrap_or(0);
    let families = ["mrt", "mrtz", "null", "pos", "prim", "dual_src_blend", "param"].into_iter();
    let firsts = families.filter_map(|name| Some((rules.symbol(&name.to_ascii_uppercase())?, name)));
    let (first, family) =
        firsts.filter(|&(first, _)| first <= number).max().ok_or_else(|| unprintable(inst, "it has no target"))?;
    let index = if ["mrtz", "null", "prim"].contains(&family) { String::new() } else { (number - first).to_string() };
    let source = |field| inst.operand(field).filter(|it| !it.undef).map_or(Ok("off".to_owned()), |it| value(inst, it));
    let sources: Vec<String> =
        [Field::Src0, Field::Src1, Field::Src2, Field::Src3].into_iter().map(source).try_collect()?;
    let flags = [("DONE", "done"), ("ROW", "row_en")].into_iter().filter(|(part, _)| inst.opcode.name.contains(part));
    let flags = flags.map(|(_, flag)| flag.to_owned()).chain(modifiers::unnamed(inst, rules)?);
    Ok([format!("exp {family}{index} {}", sources.join(", "))].into_iter().chain(flags).join(" "))
}

/// The text `code` of `old`, changed to say `new`. The words that stay keep their text.
pub(super) fn edited(code: &str, old: &Inst, new: &Inst, rules: &Rules) -> Result<String> {
    let is_alike = (old.opcode, old.dual) == (new.opcode, None);
    let is_editable = is_alike && rules.wait_form(new).is_none() && counts(new, rules).is_none();
    let Some(Spelling { form, .. }) = spelling(old.opcode, rules).filter(|_| is_editable) else {
        return new.to_asm(rules);
    };
    // A comment between operands, such as llc's note of a VGPR's full number, may no longer be true.
    let code = crate::asm::lex::without_block_comments(code)?;
    let (name, rest) = split_name(&code);
    let written = words(rest);
    let positional = written.iter().take_while(|word| Word::new(word, rules).rank == 0 || **word == "a16").count();
    let positional = positional.min(form.parts.len());
    let parts = form.parts.iter().filter(|&&part| positional == form.parts.len() || part != Part::Vcc);
    let mut operands: Vec<String> = written[..positional].iter().map(|&word| word.to_owned()).collect();
    let mut trailing: Vec<Word> = written[positional..].iter().map(|word| Word::new(word, rules)).collect();
    let values =
        |inst: &Inst, field| inst.operands.iter().filter(|it| it.field == field).map(|it| it.value).collect_vec();
    let fields = old.operands.iter().chain(&new.operands).map(|it| it.field).unique();
    for field in fields.filter(|&field| values(old, field) != values(new, field) && field != Field::Old) {
        let place = parts.clone().position(|&part| form.field_of(part) == Some(field));
        match (place.map(|place| operands.get_mut(place)), new.operand(field)) {
            (Some(Some(word)), Some(changed)) => *word = operand(new, changed)?,
            (None, _) if field != Field::Other && rules.modifiers.values().any(|it| it.field == field) => {
                trailing.retain(|word| word.field != Some(field));
                for word in modifiers::words(new, field, rules)? {
                    trailing.insert(trailing.iter().position(|it| it.rank > word.rank).unwrap_or(trailing.len()), word);
                }
            }
            _ => return new.to_asm(rules),
        }
    }
    let all = [operands.join(", ")].into_iter().chain(trailing.into_iter().map(|word| word.text));
    let gap = &rest[..rest.len() - rest.trim_start().len()];
    let text =
        format!("{name}{}{}", if gap.is_empty() { " " } else { gap }, all.filter(|word| !word.is_empty()).join(" "));
    Ok(text.trim_end().to_owned())
}
