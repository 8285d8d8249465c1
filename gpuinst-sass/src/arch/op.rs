//! The instructions that the rewriter adds. Each architecture encodes them in its own way.

use crate::types::{Format, Guard, Limit, Part, Register};

/// The numbers of a general register, a uniform register and a predicate. A pair is named by its even half.
type R = u8;
type U = u8;
type P = u8;

/// 32 bits that are the same in all threads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    InBank(u8, u16),
    Uniform(U),
}

/// What a register is compared with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Threshold {
    pub value: Value,
    pub is_upper: bool,
    pub is_signed: bool,
    /// For the upper halves of two numbers, what the comparison of the lower ones has given.
    pub lower_half: Option<P>,
}

/// The destination comes first, as in SASS. A `bool` at the end of a load or store says that it moves a pair.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Nop,
    Wait, // A `NOP` whose purpose is to wait for scoreboards.
    Branch,
    BranchIfAll, // Taken by all active threads if its guard holds in all of them, and else by none.
    BranchIfAny, // The same, if its guard holds in any of them.
    BranchIfConverged, // Taken if all the threads of the warp that have not exited are active.
    BranchIfUniform(Guard), // Taken if a uniform predicate holds.
    Call,
    ReturnAddress(R), // The address of its target.
    OwnAddress(R),
    Return(R, u32), // To the address in a pair, plus bytes.
    ClearBarrier(u8),
    StartBarrier(u8), // `BSSY`
    AwaitBarrier(u8), // `BSYNC`
    Exit,
    Elect(P), // True in one of the active threads.

    AtomicAdd(U, R, usize, R), // The 64 bits at `uniform pair + register + bytes` += pair
    StoreLocal(Register, i32, R, bool), // At an offset from a stack pointer, which may be uniform.
    LoadLocal(R, Register, i32, bool), // The same.
    LoadConstant(R, u8, u16, bool), // From a bank and an offset.
    LoadUniform(U, u8, u16, bool), // The same.
    LoadIndexed(R, R, u16),    // From bank 0, at a register plus an offset.
    ClusterSize(R),
    LowerLanes(R), // The mask of the lanes below this one.
    SmId(U),
    BlockX(U),

    Set(R, u32),
    Move(R, R),
    FromUniform(R, U),
    FromPredicate(R, P),                  // 1 or 0.
    PackPredicates(R, u8),                // Those in a mask.
    Add(R, R, u32),                       // a = b + c
    AddUniform(R, U),                     // a += b
    MultiplyAdd(R, R, u32, R),            // a = b * c + d
    WideMultiplyAdd(R, R, u32, bool),     // The pair a += b * c, signed or not.
    And(P, R, R, u32),                    // b = c & d, and a = b != 0
    AndUniform(R, U),                     // a &= b
    OrUniform(P, R, R, U),                // b = c | d, and a = b != 0
    ShiftRight(R, R),                     // a >>= b % 32
    Byte(R, R, u32),                      // a = byte c of b
    CountBits(R),                         // In place.
    AtLeast(P, R, u32),                   // a = b >= c, unsigned
    Equal(P, R, u32, Option<Guard>),      // a = b == c && d
    EitherNonzero(P, R, R),               // a = (b | c) != 0
    NonzeroOrFalse(P, U),                 // a = b != 0 || !a
    AnyFalse(P),                          // a = a is false in any active thread
    Within(P, P, R, Format, Part, Limit), // a = b && the number in c is within the limit
    AnyBits(P, Guard, R, u32),            // a = b || c & d != 0
    Beyond(P, Guard, R, Threshold),       // a = b || c is beyond the threshold

    USet(U, u32),
    ToUniform(U, R),
    UAdd(U, u32),
    UMultiply(U, u32),
    UMultiplyAdd(U, U, u32, bool), // a += b * c, in one register or in a pair.
    UIndex(U, U, U),               // The pair a += b * c
    UAnd(U, U),
    UXor(U, U),
    UShiftRight(U, u32),
    UCountBits(U),
    UNonzero(P, U), // Sets a uniform predicate.
    UPackPredicates(U, u8),
    UUnpackPredicates(U, u8),
    Ballot(U, Guard), // The active lanes in which a predicate holds.
}
