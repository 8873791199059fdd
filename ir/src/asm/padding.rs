//! Takes the waits and nops behind an `s_getpc` out of the addends of the symbols that are measured from it.

use super::lex::names;
use crate::relative::shifted;
use crate::{Inst, Role, Trait, Value};

/// The size of a wait or a nop.
const FILLER_BYTES: i64 = 4;

/// The bytes of waits and nops since the last `s_getpc`.
#[derive(Default)]
pub(crate) struct Padding(Option<i64>);

impl Padding {
    /// Whether the next symbol may have to be changed.
    pub fn is_open(&self) -> bool {
        self.0 > Some(0)
    }

    /// Takes in the next instruction, and the text of its symbol if it has one.
    pub fn pass(&mut self, inst: &mut Inst, symbol: Option<&str>) {
        if inst.plays(Role::GetPc) {
            self.0 = Some(0);
        } else if inst.is(Trait::Sopp) {
            self.0 = self.0.filter(|_| !inst.is(Trait::Branch)).map(|bytes| bytes + FILLER_BYTES);
        } else if let Some((bytes, text)) = self.0.filter(|&it| it > 0).zip(symbol) {
            // A symbol that names its own place has no addend to make up for it, so it becomes another.
            let names_place = names(text).any(|name| name == ".");
            let unpadded = if names_place { format!("{text}, {bytes} bytes on") } else { shifted(text, -bytes) };
            for operand in inst.operands.iter_mut().filter(|it| it.value == Value::symbol(text)) {
                operand.value = Value::symbol(&unpadded);
            }
        }
    }
}
