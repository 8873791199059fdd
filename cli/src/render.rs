//! Findings as a compiler would show them: on the user's own lines.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use itertools::Itertools;
use waitless_ir::spec::RuleFamily;
use waitless_ir::{Remark, Source};
use waitless_verify::{Finding, Options, Report};

/// Lines that lie further apart are shown in snippets of their own.
const NEAR: u32 = 2000;

/// A message with labels on lines of a source, and notes below. The label on `line` is the main one.
pub fn diagnostic(
    source: &Source,
    level: Level,
    id: &str,
    title: &str,
    line: u32,
    labels: &[Remark],
    notes: &[(&str, String)],
) -> String {
    let labels: Vec<&Remark> = labels.iter().sorted_by_key(|it| it.line).collect();
    let snippet = |near: &[&Remark]| {
        let (first, mut text, mut spans) = (near[0].line, String::new(), Vec::new());
        for number in first..=near[near.len() - 1].line {
            let whole = source.line(number);
            let code = whole.split([';']).next().and_then(|it| it.split("//").next()).unwrap_or_default().trim_end();
            spans.push(text.len() + code.len() - code.trim_start().len()..text.len() + code.len());
            text += &whole;
            text.push('\n');
        }
        let annotation = |label: &&Remark| {
            let kind = if label.line == line { AnnotationKind::Primary } else { AnnotationKind::Context };
            kind.span(spans[(label.line - first) as usize].clone()).label(label.reason.clone())
        };
        Snippet::source(text)
            .line_start(first as usize)
            .path(source.name.as_str())
            .annotations(near.iter().map(annotation))
    };
    let title = if id.is_empty() { level.primary_title(title) } else { level.primary_title(title).id(id) };
    let group = Group::with_title(title)
        .elements(labels.chunk_by(|this, next| next.line - this.line < NEAR).map(snippet))
        .elements(notes.iter().map(|(name, text)| Level::NOTE.with_name(*name).message(text)));
    Renderer::styled().term_width(160).render(&[group]) + "\n\n"
}

/// The note that says where a line is.
pub fn place(source: &Source, function: &str, line: u32) -> (&'static str, String) {
    ("in", source.address(line).map_or(function.to_owned(), |address| format!("{function}, at {address:#x}")))
}

pub fn finding(source: &Source, finding: &Finding, level: Level) -> String {
    let mut notes = vec![place(source, &finding.function, finding.line)];
    if finding.producer.is_some() {
        let run =
            |&(first, last): &(u32, u32)| if first == last { first.to_string() } else { format!("{first}-{last}") };
        notes.push(("path", format!("lines {}, replayed in the simulator", finding.path.iter().map(run).join(", "))));
    }
    notes.extend([("rule", format!("{} ({})", finding.rule, finding.source)), ("fix", finding.repair.clone())]);
    diagnostic(source, level, &finding.rule, &finding.message, finding.line, &finding.steps, &notes)
}

pub fn violation() -> Level<'static> {
    Level::ERROR.with_name("violation")
}

/// Something in a function that could not be decided.
pub fn unknown(source: &Source, function: &str, remark: &Remark) -> String {
    let (line, level) = (remark.line, Level::WARNING.with_name("unknown"));
    let labels = [Remark { line, reason: String::new() }];
    diagnostic(source, level, "", &remark.reason, line, &labels, &[place(source, function, line)])
}

/// A function's violations, warnings and open questions.
pub fn report(source: &Source, report: &Report) -> String {
    let violations = report.findings.iter().map(|it| finding(source, it, violation()));
    let warnings = report.warnings.iter().map(|it| finding(source, it, Level::WARNING));
    violations.chain(warnings).chain(report.unknowns.iter().map(|it| unknown(source, &report.name, it))).collect()
}

/// A line that names the groups of rules that a verdict leaves out, if there are any.
pub fn unchecked(checked: &[RuleFamily]) -> String {
    let others = Options::default().families.into_iter().filter(|it| !checked.contains(it)).join(", ");
    if others.is_empty() { others } else { format!("  not checked: {others}\n") }
}

/// A count with its noun, as in "2 functions".
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// What the model says about a loop, in phrases.
pub fn loop_facts(found: &waitless_search::LoopCost) -> Vec<String> {
    let trips = (found.trips * 10.0).round() / 10.0;
    let mut facts = vec![
        format!("{trips} trips ({})", found.trips_from),
        format!("{:.0} cycles a trip, bound by {}", found.cycles_per_trip, found.bound),
    ];
    facts.extend((found.matrix_busy > 0.0).then(|| format!("matrix unit {:.0}% busy", 100.0 * found.matrix_busy)));
    let mut stalls: Vec<_> = found.stalls.iter().filter(|(_, cycles)| **cycles >= 0.5).collect();
    stalls.sort_by(|left, right| right.1.total_cmp(left.1));
    let stalls: Vec<_> = stalls.into_iter().map(|(cause, cycles)| format!("{cycles:.0} on {cause}")).collect();
    facts.extend((!stalls.is_empty()).then(|| format!("one wave stalls {}", stalls.join(", "))));
    facts
}
