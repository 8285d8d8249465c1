//! What one 128-bit instruction word means.
//!
//! The facts are in `table.txt`, which `gpuinst-sass/isa` generates. `docs/decoder.md` describes both.

pub(crate) mod addresses;
mod alias;
mod form;
mod immediates;
pub(crate) mod operands;
pub(crate) mod picks;
mod special;
mod table;

use crate::{Guard, Opcode, Register, RegisterSet};

/// The meaning of one instruction word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decoded {
    /// The opcode with its modifiers.
    pub opcode: Opcode,
    /// Its guard, or `None` if it always takes effect.
    pub guard: Option<Guard>,
    /// Everything that it may read, its guard and every part of a wide operand included.
    pub reads: RegisterSet,
    /// Everything that it may write. What it writes only in part is in `reads` too.
    pub writes: RegisterSet,
    /// The constant bank that it names: 3 for `c[0x3][0x10]`.
    pub constant_bank: Option<u8>,
}

/// Decodes `word`, or gives `None` if it is no instruction that the table knows.
pub fn decode(word: u128) -> Option<Decoded> {
    table::form_of(word)?.decode(word)
}

/// Gives other numbers to the registers that `word` names. `rename` gets the first register of each
/// run and their count. Predicates that are named by a mask, as in `P2R`, keep their numbers.
pub fn rename(word: u128, mut rename: impl FnMut(Register, u8) -> u8) -> Option<u128> {
    table::form_of(word)?.rename(word, &mut rename)
}

/// The `count` bits of `word` from `position` up. `count` is at most 32.
fn bits(word: u128, position: u32, count: u32) -> u32 {
    (word >> position & ((1 << count) - 1)) as u32
}

/// The opcode field with bit 91 above it. Together they choose the form.
fn form_number(word: u128) -> usize {
    (bits(word, 0, 12) | bits(word, 91, 1) << 12) as usize
}
