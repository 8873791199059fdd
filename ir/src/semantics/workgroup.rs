//! The waves of a workgroup, and the ids with which they start.

use super::execute::{Scope, evaluate};
use super::fact::{Claim, Fact, LARGEST_WORKGROUP};
use super::term::{Builder, Node, Op, Term, WORD};
use crate::spec::{Computation, Input};
use crate::{Entry, Function, Inst, Reg, Rules};

/// Something that is not known when a wave starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unknown {
    /// What a register holds, as far as no formula says.
    Register(u16),
    /// What a register holds where its formula leaves that open.
    Open(u16),
    /// The work-item's id in a dimension.
    Id(usize),
    /// The mask of the active lanes.
    Active,
}

/// What to take the ids for where the size of the workgroup is not stated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ids {
    /// Nothing is assumed: any lanes may be active, with any ids.
    Free,
    /// Waves are whole, and have any ids.
    Whole,
    /// Waves are whole, and x counts the work-items. Using y or z shows that this does not fit.
    Linear,
    /// Waves are whole, x counts the work-items, and y and z are 0: one launch of those that are possible.
    Example,
}

/// What is known of a function's workgroups.
#[derive(Clone, Debug)]
pub struct Workgroup {
    /// What the ids are taken for.
    pub ids: Ids,
    /// Whether it is launched, and not called.
    pub is_kernel: bool,
    /// Whether it starts with ids in its registers. What is not said to be a kernel may be a shader, which does not.
    pub has_ids: bool,
    /// The most work-items, if that is stated.
    pub most: Option<u32>,
    /// The size in each dimension, if that is stated.
    pub size: Option<[u32; 3]>,
    /// How many dimensions of the id it receives.
    pub dimensions: u8,
    /// How many lanes a wave has.
    pub lanes: u32,
}

impl Workgroup {
    /// What a function's descriptor and the user say.
    pub fn new(function: &Function, facts: &[Fact], ids: Ids) -> Workgroup {
        let (mut most, mut size) = (function.launch.max_size, function.launch.size);
        for fact in facts {
            match fact.claim {
                Claim::SizeAtMost(count) | Claim::Size(None, count) => {
                    most = Some(most.map_or(count, |it| it.min(count)))
                }
                Claim::Size(Some(dimension), count) => size.get_or_insert([1; 3])[dimension] = count,
                Claim::Holds(..) => {}
            }
        }
        let is_possible = |count: &u32| (1..=LARGEST_WORKGROUP).contains(count);
        let total = |size: &[u32; 3]| size.iter().fold(1, |all: u32, &it| all.saturating_mul(it));
        let size = size.filter(|size| is_possible(&total(size)));
        let stated = size.map(|size| size.iter().rposition(|&it| it > 1).map_or(1, |at| at as u8 + 1));
        let dimensions = function.launch.id_dimensions.or(stated).unwrap_or(if ids == Ids::Free { 3 } else { 1 });
        let is_kernel = matches!(function.entry, Entry::Kernel | Entry::AssumedKernel);
        let most = size.as_ref().map(total).or(most).filter(is_possible);
        let has_ids = function.entry == Entry::Kernel || is_kernel && (ids != Ids::Free || most.is_some());
        Workgroup { ids, is_kernel, has_ids, most, size, dimensions, lanes: function.target.wave_size() }
    }

    fn work_items(&self) -> u32 {
        self.most.unwrap_or(LARGEST_WORKGROUP)
    }

    /// Whether every wave starts with all its lanes active.
    pub fn has_whole_waves(&self) -> bool {
        self.is_kernel && (self.size.is_some() || self.ids != Ids::Free) && self.work_items().is_multiple_of(self.lanes)
    }

    /// The most waves that it has.
    pub fn waves(&self) -> usize {
        self.work_items().div_ceil(self.lanes) as usize
    }

