//! Other forms for the accesses of the input: with other registers and offsets for their addresses, and merged.

use crate::analysis::draft::{Draft, File, Words};
use crate::analysis::families::{self, Property};
use crate::analysis::variables::Site;
use crate::egraph::facts::Term;
use crate::egraph::language::Node;
use crate::egraph::memory::Access;
use crate::rewrite::Rewrite;
use crate::select::values::{DEPTH, Source, Target};
use crate::select::{Builder, CHANGE, Equality, Phase, Plan};
use egg::Id;
use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use waitless_ir::rewrite::Operation;
use waitless_ir::semantics::WORD;
use waitless_ir::{Class, Field, Inst, Opcode, Operand, Trait};

const ADDRESS: [Field; 4] = [Field::Addr, Field::Vaddr, Field::Saddr, Field::Sbase];
/// What the name of a global access has if it adds a VGPR to a scalar base.
const SCALAR_BASE: &str = "_SADDR";
/// How many bases are tried for one address.
const MOST_BASES: usize = 8;
/// How far a store may sink, and past how many accesses that it could only cross by merging with them.
const FURTHEST: usize = 512;
const MOST_OBSTACLES: usize = 16;

/// The registers of an address, and its offset from them.
struct Mode {
    registers: Vec<(Field, Source)>,
    offset: i64,
    equalities: Vec<Equality>,
}

/// An access with these registers for its address, and the others of `model`.
fn dressed(mut inst: Inst, mode: &Mode, model: &Draft) -> Option<Draft> {
    let has_base = mode.registers.iter().any(|(field, _)| *field == Field::Saddr);
    if !mode.registers.is_empty() && has_base != inst.opcode.has(Field::Saddr) {
        let name = inst.opcode.name;
        inst.opcode =
            Opcode::named(&if has_base { format!("{name}{SCALAR_BASE}") } else { name.replace(SCALAR_BASE, "") })?;
        inst.operands.retain(|it| !ADDRESS.contains(&it.field));
        inst.operands.extend(mode.registers.iter().map(|(field, it)| Operand::new(*field, it.value)));
        let slots = &inst.opcode.slots;
        inst.operands.sort_by_key(|it| slots.iter().position(|slot| slot.field == it.field).unwrap_or(usize::MAX));
    }
    let is_like = |this: &Operand, that: &Operand| {
        (this.field, this.written) == (that.field, that.written)
            && (this.field != Field::Implicit || this.value == that.value)
    };
    let words =
        |own: &Operand| model.inst.operands.iter().position(|it| is_like(it, own)).map(|at| model.words[at].clone());
    let mut draft = Draft::new(inst.clone(), inst.operands.iter().map(|it| words(it).unwrap_or_default()).collect());
    for (field, source) in &mode.registers {
        let at = inst.operands.iter().position(|it| it.field == *field)?;
        draft.words[at] = Words::new();
        draft.read(at, source);
    }
    Some(draft)
}

