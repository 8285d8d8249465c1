//! The table in which graph nodes look up their launch ids. A replay writes that, where setting a node takes microseconds.

use std::ops::Range;

use gpuinst_api::wire::ID_TABLE_ENTRIES;
use parking_lot::Mutex;

use crate::context::FreeList;

/// It says which entries are free. Each of the tool's pipes has the entries themselves.
pub struct IdTable(Mutex<FreeList>);

/// An entry for each kernel node of one executable graph.
pub struct IdEntries {
    range: Range<u64>,
    table: &'static IdTable,
}

impl Default for IdTable {
    fn default() -> Self {
        let mut free = FreeList::default();
        free.add_segment(0..ID_TABLE_ENTRIES.into());
        Self(free.into())
    }
}

impl IdTable {
    /// `None` if it has no room.
    pub fn take(&'static self, nodes: usize) -> Option<IdEntries> {
        Some(IdEntries { range: self.0.lock().take(nodes as u64, 1)?, table: self })
    }

    /// The tool has ended, and takes no more entries.
    pub fn end(&self) {
        *self.0.lock() = FreeList::default();
    }
}

impl IdEntries {
    pub fn first(&self) -> u32 {
        self.range.start as u32
    }

    pub fn count(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }
}

impl Drop for IdEntries {
    fn drop(&mut self) {
        self.table.0.lock().give(self.range.clone());
    }
}
