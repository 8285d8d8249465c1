//! Tells the tools when the contents of memory become undefined, and when something that they cannot see writes them.

use std::ops::Range;

use gpuinst_api::Change;
use gpuinst_cuda::Stream;

use super::tracker::Allocations;

impl Allocations {
    pub fn follows_contents(&self) -> bool {
        self.tracking.has_contents && self.is_any_tool_on()
    }

    /// An allocator has given out `range`, for use in the order of `stream`.
    pub fn tell_suballocated(&self, range: Range<u64>, stream: Stream) {
        let change = Change::Suballocated { address: range.start, bytes: range.end - range.start };
        // After an idle stream, the program may use the memory in any other at once.
        self.tell_contents(range.start, change, || {
            Some(stream).filter(|&it| self.driver.is_idle(it) == Ok(false))
        });
    }

    /// Without a stream, it holds from the next launch on.
    pub fn tell_written(&self, range: Range<u64>, stream: Option<Stream>) {
        let change = Change::Written { address: range.start, bytes: range.end - range.start };
        self.tell_contents(range.start, change, || stream);
    }

    pub fn tell_all_written(&self, stream: Option<Stream>) {
        self.live().iter().for_each(|allocation| self.tell_written(allocation.range(), stream));
    }

    fn tell_contents(&self, address: u64, change: Change, stream: impl FnOnce() -> Option<Stream>) {
        let Some(allocation) = self.follows_contents().then(|| self.holding(address)).flatten() else {
            return;
        };
        let owner = self.readback.contexts.all().into_iter().find(|it| Some(it.id) == allocation.context_id);
        if let Some(owner) = owner
            && let Ok(_current) = owner.make_current()
        {
            let stream = stream().filter(|&it| self.process.is_stream_of(owner.handle, it));
            self.changing().tell_one(owner.id, &allocation, change, stream.map(|it| (owner.handle, it)));
        }
    }
}