impl<'a> Builder<'a> {
    /// The ways to address what `access` does, at the site of the access `model`.
    fn modes(&mut self, access: &Access, own: &Inst, model: Site) -> Vec<Mode> {
        let (egraph, inst, at) =
            (&self.lifter.egraph, &self.variables.needs.function.insts[model.index], self.use_at(model));
        let given =
            inst.operands.iter().positions(|it| ADDRESS.contains(&it.field) && it.value.places().next().is_some());
        let registers = given.map(|place| (inst.operands[place].field, self.given(model.index, place))).collect_vec();
        let (base, offset) =
            (self.lifter.accesses[model.index].as_ref().and_then(|it| it.base), own.imm(Field::Offset).unwrap_or(0));
        let signed = |bits: u64| if access.mask == WORD { i64::from(bits as i32) } else { bits as i64 };
        let distance =
            |base: Id| Term::of(egraph, access.address).above(&Term::of(egraph, base), access.mask, egraph).map(signed);
        let is_same = base.map(|it| egraph.find(it)) == access.base.map(|it| egraph.find(it));
        let may_promote = access.promotes && self.allows(Rewrite::PromoteConstant);
        let offset = if is_same { Some(offset) } else { base.filter(|_| may_promote).and_then(distance) };
        let mut modes = Vec::from_iter(offset.map(|offset| Mode { registers, offset, equalities: Vec::new() }));
        let is_offset = |it: &&Node| it.is(Operation::Offset) || it.is(Operation::Offset64);
        let offsets = egraph[access.address].nodes.iter().filter(is_offset).filter_map(|node| {
            Some((
                node.children[0],
                signed(egraph[node.children[1]].data.constant()?),
                Some(Equality::Node(access.address, node.clone())),
            ))
        });
        let fitting = offsets
            .chain([(access.address, 0, None)])
            .filter(|&(_, offset, _)| may_promote && self.variables.needs.context.families.fits(own, offset));
        // The bases that the input has first are those that most accesses can share.
        let bases = fitting.sorted_by_key(|&(base, ..)| egraph[base].data.first.unwrap_or(u32::MAX)).collect_vec();
        let (first, last) = (MOST_BASES / 2, bases.len().saturating_sub(MOST_BASES / 2));
        for (_, (base, offset, equality)) in bases.into_iter().enumerate().filter(|&(at, _)| at < first || at >= last) {
            let (field, file, words) = match access.mask {
                WORD => (Field::Addr, File::Vector, 1),
                _ if inst.is(Trait::Smem) => (Field::Sbase, File::Scalar, 2),
                _ => (Field::Vaddr, File::Vector, 2),
            };
            let mut sources = |class: Id, words: usize, file: File| {
                let all = self.sources(class, words, at, inst.line, DEPTH, file == File::Vector);
                all.into_iter().filter(|it| it.file() == Some(file)).collect_vec()
            };
            let mode = |registers, more: Option<Equality>| Mode {
                registers,
                offset,
                equalities: equality.iter().cloned().chain(more).collect(),
            };
            modes.extend(sources(base, words, file).into_iter().map(|it| mode(vec![(field, it)], None)));
            for node in
                egraph[base].nodes.iter().filter(|it| it.is(Operation::ScalarBase) && inst.is(Trait::Global)).take(2)
            {
                let (scalars, vectors) =
                    (sources(node.children[0], 2, File::Scalar), sources(node.children[1], 1, File::Vector));
                let both = scalars
                    .into_iter()
                    .cartesian_product(vectors)
                    .take(4)
                    .map(|(scalar, vector)| vec![(Field::Saddr, scalar), (Field::Vaddr, vector)]);
                modes.extend(both.map(|registers| mode(registers, Some(Equality::Node(base, node.clone())))));
            }
        }
        modes
    }

    /// The plan for an access that stands where `model` does.
    fn placed(&self, inst: Inst, mode: &Mode, model: Site, has_data: bool) -> Option<Plan> {
        let (needs, written) = (self.variables.needs, &self.variables.drafts[model.index]);
        let mut draft = dressed(inst, mode, written)?;
        needs.context.families.is(Property::Encodable, &draft.inst).then_some(())?;
        draft.clobbers = needs.context.families.is(Property::IsReplayed, &draft.inst);
        let is_kept = |at: usize| {
            let field = written.inst.operands[at].field;
            !ADDRESS.contains(&field) && (has_data || ![Field::Vdata, Field::Data0].contains(&field))
        };
        let (needs, equalities) = (self.writers(model.index, is_kept), mode.equalities.clone());
        let mut plan = Plan { drafts: vec![(model, Phase::Own, draft)], needs, equalities, ..Plan::default() };
        mode.registers.iter().for_each(|(_, source)| plan.read(source));
        Some(plan)
    }

