//! A launch, before it starts and after it has finished.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytemuck::Pod;
use gpuinst_results::Caller;

use super::arg::Scalar;
use super::needs::Choices;
use super::plan::block_counting;
use super::samples::Sampled;
use crate::cuda::{self, Shape};
use crate::engine::Instrumented;
use crate::runtime::channel::tickets::Ticket;
use crate::runtime::kernel::{Kernel, Prepared};
use crate::{Block, Counting, Counts, Function, LaunchBuffer, LaunchSums, LaunchValue, Summable, Sums};
use crate::{Channel, CodeObject, Delivery, Samples};

/// One execution of a kernel.
#[derive(Clone, Debug)]
pub struct Launch {
    pub(crate) number: u64,
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) shape: Shape,
    pub(crate) context_id: u64,
    pub(crate) is_graph_node: bool,
    pub(crate) caller: Option<Arc<Caller>>,
    /// Which of its kernel's instrumented forms it runs.
    pub(crate) is_tuned: bool,
    pub(crate) choices: Choices,
    /// With how much memory the tool wants it stored.
    pub(crate) dump: Option<crate::Reach>,
    /// If the tool has a channel, from when it is ready.
    pub(crate) ticket: Option<Arc<Ticket>>,
}

impl Launch {
    /// Only for a launch that was found ready to run instrumented.
    pub(crate) fn prepared(&self) -> (&Prepared, &dyn Instrumented) {
        let prepared = self.kernel.prepared().expect("the kernel of a ready launch is prepared");
        (prepared, prepared.instrumented(self.is_tuned))
    }

    /// Says why its records may stop short, or with `None` that they are whole.
    pub(crate) fn explain(&self, problem: Option<&str>) {
        self.ticket.iter().for_each(|ticket| *ticket.sender.problem.lock() = problem.map(String::from));
    }

    pub(crate) fn caller(&self) -> &Caller {
        self.caller.as_deref().unwrap_or(Caller::UNKNOWN)
    }

    /// Its number among all the launches of the process, from 0, selected or not.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The kernel's demangled name.
    pub fn name(&self) -> &str {
        self.kernel.demangled()
    }

    /// The kernel's name in the binary.
    pub fn mangled_name(&self) -> &str {
        &self.kernel.target.name
    }

    /// Blocks in the grid.
    pub fn grid(&self) -> [u32; 3] {
        self.shape.grid
    }

    /// Threads in a block.
    pub fn block(&self) -> [u32; 3] {
        self.shape.block
    }

    /// Dynamic shared memory for each block, in bytes.
    pub fn shared_bytes(&self) -> u32 {
        self.shape.shared_bytes
    }

    /// The [`id`](crate::Context::id) of its context.
    pub fn context_id(&self) -> u64 {
        self.context_id
    }

    /// Whether it is a node of a graph that is being replayed.
    pub fn is_graph_node(&self) -> bool {
        self.is_graph_node
    }

    /// The NVTX ranges that were open when it was made, the outermost first.
    pub fn ranges(&self) -> &[String] {
        &self.caller().ranges
    }

    /// The host's stack when it was made, the innermost frame first. It is empty unless the user gave `--stack`.
    pub fn stack(&self) -> &[String] {
        &self.caller().stack
    }

    /// What its kernel was loaded from, if the tool [tracks](crate::Init::track_code_objects) that.
    pub fn code_object(&self) -> Option<&CodeObject> {
        self.kernel.object.as_ref()
    }
}

/// A launch that is about to start. It is instrumented unless the tool says otherwise.
pub struct Starting<'a> {
    pub(crate) launch: &'a mut Launch,
    pub(crate) arguments: ReadArguments<'a>,
    pub(crate) skipped: bool,
}

pub(crate) type ReadArguments<'a> = &'a dyn Fn() -> cuda::Result<Vec<Vec<u8>>>;

impl fmt::Debug for Starting<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Starting").field("launch", &self.launch).finish_non_exhaustive()
    }
}

impl Starting<'_> {
    /// The bytes of each of the kernel's arguments, in order.
    pub fn arguments(&self) -> Result<Vec<Vec<u8>>> {
        (self.arguments)().context("the launch's arguments could not be read")
    }

    /// Has this launch run the original kernel. It gets no result.
    pub fn skip(&mut self) {
        self.skipped = true;
    }

    /// Chooses what the probes of this launch get for `name`.
    pub fn set<T: Scalar>(&mut self, name: &LaunchValue<T>, value: T) {
        self.launch.choices.set(name.key, value.bits());
    }

    /// Gives `buffer` at least `length` elements in this launch.
    pub fn reserve<T: Pod>(&mut self, buffer: &LaunchBuffer<T>, length: usize) {
        self.launch.choices.set(buffer.key, length as u64);
    }
}

impl Deref for Starting<'_> {
    type Target = Launch;
    fn deref(&self) -> &Launch {
        self.launch
    }
}

/// An instrumented launch whose results have arrived.
#[derive(Debug)]
pub struct Finished<'a> {
    pub(crate) launch: &'a Launch,
    pub(crate) prepared: &'a Prepared,
    pub(crate) counting: Counting,
    /// The value of each counter.
    pub(crate) values: &'a [u64],
    /// The probes' slots, and the cells of their buffers.
    pub(crate) sums: &'a [u64],
    pub(crate) buffers: &'a [u64],
    pub(crate) sampled: &'a Sampled,
}

impl<'a> Finished<'a> {
    /// The kernel, and then each of its callees.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = Function<'a>> + use<'a> {
        self.prepared.code.functions()
    }

    /// What [`Plan::count`](crate::Plan::count) asked for.
    pub fn counts(&self) -> Counts<'a> {
        self.counts_as(self.counting)
    }

    /// What the plan asked to have counted in this way.
    pub fn counts_as(&self, counting: Counting) -> Counts<'a> {
        Counts {
            code: &self.prepared.code,
            served: self.prepared.plan.counters.served(counting),
            values: self.values,
        }
    }

    /// What [`Plan::count_block`](crate::Plan::count_block) asked for, or `None` if it did not.
    pub fn executions(&self, block: Block) -> Option<u64> {
        self.counts_as(block_counting(self.counting)).of(block.first())
    }

    /// What [`Init::sample_pcs`](crate::Init::sample_pcs) asked for. Without that there are none.
    pub fn samples(&self) -> Samples<'a> {
        Samples { code: &self.prepared.code, sampled: self.sampled }
    }

    /// What the probes left in `buffer`. It is empty if the kernel's plan passes it to no probe.
    pub fn buffer<T: Pod>(&self, buffer: &LaunchBuffer<T>) -> Vec<T> {
        let bytes = self.prepared.needs.bytes(&self.launch.choices, buffer.key, self.buffers);
        bytes.chunks_exact(size_of::<T>().max(1)).map(bytemuck::pod_read_unaligned).collect()
    }

    /// How many records the probes sent through `channel`.
    pub fn delivery<T>(&self, channel: &Channel<T>) -> Delivery {
        self.launch.ticket.as_ref().map(|ticket| ticket.sender.delivery(channel.key)).unwrap_or_default()
    }

    /// What the probes added to `sums`.
    pub fn sums<T: Summable>(&self, sums: &LaunchSums<T>) -> Sums<'a, T> {
        Sums { records: self.prepared.needs.records(sums.key), slots: self.sums, element: PhantomData }
    }
}

impl Deref for Finished<'_> {
    type Target = Launch;
    fn deref(&self) -> &Launch {
        self.launch
    }
}
