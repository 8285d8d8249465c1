//! Bytes in, bytes out: fatbins, cubins, instructions, control flow, liveness and rewriting.
//!
//! [`images`] finds the GPU code in a file, [`Cubin`] lists its kernels, [`Kernel`] decodes one with
//! its callees, and [`rewrite`] gives a cubin in which that kernel counts what it executes. Nothing
//! here needs a GPU, a driver or nvdisasm.
//!
//! ```no_run
//! use gpuinst_sass::{Cubin, ImageKind, Kernel};
//!
//! let file = std::fs::read("app")?;
//! for image in gpuinst_sass::images(&file)?.iter().filter(|image| image.kind == ImageKind::Cubin) {
//!     let bytes = image.bytes()?;
//!     let cubin = Cubin::parse(&bytes)?;
//!     for name in cubin.kernel_names() {
//!         println!("{name}: {} blocks", Kernel::decode(&cubin, name)?.blocks().len());
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod code;
mod container;
mod demangle;
mod error;
mod opcode;
pub mod probing;
mod registers;
mod rewrite;
mod shortcut;
pub mod sm90;
mod text;

pub use code::access::{Access, AccessKind, Address, AddressPart, Space};
pub use code::arithmetic::{Arithmetic, Format, Operation, Part, Real, Rounding};
pub use code::control::Control;
pub use code::copy::{BulkCopy, CopySide};
pub use code::instruction::{Block, Instruction, Routine};
pub use code::kernel::{Kernel, Outside};
pub use code::liveness::Liveness;
pub use code::operand::{Float, Operand, RegisterOperand, Sign};
pub use container::cubin::{Cubin, KernelInfo};
pub use container::fatbin::{Image, ImageKind, images};
pub use container::lines::{SourceLine, SourceLines};
pub use container::loadable::CodeFormat;
pub use container::map::CodeMap;
pub use container::stored_functions::StoredFunction;
pub use container::variables::{Constant, Variable};
pub use demangle::demangle;
pub use error::{Error, Refusal};
pub use opcode::Opcode;
pub use registers::{Guard, Register, RegisterSet};
pub use rewrite::counters::{Counters, Counting, Unit};
pub use rewrite::parameter::{Destination, Parameter};
pub use rewrite::probes::{ProbeCode, ProbeVariables};
pub use rewrite::{Changes, Rewritten, Strategy, Tally, rewrite};
pub use shortcut::{Bound, Holder, Limit, Shortcut};
