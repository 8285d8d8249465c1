//! The fields that all 128-bit instruction words share.
//!
//! | Bits | Meaning |
//! | --- | --- |
//! | 0-11 | opcode and operand form |
//! | 12-15 | guard predicate (7 is true) and its negation |
//! | 105-109 | cycles to stall, and a bit that is clear if the warp may yield |
//! | 110-115 | the scoreboards released when the result is written and the operands are read |
//! | 116-121 | the scoreboards to wait for |
//! | 122-125 | which operands the next instruction takes from the reuse cache |

use crate::types::{Guard, Refusal, Register};

pub const SCOREBOARDS: u8 = 6;
pub const ALL_SCOREBOARDS: u8 = (1 << SCOREBOARDS) - 1;
pub const MAX_STALL: u8 = 15;
const NO_SCOREBOARD: u64 = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Word(pub u128);

/// The position and the width of some bits of a word.
#[derive(Clone, Copy)]
pub struct Field(pub u32, pub u32);

impl Word {
    pub const SIZE: usize = 16;
    pub const IMMEDIATE: Field = Field(32, 32);

    /// An unguarded instruction that stalls for one cycle and uses no scoreboard.
    pub(super) fn new(low: u64, high: u64) -> Self {
        Self(u128::from(high) << 64 | u128::from(low)).put(12, 4, 7).unscheduled()
    }

    /// The word with a stall of one cycle, and with no scoreboard to signal or to wait for.
    pub(super) fn unscheduled(self) -> Self {
        self.put(110, 3, NO_SCOREBOARD).put(113, 3, NO_SCOREBOARD).put(116, 6, 0).stall(1)
    }

    /// The whole words in `code`.
    pub fn all(code: &[u8]) -> impl ExactSizeIterator<Item = Self> {
        code.as_chunks().0.iter().map(|bytes| Self(u128::from_le_bytes(*bytes)))
    }

    pub(super) fn get(self, at: u32, width: u32) -> u64 {
        (self.0 >> at) as u64 & (u64::MAX >> (64 - width))
    }

    pub(super) fn get_signed(self, at: u32, width: u32) -> i64 {
        (self.get(at, width) << (64 - width)) as i64 >> (64 - width)
    }

    pub(super) fn put(self, at: u32, width: u32, value: u64) -> Self {
        let mask = (1_u128 << width) - 1;
        Self(self.0 & !(mask << at) | (u128::from(value) & mask) << at)
    }

    pub fn field(self, Field(at, width): Field) -> u32 {
        self.get(at, width) as u32
    }

    pub fn with_field(self, Field(at, width): Field, value: u32) -> Self {
        self.put(at, width, value.into())
    }

    /// As `put`, for a signed value that may not fit.
    pub(super) fn put_signed(
        self,
        at: u32,
        width: u32,
        value: i64,
        field: &'static str,
    ) -> Result<Self, Refusal> {
        let word = self.put(at, width, value as u64);
        if word.get_signed(at, width) == value { Ok(word) } else { Err(Refusal::Overflow { field, value }) }
    }

    pub(super) fn form(self) -> u16 {
        self.get(0, 12) as u16
    }

    pub fn guarded(self, Guard { predicate, negated }: Guard) -> Self {
        self.put(12, 3, predicate.number().into()).put(15, 1, negated.into())
    }

    /// The predicate at `position` with the negation above it, unless it always holds.
    pub(super) fn condition(self, position: u32, file: fn(u8) -> Register) -> Option<Guard> {
        let field = self.get(position, 4) as u8;
        (field != 7).then_some(Guard { predicate: file(field & 7), negated: field > 7 })
    }

    /// Its guard, taken as a thread's predicate.
    pub fn guard(self) -> Option<Guard> {
        self.condition(12, Register::Predicate)
    }

    pub fn stall_cycles(self) -> u8 {
        self.get(105, 4) as u8
    }

    /// Whether the warp waits here until the instruction has its results. Newer versions of ptxas rely on that in
    /// place of scoreboards when they do not optimise, so no counted stall may replace it.
    pub fn is_blocking(self) -> bool {
        self.get(105, 5) == 0
    }

    /// Stalls of 12 cycles and more are only valid where the scheduler may leave the warp.
    pub(super) fn stall(self, cycles: u8) -> Self {
        self.put(105, 4, cycles.into()).put(109, 1, (cycles < 12).into())
    }

    pub fn write_scoreboard(self) -> Option<u8> {
        self.scoreboard(110)
    }

    pub fn read_scoreboard(self) -> Option<u8> {
        self.scoreboard(113)
    }

    /// The scoreboards that it signals.
    pub fn scoreboards(self) -> impl Iterator<Item = u8> {
        self.write_scoreboard().into_iter().chain(self.read_scoreboard())
    }

    fn scoreboard(self, at: u32) -> Option<u8> {
        Some(self.get(at, 3) as u8).filter(|&number| number < SCOREBOARDS)
    }

    /// Holds `scoreboard` until the result is written, or else until the operands are read.
    pub(super) fn signal(self, scoreboard: u8, has_result: bool) -> Self {
        self.put(if has_result { 110 } else { 113 }, 3, scoreboard.into())
    }

    pub fn wait_mask(self) -> u8 {
        self.get(116, 6) as u8
    }

    pub fn wait(self, mask: u8) -> Self {
        self.put(116, 6, (self.wait_mask() | mask).into())
    }

    /// The word with other scoreboards to signal, and with `waits` in place of its own.
    pub fn with_scoreboards(self, other: impl Fn(u8) -> u8, waits: u8) -> Self {
        let change =
            |word: Self, at| word.scoreboard(at).map_or(word, |own| word.put(at, 3, other(own).into()));
        change(change(self, 110), 113).put(116, 6, waits.into())
    }

    pub fn without_reuse(self) -> Self {
        self.put(122, 4, 0)
    }
}
