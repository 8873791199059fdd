//! The changes of one round of repair. A new wait or nop merges with one that stands in its place.

use super::changes::Reason;
use crate::check::machine::Machine;
use crate::validate::keep::{is_filler, with_immediate};
use std::collections::BTreeMap;
use waitless_ir::spec::{CounterId, Counts};
use waitless_ir::{Class, Format, Function, Inst, Mark, Opcode};

pub(super) struct Edits<'m> {
    pub machine: &'m Machine<'m>,
    /// Why the next changes are made. They are marked with it.
    pub reason: Reason,
    format: Format,
    before: BTreeMap<usize, Vec<Inst>>,
    replaced: BTreeMap<usize, Inst>,
    after: BTreeMap<usize, Vec<Inst>>,
}

/// Lowers `counts` to at most `count` on a counter.
pub(super) fn lower(counts: &mut Counts, (counter, count): (CounterId, u8)) {
    match counts.iter_mut().find(|(known, _)| *known == counter) {
        Some((_, known)) => *known = count.min(*known),
        None => counts.push((counter, count)),
    }
}

impl<'m> Edits<'m> {
    pub fn new(machine: &'m Machine<'m>, format: Format) -> Self {
        Edits {
            machine,
            reason: Reason::Violation,
            format,
            before: BTreeMap::new(),
            replaced: BTreeMap::new(),
            after: BTreeMap::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.before.is_empty() && self.replaced.is_empty() && self.after.is_empty()
    }

    /// Instruction `index` with the changes so far.
    pub fn inst(&self, index: usize) -> &Inst {
        self.replaced.get(&index).unwrap_or(&self.machine.function.insts[index])
    }

    pub fn replace(&mut self, index: usize, inst: Inst) {
        if !inst.same_as(self.inst(index)) {
            self.replaced.insert(index, self.reason.on(inst));
        }
    }

    fn place(&self, index: usize) -> usize {
        self.machine.function.insertion_point(self.format, index)
    }

    /// The instructions of the same block that stand directly before a place and may be changed, nearest first.
    fn preceding(&self, place: usize) -> impl Iterator<Item = usize> + use<'m> {
        let function = self.machine.function;
        let is_text = self.format != Format::Mir;
        let earlier = (function.blocks[function.block_of(place)].insts.start..place).rev();
        earlier.take_while(move |&at| is_text || !function.insts[at].marked(Mark::InlineAsm))
    }

    pub fn insert_before(&mut self, index: usize, insts: impl IntoIterator<Item = Inst>) {
        let (place, line) = (self.place(index), self.inst(index).line);
        insts
            .into_iter()
            .for_each(|inst| self.before.entry(place).or_default().push(self.reason.on(inst.on_line(line))));
    }

    pub fn insert_after(&mut self, index: usize, insts: Vec<Inst>) {
        let (line, known) = (self.inst(index).line, self.after.entry(index).or_default());
        let new: Vec<Inst> = insts.into_iter().filter(|inst| !known.iter().any(|it| it.same_as(inst))).collect();
        known.extend(new.into_iter().map(|inst| self.reason.on(inst.on_line(line))));
    }

    /// Sees to it that `counts` are met when instruction `index` starts.
    pub fn wait(&mut self, index: usize, counts: &[(CounterId, u8)]) {
        let (rules, place) = (self.machine.rules, self.place(index));
        // Where the wait has to stand earlier, what is issued in between does not count for it.
        let between = || self.machine.effects[place..index].iter().flat_map(|effect| effect.raises.iter());
        let issued = |counter| between().filter(|&id| rules.events[id].counter == counter).take(255).count() as u8;
        let mut left: Counts =
            counts.iter().map(|&(counter, count)| (counter, count.saturating_sub(issued(counter)))).collect();
        let standing = self.preceding(place).take_while(|&at| is_filler(&self.machine.function.insts[at], rules));
        for at in standing.collect::<Vec<_>>() {
            let inst = self.inst(at).clone();
            let Some(form) = rules.wait_form(&inst) else { continue };
            let mut own = rules.meaning(&inst).waits();
            let is_named = |&(counter, _): &(CounterId, u8)| form.counts.iter().any(|(named, ..)| *named == counter);
            let (named, others): (Counts, Counts) = left.iter().copied().partition(is_named);
            named.iter().for_each(|&count| lower(&mut own, count));
            if own != rules.meaning(&inst).waits() {
                self.replace(at, with_immediate(&inst, form.encode(&own)));
            }
            left = others;
        }
        if left.is_empty() {
            return;
        }
        let (added, mut reasons) = (self.before.entry(place).or_default(), Vec::new());
        while let Some(earlier) = added.pop_if(|it| rules.wait_form(it).is_some()) {
            rules.meaning(&earlier).waits().into_iter().for_each(|count| lower(&mut left, count));
            reasons.extend(Reason::all_of(&earlier));
        }
        self.insert_before(
            index,
            rules.wait_insts(&left).into_iter().map(|wait| reasons.iter().fold(wait, |wait, it| it.on(wait))),
        );
    }

    /// Puts `missing` more wait states before instruction `index`, and returns nops that are worth as much.
    pub fn pad(&mut self, index: usize, missing: u8) -> Vec<Inst> {
        let (rules, nop) = (self.machine.rules, Opcode::known("S_NOP"));
        let longest = self.machine.meaning(index).value(Class::LongestNop).max(1);
        let of_length = |length: i64| with_immediate(&Inst::new(nop, 0), length.min(longest) - 1);
        let nops = |total: i64| (0..total).step_by(longest as usize).map(move |done| of_length(total - done));
        let (place, mut left) = (self.place(index), i64::from(missing));
        let standing = self.preceding(place).next().filter(|_| !self.before.contains_key(&place));
        if let Some(at) = standing.filter(|&at| self.inst(at).opcode == nop) {
            let length = rules.meaning(self.inst(at)).value(Class::WaitStates);
            let more = left.min(longest - length);
            if more > 0 {
                self.replace(at, with_immediate(self.inst(at), length + more - 1));
                left -= more;
            }
        }
        self.insert_before(index, nops(left));
        nops(missing.into()).collect()
    }

    pub fn apply(mut self) -> Function {
        let function = self.machine.function;
        let mut around = |index: usize| {
            let own = self.replaced.remove(&index).unwrap_or_else(|| function.insts[index].clone());
            let [before, after] = [&mut self.before, &mut self.after].map(|it| it.remove(&index).unwrap_or_default());
            itertools::chain!(before, [own], after)
        };
        function.with_blocks(function.blocks.iter().map(|block| block.insts.clone().flat_map(&mut around).collect()))
    }
}
