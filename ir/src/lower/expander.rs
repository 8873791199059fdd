//! Expands macros, repetitions, conditions and included files, and keeps names and comments.
//!
//! The expansion is not trusted: `llvm-mc` must make the same of the plain text as of the file itself.

use super::conditions::{Conditional, Conditions, Test};
use super::expansion::{Definition, Expansion, Frame, Home, Kind, Line, Step};
use super::macros::{self, Bindings, Evaluate, Parameter};
use super::{Lowering, preprocessor};
use crate::asm::assembler::Assembler;
use crate::asm::lex::{self, Item, split_name};
use crate::asm::{Declared, Text, number};
use crate::error::quote;
use crate::text::{offset_in, regex};
use crate::{Error, Format, Result, Source, TargetHint, Tools};
use itertools::Itertools;
use regex::Regex;
use rustc_hash::FxHashMap;
use std::sync::{Arc, LazyLock};

const MOST_LINES: usize = 2_000_000;
/// The most bytes that are passed, those that conditions skip included.
const MOST_BYTES: usize = 256 << 20;
const DEEPEST: usize = 256;
/// How often the assembler is asked for a value that only it knows.
const MOST_QUESTIONS: usize = 64;

const REPEATS: [&str; 4] = [".rept", ".rep", ".irp", ".irpc"];
/// The symbols in which the assembler tells the processor's version, and their starts.
const VERSIONS: [&str; 3] = ["number", "minor", "stepping"];
const VERSION_START: &str = ".amdgcn.gfx_generation_";
/// The start of the symbols that the assembler raises with each instruction.
const COUNT_START: &str = ".amdgcn.next_free_";

/// Whether a text is anything but plain assembly.
pub(crate) fn needs_expansion(name: &str, text: &str, tools: &Tools) -> bool {
    static EXPANDED: LazyLock<Regex> = LazyLock::new(|| {
        regex(r"(?mi-u)^[ \t]*([\w.$]+:[ \t]*)*\.(macro|rept?|irpc?|if[a-z]*|include|altmacro|end)([ \t(\r]|$)")
    });
    let tells_version = || text.contains(VERSION_START);
    !tools.preset.symbols.is_empty()
        || EXPANDED.is_match(text)
        || tells_version()
        || preprocessor::is_needed(name, text, tools)
}

/// The plain text of a file, confirmed by the assembler.
pub(crate) fn expanded(given: Source, hint: &TargetHint, tools: &Tools) -> Result<Source> {
    let (plain, expansion) = expand(&given, hint, tools)?;
    let written = expansion.frames[0].lines.iter().map(|it| &it.text).join("\n") + "\n";
    let source = given.lowered_to(plain.clone(), Lowering::Macros(Box::new(expansion)));
    let confirmed = assembler(&plain, hint, tools).and_then(|it| it.confirm_expansion(&source.name, &written, &plain));
    confirmed.map_err(|error| source.as_written(error))?;
    Ok(source)
}

fn assembler(plain: &str, user: &TargetHint, tools: &Tools) -> Result<Assembler> {
    let hint = Text::new(&lex::without_block_comments(plain)?, Declared::default())?.hint_with_waves(user)?;
    Assembler::new(&hint, tools)
}

pub(super) fn expand(given: &Source, hint: &TargetHint, tools: &Tools) -> Result<(String, Expansion)> {
    let record = Expansion { hint: hint.clone(), tools: tools.clone(), ..Expansion::default() };
    let mut expander = Expander { record, ..Expander::default() };
    let lines = match preprocessor::is_needed(&given.name, &given.text(), tools) {
        true => preprocessor::lines(given, hint, tools, &mut expander.record.included)?,
        false => lines_of(given, None)?,
    };
    for (name, value) in &tools.preset.symbols {
        expander.symbols.insert(name.clone(), Some(*value));
        expander.emit(None, &format!(".set {name}, {value}"));
    }
    expander.name = given.name.clone();
    expander.enter(Kind::File, None, lines.into())?;
    Ok((expander.plain, expander.record))
}