    pub(super) fn addressed(&mut self, site: Site) -> Vec<Plan> {
        let inst = &self.variables.needs.function.insts[site.index];
        let access = self.lifter.accesses[site.index].as_ref().filter(|it| it.promotes);
        let is_root = |need: &usize| self.problem.is_root[*need];
        let may_gain = !self.writers(site.index, |at| ADDRESS.contains(&inst.operands[at].field)).iter().all(is_root);
        let modes = access.filter(|_| may_gain).map(|it| self.modes(it, inst, site)).unwrap_or_default();
        let plan = |mode: &Mode| {
            let mut inst = inst.clone();
            inst.set_imm(Field::Offset, mode.offset);
            Some(Plan { rewrite: Some(Rewrite::PromoteConstant), ..self.placed(inst, mode, site, true)? })
        };
        modes.iter().filter_map(plan).collect()
    }

    fn shape(&self, index: usize) -> Option<(&'a Access<'a>, Id, &'a families::Access<'a>)> {
        let access = self.lifter.accesses[index].as_ref().filter(|it| it.may_merge)?;
        access.span.as_ref().map(|(span, shape)| (access, *span, shape))
    }

    /// The runs of words that the accesses are slices of, each with those accesses and where they start in it.
    fn wholes(&self) -> IndexMap<Id, Vec<(u64, usize)>> {
        let (egraph, mut wholes) = (&self.lifter.egraph, IndexMap::<_, Vec<_>>::new());
        for index in 0..self.lifter.accesses.len() {
            let (mut work, mut seen) =
                (Vec::from_iter(self.shape(index).map(|(_, span, _)| (span, 0))), FxHashSet::default());
            while let Some((class, start)) = work.pop() {
                for slice in egraph[class].nodes.iter().filter(|it| it.is(Operation::Slice)) {
                    let Some(from) = egraph[slice.children[1]].data.constant() else { continue };
                    let whole = (egraph.find(slice.children[0]), start + from);
                    if seen.insert(whole.0) {
                        wholes.entry(whole.0).or_default().push((whole.1, index));
                        work.push(whole);
                    }
                }
            }
        }
        wholes
    }

    /// The first instructions behind a store that it cannot sink past, and last the place that it does not reach.
    fn obstacles(&self, Site { block, index }: Site) -> Vec<usize> {
        let (needs, egraph) = (self.variables.needs, &self.lifter.egraph);
        let is_beside = |other: usize| {
            let ((own, _, shape), (access, _, theirs)) = (self.shape(index)?, self.shape(other)?);
            let distance = Term::of(egraph, access.address).above(&Term::of(egraph, own.address), own.mask, egraph)?;
            let is_alike = own.base.is_some()
                && own.mask == access.mask
                && own.frame == access.frame
                && own.ignores_lanes(self.lifter);
            Some(
                is_alike
                    && distance >= 4 * u64::from(shape.words)
                    && distance.wrapping_neg() & own.mask >= 4 * u64::from(theirs.words),
            )
        };
        let end = needs.function.blocks[block].insts.end.min(index + FURTHEST);
        let obstacles = (index + 1..end).filter(|&other| {
            !needs.facts[other].is_filler && needs.keep_order(index, other) && is_beside(other) != Some(true)
        });
        obstacles.chain([end]).take(MOST_OBSTACLES).collect()
    }

