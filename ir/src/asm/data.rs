//! What assembly holds besides instructions, in a spelling in which two files can be compared.

use super::code::Label;
use super::lex::{Item, unqualified};
use super::number::{Symbols, assign, substituted, value_of};
use crate::Datum;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

/// The starts of the directives that only speak to debuggers, or say what follows from the code.
const UNSEEN: [&str; 11] =
    [".loc", ".file", ".line", ".cfi_", ".cv_", ".stab", ".ident", ".addrsig", ".print", ".warning", ".pseudoprobe"];

/// Collects the data of a text, item by item.
#[derive(Default)]
pub(super) struct Data<'t> {
    symbols: Symbols<'t>,
    /// Each datum; a definition also has the name that it defines.
    found: Vec<(Datum, Option<&'t str>)>,
    /// The names that something uses where their values are not known.
    unresolved: FxHashSet<&'t str>,
    /// For each section of code, the labels and alignments since its last instruction. They count if data follows.
    layout: FxHashMap<usize, Vec<Datum>>,
    /// The attributes that sections have been given.
    attributes: FxHashSet<String>,
}

impl<'t> Data<'t> {
    /// Notes the names in a text whose values are not known here.
    pub fn mention(&mut self, text: &'t str) {
        self.unresolved.extend(unqualified(text).filter(|name| !self.symbols.contains_key(name)));
    }

    fn spelled(&mut self, text: &'t str) -> String {
        self.mention(text);
        if text.contains(['"', '\'']) {
            let values = unqualified(text).filter_map(|name| self.symbols.get(name)).join(",");
            return format!("{} {values}", text.replace('\r', ""));
        }
        let value = |word: &str| match value_of(word, &self.symbols) {
            Some(number) => number.to_string(),
            None => substituted(word, &self.symbols).split_whitespace().join(" "),
        };
        text.split(',').map(value).join(",")
    }

    /// Takes in a label, a definition or a directive of a section. `code` is its number if instructions stand in it.
    pub fn add(&mut self, line: u32, item: Item<'t>, section: &str, code: Option<usize>) {
        let (name, content, is_layout) = match (item.assignment(), item) {
            (Some((name, text)), _) => {
                let content = self.spelled(text).into_bytes();
                assign(&mut self.symbols, name, text);
                let datum = Datum { name: format!("the definition of {name}"), content, line };
                return self.found.push((datum, Some(name)));
            }
            (_, Item::Label(name)) => (format!("label {name} in {section}"), String::new(), true),
            (_, Item::Directive(name, arguments)) => {
                let name = name.to_ascii_lowercase();
                let (aligns, holds_data) = (name.contains("align"), super::directive::may_hold_data(&name));
                if name != ".local" && UNSEEN.iter().any(|it| name.starts_with(it)) {
                    return;
                } else if let Some(code) = code.filter(|_| holds_data && ![".globl", ".global"].contains(&&*name)) {
                    self.keep_layout(code);
                }
                let name = if aligns || holds_data { format!("{name} in {section}") } else { name };
                (name, self.spelled(arguments), aligns)
            }
            _ => return,
        };
        let datum = Datum { name, content: content.into_bytes(), line };
        match code.filter(|_| is_layout) {
            Some(code) => self.layout.entry(code).or_default().push(datum),
            None => self.found.push((datum, None)),
        }
    }

    /// Counts the labels and alignments that stand directly before this place of a section of code.
    pub fn keep_layout(&mut self, code: usize) {
        self.found.extend(self.layout.remove(&code).into_iter().flatten().map(|datum| (datum, None)));
    }

    /// Takes in an instruction, whose own labels and alignment are no data.
    pub fn pass_instruction(&mut self, code: usize) {
        if !self.layout.is_empty() {
            self.layout.remove(&code);
        }
    }

    /// Takes in the names that one place of code has, where it has several or is no function's start.
    pub fn add_names(&mut self, mut labels: Vec<&Label>, is_function: impl Fn(&str) -> bool) {
        labels.sort_by_key(|it| it.name);
        if let Some(label) = labels.iter().find(|it| labels.len() > 1 || !is_function(it.name)) {
            let content = labels.iter().map(|it| it.name).join(" ").into_bytes();
            let datum = Datum { name: "the names of a place in the code".into(), content, line: label.line };
            self.found.push((datum, None));
        }
    }

    /// Takes in the flags, the type or the subsection that a switch of sections states.
    pub fn add_attributes(&mut self, line: u32, item: Item<'t>) {
        let Item::Directive(name, arguments) = item else { return };
        let (name, content) = (name.to_ascii_lowercase(), arguments.split_whitespace().join(""));
        let counts = match name.as_str() {
            ".section" | ".pushsection" => {
                content.contains(',') && (!content.contains('"') || self.attributes.insert(content.clone()))
            }
            name => name.starts_with('.') && !content.is_empty(),
        };
        self.found.extend(counts.then(|| (Datum { name, content: content.into_bytes(), line }, None)));
    }

    /// The data. A definition counts only if some use has not taken its value.
    pub fn finish(self) -> Vec<Datum> {
        let counts = |defined: Option<&str>| defined.is_none_or(|name| self.unresolved.contains(name));
        self.found.into_iter().filter_map(|(datum, defined)| counts(defined).then_some(datum)).collect()
    }
}
