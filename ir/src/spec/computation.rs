//! The formulas of `[values]` and `[[lds]]`, with their names looked up. `values.toml` describes their language.

use super::code::Formula;
use super::compile::Compiler;
use super::expr::{Expr, Operator};
use crate::error::quote;
use crate::{Field, Reg};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// How deeply definitions may use each other.
const MOST_NESTED: usize = 24;
/// The arguments of a definition.
pub(crate) const ARGUMENTS: [&str; 3] = ["a", "b", "c"];

/// What a formula may read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Input {
    /// The operand with this role.
    #[strum(disabled)]
    Field(Field),
    /// A register that the formula names.
    #[strum(disabled)]
    Reg(Reg),
    /// The old value of the first result.
    Old,
    /// The lane mask that the instruction reads.
    Mask,
    /// Whether the instruction has two halves.
    IsDual,
    /// The number of the lane.
    Lane,
    /// The number of the wave in its workgroup.
    Wave,
    /// How many lanes a wave has.
    Lanes,
    /// At the start of a kernel: the work-item's id in one dimension.
    #[strum(disabled)]
    Id(usize),
    /// At the start: how many ids it receives.
    Dimensions,
    /// At the start: whatever else the register holds.
    #[strum(serialize = "input")]
    Start,
}

/// Where a formula puts a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// Into the first result.
    First,
    /// Into the lane mask that is written: `sdst`, or VCC.
    Mask,
    /// Into a register that the opcode writes without naming it.
    Reg(Reg),
}

#[derive(Clone, Copy, Debug, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Function {
    If,
    Ballot,
    LaneBit,
    AtLane,
    Extend,
    #[strum(disabled)]
    Join,
}

#[derive(Debug)]
pub(crate) enum Part {
    Number(u64),
    Class(Formula),
    /// One word of an input.
    Input(Input, u16),
    Anything(u64),
    /// An argument, or a value that `let` or `set` has named since, by its place among those.
    Bound(usize),
    Let(Box<[Part; 2]>),
    Set(Vec<(Output, Part)>),
    Binary(Operator, Box<[Part; 2]>),
    Builtin(Function, Vec<Part>),
    Defined(Computation, Vec<Part>),
}

/// What an instruction computes, or where an access lies.
#[derive(Clone, Debug)]
pub struct Computation {
    pub(crate) body: Arc<Part>,
    inputs: Arc<[Input]>,
    /// Whether one lane reads the value of another.
    pub is_cross_lane: bool,
    /// Whether it has a part that may be anything.
    pub is_open: bool,
}

impl Computation {
    /// What it reads.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }
}

/// The entries of `[values]` that have been compiled.
#[derive(Default)]
pub(crate) struct Definitions(FxHashMap<String, Computation>);

struct Lookup<'l> {
    compiler: &'l Compiler,
    definitions: &'l mut Definitions,
    depth: usize,
    bound: Vec<String>,
    inputs: Vec<Input>,
    is_cross_lane: bool,
    is_open: bool,
}

impl Definitions {
    pub fn compile(&mut self, expr: &Expr, compiler: &Compiler, depth: usize) -> Result<Computation, String> {
        let (bound, inputs) = (ARGUMENTS.map(String::from).into(), Vec::new());
        let mut lookup =
            Lookup { compiler, definitions: self, depth, bound, inputs, is_cross_lane: false, is_open: false };
        let body = Arc::new(lookup.term(expr)?);
        Ok(Computation {
            body,
            inputs: lookup.inputs.into(),
            is_cross_lane: lookup.is_cross_lane,
            is_open: lookup.is_open,
        })
    }

    /// The entry of `[values]` with this name, if there is one.
    pub fn get(&mut self, name: &str, compiler: &Compiler, depth: usize) -> Result<Option<Computation>, String> {
        let Some(text) = compiler.file.values.get(name) else { return Ok(None) };
        if depth > MOST_NESTED {
            return Err(format!("{} is defined in terms of itself, or nested too deeply", quote(name)));
        } else if !self.0.contains_key(name) {
            let computation = self.compile(&Expr::parse(text.as_str())?, compiler, depth + 1)?;
            self.0.insert(name.to_owned(), computation);
        }
        Ok(self.0.get(name).cloned())
    }
}

