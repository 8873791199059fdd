//! The instructions that a schedule is made of: those of the region, and the waits and pads that the search adds.

use crate::analysis::context::Context;
use crate::analysis::facts::nops;
use crate::cost::timeline::Timing;
use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use waitless_ir::{Inst, spec::Counts};
use waitless_verify::check::machine::Effect;

index_vec::define_index_type! { pub(crate) struct TokenId = u16; }
index_vec::define_index_type! { pub(crate) struct FillerId = u16; }

/// An instruction as the search sees it.
pub(crate) struct Piece {
    /// Its number among the region's pieces.
    pub id: u16,
    /// Its index in the function; none for a wait or nop that the search adds.
    pub index: Option<usize>,
    pub inst: Inst,
    /// Its effect under each reading.
    pub effects: [Effect; 2],
    pub timing: Rc<Timing>,
    /// The tokens that it raises.
    pub raises: SmallVec<[TokenId; 2]>,
}

impl Piece {
    pub fn new(id: u16, inst: Inst, effects: [Effect; 2], context: &Context) -> Piece {
        Piece { id, index: None, timing: context.timer.time(&inst), inst, effects, raises: SmallVec::new() }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Filler {
    Wait(Counts),
    Nops(u8),
    Pad(String, u8),
}

/// The waits and pads that the search has used in a region.
#[derive(Default)]
pub(crate) struct Fillers {
    ids: RefCell<FxHashMap<Filler, FillerId>>,
    pieces: RefCell<IndexVec<FillerId, Rc<[Piece]>>>,
    next_piece: Cell<u16>,
}

impl Fillers {
    pub fn new(first_piece: u16) -> Fillers {
        Fillers { next_piece: Cell::new(first_piece), ..Fillers::default() }
    }

    pub fn pieces(&self, filler: FillerId) -> Rc<[Piece]> {
        self.pieces.borrow()[filler].clone()
    }

    pub fn id(&self, filler: Filler, context: &Context) -> FillerId {
        let rules = context.rules;
        *self.ids.borrow_mut().entry(filler).or_insert_with_key(|filler| {
            let insts = match filler {
                Filler::Wait(counts) => rules.wait_insts(counts),
                Filler::Pad(text, count) => {
                    Inst::parse(text, rules).into_iter().cycle().take((*count).into()).collect()
                }
                Filler::Nops(count) => nops((*count).into(), rules).collect(),
            };
            let piece = |inst: Inst| {
                let effects = [0, 1].map(|_| Effect::of(rules.meaning(&inst)));
                Piece::new(self.next_piece.replace(self.next_piece.get().wrapping_add(1)), inst, effects, context)
            };
            self.pieces.borrow_mut().push(insts.into_iter().map(piece).collect())
        })
    }
}
