//! What assembly holds besides instructions, in a spelling in which two files can be compared.

use super::lex::Item;
use super::number::{Symbols, assign, evaluate, substituted};
use super::operand::unqualified;
use crate::Datum;
use itertools::Itertools;
use rustc_hash::FxHashSet;

/// The starts of the directives that only speak to debuggers, or say what follows from the code.
const UNSEEN: [&str; 12] = [
    ".loc",
    ".file",
    ".line",
    ".cfi_",
    ".cv_",
    ".stab",
    ".ident",
    ".size",
    ".addrsig",
    ".print",
    ".warning",
    ".pseudoprobe",
];

/// Collects the data of a text, item by item.
#[derive(Default)]
pub(super) struct Data<'t> {
    symbols: Symbols<'t>,
    /// Each datum; a definition also has the name that it defines.
    found: Vec<(Datum, Option<&'t str>)>,
    /// The names that something uses where their values are not known.
    unresolved: FxHashSet<&'t str>,
}

impl<'t> Data<'t> {
    /// Notes the names in a text whose values are not known here.
    pub fn mention(&mut self, text: &'t str) {
        self.unresolved.extend(unqualified(text).filter(|name| !self.symbols.contains_key(name)));
    }

    fn spelled(&mut self, text: &'t str) -> String {
        self.mention(text);
        if text.contains('"') {
            return text.replace('\r', "");
        }
        let value = |word: &str| match evaluate(word, &|name| self.symbols.get(name).copied()) {
            Some(number) => number.to_string(),
            None => substituted(word, &self.symbols).split_whitespace().join(" "),
        };
        text.split(',').map(value).join(",")
    }

    /// Takes in a label, a definition or a directive of a section. `has_code` says whether instructions stand in it.
    pub fn add(&mut self, line: u32, item: Item<'t>, section: &str, has_code: bool, aligns_code: bool) {
        let (name, content, defined) = match (item.assignment(), item) {
            (Some((name, text)), _) => {
                let content = self.spelled(text);
                assign(&mut self.symbols, name, text);
                (format!("the definition of {name}"), content, Some(name))
            }
            (_, Item::Label(name)) if !has_code => (format!("label {name} in {section}"), String::new(), None),
            (_, Item::Directive(name, arguments)) => {
                let name = name.to_ascii_lowercase();
                if UNSEEN.iter().any(|it| name.starts_with(it)) || name.contains("align") && has_code && !aligns_code {
                    return;
                }
                let is_placed = name.contains("align") || super::directive::may_hold_data(&name);
                (if is_placed { format!("{name} in {section}") } else { name }, self.spelled(arguments), None)
            }
            _ => return,
        };
        self.found.push((Datum { name, content: content.into_bytes(), line }, defined));
    }

    /// The data. A definition counts only if some use has not taken its value.
    pub fn finish(self) -> Vec<Datum> {
        let counts = |defined: Option<&str>| defined.is_none_or(|name| self.unresolved.contains(name));
        self.found.iter().filter(|it| counts(it.1)).map(|it| it.0.clone()).collect()
    }
}