/// The lines of a file, each of which can be read by itself: comments that span lines are blanked.
fn lines_of(file: &Source, place: Option<usize>) -> Result<Vec<Line>> {
    let text = file.text();
    let blanked = lex::without_block_comments(&text).map_err(|error| error.in_file(&file.name))?;
    let line = |(line, (own, blanked)): (u32, (&str, &str))| {
        let is_whole = own == blanked || lex::without_block_comments(own).is_ok_and(|it| it == blanked);
        Line { home: Home { file: place, line }, text: if is_whole { own } else { blanked }.trim_end().to_owned() }
    };
    Ok((1..).zip(lex::lines(&text).zip(lex::lines(&blanked))).map(line).collect())
}

/// A line without its comments, cut into its labels, its first other word and the rest.
pub(super) struct Statement {
    pub labels: String,
    pub word: String,
    pub rest: String,
}

impl Statement {
    pub fn of(line: &str) -> Statement {
        let plain = lex::without_block_comments(line).unwrap_or(line.into());
        let whole = plain[..lex::comment_start(&plain)].trim();
        let mut code = if whole.starts_with('#') { &whole[..0] } else { whole };
        while let (name, Some(rest)) = (split_name(code).0, split_name(code).1.trim_start().strip_prefix(':'))
            && !name.is_empty()
        {
            code = rest.trim_start();
        }
        let (word, rest) = split_name(code);
        Statement { labels: whole[..offset_in(whole, code)].trim().into(), word: word.into(), rest: rest.trim().into() }
    }

    pub fn is_among(&self, directives: &[&str]) -> bool {
        directives.iter().any(|it| it.eq_ignore_ascii_case(&self.word))
    }
}

/// The index of the line that closes the body which line `heading` opens.
fn end_of_body(lines: &[Line], heading: usize, opening: &[&str], closing: &[&str]) -> Option<usize> {
    let mut depth = 0;
    (heading..lines.len()).find(|&at| {
        let statement = Statement::of(&lines[at].text);
        let counts = at == heading || statement.labels.is_empty();
        depth += i32::from(counts && statement.is_among(opening)) - i32::from(counts && statement.is_among(closing));
        depth == 0
    })
}

/// Where to go on behind a line.
enum Next {
    Line(usize),
    /// Behind the innermost macro or repetition.
    Exit,
    End,
}

#[derive(Clone)]
struct Macro {
    definition: usize,
    parameters: Arc<[Parameter]>,
    uses: usize,
}

#[derive(Default)]
struct Expander {
    name: String,
    record: Expansion,
    plain: String,
    macros: FxHashMap<String, Macro>,
    /// The labels and the symbols so far, with their values where those are known.
    symbols: FxHashMap<String, Option<i64>>,
    /// The counts of registers that have been set since the last instruction.
    set_counts: Vec<String>,
    conditions: Conditions,
    is_alternate: bool,
    uses: usize,
    depth: usize,
    bytes: usize,
    questions: usize,
}

impl Expander {
    /// An error at a step, with the uses that have led there.
    fn error(&self, step: Step, cause: impl Into<String>) -> Error {
        let file = |home: Home| home.file.map_or(&self.name, |at| &self.record.included[at].name);
        let [own, outermost] =
            [Some(step), self.record.chain(step).last()].map(|it| self.record.line(it.unwrap_or(step)).home);
        let reached = (own != outermost).then(|| format!(" (reached from {}:{})", file(outermost), outermost.line));
        Error::at(own.line, cause.into() + &reached.unwrap_or_default()).in_file(file(own))
    }

    fn emit(&mut self, origin: Option<Step>, text: &str) {
        self.plain.extend([text, "\n"]);
        self.record.origins.push(origin);
    }

    fn ask_assembler(&mut self, expression: &str) -> std::result::Result<i64, String> {
        self.questions += 1;
        if self.questions > MOST_QUESTIONS {
            return Err(format!("more than {MOST_QUESTIONS} values depend on what only the assembler knows"));
        }
        let Expansion { hint, tools, .. } = &self.record;
        let value = assembler(&self.plain, hint, tools).and_then(|it| it.value_behind(&self.plain, expression));
        let unknown =
            || format!("the value of {} is not known; define its symbols, as with --defsym", quote(expression));
        value.map_err(|error| error.cause().to_owned())?.ok_or_else(unknown)
    }

    fn known_value(&self, expression: &str) -> Option<i64> {
        number::evaluate(expression, &|name| *self.symbols.get(name)?)
    }

