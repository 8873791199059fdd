//! Turns a rule into a rewrite of egg's.
//!
//! A rule may have two patterns. Each is searched by itself, and their matches are joined on the variables that they share.

use crate::egraph::facts::{self, Analysis, Term};
use crate::egraph::language::{EGraph, Head, Node};
use egg::{Applier, ENodeOrVar, Id, PatternAst, SearchMatches, Searcher, Subst, Symbol, Var};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use waitless_ir::rewrite::{Condition, Guide, Pattern, RewriteRule};

/// How many matches of the second pattern are tried beside one of the first, the nearest in the program first, and how
/// many of them are taken.
const MOST_TRIED: usize = 128;
const MOST_TAKEN: usize = 6;

fn variable(rule: &RewriteRule, name: &str) -> Var {
    Var::from_u32(rule.sorts.0.keys().position(|it| it == name).unwrap_or_default() as u32)
}

fn ast(rule: &RewriteRule, pattern: &Pattern) -> PatternAst<Node> {
    fn add(rule: &RewriteRule, pattern: &Pattern, ast: &mut PatternAst<Node>) -> Id {
        let node = match pattern {
            Pattern::Variable(name) => ENodeOrVar::Var(variable(rule, name)),
            Pattern::Apply(operation, arguments) => {
                ENodeOrVar::ENode(Node::new(*operation, &arguments.iter().map(|it| add(rule, it, ast)).collect_vec()))
            }
        };
        ast.add(node)
    }
    let mut ast = PatternAst::default();
    add(rule, pattern, &mut ast);
    ast
}

/// What is known of a pattern under a substitution. With `finds`, its class is looked up too.
fn term(egraph: &EGraph, ast: &PatternAst<Node>, subst: &Subst, finds: bool) -> Term {
    let mut parts: SmallVec<[Term; 8]> = SmallVec::new();
    for part in ast.iter() {
        parts.push(match part {
            ENodeOrVar::Var(variable) => Term::of(egraph, subst[*variable]),
            ENodeOrVar::ENode(Node { head, children }) => {
                let arguments: SmallVec<[Term; 4]> = children.iter().map(|&it| parts[usize::from(it)]).collect();
                let classes = finds.then(|| arguments.iter().map(|it| it.class).collect::<Option<_>>()).flatten();
                match classes.and_then(|children| egraph.lookup(Node { head: *head, children })) {
                    Some(class) => Term::of(egraph, class),
                    None => Term { class: None, facts: facts::of(egraph, *head, &arguments) },
                }
            }
        });
    }
    parts[parts.len() - 1]
}

#[derive(Clone)]
struct Test {
    /// None for a fact.
    guide: Option<Guide>,
    arguments: Vec<PatternAst<Node>>,
    /// The pattern that has all its variables, if one has.
    stage: Option<usize>,
}

impl Test {
    fn holds(&self, egraph: &EGraph, subst: &Subst) -> bool {
        let argument = |at: usize| term(egraph, &self.arguments[at], subst, self.guide.is_some()).facts;
        let (first, Some(guide)) = (argument(0), self.guide) else { return argument(0).must != 0 };
        let look = |facts: facts::Facts| (facts.constant().is_some(), facts.is_uniform);
        match guide {
            Guide::Constant => first.constant().is_some(),
            Guide::Variable => first.constant().is_none(),
            Guide::Base => first.constant().is_none() && first.sum.is_none(),
            Guide::Uniform => first.is_uniform,
            Guide::Divergent => !first.is_uniform,
            Guide::Held => first.first.is_some(),
            Guide::Address => first.is_address,
            Guide::Pairable => first.is_pairable,
            Guide::Outer => first.depth < argument(1).depth,
            Guide::Alike => look(first) == look(argument(1)),
        }
    }
}

#[derive(Clone)]
struct Matcher {
    from: Vec<egg::Pattern<Node>>,
    to: Vec<PatternAst<Node>>,
    tests: Vec<Test>,
}

impl Matcher {
    fn passes(&self, stage: Option<usize>, egraph: &EGraph, subst: &Subst) -> bool {
        self.tests.iter().filter(|it| it.stage == stage).all(|it| it.holds(egraph, subst))
    }

