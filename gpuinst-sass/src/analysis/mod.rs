//! A whole kernel, and what can be known about it without running it.

mod conventions;
mod dependence;
mod externs;
mod graph;
mod in_flight;
mod kernel;
mod limits;
mod lines;
mod liveness;
mod map;
mod pointers;
mod sections;
mod targets;
mod wgmma;

pub use dependence::Steering;
pub use graph::Block;
pub(crate) use graph::Repeats;
pub(crate) use in_flight::{InFlight, InFlightMap};
pub use kernel::{Kernel, Outside};
pub use lines::{SourceLine, SourceLines};
pub use liveness::Liveness;
pub use map::CodeMap;
pub(crate) use sections::CodeSection;
pub use sections::Routine;
