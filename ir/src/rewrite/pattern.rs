//! Patterns and conditions, read from s-expressions and checked for their sorts.

use super::operation::{Operation, Sort};
use crate::Rules;
use crate::error::quote;
use crate::semantics::WORD;
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use symbolic_expressions::Sexp;

/// How many operations one pattern may have.
const MOST_OPERATIONS: usize = 64;

/// A term with variables.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// A variable, with its `?`.
    Variable(String),
    /// An operation and its arguments.
    Apply(Operation, Vec<Pattern>),
}

/// A condition that only says where a rule is worth applying. No proof rests on one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Guide {
    /// It is a constant.
    Constant,
    /// It is not.
    Variable,
    /// It is neither a constant, nor another value plus a constant.
    Base,
    /// It is the same in all lanes.
    Uniform,
    /// It is not known to be.
    Divergent,
    /// The program computes it, as it stands.
    Held,
    /// It is the address of an access.
    Address,
    /// It is an access whose family has instructions with two runs of words.
    Pairable,
    /// Fewer loops change the first than the second.
    Outer,
    /// Both are constants, or both are uniform and no constants, or neither is uniform.
    Alike,
}

/// What must hold for a rule to apply.
#[derive(Clone, Debug)]
pub enum Condition {
    /// A term that is known not to be 0.
    Fact(Pattern),
    /// A guide and its arguments.
    Guide(Guide, Vec<Pattern>),
}

impl Pattern {
    /// Itself, and all its parts.
    pub fn parts(&self) -> Vec<&Pattern> {
        match self {
            Pattern::Variable(_) => vec![self],
            Pattern::Apply(_, arguments) => {
                [self].into_iter().chain(arguments.iter().flat_map(Pattern::parts)).collect()
            }
        }
    }

    /// Its variables.
    pub fn variables(&self) -> BTreeSet<&str> {
        let parts = self.parts().into_iter();
        parts.filter_map(|it| if let Pattern::Variable(name) = it { Some(name.as_str()) } else { None }).collect()
    }

    /// Its operations.
    pub fn operations(&self) -> impl Iterator<Item = Operation> {
        self.parts().into_iter().filter_map(|it| if let Pattern::Apply(own, _) = it { Some(*own) } else { None })
    }
}

impl std::fmt::Display for Pattern {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Pattern::Variable(name) => f.write_str(name),
            Pattern::Apply(operation, arguments) if arguments.is_empty() => operation.fmt(f),
            Pattern::Apply(operation, arguments) => write!(f, "({operation} {})", arguments.iter().format(" ")),
        }
    }
}

impl Condition {
    /// Its variables.
    pub fn variables(&self) -> BTreeSet<&str> {
        match self {
            Condition::Fact(fact) => fact.variables(),
            Condition::Guide(_, arguments) => arguments.iter().flat_map(Pattern::variables).collect(),
        }
    }
}

/// The sort of each variable of a rule, which is the narrowest of the places where it is matched.
#[derive(Clone, Debug, Default)]
pub struct Sorts(pub BTreeMap<String, Sort>);

type Read<T> = Result<T, String>;

fn expression(text: &str) -> Read<Sexp> {
    let [opened, closed] = ['(', ')'].map(|bracket| text.matches(bracket).count());
    if opened > MOST_OPERATIONS {
        return Err(format!("a pattern has at most {MOST_OPERATIONS} operations"));
    }
    // The brackets around it show whether anything follows the first term.
    let mut depths = text.chars().scan(0, |depth, letter| {
        *depth += i32::from(letter == '(') - i32::from(letter == ')');
        Some(*depth)
    });
    let is_nested = opened == closed && depths.all(|depth| depth >= 0);
    match symbolic_expressions::parser::parse_str(&format!("({})", text.split_whitespace().join(" "))) {
        Ok(Sexp::List(mut terms)) if terms.len() == 1 && is_nested && !text.contains('"') => Ok(terms.remove(0)),
        _ => Err(format!("{} is not one term with matching brackets", quote(text))),
    }
}

fn number(word: &str, sort: Sort) -> Read<u64> {
    let (digits, is_negative) = word.strip_prefix('-').map_or((word, false), |digits| (digits, true));
    let size = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |digits| u64::from_str_radix(digits, 16));
    let size =
        size.map_err(|_| format!("{} is neither a number nor a variable, which starts with `?`", quote(word)))?;
    let value = if is_negative { size.wrapping_neg() } else { size };
    match sort {
        Sort::Wide => Ok(value),
        Sort::Word if size <= WORD => Ok(value & WORD),
        _ => Err(format!("{word} is not {sort}")),
    }
}

