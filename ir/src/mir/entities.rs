//! Splits LLVM IR into its top-level entities, each a list of tokens. Spacing, line breaks and comments mean nothing in it.

use super::words::Lines;
use crate::text::{offset_in, regex};
use regex::Regex;
use std::sync::LazyLock;

/// A definition, a declaration, a group of attributes, a node of metadata or a statement about the module.
pub(super) struct Entity<'t> {
    pub line: u32,
    pub tokens: Vec<&'t str>,
}

const KEYWORDS: [&str; 7] = ["define", "declare", "attributes", "target", "module", "source_filename", "uselistorder"];

/// By how much a token changes the depth of brackets.
fn nesting(token: &str) -> i32 {
    match token {
        "(" | "[" | "{" | "<" => 1,
        ")" | "]" | "}" | ">" => -1,
        _ => 0,
    }
}

/// The tokens of a text. A string keeps its quotes, and a name its sigil.
pub(super) fn tokens(text: &str) -> impl Iterator<Item = &str> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| regex(r#";.*|/\*(?s:.*?)\*/|[@%!$c]?"[^"]*"|[@%!#^]?[-+$.\\0-9A-Za-z_]+|\S"#));
    TOKEN.find_iter(text).map(|it| it.as_str()).filter(|it| !it.starts_with(';') && !it.starts_with("/*"))
}

/// The entities on some consecutive lines of `whole`.
pub(super) fn entities<'t>(lines: Lines<'_, 't>, whole: &'t str) -> Vec<Entity<'t>> {
    let offset = |part: &str| offset_in(whole, part);
    let Some((&(_, first), &(_, last))) = lines.first().zip(lines.last()) else { return Vec::new() };
    let mut tokens = tokens(&whole[offset(first)..offset(last) + last.len()]).peekable();
    let (mut found, mut depth) = (Vec::<Entity>::new(), 0);
    while let Some(token) = tokens.next() {
        let is_named = token.starts_with(['@', '%', '!', '$', '^']) && tokens.peek() == Some(&"=");
        if depth <= 0 && (is_named || KEYWORDS.contains(&token)) || found.is_empty() {
            let (line, _) = lines[lines.partition_point(|(_, text)| offset(text) <= offset(token)) - 1];
            found.push(Entity { line, tokens: Vec::new() });
        }
        depth = (depth + nesting(token)).max(0);
        found.last_mut().into_iter().for_each(|entity| entity.tokens.push(token));
    }
    found
}

/// The items of a list, which the commas outside brackets separate.
pub(super) fn items<'l, 't>(list: &'l [&'t str]) -> impl Iterator<Item = &'l [&'t str]> {
    let mut depth = 0;
    list.split(move |&token| {
        depth += nesting(token);
        depth == 0 && token == ","
    })
    .filter(|item| !item.is_empty())
}

/// What stands inside the bracket with which some tokens start, and what follows it.
pub(super) fn bracketed<'l, 't>(tokens: &'l [&'t str]) -> (&'l [&'t str], &'l [&'t str]) {
    let mut depth = 0;
    let end = tokens.iter().position(|token| {
        depth += nesting(token);
        depth <= 0
    });
    match end {
        Some(end) if end > 0 => (&tokens[1..end], &tokens[end + 1..]),
        _ => (&[], tokens),
    }
}

/// A name or a string without its sigil and quotes.
pub(super) fn bare(token: &str) -> &str {
    token.trim_start_matches(['@', '!']).trim_matches('"')
}
