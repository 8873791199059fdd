//! The reader of assembly.

use crate::Reg;

/// Reads a register's name.
pub(crate) fn register(word: &str) -> Option<Reg> {
    let numbered = || {
        let (prefix, number) = word.split_at(word.find(|letter: char| letter.is_ascii_digit())?);
        Reg::file(prefix)?.slice(number.parse().ok()?, 1)
    };
    Reg::named(word).or_else(numbered)
}

/// The address in the comment that `llvm-objdump` puts after an instruction.
pub(crate) fn listed_address(line: &str) -> Option<u64> {
    u64::from_str_radix(line.split_once("// ")?.1.split_once(':')?.0, 16).ok()
}