    fn value(&mut self, expression: &str) -> std::result::Result<i64, String> {
        self.known_value(expression).map_or_else(|| self.ask_assembler(expression), Ok)
    }

    /// A line with the processor's version in the place of the symbols that tell it.
    fn with_version(&mut self, text: &str) -> std::result::Result<String, String> {
        let mut text = text.to_owned();
        for name in VERSIONS.map(|it| format!("{VERSION_START}{it}")) {
            if lex::names(&text[..lex::comment_start(&text)]).contains(name.as_str()) {
                let value = self.value(&name)?;
                text = number::substituted(&text, &[(name.as_str(), value)].into_iter().collect()).into_owned();
                self.symbols.insert(name, Some(value));
            }
        }
        Ok(text)
    }

    fn holds(&mut self, test: Test, text: &str) -> std::result::Result<bool, String> {
        Ok(match test {
            Test::Value(holds) => holds(self.with_version(text).and_then(|text| self.value(&text))?),
            Test::Defined(wanted) => (self.symbols.contains_key(text) || text.starts_with(".amdgcn.")) == wanted,
            Test::Blank(wanted) => text.is_empty() == wanted,
            Test::SameText(wanted) => {
                text.split_once(',').is_some_and(|(this, that)| this.trim() == that.trim()) == wanted
            }
        })
    }

    /// Reads arguments, with a way to work out `%expression` if that is the syntax here.
    fn with_evaluation<T>(&mut self, read: impl FnOnce(Evaluate) -> T) -> T {
        let is_alternate = self.is_alternate;
        let mut evaluate = |text: &str| self.with_version(text).and_then(|text| self.value(&text));
        read(if is_alternate { Some(&mut evaluate) } else { None })
    }

    fn enter(&mut self, kind: Kind, caller: Option<Step>, lines: Arc<[Line]>) -> Result<Next> {
        let (frame, open) = (self.record.frames.len(), self.conditions.depth());
        self.record.frames.push(Frame { kind, caller, lines: lines.clone() });
        self.bytes += lines.iter().map(|it| it.text.len() + 1).sum::<usize>();
        self.depth += 1;
        let mut next = Next::Line(0);
        while let Next::Line(index) = next
            && index < lines.len()
        {
            let step = Step { frame, index };
            self.ensure_within_limits(step)?;
            next = self.pass(step, &lines)?;
        }
        self.depth -= 1;
        match next {
            Next::Exit => self.conditions.close_to(open),
            Next::Line(_) if caller.is_none() && self.conditions.depth() > 0 => {
                return Err(self.error(Step { frame, index: lines.len() - 1 }, "an `.if` has no `.endif`"));
            }
            _ => {}
        }
        Ok(next)
    }

    fn ensure_within_limits(&self, step: Step) -> Result<()> {
        if self.record.origins.len().max(self.record.frames.len()) > MOST_LINES || self.bytes > MOST_BYTES {
            let outermost = self.record.chain(step).last().unwrap_or(step);
            Err(self
                .error(outermost, format!("this expands to more than {MOST_LINES} lines or {} MB", MOST_BYTES >> 20)))
        } else if self.depth + self.conditions.depth() > DEEPEST {
            Err(self.error(step, format!("macros, conditions and repetitions are nested more than {DEEPEST} deep")))
        } else {
            Ok(())
        }
    }

