//! Gives added instructions their stalls and scoreboards. It keeps their order.

use super::abi::PT;
use super::description::Arch;
use super::op::Op;
use super::table::Decoded;
use super::timing::Pipe;
use super::word::{MAX_STALL, Word};
use crate::types::{Guard, Refusal, RegisterSet};

/// A place in the code, which may be named before it is reached.
#[derive(Clone, Copy)]
pub struct Label(usize);

/// An instruction that may not be done with its registers yet, and the cycle in which it issues.
struct Issued(Decoded, Pipe, u32);

/// Builds one piece of added code. Nothing is in flight at a branch or a label, so every path is safe.
pub struct Scheduler {
    pub arch: &'static Arch,
    scoreboard: u8,
    /// Nothing overwrites these registers, so a store of them needs no scoreboard.
    pub constants: RegisterSet,
    /// Only added uniform arithmetic reads these registers soon after this code, so they need less time at its end.
    pub private: RegisterSet,
    words: Vec<Word>,
    /// The cycle in which the next instruction issues, and the scoreboards for which it waits.
    now: u32,
    waits: u8,
    issued: Vec<Issued>,
    /// What is being read and written until the scoreboard is released.
    late_reads: RegisterSet,
    late_writes: RegisterSet,
    /// Registers that the program or a probe may still be writing, and the cycle by which the values have arrived.
    incoming: (RegisterSet, u32),
    /// The index of the word at each label, and of each word that names one.
    labels: Vec<usize>,
    jumps: Vec<(usize, Label)>,
    /// An operand that did not fit its field. `finish` reports it.
    problem: Option<Refusal>,
}

impl Scheduler {
    /// Its loads and stores use `scoreboard`.
    #[rustfmt::skip]
    pub fn new(arch: &'static Arch, scoreboard: u8) -> Self {
        let (constants, private, words, now, waits, issued) = Default::default();
        let (late_reads, late_writes, incoming, labels, jumps, problem) = Default::default();
        Self {
            arch, scoreboard, constants, private, words, now, waits, issued, late_reads, late_writes, incoming, labels,
            jumps, problem,
        }
    }

    pub fn push(&mut self, op: Op) {
        self.push_if(Guard::on(PT), op);
    }

    pub fn extend(&mut self, ops: impl IntoIterator<Item = Op>) {
        ops.into_iter().for_each(|op| self.push(op));
    }

    /// `guard` is a uniform predicate if `op` is a uniform instruction.
    pub fn push_if(&mut self, guard: Guard, op: Op) {
        if op == Op::Exit {
            self.drain(0);
        }
        match self.arch.assemble(guard, op) {
            Ok(assembled) => self.issue(assembled),
            Err(problem) => self.problem = Some(problem),
        }
    }

    /// Adds an instruction of a probe, with new stalls and scoreboards. Its latency must be no longer than an `Op`'s.
    pub fn push_compiled(&mut self, word: Word) {
        self.issue(self.arch.classified(word.unscheduled(), false));
    }

