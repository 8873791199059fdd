//! Macros, repetitions and conditions, which `llvm-mc` expands within limits.

use super::lex::Item;
use super::number::{Symbols, value_of};
use crate::{Error, Result};
use std::time::Duration;

/// Directives that only the assembler can expand.
const EXPANDED: [&str; 7] = [".macro", ".rep", ".irp", ".if", ".include", ".altmacro", ".incbin"];
const MOST_LINES: u64 = 2_000_000;
const DEEPEST: usize = 256;
/// A macro may never end, so the assembler gets this long, and more for each line that can be foreseen.
const TIME: Duration = Duration::from_secs(8);
const TIME_PER_LINE: Duration = Duration::from_micros(20);

fn starts_with(name: &str, start: &str) -> bool {
    name.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start))
}

/// The line of the first directive that the assembler has to expand.
pub(crate) fn first_macro(items: &[(u32, Item)]) -> Option<u32> {
    let expands = |name: &str| EXPANDED.iter().any(|it| starts_with(name, it));
    items.iter().find(|(_, item)| matches!(item, Item::Directive(name, _) if expands(name))).map(|&(line, _)| line)
}

/// How long the assembler may take to expand it, unless it is beyond the limits.
pub(crate) fn time_limit(items: &[(u32, Item)]) -> Result<Duration> {
    let (mut repeats, mut lines, mut depth, mut symbols) = (Vec::new(), 0u64, 0usize, Symbols::default());
    for &(line, item) in items {
        let (factor, start): (u64, u32) = repeats.last().copied().unwrap_or((1, line));
        let value = |text| value_of(text, &symbols);
        match item {
            Item::Directive(".rept" | ".rep" | ".irp" | ".irpc", count) => {
                repeats.push((factor.saturating_mul(value(count).unwrap_or(1).max(0) as u64), line));
            }
            Item::Directive(".endr", _) => {
                repeats.pop();
                continue;
            }
            Item::Assignment(name, text) => symbols.extend(value(text).map(|value| (name, value))),
            Item::Directive(".set" | ".equ", text) => {
                symbols.extend(text.split_once(',').and_then(|(name, text)| Some((name.trim(), value(text)?))));
            }
            Item::Directive(name, _) if starts_with(name, ".if") => depth += 1,
            Item::Directive(name, _) if starts_with(name, ".endif") => depth = depth.saturating_sub(1),
            _ => {}
        }
        lines = lines.saturating_add(factor);
        if lines > MOST_LINES {
            return Err(Error::at(start, format!("this expands to more than {MOST_LINES} lines")));
        } else if depth + repeats.len() > DEEPEST {
            return Err(Error::at(line, format!("conditions and repetitions are nested more than {DEEPEST} deep")));
        }
    }
    Ok(TIME + TIME_PER_LINE * lines as u32)
}

/// Gives each instruction the line that the `.loc` before it names, as `llvm-mc -g` writes them.
pub(crate) fn follow_locations(items: &mut [(u32, Item)]) {
    let mut current = 1;
    for (line, item) in items {
        if let Item::Directive(".loc", arguments) = item {
            current = arguments.split_whitespace().nth(1).and_then(|it| it.parse().ok()).unwrap_or(current);
        }
        *line = current;
    }
}
