//! Instructions, and the blocks and functions that they form.

use std::ops::Range;

use super::{arithmetic, control, copy, memory};
use crate::sm90::decode::{Decoded, addresses, decode, operands, picks};
use crate::sm90::flow::{self, Flow};
use crate::sm90::word::Word;
use crate::text::Statement;
use crate::{Access, Arithmetic, BulkCopy, Control, Guard, Opcode, Operand, Refusal, RegisterSet};

/// One machine instruction of a [`Kernel`](crate::Kernel).
#[derive(Debug)]
pub struct Instruction {
    pub(crate) word: Word,
    pub(crate) flow: Flow,
    pub(crate) constant_bank: Option<u8>,
    opcode: Opcode,
    guard: Option<Guard>,
    id: u32,
    offset: u32,
    text: Option<Box<Text>>,
}

/// Boxed again, so that it fits in the padding of an instruction. It is parsed on demand.
#[derive(Debug)]
struct Text(Box<str>);

impl Instruction {
    /// The bytes that an instruction takes.
    pub const SIZE: usize = 16;

    /// The sm_90 instruction `bits` by itself, as if it stood at `offset`. Its id is 0.
    pub fn decode(bits: u128, offset: u32) -> Result<Self, Refusal> {
        Self::new(Word(bits), 0, offset)
    }

    /// The code `words`, as if it started at offset 0. Every id is 0.
    pub(crate) fn decode_all(words: &[Word]) -> Result<Vec<Self>, Refusal> {
        words.iter().enumerate().map(|(at, word)| Self::decode(word.0, (at * Self::SIZE) as u32)).collect()
    }

    pub(crate) fn new(word: Word, id: usize, offset: u32) -> Result<Self, Refusal> {
        let Decoded { opcode, guard, constant_bank, .. } =
            decode(word.0).ok_or(Refusal::UnknownInstruction { offset, word: word.0 })?;
        let flow = flow::classify(word, opcode).map_err(|problem| Refusal::Instruction {
            offset,
            opcode,
            problem,
        })?;
        Ok(Self { word, flow, constant_bank, opcode, guard, id: id as u32, offset, text: None })
    }

    /// The instruction that nvdisasm prints as `text`, for sm_75 or later, as if it stood at `offset`.
    /// Its id and its bits are 0.
    ///
    /// No text is refused. An opcode that is not known reads and writes [`RegisterSet::ALL`], has no
    /// accesses, and ends its block.
    pub fn parse(text: &str, offset: u32) -> Self {
        Self::from_text(text.into(), Word(0), 0, offset)
    }

    pub(crate) fn from_text(text: String, word: Word, id: usize, offset: u32) -> Self {
        let statement = Statement::parse(&text);
        let (flow, constant_bank) = (statement.flow(), statement.constant_bank());
        let Statement { opcode, guard, .. } = statement;
        let text = Some(Box::new(Text(text.into())));
        Self { word, flow, constant_bank, opcode, guard, id: id as u32, offset, text }
    }

    /// The text from which it was made, as it was given. `None` if it was decoded from its bits.
    pub fn text(&self) -> Option<&str> {
        self.text.as_ref().map(|text| &*text.0)
    }

    fn statement(&self) -> Option<Statement> {
        self.text().map(Statement::parse)
    }

    /// Its place among all the instructions of its kernel, callees included.
    pub fn id(&self) -> usize {
        self.id as usize
    }

    /// Its offset in bytes within its section, as nvdisasm shows it.
    pub fn offset(&self) -> u32 {
        self.offset
    }

    /// The opcode with its modifiers.
    pub fn opcode(&self) -> Opcode {
        self.opcode
    }

    /// The condition under which it takes effect, if there is one.
    pub fn guard(&self) -> Option<Guard> {
        self.guard
    }

    /// All that must hold in a thread for it to take effect there: its guard, and then the predicate
    /// among the operands of a branch, call, return or exit (`@P0 BRA P1`). There are at most two.
    pub fn conditions(&self) -> Vec<Guard> {
        self.all_conditions().take(2).collect()
    }

    fn all_conditions(&self) -> impl Iterator<Item = Guard> {
        let operands = match self.control() {
            Control::Next => Vec::new(),
            _ => self.statement().map_or_else(|| flow::predicates(self.word), |text| text.predicates()),
        };
        self.guard.into_iter().chain(operands)
    }

    /// Where it sends the threads in which it takes effect.
    pub fn control(&self) -> Control {
        control::of(self.flow, self.opcode)
    }

    /// Whether its [`conditions`](Self::conditions) alone tell where a thread goes next. They do not
    /// for a branch that asks about the whole warp (`BRA.DIV`, `BRA.CONV`, the vote of `@P0 BRA.U`)
    /// or that takes its target from a register (`BRX`).
    pub fn is_decided_by_conditions(&self) -> bool {
        self.control() != Control::Branch
            || self.flow == Flow::Jump && control::is_decided(self.opcode, self.all_conditions())
    }

