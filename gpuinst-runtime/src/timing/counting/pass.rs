//! Runs a launch, or a graph's replay, a second time from the same memory with instrumented kernels.
//!
//! The GPU gets all our work from a thread of ours. CUPTI's records of it then cannot have the correlation id of the
//! program's call.

use std::sync::{Arc, OnceLock};
use std::time::{Instant, SystemTime};

use anyhow::{Context as _, Result, ensure};
use gpuinst_cuda::{Graph, GraphExec, KernelNode, Node};
use gpuinst_results::{Pause, record};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::history::{Due, Shared};
use crate::context::Lease;
use crate::ext::isolation::exclusive::Exclusive;
use crate::ext::isolation::undo::{Saved, Undo};
use crate::kernel::{Counted, Launch, Pending};
use crate::launch::Launcher;
use crate::reason::Reason;
use crate::reentry;

/// How many of a graph's nodes are instrumented at once. Each takes a third of a MiB of the GPU's memory under `profile`.
const NODES_IN_A_RUN: usize = 256;

/// Where a launch's counts will be, `None` if it is like none that was counted, or why it cannot have any.
pub type Ticket = Result<Option<Shared>, Reason>;

#[derive(Clone)]
pub enum Tickets {
    One(Ticket),
    /// By the nodes of the graph that was instantiated.
    Replay(Arc<FxHashMap<Node, Ticket>>),
}

/// What a pass has found.
pub struct Outcome {
    pub pause: Pause,
    /// For each launch that was due and in their order, by its node if it has one.
    pub counts: IndexMap<Option<Node>, Result<Counted, Reason>>,
    /// For a replay. Its nodes have more in common once it is known which arguments they read.
    pub tickets: Option<Tickets>,
}

/// A launch that is to be counted.
pub struct Wanted {
    pub due: Due,
    pub node: Option<(Node, KernelNode)>,
    /// Or why its kernel cannot be instrumented.
    pub launch: Result<Launch, Reason>,
}

/// A graph that does what the program's executable graph does.
pub struct Replayed {
    pub exec: GraphExec,
    pub copy: Graph,
    pub nodes: Vec<(Node, KernelNode)>,
}

/// From before the program's call until after it.
pub struct Pass {
    /// It is set when the pass has ended.
    pub outcome: Arc<OnceLock<Outcome>>,
    started: (SystemTime, Instant),
    pub(super) wanted: Vec<Wanted>,
    pub(super) replayed: Option<Replayed>,
    saved: Result<(Exclusive, Saved), Reason>,
}

fn on_own_thread<T: Send>(exclusive: &Exclusive, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    gpuinst_os::on_new_thread(|| {
        let (_inside, _current) = (reentry::enter(), exclusive.context.make_current()?);
        exclusive.context.process.barrier.as_holder(work)
    })?
}

impl Pass {
    pub(super) fn new() -> Self {
        let (started, (outcome, wanted, replayed)) =
            ((SystemTime::now(), Instant::now()), Default::default());
        Self { outcome, started, wanted, replayed, saved: Err(Reason::ToolOff) }
    }

    /// Saves the memory, unless no kernel could be instrumented. `isolate` gets the first launch that could.
    pub(super) fn save(&mut self, undo: &Undo, isolate: impl FnOnce(&Launch) -> Result<Exclusive>) {
        let Some(first) = self.wanted.iter().find_map(|it| it.launch.as_ref().ok()) else { return };
        let save = |exclusive| Ok((on_own_thread(&exclusive, || undo.save(&exclusive))?, exclusive));
        self.saved =
            isolate(first).and_then(save).map(|(saved, exclusive)| (exclusive, saved)).map_err(cannot_repeat);
    }

    /// After the program's call. Gives what was due, in the order of the outcome's counts.
    pub(super) fn finish(
        self,
        launcher: &Launcher,
        undo: &Undo,
        called: Result<(), Reason>,
    ) -> (Vec<Due>, Outcome) {
        let Self { started, mut wanted, replayed, saved, .. } = self;
        let ran = called.and(saved).and_then(|(exclusive, saved)| {
            let rerun = || {
                undo.confirm(&exclusive, &saved)?;
                wanted.chunks_mut(NODES_IN_A_RUN).enumerate().try_for_each(|(index, wanted)| {
                    if index > 0 {
                        // That frees the memory in which the last run has counted.
                        launcher.readback.store_finished_results();
                    }
                    run(launcher, &exclusive, &saved, wanted, replayed.as_ref())
                })
            };
            let ran = on_own_thread(&exclusive, rerun).map_err(cannot_repeat);
            exclusive.precede_program();
            ran
        });
        launcher.readback.store_finished_results();
        let counts = |launch: &Launch| {
            let delivered = launch.diverted.as_ref().and_then(|it| it.get().cloned());
            delivered.unwrap_or_else(|| ran.clone().and(Err(Reason::of("its counts did not arrive"))))
        };
        let found =
            |it: Wanted| (it.due, (it.node.map(|node| node.0), it.launch.and_then(|launch| counts(&launch))));
        let (due, counts) = wanted.into_iter().map(found).unzip();
        let start_ns = started.0.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        (
            due,
            Outcome {
                pause: record!(Pause { start_ns, duration_ns: started.1.elapsed().as_nanos() as u64 }),
                counts,
                tickets: None,
            },
        )
    }
}

