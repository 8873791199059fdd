//! Immediates with a syntax of their own: wait counts, `hwreg`, `sendmsg`, `gpr_idx` and export targets.

use super::lex::{call, names, split_name, words};
use super::number::{Symbols, evaluate, value_of};
use super::operand::names_register;
use crate::Rules;
use crate::error::quote;
use crate::spec::{Counts, WaitForm};

/// The value of an expression that may use the spec's symbols, in any letter case, besides the file's.
pub(super) fn named_value(text: &str, rules: &Rules, symbols: &Symbols) -> Option<i64> {
    let of_spec = |name: &str| rules.symbol(&name.to_ascii_uppercase().replace("HW_REG_WAVE_", "HW_REG_"));
    evaluate(text, &|name| symbols.get(name).copied().or_else(|| of_spec(name)))
}

/// As [`named_value`], where the assembler looks for its own names first. A name with two meanings has no value.
pub(super) fn chosen_value(text: &str, rules: &Rules, symbols: &Symbols) -> Option<i64> {
    let built_in = |name: &str| named_value(name, rules, &Symbols::default());
    let is_ambiguous = |name: &str| symbols.get(name).is_some_and(|&own| built_in(name).is_some_and(|it| it != own));
    named_value(text, rules, symbols).filter(|_| !names(text).any(is_ambiguous))
}

/// The immediate that counts such as `vmcnt(0) & lgkmcnt(1)` spell.
pub(super) fn wait(text: &str, form: &WaitForm, rules: &Rules, symbols: &Symbols) -> Result<i64, String> {
    let (mut counts, mut rest) = (Counts::new(), text);
    while !rest.is_empty() {
        let malformed = || format!("{} is no list of counts", quote(text));
        let (name, after) = split_name(rest);
        let after = after.trim_start().strip_prefix('(').ok_or_else(malformed)?;
        let mut depth = 1;
        let end = after.bytes().position(|byte| {
            depth += i32::from(byte == b'(') - i32::from(byte == b')');
            depth == 0
        });
        let end = end.ok_or_else(malformed)?;
        let name = name.to_ascii_lowercase();
        let (name, saturates) = name.strip_suffix("_sat").map_or((&name[..], false), |name| (name, true));
        let counter = (name.strip_prefix(&form.prefix).and_then(|name| rules.counter_named(name)))
            .filter(|&counter| form.names(counter))
            .ok_or_else(|| format!("this wait has no counter {}", quote(name)))?;
        let capacity = i64::from(rules.counters[counter].capacity);
        let count = value_of(&after[..end], symbols)
            .map(|count| if saturates { count.min(capacity) } else { count })
            .filter(|count| (0..=capacity).contains(count))
            .ok_or_else(|| format!("{name} takes a count from 0 to {capacity}, not {}", quote(&after[..end])))?;
        // As in the assembler, the last mention of a counter wins.
        counts.insert(0, (counter, count as u8));
        rest = after[end + 1..].trim_start_matches([' ', '\t', '&', ',']);
    }
    Ok(form.encode(&counts))
}

/// The value of `hwreg(...)`, `sendmsg(...)` or `gpr_idx(...)`.
pub(super) fn packed(word: &str, rules: &Rules, symbols: &Symbols) -> Option<i64> {
    let (name, arguments) = call(word).filter(|(_, inner)| !names_register(inner, symbols))?;
    let values: Vec<Option<i64>> = words(arguments).iter().map(|word| chosen_value(word, rules, symbols)).collect();
    match (name.to_ascii_lowercase().as_str(), &values[..]) {
        ("hwreg", &[Some(id @ 0..64)]) => Some(id | 31 << 11),
        ("hwreg", &[Some(id @ 0..64), Some(offset @ 0..32), Some(size @ 1..33)]) => {
            Some(id | offset << 6 | (size - 1) << 11)
        }
        ("sendmsg", &[id]) => id,
        ("sendmsg", &[Some(id @ 0..16), Some(operation @ 0..8)]) => Some(id | operation << 4),
        ("sendmsg", &[Some(id @ 0..16), Some(operation @ 0..8), Some(stream @ 0..4)]) => {
            Some(id | operation << 4 | stream << 8)
        }
        ("gpr_idx", _) => values.iter().try_fold(0, |bits, value| Some(bits | (*value)?)),
        _ => None,
    }
}

/// The number of an export target such as `mrt0`.
pub(super) fn export_target(word: &str, rules: &Rules) -> Option<i64> {
    let family = word.trim_end_matches(|it: char| it.is_ascii_digit());
    let number = if family.len() == word.len() { 0 } else { word[family.len()..].parse::<u8>().ok()? };
    Some(rules.symbol(&family.to_ascii_uppercase())? + i64::from(number))
}
