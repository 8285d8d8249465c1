//! Decides whether a replay can repeat the last one, which looks at no node.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use gpuinst_cuda::{Node, Stream};

use crate::channel::ReplayIds;
use crate::contexts::OpenContext;
use crate::interface::Steady;
use crate::kernel::Numbering;
use crate::launch::{Launcher, NodeCounts};

/// What a replay that looked at each node has found. It holds until the program changes the graph or unloads code.
#[derive(Clone, Copy)]
pub struct Survey {
    pub counts: NodeCounts,
    pub unloads: u64,
    /// That of the extensions, before the replay.
    pub version: u64,
    pub last_node: Option<Node>,
}

pub enum Repetition {
    Asleep,
    /// With no numbering if no node is selected.
    Awake(Option<Numbering>),
}

/// Numbers all the nodes of a replay at once, if it would select just those of `steady`.
pub fn repeat(
    launcher: &Launcher,
    (context, stream): (&OpenContext, Stream),
    survey: Option<Survey>,
    steady: &Steady,
) -> Option<Repetition> {
    let instrumented: usize = steady.instrumented.iter().map(|nodes| nodes.launches.len()).sum();
    let selected = (instrumented + steady.refused.len()) as u64;
    let version = launcher.extensions.version()?;
    if !context.is_usable()
        || steady.instrumented.iter().any(|nodes| nodes.is_outdated.load(Ordering::Relaxed))
    {
        return None;
    }
    if launcher.selector.switch.is_asleep() {
        return (selected == 0).then_some(Repetition::Asleep);
    }
    let holds =
        |it: &Survey| it.unloads == context.kernels.unloads() && (it.version == version || selected == 0);
    let Survey { counts, last_node, .. } = survey.filter(holds)?;
    context.check_stream(stream).ok()?;
    let channels = launcher.selector.channels;
    let ids = if channels.is_empty() || instrumented == 0 {
        None
    } else {
        Some(channels.issue_replay_ids(instrumented)?)
    };
    let mut numbering = launcher.selector.select_nodes(counts, selected)?;
    numbering.ids = ids.inspect(|ids| open(ids, steady, &numbering)).map(Arc::new);
    last_node.into_iter().for_each(|node| launcher.extensions.iter().for_each(|it| it.node_reached(node)));
    Some(Repetition::Awake((selected > 0).then_some(numbering)))
}

/// Lets the records of a replay find their launches.
fn open(ids: &ReplayIds, steady: &Steady, numbering: &Numbering) {
    let (parts, numbering) = (steady.instrumented.clone(), numbering.clone());
    ids.open(Box::new(move |index| {
        let (node, ..) = parts.iter().flat_map(|part| &part.launches).nth(index).expect("each id has a node");
        node.channels.source(numbering.apply(node).info, node.prepared().plan.clone())
    }));
}
