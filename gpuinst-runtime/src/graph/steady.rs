//! Decides whether a replay can repeat the last one, which costs the same at any number of nodes.

use std::sync::atomic::Ordering;

use gpuinst_cuda::Stream;

use crate::contexts::OpenContext;
use crate::interface::{Extension, Steady};
use crate::kernel::Numbering;
use crate::launch::{Launcher, NodeCounts};

/// What a replay that looked at each node has found. It holds until the program changes the graph or unloads code.
#[derive(Clone, Copy)]
pub struct Survey {
    pub counts: NodeCounts,
    pub unloads: u64,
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
    if !context.is_usable()
        || launcher.extensions.iter().any(Extension::follows_nodes)
        || steady.instrumented.iter().any(|nodes| nodes.is_outdated.load(Ordering::Relaxed))
    {
        return None;
    }
    if launcher.selector.switch.is_asleep() {
        return (selected == 0).then_some(Repetition::Asleep);
    }
    let Survey { counts, .. } = survey.filter(|survey| survey.unloads == context.kernels.unloads())?;
    context.check_stream(stream).ok()?;
    let numbering = launcher.selector.select_nodes(counts, selected)?;
    Some(Repetition::Awake((selected > 0).then_some(numbering)))
}
