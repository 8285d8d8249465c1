//! Guard bands: bytes after an allocation that nothing may touch.
//!
//! The program gets the address that the driver gave, so alignment and the handles of other processes are as
//! they would have been. The band after one allocation is also the band before the next.

use super::{Changing, Runtime};
use crate::cuda::Current;
use crate::cuda::memory::MemoryDriver;
use crate::runtime::context::ContextState;
use crate::{Allocation, AllocationKind, Change};

const PATTERN: u8 = 0xa5;
/// So much of the start of a band holds it.
const PATTERN_BYTES: u64 = 4096;
/// Each costs a copy, so after a batch of launches only so many bands have their turn.
const BANDS_IN_TURN: usize = 16;
/// The driver is asked what is left before an allocation of this size, and rounds to twice as much.
const LARGE_BYTES: u64 = 1 << 20;
/// No allocation is this large, and adding to its size could overflow.
const IMPOSSIBLE_BYTES: u64 = 1 << 62;

fn pattern(allocation: &Allocation) -> Vec<u8> {
    vec![PATTERN; allocation.padding.min(PATTERN_BYTES) as usize]
}

impl Runtime {
    /// The bytes to add to an allocation. Where memory is short it gets none, and the quarantine is emptied.
    pub fn guard_for(&self, memory: &dyn MemoryDriver, kind: AllocationKind, bytes: u64) -> u64 {
        let Some(tracking) = self.tracking().filter(|_| (1..IMPOSSIBLE_BYTES).contains(&bytes)) else {
            return 0;
        };
        let guard = if self.host.is_off() { 0 } else { tracking.guard_bytes };
        let takes_more = tracking.guard_bytes + tracking.quarantine_bytes > 0;
        let is_short = takes_more
            && matches!(kind, AllocationKind::Plain | AllocationKind::Pitched)
            && bytes >= LARGE_BYTES
            && memory.free_bytes().is_some_and(|free| free < bytes + guard + 4 * LARGE_BYTES);
        if !is_short {
            return guard;
        }
        if !self.captures.any() {
            self.release_beyond(memory, 0);
        }
        0
    }

    /// Whether the band of a new allocation now holds the pattern. Memory of other kinds would have to be moved or
    /// waited for.
    pub(super) fn fill_band(&self, context: &ContextState, allocation: &Allocation) -> bool {
        allocation.padding > 0
            && matches!(allocation.kind, AllocationKind::Plain | AllocationKind::Pitched)
            && context.equipment().is_ok_and(|equipment| {
                self.driver.write(allocation.range().end, &pattern(allocation), equipment.stream).is_ok()
            })
    }

    /// Some launches of `context` have finished.
    pub(in crate::runtime) fn check_bands_in_turn(&self, context: &ContextState) {
        self.check_bands(context, BANDS_IN_TURN);
    }

    /// Checks up to `most` of the bands in `context`, going on from where the last check ended.
    pub(in crate::runtime) fn check_bands(&self, context: &ContextState, most: usize) {
        if self.tracking().is_none_or(|tracking| tracking.guard_bytes == 0) {
            return;
        }
        let table = self.allocations.table.lock();
        let all = table.live.range(table.next_band..).chain(table.live.range(..table.next_band));
        let its =
            all.filter(|(_, entry)| entry.is_watched && entry.allocation.context_id == Some(context.id));
        let addresses: Vec<u64> = its.take(most).map(|entry| *entry.0).collect();
        drop(table);
        for address in addresses {
            let changing = self.changing();
            changing.table().next_band = address + 1;
            self.check_band(&changing, address, false);
        }
    }

    /// Tells the tool if the band of the allocation at `address` has been written to. It is told once.
    pub(super) fn check_band(&self, changing: &Changing, address: u64, is_last: bool) {
        let entry = changing.table().live.get(&address).filter(|entry| entry.is_watched).cloned();
        let Some(allocation) = entry.map(|entry| entry.allocation) else { return };
        let Some(context) = self.open_contexts().into_iter().find(|it| Some(it.id) == allocation.context_id)
        else {
            return;
        };
        let (Ok(equipment), Ok(_current)) = (context.equipment(), Current::new(self.driver, context.handle))
        else {
            return;
        };
        let mut band = pattern(&allocation);
        let is_read = self.driver.read(allocation.range().end, &mut band, equipment.stream).is_ok();
        let first = band.iter().position(|&byte| byte != PATTERN).filter(|_| is_read);
        if is_last || first.is_some() {
            changing.table().live.entry(address).and_modify(|entry| entry.is_watched = false);
        }
        if let Some(offset) = first {
            // A probe may have seen the write, and its record comes first.
            self.after_synchronizing();
            changing.tell_one(context.id, &allocation, Change::Overwritten(offset as u64), None);
        }
    }
}
