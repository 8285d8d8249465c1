//! What was known at each call that gave the GPU work, kept until the records of that work arrive.

use std::sync::Arc;

use gpuinst_cuda::{ActivityRecord, Work};
use gpuinst_results::{Caller, record};
use rustc_hash::FxHashMap;

use crate::bounded_map::BoundedMap;

/// The state of the switch at a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Switched {
    Off,
    On,
    /// On for a number of launches, of which this may be one.
    Limited,
}

#[derive(Clone)]
pub struct Noted {
    pub caller: Option<Arc<Caller>>,
    pub switched: Switched,
    /// If the call launches one kernel.
    pub number: Option<u64>,
}

/// Calls are known by their correlation ids.
#[derive(Default)]
pub struct Calls {
    /// The launches that have no record yet.
    launches: FxHashMap<u32, Noted>,
    /// Replays, copies and memsets, which have any number of records.
    others: BoundedMap<u32, Noted, { 1 << 16 }>,
    /// The caller at each graph node's capture.
    nodes: BoundedMap<u64, Arc<Caller>, { 1 << 18 }>,
}

impl Calls {
    pub fn note(&mut self, correlation: u32, call: Noted) {
        match call.number {
            Some(_) => drop(self.launches.insert(correlation, call)),
            None => self.others.insert(correlation, call),
        }
    }

    /// True if it was a launch.
    pub fn withdraw(&mut self, correlation: u32) -> bool {
        self.launches.remove(&correlation).is_some()
    }

    pub fn awaits_launches(&self) -> bool {
        !self.launches.is_empty()
    }

    /// The launches that have had no record.
    pub fn into_launches(self) -> impl Iterator<Item = Noted> {
        self.launches.into_values()
    }

    pub fn node_captured(&mut self, node: u64, caller: Arc<Caller>) {
        self.nodes.insert(node, caller);
    }

    pub fn node_cloned(&mut self, node: u64, original: u64) {
        self.nodes.get(original).into_iter().for_each(|caller| self.nodes.insert(node, caller));
    }

    /// The call that `record` belongs to, and the caller at its node's capture.
    pub fn claim(&mut self, record: &ActivityRecord) -> (Option<Noted>, Option<Arc<Caller>>) {
        let is_kernel = matches!(record.work, Work::Kernel { .. });
        let launch = is_kernel.then(|| self.launches.remove(&record.correlation)).flatten();
        (
            launch.or_else(|| self.others.get(record.correlation)),
            record.node.and_then(|node| self.nodes.get(node)),
        )
    }
}

/// The caller of a graph's node: the ranges of its capture within those of the replay, and the capture's line and stack.
pub fn of_node(replay: Option<Arc<Caller>>, capture: Option<Arc<Caller>>) -> Option<Arc<Caller>> {
    let (Some(outer), Some(inner)) = (&replay, &capture) else { return replay.or(capture) };
    let shared = outer.ranges.iter().zip(&inner.ranges).take_while(|(a, b)| a == b).count();
    let ranges = [&outer.ranges[..], &inner.ranges[shared..]].concat();
    Some(Arc::new(record!(Caller { ranges, ..Caller::clone(inner) })))
}
