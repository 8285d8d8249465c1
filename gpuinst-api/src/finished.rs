//! A launch whose results have arrived.

use std::marker::PhantomData;
use std::ops::Deref;

use bytemuck::Pod;
use gpuinst_sass::Counting;

use crate::key::Key;
use crate::plan::{KernelPlan, block_counting};
use crate::samples::Sampled;
use crate::{
    Block, Channel, Counts, Delivery, Function, Launch, LaunchBuffer, LaunchSums, Samples, Summable, Sums,
};

/// An instrumented launch whose results have arrived.
#[derive(Debug)]
pub struct Finished<'a> {
    #[doc(hidden)]
    pub launch: &'a Launch,
    #[doc(hidden)]
    pub plan: &'a KernelPlan,
    #[doc(hidden)]
    pub counting: Counting,
    /// The value of each counter.
    #[doc(hidden)]
    pub values: &'a [u64],
    /// The probes' slots, and the cells of their buffers.
    #[doc(hidden)]
    pub sums: &'a [u64],
    #[doc(hidden)]
    pub buffers: &'a [u64],
    #[doc(hidden)]
    pub sampled: &'a Sampled,
    #[doc(hidden)]
    pub deliveries: &'a [(Key, Delivery)],
}

impl<'a> Finished<'a> {
    /// The kernel, and then each of its callees.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = Function<'a>> + use<'a> {
        self.plan.code.functions()
    }

    /// What [`Plan::count`](crate::Plan::count) asked for.
    pub fn counts(&self) -> Counts<'a> {
        self.counts_as(self.counting)
    }

    /// What the plan asked to have counted in this way.
    pub fn counts_as(&self, counting: Counting) -> Counts<'a> {
        let served = self.plan.instrumentation.counters.served(counting);
        let terms = (counting == self.counting).then_some(&self.plan.opcode_terms);
        Counts { code: &self.plan.code, served, values: self.values, terms }
    }

    /// What [`Plan::count_block`](crate::Plan::count_block) asked for, or `None` if it did not.
    pub fn executions(&self, block: Block) -> Option<u64> {
        self.counts_as(block_counting(self.counting)).of(block.first())
    }

    /// What [`Init::sample_pcs`](crate::Init::sample_pcs) asked for. Without that there are none.
    pub fn samples(&self) -> Samples<'a> {
        Samples { code: &self.plan.code, sampled: self.sampled }
    }

    /// What the probes left in `buffer`. It is empty if the kernel's plan passes it to no probe.
    pub fn buffer<T: Pod>(&self, buffer: &LaunchBuffer<T>) -> Vec<T> {
        let bytes = self.plan.needs.bytes(&self.launch.choices, buffer.key, self.buffers);
        bytes.chunks_exact(size_of::<T>().max(1)).map(bytemuck::pod_read_unaligned).collect()
    }

    /// How many records the probes sent through `channel`.
    pub fn delivery<T>(&self, channel: &Channel<T>) -> Delivery {
        self.deliveries.iter().find(|it| it.0 == channel.key).map(|it| it.1).unwrap_or_default()
    }

    /// What the probes added to `sums`.
    pub fn sums<T: Summable>(&self, sums: &LaunchSums<T>) -> Sums<'a, T> {
        Sums { records: self.plan.needs.records(sums.key), slots: self.sums, element: PhantomData }
    }
}

impl Deref for Finished<'_> {
    type Target = Launch;
    fn deref(&self) -> &Launch {
        self.launch
    }
}
