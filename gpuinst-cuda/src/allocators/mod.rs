//! Hears from the allocators that divide up memory which they have from the driver.

pub mod nvtx;
pub mod pytorch;

use std::ops::Range;

use parking_lot::RwLock;

use crate::handles::Stream;

/// PyTorch and CuPy round each size up to this.
const BLOCK_BYTES: u64 = 512;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Allocated {
        range: Range<u64>,
        /// What its size has been rounded up to a multiple of.
        alignment: u64,
        /// The stream in whose order it can be used, if the allocator says.
        stream: Option<Stream>,
    },
    /// All that starts in this range has been freed.
    Freed(Range<u64>),
}

impl Event {
    /// From the cache of PyTorch or CuPy. `stream` is a `cudaStream_t`.
    pub fn from_cache(address: u64, bytes: u64, stream: usize) -> Self {
        let stream = Some(if stream == 0 { Stream::LEGACY } else { Stream(stream) });
        Self::Allocated { range: address..address + bytes, alignment: BLOCK_BYTES, stream }
    }
}

type Listener = &'static (dyn Fn(Event) + Sync);

static LISTENER: RwLock<Option<Listener>> = RwLock::new(None);

/// `listener` is called on the allocating thread, which may hold the allocator's lock. It must not unwind.
pub fn listen(listener: Option<Listener>) {
    *LISTENER.write() = listener;
}

pub fn tell(event: Event) {
    let listener = (!gpuinst_os::is_forked()).then(|| *LISTENER.read()).flatten();
    listener.into_iter().for_each(|listener| listener(event.clone()));
}
