//! The driver functions that only the tracking of allocations calls.

use std::ops::Range;

use anyhow::Context as _;

/// Each call acts on the current context, and gives `None` if the driver refuses it.
pub trait MemoryDriver: Send + Sync {
    /// It waits for the work of the device.
    fn free(&self, address: u64) -> Option<()>;
    fn free_bytes(&self) -> Option<u64>;
    /// The allocation that holds `address`.
    fn range_of(&self, address: u64) -> Option<Range<u64>>;
    /// The address by which kernels reach page-locked host memory.
    fn device_address(&self, host: u64) -> Option<u64>;
}

/// Those functions in `libcuda`.
pub struct LibMemory {
    free: unsafe extern "C" fn(u64) -> u32,
    info: unsafe extern "C" fn(*mut u64, *mut u64) -> u32,
    range: unsafe extern "C" fn(*mut u64, *mut u64, u64) -> u32,
    device_pointer: unsafe extern "C" fn(*mut u64, u64, u32) -> u32,
    _library: libloading::Library,
}

impl LibMemory {
    pub fn load() -> anyhow::Result<Self> {
        // SAFETY: this is NVIDIA's driver, and the signatures are those of `cuda.h`.
        unsafe {
            let library =
                libloading::Library::new("libcuda.so.1").context("the NVIDIA driver was not found")?;
            Ok(Self {
                free: *library.get(b"cuMemFree_v2")?,
                info: *library.get(b"cuMemGetInfo_v2")?,
                range: *library.get(b"cuMemGetAddressRange_v2")?,
                device_pointer: *library.get(b"cuMemHostGetDevicePointer_v2")?,
                _library: library,
            })
        }
    }
}

impl MemoryDriver for LibMemory {
    fn free(&self, address: u64) -> Option<()> {
        // SAFETY: the driver checks the address.
        (unsafe { (self.free)(address) } == 0).then_some(())
    }

    fn free_bytes(&self) -> Option<u64> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to locals.
        (unsafe { (self.info)(&raw mut free, &raw mut total) } == 0).then_some(free)
    }

    fn range_of(&self, address: u64) -> Option<Range<u64>> {
        let (mut start, mut bytes) = (0, 0);
        // SAFETY: the pointers are to locals, and the driver checks the address.
        (unsafe { (self.range)(&raw mut start, &raw mut bytes, address) } == 0)
            .then_some(start..start + bytes)
    }

    fn device_address(&self, host: u64) -> Option<u64> {
        let mut device = 0;
        // SAFETY: as above.
        (unsafe { (self.device_pointer)(&raw mut device, host, 0) } == 0).then_some(device)
    }
}
