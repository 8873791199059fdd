//! The words that follow an instruction's operands in assembly, made from the numbers that MIR has for them.

use super::operands::unprintable;
use crate::asm::lex::split_name;
use crate::{Field, Inst, Operand, Result, Rules, Trait, Value};
use itertools::Itertools;

/// The order in which the assembler wants them. All others stand where the `*` is.
#[rustfmt::skip]
const ORDER: [&str; 40] = [
    "format", "addr64", "idxen", "offen", "offset", "offset0", "offset1", "dmask", "dim", "unorm", "bitop3", "op_sel",
    "op_sel_hi", "neg_lo", "neg_hi", "clamp", "*", "row_mask", "bank_mask", "bound_ctrl", "fi", "dst_sel", "dst_unused",
    "src0_sel", "src1_sel", "cbsz", "abid", "blgp", "scale_offset", "cpol", "r128", "a16", "lds", "tfe", "lwe", "da",
    "d16", "gds", "waitvsrc", "waitexp",
];

pub(super) struct Word {
    pub text: String,
    pub field: Option<Field>,
    /// Its place in the assembler's order; 0 if it is no modifier.
    pub rank: usize,
}

impl Word {
    pub fn new(text: &str, rules: &Rules) -> Word {
        let name = split_name(text).0.to_ascii_lowercase();
        let field = rules.modifiers.get(&name).map(|it| it.field);
        let rank = |name: &str| ORDER.iter().position(|it| *it == name);
        let rank = rank(&name).or_else(|| rank(field?.into()).or(rank("*")));
        Word { text: text.to_owned(), field, rank: rank.map_or(0, |rank| rank + 1) }
    }
}

/// `op_sel` and its kin, which gather one bit from the modifiers of each source.
pub(super) fn selects(inst: &Inst) -> Vec<Word> {
    let sources =
        Field::SOURCES.iter().filter(|&&(source, own)| inst.opcode.has(own) && inst.operand(source).is_some());
    let bits = |bit: u8| sources.clone().map(|&(_, own)| inst.imm(own).unwrap_or(0) >> bit & 1).collect_vec();
    let names_halves = inst.operands.iter().any(|it| it.reg().is_some_and(|reg| reg.bits() == 16));
    let lists = match inst.is(Trait::Vop3p) {
        true => vec![("op_sel", bits(2)), ("neg_lo", bits(0)), ("neg_hi", bits(1))],
        false if names_halves => Vec::new(),
        false => vec![("op_sel", [bits(2), bits(3).into_iter().take(1).collect()].concat())],
    };
    let word = |(name, bits): (&str, Vec<i64>)| {
        let rank = ORDER.iter().position(|it| *it == name).map_or(0, |rank| rank + 1);
        Word { text: format!("{name}:[{}]", bits.iter().join(",")), field: None, rank }
    };
    // Only MIR's operands give `op_sel_hi` as bits; it lists that field after `op_sel`.
    let high = (inst.is(Trait::Vop3p) && inst.operand(Field::OpSel).is_some()).then(|| ("op_sel_hi", bits(3)));
    let stated = lists.into_iter().filter(|(_, bits)| bits.contains(&1));
    stated.chain(high.filter(|(_, bits)| !bits.is_empty())).map(word).collect()
}

/// The shortest of the spec's symbols that has one of these prefixes and this value.
fn symbol(prefixes: &[&str], value: i64, rules: &Rules) -> String {
    let symbols = rules.compiler.file.symbols.iter();
    let fitting =
        symbols.filter(|(name, own)| **own == value && prefixes.iter().any(|prefix| name.starts_with(prefix)));
    fitting.map(|(name, _)| name).min_by_key(|name| name.len()).map_or_else(|| value.to_string(), String::clone)
}

fn cache_policy(inst: &Inst, bits: i64, rules: &Rules) -> Vec<String> {
    let has_scopes = rules.target.processor().major >= 12;
    let flags: &[&str] = match rules.target.has("gfx940-insts") && !inst.is(Trait::Smem) {
        _ if has_scopes => &["scale_offset", "nv"],
        false if inst.opcode.name == "BUFFER_WBL2" => &[],
        true => &["sc0", "nt", "sc1"],
        false => &["glc", "slc", "dlc", "scc"],
    };
    let is_set = |word: &&&str| rules.modifiers.get(**word).and_then(|it| it.bits).is_some_and(|bit| bits & bit != 0);
    let (hint, scope) = if has_scopes { (bits & 7, bits >> 3 & 3) } else { (0, 0) };
    let is_atomic = inst.opcode.stem.contains("ATOMIC");
    let is_store = inst.is(Trait::Stores) && !inst.opcode.stem.contains("LOAD");
    let kind = match (is_atomic, is_store) {
        (true, _) => "TH_ATOMIC_",
        (_, true) => "TH_STORE_",
        _ => "TH_LOAD_",
    };
    // One value has two names, and the scope decides between them.
    let bypass = format!("{kind}BYPASS");
    let bypasses = rules.symbol(&bypass) == Some(hint) && rules.symbol("SCOPE_SYS") == Some(scope);
    let hint = (hint != 0).then(|| format!("th:{}", if bypasses { bypass } else { symbol(&[kind], hint, rules) }));
    let scope = (scope != 0).then(|| format!("scope:{}", symbol(&["SCOPE_"], scope, rules)));
    hint.into_iter().chain(scope).chain(flags.iter().filter(is_set).map(|&word| word.to_owned())).collect()
}