    fn matches(&self, stage: usize, egraph: &EGraph) -> Vec<SearchMatches<'_, Node>> {
        let mut all = self.from[stage].search(egraph);
        all.iter_mut().for_each(|it| it.substs.retain(|subst| self.passes(Some(stage), egraph, subst)));
        all
    }

    /// Extends each match of the first pattern by those of the second.
    fn join(&self, egraph: &EGraph, firsts: &mut [SearchMatches<Node>]) {
        let (own, variables) = (self.from[0].vars(), self.from[1].vars());
        let (shared, others): (Vec<Var>, Vec<Var>) = variables.into_iter().partition(|it| own.contains(it));
        let key = |subst: &Subst| shared.iter().map(|&it| subst[it]).collect::<SmallVec<[Id; 2]>>();
        let time = |class: Id| egraph[class].data.first.unwrap_or(0);
        let mut groups: FxHashMap<_, Vec<(u32, Subst)>> = FxHashMap::default();
        for SearchMatches { eclass, substs, .. } in self.matches(1, egraph) {
            substs.into_iter().for_each(|subst| groups.entry(key(&subst)).or_default().push((time(eclass), subst)));
        }
        groups.values_mut().for_each(|group| group.sort_by_key(|&(time, _)| time));
        for first in firsts {
            let now = time(first.eclass);
            let extended = |subst: &Subst| {
                let group = groups.get(&key(subst)).map_or(&[][..], Vec::as_slice);
                let (earlier, later) = group.split_at(group.partition_point(|&(time, _)| time < now));
                let both = earlier.iter().rev().interleave(later).take(MOST_TRIED).map(|(_, second)| {
                    let mut both = subst.clone();
                    others.iter().for_each(|&it| _ = both.insert(it, second[it]));
                    both
                });
                both.filter(|both| self.passes(None, egraph, both)).take(MOST_TAKEN).collect_vec()
            };
            first.substs = first.substs.iter().flat_map(extended).collect();
        }
    }
}

impl Searcher<Node, Analysis> for Matcher {
    fn search_with_limit(&self, egraph: &EGraph, _: usize) -> Vec<SearchMatches<'_, Node>> {
        let mut found = self.matches(0, egraph);
        if self.from.len() > 1 && found.iter().any(|it| !it.substs.is_empty()) {
            self.join(egraph, &mut found);
        }
        found.retain(|it| !it.substs.is_empty());
        found
    }

    fn search_eclass_with_limit(&self, egraph: &EGraph, class: Id, limit: usize) -> Option<SearchMatches<'_, Node>> {
        self.search_with_limit(egraph, limit).into_iter().find(|it| it.eclass == class)
    }

    fn vars(&self) -> Vec<Var> {
        self.from.iter().flat_map(egg::Pattern::vars).collect()
    }
}

impl Applier<Node, Analysis> for Matcher {
    fn apply_one(
        &self,
        egraph: &mut EGraph,
        _: Id,
        subst: &Subst,
        _: Option<&PatternAst<Node>>,
        name: Symbol,
    ) -> Vec<Id> {
        let unions = self.from.iter().zip(&self.to).filter_map(|(from, to)| {
            // Most matches have been applied in an earlier round, and a term that is added again is kept for explanations.
            let [this, that] = [&from.ast, to].map(|side| class_of(egraph, side, subst));
            let is_known = this.zip(that).is_some_and(|(this, that)| egraph.find(this) == egraph.find(that));
            let (class, is_new) = (!is_known).then(|| egraph.union_instantiations(&from.ast, to, subst, name))?;
            is_new.then_some(class)
        });
        unions.collect()
    }
}

fn class_of(egraph: &EGraph, ast: &PatternAst<Node>, subst: &Subst) -> Option<Id> {
    let mut classes: SmallVec<[Id; 12]> = SmallVec::new();
    for part in ast.iter() {
        classes.push(match part {
            ENodeOrVar::Var(variable) => subst[*variable],
            ENodeOrVar::ENode(Node { head, children }) => {
                let (head, children): (Head, _) =
                    (*head, children.iter().map(|&it| classes[usize::from(it)]).collect());
                egraph.lookup(Node { head, children })?
            }
        });
    }
    classes.pop()
}

pub(super) fn rewrite(rule: &RewriteRule) -> Option<egg::Rewrite<Node, Analysis>> {
    let test = |condition: &Condition| {
        let stage = rule.from.iter().position(|it| condition.variables().is_subset(&it.variables()));
        let (guide, arguments) = match condition {
            Condition::Fact(fact) => (None, std::slice::from_ref(fact)),
            Condition::Guide(guide, arguments) => (Some(*guide), &arguments[..]),
        };
        Test { guide, arguments: arguments.iter().map(|it| ast(rule, it)).collect(), stage }
    };
    let matcher = Matcher {
        from: rule.from.iter().map(|it| egg::Pattern::new(ast(rule, it))).collect(),
        to: rule.to.iter().map(|it| ast(rule, it)).collect(),
        tests: rule.conditions.iter().map(test).collect(),
    };
    egg::Rewrite::new(rule.name.as_str(), matcher.clone(), matcher).ok()
}