    fn pass(&mut self, step: Step, lines: &[Line]) -> Result<Next> {
        let (text, onward) = (&lines[step.index].text, Next::Line(step.index + 1));
        let statement = Statement::of(text);
        let Statement { labels, word, rest } = &statement;
        // In skipped lines, the assembler does not look behind a label.
        let directive = Some(word.to_ascii_lowercase()).filter(|_| !rest.starts_with('=')).unwrap_or_default();
        let conditional = Conditional::named(&directive).filter(|_| labels.is_empty() || !self.conditions.skips());
        if self.conditions.skips() && conditional.is_none() {
            return Ok(onward);
        }
        self.symbols.extend(labels.split(':').filter(|it| !it.is_empty()).map(|it| (it.trim().to_owned(), None)));
        let used = self.macros.get(word).filter(|_| !rest.starts_with('=')).cloned();
        const OTHERS: [&str; 7] = [".macro", ".include", ".exitm", ".purgem", ".altmacro", ".noaltmacro", ".end"];
        let is_expanded =
            conditional.is_some() || used.is_some() || [&OTHERS[..], &REPEATS].concat().contains(&&*directive);
        if !is_expanded {
            return self.copy(step, lines, &statement).map(Next::Line);
        } else if !labels.is_empty() {
            self.emit(Some(step), labels);
        }
        if let Some(conditional) = conditional {
            let holds = self.conditions.test_for(conditional).map(|test| self.holds(test, rest)).transpose();
            let passed = holds.and_then(|holds| Ok(self.conditions.pass(conditional, holds)?));
            return passed.map(|()| onward).map_err(|cause| self.error(step, cause));
        } else if let Some(used) = used {
            return self.use_macro(step, &used, rest).map(|it| if let Next::End = it { it } else { onward });
        }
        match &*directive {
            ".macro" => return self.define(step, lines, rest),
            ".include" => return self.include(step, rest).map(|it| if let Next::Line(_) = it { onward } else { it }),
            ".exitm" => return Ok(Next::Exit),
            ".end" => return Ok(Next::End),
            ".purgem" => drop(self.macros.remove(rest)),
            ".altmacro" | ".noaltmacro" => self.is_alternate = directive == ".altmacro",
            _ => return self.repeat(step, lines, &directive, rest),
        }
        Ok(onward)
    }

    /// Hands on a line that needs no expansion, or a block that is not assembly. Returns the index behind it.
    fn copy(&mut self, step: Step, lines: &[Line], statement: &Statement) -> Result<usize> {
        if statement.is_among(&[".error", ".err", ".abort"]) {
            return Err(self.error(step, format!("the file stops its assembly here: {}", quote(&statement.rest))));
        } else if statement.is_among(&[".endm", ".endmacro", ".endr"]) {
            return Err(self.error(step, format!("{} closes nothing", quote(&statement.word))));
        }
        let mut text = lines[step.index].text.clone();
        if text.contains(VERSION_START) {
            text = self.with_version(&text).map_err(|cause| self.error(step, cause))?;
        }
        self.emit(Some(step), &text);
        if let Some(end) = lex::end_of_block(&statement.word) {
            let last = (step.index..lines.len()).find(|&at| Statement::of(&lines[at].text).is_among(&[&end]));
            let last = last.ok_or_else(|| self.error(step, format!("{} has no {end}", statement.word)))?;
            (step.index + 1..=last).for_each(|index| self.emit(Some(Step { index, ..step }), &lines[index].text));
            return Ok(last + 1);
        }
        let blanked = lex::without_block_comments(&text).unwrap_or(text.as_str().into());
        for (_, item) in lex::items(&blanked).map_err(|error| self.error(step, error.cause()))? {
            if let Some((name, value)) = item.assignment() {
                self.symbols.insert(name.to_owned(), self.known_value(value));
                self.set_counts.extend(name.starts_with(COUNT_START).then(|| name.to_owned()));
            } else if let Item::Inst(..) = item {
                self.symbols.extend(self.set_counts.drain(..).map(|name| (name, None)));
            }
        }
        Ok(step.index + 1)
    }

    fn define(&mut self, step: Step, lines: &[Line], heading: &str) -> Result<Next> {
        let (name, parameters) = macros::heading(heading).map_err(|cause| self.error(step, cause))?;
        let end = end_of_body(lines, step.index, &[".macro"], &[".endm", ".endmacro"]);
        let end = end.ok_or_else(|| self.error(step, "this macro has no `.endm`"))?;
        let defined = Macro { definition: self.record.definitions.len(), parameters: parameters.into(), uses: 0 };
        if self.macros.insert(name.to_owned(), defined).is_some() {
            return Err(self.error(step, format!("the macro {} is defined already", quote(name))));
        }
        let body = lines[step.index + 1..end].into();
        self.record.definitions.push(Definition { name: name.to_owned(), heading: step, body });
        Ok(Next::Line(end + 1))
    }

    fn filled(&self, step: Step, body: &[Line], bindings: &Bindings) -> Result<Arc<[Line]>> {
        // Each use can double the length of an argument.
        let longest = bindings.values.iter().map(String::len).max().unwrap_or(0);
        if longest.saturating_mul(body.iter().map(|it| it.text.len()).sum()) > MOST_BYTES * 16 {
            return Err(self.error(step, format!("this expands to more than {} MB", MOST_BYTES >> 20)));
        }
        Ok(body.iter().map(|line| Line { home: line.home, text: bindings.apply(&line.text) }).collect())
    }

