//! One instruction. It keeps little, and decodes the rest on demand.

use super::access::{Access, Effects};
use super::arithmetic::{self, Arithmetic};
use super::copy::{self, BulkCopy};
use super::flops::{self, Flops};
use super::memory;
use super::text::Statement;
use crate::arch::{Arch, Decoded, Flow, Word};
use crate::types::{Family, Guard, Opcode, Operand, Refusal, Register, RegisterSet};

/// Where an instruction sends the threads in which it takes effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Control {
    /// To the next instruction, perhaps after waiting for others.
    Next,
    /// To another place in the function.
    Branch,
    /// Into a function.
    Call,
    /// Back to the caller.
    Return,
    /// Nowhere: they end.
    Exit,
}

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
    /// The index of its architecture, unless it has a text.
    arch: u8,
    text: Option<Box<Text>>,
}

/// Boxed again, so that it fits in the padding of an instruction. It is parsed on demand.
#[derive(Debug)]
struct Text(Box<str>);

impl Instruction {
    /// The bytes that an instruction takes.
    pub const SIZE: usize = Word::SIZE;

    /// The sm_90 instruction `bits` by itself, as if it stood at `offset`. Its id is 0.
    pub fn decode(bits: u128, offset: u32) -> Result<Self, Refusal> {
        Self::decode_for(90, bits, offset)
    }

    /// The same for the architecture with this number: 86 for `sm_86`.
    pub fn decode_for(architecture: u32, bits: u128, offset: u32) -> Result<Self, Refusal> {
        Self::new(Arch::of(architecture).ok_or(Refusal::Architecture(architecture))?, Word(bits), 0, offset)
    }

    /// The code `words`, as if it started at offset 0.
    pub(crate) fn decode_all(arch: &Arch, words: &[Word]) -> Result<Vec<Self>, Refusal> {
        let decode = |(id, &word)| Self::new(arch, word, id, (id * Self::SIZE) as u32);
        words.iter().enumerate().map(decode).collect()
    }

    pub(crate) fn new(arch: &Arch, word: Word, id: usize, offset: u32) -> Result<Self, Refusal> {
        let Decoded { opcode, guard, constant_bank, .. } =
            arch.decode(word.0).ok_or(Refusal::UnknownInstruction { offset, word: word.0 })?;
        let refusal = |problem| Refusal::Instruction { offset, opcode, problem };
        let flow = arch.branches.flow(word, Family::of(opcode)).map_err(refusal)?;
        let arch = arch.index();
        Ok(Self { word, flow, constant_bank, opcode, guard, id: id as u32, offset, arch, text: None })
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
        Self { word, flow, constant_bank, opcode, guard, id: id as u32, offset, arch: 0, text }
    }

    /// The text from which it was made, as it was given. `None` if it was decoded from its bits.
    pub fn text(&self) -> Option<&str> {
        self.text.as_ref().map(|text| &*text.0)
    }

    /// Calls `from_text` if it was made from text, and else `from_bits`.
    fn either<T>(&self, from_text: impl FnOnce(Statement) -> T, from_bits: impl FnOnce(&Arch) -> T) -> T {
        self.text().map_or_else(|| from_bits(self.arch()), |text| from_text(Statement::parse(text)))
    }

