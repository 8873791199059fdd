//! What an observer could see of an instruction.
//!
//! An access of a family that can merge has one effect for each word that it moves, so a merged access has the same
//! effects as its parts. Any other instruction has one effect, which names its opcode.

use waitless_ir::semantics::{Place, Term, Words};
use waitless_ir::{Class, Meaning};

/// The values of the spec's `addressing`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Addressing {
    /// The address is not followed.
    Unfollowed,
    /// One word, in LDS or GDS.
    Lds,
    /// The sum of all address operands, in 64 bits.
    Wide,
    /// Only the constant offset is followed.
    Offset,
    /// The pieces are the channels of an image.
    Image,
}

impl Addressing {
    pub fn of(meaning: Meaning) -> Addressing {
        match meaning.value(Class::Addressing) {
            0 => Addressing::Unfollowed,
            1 => Addressing::Lds,
            2 => Addressing::Wide,
            4 => Addressing::Image,
            _ => Addressing::Offset,
        }
    }

    /// Whether a descriptor or a scratch base decides which bytes an address means.
    pub fn is_relative(self) -> bool {
        matches!(self, Addressing::Offset | Addressing::Image)
    }
}

/// What two effects must share to be partners.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A word that is loaded or stored, with the spec's `addressing` and `address_form`.
    Piece { stores: bool, addressing: Addressing, form: i64 },
    /// A channel of an image.
    Channel(&'static str),
    /// A conditional branch, by what it tests.
    Branch(i64),
    /// All that an instruction does.
    Whole(&'static str),
}

impl Default for Kind {
    fn default() -> Kind {
        Kind::Whole("")
    }
}

#[derive(Clone, Debug, Default)]
pub struct Effect {
    /// Its instruction.
    pub inst: usize,
    pub kind: Kind,
    /// The words of its address, the lowest first, and then where a copy starts in LDS; none if that is not followed.
    pub address: Words,
    /// The other operands that decide which bytes the address means.
    pub frame: Words,
    /// The lanes that take part, and the hidden state.
    pub context: Words,
    /// What it stores or otherwise observes, each with the register that holds it.
    pub data: Vec<(Term, Option<Place>)>,
    /// How many bytes it touches; 0 if that is not known.
    pub bytes: u32,
    /// How many bytes of the same element come before it.
    pub within: u32,
    /// The part of its address that is the instruction's constant offset.
    pub offset: i64,
    /// The words of FLAT_SCRATCH, if it is a FLAT access that may reach scratch. A global partner has none.
    pub flat_scratch: Vec<(Term, Place)>,
    /// Its place among the pieces of its instruction.
    pub piece: usize,
    /// The register that a scalar access adds to its base. Each summand loses its low bits by itself.
    pub scalar_offset: Option<Term>,
}
