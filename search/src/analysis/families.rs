//! Which accesses can merge, and the instruction that they become.

use crate::analysis::draft::File;
use itertools::Itertools;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use strum::VariantNames;
use waitless_ir::spec::{Formula, Text, Version, read_toml};
use waitless_ir::{Class, Field, Inst, Mark, Opcode, Operand, Result, Rules, Trait, Value};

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
    Promotes,
}

#[derive(Deserialize)]
struct Table {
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

static FILE: LazyLock<Table> = LazyLock::new(|| {
    read_toml("merges.toml", include_str!("../../model/merges.toml")).unwrap_or_else(|error| panic!("{error}"))
});

/// What accesses must share to merge, apart from their addresses.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kind {
    family: usize,
    file: File,
    /// The name of the opcode before and after its width.
    prefix: String,
    suffix: String,
    conversion: i64,
    spaces: u32,
    streaming: bool,
    others: Vec<(Field, Value)>,
}

/// An access that may merge.
#[derive(Clone, Debug)]
pub(crate) struct Access<'f> {
    pub inst: &'f Inst,
    pub kind: Kind,
    /// In bytes; of an image, its mask of channels.
    pub offset: i64,
    pub words: u16,
    pub data: Operand,
    /// What its address is known to be a multiple of.
    pub align: i64,
    /// The bytes in memory of each word.
    word_bytes: i64,
    /// The name of its own opcode before its width. Its kind has another if it can join accesses of that name.
    stem: String,
    is_image: bool,
}

