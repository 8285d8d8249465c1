//! Merges requests to count instructions into as few counters as possible.

use std::collections::BTreeMap;

use super::probing::Probing;
use super::profile::Profile;
use crate::analysis::Kernel;
use crate::types::{Guard, RegisterSet};

/// What one execution of an instruction adds to its count.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub enum Unit {
    /// One for the warp.
    #[default]
    Warps,
    /// One for each active thread.
    Threads,
}

/// How instructions are counted. The default counts warps, whatever their guards say.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct Counting {
    /// Warps or threads.
    pub unit: Unit,
    /// Leaves out the threads whose guard is false. A warp counts if any of its threads is left.
    pub exclude_predicated_off: bool,
}

/// One counter of the executions of a block, or of an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Counter {
    pub block: usize,
    pub unit: Unit,
    pub guard: Option<Guard>,
    /// The id of the instruction before which it must be incremented, as where its guard holds the right value.
    /// Without one, any place in the block will do.
    pub before: Option<usize>,
}

impl Counter {
    /// Whether it is incremented by one each time, so that nothing needs to be computed.
    pub fn adds_one(&self) -> bool {
        self.unit == Unit::Warps && self.guard.is_none()
    }

    /// The id of the first instruction before which it can be incremented.
    pub fn place(&self, kernel: &Kernel) -> usize {
        self.before.unwrap_or(kernel.blocks()[self.block].ids.start)
    }
}

/// The counters that give the requested counts of one kernel. By default there is none at all.
#[derive(Clone, Debug, Default)]
pub struct Counters {
    pub(crate) counters: Vec<Counter>,
    served: BTreeMap<Counting, Vec<(u32, u32)>>,
    pub(crate) profile: Option<Profile>,
    /// Whether there may be a converged path.
    pub(crate) may_derive: bool,
}

impl Counters {
    /// The counter that `new` always makes: the warps that executed the kernel's first block.
    pub const ENTRY: usize = 0;

    /// Merges `requests`, each the id of an instruction of `kernel` and how to count it.
    pub fn new(kernel: &Kernel, requests: impl IntoIterator<Item = (usize, Counting)>) -> Self {
        Self::with_probes(kernel, requests, &Probing::default())
    }

    /// The same for a kernel with probes, which may assign to guards. Counters come after the probes at
    /// their place.
    pub fn with_probes(
        kernel: &Kernel,
        requests: impl IntoIterator<Item = (usize, Counting)>,
        probing: &Probing,
    ) -> Self {
        let mut assigned = BTreeMap::<usize, RegisterSet>::new();
        for call in probing.calls.iter().filter(|call| call.result.is_some()) {
            *assigned.entry(call.side.next(call.id)).or_default() |= call.writes();
        }
        let mut requests: Vec<(usize, Counting)> = requests.into_iter().collect();
        requests.sort_unstable();
        requests.dedup();
        let follows_guards = requests.iter().any(|(_, counting)| counting.exclude_predicated_off);
        let mut requests = requests.into_iter().peekable();

        let mut counters = vec![Counter { block: 0, unit: Unit::Warps, guard: None, before: None }];
        let mut served = BTreeMap::<Counting, Vec<(u32, u32)>>::new();
        // The counters of this block that the next instruction can share.
        let mut open = vec![Self::ENTRY];
        for (block, ids) in kernel.blocks().iter().map(|block| block.ids.clone()).enumerate() {
            for instruction in &kernel.instructions()[ids] {
                while let Some((id, counting)) = requests.next_if(|&(id, _)| id == instruction.id()) {
                    let guard = instruction.guard().filter(|_| counting.exclude_predicated_off);
                    let serves = |c: &Counter| c.unit == counting.unit && c.guard == guard;
                    let counter = open.iter().copied().find(|&c| serves(&counters[c])).unwrap_or_else(|| {
                        open.push(counters.len());
                        counters.push(Counter {
                            block,
                            unit: counting.unit,
                            guard,
                            before: guard.map(|_| id),
                        });
                        counters.len() - 1
                    });
                    served.entry(counting).or_default().push((id as u32, counter as u32));
                }
                if follows_guards {
                    let writes = instruction.writes()
                        | assigned.get(&(instruction.id() + 1)).copied().unwrap_or_default();
                    open.retain(|&c| counters[c].guard.is_none_or(|guard| !writes.contains(guard.predicate)));
                }
            }
            open.clear();
        }
        let is_every_block = counters.len() == kernel.blocks().len()
            && counters.iter().enumerate().all(|(block, it)| it.block == block && it.adds_one());
        let only_counts = probing.all_calls().next().is_none() && probing.removed.is_empty();
        let may_derive = is_every_block && only_counts && kernel.pointers.calls.is_empty();
        Self { counters, served, profile: None, may_derive }
    }

    /// The same counters, with an execution profile. The rewriter then gives registers to the busiest, and derives
    /// what counts it can from others. The counts are right whatever later launches do.
    pub fn with_profile(&self, profile: &Profile) -> Self {
        let mut profile = profile.clone();
        profile.values.resize(self.counters.len(), 0);
        Self { may_derive: self.can_derive(&profile), profile: Some(profile), ..self.clone() }
    }

    pub(crate) fn with_even_profile(&self) -> Self {
        let mut profile = Profile::default();
        profile.add(1, &vec![1; self.counters.len()], 1);
        self.with_profile(&profile)
    }

    /// The same counters, each of which is kept in full.
    pub fn without_derived(self) -> Self {
        Self { may_derive: false, ..self }
    }

    /// Whether counts can be derived, given this profile. That takes a counter of warps for every block, no probes, and a
    /// first block that each warp of a grid executes once.
    pub fn can_derive(&self, profile: &Profile) -> bool {
        self.may_derive && profile.values.get(Self::ENTRY) == Some(&profile.warps())
    }

    /// How often warps have incremented each counter, by the profile.
    pub(crate) fn weights(&self) -> Option<Vec<u64>> {
        let warps = |(counter, &value): (&Counter, &u64)| {
            if counter.unit == Unit::Threads { value.div_ceil(32) } else { value }
        };
        Some(self.counters.iter().zip(&self.profile.as_ref()?.values).map(warps).collect())
    }

    /// For each counter: the id of an instruction before which it can be incremented, its unit and its guard.
    pub fn places(&self, kernel: &Kernel) -> impl Iterator<Item = (usize, Unit, Option<Guard>)> {
        self.counters.iter().map(|it| (it.place(kernel), it.unit, it.guard))
    }

    /// The id of each instruction that is counted in this way, with the index of its counter.
    pub fn served(&self, counting: Counting) -> &[(u32, u32)] {
        self.served.get(&counting).map_or(&[], Vec::as_slice)
    }
}
