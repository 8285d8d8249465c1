//! The code to add to a kernel, by the ids of the instructions beside which it goes.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::probing::Side;
use crate::analysis::Kernel;
use crate::arch::{PT, Word};
use crate::decode::Instruction;
use crate::types::{Family, Guard, RegisterSet};

#[derive(Debug, Default)]
pub struct Edits {
    /// The kernel's own instructions, as they will be encoded.
    pub words: Vec<Word>,
    /// Runs once, before the kernel's first instruction.
    pub prologue: Vec<Word>,
    /// Runs when the function that starts at this id is entered.
    pub on_entry: FxHashMap<usize, Vec<Word>>,
    /// Runs before the instruction with this id, however that is reached.
    pub before: FxHashMap<usize, Vec<Word>>,
    /// Runs in the threads that go on from the instruction with this id, or return to it.
    pub after: FxHashMap<usize, Vec<Word>>,
    /// By their first id.
    pub fast_paths: BTreeMap<usize, FastPath>,
    /// The probes that added code calls. Until the layout, the target of such a call is an index into this.
    pub bodies: Vec<Vec<Word>>,
    /// The ids of exits, and code that runs in their place when they end every active thread.
    pub epilogues: Vec<(Vec<usize>, Vec<Word>)>,
    /// Runs before the exit with this id when its epilogue does not.
    pub partial_exits: FxHashMap<usize, Vec<Word>>,
    /// Follows the prologue.
    pub converged: ConvergedCode,
}

/// The code of the converged path. Each index is that of one of its words.
#[derive(Debug, Default)]
pub struct ConvergedCode {
    pub words: Vec<Word>,
    /// The id and the index of each copy of an instruction.
    pub copies: Vec<(usize, usize)>,
    /// The index of each branch to the general code, with the id of the instruction there. It skips the code that is
    /// added before that. With no id, it goes to the start.
    pub leaving: Vec<(usize, Option<usize>)>,
    /// The first id of each copied block, and the index at which converged warps enter it from the general code.
    pub entries: FxHashMap<usize, usize>,
}

/// The resources that added code takes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub registers: RegisterSet,
    /// The bytes below the stack pointer.
    pub stack: u32,
    /// How many calls spill a general register there.
    pub spilling: usize,
}

/// A run of instructions that is laid out twice: without its calls, and with them as the slow path.
#[derive(Debug, Default)]
pub struct FastPath {
    pub first: usize,
    pub last: usize,
    /// Each ends in a branch to the slow path.
    pub tests: Vec<Vec<Word>>,
    /// Restores what the tests have borrowed. Both paths start with it.
    pub restore: Vec<Word>,
    pub calls: BTreeMap<(usize, Side), Vec<Word>>,
}

impl Edits {
    /// For the id of each exit that has an epilogue, the index of that.
    pub fn epilogue_of_exits(&self) -> FxHashMap<usize, usize> {
        let numbered = self.epilogues.iter().enumerate();
        numbered.flat_map(|(index, (exits, _))| exits.iter().map(move |&id| (id, index))).collect()
    }

    /// ptxas puts a run of loads that never execute ahead of some asynchronous copies. Code that would
    /// come between them goes after the run.
    pub fn keep_idle_loads_together(&mut self, kernel: &Kernel) {
        let is_idle =
            |at: &Instruction| at.family() == Family::LDS && at.guard() == Some(Guard::on(PT).inverse());
        for three in
            kernel.blocks().iter().flat_map(|block| kernel.instructions()[block.ids.clone()].windows(3))
        {
            if is_idle(&three[0]) && is_idle(&three[1]) {
                let moved =
                    self.after.remove(&three[0].id()).into_iter().chain(self.before.remove(&three[1].id()));
                let moved = Vec::from_iter(moved.flatten());
                if !moved.is_empty() {
                    self.before.entry(three[2].id()).or_default().splice(..0, moved);
                }
            }
        }
    }

    /// The code that runs on this side of the instruction `id`. Within a fast path's run, that is on the slow path.
    pub fn calls_at(&mut self, id: usize, side: Side) -> &mut Vec<Word> {
        let around = self.fast_paths.range_mut(..=id).next_back().filter(|(_, path)| id <= path.last);
        match (side, around) {
            (Side::Entry, _) => self.on_entry.entry(id).or_default(),
            (_, Some((_, path))) => path.calls.entry((id, side)).or_default(),
            (Side::Before, _) => self.before.entry(id).or_default(),
            (Side::After, _) => self.after.entry(id).or_default(),
        }
    }
}

/// Clears the operand reuse flags of the last word, for when another word than before will follow it.
pub fn clear_last_reuse(code: &mut [Word]) {
    if let Some(last) = code.last_mut() {
        *last = last.without_reuse();
    }
}