impl Access<'_> {
    /// Its offset, if each word took four bytes and an image's channels were words. None if it has gaps.
    pub fn place(&self) -> Option<i64> {
        let first = self.offset.trailing_zeros().min(8);
        match self.is_image {
            true => (self.offset >> first == (1 << self.words) - 1).then_some(4 * i64::from(first)),
            false => {
                (self.offset % self.word_bytes == 0 || self.word_bytes == 4).then(|| self.offset * 4 / self.word_bytes)
            }
        }
    }

    /// Whether one instruction of its family can have two runs of words that lie apart.
    pub fn has_runs(&self) -> bool {
        self.is_image || !FILE.family[self.kind.family].pairs.is_empty()
    }

    /// How its family's opcodes name a width.
    fn width(&self, words: u16) -> Option<&'static String> {
        FILE.family[self.kind.family].widths.iter().find_map(|(name, &width)| (width == words).then_some(name))
    }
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
            true => inst.imm(Field::Dmask).filter(|mask| mask.count_ones() == u32::from(words))?,
            false => inst.imm(Field::Offset).unwrap_or(0) * meaning.value(Class::OffsetUnit),
        };
        let parts = name.split('_').collect_vec();
        let (stem, suffix) = match parts.iter().position(|part| FILE.family[family].widths.get(*part) == Some(&words)) {
            Some(at) if inst.opcode.has(Field::Offset) => {
                (parts[..at].join("_"), parts[at + 1..].iter().map(|part| format!("_{part}")).collect())
            }
            _ => (is_image.then(|| name.to_owned())?, String::new()),
        };
        let is_shared = |it: &&Operand| match it.value {
            Value::Reg(_) | Value::Virtual(_) => it.field == Field::Implicit,
            value => ![Field::Offset, Field::Dmask, Field::Format].contains(&it.field) && value != Value::Imm(0),
        };
        let mut others = inst.operands.iter().filter(is_shared).map(|it| (it.field, it.value)).collect_vec();
        let (mut spaces, streaming) = inst.memory.as_deref().map_or((0, false), |it| (it.spaces, it.streaming));
        let (mut prefix, joins) = (stem.clone(), &FILE.family[family].joins);
        if let Some((_, joined)) = joins.iter().find(|&(own, joined)| spaces != 0 && [own, joined].contains(&&stem)) {
            // The two differ in their address spaces and implicit operands.
            (prefix, spaces) = (joined.clone(), u32::MAX);
            others.retain(|(_, it)| !matches!(it, Value::Reg(_)));
        }
        let [conversion, word_bytes] = [Class::Conversion, Class::PieceBytes].map(|class| meaning.value(class));
        let (file, align) = (File::of(data.value), inst.memory.as_deref().map_or(0, |it| it.align.into()));
        let kind = Kind { family, file, prefix, suffix, conversion, spaces, streaming, others };
        Some(Access { inst, kind, offset, words, data, align, word_bytes, stem, is_image })
    }

    /// The first part under another opcode, with the memory operands of all.
    fn retyped(parts: &[&Access], opcode: &'static Opcode) -> Inst {
        let mut inst = Inst::new(opcode, parts[0].inst.line);
        (inst.operands, inst.memory) = (parts[0].inst.operands.clone(), parts[0].inst.memory.clone());
        if let Some(memory) = &mut inst.memory {
            let all = || parts.iter().filter_map(|it| it.inst.memory.as_deref());
            memory.invariant = all().all(|it| it.invariant);
            let lines = |it: &&Access| it.inst.memory.as_deref().map(|it| it.lines.clone()).filter(|it| !it.is_empty());
            memory.lines = parts.iter().flat_map(|it| lines(it).unwrap_or(vec![it.inst.line])).collect();
            memory.spaces = all().fold(0, |spaces, it| spaces | it.spaces);
            memory.bytes = all().fold(0, |bytes, it| it.bytes.saturating_add(bytes));
            (memory.scopes, memory.noalias) = Default::default();
        }
        if parts.iter().all(|it| it.inst.marked(Mark::Plain)) {
            inst.mark(Mark::Plain);
        }
        inst
    }

    /// Gives a merged access the width of all its parts.
    fn with_tuple(&self, mut inst: Inst, parts: &[&Access]) -> Option<Inst> {
        let (data, words) = (parts[0].data, parts.iter().map(|it| it.words).sum::<u16>());
        let most = self.rules.meaning(&inst).value(&self.formulas[Property::TupleAlignment as usize]) as u16;
        let mut starts =
            parts.iter().scan(0, |start, it| Some((std::mem::replace(start, *start + it.words), it.words)));
        // A part can only be taken out of a tuple at a place where a tuple of its own could start.
        starts.all(|(start, words)| start.is_multiple_of(words.next_power_of_two().min(most))).then_some(())?;
        inst.operands.iter_mut().find(|it| it.field == data.field)?.value = File::of(data.value).stand_in(words.into());
        Some(inst)
    }

    /// One access to all the words of these, which follow each other.
    pub fn widened(&self, parts: &[&Access]) -> Option<Inst> {
        let (first, access, words) = (parts[0].inst, parts[0], parts.iter().map(|it| it.words).sum::<u16>());
        let align = access.align;
        let opcode = match access.width(words) {
            Some(width) => {
                let stated = first.memory.as_deref().filter(|it| it.spaces != 0).map(|it| it.align);
                let is_apart =
                    self.is(Property::IsReplayed, first) && stated.is_some_and(|it| it < 4 * u32::from(words));
                let Kind { prefix, suffix, .. } = &access.kind;
                let prefix = if parts.iter().all(|it| it.stem == access.stem) { &access.stem } else { prefix };
                Opcode::named(&format!("{prefix}_{width}{suffix}{}", if is_apart { APART } else { "" }))?
            }
            None => access.is_image.then_some(first.opcode)?,
        };
        let mut inst = self.with_tuple(Self::retyped(parts, opcode), parts)?;
        match access.is_image {
            true => inst.set_imm(Field::Dmask, parts.iter().map(|it| it.offset).sum()),
            false => inst.set_imm(Field::Offset, access.offset / self.rules.meaning(first).value(Class::OffsetUnit)),
        }
        if inst.is(Trait::Mtbuf) {
            (1..128).find(|&format| {
                inst.set_imm(Field::Format, format);
                let meaning = self.rules.meaning(&inst);
                meaning.value(Class::Conversion) == access.kind.conversion
                    && meaning.value(Class::FormatComponents) == i64::from(words)
            })?;
        }
        let is_aligned = align.max(self.rules.meaning(first).value(Class::NeededAlignment))
            >= self.rules.meaning(&inst).value(Class::NeededAlignment);
        (is_aligned && self.is(Property::Encodable, &inst)).then_some(inst)
    }

    /// One access to two runs of words, of which the first has the lower offset.
    pub fn paired(&self, parts: [&Access; 2]) -> Option<Inst> {
        let ([low, high], family) = (parts, &FILE.family[parts[0].kind.family]);
        if low.is_image {
            return self.widened(&parts);
        }
        let width = low.width(low.words).filter(|_| low.words == high.words)?;
        let mut strides = family.pairs.iter().map(|(infix, stride)| (infix, 4 * i64::from(low.words) * stride));
        let fits =
            |bytes: i64, stride: i64| bytes % stride == 0 && (0..=family.most_strides).contains(&(bytes / stride));
        let (infix, stride) = strides.rfind(|&(_, stride)| parts.iter().all(|it| fits(it.offset, stride)))?;
        let Kind { prefix, suffix, .. } = &low.kind;
        let mut inst = Self::retyped(&parts, Opcode::named(&format!("{prefix}{infix}_{width}{suffix}"))?);
        inst.operands.retain(|it| it.field != Field::Offset);
        let last = if low.data.written { Field::Addr } else { Field::Data0 };
        let at = inst.operands.iter().position(|it| it.field == last)? + 1;
        let second = (!low.data.written).then_some(Operand { field: Field::Data1, ..high.data });
        let offset = |(field, it): (Field, &Access)| Operand::new(field, Value::Imm(it.offset / stride));
        inst.operands
            .insert_many(at, second.into_iter().chain([(Field::Offset0, low), (Field::Offset1, high)].map(offset)));
        let inst = if low.data.written { self.with_tuple(inst, &parts)? } else { inst };
        self.is(Property::Encodable, &inst).then_some(inst)
    }
}
