//! Cuts a large code object into runs of whole functions, as reading takes a hundred times the size of the code.
//!
//! Hazards are followed only through the calls within one piece, so no cut parts a function from one that it calls.

use super::calls;
use super::header::elf;
use super::layout::{self, Place};
use super::outline::Outline;
use crate::{Destination, Function, Result};
use itertools::Itertools;
use object::ObjectSection;
use std::ops::Range;
use wildmatch::WildMatch;

/// Some of a code object's functions.
#[derive(Clone, Debug)]
pub(crate) struct Piece {
    pub addresses: Range<u64>,
    /// Whether no function states that it ends with the piece, so that code could run on into the next one.
    pub is_open: bool,
}

/// The functions that the user has chosen by patterns of their names; all, if there is no pattern.
#[derive(Clone, Debug, Default)]
pub struct Kernels(Vec<WildMatch>);

impl Kernels {
    /// In a pattern, `*` stands for any letters and `?` for one.
    pub fn new(patterns: &[String]) -> Kernels {
        Kernels(patterns.iter().map(|it| WildMatch::new(it)).collect())
    }

    /// Whether the user has chosen some.
    pub fn is_choice(&self) -> bool {
        !self.0.is_empty()
    }

    fn has(&self, name: &str) -> bool {
        !self.is_choice() || self.0.iter().any(|it| it.matches(name))
    }

    /// The chosen ones among the functions of an input, with all that they may call.
    pub fn among<'f>(&self, functions: &'f [Function]) -> Vec<&'f Function> {
        let mut work =
            functions.iter().positions(|it| it.aliases.iter().chain([&it.name]).any(|it| self.has(it))).collect_vec();
        let mut is_chosen = vec![false; functions.len()];
        while let Some(at) = work.pop() {
            if !std::mem::replace(&mut is_chosen[at], true) && self.is_choice() {
                for call in functions[at].insts.iter().filter(|it| it.is(crate::Trait::Call)) {
                    match call.destination {
                        Some(Destination::Inside(callee)) => work.push(callee as usize),
                        Some(Destination::Outside) => {}
                        None => work.extend(
                            functions[at].callees.iter().positions(|it| it.as_ref().is_some_and(|it| it.is_named)),
                        ),
                    }
                }
            }
        }
        functions.iter().zip(is_chosen).filter_map(|(function, is_chosen)| is_chosen.then_some(function)).collect()
    }
}

/// The smallest pieces that no call leads out of.
fn clusters(outline: &Outline, section: &layout::Section) -> Result<Vec<Piece>> {
    let Outline { functions, relocations, declared, .. } = outline;
    let calls = calls::all(&elf(&outline.linked)?, functions, relocations, None);
    let spans = calls.iter().map(|it| it.from.address.min(it.to.address)..=it.from.address.max(it.to.address));
    let mut spans = spans.sorted_by_key(|it| *it.start()).peekable();
    let (first, end) = (Place::start_of(section), section.address().saturating_add(section.size()));
    let (mut pieces, mut start, mut furthest_call) = (Vec::new(), first.address, 0);
    for ((_, names), (&Place { address: next, .. }, _)) in
        functions.0.range(first..Place { address: end, ..first }).tuple_windows()
    {
        furthest_call =
            spans.peeking_take_while(|it| *it.start() < next).map(|it| *it.end()).fold(furthest_call, u64::max);
        if furthest_call < next {
            let is_open =
                names.iter().any(|name| declared.functions.get(&**name).is_none_or(|it| it.end != Some(next)));
            pieces.push(Piece { addresses: std::mem::replace(&mut start, next)..next, is_open });
        }
    }
    pieces.push(Piece { addresses: start..end, is_open: false });
    Ok(pieces)
}

/// Pieces that hold the chosen functions. Each ends at the first function beyond `size` bytes that no call leads across.
/// There are none if the code is small, one piece, or several sections.
pub(crate) fn cut(outline: &Outline, size: u64, kernels: &Kernels) -> Result<Option<Vec<Piece>>> {
    let Some(section) = layout::only_code_section(&outline.file).filter(|it| it.size() > size) else { return Ok(None) };
    let is_chosen = |Piece { addresses, .. }: &Piece| {
        let [start, end] =
            [addresses.start, addresses.end].map(|address| Place { address, section: section.index().0 });
        !kernels.is_choice()
            || outline.functions.0.range(start..end).flat_map(|(_, names)| names).any(|it| kernels.has(it))
    };
    let join = |this: Piece, next: Piece| match this.addresses.end == next.addresses.start
        && this.addresses.end - this.addresses.start < size
    {
        true => Ok(Piece { addresses: this.addresses.start..next.addresses.end, ..next }),
        false => Err((this, next)),
    };
    let pieces = clusters(outline, &section)?.into_iter().filter(is_chosen).coalesce(join).collect_vec();
    Ok(Some(pieces).filter(|all| all.first().is_none_or(|it| it.addresses.end - it.addresses.start < section.size())))
}
