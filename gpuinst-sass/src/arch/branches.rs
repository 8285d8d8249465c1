//! Where an instruction sends its threads, and the fields that name places in the code.

use super::word::Word;
use crate::types::{Family, Guard, Refusal};

/// What an instruction does to the threads that execute it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// They go on together.
    Next,
    /// They go on, but others may join them or some may be held back.
    Sync,
    /// They go to the target.
    Jump,
    /// They go to one of the targets that the function's attributes list.
    JumpIndirect,
    /// They go to the target, and may come back to the next instruction.
    Call,
    /// They call one of the functions in this section.
    CallIndirect,
    /// They call an address: a function that a relocation names, or code outside the module.
    CallAbsolute,
    /// They go to the instruction after a call.
    Return,
    /// They end.
    Exit,
}

/// How an architecture encodes branches, calls and returns. Offsets count bytes within a section.
pub(crate) trait BranchFields: Sync {
    /// The flow of an instruction, or what keeps us from following it.
    fn flow(&self, word: Word, family: Family) -> Result<Flow, &'static str>;
    /// Whether some threads may go on to the next instruction in spite of its flow.
    fn is_conditional(&self, word: Word) -> bool;
    /// The predicates among the operands of a branch, call, return or exit, less those that always hold.
    fn predicates(&self, word: Word) -> Vec<Guard>;
    /// `word` with the guard and the predicate of `other`. Both are branches, returns or exits.
    fn with_conditions_of(&self, word: Word, other: Word) -> Word;
    /// Whether an absolute call takes its address from a register or a constant.
    fn calls_a_pointer(&self, word: Word) -> bool;
    /// The general pair that holds the whole address, if a call has that form.
    fn called_pair(&self, word: Word) -> Option<u8>;
    /// That call with a fixed address, which a relocation is to give.
    fn direct(&self, word: Word) -> Word;
    /// The relative form of a return or of a call to a fixed address. Its target is still to be set.
    fn relative(&self, word: Word) -> Option<Word>;
    /// Whether it is a `LEPC` that names no place.
    fn takes_own_address(&self, word: Word) -> bool;
    /// The bytes that a return to a whole address adds to its register, and 0 for any other word.
    fn added_by_return(&self, word: Word) -> i64;
    fn jumps_indirectly(&self, word: Word) -> bool;
    /// Whether the word's target is only a base, to which a register is added.
    fn adds_register(&self, word: Word) -> bool;
    /// The offset that the word at `offset` names.
    fn target(&self, word: Word, offset: u32) -> Option<i64>;
    /// The word, changed so that it names `target` when it stands at `offset`.
    fn retarget(&self, word: Word, offset: usize, target: i64) -> Result<Word, Refusal>;
}
