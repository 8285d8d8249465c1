//! Page-locked host memory that kernels can reach.

use std::ops::Range;
use std::sync::atomic::AtomicU64;

use crate::cuda::HostBuffer;
use crate::cuda::{Result, SharedMemory};

use super::LibCuda;

const MAPPED_TO_DEVICE: u32 = 2;

impl LibCuda {
    pub(super) fn pinned(&self, cells: usize) -> Result<Pinned> {
        let host = self.relaxed(|| call!(|host| self.cuMemHostAlloc(host, cells * 8, MAPPED_TO_DEVICE)))?;
        let device = call!(|device| self.cuMemHostGetDevicePointer_v2(device, host, 0))?;
        Ok(Pinned { host, device, cells })
    }
}

/// The driver frees it with its context, which the runtime closes first.
pub(super) struct Pinned {
    host: usize,
    device: u64,
    cells: usize,
}

impl SharedMemory for Pinned {
    fn device_address(&self) -> u64 {
        self.device
    }

    fn cells(&self) -> &[AtomicU64] {
        // SAFETY: the allocation has this many aligned cells, which kernels write whole. The runtime drops
        // it before its context ends.
        unsafe { std::slice::from_raw_parts(self.host as *const AtomicU64, self.cells) }
    }
}

impl HostBuffer for Pinned {
    fn device_address(&self) -> u64 {
        self.device
    }

    fn read(&self, range: Range<usize>, values: &mut Vec<u64>) {
        // SAFETY: the allocation has this many cells, and is read only while its context is open
        // and no kernel writes to it.
        values.extend_from_slice(
            &unsafe { std::slice::from_raw_parts(self.host as *const u64, self.cells) }[range],
        );
    }
}
