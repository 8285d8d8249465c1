//! An executable graph of our own, with the instrumented copies, which is replayed in place of the program's.
//!
//! Once a node of an executable graph has been given another function, it starts up to 2 µs later in every replay (H200,
//! driver 580). A graph that is instantiated with those functions has no such delay. The program's executable graph
//! stays bound as well, so ours can be dropped at any time.

use std::time::Duration;

use gpuinst_cuda::{self as cuda, Graph, GraphExec, KernelNode, Node};

use crate::context::ContextState;
use crate::topology::{GraphKernel, Topology};

/// How long a replay waits for the GPU to be idle. Instantiating takes memory, which may wait for running kernels.
const TIMEOUT: Duration = Duration::from_millis(100);
/// With less free memory than this, the GPU is left to the program.
const MARGIN_BYTES: u64 = 256 << 20;
/// The repeated replays after which it is made. Beyond this many attempts, each one doubles that.
const REPEATS: u64 = 2;
const EARLY_ATTEMPTS: u32 = 8;

pub struct OwnExec {
    /// The program's graph as it was instantiated. The program may have changed the original since.
    pub clone: Graph,
    /// It is kept until the next is made, even if it is out of date.
    exec: Option<GraphExec>,
    is_current: bool,
    /// Since it was last tried or went out of date.
    repeats: u64,
    attempts: u32,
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
        Some(Self { clone, exec: None, is_current: false, repeats: 0, attempts: 0 })
    }

    /// The nodes of the program's executable graph may get other launches.
    pub fn invalidate(&mut self) {
        (self.is_current, self.repeats) = (false, 0);
    }

    /// Gives what a replay of `original` that repeats the last one should launch instead. `launches` has all the
    /// kernel nodes as they are in `original`.
    pub fn for_repeat(
        &mut self,
        context: &ContextState,
        original: GraphExec,
        launches: impl Iterator<Item = Option<(Node, KernelNode)>>,
    ) -> Option<GraphExec> {
        self.repeats += 1;
        let is_due = self.repeats >= REPEATS << self.attempts.saturating_sub(EARLY_ATTEMPTS).min(32);
        if !self.is_current && is_due && !context.process.captures.any() {
            (self.repeats, self.attempts) = (0, self.attempts + 1);
            let launches = launches.collect::<Option<Vec<_>>>()?;
            let _current = context.make_current().ok()?;
            if context.process.driver.capacity().ok()?.free >= MARGIN_BYTES {
                let made = context.idle.run(TIMEOUT, || self.instantiate(context, original, &launches));
                self.is_current = matches!(made, Ok(Some(Ok(()))));
            }
        }
        self.exec.filter(|_| self.is_current)
    }

    fn instantiate(
        &mut self,
        context: &ContextState,
        like: GraphExec,
        launches: &[(Node, KernelNode)],
    ) -> cuda::Result<()> {
        let driver = context.process.driver;
        self.exec.take().map_or(Ok(()), |old| driver.destroy_exec(old))?;
        launches
            .iter()
            .try_for_each(|(node, launch)| driver.set_cloned_kernel_node(self.clone, *node, launch))?;
        self.exec = Some(driver.instantiate_like(self.clone, like)?);
        Ok(())
    }

    /// Lets go of the instrumented copies, which are about to be unloaded.
    pub fn restore(&mut self, context: &ContextState, kernels: &[GraphKernel]) -> cuda::Result<()> {
        self.invalidate();
        if std::mem::take(&mut self.attempts) == 0 {
            return Ok(());
        }
        let driver = context.process.driver;
        self.exec.take().map_or(Ok(()), |old| driver.destroy_exec(old))?;
        kernels.iter().try_for_each(|it| driver.set_cloned_kernel_node(self.clone, it.handle, &it.launch))
    }

    /// A replay that is still running is not disturbed. A failure only leaks memory.
    pub fn destroy(self, context: &ContextState) {
        let driver = context.process.driver;
        drop(self.exec.filter(|_| context.is_usable()).map(|exec| driver.destroy_exec(exec)));
        drop(driver.destroy_graph(self.clone));
    }
}
