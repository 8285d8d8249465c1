//! Times the program's unchanged launches, copies and memsets, from CUPTI's activity records.
//!
//! That changes no code, so it works on any GPU that CUPTI serves. Only [`counting`] needs the rest of the runtime.

mod calls;
mod counting;
mod delivery;
mod hooks;
mod interception;
mod listener;
mod session;
mod timer;

pub use self::session::{stand_by, start_timing, start_tools, stop_timing, stop_tools, time_process};
