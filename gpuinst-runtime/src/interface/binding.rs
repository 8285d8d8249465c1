//! How a back end has the nodes of one executable graph run instrumented.

use std::sync::Arc;

use gpuinst_cuda::{self as cuda, Event, Function, Graph, GraphExec, Stream};

use crate::context::{ContextState, Lease, Pause};
use crate::contexts::OpenContext;
use crate::kernel::{Kernel, Launch, Numbering, Pending, ReplayedNodes};
use crate::reason::Reason;
use crate::tool::ToolInstance;
use crate::topology::{GraphKernel, Topology};

/// What a binding may ask of the runtime, during one driver call about its graph.
pub trait NodeLauncher {
    fn context(&self) -> &Arc<OpenContext>;
    fn tool(&self) -> &'static ToolInstance;
    fn kernel(&self, handle: Function) -> Option<Arc<Kernel>>;
    /// Whether the user's filters may still select a launch of `kernel`.
    fn may_select(&self, kernel: &Kernel) -> bool;
    fn prepare(&self, kernel: &Kernel) -> Result<(), Reason>;
    /// Numbers a node of the replay that is starting, and gives its launch if the user and the tool want it.
    fn select(&self, node: &GraphKernel) -> Option<Launch>;
    /// A launch of `node` that has no number and that no tool hears of, if the user's filters select all of its launches.
    fn placeholder(&self, node: &GraphKernel) -> Option<Launch>;
    fn ready(&self, launch: &mut Launch, stream: Stream) -> Result<(), Reason>;
    fn submit(&self, stream: Stream, pending: Pending);
    fn note_error(&self, error: &cuda::Error);
    /// The context has failed.
    fn fail(&self, error: &cuda::Error);
    /// These launches have run, and neither they nor any later ones in the context can have a result.
    fn end_results(&self, launches: &mut dyn Iterator<Item = &Launch>, reason: Reason);
}

/// One call that replays a graph.
#[derive(Clone, Copy)]
pub struct Replay<'a> {
    pub exec: GraphExec,
    pub stream: Stream,
    /// `None` if we have lost track of the nodes.
    pub topology: Option<&'a Topology>,
    /// Why the nodes cannot be changed, if they cannot.
    pub frozen: Option<&'a Reason>,
    pub nodes: &'a dyn NodeLauncher,
}

/// A node that runs instrumented in one replay.
pub struct BoundNode {
    /// Among the topology's kernels.
    pub index: usize,
    /// `None` if nobody wants its result.
    pub launch: Option<Launch>,
    pub lease: Lease,
}

/// What each further replay of a graph runs, for as long as the same nodes are selected. The number of each launch is
/// its place in the replay.
#[derive(Default)]
pub struct Steady {
    pub instrumented: Vec<Arc<ReplayedNodes>>,
    /// The selected nodes that can never be instrumented.
    pub refused: Vec<(Launch, Reason)>,
}

/// Executable graphs that together do what the program's does.
pub struct Parts {
    /// What the program's call launches.
    pub first: GraphExec,
    /// What follows when that has succeeded.
    pub rest: Option<(Vec<GraphExec>, Pause)>,
}

#[allow(unused_variables, reason = "the names document the methods")]
pub trait GraphBinding: Send {
    /// Whether it changes nodes, which takes their handles in the graph that was instantiated.
    fn needs_source_graph(&self) -> bool {
        false
    }

    /// A graph has been instantiated, and the program's call has not returned yet.
    fn instantiated(&mut self, made: (GraphExec, Graph), topology: &Topology, nodes: &dyn NodeLauncher) {}

    /// A graph of ours that does what the executable graph does, once all its kernel nodes have been set.
    fn graph_copy(&self) -> Option<Graph> {
        None
    }

    /// The program has changed the executable graph in any way. One of the next two may follow.
    fn exec_changed(&mut self, context: &ContextState) {}

    /// The program has changed what the kernel nodes with these indices launch.
    fn nodes_changed(&mut self, graph: (GraphExec, &Topology), indices: &[usize], nodes: &dyn NodeLauncher) {}

    /// The program has changed the graph in a way that we cannot follow.
    fn lose_track(&mut self) {}

    /// This thread is entering a call that uploads or replays the graph.
    fn enter_call(&self) {}

    /// Before a replay. `None` if the end of the call does not matter.
    fn bind(&mut self, replay: Replay) -> Option<Vec<BoundNode>>;

    /// The driver has taken the replay.
    fn submit(&mut self, replay: Replay, bound: Vec<BoundNode>);

    /// What the last `bind` has left, if a replay that selects the same nodes needs no work for any one of them.
    fn steady(&self) -> Option<&Steady> {
        None
    }

    /// These two stand for `bind` and `submit` in such a replay. They get no numbering if no node is selected.
    fn bind_again(&mut self, replay: Replay, numbering: Option<&Numbering>) {}
    fn submit_again(&mut self, replay: Replay, numbering: Option<&Numbering>) {}

    /// The same for both, while the program's other launches go unseen.
    fn pass(&mut self, replay: Replay) {}

    /// After either way of binding: what to launch in place of the program's executable graph.
    fn parts(&mut self, replay: Replay) -> Option<Parts> {
        None
    }

    /// The driver has rejected a replay. True if the graph is as the program made it again, so that it can be tried anew.
    fn cancel(&mut self, replay: Replay, bound: Vec<BoundNode>) -> bool;

    /// A block is ending, and its kernels are still known. True if no node runs instrumented code any more.
    fn restore(&mut self, replay: Replay) -> bool {
        true
    }

    /// The executable graph is gone, though its last replay may still run.
    fn release(&mut self, context: &ContextState) {}
}

/// The driver orders the replays of a graph, but not our work between them. This does.
#[derive(Default)]
pub struct ReplayOrder(Option<(Stream, Event)>);

impl ReplayOrder {
    /// Has `stream` wait for the last replay that was marked.
    pub fn follow(&self, context: &ContextState, stream: Stream) -> cuda::Result<()> {
        let process = context.process;
        let may_differ = || stream == Stream::PER_THREAD || process.green_of(stream).is_some();
        let elsewhere = self.0.filter(|&(before, _)| before != stream || may_differ());
        elsewhere.map_or(Ok(()), |(_, event)| process.driver.wait_for(stream, event))
    }

    /// Records the event that the next replay follows.
    pub fn mark(&mut self, context: &ContextState, stream: Stream) -> cuda::Result<()> {
        let event = self.0.map_or_else(|| context.events.take(), |(_, event)| Ok(event))?;
        self.0 = Some((stream, event));
        context.process.driver.record(event, stream)
    }

    pub fn take_event(&mut self) -> Option<Event> {
        Some(self.0.take()?.1)
    }
}