    /// Panics if the instruction was made from text.
    pub(crate) fn arch(&self) -> &'static Arch {
        assert!(self.text.is_none(), "it was made from text");
        Arch::at(self.arch)
    }

    /// Has added code use the sequences of [`Arch::portable`].
    pub(crate) fn make_portable(&mut self) {
        self.arch = self.arch().portable().index();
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

    /// The opcode without its modifiers, as an enum.
    pub fn family(&self) -> Family {
        Family::of(self.opcode)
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
            _ => self.either(|text| text.predicates(), |arch| arch.branches.predicates(self.word)),
        };
        self.guard.into_iter().chain(operands)
    }

    /// Where it sends the threads in which it takes effect.
    pub fn control(&self) -> Control {
        match self.flow {
            Flow::Next | Flow::Sync => Control::Next,
            // `WARPSYNC.COLLECTIVE` names where threads reconverge, and each of them runs what follows it.
            Flow::Jump if self.family() == Family::WARPSYNC => Control::Next,
            Flow::Jump | Flow::JumpIndirect => Control::Branch,
            Flow::Call | Flow::CallIndirect | Flow::CallAbsolute => Control::Call,
            Flow::Return => Control::Return,
            Flow::Exit => Control::Exit,
        }
    }

    /// Whether its [`conditions`](Self::conditions) alone tell where a thread goes next. They do not
    /// for a branch that asks about the whole warp (`BRA.DIV`, `BRA.CONV`, the vote of `@P0 BRA.U`)
    /// or that takes its target from a register (`BRX`).
    pub fn is_decided_by_conditions(&self) -> bool {
        if self.control() != Control::Branch {
            return true;
        }
        let conditions: Vec<Guard> = self.all_conditions().collect();
        // A vote changes nothing where all threads must agree anyway.
        let may_differ = conditions.iter().any(|guard| matches!(guard.predicate, Register::Predicate(..7)));
        let asks_warp = |modifier| matches!(modifier, "DIV" | "CONV") || modifier == "U" && may_differ;
        self.flow == Flow::Jump && conditions.len() <= 2 && !self.opcode.modifiers().any(asks_warp)
    }

    /// Whether a thread can get from it to the next instruction, at once or by returning from a call.
    pub fn falls_through(&self) -> bool {
        matches!(self.control(), Control::Next | Control::Call) || self.is_conditional()
    }

    /// Whether some threads may go on to the next instruction in spite of its flow.
    pub(crate) fn is_conditional(&self) -> bool {
        self.either(|text| text.is_conditional(), |arch| arch.branches.is_conditional(self.word))
    }

    /// Whether an absolute call takes its address from a register or a constant.
    pub(crate) fn calls_a_pointer(&self) -> bool {
        self.either(|text| text.calls_a_pointer(), |arch| arch.branches.calls_a_pointer(self.word))
    }

    /// Its operands, in the order printed. Registers in brackets and those behind `PR` are not listed
    /// by themselves, so [`reads`](Self::reads) and [`writes`](Self::writes) may hold more.
    pub fn operands(&self) -> Vec<Operand> {
        let from_bits = |arch: &Arch| {
            let memory = memory::operands(self.opcode, self.accesses().len()).collect();
            Some(arch.operands.list(arch.table.get().form_of(self.word.0)?, self.word, self.offset, memory))
        };
        self.either(|text| Some(text.operands()), from_bits).unwrap_or_default()
    }

    /// What it does to memory: one entry for each memory operand in the order printed, or one for a
    /// texture. A constant counts only where it is loaded (`LDC`, `ULDC`), and not as the operand of
    /// arithmetic.
    pub fn accesses(&self) -> Vec<Access> {
        let from_bits = |Arch { operands, .. }: &Arch| {
            let predicate = operands.load_predicate(self.word, self.opcode);
            memory::accesses(self.opcode, &operands.brackets(self.word, self.opcode), predicate)
        };
        self.either(|text| text.accesses(), from_bits)
    }

    /// The registers that describe it, if it is a bulk or tensor copy, reduction or prefetch.
    pub fn bulk_copy(&self) -> Option<BulkCopy> {
        let brackets =
            self.either(|text| text.brackets(), |arch| arch.operands.brackets(self.word, self.opcode));
        copy::of(self.opcode, &brackets, &self.operands())
    }

    /// The floating-point numbers that it computes or selects: two for packed arithmetic, with the lower
    /// half first, and else one. Comparisons, atomics, moves and conversions of 8 bits have none.
    pub fn arithmetic(&self) -> Vec<Arithmetic> {
        let Some(operation) = arithmetic::operation(self.opcode) else { return Vec::new() };
        let of = |select: &dyn Fn(usize, usize) -> _| {
            arithmetic::of(self.opcode, operation, self.operands(), select)
        };
        self.either(
            |text| of(&|_, operand| text.half_selects[operand]),
            |arch| of(&|source, _| arch.operands.half_select(self.word, self.opcode, source)),
        )
    }

    /// Its floating-point additions and multiplications, or those of a matrix product of 8-bit integers. Moves,
    /// conversions, comparisons, `MUFU` and atomics have none, and neither have the zeros of a sparse matrix.
    pub fn flops(&self) -> Option<Flops> {
        match self.opcode.matrix() {
            Some(_) => flops::of_product(self.opcode, &self.operands()),
            None => flops::of_arithmetic(self.arithmetic()),
        }
    }

    /// The constant bank that it names: 3 for `c[0x3][0x10]`.
    pub fn constant_bank(&self) -> Option<u8> {
        self.constant_bank
    }

    /// The offset that it names relative to itself: where a branch or call goes, or where threads
    /// reconverge.
    pub fn target(&self) -> Option<u32> {
        let from_bits = |Arch { branches, .. }: &Arch| {
            let target =
                branches.target(self.word, self.offset).filter(|_| !branches.adds_register(self.word));
            target?.try_into().ok()
        };
        self.either(|text| text.target(), from_bits)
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
        let from_bits = |arch: &Arch| {
            arch.decode(self.word.0).map(|Decoded { reads, writes, .. }| Effects { reads, writes })
        };
        self.either(|text| text.effects(), from_bits)
            .unwrap_or(Effects { reads: RegisterSet::ALL, writes: RegisterSet::ALL })
    }

    /// Whether the code may hold it twice, as a fast path needs of all instructions but its last. That rules out
    /// what ends a block, names a place, or works on an mbarrier or for a group of warps.
    pub fn can_be_doubled(&self) -> bool {
        use Family::{ARRIVES, BSSY, LEPC, RPCMOV, SYNCS, USETMAXREG, WARPGROUP};
        let is_unique =
            matches!(self.family(), ARRIVES | BSSY | LEPC | RPCMOV | SYNCS | USETMAXREG | WARPGROUP);
        self.flow == Flow::Next && !self.family().is_wgmma() && !is_unique
    }

    /// The offset of the 32 bits or more that it reads from constant bank 0, unless a register is added to that.
    pub(crate) fn offset_in_bank_zero(&self) -> Option<u32> {
        let is_indexed =
            || self.accesses().iter().flat_map(|it| it.address).any(|it| !it.registers().is_empty());
        let is_fixed = self.constant_bank == Some(0) && !is_indexed();
        is_fixed.then(|| 4 * self.word.field(self.arch().operands.constant_offset(self.word)))
    }

    /// Its register count, if it is a `setmaxnreg` with this modifier: `DEALLOC` or `TRY_ALLOC`.
    pub(crate) fn setmaxnreg(&self, modifier: &str) -> Option<u32> {
        let is_one = self.family() == Family::USETMAXREG && self.opcode.has_modifier(modifier);
        is_one.then(|| self.word.field(self.arch().operands.register_count()))
    }

    pub(crate) fn refuse(&self, problem: &'static str) -> Refusal {
        Refusal::Instruction { offset: self.offset, opcode: self.opcode, problem }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_instruction_stays_small() {
        assert_eq!(size_of::<super::Instruction>(), 48);
    }
}
