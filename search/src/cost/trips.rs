//! Reads constant trip counts from the code.
//!
//! Constants are propagated through the registers of the first lane, with all lanes taken to be active. Each loop is
//! then run on them until one of its branches leaves it. What some trips may skip only makes its results unknown.

use crate::cost::nest::Nest;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use waitless_ir::semantics::{Builder, Node, Place, Registers, Term, WORD};
use waitless_ir::{Function, Meaning, Reg, Rules};

/// How many trips of each loop are run in any case, and how many instructions beyond those for a whole function.
const FREE_TRIPS: u32 = 256;
const MOST_STEPS: usize = 1 << 19;

/// The words of registers whose values are known.
type Known = FxHashMap<u16, u64>;

/// How often a loop's header runs.
#[derive(Clone, Copy)]
pub(crate) enum Count {
    Exactly(u32),
    /// The loop had not ended when the steps ran out.
    AtLeast(u32),
}

/// Runs instructions on constants.
struct Constants {
    known: Known,
    /// The value of each term of the current instruction, if it has one.
    terms: Vec<Option<u64>>,
    lanes: usize,
}

impl Constants {
    fn term(&mut self, value: Option<u64>) -> Term {
        self.terms.push(value);
        Term::new(self.terms.len() - 1)
    }

    fn forget(&mut self, reg: Reg) {
        match usize::from(reg.word_count()) > self.known.len() {
            true => self.known.retain(|word, _| !reg.word_range().contains(word)),
            false => reg.word_range().for_each(|word| _ = self.known.remove(&word)),
        }
    }

    fn step(&mut self, meaning: Meaning) {
        self.terms.clear();
        let results = self.compute(meaning);
        meaning.changes().for_each(|reg| self.forget(reg));
        for (result, words) in results.into_iter().filter(|(it, _)| it.value.half().is_none()) {
            result.value.places().zip(words).for_each(|(place, word)| self.set(place, word));
        }
    }
}

impl Builder for Constants {
    fn make(&mut self, node: Node) -> Term {
        let value = match node {
            Node::Const(value) => Some(value),
            Node::Lane => Some(0),
            Node::Wave | Node::Var(_) => None,
            Node::Binary(op, left, right) => self.value(left).zip(self.value(right)).map(|it| op.apply(it.0, it.1)),
            Node::Select(test, then, other) => {
                self.value(test).and_then(|test| self.value(if test != 0 { then } else { other }))
            }
            Node::Ballot(bit) => self.value(bit).map(|bit| if bit != 0 { u64::MAX >> (64 - self.lanes) } else { 0 }),
            Node::AtLane(value, _) => self.value(value),
        };
        self.term(value)
    }

    fn value(&self, term: Term) -> Option<u64> {
        self.terms[term.index()]
    }

    fn lanes(&self) -> usize {
        self.lanes
    }
}

impl Registers for Constants {
    fn terms(&mut self) -> &mut impl Builder {
        self
    }

    fn get(&mut self, place: Place) -> Term {
        let value = match place {
            Place::Physical(word) if Reg::EXEC.word_range().contains(&word) => Some(WORD),
            Place::Physical(word) => self.known.get(&word).copied(),
            Place::Virtual(..) | Place::Banks => None,
        };
        self.term(value)
    }

    fn set(&mut self, place: Place, term: Term) {
        if let (Place::Physical(word), Some(value)) = (place, self.value(term)) {
            self.known.insert(word, value);
        }
    }
}

/// One part of a trip.
enum Step {
    Run(usize),
    Forget(Reg),
    /// The branch at the end of a block may leave the loop.
    Exit {
        block: usize,
        leaves_if_taken: bool,
    },
}

struct Counter<'a> {
    function: &'a Function,
    rules: &'a Rules,
    nest: &'a Nest,
}

/// Keeps what both know, and says whether that is less.
fn join(known: &mut Known, other: &Known) -> bool {
    let before = known.len();
    known.retain(|word, value| other.get(word) == Some(value));
    known.len() < before
}