    pub(super) fn merges(&mut self) {
        let (function, settings) = (self.variables.needs.function, self.variables.needs.context.settings);
        let (egraph, mut obstacles) = (&self.lifter.egraph, FxHashMap::default());
        for (whole, mut slices) in self.wholes().into_iter().take_while(|_| !settings.is_late()) {
            let words = |at: usize, node: &Node| egraph[node.children[at]].data.constant();
            let length = |node: &Node| match node {
                _ if node.is(Operation::Spans) => Some((words(3, node)? + words(5, node)?, true)),
                _ => Some((words(3.min(node.children.len().checked_sub(1)?), node)?, false))
                    .filter(|_| node.is(Operation::Span) || node.is(Operation::Span64)),
            };
            let Some((length, is_pair)) = egraph[whole].nodes.iter().find_map(length) else { continue };
            slices.sort_unstable();
            let (mut end, mut parts) = (0, Vec::new());
            for (start, index) in slices {
                if let Some((_, _, shape)) = self.shape(index).filter(|_| start == end) {
                    end += u64::from(shape.words);
                    parts.push(index);
                }
            }
            let is_store = function.insts[parts.first().copied().unwrap_or(0)].is(Trait::Stores);
            let Some((&first, &last)) = parts
                .iter()
                .minmax_by_key(|&&it| self.lifter.times[it])
                .into_option()
                .filter(|_| end == length && parts.len() > 1)
            else {
                continue;
            };
            let block = function.block_of(first);
            let mut sinks = |index: usize| {
                let all: &Vec<usize> = obstacles.entry(index).or_insert_with(|| self.obstacles(Site { block, index }));
                all.iter().take_while(|&&it| it <= last).all(|it| parts.contains(it)) && all.last() > Some(&last)
            };
            if (!is_pair || parts.len() == 2) && (!is_store || parts.iter().all(|&it| it == last || sinks(it))) {
                self.merge(whole, &parts, Site { block, index: if is_store { last } else { first } }, is_pair);
            }
        }
    }

    /// The end of the last block that runs before all of some loads, if the block of the first does not.
    fn before_all(&self, parts: &[usize], first: Site) -> Option<Site> {
        let needs = self.variables.needs;
        let dominates =
            |block: usize| parts.iter().all(|&it| self.holders.dominates(block, needs.function.block_of(it)));
        let block = (!dominates(first.block))
            .then(|| needs.machine.graph.order.iter().copied().rfind(|&it| dominates(it)))??;
        Some(Site { block, index: needs.units[block].last()?.insts.start })
    }