    fn issue(&mut self, (mut word, decoded, pipe): (Word, Decoded, Pipe)) {
        let Decoded { reads, writes, .. } = decoded;
        if !(((reads | writes) & self.late_writes) | (writes & self.late_reads)).is_empty() {
            self.wait_for_own();
        }
        let (incoming, arrival) = self.incoming;
        let arrival = if (incoming & (reads | writes)).is_empty() { 0 } else { arrival };
        self.stall_until(self.ready_at(pipe, reads, writes).max(arrival));

        let late_reads = (reads & RegisterSet::GENERAL) - self.constants;
        if pipe == Pipe::Queued && !(writes | late_reads).is_empty() {
            word = word.signal(self.scoreboard, !writes.is_empty());
            (self.late_reads, self.late_writes) = (self.late_reads | late_reads, self.late_writes | writes);
        }
        let writes = if pipe == Pipe::Queued { RegisterSet::EMPTY } else { writes };
        self.issued.push(Issued(Decoded { writes, ..decoded }, pipe, self.now));
        self.append(word);
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    /// Puts `label` before the next instruction.
    pub fn place(&mut self, label: Label) {
        self.end(0);
        self.labels[label.0] = self.words.len();
    }

    /// Adds an instruction that names `label`.
    pub fn push_to(&mut self, guard: Option<Guard>, op: Op, label: Label) {
        self.drain(0);
        self.push_if(guard.unwrap_or(Guard::on(PT)), op);
        self.jumps.push((self.words.len() - 1, label));
    }

    /// Adds code that has its stalls already.
    pub fn paste(&mut self, words: &[Word]) {
        self.drain(0);
        words.iter().for_each(|&word| self.append(word));
    }

    /// Has the next instruction wait for these scoreboards.
    pub fn wait(&mut self, scoreboards: u8) {
        self.waits |= scoreboards;
    }

    /// Has the next instruction issue no sooner than this many cycles after the start.
    pub fn start_after(&mut self, cycles: u8) {
        self.stall_until(cycles.into());
    }

    /// Lets the program's instructions of fixed latency finish, and then waits for `scoreboards`.
    pub fn after_program(&mut self, scoreboards: u8) {
        self.start_after(self.arch.timing.program);
        self.wait(scoreboards);
        self.extend((scoreboards != 0).then_some(Op::Wait));
    }

    /// Notes that the program's last instructions may still write `registers`.
    pub fn program_may_write(&mut self, registers: RegisterSet) {
        self.incoming = (registers, self.arch.timing.program.into());
    }

    /// Notes that a probe ends with the last instruction, and leaves `results`.
    pub fn probe_ends(&mut self, results: RegisterSet) {
        self.incoming = (results, self.now + u32::from(self.arch.timing.probe));
    }

    /// The code, after which nothing of it is in flight.
    pub fn finish(self) -> Result<Vec<Word>, Refusal> {
        self.finish_before(&[])
    }

    /// The same, if the program's `words` run before any more added code. The private registers settle meanwhile.
    pub fn finish_before(mut self, words: &[Word]) -> Result<Vec<Word>, Refusal> {
        self.end(words.iter().take(MAX_STALL.into()).map(|word| u32::from(word.stall_cycles())).sum());
        self.problem.map_or(Ok(()), Err)?;
        for (at, Label(label)) in self.jumps {
            self.words[at] = self.arch.retarget(self.words[at], at, self.labels[label])?;
        }
        Ok(self.words)
    }

    /// The first cycle in which an instruction of this pipe may read and write these registers.
    fn ready_at(&self, next: Pipe, reads: RegisterSet, writes: RegisterSet) -> u32 {
        let timing = &self.arch.timing;
        let after = |&Issued(earlier, pipe, at): &Issued| {
            let results = (earlier.writes & (reads | writes)).iter();
            let latencies = results.map(|it| timing.after_write(pipe, next, it, reads.contains(it)));
            let overwrites = (!(earlier.reads & writes).is_empty()).then(|| timing.after_read(pipe, next));
            Some(at + u32::from(latencies.chain(overwrites).max()?))
        };
        self.issued.iter().filter_map(after).max().unwrap_or(0)
    }

    /// Lets everything finish before the next instruction. The private registers have `slack` more cycles.
    fn drain(&mut self, slack: u32) {
        if !(self.late_reads | self.late_writes).is_empty() {
            self.wait_for_own();
        }
        let (private, shared) = (self.private, RegisterSet::ALL - self.private);
        let private = self.ready_at(Pipe::Uniform, private, private).saturating_sub(slack);
        self.stall_until(self.ready_at(Pipe::Unknown, shared, shared).max(private).max(self.incoming.1));
        self.issued.clear();
    }

    /// The same, where there is no next instruction to carry a wait.
    fn end(&mut self, slack: u32) {
        self.drain(slack);
        self.extend((self.waits != 0).then_some(Op::Nop));
    }

    fn wait_for_own(&mut self) {
        self.wait(1 << self.scoreboard);
        (self.late_reads, self.late_writes) = Default::default();
    }

    /// Lengthens the last instruction's stall, and adds `NOP`s for what does not fit there.
    fn stall_until(&mut self, cycle: u32) {
        while self.now < cycle {
            let last = self.words.pop_if(|last| last.stall_cycles() < MAX_STALL && !last.is_blocking());
            let last = last.unwrap_or_else(|| self.arch.single(Op::Nop).stall(0));
            let more = (cycle - self.now).min((MAX_STALL - last.stall_cycles()).into());
            self.words.push(last.stall(last.stall_cycles() + more as u8));
            self.now += more;
        }
    }

    fn append(&mut self, word: Word) {
        self.words.push(word.wait(std::mem::take(&mut self.waits)));
        self.now += u32::from(word.stall_cycles());
    }
}
