//! Rewrites the IR that LLVM 22 prints, so that older releases of llc can read it.
//!
//! Only hints go, and pointers get types, so the program does the same. This covers what optimised kernels use and
//! no more: what it misses, llc refuses.

use itertools::Itertools;
use regex::{Captures, Regex};
use std::collections::HashMap;

/// Syntax, the first release that reads it, and what earlier ones get in its place.
const NEWER_SYNTAX: [(&str, u32, &str); 17] = [
    (r"(?m)^target datalayout.*$", 22, ""),
    (r" nocreateundeforpoison| dead_on_return", 22, ""),
    (r#""target-features"="[^"]*""#, 22, ""),
    (r"(?m)^.*@llvm\.lifetime\..*$", 22, ""),
    (r"(?m)(@llvm\.amdgcn\.make\.buffer\.rsrc)\.p8(\.p\d\(.*), i64( [^,]*)?(, i32[^,]*)$", 22, "$1$2, i32$3$4"),
    (r" captures\([^)]*\)| initializes\((\([^)]*\),? ?)*\)", 21, ""),
    (r" samesign", 20, ""),
    (r"(getelementptr(?: inbounds)?)(?: nusw)?(?: nuw)?", 19, "$1"),
    (r" range\([^)]*\)|, !mmra ![0-9]+", 19, ""),
    (r"trunc(?: nuw)?(?: nsw)?", 19, "trunc"),
    (r"(@llvm\.amdgcn\.(?:readfirstlane|readlane|writelane|permlanex?16))\.i32", 19, "$1"),
    (r#"(!"amdhsa_code_object_version", i32) 600"#, 19, "$1 500"),
    (r" nneg| disjoint| writable| dead_on_unwind| nofpclass\([^)]*\)", 18, ""),
    (r" memory\([^)]*\)", 16, ""),
    (r"(?m)^@(llvm\.compiler\.used|__hip_cuid_) .*$", 15, ""),
    (r" nocallback", 15, ""),
    (r"(= !.i32) 8, ", 15, "$1 7, "),
];
const FIRST_WITH_SPLATS: u32 = 19;
const FIRST_WITH_OPAQUE_POINTERS: u32 = 15;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// Splits at a character, outside brackets.
fn split(text: &str, separator: char) -> Vec<&str> {
    let mut depth = 0;
    let is_end = |it: char| {
        depth += i32::from("([{<".contains(it)) - i32::from(")]}>".contains(it));
        depth == 0 && it == separator
    };
    text.split(is_end).map(str::trim).collect()
}

/// A value after its type.
struct Typed {
    of: String,
    value: String,
}

fn typed(text: &str) -> Typed {
    let words = split(text, ' ');
    let length = 1 + usize::from(words.get(1).is_some_and(|it| it.starts_with("addrspace(")));
    Typed { of: words[..length].join(" "), value: words[length..].join(" ") }
}

/// The type that the indices of a `getelementptr` lead to.
fn element(whole: &str, indices: &[&str], structs: &HashMap<&str, &str>) -> Option<String> {
    let step = |outer: String, index: &&str| {
        let outer = structs.get(&*outer).copied().unwrap_or(&outer);
        match outer.strip_prefix('{') {
            Some(fields) => split(fields.strip_suffix('}')?, ',')
                .get(typed(index).value.parse::<usize>().ok()?)
                .map(|it| (*it).to_owned()),
            None => outer.get(..outer.len().checked_sub(1)?)?.split_once(" x ").map(|(_, element)| element.to_owned()),
        }
    };
    indices.iter().skip(1).try_fold(whole.to_owned(), step)
}

/// An instruction that uses memory, with casts around it; `number` names them.
fn with_casts(found: &Captures, number: usize, structs: &HashMap<&str, &str>) -> Option<String> {
    let (result, operation, mut operands) = (&found[1], &found[2], split(&found[3], ','));
    if operation == "alloca" {
        return Some(format!(
            "%made.{number} = alloca {}\n{result}bitcast {} addrspace(5)* %made.{number} to ptr addrspace(5)",
            &found[3], operands[0]
        ));
    }
    let at = usize::from(!operation.starts_with("atomicrmw") && !operation.starts_with("cmpxchg"));
    let pointee = typed(operands.get(1 - at)?).of;
    let Typed { of: pointer_type, value: rest } = typed(operands.get(at)?);
    let space = pointer_type.strip_prefix("ptr")?;
    let words = split(&rest, ' ');
    let length = words.iter().position(|it| it.starts_with('(')).map_or(1, |at| at + 1);
    let length = if rest.starts_with('%') { 1 } else { length };
    let cast = format!("%cast.{number} = bitcast {pointer_type} {} to {pointee}{space}*", words[..length].join(" "));
    let operand = format!("{pointee}{space}* %cast.{number} {}", words[length..].join(" "));
    operands[at] = &operand;
    let operation = format!("{operation} {}", operands.join(", "));
    if !operation.starts_with("getelementptr") {
        return Some(format!("{cast}\n{result}{operation}"));
    }
    let indices = operands[2..].iter().copied().filter(|it| !it.starts_with('!')).collect_vec();
    let element = element(&pointee, &indices, structs)?;
    Some(format!(
        "{cast}\n%made.{number} = {operation}\n{result}bitcast {element}{space}* %made.{number} to {pointer_type}"
    ))
}

/// Makes every pointer one to bytes, and casts it where it is used.
fn with_typed_pointers(text: &str) -> String {
    let structs: HashMap<&str, &str> = text.lines().filter_map(|line| line.split_once(" = type ")).collect();
    let global = |found: Captures| {
        let (name, space, content) = (&found[1], &found[2], typed(found[3].trim_end_matches(',')).of);
        (name.to_owned(), format!("bitcast ({} {space}* {name} to ptr {space})", content.trim_end_matches(',')))
    };
    let definitions =
        pattern(r"(?m)^(@[\w.$]+) = .*?(addrspace\(\d+\)) (?:externally_initialized )?(?:global|constant) (.*)$");
    let globals: HashMap<String, String> = definitions.captures_iter(text).map(global).collect();
    let names = pattern(r"@[\w.$]+");
    let access = pattern(
        r"^ +((?:%\S+ = )?)((?:load|store|getelementptr|cmpxchg|alloca|atomicrmw(?: volatile)? \w+)(?: atomic| weak| volatile| inbounds)*) (.*)$",
    );
    let convert = |(number, line): (usize, &str)| {
        let cast = |found: &Captures| {
            globals.get(&found[0]).filter(|_| line.starts_with(' ')).map_or(found[0].to_owned(), String::clone)
        };
        let line = names.replace_all(line, cast);
        access
            .captures(&line)
            .and_then(|found| with_casts(&found, number, &structs))
            .unwrap_or_else(|| line.to_string())
    };
    pattern(r"([ (\[])ptr\b( addrspace\(\d+\))?")
        .replace_all(&text.lines().enumerate().map(convert).join("\n"), "${1}i8$2*")
        .into_owned()
}

/// The IR for a release.
pub fn for_release(text: &str, release: u32) -> String {
    let mut text = text.to_owned();
    for (newer, _, older) in NEWER_SYNTAX.into_iter().filter(|&(_, since, _)| release < since) {
        text = pattern(newer).replace_all(&text, older).into_owned();
    }
    let (splat, vector) = (pattern(r"splat \(([^)]*)\)"), pattern(r"<(\d+) x "));
    // A splat has the length of the last vector type before it.
    let spell_out = |line: &str| {
        let elements = |found: &Captures| {
            let before = &line[..found.get(0).map_or(0, |it| it.start())];
            let count = vector.captures_iter(before).last().and_then(|it| it[1].parse().ok()).unwrap_or(1);
            format!("<{}>", std::iter::repeat_n(&found[1], count).join(", "))
        };
        splat.replace_all(line, elements).into_owned()
    };
    let text = if release < FIRST_WITH_SPLATS { text.lines().map(spell_out).join("\n") } else { text };
    if release < FIRST_WITH_OPAQUE_POINTERS { with_typed_pointers(&text) } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_release_loses_only_the_syntax_that_it_lacks() {
        let text = "%2 = or disjoint <2 x i32> %1, splat (i32 3), ptr captures(none) %0";
        assert_eq!(for_release(text, 22), text);
        assert_eq!(for_release(text, 19), text.replace(" captures(none)", ""));
        assert_eq!(for_release(text, 16), "%2 = or <2 x i32> %1, <i32 3, i32 3>, ptr %0");
    }

    #[test]
    fn an_address_is_cast_to_its_type_and_back() {
        let typed = for_release("  %2 = getelementptr [4 x float], ptr addrspace(3) %0, i32 0, i32 %1", 13);
        assert!(typed.starts_with("%cast.0 = bitcast i8 addrspace(3)* %0 to [4 x float] addrspace(3)*\n"));
        assert!(typed.ends_with("\n%2 = bitcast float addrspace(3)* %made.0 to i8 addrspace(3)*"));
    }
}