    /// Offers one access for some, which are in the order of their words.
    fn merge(&mut self, whole: Id, parts: &[usize], site: Site, is_pair: bool) -> Option<()> {
        let (needs, egraph) = (self.variables.needs, &self.lifter.egraph);
        let (families, all) =
            (&needs.context.families, parts.iter().map(|&it| self.shape(it)).collect::<Option<Vec<_>>>()?);
        let (access, _, first) = all[0];
        let shares_base = all.iter().map(|(it, ..)| it.base.map(|base| egraph.find(base))).all_equal();
        (shares_base || self.allows(Rewrite::PromoteConstant) && all.iter().all(|(it, ..)| it.promotes))
            .then_some(())?;
        let is_gathered = !first.data.written && !is_pair;
        // No pass lowers a `REG_SEQUENCE` once SSA form has been left.
        (!is_gathered || self.is_allocated() || !needs.function.has_left_ssa).then_some(())?;
        let merged = |offset: i64| {
            let moved = |&(own, _, shape): &(&Access, Id, &families::Access<'a>)| {
                let mut shape = shape.clone();
                shape.align = shape.align.max(1 << egraph[own.address].data.may.trailing_zeros().min(8));
                if access.promotes {
                    shape.offset = offset
                        + i64::from(Term::of(egraph, own.address).above(
                            &Term::of(egraph, access.address),
                            own.mask,
                            egraph,
                        )? as i32);
                }
                Some(shape)
            };
            let shapes = all.iter().map(moved).collect::<Option<Vec<_>>>()?;
            if is_pair {
                families.paired([&shapes[0], &shapes[1]])
            } else {
                families.widened(&shapes.iter().collect_vec())
            }
        };
        merged(if access.promotes { 0 } else { first.offset })?;
        let file = File::of(first.data.value);
        let data: Vec<Words> = all.iter().map(|(.., shape)| self.fresh(file, shape.words.into())).collect();
        // A loaded word whose other lanes are still needed goes to its register at once, if nothing between names that.
        let is_direct = |&index: &usize| {
            let (drafts, is_load) = (&self.variables.drafts, first.data.written);
            let mut between =
                drafts[site.index.min(index)..index].iter().flat_map(|it| it.words.iter().flatten().chain(&it.unseen));
            is_load
                && first.data.value.is_vector()
                && !drafts[index].unseen.is_empty()
                && !between.any(|it| drafts[index].unseen.contains(it))
        };
        let direct = parts.iter().copied().filter(is_direct).collect_vec();
        let (mut modes, above) = (self.modes(access, first.inst, site), self.before_all(parts, site));
        if let Some(Site { block, .. }) = above {
            // Only the pointer to the arguments is sure to be there, and a block without text can take no instruction.
            modes.truncate((shares_base && !needs.function.blocks[block].insts.is_empty()).into());
        }
        let plan = |mode: &Mode| {
            // What is assumed of the access whose place it takes holds of it too.
            let (model, mut inst) = (&needs.function.insts[site.index], merged(mode.offset)?);
            (inst.line, inst.origin) =
                (model.line, model.origin.filter(|_| !needs.context.is_mir() && above.is_none()));
            let mut plan = self.placed(inst, mode, site, false)?;
            let (place, phase, draft) = &mut plan.drafts[0];
            (*place, *phase) = above.map_or((site, Phase::Own), |it| (it, Phase::Before));
            let runs = if draft.inst.opcode.has(Field::Data1) {
                data.clone()
            } else {
                vec![data.iter().flatten().copied().collect()]
            };
            for (field, words) in [first.data.field, Field::Data1].into_iter().zip(runs) {
                let at = draft.inst.operands.iter().position(|it| it.field == field)?;
                (draft.inst.operands[at].value, draft.words[at]) = (file.stand_in(words.len()), words);
            }
            draft.unseen = direct.iter().flat_map(|&it| self.variables.drafts[it].unseen.iter().copied()).collect();
            draft.clobbers |= needs.context.rules.meaning(&draft.inst).is(Class::EarlyClobber);
            // One run of words is the better of two instructions that cost the same.
            Some(Plan { cost: if is_pair { CHANGE } else { 0.0 }, ..plan })
        };
        let goal = self.goal(modes.iter().filter_map(plan).collect(), true)?;
        for (&index, words) in parts.iter().zip(data) {
            self.part(
                Site { index, block: needs.function.block_of(index) },
                direct.contains(&index).then_some(site),
                (goal, whole),
                words,
            );
        }
        Some(())
    }

    /// Offers an access its place in a merged one, which has its data in `words`. They are copied where it stands, or
    /// `directly` behind the merged access.
    fn part(
        &mut self,
        site @ Site { index, .. }: Site,
        directly: Option<Site>,
        (goal, whole): (usize, Id),
        words: Words,
    ) {
        let (draft, Some((_, span, shape))) = (&self.variables.drafts[index], self.shape(index)) else { return };
        let Some(at) = draft.inst.operands.iter().position(|it| it.field == shape.data.field) else { return };
        let (file, line) = (File::of(shape.data.value), draft.inst.line);
        let (source, phase, words) = match shape.data.written {
            true => {
                (Source { words, needs: Vec::new(), ..self.given(index, at) }, Phase::Scatter, draft.words[at].clone())
            }
            false => (self.given(index, at), Phase::Gather, words),
        };
        let mut plan = self
            .moved(&source, &Target { at: self.use_at(directly.unwrap_or(site)), phase, line, file, words })
            .unwrap_or_default();
        plan.drafts
            .iter_mut()
            .take(directly.is_none().into())
            .for_each(|(.., copy)| copy.unseen.clone_from(&draft.unseen));
        plan.needs.push(goal);
        let egraph = &self.lifter.egraph;
        let slices = || egraph[span].nodes.iter().filter(|it| it.is(Operation::Slice));
        let slice = slices().find(|it| egraph.find(it.children[0]) == whole).or(slices().next());
        plan.equalities.extend(slice.map(|it| Equality::Node(span, it.clone())));
        self.replace(index, Plan { rewrite: Some(Rewrite::MergeAccesses), ..plan });
    }
}