    fn flat_id(&self, terms: &mut impl Builder) -> Term {
        let (wave, lane) = (terms.make(Node::Wave), terms.make(Node::Lane));
        let first = terms.with(Op::Shl, wave, self.lanes.ilog2().into());
        terms.binary(Op::Or, first, lane)
    }

    /// The work-item's id in a dimension, if it is known.
    fn id(&self, dimension: usize, terms: &mut impl Builder) -> Option<Term> {
        let flat = self.flat_id(terms);
        match (self.size, self.ids, dimension) {
            _ if dimension >= usize::from(self.dimensions) => Some(terms.constant(0)),
            (Some(size), ..) => {
                // This product is the exact quotient for numbers up to the largest workgroup.
                let below: u32 = size[..dimension].iter().product();
                let [rows, above] = [below, below * size[dimension]].map(|divisor| {
                    let scaled = terms.with(Op::Mul, flat, (1u64 << 20).div_ceil(divisor.into()));
                    terms.with(Op::Shr, scaled, 20)
                });
                let above = terms.with(Op::Mul, above, size[dimension].into());
                Some(terms.binary(Op::Sub, rows, above))
            }
            (_, Ids::Linear | Ids::Example, 0) => Some(flat),
            (_, Ids::Example, _) => Some(terms.constant(0)),
            _ => None,
        }
    }

    /// The formula for what the launch puts into a register, if it has one.
    pub fn formula(word: u16, rules: &Rules) -> Option<Computation> {
        rules.definition(&format!("entry_{}", Reg::words(word, 1)))
    }

    /// What a register holds at the start. `variable` gives a variable for an unknown, with its least and greatest value.
    pub fn start<B: Builder>(
        &self,
        word: u16,
        rules: &Rules,
        terms: &mut B,
        variable: &mut dyn FnMut(&mut B, Unknown, [u64; 2]) -> Term,
    ) -> Term {
        // A wave of 32 lanes ignores the high word of EXEC, which may hold anything.
        if Reg::EXEC.word_range().take(self.lanes as usize / 32).any(|it| it == word) {
            let active = if self.is_kernel && (self.size.is_some() || self.ids != Ids::Free) {
                let id = self.flat_id(terms);
                let exists = terms.with(Op::Lt, id, self.work_items().into());
                terms.make(Node::Ballot(exists))
            } else {
                variable(terms, Unknown::Active, [self.is_kernel.into(), u64::MAX >> (64 - self.lanes)])
            };
            return terms.split(active)[usize::from(word - Reg::EXEC.first_word())];
        }
        let input = variable(terms, Unknown::Register(word), [0, if word == Reg::SCC.first_word() { 1 } else { WORD }]);
        let Some(formula) = Workgroup::formula(word, rules).filter(|_| self.has_ids) else { return input };
        let mut scope = Start { workgroup: self, terms, variable, input, word };
        evaluate(&formula, rules.meaning(&Inst::entry(false)), &mut scope).first().map_or(input, |&(_, value)| value)
    }
}

struct Start<'s, B> {
    workgroup: &'s Workgroup,
    terms: &'s mut B,
    variable: &'s mut dyn FnMut(&mut B, Unknown, [u64; 2]) -> Term,
    input: Term,
    word: u16,
}

impl<B: Builder> Scope for Start<'_, B> {
    fn terms(&mut self) -> &mut impl Builder {
        self.terms
    }

    fn input(&mut self, input: Input, _: u16) -> Option<Term> {
        let ids = [0, u64::from(self.workgroup.work_items() - 1)];
        match input {
            Input::Id(dimension) => self
                .workgroup
                .id(dimension, self.terms)
                .or_else(|| Some((self.variable)(self.terms, Unknown::Id(dimension), ids))),
            Input::Start => Some(self.input),
            Input::Dimensions => Some(self.terms.constant(self.workgroup.dimensions.into())),
            _ => None,
        }
    }

    fn anything(&mut self, most: u64) -> Option<Term> {
        Some((self.variable)(self.terms, Unknown::Open(self.word), [0, most]))
    }
}
