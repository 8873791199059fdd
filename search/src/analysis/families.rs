//! Which accesses can merge, and the instruction that they become.

use itertools::Itertools;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use waitless_ir::spec::{Formula, Text, Version, read_toml};
use waitless_ir::{Class, Field, Inst, Memory, Opcode, Operand, Reg, Result, Rules, Trait, Value};

/// The suffix of the opcodes whose result lies apart from their sources.
const APART: &str = "_ec";
const DATA: [Field; 4] = [Field::Vdst, Field::Sdst, Field::Vdata, Field::Data0];
const NAMES: [&str; 8] = [
    "mergeable",
    "encodable",
    "tuple_alignment",
    "is_replayed",
    "rebases",
    "rebase_carries",
    "promotes",
    "copies_pair_data",
];

#[derive(Clone, Copy)]
enum Property {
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
    name: (String, String),
    conversion: i64,
    spaces: u32,
    streaming: bool,
    others: Vec<Value>,
}

/// An access that may merge.
#[derive(Clone, Debug)]
pub(crate) struct Access {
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

impl Access {
    pub fn end(&self) -> i64 {
        if self.is_image { i64::MAX } else { self.offset + self.word_bytes * i64::from(self.words) }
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

type Part<'p> = (&'p Inst, &'p Access);

pub(crate) struct Families<'a> {
    rules: &'a Rules,
    /// The classes, and then each family's `is`.
    formulas: Vec<Formula>,
}

impl<'a> Families<'a> {
    pub fn new(rules: &'a Rules) -> Result<Families<'a>> {
        let texts = NAMES.iter().map(|name| &FILE.classes[*name]).chain(FILE.family.iter().map(|it| &it.is));
        Ok(Families { rules, formulas: rules.formulas(texts)? })
    }

    fn value(&self, class: Property, inst: &Inst) -> i64 {
        self.rules.meaning(inst).value(&self.formulas[class as usize])
    }

    pub(crate) fn rebase_carries(&self) -> bool {
        self.value(Property::RebaseCarries, &crate::analysis::facts::nop(1)) != 0
    }

    pub(crate) fn copies_pair_data(&self, inst: &Inst) -> bool {
        self.value(Property::CopiesPairData, inst) != 0
    }

    /// Whether constants can move between an access's address and its offset.
    pub(crate) fn promotes(&self, inst: &Inst) -> bool {
        self.value(Property::Promotes, inst) != 0 && !inst.marked(waitless_ir::Mark::Kept)
    }

    /// Whether an access can be encoded with another offset.
    pub(crate) fn fits(&self, inst: &Inst, offset: i64) -> bool {
        let mut moved = inst.clone();
        moved.set_imm(Field::Offset, offset);
        self.value(Property::Encodable, &moved) != 0
    }

    pub(crate) fn widest(&self, access: &Access) -> u16 {
        FILE.family[access.kind.family].widths.values().copied().max().unwrap_or(u16::MAX)
    }

    pub(crate) fn access(&self, inst: &Inst) -> Option<Access> {
        let family = self.formulas[NAMES.len()..].iter().position(|is| self.rules.meaning(inst).is(is))?;
        let is_plain = |it: &Operand| !it.tied && !it.undef && !it.indexed && !matches!(it.value, Value::Symbol(_));
        // The first part of a spill may define the whole tuple, which the merged access would no longer do.
        let defines_more = inst.listed.iter().any(|it| it.written);
        let is_last_use = inst.memory.as_deref().is_some_and(|it| it.last_use);
        if self.value(Property::Mergeable, inst) == 0
            || defines_more
            || is_last_use
            || !inst.operands.iter().all(is_plain)
        {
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
            false => inst.imm(Field::Offset).unwrap_or(0) * self.rules.meaning(inst).value(Class::OffsetUnit),
        };
        let parts = name.split('_').collect_vec();
        let mut name = match parts.iter().position(|part| FILE.family[family].widths.get(*part) == Some(&words)) {
            Some(at) if inst.opcode.has(Field::Offset) => {
                (parts[..at].join("_"), parts[at + 1..].iter().map(|part| format!("_{part}")).collect())
            }
            _ => (is_image.then(|| name.to_owned())?, String::new()),
        };
        let shared = inst.operands.iter().filter(|it| !DATA.contains(&it.field));
        let shared = shared.filter(|it| ![Field::Offset, Field::Dmask, Field::Format].contains(&it.field));
        let is_address = |it: &&Operand| !matches!(it.field, Field::Cpol | Field::Implicit);
        let (base, others): (Vec<&Operand>, Vec<&Operand>) = shared.partition(is_address);
        let (base, mut others): (_, Vec<_>) =
            (base.iter().map(|it| it.value).collect(), others.iter().map(|it| it.value).collect());
        let (mut spaces, streaming) = inst.memory.as_deref().map_or((0, false), |it| (it.spaces, it.streaming));
        let (stem, joins) = (name.0.clone(), &FILE.family[family].joins);
        if let Some((_, joined)) = joins.iter().find(|it| spaces != 0 && [it.0, it.1].contains(&&stem)) {
            // The two differ in their address spaces and implicit operands.
            (name.0, spaces) = (joined.clone(), u32::MAX);
            others.retain(|it| !matches!(it, Value::Reg(_)));
        }
        let kind = Kind {
            family,
            name,
            conversion: self.rules.meaning(inst).value(Class::Conversion),
            spaces,
            streaming,
            others,
        };
        Some(Access {
            kind,
            base,
            offset,
            words,
            data,
            word_bytes: self.rules.meaning(inst).value(Class::PieceBytes),
            stem,
            is_image,
        })
    }

    /// The first part under another opcode, with the memory operands of all.
    fn retyped(&self, parts: &[Part], opcode: &'static Opcode) -> Inst {
        let mut inst = Inst::new(opcode, parts[0].0.line);
        inst.operands = parts[0].0.operands.clone();
        inst.memory = parts[0].0.memory.as_deref().map(|first| {
            let all = || parts.iter().filter_map(|it| it.0.memory.as_deref());
            let (invariant, lines) = (all().all(|it| it.invariant), parts.iter().map(|it| it.0.line).collect());
            let spaces = all().fold(0, |spaces, it| spaces | it.spaces);
            let bytes = all().fold(0u32, |bytes, it| bytes.saturating_add(it.bytes));
            Box::new(Memory {
                invariant,
                lines,
                spaces,
                bytes,
                scopes: Vec::new(),
                noalias: Vec::new(),
                ..first.clone()
            })
        });
        inst
    }

    /// Gives a merged access the tuple that its parts' physical registers make, if they make one.
    fn with_tuple(&self, mut inst: Inst, parts: &[Part]) -> Option<Inst> {
        let (data, words) = (parts[0].1.data, parts.iter().map(|it| it.1.words).sum::<u16>());
        let most = self.value(Property::TupleAlignment, &inst) as u16;
        let is_aligned = |first: u16, words: u16| first.is_multiple_of(words.next_power_of_two().min(most));
        let starts = parts.iter().scan(0, |start, it| Some((std::mem::replace(start, *start + it.1.words), it.1)));
        let value = match data.value {
            Value::Reg(first) => {
                let whole = Reg::words(first.first_word(), words);
                let is_placed = |(start, it): (u16, &Access)| {
                    it.data.reg() == Some(Reg::words(first.first_word() + start, it.words))
                };
                let is_one_file = [Reg::SGPRS, Reg::VGPRS, Reg::AGPRS].iter().any(|file| file.contains(whole));
                let feeds_itself = data.written && inst.reads().any(|source| source.overlaps(whole));
                (starts.clone().all(is_placed) && is_one_file && is_aligned(first.first_word(), words) && !feeds_itself)
                    .then_some(Value::Reg(whole))?
            }
            // A scalar part can only be copied out of a tuple at a place where a tuple of its own could start.
            Value::Virtual(first)
                if starts
                    .clone()
                    .all(|(start, it)| it.data.reg().is_none() && (first.vector || is_aligned(start, it.words))) =>
            {
                Value::Virtual(waitless_ir::Virtual { first: 0, units: 2 * words as u8, ..first })
            }
            _ => return None,
        };
        inst.operands.iter_mut().find(|it| it.field == data.field)?.value = value;
        Some(inst)
    }

    /// One access to all the words of these, which follow each other.
    pub(crate) fn widened(&self, parts: &[Part]) -> Option<Merged> {
        let ((first, access), words) = (parts[0], parts.iter().map(|it| it.1.words).sum::<u16>());
        let align = first.memory.as_deref().map_or(0, |it| i64::from(it.align));
        let opcode = match FILE.family[access.kind.family].widths.iter().find(|it| *it.1 == words) {
            Some((width, _)) => {
                let is_apart = self.value(Property::IsReplayed, first) != 0
                    && first.memory.is_some()
                    && align < 4 * i64::from(words);
                let (joined, after) = &access.kind.name;
                let before = if parts.iter().all(|it| it.1.stem == access.stem) { &access.stem } else { joined };
                Opcode::named(&format!("{before}_{width}{after}{}", if is_apart { APART } else { "" }))?
            }
            None => access.is_image.then_some(first.opcode)?,
        };
        let mut inst = self.with_tuple(self.retyped(parts, opcode), parts)?;
        if access.is_image {
            inst.set_imm(Field::Dmask, parts.iter().map(|it| it.1.offset).sum());
        }
        if inst.is(Trait::Mtbuf) {
            let fits = |inst: &Inst| {
                self.rules.meaning(inst).value(Class::Conversion) == access.kind.conversion
                    && self.rules.meaning(inst).value(Class::FormatComponents) == words.into()
            };
            (1..128).find(|&format| {
                inst.set_imm(Field::Format, format);
                fits(&inst)
            })?;
        }
        let is_aligned = align.max(self.rules.meaning(first).value(Class::NeededAlignment))
            >= self.rules.meaning(&inst).value(Class::NeededAlignment);
        (is_aligned && self.value(Property::Encodable, &inst) != 0).then_some(Merged { inst, rebase: 0 })
    }

    /// One access to two elements of one size, of which the first has the lower offset.
    pub(crate) fn paired(&self, parts: [Part; 2]) -> Option<Merged> {
        let ([(first, low), (_, high)], family) = (parts, &FILE.family[parts[0].1.kind.family]);
        let width = family
            .widths
            .iter()
            .find(|it| *it.1 == low.words && low.words == high.words && low.end() <= high.offset)?
            .0;
        let rebases = self.value(Property::Rebases, first) != 0 && first.reg(Field::Addr).is_none();
        // A round base is likelier to serve other pairs too.
        let bases = |stride: i64| {
            let round = (0..=8).rev().map(move |bits| low.offset - low.offset.rem_euclid(stride << bits));
            round.chain([low.offset]).filter(move |_| rebases)
        };
        let strides = || family.pairs.iter().map(|(suffix, stride)| (suffix, 4 * i64::from(low.words) * stride));
        let rebased = strides().flat_map(|(suffix, stride)| bases(stride).map(move |base| (suffix, stride, base)));
        let (suffix, stride, rebase) =
            strides().rev().map(|(suffix, stride)| (suffix, stride, 0)).chain(rebased).find(|&(_, stride, base)| {
                [low, high].iter().all(|it| {
                    (it.offset - base) % stride == 0
                        && (0..=family.most_strides).contains(&((it.offset - base) / stride))
                })
            })?;
        let (before, after) = &low.kind.name;
        let mut inst = self.retyped(&parts, Opcode::named(&format!("{before}{suffix}_{width}{after}"))?);
        inst.operands.retain(|it| it.field != Field::Offset);
        let at = inst
            .operands
            .iter()
            .position(|it| it.field == if low.data.written { Field::Addr } else { Field::Data0 })?
            + 1;
        let second = (!low.data.written).then_some(Operand { field: Field::Data1, ..high.data });
        let offset = |(field, it): (Field, &Access)| Operand::new(field, Value::Imm((it.offset - rebase) / stride));
        inst.operands
            .insert_many(at, second.into_iter().chain([(Field::Offset0, low), (Field::Offset1, high)].map(offset)));
        let is_one_file =
            [low, high].iter().map(|it| it.data.reg().is_some_and(|reg| Reg::AGPRS.contains(reg))).all_equal();
        let inst = if low.data.written { self.with_tuple(inst, &parts)? } else { inst };
        (is_one_file && self.value(Property::Encodable, &inst) != 0).then_some(Merged { inst, rebase })
    }
}
