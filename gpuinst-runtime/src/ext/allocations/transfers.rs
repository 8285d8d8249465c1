//! Tells the tools of copies and memsets, and finds the calls that only a guard band or the quarantine lets succeed.

use gpuinst_api::Allocation;
use gpuinst_cuda::{AllocationKind, Call, Operands, Stream, Transfer};
use gpuinst_sass::AccessKind;

use super::table::Table;
use super::tracker::Allocations;

impl Table {
    /// The driver fails a call that starts in an allocation and leaves it, or that starts in none.
    fn hides_failure(&self, transfer: &Transfer) -> bool {
        let &Transfer { address, bytes, is_device, .. } = transfer;
        let holds = |it: &&Allocation| (it.address..it.range().end + it.padding).contains(&address);
        // Where the call allows it, the driver takes such an address for one of pageable memory.
        let is_refused = |it: &Allocation| {
            is_device || !matches!(it.kind, AllocationKind::Managed | AllocationKind::Pinned)
        };
        match self.live.range(..=address).next_back().map(|(_, entry)| &entry.allocation).filter(holds) {
            Some(live) if live.padding == 0 || live.kind == AllocationKind::Variable => false,
            Some(live) if address < live.range().end => bytes > live.range().end - address,
            Some(live) => is_refused(live),
            None => self.quarantine.iter().find(holds).is_some_and(is_refused),
        }
    }
}

impl Allocations {
    /// At the start of a call. True if it has been made to fail.
    pub(super) fn check_operands(&self, call: &Call) -> bool {
        let Some(Operands { transfers, stream, is_for_graph, is_memset }) = call.operands() else {
            return false;
        };
        let is_captured = stream.is_some_and(|stream| self.process.is_captured(stream));
        // The driver takes any address for a captured memset.
        if is_captured && is_memset {
            return false;
        }
        let is_per_thread = call.name().ends_with("_ptds");
        let order = stream.unwrap_or(if is_per_thread { Stream::PER_THREAD } else { Stream::LEGACY });
        let mut refused = None;
        for (index, transfer) in transfers.iter().enumerate() {
            let must_fail = transfer.bytes > 0 && self.table.lock().hides_failure(transfer);
            // A node's transfers are reported at each replay, but a call that fails leaves no node.
            if transfer.kind != AccessKind::Cache && (must_fail || !(is_captured || is_for_graph)) {
                self.report_transfer(transfer, (!must_fail).then_some(order));
            }
            refused = refused.or(must_fail.then_some(index));
        }
        refused.inspect(|&index| call.refuse(index)).is_some()
    }

    /// `stream` is the one in whose order it happens, if it does.
    pub(super) fn report_transfer(&self, transfer: &Transfer, stream: Option<Stream>) {
        if transfer.bytes == 0 || !self.tracking.has_transfers || self.switch.is_asleep() {
            return;
        }
        if !self.table.lock().untold.is_empty() {
            drop(self.changing());
        }
        for (tool, _) in self.tools.iter().filter(|(_, tracking)| tracking.has_transfers) {
            tool.hook("at_transfer", |it| it.at_transfer(transfer, self.next_launch()));
        }
        if transfer.kind != AccessKind::Load && stream.is_some() {
            self.tell_written(transfer.address..transfer.address.saturating_add(transfer.bytes), stream);
        }
    }
}
