//! The CUDA driver, CUPTI and NVTX: bindings, safe calls, and the table that turns an intercepted call into an event.

#![allow(missing_docs, reason = "only gpuinst's own crates use it, and most names are the driver's")]

mod activity;
#[allow(unsafe_code)]
pub mod allocators;
#[allow(unsafe_code)]
mod arguments;
#[allow(unsafe_code)]
mod calls;
#[allow(unsafe_code)]
mod cupti;
mod driver;
mod event;
#[allow(unsafe_code)]
mod extents;
mod handles;
#[allow(unsafe_code)]
mod libcuda;
pub mod mappings;
mod memory;
mod names;
#[allow(unsafe_code)]
mod nodes;
#[allow(unsafe_code)]
pub mod nvml;
#[allow(unsafe_code)]
pub mod nvtx;
mod origin;
#[allow(unsafe_code)]
pub mod pytorch;
pub mod ranges;
mod sampler;
mod symbols;
#[allow(unsafe_code, dead_code, nonstandard_style, clippy::all, clippy::undocumented_unsafe_blocks)]
#[rustfmt::skip]
mod sys;
mod types;

pub use self::activity::{ActivityRecord, KernelCode, Work};
pub use self::arguments::{RawLaunch, argument_words, split_words};
pub use self::calls::{Call, CallTable, Listener, LoadedCode, Topic};
pub use self::cupti::{Activities, Cupti, PcSampling, Subscription};
pub use self::driver::{Current, Driver, HostBuffer};
pub use self::event::{
    CodeHandle, Effect, ExecChange, Instantiation, NewAllocation, Operands, Request, Sharing,
};
pub use self::handles::*;
pub use self::libcuda::{Backing, LibCuda};
pub use self::memory::{AllocationKind, Capacity, IN_GRAPH, NodeWork, Transfer};
pub use self::origin::Origin;
pub use self::sampler::{Hit, Hits, SamplePeriod, Sampler, Stall};
pub use self::types::*;
