//! Edits to the lines of a source, and the text that results. Lines without an edit keep their bytes.

use super::locations::Locations;
use super::redefined::Redefined;
use crate::asm::lex::{self, Item};
use crate::mir::words::code;
use crate::text::offset_in;
use crate::{Format, Result, Source};
use std::cell::OnceCell;
use std::collections::BTreeMap;

/// What becomes of one line. New texts have neither indentation nor an ending.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Edit {
    pub before: Vec<String>,
    /// What stands in place of its instruction; empty if that is deleted.
    pub replacement: Option<String>,
    pub after: Vec<String>,
    /// Whether it leaves the braces of a bundle.
    pub unbundled: bool,
    /// What stands in place of the number that it ends in, if it is a directive or a line of metadata.
    pub number: Option<u32>,
}

pub(crate) type Edits = BTreeMap<u32, Edit>;

/// A line, cut around its instruction.
pub(crate) struct Cut {
    /// Indentation, labels, and the end of a comment that started earlier.
    head: String,
    pub code: String,
    pub comment: String,
    /// The start of a comment that goes on in the next line.
    tail: String,
}

pub(crate) struct Lines<'s> {
    pub source: &'s Source,
    /// The source without its block comments, if it has any.
    plain: Option<Source>,
    pub(super) locations: Locations,
    redefined: OnceCell<Redefined>,
}

impl<'s> Lines<'s> {
    pub fn new(source: &'s Source) -> Result<Self> {
        let text = String::from_utf8_lossy(source.bytes());
        let plain = (source.format == Format::Asm && text.contains("/*")).then(|| lex::without_block_comments(&text));
        let plain = plain.transpose()?.map(|plain| Source::new("", source.format, plain.into_owned().into_bytes()));
        Ok(Lines {
            source,
            locations: Locations::of(plain.as_ref().unwrap_or(source)),
            plain,
            redefined: OnceCell::new(),
        })
    }

    /// The text of line `from` as it has to read on line `to`.
    pub fn moved(&self, text: &str, from: u32, to: u32) -> String {
        self.redefined.get_or_init(|| Redefined::of(self.plain.as_ref().unwrap_or(self.source))).moved(text, from, to)
    }

    pub fn is_mir(&self) -> bool {
        self.source.format == Format::Mir
    }

    pub fn cut(&self, line: u32) -> Cut {
        let (text, plain) = (self.source.line(line), self.plain.as_ref().unwrap_or(self.source).line(line));
        let found = if self.is_mir() {
            Some(code(&plain))
        } else {
            let items = lex::items(plain.trim_start_matches('\u{feff}')).unwrap_or_default();
            // Data may be an instruction, and the name of a macro may start with a dot.
            items.into_iter().find_map(|(_, item)| match item {
                Item::Inst(code, _) => Some(code),
                Item::Directive(lex::LISTED_SECTION, _) => None,
                Item::Directive(name, _) | Item::Assignment(name, _) => {
                    plain.get(offset_in(&plain, name)..lex::comment_start(&plain)).map(str::trim_end)
                }
                Item::Label(_) | Item::Comment(_) => None,
            })
        };
        let start = found.map_or(text.len(), |code| offset_in(&plain, code));
        let end = start + found.map_or(0, str::len);
        let is_open = |&at: &usize| at >= end.max(plain.len()) && !text[at..].contains("*/");
        let tail = text.match_indices("/*").map(|(at, _)| at).find(is_open).unwrap_or(text.len());
        let [head, code, comment, tail] =
            [&text[..start], &text[start..end], &text[end..tail], &text[tail..]].map(str::to_owned);
        Cut { head, code, comment, tail }
    }

    /// The lines of the MIR bundle that holds a line.
    pub fn bundle(&self, line: u32) -> std::ops::RangeInclusive<u32> {
        let ends_with = |line: &u32, brace| code(&self.source.line(*line)).ends_with(brace);
        let first = (1..=line).rev().find(|line| ends_with(line, '{')).unwrap_or(line);
        first..=(line..=self.source.line_count()).find(|line| ends_with(line, '}')).unwrap_or(line)
    }

