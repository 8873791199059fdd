//! Which accesses can merge, and the instruction that they become.

use itertools::{Either, Itertools};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use strum::VariantNames;
use waitless_ir::spec::{Formula, Text, Version, read_toml};
use waitless_ir::{Class, Field, Inst, Opcode, Operand, Reg, Result, Rules, Trait, Value, Virtual};

/// The suffix of the opcodes whose result lies apart from their sources.
const APART: &str = "_ec";
const DATA: [Field; 4] = [Field::Vdst, Field::Sdst, Field::Vdata, Field::Data0];

/// The classes of `model/merges.toml`, which explains them.
#[derive(Clone, Copy, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Property {
    Mergeable,
    Encodable,
    TupleAlignment,
    IsReplayed,
    Rebases,
    RebaseCarries,
    Promotes,
    CopiesPairData,
}

#[derive(Deserialize)]
struct File {
    #[serde(rename = "format")]
    _format: Version,
    classes: BTreeMap<String, Text>,
    family: Vec<Family>,
}

#[derive(Deserialize)]
struct Family {
    is: Text,
    widths: BTreeMap<String, u16>,
    #[serde(default)]
    pairs: BTreeMap<String, i64>,
    #[serde(default)]
    most_strides: i64,
    #[serde(default)]
    joins: BTreeMap<String, String>,
}

static FILE: LazyLock<File> = LazyLock::new(|| {
    read_toml("merges.toml", include_str!("../../model/merges.toml")).unwrap_or_else(|error| panic!("{error}"))
});

/// What accesses must share to merge, apart from their addresses.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kind {
    family: usize,
    /// The name of the opcode before and after its width.
    prefix: String,
    suffix: String,
    conversion: i64,
    spaces: u32,
    streaming: bool,
    others: Vec<Value>,
}

/// An access that may merge.
#[derive(Clone, Debug)]
pub(crate) struct Access<'f> {
    pub inst: &'f Inst,
    pub kind: Kind,
    /// The operands that its offset is added to.
    pub base: Vec<Value>,
    /// In bytes; of an image, its mask of channels.
    pub offset: i64,
    pub words: u16,
    pub data: Operand,
    /// The bytes in memory of each word.
    word_bytes: i64,
    /// The name of its own opcode before its width. Its kind has another if it can join accesses of that name.
    stem: String,
    is_image: bool,
}

impl Access<'_> {
    pub fn end(&self) -> i64 {
        if self.is_image { i64::MAX } else { self.offset + self.word_bytes * i64::from(self.words) }
    }

    /// How many words an access of its family can have.
    pub fn widest(&self) -> u16 {
        FILE.family[self.kind.family].widths.values().copied().max().unwrap_or(u16::MAX)
    }

    /// How its family's opcodes name a width.
    fn width(&self, words: u16) -> Option<&'static String> {
        FILE.family[self.kind.family].widths.iter().find_map(|(name, &width)| (width == words).then_some(name))
    }

    /// Whether the words of another follow its own in a merged access.
    pub fn is_before(&self, next: &Access) -> bool {
        if self.is_image { self.offset < 1 << next.offset.trailing_zeros().min(8) } else { self.end() == next.offset }
    }
}

/// A merged access. Virtual registers for its data are yet to be given.
pub(crate) struct Merged {
    pub inst: Inst,
    /// What has to be added to its address first.
    pub rebase: i64,
}

pub(crate) struct Families<'a> {
    rules: &'a Rules,
    /// The classes, and then each family's `is`.
    formulas: Vec<Formula>,
}

