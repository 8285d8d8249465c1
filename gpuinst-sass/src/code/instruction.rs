//! Instructions, and the blocks and functions that they form.

use std::ops::Range;

use crate::sm90::decode::{Decoded, decode};
use crate::sm90::flow::{self, Flow};
use crate::sm90::word::Word;
use crate::{Guard, Opcode, Refusal, RegisterSet};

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
}

impl Instruction {
    /// The bytes that an instruction takes.
    pub const SIZE: usize = 16;

    pub(crate) fn new(word: Word, id: usize, offset: u32) -> Result<Self, Refusal> {
        let Decoded { opcode, guard, constant_bank, .. } =
            decode(word.0).ok_or(Refusal::UnknownInstruction { offset, word: word.0 })?;
        let flow = flow::classify(word, opcode).map_err(|problem| Refusal::Instruction {
            offset,
            opcode,
            problem,
        })?;
        Ok(Self { word, flow, constant_bank, opcode, guard, id: id as u32, offset })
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

    /// The offset that it names relative to itself: where a branch or call goes, or where threads
    /// meet again.
    pub fn target(&self) -> Option<u32> {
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
