//! Graph replays, with a result for each kernel node each time.

mod executables;
mod nodes;
mod steady;

pub use self::executables::{Executable, Graphs, Known, Replaying};