impl<'a> Families<'a> {
    pub fn new(rules: &'a Rules) -> Result<Families<'a>> {
        let texts =
            Property::VARIANTS.iter().map(|name| &FILE.classes[*name]).chain(FILE.family.iter().map(|it| &it.is));
        Ok(Families { rules, formulas: rules.formulas(texts)? })
    }

    pub fn is(&self, class: Property, inst: &Inst) -> bool {
        self.rules.meaning(inst).is(&self.formulas[class as usize])
    }

    /// Whether an access can be encoded with another offset.
    pub fn fits(&self, inst: &Inst, offset: i64) -> bool {
        let mut moved = inst.clone();
        moved.set_imm(Field::Offset, offset);
        self.is(Property::Encodable, &moved)
    }

    pub fn access<'f>(&self, inst: &'f Inst) -> Option<Access<'f>> {
        let meaning = self.rules.meaning(inst);
        let family = self.formulas[Property::VARIANTS.len()..].iter().position(|is| meaning.is(is))?;
        let is_plain = |it: &Operand| !it.tied && !it.undef && !it.indexed && !matches!(it.value, Value::Symbol(_));
        // The first part of a spill may define the whole tuple, which the merged access would no longer do.
        let defines_more = inst.listed.iter().any(|it| it.written);
        let is_last_use = inst.memory.as_deref().is_some_and(|it| it.last_use);
        if !self.is(Property::Mergeable, inst) || defines_more || is_last_use || !inst.operands.iter().all(is_plain) {
            return None;
        }
        let data = *inst.operands.iter().find(|it| DATA.contains(&it.field))?;
        let words = match data.value {
            Value::Virtual(reg) if reg.first == 0 || !data.written => u16::from(reg.units / 2),
            Value::Reg(reg) if reg.bits() >= 32 => reg.word_count(),
            _ => return None,
        };
        let (name, is_image) = (inst.opcode.name.trim_end_matches(APART), inst.opcode.has(Field::Dmask));
        let offset = match is_image {
            true => inst.imm(Field::Dmask).filter(|mask| mask.count_ones() == words.into())?,
            false => inst.imm(Field::Offset).unwrap_or(0) * meaning.value(Class::OffsetUnit),
        };
        let parts = name.split('_').collect_vec();
        let (stem, suffix) = match parts.iter().position(|part| FILE.family[family].widths.get(*part) == Some(&words)) {
            Some(at) if inst.opcode.has(Field::Offset) => {
                (parts[..at].join("_"), parts[at + 1..].iter().map(|part| format!("_{part}")).collect())
            }
            _ => (is_image.then(|| name.to_owned())?, String::new()),
        };
        let shared = inst.operands.iter().filter(|it| !DATA.contains(&it.field));
        let shared = shared.filter(|it| ![Field::Offset, Field::Dmask, Field::Format].contains(&it.field));
        let by_kind = |it: &Operand| match it.field {
            Field::Cpol | Field::Implicit => Either::Right(it.value),
            _ => Either::Left(it.value),
        };
        let (base, mut others): (_, Vec<_>) = shared.partition_map(by_kind);
        let (mut spaces, streaming) = inst.memory.as_deref().map_or((0, false), |it| (it.spaces, it.streaming));
        let (mut prefix, joins) = (stem.clone(), &FILE.family[family].joins);
        if let Some((_, joined)) = joins.iter().find(|&(own, joined)| spaces != 0 && [own, joined].contains(&&stem)) {
            // The two differ in their address spaces and implicit operands.
            (prefix, spaces) = (joined.clone(), u32::MAX);
            others.retain(|it| !matches!(it, Value::Reg(_)));
        }
        let [conversion, word_bytes] = [Class::Conversion, Class::PieceBytes].map(|class| meaning.value(class));
        let kind = Kind { family, prefix, suffix, conversion, spaces, streaming, others };
        Some(Access { inst, kind, base, offset, words, data, word_bytes, stem, is_image })
    }

    /// The first part under another opcode, with the memory operands of all.
    fn retyped(parts: &[&Access], opcode: &'static Opcode) -> Inst {
        let mut inst = Inst::new(opcode, parts[0].inst.line);
        (inst.operands, inst.memory) = (parts[0].inst.operands.clone(), parts[0].inst.memory.clone());
        if let Some(memory) = &mut inst.memory {
            let all = || parts.iter().filter_map(|it| it.inst.memory.as_deref());
            memory.invariant = all().all(|it| it.invariant);
            memory.lines = parts.iter().map(|it| it.inst.line).collect();
            memory.spaces = all().fold(0, |spaces, it| spaces | it.spaces);
            memory.bytes = all().fold(0, |bytes, it| it.bytes.saturating_add(bytes));
            (memory.scopes, memory.noalias) = Default::default();
        }
        inst
    }

    /// Gives a merged access the tuple that its parts' physical registers make, if they make one.
    fn with_tuple(&self, mut inst: Inst, parts: &[&Access]) -> Option<Inst> {
        let (data, words) = (parts[0].data, parts.iter().map(|it| it.words).sum::<u16>());
        let most = self.rules.meaning(&inst).value(&self.formulas[Property::TupleAlignment as usize]) as u16;
        let is_aligned = |first: u16, words: u16| first.is_multiple_of(words.next_power_of_two().min(most));
        let mut starts = parts.iter().scan(0, |start, it| Some((std::mem::replace(start, *start + it.words), *it)));
        let value = match data.value {
            Value::Reg(first) => {
                let whole = Reg::words(first.first_word(), words);
                let is_placed = |(start, it): (u16, &Access)| {
                    it.data.reg() == Some(Reg::words(first.first_word() + start, it.words))
                };
                let is_one_file = [Reg::SGPRS, Reg::VGPRS, Reg::AGPRS].iter().any(|file| file.contains(whole));
                let feeds_itself = data.written && inst.reads().any(|source| source.overlaps(whole));
                (starts.all(is_placed) && is_one_file && is_aligned(first.first_word(), words) && !feeds_itself)
                    .then_some(Value::Reg(whole))?
            }
            // A scalar part can only be copied out of a tuple at a place where a tuple of its own could start.
            Value::Virtual(first) => starts
                .all(|(start, it)| it.data.reg().is_none() && (first.vector || is_aligned(start, it.words)))
                .then_some(Value::Virtual(Virtual { first: 0, units: 2 * words as u8, ..first }))?,
            _ => return None,
        };
        inst.operands.iter_mut().find(|it| it.field == data.field)?.value = value;
        Some(inst)
    }

    /// One access to all the words of these, which follow each other.
    pub fn widened(&self, parts: &[&Access]) -> Option<Merged> {
        let (first, access, words) = (parts[0].inst, parts[0], parts.iter().map(|it| it.words).sum::<u16>());
        let align = first.memory.as_deref().map_or(0, |it| i64::from(it.align));
        let opcode = match access.width(words) {
            Some(width) => {
                let is_apart =
                    self.is(Property::IsReplayed, first) && first.memory.is_some() && align < 4 * i64::from(words);
                let Kind { prefix, suffix, .. } = &access.kind;
                let prefix = if parts.iter().all(|it| it.stem == access.stem) { &access.stem } else { prefix };
                Opcode::named(&format!("{prefix}_{width}{suffix}{}", if is_apart { APART } else { "" }))?
            }
            None => access.is_image.then_some(first.opcode)?,
        };
        let mut inst = self.with_tuple(Self::retyped(parts, opcode), parts)?;
        if access.is_image {
            inst.set_imm(Field::Dmask, parts.iter().map(|it| it.offset).sum());
        }
        if inst.is(Trait::Mtbuf) {
            (1..128).find(|&format| {
                inst.set_imm(Field::Format, format);
                let meaning = self.rules.meaning(&inst);
                meaning.value(Class::Conversion) == access.kind.conversion
                    && meaning.value(Class::FormatComponents) == words.into()
            })?;
        }
        let is_aligned = align.max(self.rules.meaning(first).value(Class::NeededAlignment))
            >= self.rules.meaning(&inst).value(Class::NeededAlignment);
        (is_aligned && self.is(Property::Encodable, &inst)).then_some(Merged { inst, rebase: 0 })
    }

    /// One access to two elements of one size, of which the first has the lower offset.
    pub fn paired(&self, parts: [&Access; 2]) -> Option<Merged> {
        let ([low, high], first, family) = (parts, parts[0].inst, &FILE.family[parts[0].kind.family]);
        let width = low.width(low.words).filter(|_| low.words == high.words && low.end() <= high.offset)?;
        let rebases = self.is(Property::Rebases, first) && first.reg(Field::Addr).is_none();
        // A round base is likelier to serve other pairs too.
        let bases = |stride: i64| {
            let round = (0..=8).rev().map(move |bits| low.offset - low.offset.rem_euclid(stride << bits));
            round.chain([low.offset]).filter(move |_| rebases)
        };
        let strides = || family.pairs.iter().map(|(infix, stride)| (infix, 4 * i64::from(low.words) * stride));
        let rebased = strides().flat_map(|(infix, stride)| bases(stride).map(move |base| (infix, stride, base)));
        let fits =
            |bytes: i64, stride: i64| bytes % stride == 0 && (0..=family.most_strides).contains(&(bytes / stride));
        let mut choices = strides().rev().map(|(infix, stride)| (infix, stride, 0)).chain(rebased);
        let (infix, stride, rebase) =
            choices.find(|&(_, stride, base)| parts.iter().all(|it| fits(it.offset - base, stride)))?;
        let Kind { prefix, suffix, .. } = &low.kind;
        let mut inst = Self::retyped(&parts, Opcode::named(&format!("{prefix}{infix}_{width}{suffix}"))?);
        inst.operands.retain(|it| it.field != Field::Offset);
        let last = if low.data.written { Field::Addr } else { Field::Data0 };
        let at = inst.operands.iter().position(|it| it.field == last)? + 1;
        let second = (!low.data.written).then_some(Operand { field: Field::Data1, ..high.data });
        let offset = |(field, it): (Field, &Access)| Operand::new(field, Value::Imm((it.offset - rebase) / stride));
        inst.operands
            .insert_many(at, second.into_iter().chain([(Field::Offset0, low), (Field::Offset1, high)].map(offset)));
        let is_one_file = parts.iter().map(|it| it.data.reg().is_some_and(|reg| Reg::AGPRS.contains(reg))).all_equal();
        let inst = if low.data.written { self.with_tuple(inst, &parts)? } else { inst };
        (is_one_file && self.is(Property::Encodable, &inst)).then_some(Merged { inst, rebase })
    }
}