fn dpp_control(value: i64) -> Option<String> {
    let rows = [(0x10, "row_shl"), (0x11, "row_shr"), (0x12, "row_ror"), (0x15, "row_share"), (0x16, "row_xmask")];
    let fixed = [
        (0x130, "wave_shl:1"),
        (0x134, "wave_rol:1"),
        (0x138, "wave_shr:1"),
        (0x13c, "wave_ror:1"),
        (0x140, "row_mirror"),
        (0x141, "row_half_mirror"),
        (0x142, "row_bcast:15"),
        (0x143, "row_bcast:31"),
    ];
    let quad = (value < 0x100).then(|| format!("quad_perm:[{}]", (0..4).map(|lane| value >> (2 * lane) & 3).join(",")));
    let row = rows.iter().find(|&&(code, _)| code == value >> 4).map(|(_, name)| format!("{}:{}", name, value & 15));
    quad.or(row).or(fixed.iter().find(|&&(code, _)| code == value).map(|&(_, word)| word.to_owned()))
}

/// The words for the constants whose roles the tables do not name. Assembly's own words for them are not kept.
pub(super) fn unnamed(inst: &Inst, rules: &Rules) -> Result<Vec<String>> {
    const DIMENSIONS: [&str; 8] = ["1D", "2D", "3D", "CUBE", "1D_ARRAY", "2D_ARRAY", "2D_MSAA", "2D_MSAA_ARRAY"];
    // An empty name stands for a constant that other operands imply.
    let names: &[&str] = match inst.opcode.has(Field::Dmask) {
        true if rules.target.processor().major < 10 => &["unorm", "r128", "da", "d16"],
        true if inst.is(Trait::Vimage) => &["dim", "r128", "a16", "d16"],
        true => &["dim", "unorm", "r128", "a16", "d16"],
        false if inst.is(Trait::Exp) => &["vm", "compr", ""],
        false if inst.is(Trait::Vop3p) && inst.operand(Field::OpSel).is_some() => &["", "", ""],
        false if inst.is(Trait::Dpp) => &["fi:1"],
        false => &[],
    };
    let constants = inst.operands.iter().filter(|it| it.field == Field::Other && !matches!(it.value, Value::Reg(_)));
    let word = |(at, constant): (usize, &Operand)| match (names.get(at), constant.value) {
        (Some(&"dim"), Value::Imm(dim @ 0..8)) => Some(Ok(format!("dim:SQ_RSRC_IMG_{}", DIMENSIONS[dim as usize]))),
        (_, Value::Imm(0)) | (Some(&""), Value::Imm(_)) => None,
        (Some(&name), Value::Imm(-1 | 1)) => Some(Ok(name.to_owned())),
        _ => Some(Err(lost(inst))),
    };
    constants.enumerate().filter_map(word).collect()
}

fn lost(inst: &Inst) -> crate::Error {
    unprintable(inst, "the text of one of its modifiers is not kept")
}

/// The words that give one field its value. A field that has its default needs none.
pub(super) fn words(inst: &Inst, field: Field, rules: &Rules) -> Result<Vec<Word>> {
    let lost = || lost(inst);
    let value = match inst.operand(field).filter(|_| field != Field::Other).map(|it| it.value) {
        Some(Value::Symbol(_)) => return Err(lost()),
        Some(Value::Imm(value)) => value,
        _ => return Ok(Vec::new()),
    };
    let name: &str = field.into();
    let texts = match field {
        Field::Cpol => cache_policy(inst, value, rules),
        Field::DppCtrl => vec![dpp_control(value).ok_or_else(lost)?],
        Field::DstSel | Field::Src0Sel | Field::Src1Sel => {
            vec![format!("{name}:{}", symbol(&["BYTE_", "WORD_", "DWORD"], value, rules))]
        }
        Field::DstUnused => vec![format!("{name}:{}", symbol(&["UNUSED_"], value, rules))],
        Field::RowMask | Field::BankMask | Field::Dmask => vec![format!("{name}:{value:#x}")],
        Field::Waitvdst if rules.target.processor().major >= 12 => vec![format!("wait_va_vdst:{value}")],
        Field::Waitvdst => vec![format!("wait_vdst:{value}")],
        Field::Waitvsrc => vec![format!("wait_vm_vsrc:{value}")],
        Field::Waitexp => vec![format!("wait_exp:{value}")],
        Field::Offset if inst.is(Trait::Smem) => vec![format!("{name}:{value}")],
        _ if value == 0 => Vec::new(),
        Field::Omod => vec![["mul:2", "mul:4", "div:2"].get(value as usize - 1).ok_or_else(lost)?.to_string()],
        Field::BoundCtrl => vec![format!("{name}:1")],
        Field::Gds | Field::Clamp | Field::Tfe | Field::Lwe => vec![name.to_owned()],
        Field::Offset | Field::Offset0 | Field::Offset1 | Field::Bitop3 | Field::Cbsz | Field::Blgp | Field::Format => {
            vec![format!("{name}:{value}")]
        }
        _ => Vec::new(),
    };
    Ok(texts.iter().map(|text| Word::new(text, rules)).collect())
}
