//! The variables that can only get their registers together: the words of a tuple, and the two sides of a copy.

use crate::analysis::draft::{File, VariableId};
use crate::analysis::ranges::{Moment, Ranges};
use crate::assign::{Code, Entry, Pick};
use index_vec::IndexVec;
use itertools::Itertools;
use rustc_hash::FxHashMap;

#[derive(Clone)]
pub(super) struct Group {
    /// Each with its distance from the group's base, which may be negative.
    pub members: Vec<(VariableId, i32)>,
    pub file: File,
    /// Counted from the start of its file, its base is `phase` more than a multiple of `step`, and at most `highest`.
    pub step: i32,
    pub phase: i32,
    pub highest: i32,
    /// The word of its base, if it can have no other.
    pub pinned: Option<i32>,
    /// Whether a plan that changes something names it.
    pub is_touched: bool,
}

pub(super) struct Groups {
    /// By the variable that each began with. One that has joined another has no members.
    pub all: IndexVec<VariableId, Group>,
    places: IndexVec<VariableId, (VariableId, i32)>,
    /// The source of each copy, by what it writes when.
    copies: FxHashMap<(Moment, VariableId), VariableId>,
}

impl Group {
    pub fn start(&self) -> i32 {
        self.file.registers().first_word().into()
    }

    /// Narrows where its base may be. Says whether any place is left.
    fn require(&mut self, step: i32, phase: i32, highest: i32, pinned: Option<i32>) -> bool {
        let agrees = (self.phase - phase) % self.step.min(step) == 0
            && self.pinned.zip(pinned).is_none_or(|(this, that)| this == that);
        (self.step, self.phase) = (self.step, self.phase).max((step, phase.rem_euclid(step)));
        (self.highest, self.pinned) = (self.highest.min(highest), self.pinned.or(pinned));
        agrees && self.pinned.is_none_or(|base| self.allows(base))
    }

    pub fn allows(&self, base: i32) -> bool {
        self.file == File::Special
            || (base - self.start() - self.phase) % self.step == 0 && base - self.start() <= self.highest
    }

    /// Takes in another, whose base is `distance` above its own.
    fn join(&mut self, other: &Group, distance: i32) -> bool {
        self.members.extend(other.members.iter().map(|&(variable, offset)| (variable, offset + distance)));
        self.is_touched |= other.is_touched;
        self.require(other.step, other.phase - distance, other.highest - distance, other.pinned.map(|it| it - distance))
    }
}

impl Groups {
    /// Ties the tuples. Adds the picks to `blamed` that need a variable in two places, or two in one.
    pub fn new(code: &Code, ranges: &Ranges, blamed: &mut Vec<Pick>) -> Groups {
        let alone = |(id, variable): (VariableId, &crate::analysis::draft::Variable)| Group {
            members: if ranges.of[id].is_empty() { Vec::new() } else { vec![(id, 0)] },
            file: variable.file,
            step: 1,
            phase: 0,
            highest: u16::MAX.into(),
            pinned: variable.word().filter(|_| variable.is_pinned).map(i32::from),
            is_touched: false,
        };
        let (all, places) =
            (code.all.iter_enumerated().map(alone).collect(), code.all.indices().map(|id| (id, 0)).collect());
        let mut groups = Groups { all, places, copies: FxHashMap::default() };
        let (written, changed): (Vec<&Entry>, Vec<&Entry>) = code.entries().partition(|it| it.pick.is_none());
        for entry in written.into_iter().chain(changed.iter().copied()) {
            let is_tied = entry.draft.words.iter().enumerate().all(|(at, _)| groups.tie(entry, at, code));
            blamed.extend(entry.pick.filter(|_| !is_tied));
        }
        let mut clashes = FxHashMap::default();
        for entry in changed {
            let mut clashing = |variable: &VariableId| {
                let (group, offset) = groups.places[*variable];
                let on_word =
                    || groups.all[group].members.iter().filter(|it| it.1 == offset).map(|it| it.0).collect_vec();
                *clashes.entry((group, offset)).or_insert_with(|| groups.clash(&on_word(), ranges))
            };
            blamed.extend(entry.pick.filter(|_| entry.draft.words.iter().flatten().any(&mut clashing)));
        }
        groups
    }

