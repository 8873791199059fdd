//! Splits assembly into labels, directives and instructions, and an instruction into its words.

use crate::text::{line_at, offset_in};
use crate::{Error, Result};
use smallvec::SmallVec;
use std::borrow::Cow;

/// One thing that a line of assembly says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Item<'t> {
    Label(&'t str),
    /// A directive with its arguments; of one that spans lines, with all that stands before its end.
    Directive(&'t str, &'t str),
    Assignment(&'t str, &'t str),
    /// An instruction and the comment after it.
    Inst(&'t str, &'t str),
    /// A comment on a line of its own.
    Comment(&'t str),
}

impl<'t> Item<'t> {
    /// The symbol that it defines, in any of the ways to write that, and the text of its value.
    pub fn assignment(self) -> Option<(&'t str, &'t str)> {
        match self {
            Item::Assignment(name, value) => Some((name, value)),
            Item::Directive(name, arguments)
                if [".set", ".equ", ".equiv", ".weakref"].iter().any(|it| it.eq_ignore_ascii_case(name)) =>
            {
                let (name, value) = arguments.split_once(',').unwrap_or((arguments, ""));
                Some((name.trim().trim_matches('"'), value))
            }
            _ => None,
        }
    }
}

/// What the heading of a section in a listing is read as. Sections there may have the same name and addresses.
pub(crate) const LISTED_SECTION: &str = "disassembly of section";

/// Directives whose content is not assembly. Each ends at `.end_` and its name.
const BLOCKS: [&str; 4] = ["amdgpu_metadata", "amdgpu_pal_metadata", "amd_amdgpu_hsa_metadata", "amd_kernel_code_t"];

/// The directive that ends the block which a directive opens, if it opens one.
pub(crate) fn end_of_block(directive: &str) -> Option<String> {
    let block = directive.strip_prefix('.').filter(|own| BLOCKS.iter().any(|it| it.eq_ignore_ascii_case(own)))?;
    Some(format!(".end_{block}"))
}

/// Whether a byte is all of a character literal, as in `';'` or `'\"'`.
fn is_quoted_character(bytes: &[u8], at: usize) -> bool {
    bytes.get(at + 1) == Some(&b'\'') && (bytes[..at].ends_with(b"'") || bytes[..at].ends_with(b"'\\"))
}

/// Where the comment of a line starts.
pub(crate) fn comment_start(line: &str) -> usize {
    let bytes = line.as_bytes();
    let mut from = 0;
    while let Some(at) = memchr::memchr3(b';', b'/', b'"', &bytes[from..]).map(|at| from + at) {
        from = match bytes[at] {
            _ if is_quoted_character(bytes, at) => at + 1,
            b'"' => string_end(bytes, at),
            b'/' if bytes.get(at + 1) != Some(&b'/') => at + 1,
            _ => return at,
        };
    }
    line.len()
}

/// The place after the string that opens at `start`, or the end of its line.
pub(crate) fn string_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while at < bytes.len() && bytes[at] != b'\n' {
        match bytes[at] {
            b'"' => return at + 1,
            b'\\' if bytes.get(at + 1).is_some_and(u8::is_ascii_graphic) => at += 2,
            _ => at += 1,
        }
    }
    at
}

fn has_open_string(line: &str) -> bool {
    // A comment counts only outside strings.
    line.contains('"') && comment_start(&format!("{line} ;")) > line.len() + 1
}

/// The text with each `/* */` comment turned into blanks, so that every place stays where it is.
pub(crate) fn without_block_comments(text: &str) -> Result<Cow<'_, str>> {
    if memchr::memmem::find(text.as_bytes(), b"/*").is_none() {
        return Ok(text.into());
    }
    let (bytes, mut kept, mut at, mut copied) = (text.as_bytes(), String::with_capacity(text.len()), 0, 0);
    let line_end = |at: usize| memchr::memchr(b'\n', &bytes[at..]).map_or(bytes.len(), |end| at + end);
    while at < bytes.len() {
        at = match (bytes[at], bytes.get(at + 1)) {
            _ if is_quoted_character(bytes, at) => at + 1,
            (b'"', _) => string_end(bytes, at),
            (b';' | b'#', _) | (b'/', Some(b'/')) => line_end(at),
            (b'/', Some(b'*')) => {
                let endless = || Error::at(line_at(text, at), "this comment never ends");
                let length = text[at + 2..].find("*/").ok_or_else(endless)?;
                kept.push_str(&text[copied..at]);
                copied = at + length + 4;
                kept.extend(bytes[at..copied].iter().map(|&byte| if byte == b'\n' { '\n' } else { ' ' }));
                copied
            }
            _ => at + 1,
        };
    }
    Ok((kept + &text[copied..]).into())
}

pub(crate) fn is_name_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'?'..=b'Z' | b'.' | b'$' | 0x80..)
}

/// Splits a name, which may be quoted, from what follows it.
pub(crate) fn split_name(text: &str) -> (&str, &str) {
    if text.starts_with('"') {
        let (name, rest) = text.split_at(string_end(text.as_bytes(), 0));
        return (name.trim_matches('"'), rest);
    }
    text.split_at(text.bytes().position(|byte| !is_name_byte(byte)).unwrap_or(text.len()))
}

/// The symbol of a line such as `0000000000001000 <kernel>:`, which `llvm-objdump` prints.
pub(super) fn listed_symbol(line: &str) -> Option<&str> {
    line.strip_suffix(">:")?.trim_start_matches(|it: char| it.is_ascii_hexdigit()).trim_start().strip_prefix('<')
}

