//! Turns the spec's formulas into terms. `values.toml` describes their language.

use super::bounds::low_bits;
use super::term::{Node, Op, Term, Terms};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;
use waitless_ir::Rules;
use waitless_ir::spec::{Expr, Operator};

/// How deeply the spec's definitions may use each other; one that uses itself ends here.
const MOST_NESTED: usize = 24;

/// The spec's formulas, parsed when they are first needed.
#[derive(Default)]
pub struct Formulas(RefCell<FxHashMap<String, Option<Rc<Expr>>>>);

impl Formulas {
    pub fn get(&self, name: &str, rules: &Rules) -> Option<Rc<Expr>> {
        if let Some(known) = self.0.borrow().get(name) {
            return known.clone();
        }
        let parsed = rules.value_formula(name).and_then(|text| text.expr().ok()).map(Rc::new);
        self.0.borrow_mut().insert(name.to_owned(), parsed.clone());
        parsed
    }

    /// Whether a formula uses a name, itself or through a definition.
    pub fn mentions(&self, expr: &Expr, wanted: &str, rules: &Rules, depth: usize) -> bool {
        let defined = |name: &str| {
            depth < MOST_NESTED && self.get(name, rules).is_some_and(|it| self.mentions(&it, wanted, rules, depth + 1))
        };
        match expr {
            Expr::Name(name) => name == wanted || defined(name),
            Expr::Call(name, parts) => {
                name == wanted || defined(name) || parts.iter().any(|it| self.mentions(it, wanted, rules, depth))
            }
            Expr::Binary(_, left, right) => [left, right].iter().any(|it| self.mentions(it, wanted, rules, depth)),
            _ => false,
        }
    }
}

/// Gives the names in a formula their meaning.
pub trait Scope {
    fn terms(&mut self) -> &mut Terms;
    /// One word of what a name stands for.
    fn word(&mut self, name: &str, word: u16) -> Option<Term>;
    /// A new variable, up to `most`.
    fn anything(&mut self, most: u64) -> Option<Term>;
}

/// Works out formulas in a scope. A formula that it does not understand has no value.
pub struct Evaluator<'e, S> {
    pub scope: S,
    formulas: &'e Formulas,
    rules: &'e Rules,
    bound: Vec<(String, Term)>,
    depth: usize,
}

impl<'e, S: Scope> Evaluator<'e, S> {
    pub fn new(scope: S, formulas: &'e Formulas, rules: &'e Rules) -> Self {
        Evaluator { scope, formulas, rules, bound: Vec::new(), depth: 0 }
    }

