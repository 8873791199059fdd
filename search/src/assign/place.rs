//! Gives each group its registers. What can stay where the input has it does, so a patch is short; the rest takes
//! free registers, or pushes out groups that can go elsewhere.

use crate::analysis::draft::{File, VariableId};
use crate::analysis::ranges::{Moment, Ranges, Stretch};
use crate::assign::Code;
use crate::assign::groups::{Group, Groups};
use index_vec::{IndexVec, index_vec};
use itertools::Itertools;
use rustc_hash::FxHashSet;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use waitless_ir::Reg;

/// How many groups one may push out, and at how many places it tries that.
const MOST_EVICTED: usize = 24;
const MOST_EVICTIONS: usize = 4;
/// A register that has been free for this many moments is as good as any for an instruction that wants to start early.
const AMPLE: Moment = 128;

struct Registers<'a> {
    code: &'a Code<'a>,
    ranges: &'a Ranges,
    groups: &'a Groups,
    /// For each word, its stretches by their first moments, with their last ones and their groups.
    held: Vec<BTreeMap<Moment, (Moment, VariableId)>>,
    bases: IndexVec<VariableId, Option<i32>>,
}

impl Registers<'_> {
    /// The words and stretches that a group takes at a base. Away from home, a variable shares no register with what is
    /// read when it is written, or written when it is read: some instructions write before they read.
    fn taken<'g>(&'g self, group: &'g Group, base: i32) -> impl Iterator<Item = (usize, Stretch)> + 'g {
        group.members.iter().flat_map(move |&(variable, offset)| {
            let margin = Moment::from(
                self.code.all[variable].word().is_none_or(|home| i32::from(home) != base + offset)
                    && group.pinned.is_none(),
            );
            self.ranges.of[variable]
                .iter()
                .map(move |&(first, last)| ((base + offset) as usize, (first.saturating_sub(margin), last + margin)))
        })
    }

    fn in_the_way<'g>(&'g self, group: &'g Group, base: i32) -> impl Iterator<Item = VariableId> + 'g {
        self.taken(group, base).flat_map(|(word, (first, last))| {
            let earlier = self.held[word].range(..=last).rev().map(|(_, &it)| it);
            earlier.take_while(move |&(end, _)| end >= first).map(|(_, holder)| holder)
        })
    }

    fn set(&mut self, id: VariableId, base: Option<i32>) {
        let Some(place) = base.or(self.bases[id]) else { return };
        let members = self.groups.all[id].members.iter();
        let stretches = members.flat_map(|&(variable, offset)| {
            self.ranges.of[variable].iter().map(move |&it| ((place + offset) as usize, it))
        });
        // The two sides of a copy overlap.
        let joined =
            stretches.sorted_unstable().coalesce(|this @ (word, (first, last)), next @ (other, (start, end))| {
                if word == other && start <= last { Ok((word, (first, last.max(end)))) } else { Err((this, next)) }
            });
        for (word, (first, last)) in joined {
            _ = if base.is_some() { self.held[word].insert(first, (last, id)) } else { self.held[word].remove(&first) };
        }
        self.bases[id] = base;
    }

    /// The bases at which a group lies within the registers that the function may use.
    fn possible<'g>(&self, group: &'g Group) -> impl Iterator<Item = i32> + Clone + use<'g> {
        let context = self.code.variables.needs.context;
        let file = context
            .files
            .iter()
            .find(|it| group.file != File::Special && group.file.registers().contains(**it) && !context.is_mir());
        let (low, high) = group.members.iter().map(|it| it.1).minmax().into_option().unwrap_or_default();
        let words = file.map_or(0..0, |it| it.word_range());
        (i32::from(words.start) - low..i32::from(words.end) - high).filter(|&base| group.allows(base))
    }

    fn is_usable(&self, word: i32) -> bool {
        self.code
            .variables
            .needs
            .context
            .files
            .iter()
            .any(|it| u16::try_from(word).is_ok_and(|word| it.word_range().contains(&word)))
    }

    fn go_home(&mut self, id: VariableId) -> bool {
        let group = &self.groups.all[id];
        let length =
            |variable: VariableId| self.ranges.of[variable].iter().map(|(first, last)| last - first).sum::<Moment>();
        let homes = group
            .members
            .iter()
            .sorted_by_key(|it| Reverse(length(it.0)))
            .filter_map(|&(it, offset)| Some(i32::from(self.code.all[it].word()?) - offset));
        let is_possible = |&base: &i32| !group.is_touched || self.possible(group).contains(&base);
        let homes = homes.filter(|_| group.pinned.is_none()).unique().filter(is_possible);
        let is_named = |&base: &i32| {
            group.file == File::Special
                || group
                    .members
                    .iter()
                    .all(|&(it, offset)| self.code.all[it].home.is_some() || self.is_usable(base + offset))
        };
        let base = group
            .pinned
            .into_iter()
            .filter(is_named)
            .chain(homes)
            .find(|&base| self.in_the_way(group, base).next().is_none());
        base.inspect(|_| self.set(id, base)).is_some()
    }

    fn take_free(&mut self, id: VariableId) -> bool {
        let group = &self.groups.all[id];
        let rest = |(word, (first, _)): (usize, Stretch)| {
            self.held[word].range(..first).next_back().map_or(AMPLE, |(_, &(end, _))| (first - end).min(AMPLE))
        };
        let free = self.possible(group).filter(|&base| self.in_the_way(group, base).next().is_none());
        let named = self.code.variables.needs.context.named(group.file);
        let top = group.members.iter().map(|it| it.1).max().unwrap_or(0) - group.start();
        let base =
            free.min_by_key(|&base| (Reverse(self.taken(group, base).take(4).map(rest).min()), base + top >= named));
        base.inspect(|_| self.set(id, base)).is_some()
    }

    fn evict(&mut self, id: VariableId) -> bool {
        let group = &self.groups.all[id];
        let evicted = |base: i32| {
            let others = self.in_the_way(group, base).unique().take(MOST_EVICTED + 1).collect_vec();
            (others.len() <= MOST_EVICTED && others.iter().all(|&it| self.groups.all[it].pinned.is_none()))
                .then_some((base, others))
        };
        let weight = |others: &[VariableId]| others.iter().map(|&it| self.size(it)).sum::<u64>();
        let places = self.possible(group).filter_map(evicted).sorted_by_cached_key(|(_, others)| weight(others));
        places.take(MOST_EVICTIONS).collect_vec().into_iter().any(|(base, others)| {
            let homes = others.iter().map(|&it| self.bases[it]).collect_vec();
            others.iter().for_each(|&it| self.set(it, None));
            self.set(id, Some(base));
            let widest =
                others.iter().copied().sorted_by_key(|&it| Reverse(self.groups.all[it].members.len())).collect_vec();
            let succeeds = widest.into_iter().all(|it| self.take_free(it));
            if !succeeds {
                others.iter().chain([&id]).for_each(|&it| self.set(it, None));
                others.iter().zip(homes).for_each(|(&it, home)| self.set(it, home));
            }
            succeeds
        })
    }

    /// For how many moments a group holds a word.
    fn size(&self, id: VariableId) -> u64 {
        self.groups.all[id]
            .members
            .iter()
            .flat_map(|it| &self.ranges.of[it.0])
            .map(|(first, last)| u64::from(last - first + 1))
            .sum()
    }
}

