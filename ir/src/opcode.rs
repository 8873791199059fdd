//! The opcode tables that `tables/generator` writes from LLVM.
//!
//! The tables are sorted text. A row is parsed when it is first asked for, so start-up costs next to nothing.

use crate::Reg;
use std::str::FromStr;
use std::sync::{LazyLock, OnceLock};
use strum::{EnumString, IntoStaticStr};

/// The role of an operand, under LLVM's name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum Field {
    Vdst, Vdst1, Sdst, Src0, Src1, Src2, Src3, Old, Imm, Simm16,
    Src0Modifiers, Src1Modifiers, Src2Modifiers, Clamp, Omod, OpSel, Bitop3,
    DppCtrl, RowMask, BankMask, BoundCtrl, DstSel, DstUnused, Src0Sel, Src1Sel, Cbsz, Blgp, Scale0, Scale1,
    Vdata, Vaddr, Vaddr1, Vaddr2, Vaddr3, Saddr, Srsrc, Ssamp, Soffset, Sbase, Sdata, Addr, Data0, Data1,
    Offset, Offset0, Offset1, Cpol, Swz, Gds, Format, Dmask, Tfe, Lwe, Tgt, Waitvdst, Waitvsrc, Waitexp,
    /// An explicit operand whose role no rule needs.
    Other,
    /// A register that the opcode reads or writes without naming it.
    Implicit,
}

impl Field {
    /// The sources that can have modifiers, each with the field that holds them.
    pub(crate) const SOURCES: [(Field, Field); 3] =
        [(Field::Src0, Field::Src0Modifiers), (Field::Src1, Field::Src1Modifiers), (Field::Src2, Field::Src2Modifiers)];

    /// The field that holds the modifiers of this source.
    pub(crate) fn modifiers(self) -> Option<Field> {
        Field::SOURCES.iter().find_map(|&(source, modifiers)| (source == self).then_some(modifiers))
    }
}

/// A property of an opcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString)]
#[strum(serialize_all = "snake_case")]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum Trait {
    Salu, Valu, Sopp, Vopc, Vop3, Vop3p, Vintrp, Sdwa, Dpp, Trans, Mubuf, Mtbuf, Smem, Mimg, Vimage, Vsample, Exp,
    Flat, Ds, Spill, Ldsdir, Vinterp, UsesLgkm, UsesTensor, UsesAsync, ScalarStore, Global, Scratch, FpAtomic, Mai,
    Dot, AtomicNoret, AtomicRet, Wmma, Swmmac, TiedUnread, Gws, Loads, Stores, Branch, Call, Returns, NoFallThrough,
    Meta, Compare, SideEffects, Dgemm, XdlUnit, Fp4Result, Fp8Result, Pseudo,
}

