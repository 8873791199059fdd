//! Shows, interval by interval, that no two waves touch one byte of LDS unless both read, or both are atomic.

use super::intervals::{Interval, Intervals, Start};
use super::values;
use crate::check::flat::fetches_lds_window;
use crate::check::lds::layout::{AccessId, Layout, Trail};
use crate::check::lds::overlap::{TouchId, Waves};
use crate::check::lds::study::Study;
use crate::check::machine::Machine;
use crate::symbolic::{Birth, Effort, Name, Solution};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::rc::Rc;
use waitless_ir::Class;

/// After how many pairs that z3 cannot tell apart it is asked no more. The function is undecided anyway.
const MOST_FAILURES: usize = 2;

/// Why two accesses are not known to be apart. The one that tells the user most comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Obstacle {
    #[strum(to_string = "a call may touch any byte")]
    Call,
    #[strum(to_string = "both addresses depend on what is loaded from memory, or on results that are not modelled")]
    DataOnBothSides,
    #[strum(to_string = "an address depends on what is loaded from memory, or on a result that is not modelled")]
    Data,
    #[strum(to_string = "an address depends on the shape of the workgroup")]
    Shape,
    #[strum(to_string = "two waves may store to the same bytes, and their values are not known to be equal")]
    Values,
    #[strum(to_string = "two waves may touch the same bytes")]
    Overlap,
    #[strum(to_string = "an address depends on the kernel's arguments, or on the trips of a loop")]
    Arguments,
}

impl Obstacle {
    /// Whether a run on made-up inputs could be a witness.
    pub fn may_be_shown(self) -> bool {
        self > Obstacle::DataOnBothSides
    }
}

/// The pairs that are not known to be apart, by their instructions in the function.
pub type Suspects = BTreeMap<[usize; 2], Obstacle>;

/// Two accesses that lists and ranges do not tell apart.
struct Question {
    insts: [usize; 2],
    touches: [TouchId; 2],
    waves: Waves,
    obstacle: Obstacle,
    /// Whether z3 may be able to.
    has_hope: bool,
}

pub struct Prover<'p> {
    machine: &'p Machine<'p>,
    study: &'p Study,
    pub layout: &'p mut Layout,
    /// The function's index of each instruction of the study.
    indices: &'p [usize],
    /// Whether a generic pointer may lead into LDS.
    counts_flat: bool,
    /// Whether even one that is taken to be global may.
    doubts_global: bool,
    pub intervals: Intervals,
    pub has_solver: bool,
    /// Whether two atomic accesses count as apart. They do not race, but their order may matter.
    pub spares_atomics: bool,
    known: FxHashMap<Start, Rc<Interval>>,
    follows_trails: bool,
    answers: FxHashMap<([TouchId; 2], Waves), bool>,
    spent: u64,
}

impl<'p> Prover<'p> {
    pub fn new(machine: &'p Machine, study: &'p Study, layout: &'p mut Layout, indices: &'p [usize]) -> Self {
        let counts_flat = super::may_know_window(machine);
        let moves = layout.accesses.iter().flatten().any(|it| layout.moves(&study.program, it.touch));
        let (follows_trails, intervals) = (
            moves && layout.meetings.in_lockstep && layout.meetings.uneven.is_empty(),
            Intervals::new(study, machine.rules),
        );
        let (known, answers) = Default::default();
        Prover {
            machine,
            study,
            layout,
            indices,
            counts_flat,
            doubts_global: fetches_lds_window(machine.function, machine.rules),
            intervals,
            has_solver: true,
            spares_atomics: true,
            known,
            follows_trails,
            answers,
            spent: 0,
        }
    }

    pub fn interval(&mut self, start: Start) -> Rc<Interval> {
        let new = || Rc::new(self.intervals.from(self.layout, start, self.follows_trails));
        self.known.entry(start).or_insert_with(new).clone()
    }

    /// Has some intervals worked out anew, as other barriers are absent now.
    pub fn forget(&mut self, starts: &[[Start; 2]]) {
        starts.iter().flatten().for_each(|it| _ = self.known.remove(it));
    }

