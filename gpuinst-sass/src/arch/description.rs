//! All that the other layers need to know about one architecture.

use std::fmt;

use super::branches::BranchFields;
use super::encoding::{Generation, encode};
use super::op::Op;
use super::operands::OperandFields;
use super::table::{Decoded, LazyTable};
use super::timing::Timing;
use super::word::Word;
use crate::types::{Refusal, Register, RegisterSet};

/// A GPU architecture whose machine code can be decoded and rewritten.
pub struct Arch {
    /// 90 for `sm_90`.
    pub number: u32,
    /// The architecture for which its probes are compiled.
    pub probes_of: u32,
    /// Whether the project has run rewritten code on such a GPU. On any other, a self-test must pass first.
    pub is_tried: bool,
    /// Words in the names of GPUs that are known to have it.
    pub models: &'static [&'static str],
    pub(crate) table: &'static LazyTable,
    pub(super) generation: Generation,
    pub(crate) branches: &'static dyn BranchFields,
    pub(crate) operands: &'static dyn OperandFields,
    pub(crate) features: Features,
    pub(crate) timing: Timing,
    pub(crate) uniform_registers: u8,
    /// Each of an SM's four schedulers has this many registers for each lane, and runs up to this many warps.
    pub(super) registers_per_scheduler: u32,
    pub(super) warps_per_scheduler: u32,
    pub(crate) dynamic_shared: DynamicShared,
    /// Where constant bank 0 has the kernel's parameters, the initial stack pointer, and the generic address of
    /// the bank of `__constant__` variables.
    pub(crate) parameters_at: u32,
    pub(crate) stack_pointer_at: u16,
    pub(crate) user_bank_address_at: u32,
    /// The type of the relocation of a call to a fixed address.
    pub(crate) call_relocation: u32,
}

/// What added code may use. Where something is missing, it takes a longer sequence.
#[derive(Clone, Copy)]
pub(crate) struct Features {
    pub elect: bool,
    /// `BRA.U.ANY`.
    pub branch_if_any: bool,
    /// A branch on a uniform predicate.
    pub branch_if_uniform: bool,
    /// A `LEPC` that names a place.
    pub return_address: bool,
    pub bf16_comparison: bool,
    /// Arithmetic that reads a constant bank itself.
    pub constant_operands: bool,
    /// Whether we know how the handle of a constant bank is made up.
    pub bank_handles: bool,
    /// Whether it is known to be harmless to add code within the run of idle loads ahead of an `LDGSTS`.
    pub splits_idle_loads: bool,
    /// Whether a convergence barrier must be cleared before it is started.
    pub clears_barriers: bool,
    /// Whether added code uses the stack pointer that a kernel loads but does not need, and not one of its own.
    pub shares_stack_pointer: bool,
    /// The most instructions by which ptxas lets a conditional branch go back, if it has a limit.
    pub longest_loop: Option<usize>,
}

/// Where constant bank 0 has the launch's dynamic shared bytes: `at + per_cluster_size * SR_CgaSize`.
#[derive(Clone, Copy)]
pub(crate) struct DynamicShared {
    pub at: u16,
    pub per_cluster_size: i32,
}

impl Arch {
    /// What nvdisasm's option `-b` calls it.
    pub fn nvdisasm_name(&self) -> String {
        format!("SM{}{}", self.number, if self.generation >= Generation::Hopper { "a" } else { "" })
    }

    /// Whether a GPU of the architecture `gpu` runs this one's machine code as it is. For another member of the
    /// Blackwell family the driver makes new code from Mercury, which a rewritten kernel does not have.
    pub fn runs_unchanged_on(&self, gpu: u32) -> bool {
        gpu == self.number || self.generation == Generation::Ampere && (self.number..90).contains(&gpu)
    }

    /// An added instruction, unguarded and without its scheduling bits.
    pub(super) fn encode(&self, op: Op) -> Result<Word, Refusal> {
        encode(self.generation, op)
    }

    /// Every register and predicate that it has.
    pub(crate) fn registers(&self) -> RegisterSet {
        RegisterSet::ALL - (self.uniform_registers..Register::UNIFORM_COUNT).map(Register::Uniform).collect()
    }

    /// What `bits` mean, or `None` if they are not a known instruction.
    pub fn decode(&self, bits: u128) -> Option<Decoded> {
        self.table.get().form_of(bits)?.decode(bits)
    }

    /// Gives other numbers to the registers that `word` names. `rename` gets the first of each run and their count.
    pub(crate) fn rename(&self, word: Word, rename: impl FnMut(Register, u8) -> u8) -> Word {
        self.table.get().form_of(word.0).and_then(|form| form.rename(word.0, rename)).map_or(word, Word)
    }

    /// Loads the initial stack pointer into a general or a uniform register.
    pub(crate) fn load_stack_pointer(&self, register: Register) -> Op {
        let load = if register.is_uniform() { Op::LoadUniform } else { Op::LoadConstant };
        load(register.number(), 0, self.stack_pointer_at, false)
    }

    /// Whether `word` has the opcode and the kinds of operand that `op` has.
    pub(crate) fn has_form(&self, word: Word, op: Op) -> bool {
        self.encode(op).is_ok_and(|encoded| encoded.form() == word.form())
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