/// The opcodes that readers and proofs treat each in a way of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
#[allow(missing_docs)]
#[rustfmt::skip]
pub enum Role {
    Phi, Copy, ImplicitDef, RegSequence, InsertSubreg, Kill, AtomicFence, Other,
    #[strum(serialize = "INLINEASM", serialize = "INLINEASM_BR")] InlineAsm,
    #[strum(serialize = "S_NOP")] Nop,
    #[strum(serialize = "S_BRANCH")] Jump,
    #[strum(serialize = "S_GETPC_B64", serialize = "S_GETPC_B64_pseudo")] GetPc,
    #[strum(serialize = "S_CODE_END")] CodeEnd,
    #[strum(serialize = "S_CLAUSE")] Clause,
    #[strum(serialize = "S_DELAY_ALU")] DelayAlu,
    #[strum(serialize = "S_TRAP")] Trap,
    #[strum(serialize = "S_SET_VGPR_MSB")] SelectBanks,
    #[strum(serialize = "S_ENDPGM")] EndProgram,
    #[strum(serialize = "S_RFE_B64", serialize = "S_RFE_RESTORE_B64")] LeaveTrapHandler,
    #[strum(serialize = "SCHED_BARRIER", serialize = "SCHED_GROUP_BARRIER")] SchedulingBarrier,
    #[strum(serialize = "V_READLANE_B32")] ReadLane,
    #[strum(serialize = "V_WRITELANE_B32")] WriteLane,
    #[strum(serialize = "S_SEXT_I32_I8", serialize = "S_SEXT_I32_I16")] SignExtend,
    #[strum(serialize = "S_ADD_PC_I64")] AddPc,
    #[strum(serialize = "S_ADD_U32", serialize = "S_ADD_I32", serialize = "S_ADDC_U32", serialize = "S_ADDK_I32")]
    #[strum(serialize = "S_ADD_U64", serialize = "S_ADD_F16", serialize = "S_ADD_F32")]
    #[strum(serialize = "S_ADD_U64_PSEUDO", serialize = "S_ADD_CO_PSEUDO")] ScalarAdd,
    #[strum(serialize = "S_MOV_B32", serialize = "S_MOV_B32_term", serialize = "S_MOV_B32_sideeffects")]
    #[strum(serialize = "S_MOV_B64", serialize = "S_MOV_B64_term")] ScalarMove,
    #[strum(serialize = "S_MOVRELS_B32", serialize = "S_MOVRELS_B64", serialize = "S_MOVRELSD_2_B32")]
    #[strum(serialize = "S_MOVRELD_B32", serialize = "S_MOVRELD_B64")] RelativeMove,
}

/// What an explicit operand may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotKind {
    /// A register that is written.
    Result,
    /// A register that is read.
    Register,
    /// A register that is read, or a constant.
    Source,
    /// A constant.
    Immediate,
}

/// One explicit operand of an opcode.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    /// Its role.
    pub field: Field,
    /// What it may be.
    pub kind: SlotKind,
    /// The result that must be the same register.
    pub tied: Option<u8>,
    /// Which pair of bits of `s_set_vgpr_msb` extends its register number.
    pub bank: Option<u8>,
}

/// A register that an opcode uses without naming it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Implicit {
    pub(crate) reg: Reg,
    pub(crate) written: bool,
}

/// An opcode, as MIR names it.
#[derive(Debug)]
pub struct Opcode {
    /// A dense number, below [`Opcode::count`].
    pub id: u16,
    /// The full MIR name, such as `V_ADD_U32_e32`.
    pub name: &'static str,
    /// The name without its encoding, such as `V_ADD_U32`.
    pub stem: &'static str,
    /// Which of the special opcodes it is.
    pub role: Role,
    /// The explicit operands, in MIR's order.
    pub slots: Vec<Slot>,
    /// The registers that it uses without naming them.
    pub implicit: Vec<Implicit>,
    traits: u64,
    passes: &'static str,
}

