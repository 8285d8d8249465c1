//! Reads the code of NVIDIA GPUs: fatbins, cubins, instructions and control flow.
//!
//! [`images`] finds the GPU code in a file, [`Cubin`] lists its kernels, and [`Kernel`] decodes one with
//! its callees. Nothing here needs a GPU, a driver or nvdisasm. The rewriter is in this crate too, but like
//! all that these pages do not show, it serves only gpuinst's own crates and changes with them.
//!
//! Each module uses only those before it: `types`, `container`, `arch`, `decode`, `analysis`, `rewrite`.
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

mod analysis;
mod arch;
mod container;
mod decode;
mod demangle;
mod rewrite;
mod types;

pub use analysis::{Block, Kernel, Routine, SourceLine, SourceLines, Steering};
pub use container::fatbin::{Image, ImageKind, images};
pub use container::loadable::CodeFormat;
pub use container::{Cubin, KernelInfo};
pub use decode::{Access, AccessKind, Address, AddressPart, BulkCopy, Control, CopySide, Instruction, Space};
pub use decode::{Arithmetic, Flops, Operation, Precision, Real, Rounding};
pub use demangle::demangle;
pub use rewrite::counters::{Counting, Unit};
pub use rewrite::probing::{Bound, Holder};
pub use types::{Error, Family, Guard, Matrix, Opcode, Refusal, Register, RegisterSet};
pub use types::{Float, Format, Limit, Operand, Part, RegisterOperand, Sign};
// These serve only gpuinst's own crates.
#[doc(hidden)]
pub use {
    analysis::{CodeMap, Liveness, Outside},
    arch::{Arch, Decoded, layout},
    container::stored_functions::StoredFunction,
    container::variables::{Constant, Variable},
    rewrite::counters::Counters,
    rewrite::parameter::{Destination, MAILBOX, Parameter},
    rewrite::probes::{ProbeCode, ProbeVariables},
    rewrite::probing::{self, FastPathRun},
    rewrite::profile::Profile,
    rewrite::readout::Readout,
    rewrite::{Changes, Rewritten, Statistics, rewrite, scratch::Strategy},
};