    /// Whether a line only opens, or only closes, a bundle or inline assembly.
    fn is_bracket(&self, line: u32, opens: bool) -> bool {
        let text = self.source.line(line);
        match (self.is_mir(), opens) {
            (true, true) => code(&text).starts_with("BUNDLE"),
            (true, false) => code(&text) == "}",
            (false, _) => text.trim() == if opens { ";;#ASMSTART" } else { ";;#ASMEND" },
        }
    }

    pub fn render(&self, mut edits: Edits) -> Vec<u8> {
        // What stands next to a bundle or to inline assembly stays outside it.
        for line in edits.keys().copied().collect::<Vec<_>>() {
            if self.is_bracket(line - 1, true) {
                let before = std::mem::take(&mut edits.entry(line).or_default().before);
                edits.entry(line - 1).or_default().before.extend(before);
            }
            if self.is_bracket(line + 1, false) {
                let after = std::mem::take(&mut edits.entry(line).or_default().after);
                edits.entry(line + 1).or_default().after.extend(after);
            }
        }
        let mut output = Vec::with_capacity(self.source.bytes().len());
        for line in 1..=self.source.line_count() {
            match edits.get(&line) {
                Some(&Edit { number: Some(number), .. }) => {
                    output.extend(super::counts::renumbered(self.source.raw_line(line), number))
                }
                Some(edit) => self.write(line, edit, &mut output),
                None => output.extend(self.source.raw_line(line)),
            }
        }
        output
    }

    fn write(&self, line: u32, edit: &Edit, output: &mut Vec<u8>) {
        let (raw, cut) = (self.source.raw_line(line), self.cut(line));
        let ended = if raw.ends_with(b"\n") { raw } else { self.source.raw_line(line - 1) };
        let ending = if ended.ends_with(b"\r\n") { "\r\n" } else { "\n" };
        let has_head = !cut.head.trim().is_empty() && !cut.code.is_empty();
        let indent = match &cut.head[..cut.head.len() - cut.head.trim_start().len()] {
            indent if self.is_mir() && cut.code.starts_with("bb.") => format!("{indent}  "),
            "" if !cut.head.is_empty() => "\t".to_owned(),
            indent if edit.unbundled => self.cut(*self.bundle(line).start()).head.chars().take(indent.len()).collect(),
            indent => indent.to_owned(),
        };
        let mut own = edit.replacement.clone().unwrap_or_else(|| format!("{}{}", cut.code, cut.comment));
        if edit.unbundled {
            own = super::mir::unbundled(&own);
        }
        let splits_head = has_head && (!edit.before.is_empty() || own.is_empty());
        let splits_tail = !cut.tail.is_empty() && (!edit.after.is_empty() || own.is_empty());
        let new = |text: &String| format!("{indent}{text}").into_bytes();
        let mut pieces: Vec<Vec<u8>> = splits_head.then(|| cut.head.trim_end().into()).into_iter().collect();
        pieces.extend(edit.before.iter().map(new));
        if edit.replacement.is_none() && !edit.unbundled && !splits_head && !splits_tail {
            pieces.push(raw.strip_suffix(ending.as_bytes()).unwrap_or(raw).to_vec());
        } else if !own.is_empty() {
            let head = if has_head && !splits_head { &cut.head } else { &indent };
            pieces.push(format!("{head}{own}{}", if splits_tail { "" } else { &cut.tail }).into_bytes());
        }
        pieces.extend(edit.after.iter().chain(splits_tail.then_some(&cut.tail)).map(new));
        for piece in &pieces {
            output.extend(piece.iter().chain(ending.as_bytes()));
        }
        if !raw.ends_with(b"\n") && !pieces.is_empty() {
            output.truncate(output.len() - ending.len());
        }
    }
}