/// The rows of a table, without its heading.
pub(crate) fn rows(table: &'static str) -> impl Iterator<Item = &'static str> {
    table.lines().skip(1)
}

struct Index<T> {
    rows: Vec<(&'static str, &'static str)>,
    parsed: Vec<OnceLock<Box<T>>>,
}

impl<T> Index<T> {
    fn new(table: &'static str) -> Self {
        let rows: Vec<_> = rows(table).filter_map(|row| row.split_once('\t')).collect();
        Index { parsed: rows.iter().map(|_| OnceLock::new()).collect(), rows }
    }

    fn get(&self, name: &str, parse: fn(usize, &'static str, &'static str) -> T) -> Option<&T> {
        let at = self.rows.binary_search_by_key(&name, |&(name, _)| name).ok()?;
        let (name, row) = self.rows[at];
        Some(self.parsed[at].get_or_init(|| Box::new(parse(at, name, row))))
    }
}

static OPCODES: LazyLock<Index<Opcode>> = LazyLock::new(|| Index::new(include_str!("../tables/opcodes.tsv")));
static MNEMONICS: LazyLock<Index<Mnemonic>> = LazyLock::new(|| Index::new(include_str!("../tables/mnemonics.tsv")));
static SHAPES: LazyLock<Vec<&str>> = LazyLock::new(|| rows(include_str!("../tables/shapes.tsv")).collect());

fn cell<T: FromStr>(text: &str) -> T {
    text.parse().unwrap_or_else(|_| panic!("the generated tables hold an unexpected `{text}`"))
}

impl Opcode {
    /// Whether it is a memory instruction whose results arrive at some later time.
    pub fn loads_registers(&self) -> bool {
        use Trait::{Ds, Flat, Ldsdir, Mimg, Mtbuf, Mubuf, Smem, Vimage, Vsample};
        [Smem, Mubuf, Mtbuf, Mimg, Vimage, Vsample, Flat, Ds, Ldsdir].into_iter().any(|it| self.is(it))
            && self.slots.first().is_some_and(|it| it.kind == SlotKind::Result)
    }

    /// The opcode that LLVM 22's MIR calls `name`.
    pub fn named(name: &str) -> Option<&'static Opcode> {
        OPCODES.get(name, Opcode::parse)
    }

    /// An opcode that the tables are known to hold.
    pub fn known(name: &'static str) -> &'static Opcode {
        Opcode::named(name).unwrap_or_else(|| panic!("the opcode table lacks {name}"))
    }

    /// How many opcodes there are.
    pub fn count() -> usize {
        OPCODES.rows.len()
    }

    /// Every opcode.
    pub fn all() -> impl Iterator<Item = &'static Opcode> {
        OPCODES.rows.iter().filter_map(|(name, _)| Opcode::named(name))
    }

    /// Whether the opcode has a property.
    #[inline]
    pub fn is(&self, wanted: Trait) -> bool {
        self.traits >> wanted as u32 & 1 == 1
    }

    /// Whether one of its explicit operands has this role.
    pub fn has(&self, field: Field) -> bool {
        self.slots.iter().any(|slot| slot.field == field)
    }

    /// Whether it uses a register without naming it.
    pub(crate) fn implies(&self, reg: Reg, written: bool) -> bool {
        self.implicit.contains(&Implicit { reg, written })
    }

    /// The passes of a matrix instruction in a family, where its operands do not decide them.
    pub fn passes(&self, family: &str) -> Option<u8> {
        self.passes.split(' ').find_map(|entry| entry.strip_prefix(family)?.strip_prefix('=')).map(cell)
    }

    fn parse(id: usize, name: &'static str, shape: &'static str) -> Opcode {
        let columns: Vec<&'static str> = SHAPES[cell::<usize>(shape)].split('\t').collect();
        let words = |column: usize| columns[column].split_whitespace();
        let lower_case = name.as_bytes().windows(2).position(|pair| pair[0] == b'_' && pair[1].is_ascii_lowercase());
        Opcode {
            id: id as u16,
            name,
            stem: &name[..lower_case.unwrap_or(name.len())],
            role: name.parse().unwrap_or(Role::Other),
            traits: words(0).fold(0, |traits, word| traits | 1 << cell::<Trait>(word) as u32),
            slots: words(1).map(Slot::parse).collect(),
            implicit: words(2)
                .filter_map(|word| word.split_once(':'))
                .filter_map(|(reg, kind)| Some(Implicit { reg: Reg::from_mir(reg)?, written: kind == "d" }))
                .collect(),
            passes: columns[3],
        }
    }
}

impl PartialEq for Opcode {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Opcode {}

impl Slot {
    fn parse(word: &str) -> Slot {
        let (word, bank) = word.split_once('@').map_or((word, None), |(word, bank)| (word, Some(cell(bank))));
        let (word, tied) = word.split_once('=').map_or((word, None), |(word, tied)| (word, Some(cell(tied))));
        let kind = match &word[word.len() - 1..] {
            "d" => SlotKind::Result,
            "r" => SlotKind::Register,
            "x" => SlotKind::Source,
            _ => SlotKind::Immediate,
        };
        Slot { field: cell(&word[..word.len() - 2]), kind, tied, bank }
    }
}

/// One comma-separated part of an assembly instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    /// The explicit operand with this index.
    Slot(usize),
    /// The word `off`.
    Off,
    /// VCC, which the opcode uses implicitly.
    Vcc,
    /// Something else that the opcode fixes.
    Fixed,
}

