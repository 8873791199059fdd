//! The symbols that are given several values, as the counter of a repetition is. An instruction that moves must keep its own.

use crate::asm::lex::{self, Item, names};
use crate::asm::number::{self, Symbols};
use crate::{Format, Source};
use rustc_hash::FxHashMap;

/// Each line that gives such a symbol a value, with that value if it is known.
#[derive(Default)]
pub(super) struct Redefined(FxHashMap<String, Vec<(u32, Option<i64>)>>);

impl Redefined {
    /// `source` has no block comments.
    pub fn of(source: &Source) -> Redefined {
        let (text, mut symbols, mut all) = (source.text(), Symbols::default(), Redefined::default());
        let items: Vec<(u32, Item)> =
            if source.format == Format::Asm { lex::items(&text).unwrap_or_default() } else { Vec::new() };
        for (line, (name, value)) in items.into_iter().filter_map(|(line, item)| Some((line, item.assignment()?))) {
            number::assign(&mut symbols, name, value);
            all.0.entry(name.to_owned()).or_default().push((line, symbols.get(name).copied()));
        }
        all.0.retain(|_, values| values.len() > 1);
        all
    }

    /// The text of line `from` as it has to read on line `to`.
    pub fn moved(&self, text: &str, from: u32, to: u32) -> String {
        let (code, comment) = text.split_at(lex::comment_start(text));
        let changed = |name| {
            let values = self.0.get(name)?;
            let [old, new] =
                [from, to].map(|line| values[..values.partition_point(|it| it.0 < line)].last().and_then(|it| it.1));
            old.filter(|_| old != new).map(|old| (name, old))
        };
        number::substituted(code, &names(code).filter_map(changed).collect()).into_owned() + comment
    }
}
