//! Exclusive launches: gives a launch the GPU to itself, finds the memory that it can reach, and saves that. Dumps and
//! passes build on it.

pub mod exclusive;
mod heap;
pub mod memory;
pub mod own_kernels;
mod scope;
mod scratch;
mod sharing;
pub mod snapshot;
pub mod undo;

pub use self::exclusive::Isolation;