impl Counter<'_> {
    fn constants(&self, known: Known) -> Constants {
        Constants { known, terms: Vec::new(), lanes: self.function.target.wave_size() as usize }
    }

    fn meanings(&self, block: usize) -> impl Iterator<Item = (usize, Meaning<'_>)> {
        self.function.blocks[block].insts.clone().map(|index| (index, self.rules.meaning_at(self.function, index)))
    }

    fn after(&self, block: usize, before: &Known) -> Known {
        let mut constants = self.constants(before.clone());
        self.meanings(block).for_each(|(_, meaning)| constants.step(meaning));
        constants.known
    }

    /// The words on which the exits of a loop may depend.
    fn deciding(&self, at: usize) -> FxHashSet<u16> {
        let (found, blocks) = (&self.nest.loops[at], &self.function.blocks);
        let read = |index: usize| self.function.insts[index].reads().flat_map(Reg::word_range);
        let insts = found.nodes.iter().flat_map(|&block| self.meanings(block));
        let computing = insts.filter(|(_, meaning)| meaning.computations().iter().any(Option::is_some));
        let written =
            computing.flat_map(|(index, it)| it.inst.writes().flat_map(Reg::word_range).map(move |word| (word, index)));
        let mut writers = written.into_group_map();
        let exits = found
            .nodes
            .iter()
            .map(|&block| &blocks[block])
            .filter(|it| it.successors.iter().any(|&next| !found.contains(next)));
        let (mut work, mut words) =
            (exits.filter_map(|it| it.insts.clone().last()).flat_map(read).collect_vec(), FxHashSet::default());
        while let Some(word) = work.pop() {
            if !Reg::EXEC.word_range().contains(&word) && words.insert(word) {
                work.extend(writers.remove(&word).into_iter().flatten().flat_map(read));
            }
        }
        words
    }

    fn trip(&self, at: usize) -> Vec<Step> {
        let (nest, found) = (self.nest, &self.nest.loops[at]);
        let latches = nest.graph.predecessors[found.header].iter().filter(|&&it| found.contains(it)).collect_vec();
        let above = latches.iter().flat_map(|&&latch| nest.above(latch).take_while(|&it| found.contains(it))).counts();
        let (mut steps, deciding) = (Vec::new(), self.deciding(at));
        let matters =
            |meaning: &Meaning| meaning.changes().flat_map(Reg::word_range).any(|word| deciding.contains(&word));
        for block in nest.order(at) {
            let changing = self.meanings(block).filter(|(_, meaning)| matters(meaning));
            if nest.innermost[block] != Some(at) || above.get(&block) != Some(&latches.len()) {
                steps.extend(changing.flat_map(|(_, meaning)| meaning.changes()).unique().map(Step::Forget));
                continue;
            }
            steps.extend(changing.map(|(index, _)| Step::Run(index)));
            let own = &self.function.blocks[block];
            let outside = own.successors.iter().copied().find(|&next| !found.contains(next));
            steps.extend(outside.map(|next| Step::Exit { block, leaves_if_taken: own.taken == Some(next) }));
        }
        steps
    }

    /// Whether a block's branch is taken, if that is known. Which lanes are active is not.
    fn is_taken(&self, block: usize, constants: &mut Constants) -> Option<bool> {
        let condition = self.rules.branch_condition(self.function, block)?;
        let (_, branch) =
            self.meanings(block).last().filter(|(_, it)| !it.inst.reads().any(|it| it.overlaps(Reg::EXEC)))?;
        constants.test(branch, condition, None).and_then(|taken| constants.value(taken)).map(|taken| taken != 0)
    }

    fn count(&self, at: usize, entry: Known, budget: &mut usize) -> Option<Count> {
        let (steps, mut constants) = (self.trip(at), self.constants(entry));
        for trip in 1.. {
            let (before, mut is_decided) = (constants.known.clone(), false);
            for step in &steps {
                match *step {
                    Step::Run(index) => constants.step(self.rules.meaning_at(self.function, index)),
                    Step::Forget(reg) => constants.forget(reg),
                    Step::Exit { block, leaves_if_taken } => match self.is_taken(block, &mut constants) {
                        Some(is_taken) if is_taken == leaves_if_taken => return Some(Count::Exactly(trip)),
                        is_taken => is_decided |= is_taken.is_some(),
                    },
                }
            }
            if !is_decided || constants.known == before {
                break;
            }
            let Some(left) = budget.checked_sub(if trip < FREE_TRIPS { 0 } else { steps.len() }) else {
                return Some(Count::AtLeast(trip));
            };
            *budget = left;
        }
        None
    }
}

/// The trip count of each loop, where constants decide it.
pub(crate) fn constant_trips(function: &Function, rules: &Rules, nest: &Nest) -> Vec<Option<Count>> {
    if nest.loops.is_empty() {
        return Vec::new();
    }
    let (counter, mut budget) = (Counter { function, rules, nest }, MOST_STEPS);
    let before = nest.graph.solve(Known::default(), |block, known| counter.after(block, known), join);
    let count = |at: usize| {
        let entries = nest.entries(at).filter_map(|block| Some(counter.after(block, before[block].as_ref()?)));
        let entry = entries.reduce(|mut known, other| {
            join(&mut known, &other);
            known
        });
        counter.count(at, entry.filter(|it| nest.loops[at].is_natural && !it.is_empty())?, &mut budget)
    };
    (0..nest.loops.len()).map(count).collect()
}
