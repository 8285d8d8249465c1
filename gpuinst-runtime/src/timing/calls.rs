//! What was known at each call that gave the GPU work, kept until the records of that work arrive.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use gpuinst_cuda::{ActivityRecord, Node, Work};
use gpuinst_results::{Caller, record};

use super::counting::{Outcome, Tickets};
use crate::bounded_map::BoundedMap;
use crate::caller::LaunchSite;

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
    pub site: LaunchSite,
    pub switched: Switched,
    /// If the call launches one kernel.
    pub number: Option<u64>,
    /// If it launches any, and they are counted.
    pub tickets: Option<Tickets>,
    /// If a pass follows it.
    pub pass: Option<Arc<OnceLock<Outcome>>>,
}

impl Noted {
    pub fn new(site: LaunchSite, switched: Switched) -> Self {
        Self { site, switched, number: None, tickets: None, pass: None }
    }

    fn is_complete(&self) -> bool {
        self.site.is_complete() && self.pass.as_ref().is_none_or(|pass| pass.get().is_some())
    }
}

/// A node of a graph.
#[derive(Clone, Default)]
pub struct NotedNode {
    /// That of its capture.
    pub site: LaunchSite,
    /// The node that it was cloned from.
    pub source: Option<Node>,
}

/// Calls are known by their correlation ids.
#[derive(Default)]
pub struct Calls {
    /// The launches that have no record yet. Their ids rise, so in a tree each is added to memory that is in the cache.
    launches: BTreeMap<u32, Noted>,
    /// Replays, copies and memsets, which have any number of records.
    others: BoundedMap<u32, Noted, { 1 << 16 }>,
    /// Ours, and the tool's.
    own: BoundedMap<u32, (), { 1 << 18 }>,
    nodes: BoundedMap<u64, NotedNode, { 1 << 18 }>,
}

/// Whose work a record is.
pub enum Claim {
    Program(Noted),
    /// Not all is known of the call yet.
    Incomplete,
    Own,
    /// The driver and the GPU start work of their own, for which there is no call.
    Nobody,
}

impl Calls {
    pub fn note(&mut self, correlation: u32, call: Noted) {
        match call.number {
            Some(_) => drop(self.launches.insert(correlation, call)),
            None => self.others.insert(correlation, call),
        }
    }

    pub fn note_own(&mut self, correlation: u32) {
        self.own.insert(correlation, ());
    }

    /// True if it was a launch.
    pub fn withdraw(&mut self, correlation: u32) -> bool {
        self.launches.remove(&correlation).is_some()
    }

    pub fn awaits_launches(&self) -> bool {
        !self.launches.is_empty()
    }

    /// Forgets all calls, and gives the launches that have had no record.
    pub fn clear(&mut self) -> impl Iterator<Item = Noted> + use<> {
        (self.others, self.own) = Default::default();
        std::mem::take(&mut self.launches).into_values()
    }

    pub fn node_captured(&mut self, node: u64, site: LaunchSite) {
        self.nodes.insert(node, NotedNode { site, source: None });
    }

    pub fn node_cloned(&mut self, node: u64, (original, source): (u64, Node)) {
        let site = self.nodes.get(original).unwrap_or_default().site;
        self.nodes.insert(node, NotedNode { site, source: Some(source) });
    }

    pub fn node(&mut self, record: &ActivityRecord) -> NotedNode {
        record.node.and_then(|node| self.nodes.get(node)).unwrap_or_default()
    }

    /// Unless it `can_wait`, it gives an incomplete call as it is.
    pub fn claim(&mut self, record: &ActivityRecord, can_wait: bool) -> Claim {
        let (id, is_kernel) = (record.correlation, matches!(record.work, Work::Kernel { .. }));
        match is_kernel.then(|| self.launches.remove(&id)).flatten().or_else(|| self.others.get(id)) {
            Some(call) if can_wait && !call.is_complete() => {
                self.note(id, call);
                Claim::Incomplete
            }
            Some(call) => Claim::Program(call),
            None => self.own.get(id).map_or(Claim::Nobody, |()| Claim::Own),
        }
    }
}

/// The caller of a graph's node: the ranges of its capture within those of the replay, and the capture's line and stack.
pub fn of_node(replay: Option<Arc<Caller>>, capture: Option<Arc<Caller>>) -> Option<Arc<Caller>> {
    let (Some(outer), Some(inner)) = (&replay, &capture) else { return replay.or(capture) };
    let shared = outer.ranges.iter().zip(&inner.ranges).take_while(|(a, b)| a == b).count();
    let ranges = [&outer.ranges[..], &inner.ranges[shared..]].concat();
    Some(Arc::new(record!(Caller { ranges, ..Caller::clone(inner) })))
}
