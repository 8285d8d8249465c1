//! The runtime of gpuinst: from the program's driver calls to the tools' results. `docs/architecture.md` follows a
//! launch through it. Tools use `gpuinst-core`, and nothing here is stable.
//!
//! No lock is held across a driver call that can wait for the GPU, except by the worker.

#![allow(missing_docs, reason = "only gpuinst's own crates use it")]

mod backend;
mod block;
mod block_memory;
mod bounded_map;
mod caller;
mod channel;
mod context;
mod contexts;
mod dispatch;
mod ext;
mod generation;
mod graph;
mod interface;
mod kernel;
mod launch;
mod leak;
mod lifecycle;
mod modules;
mod output;
mod own_launch;
mod progress;
mod readback;
mod reason;
mod reentry;
mod runtime;
pub mod settings;
mod start;
#[cfg(test)]
mod tests;
mod timing;
mod tool;
mod topology;

pub use self::backend::choice;
pub use self::backend::nvbit::check_device as check_nvbit_device;
pub use self::backend::nvbit::start::programs as nvbit_programs;
pub use self::backend::rewrite::{check_device as check_native_device, probes, verdict};
pub use self::ext::attach;
pub use self::output::status;
pub use self::start::start;
pub use self::timing::{stand_by, start_timing, start_tools, stop_timing, stop_tools};