    fn use_macro(&mut self, step: Step, used: &Macro, arguments: &str) -> Result<Next> {
        let values = self.with_evaluation(|evaluate| macros::arguments(&used.parameters, arguments, evaluate));
        let (values, definition) =
            (values.map_err(|cause| self.error(step, cause))?, &self.record.definitions[used.definition]);
        let (parameters, all_uses, takes_bare_names) = (&*used.parameters, Some(self.uses), self.is_alternate);
        let bindings = Bindings { parameters, values: &values, all_uses, own_uses: used.uses, takes_bare_names };
        let lines = self.filled(step, &definition.body, &bindings)?;
        self.macros.get_mut(&definition.name).into_iter().for_each(|it| it.uses += 1);
        self.uses += 1;
        self.enter(Kind::Macro(used.definition), Some(step), lines)
    }

    /// The parameter of a repetition, if it has one, and its value in each pass.
    fn passes(
        &mut self,
        directive: &str,
        heading: &str,
        length: usize,
    ) -> std::result::Result<(Vec<Parameter>, Vec<String>), String> {
        if directive.starts_with(".rep") {
            let count = self.with_version(heading).and_then(|text| self.value(&text))?;
            let count = usize::try_from(count).map_err(|_| "the count of this repetition is negative")?;
            return match count.saturating_mul(length.max(1)) > MOST_LINES {
                true => Err(format!("this expands to more than {MOST_LINES} lines")),
                false => Ok((Vec::new(), vec![String::new(); count])),
            };
        }
        let (name, list) = heading.split_once(',').ok_or("a comma must follow the parameter of this repetition")?;
        let mut values = self.with_evaluation(|evaluate| macros::list(list.trim(), evaluate))?;
        if directive == ".irpc" {
            values = values.concat().chars().map(String::from).collect();
        }
        Ok((vec![Parameter::named(name.trim())], values))
    }

    fn repeat(&mut self, step: Step, lines: &[Line], directive: &str, heading: &str) -> Result<Next> {
        let end = end_of_body(lines, step.index, &REPEATS, &[".endr"]);
        let end = end.ok_or_else(|| self.error(step, "this repetition has no `.endr`"))?;
        let body: Arc<[Line]> = lines[step.index + 1..end].into();
        let (parameters, values) =
            self.passes(directive, heading, body.len()).map_err(|cause| self.error(step, cause))?;
        let is_constant = parameters.is_empty() && body.iter().all(|it| !it.text.contains('\\'));
        let (all_uses, takes_bare_names) = (Some(self.uses).filter(|_| !parameters.is_empty()), self.is_alternate);
        for (own_uses, values) in values.chunks(1).enumerate() {
            let bindings = Bindings { parameters: &parameters, values, all_uses, own_uses, takes_bare_names };
            let lines = if is_constant { body.clone() } else { self.filled(step, &body, &bindings)? };
            self.ensure_within_limits(step)?;
            match self.enter(Kind::Repetition(own_uses), Some(step), lines)? {
                Next::Line(_) => {}
                Next::Exit => break,
                Next::End => return Ok(Next::End),
            }
        }
        Ok(Next::Line(end + 1))
    }

    fn include(&mut self, step: Step, quoted: &str) -> Result<Next> {
        let wanted = split_name(quoted).0;
        let folders = self.record.tools.preset.search_path(&self.name);
        let path = folders.iter().map(|it| it.join(wanted)).find(|it| it.is_file());
        let path = path.ok_or_else(|| {
            self.error(step, format!("there is no file {}; name its directory with -I", quote(wanted)))
        })?;
        let name = path.strip_prefix(".").unwrap_or(&path).display().to_string();
        let place = match self.record.included.iter().position(|it| it.name == name) {
            Some(place) => place,
            None => {
                let bytes =
                    std::fs::read(&path).map_err(|error| self.error(step, format!("cannot read {name}: {error}")))?;
                self.record.included.push(Source::new(&name, Format::Asm, bytes));
                self.record.included.len() - 1
            }
        };
        let lines = lines_of(&self.record.included[place], Some(place))?;
        self.enter(Kind::File, Some(step), lines.into())
    }
}