impl Lookup<'_> {
    fn input(&mut self, name: &str, word: u16) -> Option<Part> {
        let input = (name.parse().ok())
            .or_else(|| ["x", "y", "z"].iter().position(|&id| id == name).map(Input::Id))
            .or_else(|| name.parse().ok().map(Input::Field))
            .or_else(|| Reg::single(name).map(Input::Reg))?;
        self.inputs.extend((!self.inputs.contains(&input)).then_some(input));
        Some(Part::Input(input, word))
    }

    fn definition(&mut self, name: &str) -> Result<Option<Computation>, String> {
        let found = self.definitions.get(name, self.compiler, self.depth)?;
        if let Some(used) = &found {
            let new: Vec<Input> = used.inputs.iter().copied().filter(|input| !self.inputs.contains(input)).collect();
            self.inputs.extend(new);
            self.is_cross_lane |= used.is_cross_lane;
            self.is_open |= used.is_open;
        }
        Ok(found)
    }

    fn term(&mut self, expr: &Expr) -> Result<Part, String> {
        match expr {
            Expr::Number(value) => Ok(Part::Number(*value as u64)),
            Expr::Name(name) => {
                if let Some(place) = self.bound.iter().rposition(|bound| bound == name) {
                    return Ok(Part::Bound(place));
                }
                (self.definition(name)?.map(|body| Part::Defined(body, Vec::new())))
                    .or_else(|| self.input(name, 0))
                    .or_else(|| self.compiler.class(name).cloned().map(Formula).map(Part::Class))
                    .or_else(|| self.compiler.file.symbols.get(name).map(|&value| Part::Number(value as u64)))
                    .ok_or_else(|| format!("unknown operand, definition or class {}", quote(name)))
            }
            Expr::Call(name, parts) => self.call(name, parts),
            Expr::Binary(operator, left, right) => {
                Ok(Part::Binary(*operator, [self.term(left)?, self.term(right)?].into()))
            }
            Expr::Range(..) | Expr::Words(_) => Err("a formula has no ranges of families and no selectors".into()),
        }
    }

    fn call(&mut self, name: &str, parts: &[Expr]) -> Result<Part, String> {
        let misused = || format!("unknown function {}, or wrong arguments for it", quote(name));
        Ok(match (name, parts) {
            ("let", [Expr::Name(name), value, body]) => {
                let value = self.term(value)?;
                self.bound.push(name.clone());
                let body = self.term(body)?;
                self.bound.pop();
                Part::Let([value, body].into())
            }
            ("set", _) if parts.len().is_multiple_of(2) => {
                let mut outputs = Vec::new();
                for pair in parts.chunks(2) {
                    let Expr::Name(place) = &pair[0] else { return Err(misused()) };
                    let output = match place.as_str() {
                        "dst" => Output::First,
                        "sdst" => Output::Mask,
                        register => Output::Reg(Reg::named(register).ok_or_else(misused)?),
                    };
                    outputs.push((output, self.term(&pair[1])?));
                    self.bound.push(format!("new_{place}"));
                }
                Part::Set(outputs)
            }
            ("word", [Expr::Name(name), Expr::Number(word @ 0..32)]) => {
                self.input(name, *word as u16).ok_or_else(misused)?
            }
            ("wide", [Expr::Name(name)]) => {
                let words = [0, 1].map(|word| self.input(name, word)).into_iter().collect::<Option<_>>();
                Part::Builtin(Function::Join, words.ok_or_else(misused)?)
            }
            ("anything", [Expr::Number(most)]) => {
                self.is_open = true;
                Part::Anything(*most as u64)
            }
            _ => {
                let arguments = parts.iter().map(|part| self.term(part)).collect::<Result<_, _>>()?;
                match (name.parse(), parts.len()) {
                    (Ok(function @ Function::If), 3)
                    | (Ok(function @ (Function::AtLane | Function::Extend)), 2)
                    | (Ok(function @ (Function::Ballot | Function::LaneBit)), 1) => {
                        self.is_cross_lane |= matches!(function, Function::AtLane);
                        Part::Builtin(function, arguments)
                    }
                    (Err(_), ..=3) => Part::Defined(self.definition(name)?.ok_or_else(misused)?, arguments),
                    _ => return Err(misused()),
                }
            }
        })
    }
}
