//! The stalls and scoreboards of single instructions: added ones that stand alone, and compiled ones that are edited.

use super::abi::PT;
use super::description::Arch;
use super::op::Op;
use super::table::Decoded;
use super::timing::Pipe;
use super::word::{MAX_STALL, Word};
use crate::types::{Family, Guard, Refusal};

impl Arch {
    /// `op` with the least stall that it may have.
    pub(super) fn assemble(&self, guard: Guard, op: Op) -> Result<(Word, Decoded, Pipe), Refusal> {
        Ok(self.classified(self.encode(op)?.guarded(guard), op == Op::Wait))
    }

    /// The same for a word, which may be a `NOP` that waits.
    pub(super) fn classified(&self, word: Word, is_wait: bool) -> (Word, Decoded, Pipe) {
        let decoded = self.decode(word.0).expect("every encoding is in the table");
        let (pipe, stall) = self.timing.classify(decoded.opcode, is_wait);
        (word.stall(stall), decoded, pipe)
    }

    /// An instruction that has no register operand, and so needs no scheduler.
    pub(crate) fn single(&self, op: Op) -> Word {
        self.assemble(Guard::on(PT), op).expect("only an operand can overflow").0
    }

    /// The same, to replace the branch, return or exit `old`. It keeps the conditions and the waits of `old`.
    pub(crate) fn single_for(&self, op: Op, old: Word) -> Word {
        self.branches.with_conditions_of(self.single(op), old).wait(old.wait_mask())
    }

    /// The word with the index `at`, changed so that it names the one with the index `target`.
    pub(crate) fn retarget(&self, word: Word, at: usize, target: usize) -> Result<Word, Refusal> {
        self.branches.retarget(word, at * Word::SIZE, (target * Word::SIZE) as i64)
    }

    /// The word, with a stall that lets the next instruction wait for its scoreboards.
    pub(crate) fn before_wait(&self, word: Word) -> Word {
        let least = self.timing.scoreboard;
        if word.stall_cycles() < least && !word.is_blocking() { word.stall(least) } else { word }
    }

    /// The word, made to signal `scoreboard` if it may use a register late and has no scoreboard to say so.
    pub(crate) fn tracked(&self, word: Word, scoreboard: u8) -> Word {
        let is_queued = |decoded: &Decoded| self.timing.is_queued(Family::of(decoded.opcode));
        let Some(Decoded { reads, writes, .. }) = self.decode(word.0).filter(is_queued) else { return word };
        let reads_late = word.read_scoreboard().is_none() && reads.iter().any(|it| !it.is_predicate());
        match word.write_scoreboard().is_none() && !word.is_blocking() && (reads_late || !writes.is_empty()) {
            true => self.before_wait(word.signal(scoreboard, !writes.is_empty())),
            false => word,
        }
    }

    /// Straight-line `code` with each `NOP` but the last folded into its neighbours, where their stalls allow it.
    pub(crate) fn without_nops(&self, code: &[Word]) -> Vec<Word> {
        let (mut words, mut waits) = (Vec::<Word>::new(), 0);
        for (at, &word) in code.iter().enumerate() {
            let stall = word.stall_cycles() + words.last().map_or(0, |last| last.stall_cycles());
            if !self.has_form(word, Op::Nop) || stall > MAX_STALL || at + 1 == code.len() {
                words.push(word.wait(std::mem::take(&mut waits)));
                continue;
            }
            waits |= word.wait_mask();
            if let Some(last) = words.last_mut().filter(|last| !last.is_blocking()) {
                *last = last.stall(stall);
            }
        }
        words
    }
}

impl Word {
    /// The same as [`in_place_of`](Self::in_place_of), unless its own stall is longer.
    pub fn no_sooner_than(self, old: Self) -> Self {
        let is_longer = self.stall_cycles() > old.stall_cycles() && !old.is_blocking();
        if is_longer { self.wait(old.wait_mask()) } else { self.in_place_of(old) }
    }

    /// The word with the stall and the waits of `old`, on which the surrounding code relies.
    pub fn in_place_of(self, old: Self) -> Self {
        let word =
            if old.is_blocking() { self.put(105, 5, 0) } else { self.stall(old.stall_cycles().max(1)) };
        word.wait(old.wait_mask())
    }
}
