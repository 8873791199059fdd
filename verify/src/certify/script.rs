//! Writes obligations as SMT-LIB, for any solver to confirm.

use super::obligation::Query;
use itertools::Itertools;
use std::fmt::Write as _;

fn conjunction(terms: &[String]) -> String {
    match terms {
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
pub fn script(title: &str, obligations: &[Query], text_of: impl Fn(u32) -> String) -> String {
    let mut groups = indexmap::IndexMap::<_, Vec<&Query>>::new();
    obligations.iter().for_each(|it| groups.entry((&it.premises, &it.claims)).or_default().push(it));
    let mut text = comment(title)
        + &comment("The answer `unsat` proves every obligation. Equal ones stand once, below all their lines.");
    text += "(set-logic ALL)\n";
    text.extend(obligations.iter().flat_map(|it| &it.declarations).unique().map(|line| format!("{line}\n")));
    for (number, ((premises, claims), uses)) in groups.iter().enumerate() {
        text.push('\n');
        for note in uses.iter().flat_map(|it| &it.notes).unique() {
            text += &comment(&format!("line {}, `{}`: {}", note.line, text_of(note.line).trim(), note.reason));
        }
        let [premises, claims] = [premises, claims].map(|terms| conjunction(terms));
        _ = writeln!(text, "(define-fun obligation{number} () Bool (=>\n  {premises}\n  {claims}))");
    }
    let all = conjunction(&(0..groups.len()).map(|number| format!("obligation{number}")).collect_vec());
    format!("{text}\n(assert (not {all}))\n(check-sat)\n")
}
