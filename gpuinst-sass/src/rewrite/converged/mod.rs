//! The converged path: a second copy of the blocks that a profile shows to be busy, for warps that have not diverged.
//!
//! Such a warp takes exactly one edge out of each block, so most counts follow from a few others, and the counters can
//! go on edges that are rarely taken. A warp that is about to diverge or to reach a block without a copy leaves for the
//! general code, where every block has a counter. It comes back at the first copied block that it reaches converged.

mod code;
mod conservation;
mod ending;
mod estimate;
mod plan;

pub use code::assemble;
pub use conservation::Conservation;
pub use plan::{ConvergedPath, Kind};
