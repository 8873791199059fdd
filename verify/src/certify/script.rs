//! Writes obligations as SMT-LIB, for any solver to confirm.

use super::obligation::{Explained, Formula};
use itertools::Itertools;
use std::collections::BTreeSet;
use std::fmt::Write as _;

fn conjunction(terms: impl Iterator<Item = impl ToString>) -> String {
    match &terms.map(|term| term.to_string().split_whitespace().join(" ")).collect_vec()[..] {
        [] => "true".into(),
        [only] => only.clone(),
        several => format!("(and\n    {})", several.join("\n    ")),
    }
}

/// A text as a comment, which nothing in it can end.
fn comment(text: &str) -> String {
    let words = text.split_whitespace().map(|word| word.replace(|it: char| !it.is_ascii_graphic(), "?"));
    format!("; {}\n", words.into_iter().join(" "))
}

/// One query that is `unsat` if all the obligations hold. `text_of` gives a line of the input.
pub fn script(title: &str, obligations: &[Explained], text_of: impl Fn(u32) -> String) -> String {
    let mut groups = indexmap::IndexMap::<_, Vec<&Explained>>::new();
    obligations.iter().for_each(|it| groups.entry(&it.obligation).or_default().push(it));
    let (mut variables, mut definitions) = (BTreeSet::new(), String::new());
    for (number, (obligation, uses)) in groups.iter().enumerate() {
        let Formula { variables: own, premises, claims } = obligation.formula();
        variables.extend(own.iter().map(ToString::to_string));
        definitions.push('\n');
        for note in uses.iter().flat_map(|it| &it.notes).unique() {
            definitions += &comment(&format!("line {}, `{}`: {}", note.line, text_of(note.line).trim(), note.reason));
        }
        let [premises, claims] = [premises, claims].map(|terms| conjunction(terms.iter()));
        _ = writeln!(definitions, "(define-fun obligation{number} () Bool (=>\n  {premises}\n  {claims}))");
    }
    let mut text = comment(title)
        + &comment("The answer `unsat` proves every obligation. Equal ones stand once, below all their lines.");
    text += "(set-logic QF_LIA)\n";
    variables.iter().for_each(|name| _ = writeln!(text, "(declare-const {name} Int)"));
    let all = conjunction((0..groups.len()).map(|number| format!("obligation{number}")));
    format!("{text}{definitions}\n(assert (not {all}))\n(check-sat)\n")
}