    /// The results that a formula names, each with its value; a bare value is that of `dst`.
    pub fn results<'x>(&mut self, expr: &'x Expr) -> Vec<(&'x str, Term)> {
        match expr {
            Expr::Call(name, parts) if name == "set" => {
                let mut results = Vec::new();
                for pair in parts.chunks_exact(2) {
                    let (Expr::Name(place), Some(value)) = (&pair[0], self.value(&pair[1])) else { continue };
                    results.push((place.as_str(), value));
                    self.bound.push((format!("new_{place}"), value));
                }
                results
            }
            _ => self.value(expr).map(|value| ("dst", value)).into_iter().collect(),
        }
    }

    pub fn value(&mut self, expr: &Expr) -> Option<Term> {
        match expr {
            Expr::Number(value) => Some(self.scope.terms().constant(*value as u64)),
            Expr::Name(name) => {
                let bound = self.bound.iter().rfind(|it| it.0 == *name).map(|it| it.1);
                bound.or_else(|| self.defined(name, &[])).or_else(|| self.scope.word(name, 0))
            }
            Expr::Call(name, parts) => self.call(name, parts),
            Expr::Binary(operator, left, right) => {
                let (left, right) = (self.value(left)?, self.value(right)?);
                Some(apply(self.scope.terms(), *operator, left, right))
            }
            Expr::Range(..) | Expr::Words(_) => None,
        }
    }

    /// The value of one of the spec's definitions, whose arguments are `a`, `b` and `c`.
    pub fn defined(&mut self, name: &str, arguments: &[Term]) -> Option<Term> {
        let body = self.formulas.get(name, self.rules).filter(|_| self.depth < MOST_NESTED)?;
        let names = ["a", "b", "c"].map(String::from);
        let outer = std::mem::replace(&mut self.bound, names.into_iter().zip(arguments.iter().copied()).collect());
        self.depth += 1;
        let value = self.value(&body);
        (self.depth, self.bound) = (self.depth - 1, outer);
        value
    }

    fn call(&mut self, name: &str, parts: &[Expr]) -> Option<Term> {
        match (name, parts) {
            ("let", [Expr::Name(name), value, body]) => {
                let value = self.value(value)?;
                self.bound.push((name.clone(), value));
                let result = self.value(body);
                self.bound.pop();
                return result;
            }
            ("word", [Expr::Name(name), Expr::Number(word)]) => {
                return self.scope.word(name, u16::try_from(*word).ok()?);
            }
            ("wide", [Expr::Name(name)]) => {
                let (low, high) = (self.scope.word(name, 0)?, self.scope.word(name, 1)?);
                return Some(self.scope.terms().join(low, high));
            }
            ("anything", [Expr::Number(most)]) => return self.scope.anything(*most as u64),
            ("if", [condition, then, otherwise]) => {
                let condition = self.value(condition)?;
                let condition = self.scope.terms().truth(condition);
                if let Some(known) = self.scope.terms().value(condition) {
                    return self.value(if known != 0 { then } else { otherwise });
                }
                let (then, otherwise) = (self.value(then)?, self.value(otherwise)?);
                return Some(self.scope.terms().select(condition, then, otherwise));
            }
            _ => {}
        }
        let values: Vec<Term> = parts.iter().map(|part| self.value(part)).collect::<Option<_>>()?;
        let terms = self.scope.terms();
        match (name, &values[..]) {
            ("ballot", &[bit]) => {
                let bit = terms.truth(bit);
                Some(terms.ballot(bit))
            }
            ("lane_bit", &[mask]) => Some(terms.lane_bit(mask)),
            ("at_lane", &[value, lane]) => Some(terms.at_lane(value, lane)),
            ("extend", &[value, bits]) => {
                let bits = terms.value(bits).filter(|bits| (1..64).contains(bits))?;
                let (sign, low) = (1 << (bits - 1), terms.with(Op::And, value, low_bits(bits as u32)));
                if terms.bounds(low).may & sign == 0 {
                    return Some(low);
                }
                let flipped = terms.with(Op::Xor, low, sign);
                Some(terms.with(Op::Sub, flipped, sign))
            }
            _ => self.defined(name, &values),
        }
    }
}

/// The names that mean the same in every scope.
pub fn common_name(terms: &mut Terms, name: &str) -> Option<Term> {
    Some(match name {
        "lane" => terms.intern(Node::Lane),
        "wave" => terms.intern(Node::Wave),
        "lanes" => terms.constant(terms.lanes as u64),
        _ => return None,
    })
}

fn apply(terms: &mut Terms, operator: Operator, left: Term, right: Term) -> Term {
    let (op, left, right) = match operator {
        Operator::Or => (Op::Or, terms.truth(left), terms.truth(right)),
        Operator::And => (Op::And, terms.truth(left), terms.truth(right)),
        Operator::Eq | Operator::Ne => (Op::Eq, left, right),
        Operator::Lt | Operator::Ge => (Op::Lt, left, right),
        Operator::Gt | Operator::Le => (Op::Lt, right, left),
        Operator::BitOr => (Op::Or, left, right),
        Operator::BitXor => (Op::Xor, left, right),
        Operator::BitAnd => (Op::And, left, right),
        Operator::Shl => (Op::Shl, left, right),
        Operator::Shr => (Op::Shr, left, right),
        Operator::Add => (Op::Add, left, right),
        Operator::Sub => (Op::Sub, left, right),
        Operator::Mul => (Op::Mul, left, right),
    };
    let value = terms.binary(op, left, right);
    if matches!(operator, Operator::Ne | Operator::Ge | Operator::Le) { terms.not(value) } else { value }
}