/// The word of each variable, and the variables that have found none.
pub(super) fn placed(
    code: &Code,
    ranges: &Ranges,
    groups: &Groups,
) -> (IndexVec<VariableId, Option<u16>>, FxHashSet<VariableId>) {
    let (held, bases) = (vec![BTreeMap::new(); Reg::ALL.word_count().into()], index_vec![None; groups.all.len()]);
    let mut registers = Registers { code, ranges, groups, held, bases };
    let present = groups.all.indices().filter(|&id| !groups.all[id].members.is_empty());
    let order = present.sorted_by_cached_key(|&id| {
        (groups.all[id].pinned.is_none(), groups.all[id].is_touched, Reverse(registers.size(id)))
    });
    let mut waiting = order.filter(|&id| !registers.go_home(id)).collect_vec();
    waiting.sort_by_key(|&id| (groups.all[id].is_touched, Reverse(groups.all[id].step)));
    let (mut words, mut homeless) = (index_vec![None; code.all.len()], FxHashSet::default());
    for id in waiting {
        let group = &groups.all[id];
        if group.pinned.is_some() && !group.is_touched
            || group.pinned.is_none() && (registers.take_free(id) || registers.evict(id))
        {
            continue;
        }
        // A group that nothing has changed is homeless through those that have taken its place.
        let home = group
            .members
            .iter()
            .find_map(|&(it, offset)| Some(i32::from(code.all[it].word()?) - offset))
            .filter(|_| !group.is_touched);
        let culprits = home.into_iter().flat_map(|base| registers.in_the_way(group, base)).chain([id]);
        homeless.extend(culprits.flat_map(|it| &groups.all[it].members).map(|it| it.0));
    }
    for (group, base) in groups.all.iter().zip(&registers.bases) {
        group
            .members
            .iter()
            .for_each(|&(variable, offset)| words[variable] = base.or(group.pinned).map(|base| (base + offset) as u16));
    }
    (words, homeless)
}
