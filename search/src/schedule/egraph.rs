//! The e-graph of a region.
//!
//! A class stands for every safe way to finish the region from one scheduling state. A rewrite unfolds it: it adds the
//! term "take this step, then finish from the state that follows", and joins that to the class. Orders that reach the
//! same state share all that comes after, which is what keeps the graph small.
//!
//! A step's term names the state that it starts from. Without that, congruence would join two states that share one
//! step, and give each the other's completions, which need not be safe for it.

use crate::rewrite::Rewrite;
use crate::schedule::region::Region;
use crate::schedule::set::Set;
use crate::schedule::state::{Move, State, Step};
use egg::{Analysis, Applier, DidMerge, Id, Language, PatternAst, SearchMatches, Searcher, Subst, Symbol, Var};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

/// A state, by its number in the e-graph.
pub(crate) type StateId = u32;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Term {
    /// Any safe way to finish from a state.
    Finish(StateId),
    /// A step for a unit, and then a way to finish.
    Then { from: StateId, unit: u8, step: Step, rewrite: Rewrite, rest: Id },
}

impl Language for Term {
    type Discriminant = std::mem::Discriminant<Term>;

    fn discriminant(&self) -> Self::Discriminant {
        std::mem::discriminant(self)
    }

    fn matches(&self, other: &Term) -> bool {
        let childless = |term: &Term| term.clone().map_children(|_| Id::from(0));
        childless(self) == childless(other)
    }

    fn children(&self) -> &[Id] {
        match self {
            Term::Finish(_) => &[],
            Term::Then { rest, .. } => std::slice::from_ref(rest),
        }
    }

    fn children_mut(&mut self) -> &mut [Id] {
        match self {
            Term::Finish(_) => &mut [],
            Term::Then { rest, .. } => std::slice::from_mut(rest),
        }
    }
}

/// The analysis that gives each class its state.
#[derive(Default)]
struct States {
    all: IndexSet<State, FxBuildHasher>,
    /// The safe steps from the state that is being unfolded, which no rewrite has taken yet.
    offered: Vec<Move>,
}

impl Analysis<Term> for States {
    type Data = StateId;

    fn make(_: &mut EGraph, term: &Term, _: Id) -> StateId {
        let (Term::Finish(state) | Term::Then { from: state, .. }) = term;
        *state
    }

    fn merge(&mut self, this: &mut StateId, that: StateId) -> DidMerge {
        assert_eq!(*this, that, "two scheduling states were joined");
        DidMerge(false, false)
    }
}

type EGraph = egg::EGraph<Term, States>;

fn class_of(egraph: &mut EGraph, state: State) -> Id {
    let number = egraph.analysis.all.insert_full(state).0;
    egraph.add(Term::Finish(number as StateId))
}

/// Both sides of the rewrite that unfolds a class by the steps of one kind.
#[derive(Clone, Copy)]
struct Unfold(Rewrite);

impl Searcher<Term, States> for Unfold {
    fn search_eclass_with_limit(&self, egraph: &EGraph, eclass: Id, _: usize) -> Option<SearchMatches<'_, Term>> {
        let applies = egraph.analysis.offered.iter().any(|it| it.rewrite == self.0);
        applies.then(|| SearchMatches { eclass, substs: vec![Subst::default()], ast: None })
    }

    fn vars(&self) -> Vec<Var> {
        Vec::new()
    }
}

impl Applier<Term, States> for Unfold {
    fn apply_one(&self, egraph: &mut EGraph, class: Id, _: &Subst, _: Option<&PatternAst<Term>>, _: Symbol) -> Vec<Id> {
        let (from, mut offered) = (egraph[class].data, std::mem::take(&mut egraph.analysis.offered));
        for Move { rewrite, unit, step, next } in offered.extract_if(.., |it| it.rewrite == self.0) {
            let rest = class_of(egraph, next);
            let term = egraph.add(Term::Then { from, unit, step, rewrite, rest });
            egraph.union(class, term);
        }
        egraph.analysis.offered = offered;
        vec![class]
    }
}

/// One way on from a class.
#[derive(Clone, Copy)]
pub(crate) struct Edge {
    pub step: Step,
    pub rewrite: Rewrite,
    pub rest: Id,
}

/// The schedules of a region, unfolded as far as extraction has asked for them.
pub(crate) struct Schedules<'r> {
    region: &'r Region<'r>,
    egraph: EGraph,
    rewrites: Vec<egg::Rewrite<Term, States>>,
    /// For each state, the units whose steps have been added.
    unfolded: Vec<Set>,
    pub root: Id,
}

impl<'r> Schedules<'r> {
    pub fn new(region: &'r Region<'r>) -> Schedules<'r> {
        use Rewrite::{Await, AwaitEarly, CombineWaits, FillShadow, HoistAccess, Issue, Pad};
        let allowed = [Issue, Await, Pad, CombineWaits, AwaitEarly, HoistAccess, FillShadow].into_iter();
        let allowed = allowed.filter(|&rewrite| region.needs.context.settings.allows(rewrite));
        let rewrites = allowed.flat_map(|it| egg::Rewrite::new(<&str>::from(it), Unfold(it), Unfold(it))).collect();
        let mut egraph = EGraph::default();
        let root = class_of(&mut egraph, region.start.clone());
        Schedules { region, egraph, rewrites, unfolded: Vec::new(), root }
    }

    pub fn state(&self, class: Id) -> &State {
        &self.egraph.analysis.all[self.egraph[class].data as usize]
    }

    /// How many terms it holds.
    pub fn size(&self) -> usize {
        self.egraph.total_size()
    }

    /// The ways on from a class that serve these ready units. The rewrites run where they have not yet.
    pub fn edges(&mut self, class: Id, units: Set, edges: &mut Vec<Edge>) {
        let number = self.egraph[class].data as usize;
        self.unfolded.resize(self.unfolded.len().max(number + 1), Set::default());
        let States { all, offered } = &mut self.egraph.analysis;
        (units - self.unfolded[number]).iter().for_each(|unit| self.region.moves(&all[number], unit, offered));
        self.unfolded[number] |= units;
        for rewrite in &self.rewrites {
            if let Some(matches) = rewrite.searcher.search_eclass(&self.egraph, class) {
                rewrite.apply(&mut self.egraph, &[matches]);
            }
        }
        // No two terms can become congruent, so the graph is read without a rebuild.
        self.egraph.analysis.offered.clear();
        edges.extend(self.egraph[class].nodes.iter().filter_map(|term| match *term {
            Term::Then { unit, step, rewrite, rest, .. } if units.has(unit.into()) => {
                Some(Edge { step, rewrite, rest: self.egraph.find(rest) })
            }
            _ => None,
        }));
    }
}
