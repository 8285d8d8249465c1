//! Whether the program may have a device heap. The driver does not tell where that lies, and cannot copy it.

use std::sync::atomic::{AtomicBool, Ordering};

use gpuinst_api::internal::Image;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

/// How the name ends of each function of the driver's that takes memory from the heap.
const ALLOCATOR: &[u8] = b"malloc\0";

#[derive(Default)]
pub struct DeviceHeap {
    may_exist: AtomicBool,
    /// The digests of the cubins that have been looked at.
    searched: Mutex<FxHashSet<u128>>,
}

impl DeviceHeap {
    /// The program has loaded this code. What it allocates outlives it.
    pub fn note(&self, image: &Image) {
        let is_new = !self.may_exist() && self.searched.lock().insert(image.digest);
        if is_new && image.bytes().windows(ALLOCATOR.len()).any(|name| name == ALLOCATOR) {
            self.may_exist.store(true, Ordering::Relaxed);
        }
    }

    pub fn may_exist(&self) -> bool {
        self.may_exist.load(Ordering::Relaxed)
    }
}
