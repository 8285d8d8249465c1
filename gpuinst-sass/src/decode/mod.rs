//! What one instruction means, from its bits or from its text.

mod access;
mod arithmetic;
mod copy;
mod flops;
mod instruction;
mod memory;
mod text;

pub(crate) use access::Effects;
pub use access::{Access, AccessKind, Address, AddressPart, Space};
pub use arithmetic::{Arithmetic, Operation, Real, Rounding};
pub use copy::{BulkCopy, CopySide};
pub use flops::{Flops, Precision};
pub use instruction::{Control, Instruction};
