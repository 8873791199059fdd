//! Looks up the names of an expression, for one target.

use super::code::{Attribute, Code};
use super::expr::{Expr, Operator};
use super::file::{File, Text};
use super::select::Selector;
use crate::error::quote;
use crate::{Error, Field, Mark, Processor, Result, Target, Trait, Value};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use wildmatch::WildMatch;

/// What `waits(counter)` gives where the instruction does not wait for that counter.
pub(crate) const NO_WAIT: i64 = 255;

#[derive(Clone)]
pub(crate) struct Compiler {
    pub file: Arc<File>,
    pub target: Target,
    pub family: usize,
    /// Whether features are left open, as the lint needs.
    open: bool,
    /// The classes, and under `waits(name)` each counter's count.
    known: FxHashMap<String, Code>,
    /// The classes that are being compiled, innermost last.
    active: Vec<String>,
}

/// Why an expression does not compile: a cause to be placed, or an error that has its place.
enum Fault {
    Here(String),
    Placed(Error),
}

type Compiled = std::result::Result<Code, Fault>;

impl Compiler {
    pub fn new(file: Arc<File>, target: &Target, open: bool) -> Result<Compiler> {
        let name = target.processor().name;
        // A defined processor stays in the family of the one that it is like, unless a family names it exactly.
        let family = target.processor().lineage().find_map(|own| {
            let matches = |it: &String| it == own.name || !own.is_defined() && WildMatch::new(it).matches(own.name);
            file.family.iter().rposition(|family| family.processors.iter().any(matches))
        });
        let family = family.ok_or_else(|| Error::new(format!("the spec has no family for {name}")))?;
        Ok(Compiler { file, target: target.clone(), family, open, known: FxHashMap::default(), active: Vec::new() })
    }

    /// Gives `waits(counter)` its meaning.
    pub fn define_wait(&mut self, counter: &str, count: Code) {
        self.define(format!("waits({counter})"), count);
    }

    fn define(&mut self, name: String, code: Code) -> Code {
        let code = if code.constant().is_some() { code } else { Code::Class(self.known.len(), Arc::new(code)) };
        self.known.insert(name, code.clone());
        code
    }

    pub fn text(&mut self, text: &Text) -> Result<Code> {
        let expr = text.expr()?;
        self.placed(&expr, text)
    }

    /// Compiles `expr`, which is part of `text`.
    pub fn placed(&mut self, expr: &Expr, text: &Text) -> Result<Code> {
        self.expr(expr).map_err(|fault| match fault {
            Fault::Here(cause) => text.error(cause),
            Fault::Placed(error) => error,
        })
    }

    /// Whether an entry's `on` holds, or may hold where features are open.
    pub fn applies(&mut self, on: &Option<Text>) -> Result<bool> {
        let Some(on) = on else { return Ok(true) };
        match self.text(on)?.constant() {
            Some(value) => Ok(value != 0),
            None if self.open => Ok(true),
            None => Err(on.error("`on` may name only families and features, not instructions")),
        }
    }

    /// A class that has been compiled.
    pub fn class(&self, name: &str) -> Option<&Code> {
        self.known.get(name)
    }

    fn family_named(&self, name: &str) -> Option<usize> {
        self.file.family.iter().position(|family| family.name.as_str() == name)
    }

    fn expr(&mut self, expr: &Expr) -> Compiled {
        match expr {
            Expr::Number(value) => Ok(Code::Const(*value)),
            Expr::Name(name) => self.name(name),
            Expr::Range(from, to) => match (self.family_named(from), self.family_named(to)) {
                (Some(from), Some(to)) => Ok(Code::Const((from..=to).contains(&self.family).into())),
                (None, _) => Err(Fault::Here(format!("unknown family {}", quote(from)))),
                (_, None) => Err(Fault::Here(format!("unknown family {}", quote(to)))),
            },
            Expr::Words(words) => Err(Fault::Here(format!("an operator is missing after {}", quote(&words[0])))),
            Expr::Call(name, arguments) => self.call(name, arguments),
            Expr::Binary(operator, left, right) => Ok(Code::binary(*operator, self.expr(left)?, self.expr(right)?)),
        }
    }

    fn name(&mut self, name: &str) -> Compiled {
        if let Some(code) = self.known.get(name) {
            return Ok(code.clone());
        }
        // In its own definition, a class's name means the built-in fact that it refines.
        if self.active.last().is_none_or(|active| active != name)
            && let Some(text) = self.file.classes.get(name).cloned()
        {
            if self.active.len() > 50 || self.active.iter().any(|active| active == name) {
                return Err(Fault::Here(format!("class {} is defined in terms of itself", quote(name))));
            }
            self.active.push(name.to_owned());
            let code = self.text(&text).map_err(Fault::Placed);
            self.active.pop();
            return Ok(self.define(name.to_owned(), code?));
        }
        let hint = || match name.starts_with("gfx") {
            true => "; targets are families, as in `gfx942..gfx950` or `gfx11`",
            false if crate::Opcode::all().any(|it| it.stem.eq_ignore_ascii_case(name)) => "; opcodes are in capitals",
            false => "",
        };
        self.built_in(name).ok_or_else(|| Fault::Here(format!("unknown class {}{}", quote(name), hint())))
    }

