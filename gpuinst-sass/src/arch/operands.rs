//! The fields of operands, which each encoding places in its own way.

use super::table::Form;
use super::word::{Field, Word};
use crate::types::{Bracket, Guard, HalfSelect, Opcode, Operand};

/// Where an architecture's instructions keep their operands, beyond the registers that its table finds.
pub(crate) trait OperandFields: Sync {
    /// The operands of the word at `offset`, in the order printed. `memory` gives those in brackets.
    fn list(&self, form: &Form, word: Word, offset: u32, memory: Vec<Operand>) -> Vec<Operand>;
    /// What is in the brackets of each memory operand, or `None` where that is not a plain sum.
    fn brackets(&self, word: Word, opcode: Opcode) -> Vec<Option<Bracket>>;
    /// The predicate among the operands of a load, unless it always holds.
    fn load_predicate(&self, word: Word, opcode: Opcode) -> Option<Guard>;
    /// The halves that 16-bit arithmetic takes from the source with this index, which is not an immediate.
    fn half_select(&self, word: Word, opcode: Opcode, source: usize) -> HalfSelect;
    /// The offset of a constant operand, in units of 4 bytes.
    fn constant_offset(&self, word: Word) -> Field;
    fn constant_bank(&self) -> Field;
    /// The register count of `setmaxnreg`.
    fn register_count(&self) -> Field;
    /// The convergence barrier that the word names, if it does.
    fn barrier(&self, word: Word) -> Option<Field>;
    /// The handle of the constant bank at `address`, or `None` if no handle can describe it.
    fn bank_handle(&self, address: u64, bytes: u64) -> Option<u64>;
    /// The word with its constant operand read through the handle in a uniform pair, as in `cx[UR4][0x10]`. If it
    /// has no such form, the result is `None` or a word that does not decode to the same opcode.
    fn bindless(&self, word: Word, pair: u8) -> Option<Word>;
}
