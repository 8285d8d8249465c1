//! GPU architectures: how instructions are encoded, how long they take, and what a kernel may use.
//!
//! An [`Arch`] is a value, and only this module names a generation or sets a stall. A new generation is a folder like
//! `sm90` and an entry in `ALL`.

mod abi;
mod branches;
mod description;
pub mod layout;
mod op;
mod retime;
mod scheduler;
mod sm90;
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
    op::{Op, Threshold},
    scheduler::Scheduler,
};

static ALL: [&Arch; 1] = [&sm90::SM90];

impl Arch {
    /// Those whose machine code can be decoded and rewritten. `Instruction::decode` takes the first.
    pub fn all() -> &'static [&'static Self] {
        &ALL
    }

    /// Their names, for a message: `sm_90`.
    pub fn names() -> String {
        ALL.map(ToString::to_string).join(", ")
    }

    /// The one among them with this number: 90 for `sm_90`.
    pub fn of(number: u32) -> Option<&'static Self> {
        ALL.into_iter().find(|arch| arch.number == number)
    }
}
