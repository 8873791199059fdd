//! Checks that hold a compiler's whole output, in the layout of LLVM's `update_mir_test_checks.py`.

use super::case::Test;
use itertools::Itertools;
use regex::{Captures, Regex};
use std::collections::HashMap;
use std::sync::LazyLock;

static VIRTUAL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"%\d+").expect("a valid pattern"));

/// The name of a FileCheck variable for a result of an opcode, which none of `names` is.
fn variable(opcode: &str, names: &HashMap<String, String>) -> String {
    let base = if opcode == "IMPLICIT_DEF" { "DEF" } else { opcode.trim_end_matches("_PSEUDO") };
    let base = if base.ends_with(char::is_numeric) { format!("{base}_") } else { base.to_owned() };
    match names.values().filter(|it| it.trim_end_matches(char::is_numeric) == base).count() {
        0 => base,
        number => format!("{base}{number}"),
    }
}

/// A line with variables for its virtual registers, so that their numbers do not matter.
fn with_variables(line: &str, names: &mut HashMap<String, String>) -> String {
    let (results, rest) = line.split_once(" = ").unwrap_or(("", line));
    let opcode = rest.split(' ').find(|it| it.starts_with(char::is_uppercase)).unwrap_or_default();
    let replace = |found: &Captures| match names.get(&found[0]) {
        Some(name) => format!("[[{name}]]"),
        None if found.get(0).is_some_and(|it| it.start() < results.len()) => {
            let name = variable(opcode, names);
            names.insert(found[0].to_owned(), name.clone());
            format!("[[{name}:%[0-9]+]]")
        }
        None => found[0].to_owned(),
    };
    VIRTUAL.replace_all(line, replace).into_owned()
}

/// A test whose checks are this body, as a compiler printed it.
pub fn test(test: &Test, output: &str) -> Test {
    // The label of a lone block is not checked, and the checks stand behind it.
    let is_one_block = output.lines().filter(|it| it.starts_with("  bb.")).count() == 1;
    let (indent, mut names) = (if is_one_block { "    " } else { "  " }, HashMap::new());
    let check = |(at, line): (usize, &str)| match line.strip_prefix(indent).filter(|it| !it.trim().is_empty()) {
        Some(code) if at == 0 => format!("{indent}; CHECK: {}\n", with_variables(code, &mut names)),
        Some(code) => format!("{indent}; CHECK-NEXT: {}\n", with_variables(code, &mut names)),
        None => format!("{indent}; CHECK-NEXT: {{{{{line}$}}}}\n"),
    };
    let lines = output.trim_end().lines().skip(is_one_block.into()).enumerate().map(check).join("");
    let checks = format!("{indent}; CHECK-LABEL: name: {}\n{lines}", test.name);
    let bare = test.function.lines().filter(|it| !it.trim_start().starts_with("; CHECK")).join("\n") + "\n";
    let place = if is_one_block { "  bb.0:\n" } else { "body: |\n" };
    Test { function: bare.replacen(place, &format!("{place}{checks}"), 1), ..test.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_virtual_register_is_named_after_the_opcode_that_defines_it() {
        let mut names = HashMap::new();
        let lines = ["%0:vgpr_32 = IMPLICIT_DEF", "%7:vgpr_32 = IMPLICIT_DEF", "%2:vreg_64 = DS_READ2_B32 %7, %9"];
        let checks = [
            "[[DEF:%[0-9]+]]:vgpr_32 = IMPLICIT_DEF",
            "[[DEF1:%[0-9]+]]:vgpr_32 = IMPLICIT_DEF",
            "[[DS_READ2_B32_:%[0-9]+]]:vreg_64 = DS_READ2_B32 [[DEF1]], %9",
        ];
        assert_eq!(lines.map(|it| with_variables(it, &mut names)), checks);
    }
}