fn fits(own: Sort, wanted: Sort) -> bool {
    own == wanted || (own, wanted) == (Sort::Word, Sort::Wide)
}

/// The head and the arguments of a list.
fn application(term: &Sexp) -> Option<(&str, &[Sexp])> {
    let Sexp::List(items) = term else { return None };
    if let (Sexp::String(head), arguments) = items.split_first()? { Some((head, arguments)) } else { None }
}

impl Sorts {
    fn variable(&mut self, name: &str, wanted: Option<Sort>, binds: bool) -> Read<Sort> {
        let known = self.0.get(name).copied();
        match (known, wanted) {
            (Some(own), _) if wanted.is_none_or(|wanted| fits(own, wanted)) => Ok(own),
            (_, Some(wanted)) if binds && known.is_none_or(|own| fits(wanted, own)) => {
                self.0.insert(name.into(), wanted);
                Ok(wanted)
            }
            (Some(own), Some(wanted)) => Err(format!("{name} is {own}, and stands where {wanted} is needed")),
            _ if binds => Err("a rule must look for more than a variable".into()),
            _ => Err(format!("{name} is not among the variables that the rule matches")),
        }
    }

    fn term(&mut self, term: &Sexp, wanted: Option<Sort>, binds: bool, rules: &Rules) -> Read<(Pattern, Sort)> {
        if let Sexp::String(word) = term {
            if word.len() > 1 && word.starts_with('?') && word[1..].chars().all(|it| it.is_alphanumeric() || it == '_')
            {
                return Ok((Pattern::Variable(word.clone()), self.variable(word, wanted, binds)?));
            }
            let sort = wanted.unwrap_or(Sort::Wide);
            return Ok((Pattern::Apply(Operation::Number(number(word, sort)?), Vec::new()), sort));
        }
        let (name, arguments) = application(term).ok_or("a bracket must be followed by an operation")?;
        let operation = Operation::named(name).ok_or_else(|| format!("{} is no operation or opcode", quote(name)))?;
        let lacks =
            || format!("the spec has no formula that gives the result of {name} in a lane from that lane's words");
        let signature = operation.signature(rules).ok_or_else(lacks)?;
        if arguments.len() != signature.arguments.len() {
            return Err(format!("{name} takes {} arguments, not {}", signature.arguments.len(), arguments.len()));
        } else if let Some(wanted) = wanted.filter(|&wanted| !fits(signature.result, wanted)) {
            return Err(format!("{name} gives {}, and stands where {wanted} is needed", signature.result));
        }
        let argument = |(term, sort)| self.term(term, Some(sort), binds, rules).map(|(pattern, _)| pattern);
        let arguments = arguments.iter().zip(signature.arguments).map(argument).try_collect()?;
        Ok((Pattern::Apply(operation, arguments), signature.result))
    }

    /// Reads a pattern that is looked for, and so gives its variables their sorts.
    pub(super) fn binding(&mut self, text: &str, rules: &Rules) -> Read<(Pattern, Sort)> {
        match self.term(&expression(text)?, None, true, rules)? {
            (_, Sort::Memory) => Err("a rule rewrites a number or a run of words, not a memory".into()),
            (pattern, _) if pattern.parts().len() == 1 => Err("a rule must look for an operation".into()),
            read => Ok(read),
        }
    }

    /// Reads a pattern whose variables have been matched.
    pub(super) fn bound(&mut self, text: &str, sort: Sort, rules: &Rules) -> Read<Pattern> {
        Ok(self.term(&expression(text)?, Some(sort), false, rules)?.0)
    }

    pub(super) fn condition(&mut self, text: &str, rules: &Rules) -> Read<Condition> {
        let term = expression(text)?;
        let Some((guide, arguments)) = application(&term).and_then(|(head, rest)| Some((head.parse().ok()?, rest)))
        else {
            return Ok(Condition::Fact(self.term(&term, Some(Sort::Wide), false, rules)?.0));
        };
        let count = if matches!(guide, Guide::Outer | Guide::Alike) { 2 } else { 1 };
        if arguments.len() != count {
            return Err(format!("this guide takes {count} arguments, not {}", arguments.len()));
        }
        let arguments = arguments.iter().map(|it| self.term(it, None, false, rules).map(|(pattern, _)| pattern));
        Ok(Condition::Guide(guide, arguments.try_collect()?))
    }
}
