//! Which registers an earlier instruction may still be about to read or write.
//!
//! A dead register may not be free. A store reads its operands long after it issues, and ptxas gives it no scoreboard
//! if it never overwrites them. A load may write a register that this path never reads. A `wgmma` has its registers from
//! its fence until a later wait.

use super::kernel::Kernel;
use super::wgmma::reserved_by_wgmma;
use crate::arch::{Flow, RESERVED_REGISTERS, SCOREBOARDS, Word};
use crate::decode::{Effects, Instruction};
use crate::types::{Family, Guard, Register, RegisterSet};

/// The register count of a block until a path to it is found.
const UNREACHED: u32 = u32::MAX;

/// The state between two instructions.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct InFlight {
    /// The registers in use until each scoreboard is released, and which of them are being written.
    by_scoreboard: [RegisterSet; SCOREBOARDS as usize],
    written: RegisterSet,
    /// The scoreboards that may be held, as a mask.
    pub held: u8,
    /// What `mma` instructions use, and for how many more cycles at most.
    pub in_mma: RegisterSet,
    mma_cycles: u8,
    /// What may be read and written later, with no scoreboard to wait for.
    late_reads: RegisterSet,
    pub late_writes: RegisterSet,
    /// The uniform registers and predicates that were written since the last point at which other threads of the
    /// warp could run. ptxas lets those threads use the same ones.
    pub recent_uniforms: RegisterSet,
    /// The warp owns at least the general registers below this one.
    pub owned: u32,
}

impl InFlight {
    /// What may be in use with no scoreboard to wait for.
    pub fn untracked(&self) -> RegisterSet {
        self.late_reads | self.late_writes
    }

    /// What may be in use until some scoreboard is released.
    pub fn tracked(&self) -> RegisterSet {
        self.by_scoreboard.iter().fold(RegisterSet::EMPTY, |all, &set| all | set)
    }

    /// Whether the warp owns all the general registers among `registers`.
    pub fn owns(&self, registers: RegisterSet) -> bool {
        (registers & RegisterSet::GENERAL).iter().all(|it| u32::from(it.number()) < self.owned)
    }

    /// The cycles until no `mma` uses `registers`.
    pub fn mma_cycles(&self, registers: RegisterSet) -> u8 {
        if (self.in_mma & registers).is_empty() { 0 } else { self.mma_cycles }
    }

    /// The mask of the scoreboards to wait for before reading and writing these registers.
    pub fn waits_for(&self, reads: RegisterSet, writes: RegisterSet) -> u8 {
        let registers = (reads & self.written) | writes;
        (0..).zip(self.by_scoreboard).map(|(n, set)| u8::from(!(set & registers).is_empty()) << n).sum()
    }

    /// Moves past `instruction`, which is encoded as `word`.
    fn step(&mut self, instruction: &Instruction, word: Word, effects: Effects) {
        let (family, timing) = (instruction.family(), &instruction.arch().timing);
        for scoreboard in (0..SCOREBOARDS).filter(|n| word.wait_mask() >> n & 1 == 1) {
            self.by_scoreboard[usize::from(scoreboard)] = RegisterSet::EMPTY;
        }
        self.held &= !word.wait_mask();
        self.written = self.written & self.tracked();
        self.mma_cycles = self.mma_cycles.saturating_sub(word.stall_cycles());
        if self.mma_cycles == 0 {
            self.in_mma = RegisterSet::EMPTY;
        }
        if word.guard().is_none() {
            // The compiler has made sure that what is read has arrived, and what is written is free.
            let overwritten = effects.writes - effects.reads;
            self.late_writes = self.late_writes - effects.reads - overwritten;
            self.late_reads = self.late_reads - overwritten;
        }
        self.recent_uniforms |= effects.writes & RegisterSet::PER_WARP;
        if may_switch(instruction) {
            self.recent_uniforms = RegisterSet::EMPTY;
        }
        // No register is safe to touch until `setmaxnreg` has finished.
        if let Some(scoreboard) = word.write_scoreboard().filter(|_| family == Family::USETMAXREG) {
            self.hold(scoreboard, RegisterSet::GENERAL);
            self.written |= RegisterSet::GENERAL;
        }
        if let Some(count) = instruction.setmaxnreg("DEALLOC") {
            self.owned = self.owned.min(count.saturating_sub(RESERVED_REGISTERS));
        }
        if timing.has_fixed_latency(word, family) {
            return;
        }
        let (written, read) = (word.write_scoreboard(), word.read_scoreboard());
        if timing.matrices.contains(&family) {
            // Hand-written code gives some a scoreboard, which a GPU that counts their cycles need not hold.
            (self.in_mma, self.mma_cycles) = (self.in_mma | effects.reads | effects.writes, timing.matrix);
            if !timing.is_queued(family) && written.or(read).is_none() {
                return;
            }
        }
        let mut reads = effects.reads & (RegisterSet::GENERAL | RegisterSet::UNIFORM);
        if family.is_wgmma() {
            // Its descriptors are read as it issues.
            reads = reads & RegisterSet::GENERAL;
            self.late_writes |= effects.writes;
            self.late_reads |= reads;
        }
        self.written |= effects.writes;
        match written {
            Some(scoreboard) => self.hold(scoreboard, effects.writes),
            None => self.late_writes |= effects.writes,
        }
        match read.or(written) {
            Some(scoreboard) => self.hold(scoreboard, reads),
            None => self.late_reads |= reads,
        }
    }

