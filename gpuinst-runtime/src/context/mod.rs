//! What the runtime keeps in a context: its memory for counters, its streams' progress, and when its GPU is idle.

mod barrier;
mod captures;
mod events;
mod footprint;
mod green;
mod idle;
mod pool;
mod process;
mod state;
mod streams;

pub use self::barrier::{Closed, Inside, Pause, Transfer};
pub use self::footprint::Footprint;
pub use self::pool::{FreeList, Lease, SLOT_BYTES, Size, Term};
#[cfg(test)]
pub use self::pool::{POOL_BYTES, SEGMENT_BYTES};
pub use self::process::Process;
pub use self::state::{ContextState, Resources, STAGING_CELLS};
pub use self::streams::Streams;
