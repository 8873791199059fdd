//! The e-graph of choices that no region can make alone.
//!
//! Some rewrites change what one region owes another, or the registers that its dependences rest on. Their result is
//! another *form* of the same code, so all forms lie in one class. What a form costs is no sum over its parts: each is
//! timed as a whole when a rewrite adds it, and egg's extractor reads those times.

use crate::cost::Cost;
use crate::outcome::Use;
use crate::rewrite::Rewrite;
use egg::{CostFunction, EGraph, Extractor, Id, Pattern, SymbolLang};
use waitless_ir::Function;

/// Less of a gain than this is rounding.
pub(crate) const LEAST_GAIN: f64 = 1e-6;

/// A function, and the rewrites that have made it from the input.
#[derive(Clone)]
pub(crate) struct Form {
    pub function: Function,
    pub cost: Cost,
    pub uses: Vec<Use>,
}

impl Form {
    pub fn input(function: &Function, cost: &Cost) -> Form {
        Form { function: function.clone(), cost: cost.clone(), uses: Vec::new() }
    }
}

/// Code in all the forms that rewrites have given it. The input is form 0.
pub(crate) struct Forms<T> {
    egraph: EGraph<SymbolLang, ()>,
    class: Id,
    /// Each form with its cycles; none once it has been given up.
    all: Vec<Option<(T, f64)>>,
}

struct Cycles<'f, T>(&'f [Option<(T, f64)>]);

fn number(term: &SymbolLang) -> usize {
    term.op.as_str().parse().unwrap_or(0)
}

impl<T> CostFunction<SymbolLang> for Cycles<'_, T> {
    /// Of equally fast forms, the earlier wins, which is nearer to the input.
    type Cost = (u64, usize);

    fn cost<C: FnMut(Id) -> Self::Cost>(&mut self, term: &SymbolLang, _: C) -> Self::Cost {
        (self.0[number(term)].as_ref().map_or(u64::MAX, |it| (it.1 / LEAST_GAIN).round() as u64), number(term))
    }
}

impl<T> Forms<T> {
    pub fn new(input: T, cycles: f64) -> Forms<T> {
        let mut egraph = EGraph::default();
        let class = egraph.add(SymbolLang::leaf("0"));
        Forms { egraph, class, all: vec![Some((input, cycles))] }
    }

    /// Runs the rewrite that turns form `from` into `form`, and returns the new number.
    pub fn rewrite(&mut self, rewrite: Rewrite, from: usize, form: T, cycles: f64) -> usize {
        let side = |number: usize| Pattern::from(egg::RecExpr::from(vec![SymbolLang::leaf(number.to_string())]));
        self.egraph.rebuild();
        if let Ok(rule) = egg::Rewrite::new(<&str>::from(rewrite), side(from), side(self.all.len())) {
            let matches = rule.search(&self.egraph);
            rule.apply(&mut self.egraph, &matches);
        }
        self.all.push(Some((form, cycles)));
        self.all.len() - 1
    }

    /// Takes the fastest form out. The next call gives the second fastest.
    pub fn extract(&mut self) -> Option<(T, f64)> {
        self.egraph.rebuild();
        let ((_, best), _) = Extractor::new(&self.egraph, Cycles(&self.all)).find_best(self.class);
        self.all[best].take()
    }
}

#[cfg(test)]
mod tests {
    use super::{Forms, Rewrite};

    #[test]
    fn forms_come_out_fastest_first_and_the_input_wins_a_tie() {
        let mut forms = Forms::new("input", 10.0);
        let deferred = forms.rewrite(Rewrite::DeferWait, 0, "deferred", 10.0);
        forms.rewrite(Rewrite::HoistWait, deferred, "hoisted", 7.0);
        let order: Vec<_> = std::iter::from_fn(|| forms.extract()).map(|it| it.0).collect();
        assert_eq!(order, ["hoisted", "input", "deferred"]);
    }
}
