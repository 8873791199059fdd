//! Splits the lines of MIR into their parts, at the marks that stand outside strings, brackets and comments.

use crate::text::offset_in;

/// The places and bytes of a line that are outside strings, brackets and `/* */` comments.
pub(crate) fn outside(text: &str) -> impl Iterator<Item = (usize, u8)> + '_ {
    let (bytes, mut at, mut depth) = (text.as_bytes(), 0, 0usize);
    std::iter::from_fn(move || {
        while let Some(&byte) = bytes.get(at) {
            let here = at;
            at += 1;
            match byte {
                b'"' | b'`' => at += memchr::memchr(byte, &bytes[at..]).map_or(bytes.len() - at, |end| end + 1),
                b'/' if bytes.get(at) == Some(&b'*') => {
                    at = text[at..].find("*/").map_or(bytes.len(), |end| at + end + 2)
                }
                b'(' | b'[' | b'<' => depth += 1,
                b')' | b']' | b'>' => depth = depth.saturating_sub(1),
                _ if depth == 0 => return Some((here, byte)),
                _ => {}
            }
        }
        None
    })
}

/// The line without its comment.
pub(crate) fn code(line: &str) -> &str {
    let end = line.contains(';').then(|| outside(line).find(|&(_, byte)| byte == b';')).flatten();
    line[..end.map_or(line.len(), |(at, _)| at)].trim_ascii()
}

/// What stands before and after the first `mark`.
pub(crate) fn split_once<'t>(text: &'t str, mark: &str) -> Option<(&'t str, &'t str)> {
    let (at, _) = outside(text)
        .find(|&(at, byte)| byte == mark.as_bytes()[0] && text.as_bytes()[at..].starts_with(mark.as_bytes()))?;
    Some((text[..at].trim(), text[at + mark.len()..].trim()))
}

/// The non-empty pieces between each `separator`.
pub(crate) fn split(text: &str, separator: u8) -> impl Iterator<Item = &str> {
    let ends = outside(text).filter(move |&(_, byte)| byte == separator).map(|(at, _)| at).chain([text.len()]);
    let mut start = 0;
    ends.map(move |end| text[std::mem::replace(&mut start, end + 1)..end].trim_ascii())
        .filter(|piece| !piece.is_empty())
}

/// Lines with their numbers.
pub(super) type Lines<'l, 't> = &'l [(u32, &'t str)];

/// The value of a `key: value` line.
pub(super) fn value_of<'t>(line: &'t str, key: &str) -> Option<&'t str> {
    let value = line.trim_start().strip_prefix(key)?.trim_start().strip_prefix(':')?;
    Some(value.split(" #").next().unwrap_or(value).trim().trim_matches(['\'', '"']))
}

/// An instruction, split into its parts.
pub(crate) struct Parts<'t> {
    pub results: &'t str,
    pub flags: &'t str,
    pub name: &'t str,
    pub operands: &'t str,
    pub memory: &'t str,
}

impl<'t> Parts<'t> {
    pub fn new(code: &'t str) -> Self {
        let (code, memory) = split_once(code, "::").unwrap_or((code, ""));
        let (results, rest) = split_once(code, "=").unwrap_or(("", code));
        // Flags such as `nofpexcept` stand before the opcode, in lower case.
        let name = rest.split_whitespace().find(|word| !word.starts_with(|it: char| it.is_ascii_lowercase()));
        let name = name.unwrap_or(rest);
        let end = offset_in(rest, name) + name.len();
        Parts { results, flags: &rest[..end - name.len()], name, operands: rest[end..].trim(), memory }
    }
}

/// Splits `%name.sub0:class(s32)` after its sigil into the name, the sub-register and the class.
pub(crate) fn virtual_parts(word: &str) -> (&str, Option<&str>, Option<&str>) {
    let word = word.split('(').next().unwrap_or(word);
    let (word, class) = word.split_once(':').map_or((word, None), |(word, class)| (word, Some(class)));
    word.split_once('.').map_or((word, None, class), |(name, part)| (name, Some(part), class))
}

/// The number of a virtual register. One that has a name gets a number above all others.
pub(crate) fn virtual_id(name: &str) -> u32 {
    name.parse().unwrap_or_else(|_| crate::inst::hash(name) as u32 | 1 << 31)
}

/// The number with which a word starts.
pub(super) fn leading_number(word: &str) -> Option<u32> {
    word.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
}
