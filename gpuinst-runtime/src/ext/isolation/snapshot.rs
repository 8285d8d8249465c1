//! Copies, on the GPU, of all the memory that a launch can change.

use anyhow::{Context as _, Result};
use gpuinst_cuda::{self as cuda, Driver, Stream};
use gpuinst_results::print::Grouped;

use super::exclusive::Exclusive;

/// Where copies start, so that they take the driver's fastest path.
const ALIGNMENT: u64 = 256;

/// A stretch of the program's memory, and where its copy is.
#[derive(Clone, Copy)]
pub struct Part {
    pub original: u64,
    pub copy: u64,
    pub bytes: u64,
}

/// By rising address.
pub struct Snapshot(pub Vec<Part>);

pub fn no_room(bytes: u64) -> String {
    format!("the GPU has no room for a copy of the {} bytes that it can change", Grouped(bytes))
}

impl Snapshot {
    /// Copies the stretches with these addresses and lengths.
    pub fn new(exclusive: &Exclusive, stretches: impl IntoIterator<Item = (u64, u64)>) -> Result<Self> {
        let (mut parts, mut total) = (Vec::new(), 0);
        for (original, bytes) in stretches {
            parts.push(Part { original, copy: total, bytes });
            total += bytes.next_multiple_of(ALIGNMENT);
        }
        let start = exclusive.scratch(total).ok().with_context(|| no_room(total))?;
        parts.iter_mut().for_each(|part| part.copy += start);
        let snapshot = Self(parts);
        snapshot.take(exclusive.driver, exclusive.own_stream)?;
        exclusive.wait()?;
        Ok(snapshot)
    }

    pub fn take(&self, driver: &dyn Driver, stream: Stream) -> Result<()> {
        self.0.iter().try_for_each(|&Part { original, copy, bytes }| {
            let copied = driver.copy(copy, original, bytes as usize, stream);
            copied.with_context(|| format!("the memory at {original:#x} cannot be saved"))
        })
    }

    pub fn restore(&self, driver: &dyn Driver, stream: Stream) -> cuda::Result<()> {
        self.0.iter().try_for_each(|part| driver.copy(part.original, part.copy, part.bytes as usize, stream))
    }
}
