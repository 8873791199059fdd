//! The waves of a workgroup, and the ids with which they start.

use super::fact::{Claim, Fact, LARGEST_WORKGROUP};
use super::term::{APPROXIMATE, BY_LANE, BY_WAVE, Birth, FROM_IDS, Node, Op, Term, Terms, Var};
use waitless_ir::{Entry, Function};

/// The names of the variables for the ids x, y and z, which no register has.
const ID_NAMES: u64 = 1 << 13;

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
pub struct Launch {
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
    lanes: u32,
}

impl Launch {
    pub fn new(function: &Function, facts: &[Fact], ids: Ids) -> Launch {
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
        Launch { ids, is_kernel, has_ids, most, size, dimensions, lanes: function.target.wave_size() }
    }

    pub fn work_items(&self) -> u32 {
        self.most.unwrap_or(LARGEST_WORKGROUP)
    }

    /// Whether every wave starts with all its lanes active.
    pub fn has_whole_waves(&self) -> bool {
        self.is_kernel && (self.size.is_some() || self.ids != Ids::Free) && self.work_items().is_multiple_of(self.lanes)
    }

    pub fn terms(&self) -> Terms {
        Terms::new(self.work_items().div_ceil(self.lanes) as usize, self.lanes as usize)
    }

    fn flat_id(&self, terms: &mut Terms) -> Term {
        let (wave, lane) = (terms.intern(Node::Wave), terms.intern(Node::Lane));
        let first = terms.with(Op::Shl, wave, self.lanes.ilog2().into());
        terms.binary(Op::Or, first, lane)
    }

    /// The lanes that are active at the start, if they are known.
    pub fn active(&self, terms: &mut Terms) -> Option<Term> {
        (self.is_kernel && (self.size.is_some() || self.ids != Ids::Free)).then(|| {
            let id = self.flat_id(terms);
            let exists = terms.with(Op::Lt, id, self.work_items().into());
            terms.ballot(exists)
        })
    }

    /// The work-item's id in a dimension.
    pub fn id(&self, dimension: usize, terms: &mut Terms) -> Term {
        let flat = self.flat_id(terms);
        // This product is the exact quotient for numbers up to the largest workgroup.
        let quotient = |terms: &mut Terms, divisor: u32| {
            let scaled = terms.with(Op::Mul, flat, (1u64 << 20).div_ceil(divisor.into()));
            terms.with(Op::Shr, scaled, 20)
        };
        match (self.size, self.ids, dimension) {
            _ if dimension >= self.dimensions.into() => Terms::ZERO,
            (Some(size), ..) => {
                let below: u32 = size[..dimension].iter().product();
                let (rows, above) = (quotient(terms, below), quotient(terms, below * size[dimension]));
                let above = terms.with(Op::Mul, above, size[dimension].into());
                terms.binary(Op::Sub, rows, above)
            }
            (_, Ids::Linear | Ids::Example, 0) => flat,
            (_, Ids::Example, _) => Terms::ZERO,
            _ => {
                let (flags, range) =
                    (BY_LANE | BY_WAVE | FROM_IDS | APPROXIMATE, (0, u64::from(self.work_items() - 1)));
                terms.intern(Node::Var(Var {
                    birth: Birth::Entry,
                    name: ID_NAMES + dimension as u64,
                    instance: 0,
                    flags,
                    range,
                }))
            }
        }
    }

    /// Whether a term uses an id that is not known.
    pub fn uses_free_id(terms: &Terms, term: Term) -> bool {
        terms.vars(term).any(|var| var.birth == Birth::Entry && (ID_NAMES..ID_NAMES + 3).contains(&var.name))
    }
}
