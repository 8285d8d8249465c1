//! Write tools that instrument NVIDIA GPU programs.
//!
//! A tool is a `cdylib` with one type that implements [`Tool`] and is marked with [`tool`]. It reads
//! each [`Function`], says in a [`Plan`] what to count, and gets the counts of each launch.
//!
//! ```
//! use gpuinst_core::{Family, Finished, Function, Output, Plan, Result, Tool};
//!
//! /// Counts the loads from global memory.
//! #[gpuinst_core::tool]
//! #[derive(Default)]
//! struct Loads;
//!
//! impl Tool for Loads {
//!     fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
//!         for instruction in function.instructions() {
//!             if instruction.family() == Family::LDG {
//!                 plan.count(instruction);
//!             }
//!         }
//!         Ok(())
//!     }
//!
//!     fn after_launch(&self, launch: &Finished, out: &mut Output) -> Result<()> {
//!         out.histogram("opcode", launch.counts().by(|instruction| instruction.opcode().as_str()))
//!     }
//! }
//! ```
//!
//! Run it with `gpuinst run path/to/libloads.so -- ./app`, or name it in `CUDA_INJECTION64_PATH`.

mod answers;
#[doc(hidden)]
#[allow(unsafe_code)]
pub mod entry;
#[doc(hidden)]
pub mod launcher;
mod library;
mod remote;
mod requested;
pub mod testing;

#[doc(hidden)]
pub use bytemuck;
pub use gpuinst_api::{Allocation, AllocationEvent, Change, Moment, Tensor, Tracking};
pub use gpuinst_api::{Block, Call, Function, Plan, Selection, arg};
pub use gpuinst_api::{Channel, ChannelOptions, Delivery, Record, Records, Trace, trace};
pub use gpuinst_api::{CodeEvent, CodeObject, CodeObjects, CodePlace, DriverCall, Module, UnloadCause};
pub use gpuinst_api::{Context, ContextBuffer, LaunchBuffer, LaunchSums, LaunchValue, Summable, Sums};
pub use gpuinst_api::{Counts, Finished, Launch, Reach, Running, Samples, Starting, Unfinished};
pub use gpuinst_api::{Error, Init, Result, Tool, ToolOption, TypedOption};
pub use gpuinst_api::{Finding, Findings, Output, Region, ResultsFolder, Within};
#[doc(hidden)]
pub use gpuinst_api::{NvbitProbes, ProbeLibrary};
pub use gpuinst_cuda::{AllocationKind, Backing, Origin, SamplePeriod, Stall, Transfer};
pub use gpuinst_macros::tool;
pub use gpuinst_results::print::{NvbitLines, plural};
pub use gpuinst_results::trace::{ClockRate, Timed};
pub use gpuinst_results::{Cell, Device, TableKind, Text, Time};
pub use gpuinst_sass::{Access, AccessKind, Address, AddressPart, BulkCopy, Control, CopySide, Space};
pub use gpuinst_sass::{Arithmetic, Bound, Format, Holder, Limit, Operation, Part, Real, Rounding};
pub use gpuinst_sass::{CodeFormat, KernelInfo, demangle};
pub use gpuinst_sass::{Counting, Guard, Instruction, Opcode, Register, RegisterSet, SourceLine, Unit};
pub use gpuinst_sass::{Family, Float, Flops, Matrix, Operand, Precision, RegisterOperand, Sign};

/// Declares the module `probes`, with what `gpuinst_build::probes` generated in the crate's build script:
/// a function for each probe, and a type for each record.
#[macro_export]
macro_rules! include_probes {
    () => {
        #[allow(dead_code, nonstandard_style, clippy::all, reason = "it is generated from C++")]
        mod probes {
            include!(concat!(env!("OUT_DIR"), "/probes.rs"));

            #[used]
            #[unsafe(link_section = ".init_array")]
            static __AT_LOAD: extern "C" fn() = {
                extern "C" fn register() {
                    $crate::entry::register_probes(env!("CARGO_CRATE_NAME"), &__LIBRARY);
                }
                register
            };
        }
    };
}

/// Has the manual's example compiled with the other doctests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/tools.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