fn cannot_repeat(error: anyhow::Error) -> Reason {
    error
        .downcast()
        .unwrap_or_else(|error: anyhow::Error| Reason::of(error.context("it cannot be run again")))
}

/// Gets a launch ready, and gives the memory that it counts in and what is launched in its place.
fn substitute(
    launcher: &Launcher,
    exclusive: &Exclusive,
    it: &mut Wanted,
) -> Result<(Launch, Lease, KernelNode), Reason> {
    let (context, mut launch) = (&exclusive.context, it.launch.clone()?);
    launcher.preparer.ready(context, &mut launch, exclusive.own_stream)?;
    let lease = context.resources()?.memory.lease_to_node(launch.size()?, || !context.is_usable());
    let lease = lease.ok_or_else(|| Reason::of("the GPU has no room for its counters"))?;
    let lease = launch.adopt((context, exclusive.own_stream), lease)?;
    let own = || KernelNode { arguments: exclusive.params.arguments.clone(), ..KernelNode::default() };
    let node = it.node.as_ref().map_or_else(own, |node| node.1.clone());
    let node = launch.arguments(&lease)?.substitute.and_then(|substitute| node.substituted(&substitute));
    Ok((launch, lease, node.ok_or(Reason::BadArguments)?))
}

fn run(
    launcher: &Launcher,
    exclusive: &Exclusive,
    saved: &Saved,
    wanted: &mut [Wanted],
    replayed: Option<&Replayed>,
) -> Result<()> {
    let &Exclusive { driver, own_stream: stream, ref context, ref params, .. } = exclusive;
    let mut ready = Vec::new();
    for it in wanted {
        match substitute(launcher, exclusive, it) {
            Ok((launch, lease, changed)) => {
                ready.push((launch, lease, it.node.as_ref().map(|it| it.0), changed))
            }
            Err(reason) => it.launch = Err(reason),
        }
    }
    let Some((.., first)) = ready.first() else { return Ok(()) };
    let own_exec = replayed.map(|Replayed { exec, copy, nodes }| {
        let changed = ready.iter().filter_map(|(.., node, changed)| Some((node.as_ref()?, changed)));
        for (node, launch) in nodes.iter().map(|it| (&it.0, &it.1)).chain(changed) {
            driver.set_cloned_kernel_node(*copy, *node, launch)?;
        }
        driver.instantiate_like(*copy, *exec)
    });
    let own_exec = own_exec.transpose().context("its graph could not be copied")?;
    let start = |exec: Option<GraphExec>, kernel, arguments: &Vec<_>| match exec
        .map(|it| driver.launch_graph(it, stream))
    {
        Some(0) => Ok(()),
        Some(code) => Err(driver.error_name(code)),
        None => {
            let params = gpuinst_cuda::LaunchParams { arguments: arguments.clone(), ..params.clone() };
            driver.launch_with(kernel, &params, stream).map_err(|error| error.name)
        }
    };
    let restored = saved.snapshot.restore(driver, stream).map_err(|error| error.name);
    let started = restored.clone().and_then(|()| start(own_exec, first.handle, &first.arguments));
    // The memory has been restored, so the program needs one more run.
    let original =
        || start(replayed.map(|it| it.exec), exclusive.launch.kernel.target.function, &params.arguments);
    if let Err(error) = started.clone().or_else(|_| restored.and_then(|()| original())) {
        let number = exclusive.launch.number;
        exclusive
            .launch
            .tool
            .switch_off(&format!("launch {number} has been undone and did not start again: {error}"));
    }
    for (launch, lease, ..) in ready {
        let pending =
            if started.is_ok() { Pending::of(launch, lease) } else { Pending::cancelled(launch.tool, lease) };
        launcher.readback.submit(context, stream, pending);
    }
    let waited = exclusive.wait();
    drop(own_exec.map(|exec| driver.destroy_exec(exec)));
    ensure!(started.is_ok(), Reason::InstrumentedRejected(started.unwrap_err()));
    waited
}
