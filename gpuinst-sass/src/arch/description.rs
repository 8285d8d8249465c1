//! All that the other layers need to know about one architecture.

use std::fmt;

use once_cell::sync::Lazy;

use super::abi::STACK_POINTER;
use super::branches::BranchFields;
use super::op::Op;
use super::table::{Decoded, Form, Table};
use super::timing::Timing;
use super::word::{Field, Word};
use crate::types::{Bracket, Guard, HalfSelect, Opcode, Operand, Refusal, Register, RegisterSet};

/// A GPU architecture whose machine code can be decoded and rewritten.
pub struct Arch {
    /// 90 for `sm_90`.
    pub number: u32,
    /// Words in the names of GPUs that are known to have it.
    pub models: &'static [&'static str],
    pub(crate) table: Lazy<Table>,
    pub(crate) branches: &'static dyn BranchFields,
    pub(crate) operands: &'static dyn OperandFields,
    /// An added instruction, unguarded and without its scheduling bits.
    pub(super) encode: fn(Op) -> Result<Word, Refusal>,
    pub(crate) timing: Timing,
    pub(crate) uniform_registers: u8,
    /// Each of an SM's four schedulers has this many registers for each lane, and runs up to this many warps.
    pub(super) registers_per_scheduler: u32,
    pub(super) warps_per_scheduler: u32,
    /// Where constant bank 0 has the launch's dynamic shared bytes.
    pub(crate) dynamic_shared_at: u16,
    /// Where constant bank 0 has the kernel's parameters, the initial stack pointer, and the generic address of
    /// the bank of `__constant__` variables.
    pub(crate) parameters_at: u32,
    pub(super) stack_pointer_at: u16,
    pub(crate) user_bank_address_at: u32,
    /// The type of the relocation of a call to a fixed address.
    pub(crate) call_relocation: u32,
}

impl Arch {
    /// What `bits` mean, or `None` if they are not a known instruction.
    pub fn decode(&self, bits: u128) -> Option<Decoded> {
        self.table.form_of(bits)?.decode(bits)
    }

    /// Gives other numbers to the registers that `word` names. `rename` gets the first of each run and their count.
    pub(crate) fn rename(&self, word: Word, rename: impl FnMut(Register, u8) -> u8) -> Word {
        self.table.form_of(word.0).and_then(|form| form.rename(word.0, rename)).map_or(word, Word)
    }

    /// The load of the stack pointer, with which a compiled kernel starts.
    pub(crate) fn load_stack_pointer(&self) -> Op {
        Op::LoadConstant(STACK_POINTER.number(), 0, self.stack_pointer_at, false)
    }

    /// Whether `word` has the opcode and the kinds of operand that `op` has.
    pub(crate) fn has_form(&self, word: Word, op: Op) -> bool {
        (self.encode)(op).is_ok_and(|encoded| encoded.form() == word.form())
    }

    pub(crate) fn loads_stack_pointer(&self, word: Word) -> bool {
        (self.encode)(self.load_stack_pointer()).is_ok_and(|load| load.get(0, 64) == word.get(0, 64))
    }

    /// The pairs of uniform registers that have no half in `used`, in rising order.
    pub(crate) fn uniform_pairs_besides(
        &self,
        used: RegisterSet,
    ) -> impl DoubleEndedIterator<Item = Register> {
        let pairs = (0..self.uniform_registers / 2).map(|number| Register::Uniform(2 * number));
        pairs.filter(move |lower| (lower.pair() & used).is_empty())
    }

    /// The register count that a kernel can grow to without lowering its occupancy.
    pub(crate) fn registers_at_same_occupancy(&self, count: u32) -> u32 {
        // A warp takes its registers in eights.
        let registers = self.registers_per_scheduler;
        let warps = (registers / count.next_multiple_of(8).clamp(8, 256)).min(self.warps_per_scheduler);
        (registers / warps / 8 * 8).min(255)
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}", self.number)
    }
}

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
    fn constant_offset(&self) -> Field;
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
