//! Launches whose results are awaited.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use gpuinst_cuda::{Shape, split_words};
use gpuinst_results::Caller;

use super::launch::Launch;
use super::template::Template;
use crate::channel::{IdEntries, ReplayIds};
use crate::context::Lease;
use crate::tool::ToolInstance;

/// Counters that are on their way.
pub struct Pending {
    pub tool: &'static ToolInstance,
    /// Where they are, until they are collected. That zeroes them, so it is done even if they have no launch.
    pub lease: Lease,
    pub launches: Launches,
}

pub enum Launches {
    One(Launch),
    Repeated(Repetition),
    /// With a numbering, the nodes are shared by many replays, and each one's number is its place in the replay.
    Replay(Arc<ReplayedNodes>, Option<Numbering>),
}

/// One launch that is like an earlier one but for these.
pub struct Repetition {
    pub template: Arc<Template>,
    pub number: u64,
    pub shape: Shape,
    pub caller: Option<Arc<Caller>>,
    /// As words, if the template keeps them.
    pub arguments: Vec<u64>,
}

impl Repetition {
    pub fn launch(&self) -> Launch {
        let mut launch = self.template.launch.clone();
        let info = &mut launch.info;
        (info.number, info.shape, info.caller) = (self.number, self.shape, self.caller.clone());
        info.kept_arguments =
            info.kept_arguments.take().and_then(|like| Some(split_words(&self.arguments, &like)?.into()));
        launch
    }
}

/// The instrumented nodes of a replay, or as many of them as are collected at once.
#[derive(Default)]
pub struct ReplayedNodes {
    /// Each with the first of its cells, and its node's memory.
    pub launches: Vec<(Launch, usize, Lease)>,
    /// The memory of the nodes that have no launch, which is in use until the replay ends.
    pub unwanted: Vec<Lease>,
    /// Likewise their entries of the id table.
    pub _id_entries: Option<Arc<IdEntries>>,
    /// Whether the worker has found that one of the launches [is](Launch::is_outdated).
    pub is_outdated: AtomicBool,
}

/// What sets a replay apart from others with the same nodes.
#[derive(Clone)]
pub struct Numbering {
    /// The launch number of its first node.
    pub first: u64,
    pub caller: Option<Arc<Caller>>,
    /// If the tool has a channel.
    pub ids: Option<Arc<ReplayIds>>,
}

impl Numbering {
    pub fn apply(&self, node: &Launch) -> Launch {
        let mut launch = node.clone();
        (launch.info.number, launch.info.caller) = (self.first + node.number, self.caller.clone());
        launch
    }
}

impl Pending {
    pub fn of(launch: Launch, lease: Lease) -> Self {
        Self { tool: launch.tool, lease, launches: Launches::One(launch) }
    }

    /// For a launch that was prepared and did not happen.
    pub fn cancelled(tool: &'static ToolInstance, lease: Lease) -> Self {
        Self { tool, lease, launches: Launches::Replay(Arc::default(), None) }
    }

    pub fn count(&self) -> usize {
        match &self.launches {
            Launches::One(_) | Launches::Repeated(_) => 1,
            Launches::Replay(nodes, _) => nodes.launches.len(),
        }
    }

    pub fn replay_ids(&self) -> Option<&ReplayIds> {
        let Launches::Replay(_, Some(numbering)) = &self.launches else { return None };
        numbering.ids.as_deref()
    }

    /// What it adds to its context's outstanding launches.
    pub fn weight(&self) -> usize {
        self.count().max(1)
    }

    fn entries(&self) -> impl Iterator<Item = (&Launch, usize, &Lease)> + Clone {
        let (one, many) = match &self.launches {
            Launches::One(launch) => (Some((launch, 0, &self.lease)), &[][..]),
            Launches::Repeated(it) => (Some((&it.template.launch, 0, &self.lease)), &[][..]),
            Launches::Replay(nodes, _) => (None, &nodes.launches[..]),
        };
        one.into_iter().chain(many.iter().map(|(launch, first, lease)| (launch, *first, lease)))
    }

    /// Each launch, with the first of its cells and the memory that it wrote to.
    pub fn results(&self) -> impl Iterator<Item = (Cow<'_, Launch>, usize, &Lease)> {
        self.entries().map(|(launch, first, lease)| match &self.launches {
            Launches::Replay(_, Some(numbering)) => (Cow::Owned(numbering.apply(launch)), first, lease),
            Launches::Repeated(it) => (Cow::Owned(it.launch()), first, lease),
            _ => (Cow::Borrowed(launch), first, lease),
        })
    }

    /// These may lack their numbers, their shapes, their arguments and their caller.
    pub fn launches(&self) -> impl Iterator<Item = &Launch> + Clone {
        self.entries().map(|entry| entry.0)
    }
}
