//! How long instructions take: the figures that an architecture gives, and the rules that apply them.

use super::word::Word;
use crate::types::Family::{self, *};
use crate::types::{Opcode, Register};

/// The latencies of one architecture, in cycles.
pub(crate) struct Timing {
    /// The opcodes that read their registers as they issue, and write them within `program` cycles.
    pub fixed: &'static [&'static [Family]],
    pub program: u8,
    /// Those that go through a queue, and so can signal any scoreboard that they are given.
    pub queued: &'static [&'static [Family]],
    /// The `mma`s. Unless they are queued too, they are done with their registers within `matrix` cycles.
    pub matrices: &'static [Family],
    pub matrix: u8,
    /// Until a wait can see a scoreboard that was just taken.
    pub scoreboard: u8,
    /// From the end of a probe until all its results have arrived.
    pub probe: u8,

    /// From a write of a general register to a read: after most instructions, a wide product and `LEPC`.
    pub general: u8,
    pub wide: u8,
    pub code_address: u8,
    /// From a write of a predicate to a read, and between two `FSETP`s.
    pub predicate: u8,
    pub chained_compare: u8,
    /// From a write of a uniform register to uniform arithmetic, to any other use, and after `R2UR`.
    pub uniform: u8,
    pub uniform_to_any: u8,
    pub to_uniform: u8,
    /// Between two writes of a register in one pipe, and from a read to a write that bypasses that pipe.
    pub overwrite: u8,
    /// The least stall of a branch, and of `BSSY`.
    pub branch: u8,
    pub barrier: u8,
}

/// Added instructions with the same latencies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pipe {
    Alu,
    FloatCompare,
    Wide,
    CodeAddress,
    Uniform,
    /// These write sooner than other uniform instructions, and so can overtake them.
    UniformMove,
    ToUniform,
    Elect,
    Queued,
    Other,
    /// Whatever follows the added code.
    Unknown,
}

impl Timing {
    pub fn is_queued(&self, family: Family) -> bool {
        self.queued.iter().any(|list| list.contains(&family))
    }

    /// Whether the instruction is done with its registers after a fixed latency. Any other may read and write them
    /// much later, with or without a scoreboard.
    pub fn has_fixed_latency(&self, word: Word, family: Family) -> bool {
        let is_fixed =
            self.fixed.iter().any(|list| list.contains(&family)) || word.is_blocking() && !family.is_wgmma();
        is_fixed && word.scoreboards().next().is_none()
    }

    /// The cycles until added code can use the results of such an instruction of the program.
    pub fn of_program(&self, family: Family) -> u8 {
        if matches!(family, FADD | FFMA | FMUL) { self.general } else { self.program }
    }

    /// The pipe of an added instruction, and its least stall.
    pub(super) fn classify(&self, opcode: Opcode, is_wait: bool) -> (Pipe, u8) {
        match Family::of(opcode) {
            family if self.is_queued(family) => (Pipe::Queued, self.scoreboard),
            NOP if is_wait => (Pipe::Other, self.scoreboard),
            BRA | BSYNC | CALL | EXIT | RET => (Pipe::Other, self.branch),
            BSSY => (Pipe::Other, self.barrier),
            IADD3 | ISETP | LOP3 | MOV | P2R | PRMT | SEL | SHF | VOTE => (Pipe::Alu, 1),
            FSETP => (Pipe::FloatCompare, 1),
            IMAD if opcode.has_modifier("WIDE") || opcode.has_modifier("HI") => (Pipe::Wide, 1),
            LEPC => (Pipe::CodeAddress, 1),
            UIADD3 | UIMAD | UISETP | ULOP3 | UP2UR | UPOPC | UR2UP | USHF => (Pipe::Uniform, 1),
            ULDC | UMOV | VOTEU => (Pipe::UniformMove, 1),
            R2UR => (Pipe::ToUniform, 1),
            ELECT => (Pipe::Elect, 1),
            _ => (Pipe::Other, 1),
        }
    }

    /// From an instruction that writes `register` to one that reads it, or only overwrites it.
    pub(super) fn after_write(&self, first: Pipe, second: Pipe, register: Register, is_read: bool) -> u8 {
        match (register, first, second) {
            (Register::General(_), Pipe::Alu, Pipe::Alu) if !is_read => self.overwrite,
            (Register::General(_), Pipe::Wide, _) => self.wide,
            (Register::General(_), Pipe::CodeAddress, _) => self.code_address,
            (Register::General(_), ..) => self.general,
            (Register::Uniform(_), Pipe::ToUniform, _) => self.to_uniform,
            (Register::Uniform(_), _, Pipe::Uniform) | (_, Pipe::UniformMove, Pipe::UniformMove) => {
                self.uniform
            }
            (Register::Uniform(_), ..) => self.uniform_to_any,
            (_, Pipe::FloatCompare, Pipe::FloatCompare) => self.chained_compare,
            _ => self.predicate,
        }
    }

    /// From an instruction that reads a register to one that overwrites it.
    pub(super) fn after_read(&self, first: Pipe, second: Pipe) -> u8 {
        match (first, second) {
            (Pipe::Uniform, Pipe::UniformMove | Pipe::Unknown) => self.uniform,
            (_, Pipe::Queued | Pipe::Elect | Pipe::Unknown) => self.overwrite,
            _ => 0,
        }
    }
}