    fn tie(&mut self, Entry { draft, pick, .. }: &Entry, at: usize, code: &Code) -> bool {
        let words = &draft.words[at];
        let Some((reg, &first)) = draft.inst.operands[at].reg().zip(words.first()) else { return true };
        let are_tied =
            words.iter().zip(0..).skip(1).all(|(&word, distance)| self.unite(first, word, distance, |_, _| true));
        let (step, reach) =
            if draft.is_copy() { (1, u16::MAX) } else { code.variables.needs.context.freedom(&draft.inst, reg) };
        let (group, offset) = self.places[first];
        let group = &mut self.all[group];
        let (own, reach) = (i32::from(reg.first_word()) - group.start(), i32::from(reach));
        group.is_touched |= pick.is_some();
        // A register beyond the reach of an operand is in another bank, and stays there.
        let pinned = (own + words.len() as i32 > reach).then_some(i32::from(reg.first_word()) - offset);
        let highest = if pinned.is_some() { u16::MAX.into() } else { reach - words.len() as i32 - offset };
        group.require(step.max(1).into(), own - offset, highest, pinned) && are_tied
    }

    /// Puts `that` a distance above `this`, if it can be and the group is then `acceptable`.
    fn unite(
        &mut self,
        this: VariableId,
        that: VariableId,
        distance: i32,
        acceptable: impl Fn(&Groups, [&Group; 2]) -> bool,
    ) -> bool {
        let [(own, offset), (other, theirs)] = [this, that].map(|it| self.places[it]);
        if own == other {
            return theirs - offset == distance;
        }
        if self.all[own].members.len() < self.all[other].members.len() {
            return self.unite(that, this, -distance, acceptable);
        }
        let (shift, mut added) = (offset + distance - theirs, Group { members: Vec::new(), ..self.all[own].clone() });
        if !added.join(&self.all[other], shift)
            || added.file != self.all[other].file
            || !acceptable(self, [&self.all[own], &added])
        {
            return false;
        }
        added.members.iter().for_each(|&(variable, offset)| self.places[variable] = (own, offset));
        self.all[other].members.clear();
        let mut members = std::mem::take(&mut self.all[own].members);
        members.append(&mut added.members);
        self.all[own] = Group { members, ..added };
        true
    }

    /// Whether one of some variables is written while another is live, other than by a copy among them.
    fn clash(&self, variables: &[VariableId], ranges: &Ranges) -> bool {
        let stretches =
            variables.iter().flat_map(|&id| ranges.of[id].iter().map(move |&(first, last)| (first, last, id)));
        let mut reached = None;
        variables.len() > 1
            && stretches.sorted_unstable().any(|(first, last, id)| {
                let is_copy = self.copies.get(&(first, id)).is_some_and(|source| variables.contains(source));
                let clashes = reached >= Some(first) && !ranges.is_start(first) && !is_copy;
                reached = reached.max(Some(last));
                clashes
            })
    }

    /// Gives both sides of each copy one register, where no write gets in the way.
    pub fn coalesce(&mut self, code: &Code, ranges: &Ranges, is_allowed: impl Fn(Pick) -> bool) {
        let entries = code
            .blocks
            .iter()
            .enumerate()
            .flat_map(|(block, all)| all.iter().enumerate().map(move |(at, it)| (ranges.read(block, at) + 1, it)));
        let copies = entries.filter(|(_, it)| it.draft.is_copy() && it.pick.is_some_and(&is_allowed));
        let copies = copies.map(|(moment, it)| ((moment, it.draft.words[0][0]), it.draft.words[1][0])).collect_vec();
        self.copies = copies.iter().copied().collect();
        let is_sound = |groups: &Groups, [old, added]: [&Group; 2]| {
            added.members.iter().map(|it| it.1).unique().all(|offset| {
                let on_word = old.members.iter().chain(&added.members).filter(|it| it.1 == offset);
                !groups.clash(&on_word.map(|it| it.0).collect_vec(), ranges)
            })
        };
        copies.into_iter().for_each(|((_, to), from)| _ = self.unite(to, from, 0, is_sound));
    }
}
