//! GPU architectures: how instructions are encoded, how long they take, and what a kernel may use.
//!
//! An [`Arch`] is a value, and only this module names a generation or sets a stall. A new one is a generated
//! table, an entry in `facts.rs`, and its place in `ALL`.

mod abi;
mod branches;
mod description;
mod encoding;
mod facts;
pub mod layout;
mod op;
mod operands;
mod retime;
mod scheduler;
mod sequences;
mod table;
mod timing;
mod word;

pub(crate) use abi::{BARRIERS, FIRST_ARGUMENT, PREDICATES, PT, RESERVED_REGISTERS, RETURN_ADDRESS, RZ};
pub(crate) use abi::{STACK_POINTER, SYSTEM_CALL_REGISTERS, UNALLOCATED_UNIFORM_REGISTERS};
pub use description::Arch;
pub use table::Decoded;
pub(crate) use word::{ALL_SCOREBOARDS, SCOREBOARDS, Word};
pub(crate) use {
    branches::Flow,
    op::{Op, Threshold, Value},
    scheduler::Scheduler,
};

static ALL: [Arch; 9] = {
    use facts::*;
    [SM75, SM80, SM86, SM89, SM90, SM100, SM103, SM120, SM121]
};
static PORTABLE: Arch = facts::SM90_PORTABLE;

impl Arch {
    /// Those whose machine code can be decoded and rewritten.
    pub fn all() -> &'static [Self] {
        &ALL
    }

    /// Their names, for a message: `sm_75, sm_80` and so on.
    pub fn names() -> String {
        ALL.each_ref().map(ToString::to_string).join(", ")
    }

    /// The one among them with this number: 90 for `sm_90`.
    pub fn of(number: u32) -> Option<&'static Self> {
        ALL.iter().find(|arch| arch.number == number)
    }

    /// For sm_90, the same with the sequences that the other architectures need. They are legal there, so that tests
    /// can run them.
    pub fn portable(&'static self) -> &'static Self {
        if self.number == PORTABLE.number { &PORTABLE } else { self }
    }

    /// What an instruction keeps in place of a reference.
    pub(crate) fn index(&self) -> u8 {
        ALL.iter().position(|arch| std::ptr::eq(arch, self)).unwrap_or(ALL.len()) as u8
    }

    pub(crate) fn at(index: u8) -> &'static Self {
        ALL.get(usize::from(index)).unwrap_or(&PORTABLE)
    }
}
