//! The program's memory, as far as kernels can reach it.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use gpuinst_cuda::{AllocationKind, NewAllocation, Stream};
use serde::{Deserialize, Serialize};

use crate::{Context, ContextBuffer, Result};

/// A piece of memory that the program has from the driver. No two that are live overlap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Allocation {
    /// A number that no other in this process has had. Later ones have higher numbers.
    pub number: u64,
    /// The address by which kernels reach it.
    pub address: u64,
    /// Its size, as the program asked for it.
    pub bytes: u64,
    /// How many bytes after its end are known to be nobody's: its guard band, or the gap after a variable.
    pub padding: u64,
    /// Where it came from.
    pub kind: AllocationKind,
    /// The [`id`](Context::id) of the context that made it, if one was current.
    pub context_id: Option<u64>,
    /// Whether kernels may write to it.
    pub is_writable: bool,
    /// A variable's name in the binary.
    pub name: Option<Arc<str>>,
    /// The [number](crate::Launch::number) of the first launch after it was made.
    pub first_launch: u64,
    /// After [`Tracking::tensors`], whether it turned out that PyTorch, CuPy or JAX made it. They keep theirs to the end.
    pub is_frameworks: bool,
}

impl Allocation {
    #[doc(hidden)]
    pub fn new(new: NewAllocation, number: u64, context_id: Option<u64>, first_launch: u64) -> Self {
        let NewAllocation { kind, address, bytes, padding, is_writable, name, .. } = new;
        let name = name.map(Into::into);
        Self {
            number,
            address,
            bytes,
            padding,
            kind,
            context_id,
            is_writable,
            name,
            first_launch,
            is_frameworks: false,
        }
    }

    /// Its addresses.
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.bytes
    }
}

/// What is done to the program's allocations. [`Init::track_allocations`](crate::Init::track_allocations) gives
/// it, to be changed. By default nothing is.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tracking {
    #[doc(hidden)]
    pub guard_bytes: u64,
    #[doc(hidden)]
    pub quarantine_bytes: u64,
    #[doc(hidden)]
    pub has_transfers: bool,
    #[doc(hidden)]
    pub has_tensors: bool,
    #[doc(hidden)]
    pub has_contents: bool,
}

impl Tracking {
    /// Adds a guard band of at least `bytes` after each plain, pitched, managed, pool and pinned allocation. After
    /// plain and pitched ones the band is filled with a pattern, and a write to it is reported as
    /// [`Change::Overwritten`]. Bands take at most 1/64 of the GPU's memory, and none are added while memory is
    /// short. A driver call that touches a band or quarantined memory fails, as it would without them.
    pub fn guard_bands(&mut self, bytes: u32) -> &mut Self {
        self.guard_bytes = bytes.into();
        self
    }

    /// Keeps up to so many bytes of freed plain, pitched and managed allocations from the driver, so that their
    /// addresses are not given out again at once.
    pub fn quarantine(&mut self, bytes: u64) -> &mut Self {
        self.quarantine_bytes = bytes;
        self
    }

    /// Has [`Tool::at_transfer`](crate::Tool::at_transfer) called for the program's copies and memsets.
    pub fn transfers(&mut self) -> &mut Self {
        self.has_transfers = true;
        self
    }

    /// Follows the allocators of PyTorch and CuPy, and any that uses NVTX's memory API, so that launches have their
    /// [tensors](crate::Launch::tensors).
    pub fn tensors(&mut self) -> &mut Self {
        self.has_tensors = true;
        self
    }

    /// Adds the changes [`Suballocated`](Change::Suballocated) and [`Written`](Change::Written), which only the context
    /// that made the allocation hears of.
    pub fn contents(&mut self) -> &mut Self {
        self.has_contents = true;
        self.transfers().tensors()
    }
}

/// What has happened to an [`Allocation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Change {
    /// The program has it now. A new context hears this of all that are live.
    Made,
    /// The program has given it up.
    Freed,
    /// The driver has it back, and may use its addresses for anything. This follows `Freed`, after any quarantine.
    Released,
    /// Something has written to its guard band, first at so many bytes past its end.
    Overwritten(u64),
    /// An allocator has given out so many bytes from this address on, and what they hold is undefined. They may go on
    /// into later maps of virtual memory, as may the next.
    #[allow(missing_docs, reason = "the variant describes them")]
    Suballocated { address: u64, bytes: u64 },
    /// A copy, a memset or a launch that runs unchanged may have written to so many bytes from this address on.
    #[allow(missing_docs, reason = "the variant describes them")]
    Written { address: u64, bytes: u64 },
}

/// What [`Tool::at_allocation`](crate::Tool::at_allocation) gets.
pub struct AllocationEvent<'a> {
    /// The context that is being told. Kernels may reach the memory of other contexts, so each hears of all.
    pub context: Context<'a>,
    /// What it is about.
    pub allocation: &'a Allocation,
    /// What has happened.
    pub change: Change,
    /// The [number](crate::Launch::number) of the first launch after it.
    pub next_launch: u64,
    /// The program's stream, if the change is in stream order.
    #[doc(hidden)]
    pub stream: Option<Stream>,
}

impl AllocationEvent<'_> {
    /// Whether the change is ordered in one of the program's streams, as `cuMemFreeAsync` is.
    pub fn is_in_stream_order(&self) -> bool {
        self.stream.is_some()
    }

    /// Copies `values` into `buffer` from `index` on, so that kernels see them from when the change takes effect:
    /// in stream order, or else from the next launch on. It does not wait for the GPU.
    pub fn write<T: Pod>(&self, buffer: &ContextBuffer<T>, index: usize, values: &[T]) -> Result<()> {
        let Context { memory, stream: own, .. } = self.context;
        let to = self.context.address_of(buffer, index, values.len())?;
        let bytes = bytemuck::cast_slice(values);
        memory.send(to, bytes, self.stream.unwrap_or(own))
    }

    /// Sets these elements of `buffer` to `byte`, in the same order as [`write`](Self::write).
    pub fn fill(&self, buffer: &ContextBuffer<u8>, elements: Range<usize>, byte: u8) -> Result<()> {
        let Context { memory, stream: own, .. } = self.context;
        let to = self.context.address_of(buffer, elements.start, elements.len())?;
        memory.fill(to, byte, elements.len(), self.stream.unwrap_or(own))
    }
}