    /// Whether a thread can get from it to the next instruction, at once or by returning from a call.
    pub fn falls_through(&self) -> bool {
        matches!(self.control(), Control::Next | Control::Call) || self.is_conditional()
    }

    /// Whether some threads may go on to the next instruction in spite of its flow.
    pub(crate) fn is_conditional(&self) -> bool {
        self.statement().map_or_else(|| flow::is_conditional(self.word), |text| text.is_conditional())
    }

    /// Whether an absolute call takes its address from a register or a constant.
    pub(crate) fn calls_a_pointer(&self) -> bool {
        self.statement().map_or_else(|| flow::calls_a_pointer(self.word), |text| text.calls_a_pointer())
    }

    /// Its operands, in the order printed. Registers in brackets and those behind `PR` are not listed
    /// by themselves, so [`reads`](Self::reads) and [`writes`](Self::writes) may hold more.
    pub fn operands(&self) -> Vec<Operand> {
        self.statement().map_or_else(|| operands::of(self), |text| text.operands())
    }

    /// What it does to memory: one entry for each memory operand in the order printed, or one for a
    /// texture. A constant counts only where it is loaded (`LDC`, `ULDC`), and not as the operand of
    /// arithmetic.
    pub fn accesses(&self) -> Vec<Access> {
        if let Some(statement) = self.statement() {
            return statement.accesses();
        }
        let predicate = addresses::predicate(self.word, self.opcode);
        memory::accesses(self.opcode, &addresses::brackets(self.word, self.opcode), predicate)
    }

    /// The registers that describe it, if it is a bulk or tensor copy, reduction or prefetch.
    pub fn bulk_copy(&self) -> Option<BulkCopy> {
        let from_bits = || addresses::brackets(self.word, self.opcode);
        let brackets = self.statement().map_or_else(from_bits, |text| text.brackets());
        copy::of(self.opcode, &brackets, &self.operands())
    }

    /// The floating-point numbers that it computes or selects: two for packed arithmetic, with the lower
    /// half first, and else one. Comparisons, atomics, moves and conversions of 8 bits have none.
    pub fn arithmetic(&self) -> Vec<Arithmetic> {
        match self.statement() {
            Some(statement) => arithmetic::of(self, |_, operand| statement.picks[operand]),
            None => arithmetic::of(self, |source, _| picks::of(self.word, self.opcode, source)),
        }
    }

    /// The constant bank that it names: 3 for `c[0x3][0x10]`.
    pub fn constant_bank(&self) -> Option<u8> {
        self.constant_bank
    }

    /// The offset that it names relative to itself: where a branch or call goes, or where threads
    /// meet again.
    pub fn target(&self) -> Option<u32> {
        if let Some(statement) = self.statement() {
            return statement.target();
        }
        let target = flow::target(self.word, self.offset).filter(|_| !flow::adds_register(self.word));
        target?.try_into().ok()
    }

    /// The registers and predicates that it may read.
    pub fn reads(&self) -> RegisterSet {
        self.effects().reads
    }

    /// The registers and predicates that it may write.
    pub fn writes(&self) -> RegisterSet {
        self.effects().writes
    }

    /// Its 128 bits.
    pub fn bits(&self) -> u128 {
        self.word.0
    }

    /// Decoded again on demand: the sets would triple the size of every kernel that is kept.
    pub(crate) fn effects(&self) -> Effects {
        if let Some(statement) = self.statement() {
            return statement.effects();
        }
        let (reads, writes) =
            decode(self.word.0).map_or((RegisterSet::ALL, RegisterSet::ALL), |d| (d.reads, d.writes));
        Effects { reads, writes }
    }

    pub(crate) fn refuse(&self, problem: &'static str) -> Refusal {
        Refusal::Instruction { offset: self.offset, opcode: self.opcode, problem }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Effects {
    pub reads: RegisterSet,
    pub writes: RegisterSet,
}

/// A run of instructions that the same threads of a warp execute from first to last.
///
/// A block ends after any instruction at which threads may leave, part or meet: branches, calls,
/// returns and exits, and also `BSYNC`, `WARPSYNC`, `BAR` and `YIELD`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Block {
    /// The ids of its instructions.
    pub ids: Range<usize>,
}

/// The extent of a kernel's own code, or of a function that it calls.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Routine {
    /// The mangled name.
    pub name: String,
    /// The name of the cubin's section that holds it.
    pub section: String,
    /// The ids of its instructions.
    pub ids: Range<usize>,
    /// The indices of its blocks among the kernel's.
    pub blocks: Range<usize>,
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_instruction_stays_small() {
        assert_eq!(size_of::<super::Instruction>(), 48);
    }
}
