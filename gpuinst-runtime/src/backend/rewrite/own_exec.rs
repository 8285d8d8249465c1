//! Executable graphs of our own, which are replayed in place of the program's.
//!
//! Once a node of an executable graph has been given another function, it starts up to 2 µs later in every replay (H200,
//! driver 580). A graph that is instantiated with those functions has no such delay, and it can be [cut](super::parts).
//! The program's executable graph stays bound as well, so ours can be dropped at any time.

use std::time::Duration;

use gpuinst_cuda::{self as cuda, Driver, Graph, GraphExec, KernelNode, Node, Stream};
use rustc_hash::FxHashMap;

use super::parts::parts;
use crate::context::ContextState;
use crate::topology::{GraphKernel, Topology};

/// How long a replay waits for the GPU to be idle. Instantiating takes memory, which may wait for running kernels.
const TIMEOUT: Duration = Duration::from_millis(100);
/// Cutting alone gains nothing while the GPU is busy anyway.
const CUTTING_TIMEOUT: Duration = Duration::from_millis(1);
/// With less free memory than this, the GPU is left to the program.
const MARGIN_BYTES: u64 = 256 << 20;
/// The replays with the same nodes after which it is made. Beyond this many attempts, each one doubles that.
const REPEATS: u64 = 3;
const EARLY_ATTEMPTS: u32 = 8;

pub struct OwnExec {
    /// The program's graph as it was instantiated. The program may have changed the original since.
    pub clone: Graph,
    /// One for each part. They are kept until the next are made, even if they are out of date.
    execs: Vec<GraphExec>,
    is_current: bool,
    /// Since it was last tried or went out of date.
    repeats: u64,
    attempts: u32,
    /// Whether it is known to have just one part.
    is_whole: bool,
}

/// The nodes of each part of `graph`.
fn nodes_of_parts(driver: &dyn Driver, graph: Graph) -> cuda::Result<Vec<Vec<Node>>> {
    let nodes = driver.nodes(graph)?;
    let index_of = FxHashMap::from_iter(nodes.iter().copied().zip(0..));
    let of_node = |&node| Ok(driver.dependencies(node)?.iter().map(|other| index_of[other]).collect());
    let dependencies: Vec<_> = nodes.iter().map(of_node).collect::<cuda::Result<_>>()?;
    Ok(parts(&dependencies).into_iter().map(|part| nodes[part].to_vec()).collect())
}

impl OwnExec {
    /// `graph` has just been instantiated. `None` if a clone might not do the same.
    pub fn new(context: &ContextState, graph: Graph, topology: &Topology) -> Option<Self> {
        let mut kernels = topology.kernels.iter();
        let is_plain = context.is_usable()
            && !topology.has_special_nodes
            && kernels
                .all(|it| !it.is_device_updatable && it.launch.context.is_none_or(|it| it == context.handle));
        let clone = is_plain.then(|| context.process.driver.clone_graph(graph))?.ok()?;
        Some(Self { clone, execs: Vec::new(), is_current: false, repeats: 0, attempts: 0, is_whole: false })
    }

    /// The nodes of the program's executable graph may get other launches.
    pub fn invalidate(&mut self) {
        (self.is_current, self.repeats) = (false, 0);
    }

    pub fn is_current(&self) -> bool {
        self.is_current
    }

    /// Gives what a replay of `original` should launch instead, if anything. `launches` has
    /// all the kernel nodes as they are in `original`.
    pub fn for_replay(
        &mut self,
        context: &ContextState,
        (original, is_instrumented): (GraphExec, bool),
        launches: impl Iterator<Item = Option<(Node, KernelNode)>>,
    ) -> Option<&[GraphExec]> {
        self.repeats += 1;
        let is_due = self.repeats >= REPEATS << self.attempts.saturating_sub(EARLY_ATTEMPTS).min(32);
        if !self.is_current
            && is_due
            && (is_instrumented || !self.is_whole)
            && !context.process.captures.any()
        {
            (self.repeats, self.attempts) = (0, self.attempts + 1);
            let (driver, _current) = (context.process.driver, context.make_current().ok()?);
            let (launches, parts) =
                (launches.collect::<Option<Vec<_>>>()?, nodes_of_parts(driver, self.clone).ok()?);
            self.is_whole = parts.len() == 1;
            if (is_instrumented || !self.is_whole) && driver.capacity().ok()?.free >= MARGIN_BYTES {
                let own = context.resources().ok()?.stream;
                let timeout = if is_instrumented { TIMEOUT } else { CUTTING_TIMEOUT };
                let made = context
                    .idle
                    .run(timeout, || self.instantiate((driver, own), original, &launches, &parts));
                self.is_current = matches!(made, Ok(Some(Ok(()))));
            }
        }
        self.is_current.then_some(&self.execs)
    }

    fn instantiate(
        &mut self,
        (driver, stream): (&dyn Driver, Stream),
        like: GraphExec,
        launches: &[(Node, KernelNode)],
        parts: &[Vec<Node>],
    ) -> cuda::Result<()> {
        self.destroy_execs(driver)?;
        launches
            .iter()
            .try_for_each(|(node, launch)| driver.set_cloned_kernel_node(self.clone, *node, launch))?;
        for index in 0..parts.len() {
            let others = [&parts[..index], &parts[index + 1..]].concat().concat();
            let part = driver.clone_graph(self.clone)?;
            let made =
                driver.remove_cloned_nodes(part, &others).and_then(|()| driver.instantiate_like(part, like));
            driver.destroy_graph(part)?;
            self.execs.push(made?);
        }
        // Once the first part has started, the others must not fail for want of memory.
        self.execs[1..].iter().try_for_each(|&exec| driver.upload_graph(exec, stream))
    }

    fn destroy_execs(&mut self, driver: &dyn Driver) -> cuda::Result<()> {
        self.execs.drain(..).try_for_each(|old| driver.destroy_exec(old))
    }

    /// Lets go of the instrumented copies, which are about to be unloaded.
    pub fn restore(&mut self, context: &ContextState, kernels: &[GraphKernel]) -> cuda::Result<()> {
        self.invalidate();
        if std::mem::take(&mut self.attempts) == 0 {
            return Ok(());
        }
        let driver = context.process.driver;
        self.destroy_execs(driver)?;
        kernels.iter().try_for_each(|it| driver.set_cloned_kernel_node(self.clone, it.handle, &it.launch))
    }

    /// A replay that is still running is not disturbed. A failure only leaks memory.
    pub fn destroy(mut self, context: &ContextState) {
        let driver = context.process.driver;
        drop(context.is_usable().then(|| self.destroy_execs(driver)));
        drop(driver.destroy_graph(self.clone));
    }
}
