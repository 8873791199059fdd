//! The names of opcodes, register classes and sub-registers, as the releases of LLVM have had them.

use crate::{Opcode, SlotKind};

/// Suffixes that name the encoding of one generation, which the tables leave out.
const ENCODINGS: [&str; 10] =
    ["_si", "_ci", "_vi", "_gfx6_gfx7", "_gfx9", "_gfx90a", "_gfx10", "_gfx11", "_gfx12", "_gfx1250"];
/// What LLVM has had since release 23 to tell si-insert-waitcnts which copies to wait for. Like a barrier within a wave,
/// they keep their places and emit nothing.
pub(super) const ASYNC_MARKS: [&str; 2] = ["ASYNCMARK", "WAIT_ASYNCMARK"];
/// Until LLVM 12, the additions with a carry had the names of those without.
const CARRIES: [(&str, &str); 3] =
    [("V_ADD_I32", "V_ADD_CO_U32"), ("V_SUB_I32", "V_SUB_CO_U32"), ("V_SUBREV_I32", "V_SUBREV_CO_U32")];

/// The opcode that an instruction with this name and this many results has.
pub(super) fn opcode(name: &str, results: usize) -> Option<&'static Opcode> {
    let exact = Opcode::named(name);
    let has_results = |opcode: &Opcode| opcode.slots.iter().filter(|it| it.kind == SlotKind::Result).count() >= results;
    if exact.is_some_and(has_results) {
        return exact;
    }
    let carry = CARRIES.iter().find_map(|(old, new)| Opcode::named(&format!("{new}{}", name.strip_prefix(old)?)));
    let bare = ENCODINGS.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name);
    // An image opcode names the widths of its data and its address; the tables keep only the second.
    let image = || {
        let at = image_widths(name)?;
        Opcode::named(&format!("{}{}", &name[..at], name[at + 2..].trim_start_matches(|it: char| it.is_ascii_digit())))
    };
    let returning =
        || Opcode::named(&format!("{}_RTN", name.contains("_RTN_").then(|| name.replacen("_RTN_", "_", 1))?));
    (carry.or(exact).or_else(|| name.starts_with("IMAGE_").then(image).flatten()))
        .or_else(|| Opcode::named(bare))
        .or_else(|| Opcode::named(&format!("{bare}_e64")))
        .or_else(returning)
}

/// Where the widths of its operands start in the name of an image opcode.
pub(crate) fn image_widths(name: &str) -> Option<usize> {
    name.match_indices("_V").map(|(at, _)| at).find(|&at| name[at + 2..].starts_with(|it: char| it.is_ascii_digit()))
}

/// The halves of a dual opcode such as `V_DUAL_MOV_B32_e32_X_ADD_F32_e32_gfx11`, which LLVM 16 has without its generation.
pub(super) fn dual(name: &str) -> Option<[&'static Opcode; 2]> {
    let (first, second) = name.strip_prefix("V_DUAL_")?.split_once("_X_")?;
    let second = second.split("_gfx").next()?.trim_end_matches("_e96");
    let half = |name: &str| {
        let name = name.replace("BITOP2", "BITOP3").replace("DOT2C_F32_BF16", "DOT2C_F32_F16");
        ["", "_e32", "_e64"].iter().find_map(|suffix| Opcode::named(&format!("V_{name}{suffix}")))
    };
    Some([half(first)?, half(second)?])
}

/// What a class says of its virtual registers.
pub(super) struct RegisterClass {
    /// How many units of 16 bits each has.
    pub units: u8,
    pub is_vector: bool,
}

pub(super) fn class(name: &str) -> Option<RegisterClass> {
    let bits: u32 =
        name.split('_').find_map(|part| part.trim_start_matches("lo").trim_start_matches("hi").parse().ok())?;
    let is_vector = name.starts_with(['v', 'a']) && bits > 1;
    Some(RegisterClass { units: u8::try_from(if bits == 1 { 4 } else { bits / 16 }).ok()?, is_vector })
}

/// The first unit and the number of units of a sub-register such as `sub2_sub3` or `hi16`.
pub(super) fn sub_register(name: &str) -> Option<(u8, u8)> {
    let (words, half) = match name.len().checked_sub(4).and_then(|at| name.split_at_checked(at)) {
        Some((words, half @ ("lo16" | "hi16"))) => (words, Some(u8::from(half == "hi16"))),
        _ => (name, None),
    };
    let numbers =
        words.split_terminator('_').map(|word| word.strip_prefix("sub")?.parse::<u8>().ok().filter(|&it| it < 32));
    let numbers: Vec<u8> = numbers.collect::<Option<_>>()?;
    let first = 2 * numbers.first().copied().unwrap_or(0);
    match half {
        Some(high) => Some((first + high, 1)),
        None => (numbers.windows(2).all(|pair| pair[0] + 1 == pair[1]) && !numbers.is_empty())
            .then_some((first, 2 * numbers.len() as u8)),
    }
}
