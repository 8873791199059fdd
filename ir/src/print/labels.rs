//! Puts labels in the place of the distances that an edit makes wrong.

use super::lines::{Edit, Edits, Lines};
use crate::asm::Distance;
use crate::asm::lex::{split_name, words};
use crate::text::offset_in;
use std::collections::BTreeMap;

/// Whether code may be added or taken away between the two ends of a distance.
fn spans_edit(distance: &Distance, lines: &Lines, edits: &Edits) -> bool {
    let from = distance.sum.as_ref().map_or(distance.line, |it| it.base);
    let resizes = |edit: &Edit| edit.replacement.is_some() || !edit.before.is_empty() || !edit.after.is_empty();
    let between = from.min(distance.target)..=from.max(distance.target);
    // What an alignment adds depends on all that stands before it.
    let aligns = |line: u32| lines.source.line(line).to_ascii_lowercase().contains("align");
    edits.range(between.clone()).any(|(_, edit)| resizes(edit))
        || edits.range(..from).any(|(_, edit)| resizes(edit)) && between.into_iter().any(aligns)
}

/// Adds the edits that give a label to each distance which spans an edit, and to each of which `is_wanted` holds.
pub(super) fn name_targets(all: &[Distance], lines: &Lines, edits: &mut Edits, is_wanted: impl Fn(&Distance) -> bool) {
    let (mut left, mut named, mut grown) = (Vec::from_iter(all), Vec::new(), edits.clone());
    // A constant that becomes an expression may need one more word.
    while let more @ [_, ..] =
        &left.extract_if(.., |it| is_wanted(it) || spans_edit(it, lines, &grown)).collect::<Vec<_>>()[..]
    {
        let is_short =
            |it: &&&Distance| it.sum.as_ref().is_some_and(|it| crate::size::is_short(crate::Value::Imm(it.constant)));
        more.iter().filter(is_short).for_each(|it| grown.entry(it.line).or_default().replacement = Some(String::new()));
        named.extend(more.iter().copied());
    }
    if named.is_empty() {
        return;
    }
    let text = lines.source.text();
    let stem =
        (0..).map(|count| format!(".L{}to", "_".repeat(count))).find(|it| !text.contains(it)).unwrap_or_default();
    // The label before each line, and behind each.
    let mut labels: BTreeMap<(u32, bool), String> = BTreeMap::new();
    for distance in named {
        let mut label = |line: u32, is_behind: bool| {
            let name = format!("{stem}{}", labels.len());
            labels.entry((line, is_behind)).or_insert(name).clone()
        };
        let target = label(distance.target, false);
        let operand = distance.sum.as_ref().map_or(target.clone(), |sum| {
            let base = label(sum.base, true);
            let difference = if sum.is_negated { format!("{base}-{target}") } else { format!("{target}-{base}") };
            match sum.constant - sum.share {
                0 => difference,
                rest => format!("({difference}){rest:+}"),
            }
        });
        let (cut, edit) = (lines.cut(distance.line), edits.entry(distance.line).or_default());
        if let Some(old) = words(split_name(&cut.code).1).get(distance.operand).filter(|_| edit.replacement.is_none()) {
            let (start, mut code) = (offset_in(&cut.code, old), cut.code.clone());
            code.replace_range(start..start + old.len(), &operand);
            edit.replacement = Some(code + &cut.comment);
        }
    }
    for ((line, is_behind), name) in labels {
        let edit = edits.entry(line).or_default();
        if is_behind { &mut edit.after } else { &mut edit.before }.insert(0, name + ":");
    }
}
