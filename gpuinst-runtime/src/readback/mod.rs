//! From a launch that has been made to its result: learns when it has finished, and collects its counters.

pub mod collector;
mod queue;
mod worker;

pub use self::collector::Batch;
pub use self::queue::Readback;
pub use self::worker::{Served, Worker};
