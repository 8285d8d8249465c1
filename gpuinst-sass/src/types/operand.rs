//! The operands of an instruction.

use super::float::Float;
use super::registers::Register;

/// One operand, as nvdisasm prints it. Suffixes that pick part of a register, such as `.H0_H0` and
/// `.B1`, are left out: [`Instruction::arithmetic`](crate::Instruction::arithmetic) applies the former.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operand {
    /// A general or uniform register, or several in a row. A descriptor that stands alone, as in
    /// `gdesc[UR4]`, is one of these too.
    Register(RegisterOperand),
    /// A predicate or a uniform predicate.
    Predicate(RegisterOperand),
    /// An integer. The same 32 bits are printed with a sign for some opcodes and without for others.
    Integer(i64),
    /// A floating-point number. An immediate that holds two halves gives two of these.
    Float(Float),
    /// A constant that arithmetic takes straight from its bank: `-c[0x0][0x210]`.
    #[non_exhaustive]
    Constant {
        /// The first number.
        bank: u8,
        /// The second, in bytes.
        offset: u16,
        /// What is done to the value first.
        sign: Sign,
    },
    /// The index of an entry of [`Instruction::accesses`](crate::Instruction::accesses).
    Memory(usize),
    /// The offset that [`Instruction::target`](crate::Instruction::target) gives.
    Target(u32),
    /// A special register by name: `SR_TID.X`.
    Special(String),
    /// A barrier at which the threads of a warp reconverge: 1 for `B1`.
    Barrier(u8),
    /// Anything else: `PR`, a scoreboard, a texture's shape, a label, a constant behind a handle.
    Other,
}

/// The registers or the predicate that an operand names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RegisterOperand {
    /// The one that is printed.
    pub first: Register,
    /// How many in a row it stands for. 0 for `RZ`, `URZ`, `PT` and `UPT`.
    pub count: u8,
    /// Whether the instruction may read them, or may leave them as they were.
    pub is_read: bool,
    /// Whether the instruction may write them.
    pub is_written: bool,
    /// What is done to the value first.
    pub sign: Sign,
}

impl RegisterOperand {
    /// `count` registers from `first` on that are only read. The run is cut at the end of the register file.
    pub(crate) fn new(first: Register, count: u8) -> Self {
        let left = first.file_size().saturating_sub(first.number());
        Self { first, count: count.min(left), is_read: true, is_written: false, sign: Sign::default() }
    }

    /// Each of them, rising.
    pub fn registers(&self) -> impl Iterator<Item = Register> + use<> {
        let first = self.first;
        let step = move |step| if first.is_predicate() { 0 } else { step };
        (0..self.count).map(move |n| first.with_number(first.number().saturating_add(step(n))))
    }
}

impl From<Register> for Operand {
    /// One register that is read as it is.
    fn from(register: Register) -> Self {
        RegisterOperand::new(register, 1).into()
    }
}

impl From<RegisterOperand> for Operand {
    fn from(operand: RegisterOperand) -> Self {
        if operand.first.is_predicate() { Self::Predicate(operand) } else { Self::Register(operand) }
    }
}

/// What is done to the value of an operand before it is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sign {
    /// `-R0`. This comes after `absolute`.
    pub negated: bool,
    /// `|R0|`.
    pub absolute: bool,
    /// `~R0` or `!P0`.
    pub inverted: bool,
}

/// The suffix that picks the halves of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HalfSelect {
    /// Each half of the result takes the same half, and a single result the lower.
    Plain,
    /// `.H0_H0`
    Lower,
    /// `.H1_H1` or `.H1`
    Upper,
    /// `.F32`
    Single,
    /// `.LO_HI`, of two floats.
    Swapped,
    /// `.H0_NH1`
    NegatedUpper,
}

/// A memory operand as it is printed: `[R2.X4+UR4+0x10]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bracket {
    /// `None` for `RZ`.
    pub base: Option<u8>,
    /// Whether `base` is marked `.U32`: a single register, even in an address of 64 bits.
    pub is_narrow: bool,
    pub scale: u8,
    /// `None` for `URZ`.
    pub uniform: Option<u8>,
    pub offset: i32,
}

impl Bracket {
    pub const ZERO: Self = Self { base: None, is_narrow: false, scale: 1, uniform: None, offset: 0 };
}