    fn built_in(&self, name: &str) -> Option<Code> {
        if let Some(&value) = self.file.symbols.get(name) {
            return Some(Code::Const(value));
        }
        if name.starts_with(|first: char| first.is_ascii_uppercase() || first == '*') {
            let whole = name.contains(|letter: char| letter.is_ascii_lowercase());
            let pattern = WildMatch::new(name);
            let is_used = || crate::Opcode::all().any(|it| pattern.matches(if whole { it.name } else { it.stem }));
            return (!self.open || self.family > 0 || is_used()).then(|| Code::Pattern(Arc::new(pattern), whole));
        }
        let feature = || {
            let feature = if crate::processor::is_feature(name) { name.to_owned() } else { name.replace('_', "-") };
            let code = || if self.open { Code::Open } else { Code::Const(self.target.has(&feature).into()) };
            crate::processor::is_feature(&feature).then(code)
        };
        match name {
            "opcode" => Some(Code::OpcodeKey),
            "passes" => Some(Code::Passes(self.file.family[self.family].name.as_str().into())),
            _ => (self.family_named(name).map(|family| Code::Const((family == self.family).into())))
                .or_else(|| name.parse::<Attribute>().ok().map(Code::Attribute))
                .or_else(|| name.parse::<Trait>().ok().map(Code::Trait))
                .or_else(|| name.parse::<Field>().ok().map(Code::Field))
                .or_else(|| name.parse::<Mark>().ok().map(Code::Mark))
                .or_else(feature),
        }
    }

    fn call(&mut self, name: &str, arguments: &[Expr]) -> Compiled {
        let misused = || Fault::Here(format!("unknown function {}, or wrong arguments for it", quote(name)));
        let selector = |first: Option<&str>, argument: &Expr| {
            let words = argument.words().ok_or_else(misused)?.iter().map(String::as_str);
            Selector::parse(first.into_iter().chain(words)).map_err(Fault::Here)
        };
        match (name, arguments) {
            ("if", [condition, then, otherwise]) => {
                Ok(Code::choice(self.expr(condition)?, self.expr(then)?, self.expr(otherwise)?))
            }
            ("reads" | "writes", [regs]) => {
                Ok(Code::binary(Operator::Ne, Code::Count(selector(Some(name), regs)?.into()), Code::Const(0)))
            }
            ("count", [regs]) => Ok(Code::Count(selector(None, regs)?.into())),
            ("width", [regs]) => Ok(Code::Width(selector(None, regs)?.into())),
            ("vgpr_number", [regs]) => Ok(Code::VgprNumber(selector(None, regs)?.into())),
            ("overlaps", [these, those]) => Ok(Code::Overlaps([selector(None, these)?, selector(None, those)?].into())),
            ("rewrites", [regs]) => {
                let written = Selector::parse(["writes"]).map_err(Fault::Here)?;
                Ok(Code::Overlaps([selector(Some("reads"), regs)?, written].into()))
            }
            ("ends_allocation", [regs]) => Ok(Code::EndsAllocation(selector(None, regs)?.into(), 8)),
            ("ends_allocation", [regs, Expr::Number(block @ 1..=256)]) => {
                Ok(Code::EndsAllocation(selector(None, regs)?.into(), *block as u16))
            }
            (_, [Expr::Name(word)]) => self.call_with_word(name, word)?.ok_or_else(misused),
            _ => Err(misused()),
        }
    }

    /// A function whose argument is the name of a field, counter, modifier or processor.
    fn call_with_word(&self, name: &str, word: &str) -> std::result::Result<Option<Code>, Fault> {
        let unknown = |kind: &str| Fault::Here(format!("unknown {kind} {}", quote(word)));
        Ok(Some(match name {
            "has" if word == "block" => Code::HasBlock,
            "has" => Code::Has(word.parse().map_err(|_| unknown("field"))?),
            "waits" if self.file.wait.iter().any(|wait| wait.counts.contains_key(word)) => {
                self.known.get(&format!("waits({word})")).cloned().unwrap_or(Code::Const(NO_WAIT))
            }
            "waits" => return Err(unknown("counter")),
            "says" if self.file.modifiers.get(word).is_some_and(|it| it.field.as_str() == "other") => {
                Code::Says(Value::symbol(word))
            }
            "says" => return Err(unknown("textual modifier")),
            "processor" => {
                let named = Processor::named(word).map_err(|_| unknown("processor"))?;
                let is_it = self.target.processor().lineage().any(|it| it.name == named.name);
                if self.open { Code::Open } else { Code::Const(is_it.into()) }
            }
            _ => return Ok(None),
        }))
    }
}
