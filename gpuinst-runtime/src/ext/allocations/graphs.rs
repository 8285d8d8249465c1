//! Has the [steps](super::graph_steps) of a replay take effect between its kernels.

use std::cell::RefCell;
use std::collections::VecDeque;

use gpuinst_cuda::{AllocationKind, Context, GraphExec, NewAllocation, Node, NodeWork, Stream};

use super::graph_steps::Places;
use super::table::Entry;
use super::tracker::Allocations;

/// The replay that a thread is starting.
struct Replay {
    context: Context,
    stream: Stream,
    index: Places,
    due: VecDeque<(usize, NodeWork)>,
    /// The number of the last allocation before it.
    last_number: u64,
    /// What was live before it, and lives on if the driver refuses it.
    freed: Vec<Entry>,
}

thread_local! {
    /// Leaked, so that it has no destructor: programs replay graphs from their own destructors.
    static REPLAY: &'static RefCell<Option<Replay>> = Box::leak(Box::default());
}

impl Allocations {
    pub(super) fn begin_replay(&self, context: Context, exec: GraphExec, stream: Stream) {
        let known = self.graphs.replay(exec, self.tracking.has_transfers);
        let replay = known.filter(|_| !self.process.is_captured(stream)).map(|(index, due)| {
            let last_number = self.table.lock().next_number;
            Replay { context, stream, index, due, last_number, freed: Vec::new() }
        });
        REPLAY.with(|current| current.replace(replay));
    }

    /// Whether the replay that this thread is starting has yet to allocate or free.
    pub(super) fn replay_has_memory(&self) -> bool {
        let is_memory = |step: &(usize, NodeWork)| !matches!(step.1, NodeWork::Transfer(_));
        REPLAY.with(|current| current.borrow().iter().flat_map(|replay| &replay.due).any(is_memory))
    }

    /// A kernel node of the replay that this thread is starting is about to get its launch number.
    pub(super) fn reach_node(&self, node: Node) {
        REPLAY.with(|current| {
            if let Some(replay) = &mut *current.borrow_mut()
                && let Some(&at) = replay.index.get(&node)
            {
                self.take_steps(replay, at);
            }
        });
    }

    pub(super) fn end_replay(&self, has_started: bool) {
        let Some(mut replay) = REPLAY.with(|current| current.take()) else { return };
        if has_started {
            self.take_steps(&mut replay, usize::MAX);
        } else {
            replay.freed.into_iter().for_each(|entry| self.changing().add(entry, None));
        }
    }

    fn take_steps(&self, replay: &mut Replay, last: usize) {
        let count = replay.due.partition_point(|step| step.0 <= last);
        for (_, work) in replay.due.drain(..count) {
            match work {
                NodeWork::Allocate(range) => {
                    let new = NewAllocation::of(AllocationKind::Graph, range.start, range.end - range.start);
                    self.add(replay.context, NewAllocation { stream: Some(replay.stream), ..new });
                }
                NodeWork::Free(address) => {
                    let changing = self.changing();
                    let Some(entry) = changing.table().remove(address) else { continue };
                    changing.tell_ended(&entry.allocation, Some((replay.context, replay.stream)));
                    replay.freed.extend(Some(entry).filter(|it| it.allocation.number <= replay.last_number));
                }
                NodeWork::Transfer(transfers) => {
                    transfers.iter().for_each(|it| self.report_transfer(it, Some(replay.stream)))
                }
                NodeWork::Child(_) | NodeWork::Other => {}
            }
        }
    }
}
