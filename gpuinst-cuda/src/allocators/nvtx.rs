//! NVTX's memory extension, as `nvToolsExtMem.h` declares it, through which any allocator can tell of its regions.
//!
//! The handle of a heap or a region is its address.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ops::Range;

use parking_lot::Mutex;

use super::{Event, tell};
use crate::sys::*;

/// What NVTX passes to a tool for each of its extensions.
#[repr(transparent)]
pub struct Module(*const nvtxExtModuleInfo_t);

/// The end of each heap by its start.
static HEAPS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

/// # Safety
/// `first` points to so many `T`s, which are `step` bytes apart.
unsafe fn elements<T: Copy>(first: *const T, count: usize, step: usize) -> impl Iterator<Item = T> {
    // SAFETY: the caller's promise.
    (0..count).map(move |index| unsafe { first.byte_add(index * step).read_unaligned() })
}

fn addresses(range: nvtxMemVirtualRangeDesc_t) -> Range<u64> {
    range.ptr as u64..(range.ptr as u64).saturating_add(range.size as u64)
}

fn allocated(range: nvtxMemVirtualRangeDesc_t) {
    tell(Event::Allocated { range: addresses(range), alignment: 1, stream: None });
}

extern "C" fn register_heap(_domain: u64, heap: &nvtxMemHeapDesc_t) -> u64 {
    // SAFETY: the type tells what the description is.
    let range = (heap.type_ == NVTX_MEM_TYPE_VIRTUAL_ADDRESS)
        .then(|| addresses(unsafe { heap.typeSpecificDesc.cast::<nvtxMemVirtualRangeDesc_t>().read() }));
    range
        .inspect(|range| _ = HEAPS.lock().insert(range.start, range.end))
        .map_or(u64::MAX, |range| range.start)
}

extern "C" fn unregister_heap(_domain: u64, heap: u64) {
    let end = HEAPS.lock().remove(&heap);
    end.into_iter().for_each(|end| tell(Event::Freed(heap..end)));
}

extern "C" fn reset_heap(_domain: u64, heap: u64) {
    let end = HEAPS.lock().get(&heap).copied();
    end.into_iter().for_each(|end| tell(Event::Freed(heap..end)));
}

extern "C" fn register_regions(_domain: u64, batch: &nvtxMemRegionsRegisterBatch_t) {
    let count = if batch.regionType == NVTX_MEM_TYPE_VIRTUAL_ADDRESS { batch.regionCount } else { 0 };
    // SAFETY: the type tells what the elements are. The handles have room for as many, or are null.
    unsafe {
        for (index, range) in
            elements(batch.regionDescElements.cast(), count, batch.regionDescElementSize).enumerate()
        {
            allocated(range);
            if !batch.regionHandleElementsOut.is_null() {
                batch.regionHandleElementsOut.add(index).write(range.ptr.cast_mut().cast());
            }
        }
    }
}

extern "C" fn resize_regions(_domain: u64, batch: &nvtxMemRegionsResizeBatch_t) {
    let count = if batch.regionType == NVTX_MEM_TYPE_VIRTUAL_ADDRESS { batch.regionDescCount } else { 0 };
    // SAFETY: the type tells what the elements are.
    unsafe { elements(batch.regionDescElements.cast(), count, batch.regionDescElementSize) }
        .for_each(allocated);
}

extern "C" fn unregister_regions(_domain: u64, batch: &nvtxMemRegionsUnregisterBatch_t) {
    // SAFETY: each element is a pointer or a handle.
    let all = unsafe { elements(batch.refElements.cast::<u64>(), batch.refCount, batch.refElementSize) };
    all.for_each(|address| tell(Event::Freed(address..address.saturating_add(1))));
}

/// Fills in the functions of one copy of an extension, and says whether it is one that we know.
pub fn attach(module: Module) -> c_int {
    let ours = [
        (NVTX3EXT_CBID_nvtxMemHeapRegister, register_heap as *const ()),
        (NVTX3EXT_CBID_nvtxMemHeapUnregister, unregister_heap as _),
        (NVTX3EXT_CBID_nvtxMemHeapReset, reset_heap as _),
        (NVTX3EXT_CBID_nvtxMemRegionsRegister, register_regions as _),
        (NVTX3EXT_CBID_nvtxMemRegionsResize, resize_regions as _),
        (NVTX3EXT_CBID_nvtxMemRegionsUnregister, unregister_regions as _),
    ];
    // SAFETY: only NVTX makes a `Module`. Each slot is a function pointer, whose type is that of our function with the
    // same index.
    unsafe {
        let module = &*module.0;
        let ids = [module.moduleId, module.compatId].map(u32::from);
        if ids != [NVTX_EXT_MODULEID_MEM, NVTX_EXT_COMPATID_MEM] || module.segmentsCount == 0 {
            return 0;
        }
        let segment = &*module.segments;
        for (index, function) in ours.into_iter().filter(|it| (it.0 as usize) < segment.slotCount) {
            segment.functionSlots.add(index as usize).write(function as isize);
        }
    }
    1
}