/// The lines of a text, without their line feeds.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
    ends.map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
}

/// The items of a text without block comments, each with its line.
pub(crate) fn items(text: &str) -> Result<Vec<(u32, Item<'_>)>> {
    let mut found = Vec::new();
    let mut lines = (1..).zip(lines(text));
    let place = |part: &str| offset_in(text, part);
    while let Some((line, whole)) = lines.next() {
        let whole = whole.trim_ascii();
        if let Some(symbol) = listed_symbol(whole) {
            found.push((line, Item::Label(symbol)));
            continue;
        }
        if let Some(rest) = whole.strip_prefix('#') {
            if ["define", "include", "if", "ifdef", "ifndef"].contains(&split_name(rest).0) {
                let cause = "this line is for the C preprocessor, which runs only on a file whose name ends in .S, outside any archive";
                return Err(Error::at(line, cause));
            }
            found.push((line, Item::Comment(rest)));
            continue;
        }
        if let Some(section) = whole.strip_prefix("Disassembly of section ") {
            found.push((line, Item::Directive(LISTED_SECTION, section.trim_end_matches(':'))));
            continue;
        }
        let (code, comment) = whole.split_at(comment_start(whole));
        let mut code = code.trim_ascii_end();
        if code.is_empty() || code.ends_with("file format elf64-amdgpu") {
            found.extend((!comment.is_empty()).then_some((line, Item::Comment(comment))));
            continue;
        }
        while !code.is_empty() {
            let (name, rest) = split_name(code);
            let rest = rest.trim_ascii();
            if let Some(rest) = rest.strip_prefix(':').filter(|_| !name.is_empty()) {
                found.push((line, Item::Label(name)));
                code = rest.trim_ascii_start();
                continue;
            }
            let item = match (name.strip_prefix('.'), rest.strip_prefix('=')) {
                (_, Some(value)) if !name.is_empty() => Item::Assignment(name, value.trim()),
                (Some(_), _) if end_of_block(name).is_some() => {
                    let end = end_of_block(name).unwrap_or_default();
                    let last = lines.find(|(_, it)| split_name(it.trim_start()).0.eq_ignore_ascii_case(&end));
                    let (_, last) = last.ok_or_else(|| Error::at(line, format!("{name} has no {end}")))?;
                    Item::Directive(name, &text[place(whole) + whole.len()..place(last)])
                }
                (Some(_), _) if has_open_string(rest) => {
                    return Err(Error::at(line, "this string does not end on its line"));
                }
                (Some(_), _) => Item::Directive(name, rest),
                (None, _) => Item::Inst(code, comment),
            };
            found.push((line, item));
            break;
        }
    }
    Ok(found)
}

/// The operands and modifiers of an instruction. Commas part them, and so do blanks outside an expression.
pub(crate) fn words(text: &str) -> SmallVec<[&str; 8]> {
    let bytes = text.as_bytes();
    let (mut found, mut at) = (SmallVec::new(), 0);
    loop {
        while bytes.get(at).is_some_and(|&byte| byte == b',' || byte.is_ascii_whitespace()) {
            at += 1;
        }
        if at == bytes.len() {
            return found;
        }
        let (start, mut depth) = (at, 0usize);
        let has_bars = bytes[at..].starts_with(b"|") || bytes[at..].starts_with(b"-|");
        while at < bytes.len() {
            match bytes[at] {
                b'(' | b'[' => depth += 1,
                b')' | b']' => depth = depth.saturating_sub(1),
                b',' if depth == 0 => break,
                b' ' | b'\t' if depth == 0 => {
                    let blanks = bytes[at..].iter().take_while(|byte| byte.is_ascii_whitespace()).count();
                    let is_operator = |byte: u8| b"+-*/%&^<>:=".contains(&byte) || byte == b'|' && !has_bars;
                    let goes_on =
                        bytes.get(at + blanks).is_some_and(|&next| is_operator(next) || b"([".contains(&next));
                    if !goes_on && !is_operator(bytes[at - 1]) {
                        break;
                    }
                    at += blanks - 1;
                }
                _ => {}
            }
            at += 1;
        }
        found.push(text[start..at].trim_ascii_end());
    }
}

/// Splits `name(arguments)`.
pub(crate) fn call(word: &str) -> Option<(&str, &str)> {
    let (name, rest) = split_name(word);
    Some((name, rest.trim_start().strip_prefix('(')?.strip_suffix(')')?))
}

/// The names and numbers in an expression.
pub(crate) fn names(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let start = text.bytes().position(|byte| is_name_byte(byte) || byte == b'"')?;
        let (name, rest) = split_name(&text[start..]);
        text = rest;
        Some(name)
    })
}

/// The same without what follows an `@`, which only tells the linker how to refer to them.
pub(super) fn unqualified(text: &str) -> impl Iterator<Item = &str> {
    names(text).filter_map(|name| name.split('@').next())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blanks_part_words_only_outside_expressions() {
        let found = words("v[a + 1 : 3], -|v0| , base + 4 offset: 2 * 8 glc");
        assert_eq!(found[..], ["v[a + 1 : 3]", "-|v0|", "base + 4", "offset: 2 * 8", "glc"]);
    }

    #[test]
    fn a_block_comment_opens_only_outside_strings_and_comments() {
        let text = "a /* x\ny */ b ; /* c\n.ascii \"/*\"\n";
        assert_eq!(without_block_comments(text).unwrap(), "a     \n     b ; /* c\n.ascii \"/*\"\n");
    }
}
