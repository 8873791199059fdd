//! Splits MIR at the marks that stand outside strings, brackets and comments.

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
    let end = line.contains(';').then(|| outside(line).find(|it| it.1 == b';')).flatten();
    line[..end.map_or(line.len(), |it| it.0)].trim_ascii()
}

/// What stands before and after the first `mark`.
pub(crate) fn split_once<'t>(text: &'t str, mark: &str) -> Option<(&'t str, &'t str)> {
    let (at, _) = outside(text)
        .find(|&(at, byte)| byte == mark.as_bytes()[0] && text.as_bytes()[at..].starts_with(mark.as_bytes()))?;
    Some((text[..at].trim(), text[at + mark.len()..].trim()))
}

/// The non-empty pieces between each `separator`.
pub(crate) fn split(text: &str, separator: u8) -> impl Iterator<Item = &str> {
    let ends = outside(text).filter(move |it| it.1 == separator).map(|it| it.0).chain([text.len()]);
    let mut start = 0;
    ends.map(move |end| text[std::mem::replace(&mut start, end + 1)..end].trim_ascii())
        .filter(|piece| !piece.is_empty())
}