    /// The accesses of an interval that may reach LDS, each with whether it writes and whether it is atomic.
    fn relevant<'i>(&self, interval: &'i Interval) -> Vec<(&'i (AccessId, Trail), bool, bool)> {
        let describe = |entry: &'i (AccessId, Trail)| {
            let access = self.layout.access(entry.0);
            let meaning = self.machine.meaning(self.indices[access.inst]);
            let is_global =
                access.kind.seems_global && !self.doubts_global || !self.counts_flat && meaning.is(Class::GenericFlat);
            let returns = access.kind.entry.is_none() && !meaning.is(Class::RunsOtherCode);
            (!is_global && !returns)
                .then(|| (entry, access.kind.writes, self.spares_atomics && meaning.is(Class::CountsAsAtomic)))
        };
        interval.accesses.iter().filter_map(describe).collect()
    }

    /// Whether its address comes from memory other than the arguments, or from a result without a formula.
    fn depends_on_data(&self, touch: TouchId) -> bool {
        let (terms, touch) = (&self.layout.overlaps.terms, self.layout.overlaps.touch(touch));
        touch
            .extent()
            .flat_map(|it| terms.vars(it))
            .any(|it| matches!(it.birth, Birth::Inst(_)) && !matches!(it.name, Name::Loaded { .. }))
    }

    fn question(&mut self, pair: [&(AccessId, Trail); 2], classes: [u32; 2]) -> Option<Question> {
        let (accesses, waves) = (pair.map(|(it, _)| self.layout.access(*it)), Waves::Two(classes[0], classes[1]));
        let (insts, [first, second]) = (accesses.map(|it| self.indices[it.inst]), accesses.map(|it| it.touch));
        let (calls, both_write) =
            (accesses.iter().any(|it| it.kind.entry.is_none()), accesses.iter().all(|it| it.kind.writes));
        let is_certain = match self.layout.overlaps.without_solver(first, second, waves) {
            Some(false) => return None,
            answer => answer.is_some(),
        };
        let (overlaps, accesses) = (&self.layout.overlaps, pair.map(|(it, _)| self.layout.access(*it)));
        if both_write
            && !accesses[0].stored.is_empty()
            && values::are_alike(self.layout, &self.study.program, accesses, classes)
        {
            return None;
        }
        let on_data = [first, second].map(|it| self.depends_on_data(it));
        let has_free_id = [first, second]
            .iter()
            .flat_map(|&it| overlaps.touch(it).extent())
            .any(|it| overlaps.terms.uses_free_id(it));
        let obstacle = match overlaps.is_closed(first) && overlaps.is_closed(second) {
            _ if calls => Obstacle::Call,
            _ if on_data == [true; 2] => Obstacle::DataOnBothSides,
            _ if on_data.contains(&true) => Obstacle::Data,
            _ if has_free_id => Obstacle::Shape,
            true if both_write => Obstacle::Values,
            true => Obstacle::Overlap,
            false => Obstacle::Arguments,
        };
        let has_hope = self.has_solver && !is_certain && obstacle.may_be_shown();
        let mut moved = |side: usize, touch| self.layout.before(&self.study.program, touch, &pair[side].1, side as u32);
        let touches = if has_hope { [moved(0, first), moved(1, second)] } else { [first, second] };
        Some(Question { insts, touches, waves, obstacle, has_hope })
    }

    /// The suspects among the accesses of some intervals that waves go through together.
    pub fn suspects(&mut self, together: &[[Start; 2]]) -> Suspects {
        let mut questions = Vec::new();
        for &starts in together {
            let intervals = starts.map(|it| self.interval(it));
            let [own, other] = [&intervals[0], &intervals[1]].map(|it| self.relevant(it));
            let writers = other.iter().positions(|&(_, writes, _)| writes).collect_vec();
            for (place, &(first, writes, is_atomic)) in own.iter().enumerate() {
                let partners = if writes { (0..other.len()).collect() } else { writers.clone() };
                for at in partners
                    .into_iter()
                    .filter(|&at| (starts[0] != starts[1] || at >= place) && !(is_atomic && other[at].2))
                {
                    questions.extend(self.question([first, other[at].0], starts.map(|(class, _)| class)));
                }
            }
        }
        if questions.iter().all(|it| it.has_hope) && !questions.is_empty() {
            self.solve(&mut questions);
        }
        let mut found = Suspects::new();
        for Question { insts: [first, second], obstacle, .. } in questions {
            let known = found.entry([first.min(second), first.max(second)]).or_insert(obstacle);
            *known = obstacle.min(*known);
        }
        found
    }

    /// Takes out the questions to which z3 says no.
    fn solve(&mut self, questions: &mut Vec<Question>) {
        let (overlaps, mut failures) = (&self.layout.overlaps, 0);
        questions.sort_by_key(|it| it.obstacle);
        questions.retain(|&Question { touches, waves, .. }| {
            if let Some(&answer) = self.answers.get(&(touches, waves)) {
                return answer;
            } else if failures >= MOST_FAILURES || self.spent >= Effort::Reduced.budget() {
                return true;
            }
            let (outcome, spent) = overlaps.ask(touches, waves, Effort::Brief);
            let may_overlap = !matches!(outcome, Solution::Impossible(_));
            (failures, self.spent) = (failures + usize::from(may_overlap), self.spent + spent);
            *self.answers.entry((touches, waves)).or_insert(may_overlap)
        });
    }
}