    fn hold(&mut self, scoreboard: u8, registers: RegisterSet) {
        self.by_scoreboard[usize::from(scoreboard)] |= registers;
        self.held |= 1 << scoreboard;
    }

    /// Joins the state of another path to the same place, and says whether that changed anything.
    fn merge(&mut self, other: &Self) -> bool {
        let merged = Self {
            by_scoreboard: std::array::from_fn(|n| self.by_scoreboard[n] | other.by_scoreboard[n]),
            written: self.written | other.written,
            in_mma: self.in_mma | other.in_mma,
            mma_cycles: self.mma_cycles.max(other.mma_cycles),
            held: self.held | other.held,
            recent_uniforms: self.recent_uniforms | other.recent_uniforms,
            late_reads: self.late_reads | other.late_reads,
            late_writes: self.late_writes | other.late_writes,
            owned: self.owned.min(other.owned),
        };
        std::mem::replace(self, merged) != *self
    }
}

/// Whether the hardware may switch to other threads of the warp at this instruction.
fn may_switch(instruction: &Instruction) -> bool {
    let by_thread = |guard: &Guard| matches!(guard.predicate, Register::Predicate(_));
    match instruction.flow {
        Flow::Next | Flow::Exit => false,
        Flow::Jump => instruction.conditions().iter().any(by_thread),
        _ => true,
    }
}

/// The state at the head of every block.
pub struct InFlightMap<'a> {
    kernel: &'a Kernel,
    words: &'a [Word],
    effects: &'a [Effects],
    heads: Vec<InFlight>,
    of_wgmma: Vec<RegisterSet>,
}

impl<'a> InFlightMap<'a> {
    /// `words` are the instructions as they will be encoded, and the warp starts with `owned` registers.
    pub fn new(kernel: &'a Kernel, words: &'a [Word], effects: &'a [Effects], owned: u32) -> Self {
        let graph = &kernel.graph;
        let mut heads = vec![InFlight { owned: UNREACHED, ..InFlight::default() }; graph.blocks.len()];
        heads[0].owned = owned;
        let mut map = Self { kernel, words, effects, heads, of_wgmma: reserved_by_wgmma(kernel, effects) };
        let mut pending: std::collections::BTreeSet<usize> = (0..graph.blocks.len()).collect();
        while let Some(block) = pending.pop_first() {
            let mut state = map.heads[block].clone();
            graph.blocks[block].ids.clone().for_each(|id| map.step(&mut state, id));
            let granted = map.granted(block).filter(|_| state.owned != UNREACHED);
            let granted = granted.map(|owned| InFlight { owned, ..state.clone() });
            let to = |next: usize| granted.as_ref().filter(|_| next > block).unwrap_or(&state);
            pending.extend(graph.successors[block].iter().filter(|&&next| map.heads[next].merge(to(next))));
        }
        map.heads.iter_mut().filter(|head| head.owned == UNREACHED).for_each(|head| head.owned = owned);
        map
    }

    /// The registers that a warp owns when it leaves this block, if the block is a loop around a `setmaxnreg` that asks for more.
    fn granted(&self, block: usize) -> Option<u32> {
        let instructions = &self.kernel.instructions()[self.kernel.blocks()[block].ids.clone()];
        let asked =
            instructions.iter().rfind(|it| it.family() == Family::USETMAXREG)?.setmaxnreg("TRY_ALLOC")?;
        let tries_again = self.kernel.graph.successors[block].iter().any(|&next| next <= block);
        tries_again.then(|| asked.min(255).saturating_sub(RESERVED_REGISTERS))
    }

    /// The state before each instruction of the block with this index.
    pub fn within(&self, block: usize) -> impl Iterator<Item = InFlight> {
        self.kernel.blocks()[block].ids.clone().scan(self.heads[block].clone(), |state, id| {
            let mut before = state.clone();
            before.late_reads |= self.of_wgmma.get(id).copied().unwrap_or_default();
            self.step(state, id);
            Some(before)
        })
    }

    fn step(&self, state: &mut InFlight, id: usize) {
        state.step(&self.kernel.instructions()[id], self.words[id], self.effects[id]);
    }
}
