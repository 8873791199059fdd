//! The built-in extractors. They search locally from the input, and count who needs each goal, so what is shared is paid
//! for once. To find the cheapest DAG is NP-hard, and these promise only that none of their steps improves the result.

use crate::select::choices::{Choices, Extractor};
use itertools::Itertools;
use std::cmp::Reverse;

const MOST_PASSES: usize = 4;
/// How many goals may have to change together for one to be given up or shared.
const MOST_USERS: usize = 64;
/// Less than this is rounding.
const LEAST_SAVING: f64 = 1e-9;

/// Changes one choice or one merge at a time, and also all the users of a goal at once.
#[derive(Clone, Copy, Debug, Default)]
pub struct LocalSearch;

/// Takes only what gains by itself, at once: the baseline.
pub(crate) struct Greedy;

pub(crate) struct Selection<'c> {
    choices: &'c Choices,
    picks: Vec<usize>,
    /// How often each goal is needed.
    counts: Vec<u32>,
    /// For each goal, the goals and choices that need it.
    users: Vec<Vec<(usize, usize)>>,
    /// The change of cost since the last step that was kept, and the picks that it has replaced.
    change: f64,
    undo: Vec<(usize, usize)>,
}

impl<'c> Selection<'c> {
    pub fn new(choices: &'c Choices, picks: Vec<usize>) -> Selection<'c> {
        let mut users = vec![Vec::new(); choices.goals.len()];
        for (goal, all) in choices.goals.iter().enumerate() {
            for (at, choice) in all.choices.iter().enumerate() {
                choice.needs.iter().for_each(|&need| users[need].push((goal, at)));
            }
        }
        let mut selection =
            Selection { choices, picks, counts: vec![0; users.len()], users, change: 0.0, undo: Vec::new() };
        selection.count(&choices.roots, true);
        selection
    }

    /// Adds or drops a need for some goals. Returns those that the code has gained or lost by it.
    fn count(&mut self, goals: &[usize], adds: bool) -> Vec<usize> {
        let (mut work, mut changed) = (goals.to_vec(), Vec::new());
        while let Some(goal) = work.pop() {
            self.counts[goal] = if adds { self.counts[goal] + 1 } else { self.counts[goal] - 1 };
            if self.counts[goal] == u32::from(adds) {
                let choice = &self.choices.goals[goal].choices[self.picks[goal]];
                self.change += if adds { choice.cost } else { -choice.cost };
                work.extend(&choice.needs);
                changed.push(goal);
            }
        }
        changed
    }

    /// Changes one pick. Returns the goals that the code has gained.
    fn set(&mut self, goal: usize, pick: usize) -> Vec<usize> {
        let (choices, old) = (&self.choices.goals[goal].choices, std::mem::replace(&mut self.picks[goal], pick));
        self.undo.push((goal, old));
        if self.counts[goal] == 0 {
            return Vec::new();
        }
        self.change += choices[pick].cost - choices[old].cost;
        let gained = self.count(&choices[pick].needs, true);
        self.count(&choices[old].needs, false);
        gained
    }

    fn whole(&self, goal: usize, pick: usize) -> Option<usize> {
        self.choices.goals[goal].choices[pick].needs.iter().copied().find(|&it| self.choices.goals[it].is_whole)
    }

    /// Takes a goal out of its merge, and so all the other parts too.
    fn release(&mut self, goal: usize) {
        if let Some(whole) = self.whole(goal, self.picks[goal]) {
            self.users[whole].clone().into_iter().for_each(|(part, _)| _ = self.set(part, 0));
        }
    }

    /// Changes a pick, and those that must change with it. Each goal that is new then takes its best choice.
    fn switch(&mut self, goal: usize, pick: usize, looks_ahead: bool) {
        let parts = self.whole(goal, pick).map_or(vec![(goal, pick)], |whole| self.users[whole].clone());
        parts.iter().for_each(|&(part, _)| self.release(part));
        let gained = parts.into_iter().flat_map(|(part, pick)| self.set(part, pick)).collect_vec();
        for goal in gained.into_iter().filter(|_| looks_ahead).take(MOST_USERS) {
            self.take_best(goal, None, false);
        }
    }

    /// What a step would change the cost by.
    fn weigh(&mut self, step: impl FnOnce(&mut Self)) -> f64 {
        let (length, before) = (self.undo.len(), self.change);
        step(self);
        let after = self.change;
        for (goal, pick) in self.undo.split_off(length).into_iter().rev() {
            self.set(goal, pick);
        }
        self.undo.truncate(length);
        self.change = before;
        after - before
    }

    /// Gives a goal that is in no merge its best choice, of those that do without `avoided`.
    fn take_best(&mut self, goal: usize, avoided: Option<usize>, looks_ahead: bool) {
        let (choices, own) = (&self.choices.goals[goal].choices, self.picks[goal]);
        if choices.len() < 2 || self.counts[goal] == 0 || self.whole(goal, own).is_some() {
            return;
        }
        let is_open = |&pick: &usize| avoided.is_none_or(|it| !choices[pick].needs.contains(&it));
        let open = (0..choices.len()).filter(is_open).filter(|&pick| self.whole(goal, pick).is_none()).collect_vec();
        let change =
            |pick: usize| if pick == own { -LEAST_SAVING } else { self.weigh(|it| it.switch(goal, pick, looks_ahead)) };
        let best = open.iter().copied().map(change).position_min_by(f64::total_cmp).map(|at| open[at]);
        best.filter(|&pick| pick != own).into_iter().for_each(|pick| self.switch(goal, pick, looks_ahead));
    }

    /// Keeps a step if it gains, and says so.
    fn attempt(&mut self, step: impl Fn(&mut Self)) -> bool {
        (self.change, self.undo) = (0.0, Vec::new());
        let gains = self.weigh(&step) < -LEAST_SAVING;
        if gains {
            step(self);
        }
        gains
    }

    /// Makes a merge with one of its choices, if none of its parts is in another.
    fn merge(&mut self, whole: usize, pick: usize) {
        let parts = self.users[whole].clone();
        if parts.iter().all(|&(part, _)| self.whole(part, self.picks[part]).is_none()) {
            self.set(whole, pick);
            parts.into_iter().for_each(|(part, pick)| _ = self.set(part, pick));
        }
    }

    /// Makes all that need a goal do without it, or all that could share it do so.
    fn turn(&mut self, goal: usize) {
        let is_dropped = self.counts[goal] > 0;
        for (user, pick) in self.users[goal].clone() {
            let needs_it = self.choices.goals[user].choices[self.picks[user]].needs.contains(&goal);
            match is_dropped {
                true if needs_it && self.picks[user] == pick => self.take_best(user, Some(goal), true),
                false if self.choices.goals[user].is_whole && self.counts[user] == 0 => self.merge(user, pick),
                false if self.counts[goal] == 0 && self.counts[user] > 0 => self.switch(user, pick, true),
                false if !needs_it => self.take_best(user, None, true),
                _ => {}
            }
        }
    }

    fn improve(mut self, is_greedy: bool) -> Vec<usize> {
        let goals = &self.choices.goals;
        let wholes = (0..goals.len()).filter(|&goal| goals[goal].is_whole && !self.users[goal].is_empty());
        let wholes = wholes.sorted_by_key(|&goal| Reverse(self.users[goal].len())).collect_vec();
        for _ in 0..MOST_PASSES {
            let mut has_gained = false;
            for &whole in &wholes {
                let (part, pick) = self.users[whole][0];
                has_gained |= self.picks[part] != pick && self.attempt(|it| it.switch(part, pick, true));
            }
            for goal in (0..goals.len()).filter(|&goal| goals[goal].choices.len() > 1) {
                has_gained |= self.attempt(|it| it.take_best(goal, None, !is_greedy));
            }
            for goal in (0..goals.len()).rev().filter(|&goal| !is_greedy && !goals[goal].is_whole) {
                let users = self.users[goal].iter().map(|&(user, _)| user).dedup().count();
                has_gained |= (2..=MOST_USERS * MOST_USERS / 8).contains(&users) && self.attempt(|it| it.turn(goal));
            }
            if !has_gained {
                break;
            }
        }
        self.picks
    }

    /// What it would cost to write a goal as the input does, and to leave all else.
    pub fn worth(&mut self, goal: usize) -> f64 {
        self.weigh(|it| it.switch(goal, 0, false))
    }
}

impl Extractor for LocalSearch {
    fn extract(&self, choices: &Choices) -> Vec<usize> {
        Selection::new(choices, vec![0; choices.goals.len()]).improve(false)
    }
}

impl Extractor for Greedy {
    fn extract(&self, choices: &Choices) -> Vec<usize> {
        Selection::new(choices, vec![0; choices.goals.len()]).improve(true)
    }
}