/// Words after the operands that select an opcode rather than set one of its fields.
pub(crate) const KEYWORDS: [&str; 5] = ["offen", "idxen", "addr64", "lds", "tfe"];

/// The bit of one of [`KEYWORDS`], or 0.
pub(crate) fn keyword(word: &str) -> u8 {
    KEYWORDS.iter().position(|&known| known == word).map_or(0, |at| 1 << at)
}

/// One way to write an opcode in assembly.
#[derive(Debug)]
pub(crate) struct Form {
    pub opcode: &'static Opcode,
    /// One bit for each major version that prints it this way.
    pub majors: u16,
    pub parts: Vec<Part>,
    /// One bit for each of [`KEYWORDS`].
    pub keywords: u8,
    /// The registers that its parts take: for each encoding, one word for each part. `asm/widths.rs` reads them.
    pub registers: &'static str,
}

/// An assembly mnemonic.
#[derive(Debug)]
pub(crate) struct Mnemonic {
    pub name: &'static str,
    /// One bit for each processor whose assembler takes it.
    pub processors: u64,
    pub forms: Vec<Form>,
}

impl Mnemonic {
    pub fn named(name: &str) -> Option<&'static Mnemonic> {
        MNEMONICS.get(name, Mnemonic::parse)
    }

    /// Its name without the suffix for an encoding.
    pub fn bare_name(&self) -> &'static str {
        ["_e64_dpp", "_e32", "_e64", "_dpp", "_sdwa"]
            .iter()
            .find_map(|it| self.name.strip_suffix(it))
            .unwrap_or(self.name)
    }

    pub fn all() -> impl Iterator<Item = &'static Mnemonic> {
        MNEMONICS.rows.iter().filter_map(|(name, _)| Mnemonic::named(name))
    }

    fn parse(_: usize, name: &'static str, row: &'static str) -> Mnemonic {
        let mut columns = row.split('\t');
        let processors = columns.next().and_then(|mask| u64::from_str_radix(mask, 16).ok()).unwrap_or(0);
        Mnemonic { name, processors, forms: columns.map(Form::parse).collect() }
    }
}

impl Form {
    /// The role of the operand that a part stands for, if it stands for one.
    pub fn field_of(&self, part: Part) -> Option<Field> {
        if let Part::Slot(at) = part { Some(self.opcode.slots[at].field) } else { None }
    }

    fn parse(text: &'static str) -> Form {
        let columns: Vec<_> = text.split(';').collect();
        let opcode = Opcode::known(columns[0]);
        let words = |column: usize| columns[column].split_whitespace();
        let part = |word| match word {
            "off" => Part::Off,
            "vcc" => Part::Vcc,
            "?" if opcode.has(Field::Simm16) => Part::Slot(opcode.slots.len() - 1),
            "?" | "null" => Part::Fixed,
            index => Part::Slot(cell(index)),
        };
        Form {
            opcode,
            majors: words(1).fold(0, |majors, major| majors | 1 << cell::<u16>(major)),
            parts: words(2).map(part).collect(),
            keywords: words(3).fold(0, |keywords, word| keywords | keyword(word)),
            registers: columns[4],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_of_the_tables_parses_and_can_be_found() {
        assert_eq!(Opcode::all().count(), OPCODES.rows.len());
        assert_eq!(Mnemonic::all().count(), MNEMONICS.rows.len());
        for form in Mnemonic::all().flat_map(|mnemonic| &mnemonic.forms) {
            let fits = |part: &Part| !matches!(part, Part::Slot(at) if *at >= form.opcode.slots.len());
            assert!(form.parts.iter().all(fits), "{}", form.opcode.name);
        }
    }
}
