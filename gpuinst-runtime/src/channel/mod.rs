//! Channels carry records from running kernels to their tool, or to an extension that consumes them.

mod channels;
mod id_table;
mod launch_ids;
mod pipe;
mod readers;
mod ring;

pub use self::channels::Channels;
pub use self::id_table::IdEntries;
pub use self::launch_ids::{Consumer, LaunchId, RecordReader, ReplayIds, Source};
