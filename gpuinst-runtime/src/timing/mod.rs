//! Times the program's unchanged launches, copies and memsets, from CUPTI's activity records.
//!
//! It changes no code and gives the GPU no work, so it needs no context, module or graph of the rest of the runtime, and
//! works on any GPU that CUPTI serves.

mod calls;
mod delivery;
mod listener;
mod session;
mod timer;

pub use self::session::{start_timing, stop_timing, time_process};
