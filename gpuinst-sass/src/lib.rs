//! Reads the code of NVIDIA GPUs: fatbins, cubins, instructions and control flow.
//!
//! [`images`] finds the GPU code in a file, [`Cubin`] lists its kernels, and [`Kernel`] decodes one with
//! its callees. Nothing here needs a GPU, a driver or nvdisasm. The rewriter is in this crate too, but like
//! all that these pages do not show, it serves only gpuinst's own crates and changes with them.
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
#[doc(hidden)]
pub mod probing;
mod registers;
mod rewrite;
mod shortcut;
#[doc(hidden)]
pub mod sm90;
mod text;

pub use code::access::{Access, AccessKind, Address, AddressPart, Space};
pub use code::arithmetic::{Arithmetic, Format, Operation, Part, Real, Rounding};
pub use code::control::Control;
pub use code::copy::{BulkCopy, CopySide};
pub use code::instruction::{Block, Instruction, Routine};
pub use code::kernel::Kernel;
#[doc(hidden)]
pub use code::kernel::Outside;
#[doc(hidden)]
pub use code::liveness::Liveness;
pub use code::operand::{Float, Operand, RegisterOperand, Sign};
pub use container::cubin::{Cubin, KernelInfo};
pub use container::fatbin::{Image, ImageKind, images};
pub use container::lines::{SourceLine, SourceLines};
pub use container::loadable::CodeFormat;
#[doc(hidden)]
pub use container::map::CodeMap;
#[doc(hidden)]
pub use container::stored_functions::StoredFunction;
#[doc(hidden)]
pub use container::variables::{Constant, Variable};
pub use demangle::demangle;
pub use error::{Error, Refusal};
pub use opcode::Opcode;
pub use registers::{Guard, Register, RegisterSet};
#[doc(hidden)]
pub use rewrite::counters::Counters;
pub use rewrite::counters::{Counting, Unit};
#[doc(hidden)]
pub use rewrite::parameter::{Destination, Parameter};
#[doc(hidden)]
pub use rewrite::probes::{ProbeCode, ProbeVariables};
#[doc(hidden)]
pub use rewrite::{Changes, Rewritten, Strategy, Tally, rewrite};
#[doc(hidden)]
pub use shortcut::Shortcut;
pub use shortcut::{Bound, Holder, Limit};
