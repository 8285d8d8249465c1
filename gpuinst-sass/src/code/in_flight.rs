//! Which registers an earlier instruction may still be about to read or write.
//!
//! A dead register is not free. A store reads its operands long after it issues, and the compiler
//! gives it no scoreboard where it never overwrites them; a load may land in a register that this
//! path never uses; `wgmma` owns its accumulators until a later wait.

use super::instruction::Effects;
use crate::sm90::resources::{self, RESERVED_REGISTERS};
use crate::sm90::word::{SCOREBOARDS, Word};
use crate::{Instruction, Kernel, Register, RegisterSet};

/// The state between two instructions.
#[derive(Clone, PartialEq, Eq)]
pub struct InFlight {
    /// What is in use until each scoreboard is released.
    guarded: [RegisterSet; SCOREBOARDS as usize],
    /// The scoreboards that may be held, as a mask.
    pub held: u8,
    late_reads: RegisterSet,
    late_writes: RegisterSet,
    /// The warp owns at least the general registers below this one.
    pub owned: u32,
}

impl InFlight {
    fn new(owned: u32) -> Self {
        let none = RegisterSet::EMPTY;
        Self { guarded: [none; SCOREBOARDS as usize], held: 0, late_reads: none, late_writes: none, owned }
    }

    /// What may be in use with no scoreboard to wait for.
    pub fn unguarded(&self) -> RegisterSet {
        self.late_reads | self.late_writes
    }

    /// Whether a value may still be on its way to `register` with no scoreboard to wait for.
    pub fn is_arriving(&self, register: Register) -> bool {
        self.late_writes.contains(register)
    }

    /// What may be in use until some scoreboard is released.
    pub fn guarded(&self) -> RegisterSet {
        self.guarded.iter().fold(RegisterSet::EMPTY, |all, &set| all | set)
    }

    /// The mask of the scoreboards to wait for before touching `registers`.
    pub fn waits_for(&self, registers: RegisterSet) -> u8 {
        (0..SCOREBOARDS)
            .filter(|&n| !(self.guarded[usize::from(n)] & registers).is_empty())
            .map(|n| 1 << n)
            .sum()
    }

    /// Moves past `instruction`, which is encoded as `word`.
    fn step(&mut self, instruction: &Instruction, word: Word, effects: Effects) {
        for scoreboard in (0..SCOREBOARDS).filter(|n| word.wait_mask() >> n & 1 == 1) {
            self.guarded[usize::from(scoreboard)] = RegisterSet::EMPTY;
        }
        self.held &= !word.wait_mask();
        if instruction.guard().is_none() {
            // The compiler has made sure that what is read has arrived, and what is written is free.
            let overwritten = effects.writes - effects.reads;
            self.late_writes = self.late_writes - effects.reads - overwritten;
            self.late_reads = self.late_reads - overwritten;
        }
        if let Some(count) = resources::register_count_after(word, instruction.opcode()) {
            self.owned = self.owned.min(count.saturating_sub(RESERVED_REGISTERS));
        }
        if resources::is_prompt(word, instruction.opcode()) {
            return;
        }
        let general = RegisterSet::general_below(u8::MAX);
        let (written, read) = (word.write_scoreboard(), word.read_scoreboard());
        if resources::outlasts_scoreboards(instruction.opcode()) {
            self.late_writes |= effects.writes;
            self.late_reads |= effects.reads & general;
        }
        match written {
            Some(scoreboard) => self.hold(scoreboard, effects.writes),
            None => self.late_writes |= effects.writes,
        }
        match read.or(written) {
            Some(scoreboard) => self.hold(scoreboard, effects.reads & general),
            None => self.late_reads |= effects.reads & general,
        }
    }

    fn hold(&mut self, scoreboard: u8, registers: RegisterSet) {
        self.guarded[usize::from(scoreboard)] |= registers;
        self.held |= 1 << scoreboard;
    }

    /// Takes in another path to the same place, and says whether that changed anything.
    fn merge(&mut self, other: &Self) -> bool {
        let merged = Self {
            guarded: std::array::from_fn(|n| self.guarded[n] | other.guarded[n]),
            held: self.held | other.held,
            late_reads: self.late_reads | other.late_reads,
            late_writes: self.late_writes | other.late_writes,
            owned: self.owned.min(other.owned),
        };
        std::mem::replace(self, merged) != *self
    }
}

/// The state at the head of every block.
pub struct InFlightMap<'a> {
    kernel: &'a Kernel,
    words: &'a [Word],
    effects: &'a [Effects],
    heads: Vec<InFlight>,
}

impl<'a> InFlightMap<'a> {
    /// `words` are the instructions as they will be encoded, and the warp starts with `owned` registers.
    pub fn new(kernel: &'a Kernel, words: &'a [Word], effects: &'a [Effects], owned: u32) -> Self {
        let graph = &kernel.graph;
        let heads = vec![InFlight::new(owned); graph.blocks.len()];
        let mut map = Self { kernel, words, effects, heads };
        let mut pending: std::collections::BTreeSet<usize> = (0..graph.blocks.len()).collect();
        while let Some(block) = pending.pop_first() {
            let mut state = map.heads[block].clone();
            graph.blocks[block].ids.clone().for_each(|id| map.step(&mut state, id));
            pending.extend(graph.successors[block].iter().filter(|&&next| map.heads[next].merge(&state)));
        }
        map
    }

    /// The state before each instruction of the block with this index.
    pub fn within(&self, block: usize) -> impl Iterator<Item = InFlight> {
        self.kernel.blocks()[block].ids.clone().scan(self.heads[block].clone(), |state, id| {
            let before = state.clone();
            self.step(state, id);
            Some(before)
        })
    }

    fn step(&self, state: &mut InFlight, id: usize) {
        state.step(&self.kernel.instructions()[id], self.words[id], self.effects[id]);
    }
}
