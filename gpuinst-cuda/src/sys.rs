// Generated from NVIDIA's headers by xtask/tests/cuda_bindings.rs.
use std::ffi;
pub type CUcontext = crate::handles::Context;
pub type CUevent = crate::handles::Event;
pub type CUfunction = crate::handles::Function;
pub type CUgraph = crate::handles::Graph;
pub type CUgraphExec = crate::handles::GraphExec;
pub type CUgraphNode = crate::handles::Node;
pub type CUgreenCtx = crate::handles::GreenContext;
pub type CUkernel = crate::handles::Function;
pub type CUlibrary = crate::handles::Library;
pub type CUmodule = crate::handles::Module;
pub type CUstream = crate::handles::Stream;

#[repr(C)]
#[derive(Copy, Clone, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct __BindgenBitfieldUnit<Storage> {
    storage: Storage,
}
impl<Storage> __BindgenBitfieldUnit<Storage> {
    #[inline]
    pub const fn new(storage: Storage) -> Self {
        Self { storage }
    }
}
impl<Storage> __BindgenBitfieldUnit<Storage>
where
    Storage: AsRef<[u8]> + AsMut<[u8]>,
{
    #[inline]
    fn extract_bit(byte: u8, index: usize) -> bool {
        let bit_index = if cfg!(target_endian = "big") {
            7 - (index % 8)
        } else {
            index % 8
        };
        let mask = 1 << bit_index;
        byte & mask == mask
    }
    #[inline]
    pub fn get_bit(&self, index: usize) -> bool {
        debug_assert!(index / 8 < self.storage.as_ref().len());
        let byte_index = index / 8;
        let byte = self.storage.as_ref()[byte_index];
        Self::extract_bit(byte, index)
    }
    #[inline]
    pub unsafe fn raw_get_bit(this: *const Self, index: usize) -> bool {
        debug_assert!(index / 8 < core::mem::size_of::<Storage>());
        let byte_index = index / 8;
        let byte = unsafe {
            *(core::ptr::addr_of!((*this).storage) as *const u8)
                .offset(byte_index as isize)
        };
        Self::extract_bit(byte, index)
    }
    #[inline]
    fn change_bit(byte: u8, index: usize, val: bool) -> u8 {
        let bit_index = if cfg!(target_endian = "big") {
            7 - (index % 8)
        } else {
            index % 8
        };
        let mask = 1 << bit_index;
        if val { byte | mask } else { byte & !mask }
    }
    #[inline]
    pub fn set_bit(&mut self, index: usize, val: bool) {
        debug_assert!(index / 8 < self.storage.as_ref().len());
        let byte_index = index / 8;
        let byte = &mut self.storage.as_mut()[byte_index];
        *byte = Self::change_bit(*byte, index, val);
    }
    #[inline]
    pub unsafe fn raw_set_bit(this: *mut Self, index: usize, val: bool) {
        debug_assert!(index / 8 < core::mem::size_of::<Storage>());
        let byte_index = index / 8;
        let byte = unsafe {
            (core::ptr::addr_of_mut!((*this).storage) as *mut u8)
                .offset(byte_index as isize)
        };
        unsafe { *byte = Self::change_bit(*byte, index, val) };
    }
    #[inline]
    pub fn get(&self, bit_offset: usize, bit_width: u8) -> u64 {
        debug_assert!(bit_width <= 64);
        debug_assert!(bit_offset / 8 < self.storage.as_ref().len());
        debug_assert!(
            (bit_offset + (bit_width as usize)) / 8 <= self.storage.as_ref().len(),
        );
        let mut val = 0;
        for i in 0..(bit_width as usize) {
            if self.get_bit(i + bit_offset) {
                let index = if cfg!(target_endian = "big") {
                    bit_width as usize - 1 - i
                } else {
                    i
                };
                val |= 1 << index;
            }
        }
        val
    }
    #[inline]
    pub unsafe fn raw_get(this: *const Self, bit_offset: usize, bit_width: u8) -> u64 {
        debug_assert!(bit_width <= 64);
        debug_assert!(bit_offset / 8 < core::mem::size_of::<Storage>());
        debug_assert!(
            (bit_offset + (bit_width as usize)) / 8 <= core::mem::size_of::<Storage>(),
        );
        let mut val = 0;
        for i in 0..(bit_width as usize) {
            if unsafe { Self::raw_get_bit(this, i + bit_offset) } {
                let index = if cfg!(target_endian = "big") {
                    bit_width as usize - 1 - i
                } else {
                    i
                };
                val |= 1 << index;
            }
        }
        val
    }
    #[inline]
    pub fn set(&mut self, bit_offset: usize, bit_width: u8, val: u64) {
        debug_assert!(bit_width <= 64);
        debug_assert!(bit_offset / 8 < self.storage.as_ref().len());
        debug_assert!(
            (bit_offset + (bit_width as usize)) / 8 <= self.storage.as_ref().len(),
        );
        for i in 0..(bit_width as usize) {
            let mask = 1 << i;
            let val_bit_is_set = val & mask == mask;
            let index = if cfg!(target_endian = "big") {
                bit_width as usize - 1 - i
            } else {
                i
            };
            self.set_bit(index + bit_offset, val_bit_is_set);
        }
    }
    #[inline]
    pub unsafe fn raw_set(this: *mut Self, bit_offset: usize, bit_width: u8, val: u64) {
        debug_assert!(bit_width <= 64);
        debug_assert!(bit_offset / 8 < core::mem::size_of::<Storage>());
        debug_assert!(
            (bit_offset + (bit_width as usize)) / 8 <= core::mem::size_of::<Storage>(),
        );
        for i in 0..(bit_width as usize) {
            let mask = 1 << i;
            let val_bit_is_set = val & mask == mask;
            let index = if cfg!(target_endian = "big") {
                bit_width as usize - 1 - i
            } else {
                i
            };
            unsafe { Self::raw_set_bit(this, index + bit_offset, val_bit_is_set) };
        }
    }
}
pub const CU_MEMHOSTALLOC_DEVICEMAP: u32 = 2;
pub const CU_MEMHOSTREGISTER_READ_ONLY: u32 = 8;
pub const CU_LAUNCH_PARAM_END_AS_INT: u32 = 0;
pub const CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT: u32 = 1;
pub const CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT: u32 = 2;
pub const CUPTI_STALL_REASON_STRING_SIZE: u32 = 128;
pub const NVTX_EXT_MODULEID_MEM: u32 = 1;
pub const NVTX_EXT_COMPATID_MEM: u32 = 258;
pub const NVTX_MEM_TYPE_VIRTUAL_ADDRESS: u32 = 1;
pub const NVTX3EXT_CBID_nvtxMemHeapRegister: u32 = 0;
pub const NVTX3EXT_CBID_nvtxMemHeapUnregister: u32 = 1;
pub const NVTX3EXT_CBID_nvtxMemHeapReset: u32 = 2;
pub const NVTX3EXT_CBID_nvtxMemRegionsRegister: u32 = 3;
pub const NVTX3EXT_CBID_nvtxMemRegionsResize: u32 = 4;
pub const NVTX3EXT_CBID_nvtxMemRegionsUnregister: u32 = 5;
pub type wchar_t = ffi::c_int;
pub type cuuint32_t = u32;
pub type cuuint64_t = u64;
pub type CUdeviceptr_v2 = ffi::c_ulonglong;
pub type CUdeviceptr = CUdeviceptr_v2;
pub type CUdevice_v1 = ffi::c_int;
pub type CUdevice = CUdevice_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUctx_st {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUmod_st {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUfunc_st {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUlib_st {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUkern_st {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUarray_st {
    _unused: [u8; 0],
}
pub type CUarray = *mut CUarray_st;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUmipmappedArray_st {
    _unused: [u8; 0],
}
pub type CUmipmappedArray = *mut CUmipmappedArray_st;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUevent_st {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUstream_st {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUgraphicsResource_st {
    _unused: [u8; 0],
}
pub type CUgraphicsResource = *mut CUgraphicsResource_st;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUextMemory_st {
    _unused: [u8; 0],
}
pub type CUexternalMemory = *mut CUextMemory_st;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUextSemaphore_st {
    _unused: [u8; 0],
}
pub type CUexternalSemaphore = *mut CUextSemaphore_st;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUgraph_st {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUgraphNode_st {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUgraphExec_st {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUmemPoolHandle_st {
    _unused: [u8; 0],
}
pub type CUmemoryPool = *mut CUmemPoolHandle_st;
pub type CUgraphConditionalHandle = cuuint64_t;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUgraphDeviceUpdatableNode_st {
    _unused: [u8; 0],
}
pub type CUgraphDeviceNode = *mut CUgraphDeviceUpdatableNode_st;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUgreenCtx_st {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUipcMemHandle_st {
    pub reserved: [ffi::c_char; 64usize],
}
impl Default for CUipcMemHandle_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUipcMemHandle_v1 = CUipcMemHandle_st;
pub type CUipcMemHandle = CUipcMemHandle_v1;
pub const CU_MEM_ATTACH_GLOBAL: CUmemAttach_flags_enum = 1;
pub type CUmemAttach_flags_enum = ffi::c_uint;
pub const CU_STREAM_NON_BLOCKING: CUstream_flags_enum = 1;
pub type CUstream_flags_enum = ffi::c_uint;
pub const CU_EVENT_DISABLE_TIMING: CUevent_flags_enum = 2;
pub type CUevent_flags_enum = ffi::c_uint;
pub const CU_STREAM_MEM_OP_WAIT_VALUE_32: CUstreamBatchMemOpType_enum = 1;
pub const CU_STREAM_MEM_OP_WRITE_VALUE_32: CUstreamBatchMemOpType_enum = 2;
pub const CU_STREAM_MEM_OP_WAIT_VALUE_64: CUstreamBatchMemOpType_enum = 4;
pub const CU_STREAM_MEM_OP_WRITE_VALUE_64: CUstreamBatchMemOpType_enum = 5;
pub type CUstreamBatchMemOpType_enum = ffi::c_uint;
pub use self::CUstreamBatchMemOpType_enum as CUstreamBatchMemOpType;
pub type CUstreamAtomicReductionOpType_enum = ffi::c_uint;
pub use self::CUstreamAtomicReductionOpType_enum as CUstreamAtomicReductionOpType;
pub type CUstreamAtomicReductionDataType_enum = ffi::c_uint;
pub use self::CUstreamAtomicReductionDataType_enum as CUstreamAtomicReductionDataType;
#[repr(C)]
#[derive(Copy, Clone)]
pub union CUstreamBatchMemOpParams_union {
    pub operation: CUstreamBatchMemOpType,
    pub waitValue: CUstreamBatchMemOpParams_union_CUstreamMemOpWaitValueParams_st,
    pub writeValue: CUstreamBatchMemOpParams_union_CUstreamMemOpWriteValueParams_st,
    pub flushRemoteWrites: CUstreamBatchMemOpParams_union_CUstreamMemOpFlushRemoteWritesParams_st,
    pub memoryBarrier: CUstreamBatchMemOpParams_union_CUstreamMemOpMemoryBarrierParams_st,
    pub atomicReduction: CUstreamBatchMemOpParams_union_CUstreamMemOpAtomicReductionParams_st,
    pub pad: [cuuint64_t; 6usize],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUstreamBatchMemOpParams_union_CUstreamMemOpWaitValueParams_st {
    pub operation: CUstreamBatchMemOpType,
    pub address: CUdeviceptr,
    pub __bindgen_anon_1: CUstreamBatchMemOpParams_union_CUstreamMemOpWaitValueParams_st__bindgen_ty_1,
    pub flags: ffi::c_uint,
    pub alias: CUdeviceptr,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union CUstreamBatchMemOpParams_union_CUstreamMemOpWaitValueParams_st__bindgen_ty_1 {
    pub value: cuuint32_t,
    pub value64: cuuint64_t,
}
impl Default
for CUstreamBatchMemOpParams_union_CUstreamMemOpWaitValueParams_st__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for CUstreamBatchMemOpParams_union_CUstreamMemOpWaitValueParams_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUstreamBatchMemOpParams_union_CUstreamMemOpWriteValueParams_st {
    pub operation: CUstreamBatchMemOpType,
    pub address: CUdeviceptr,
    pub __bindgen_anon_1: CUstreamBatchMemOpParams_union_CUstreamMemOpWriteValueParams_st__bindgen_ty_1,
    pub flags: ffi::c_uint,
    pub alias: CUdeviceptr,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union CUstreamBatchMemOpParams_union_CUstreamMemOpWriteValueParams_st__bindgen_ty_1 {
    pub value: cuuint32_t,
    pub value64: cuuint64_t,
}
impl Default
for CUstreamBatchMemOpParams_union_CUstreamMemOpWriteValueParams_st__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for CUstreamBatchMemOpParams_union_CUstreamMemOpWriteValueParams_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUstreamBatchMemOpParams_union_CUstreamMemOpFlushRemoteWritesParams_st {
    pub operation: CUstreamBatchMemOpType,
    pub flags: ffi::c_uint,
}
impl Default for CUstreamBatchMemOpParams_union_CUstreamMemOpFlushRemoteWritesParams_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUstreamBatchMemOpParams_union_CUstreamMemOpMemoryBarrierParams_st {
    pub operation: CUstreamBatchMemOpType,
    pub flags: ffi::c_uint,
}
impl Default for CUstreamBatchMemOpParams_union_CUstreamMemOpMemoryBarrierParams_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUstreamBatchMemOpParams_union_CUstreamMemOpAtomicReductionParams_st {
    pub operation: CUstreamBatchMemOpType,
    pub flags: ffi::c_uint,
    pub reductionOp: CUstreamAtomicReductionOpType,
    pub dataType: CUstreamAtomicReductionDataType,
    pub address: CUdeviceptr,
    pub value: cuuint64_t,
    pub alias: CUdeviceptr,
}
impl Default for CUstreamBatchMemOpParams_union_CUstreamMemOpAtomicReductionParams_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for CUstreamBatchMemOpParams_union {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUstreamBatchMemOpParams_v1 = CUstreamBatchMemOpParams_union;
pub type CUstreamBatchMemOpParams = CUstreamBatchMemOpParams_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_BATCH_MEM_OP_NODE_PARAMS_v1_st {
    pub ctx: CUcontext,
    pub count: ffi::c_uint,
    pub paramArray: *mut CUstreamBatchMemOpParams,
    pub flags: ffi::c_uint,
}
impl Default for CUDA_BATCH_MEM_OP_NODE_PARAMS_v1_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_BATCH_MEM_OP_NODE_PARAMS_v1 = CUDA_BATCH_MEM_OP_NODE_PARAMS_v1_st;
pub type CUDA_BATCH_MEM_OP_NODE_PARAMS = CUDA_BATCH_MEM_OP_NODE_PARAMS_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_BATCH_MEM_OP_NODE_PARAMS_v2_st {
    pub ctx: CUcontext,
    pub count: ffi::c_uint,
    pub paramArray: *mut CUstreamBatchMemOpParams,
    pub flags: ffi::c_uint,
}
impl Default for CUDA_BATCH_MEM_OP_NODE_PARAMS_v2_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_BATCH_MEM_OP_NODE_PARAMS_v2 = CUDA_BATCH_MEM_OP_NODE_PARAMS_v2_st;
pub type CUarray_format_enum = ffi::c_uint;
pub use self::CUarray_format_enum as CUarray_format;
pub const CU_DEVICE_ATTRIBUTE_CLOCK_RATE: CUdevice_attribute_enum = 13;
pub const CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: CUdevice_attribute_enum = 16;
pub const CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: CUdevice_attribute_enum = 36;
pub const CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: CUdevice_attribute_enum = 37;
pub const CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: CUdevice_attribute_enum = 39;
pub const CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: CUdevice_attribute_enum = 75;
pub const CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: CUdevice_attribute_enum = 76;
pub const CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: CUdevice_attribute_enum = 81;
pub const CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: CUdevice_attribute_enum = 82;
pub const CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS: CUdevice_attribute_enum = 88;
pub const CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS: CUdevice_attribute_enum = 89;
pub const CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: CUdevice_attribute_enum = 106;
pub const CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK: CUdevice_attribute_enum = 111;
pub type CUdevice_attribute_enum = ffi::c_uint;
pub use self::CUdevice_attribute_enum as CUdevice_attribute;
pub const CU_POINTER_ATTRIBUTE_SYNC_MEMOPS: CUpointer_attribute_enum = 6;
pub const CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: CUpointer_attribute_enum = 11;
pub const CU_POINTER_ATTRIBUTE_RANGE_SIZE: CUpointer_attribute_enum = 12;
pub type CUpointer_attribute_enum = ffi::c_uint;
pub use self::CUpointer_attribute_enum as CUpointer_attribute;
pub const CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: CUfunction_attribute_enum = 0;
pub const CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: CUfunction_attribute_enum = 1;
pub const CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: CUfunction_attribute_enum = 3;
pub const CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: CUfunction_attribute_enum = 8;
pub const CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: CUfunction_attribute_enum = 9;
pub const CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH: CUfunction_attribute_enum = 11;
pub const CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT: CUfunction_attribute_enum = 12;
pub const CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH: CUfunction_attribute_enum = 13;
pub const CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED: CUfunction_attribute_enum = 14;
pub const CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE: CUfunction_attribute_enum = 15;
pub type CUfunction_attribute_enum = ffi::c_uint;
pub use self::CUfunction_attribute_enum as CUfunction_attribute;
pub type CUfunc_cache_enum = ffi::c_uint;
pub use self::CUfunc_cache_enum as CUfunc_cache;
pub const CU_MEMORYTYPE_HOST: CUmemorytype_enum = 1;
pub const CU_MEMORYTYPE_DEVICE: CUmemorytype_enum = 2;
pub const CU_MEMORYTYPE_UNIFIED: CUmemorytype_enum = 4;
pub type CUmemorytype_enum = ffi::c_uint;
pub use self::CUmemorytype_enum as CUmemorytype;
pub type CUmem_advise_enum = ffi::c_uint;
pub use self::CUmem_advise_enum as CUmem_advise;
pub type CUmem_range_attribute_enum = ffi::c_uint;
pub use self::CUmem_range_attribute_enum as CUmem_range_attribute;
pub type CUjit_option_enum = ffi::c_uint;
pub use self::CUjit_option_enum as CUjit_option;
pub const CU_LIMIT_STACK_SIZE: CUlimit_enum = 0;
pub type CUlimit_enum = ffi::c_uint;
pub use self::CUlimit_enum as CUlimit;
pub type CUhostFn = ::std::option::Option<
    unsafe extern "C" fn(userData: *mut ffi::c_void),
>;
pub type CUaccessProperty_enum = ffi::c_uint;
pub use self::CUaccessProperty_enum as CUaccessProperty;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUaccessPolicyWindow_st {
    pub base_ptr: *mut ffi::c_void,
    pub num_bytes: usize,
    pub hitRatio: f32,
    pub hitProp: CUaccessProperty,
    pub missProp: CUaccessProperty,
}
impl Default for CUaccessPolicyWindow_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUaccessPolicyWindow_v1 = CUaccessPolicyWindow_st;
pub type CUaccessPolicyWindow = CUaccessPolicyWindow_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_KERNEL_NODE_PARAMS_st {
    pub func: CUfunction,
    pub gridDimX: ffi::c_uint,
    pub gridDimY: ffi::c_uint,
    pub gridDimZ: ffi::c_uint,
    pub blockDimX: ffi::c_uint,
    pub blockDimY: ffi::c_uint,
    pub blockDimZ: ffi::c_uint,
    pub sharedMemBytes: ffi::c_uint,
    pub kernelParams: *mut *mut ffi::c_void,
    pub extra: *mut *mut ffi::c_void,
}
impl Default for CUDA_KERNEL_NODE_PARAMS_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_KERNEL_NODE_PARAMS_v1 = CUDA_KERNEL_NODE_PARAMS_st;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_KERNEL_NODE_PARAMS_v2_st {
    pub func: CUfunction,
    pub gridDimX: ffi::c_uint,
    pub gridDimY: ffi::c_uint,
    pub gridDimZ: ffi::c_uint,
    pub blockDimX: ffi::c_uint,
    pub blockDimY: ffi::c_uint,
    pub blockDimZ: ffi::c_uint,
    pub sharedMemBytes: ffi::c_uint,
    pub kernelParams: *mut *mut ffi::c_void,
    pub extra: *mut *mut ffi::c_void,
    pub kern: CUkernel,
    pub ctx: CUcontext,
}
impl Default for CUDA_KERNEL_NODE_PARAMS_v2_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_KERNEL_NODE_PARAMS_v2 = CUDA_KERNEL_NODE_PARAMS_v2_st;
pub type CUDA_KERNEL_NODE_PARAMS = CUDA_KERNEL_NODE_PARAMS_v2;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_KERNEL_NODE_PARAMS_v3_st {
    pub func: CUfunction,
    pub gridDimX: ffi::c_uint,
    pub gridDimY: ffi::c_uint,
    pub gridDimZ: ffi::c_uint,
    pub blockDimX: ffi::c_uint,
    pub blockDimY: ffi::c_uint,
    pub blockDimZ: ffi::c_uint,
    pub sharedMemBytes: ffi::c_uint,
    pub kernelParams: *mut *mut ffi::c_void,
    pub extra: *mut *mut ffi::c_void,
    pub kern: CUkernel,
    pub ctx: CUcontext,
}
impl Default for CUDA_KERNEL_NODE_PARAMS_v3_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_KERNEL_NODE_PARAMS_v3 = CUDA_KERNEL_NODE_PARAMS_v3_st;
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUDA_MEMSET_NODE_PARAMS_st {
    pub dst: CUdeviceptr,
    pub pitch: usize,
    pub value: ffi::c_uint,
    pub elementSize: ffi::c_uint,
    pub width: usize,
    pub height: usize,
}
pub type CUDA_MEMSET_NODE_PARAMS_v1 = CUDA_MEMSET_NODE_PARAMS_st;
pub type CUDA_MEMSET_NODE_PARAMS = CUDA_MEMSET_NODE_PARAMS_v1;
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUDA_MEMSET_NODE_PARAMS_v2_st {
    pub dst: CUdeviceptr,
    pub pitch: usize,
    pub value: ffi::c_uint,
    pub elementSize: ffi::c_uint,
    pub width: usize,
    pub height: usize,
    pub ctx: CUcontext,
}
pub type CUDA_MEMSET_NODE_PARAMS_v2 = CUDA_MEMSET_NODE_PARAMS_v2_st;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_HOST_NODE_PARAMS_v2_st {
    pub fn_: CUhostFn,
    pub userData: *mut ffi::c_void,
    pub syncMode: ffi::c_uint,
    pub __bindgen_anon_1: CUDA_HOST_NODE_PARAMS_v2_st__bindgen_ty_1,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union CUDA_HOST_NODE_PARAMS_v2_st__bindgen_ty_1 {
    pub ctx: CUcontext,
    pub gCtx: CUgreenCtx,
}
impl Default for CUDA_HOST_NODE_PARAMS_v2_st__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for CUDA_HOST_NODE_PARAMS_v2_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_HOST_NODE_PARAMS_v2 = CUDA_HOST_NODE_PARAMS_v2_st;
pub type CUgraphConditionalNodeType_enum = ffi::c_uint;
pub use self::CUgraphConditionalNodeType_enum as CUgraphConditionalNodeType;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_CONDITIONAL_NODE_PARAMS {
    pub handle: CUgraphConditionalHandle,
    pub type_: CUgraphConditionalNodeType,
    pub size: ffi::c_uint,
    pub phGraph_out: *mut CUgraph,
    pub ctx: CUcontext,
}
impl Default for CUDA_CONDITIONAL_NODE_PARAMS {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub const CU_GRAPH_NODE_TYPE_KERNEL: CUgraphNodeType_enum = 0;
pub const CU_GRAPH_NODE_TYPE_MEMCPY: CUgraphNodeType_enum = 1;
pub const CU_GRAPH_NODE_TYPE_MEMSET: CUgraphNodeType_enum = 2;
pub const CU_GRAPH_NODE_TYPE_GRAPH: CUgraphNodeType_enum = 4;
pub const CU_GRAPH_NODE_TYPE_EMPTY: CUgraphNodeType_enum = 5;
pub const CU_GRAPH_NODE_TYPE_MEM_ALLOC: CUgraphNodeType_enum = 10;
pub const CU_GRAPH_NODE_TYPE_MEM_FREE: CUgraphNodeType_enum = 11;
pub const CU_GRAPH_NODE_TYPE_BATCH_MEM_OP: CUgraphNodeType_enum = 12;
pub const CU_GRAPH_NODE_TYPE_CONDITIONAL: CUgraphNodeType_enum = 13;
pub type CUgraphNodeType_enum = ffi::c_uint;
pub use self::CUgraphNodeType_enum as CUgraphNodeType;
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUgraphEdgeData_st {
    pub from_port: ffi::c_uchar,
    pub to_port: ffi::c_uchar,
    pub type_: ffi::c_uchar,
    pub reserved: [ffi::c_uchar; 5usize],
}
pub type CUgraphEdgeData = CUgraphEdgeData_st;
pub type CUgraphInstantiateResult_enum = ffi::c_uint;
pub use self::CUgraphInstantiateResult_enum as CUgraphInstantiateResult;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_GRAPH_INSTANTIATE_PARAMS_st {
    pub flags: cuuint64_t,
    pub hUploadStream: CUstream,
    pub hErrNode_out: CUgraphNode,
    pub result_out: CUgraphInstantiateResult,
}
impl Default for CUDA_GRAPH_INSTANTIATE_PARAMS_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_GRAPH_INSTANTIATE_PARAMS = CUDA_GRAPH_INSTANTIATE_PARAMS_st;
pub type CUsynchronizationPolicy_enum = ffi::c_uint;
pub use self::CUsynchronizationPolicy_enum as CUsynchronizationPolicy;
pub type CUclusterSchedulingPolicy_enum = ffi::c_uint;
pub use self::CUclusterSchedulingPolicy_enum as CUclusterSchedulingPolicy;
pub type CUlaunchMemSyncDomain_enum = ffi::c_uint;
pub use self::CUlaunchMemSyncDomain_enum as CUlaunchMemSyncDomain;
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUlaunchMemSyncDomainMap_st {
    pub default_: ffi::c_uchar,
    pub remote: ffi::c_uchar,
}
pub type CUlaunchMemSyncDomainMap = CUlaunchMemSyncDomainMap_st;
pub type CUlaunchAttributePortableClusterMode_enum = ffi::c_uint;
pub use self::CUlaunchAttributePortableClusterMode_enum as CUlaunchAttributePortableClusterMode;
pub type CUsharedMemoryMode_enum = ffi::c_uint;
pub use self::CUsharedMemoryMode_enum as CUsharedMemoryMode;
pub const CU_LAUNCH_ATTRIBUTE_COOPERATIVE: CUlaunchAttributeID_enum = 2;
pub const CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION: CUlaunchAttributeID_enum = 4;
pub const CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE: CUlaunchAttributeID_enum = 13;
pub type CUlaunchAttributeID_enum = ffi::c_uint;
pub use self::CUlaunchAttributeID_enum as CUlaunchAttributeID;
#[repr(C)]
#[derive(Copy, Clone)]
pub union CUlaunchAttributeValue_union {
    pub pad: [ffi::c_char; 64usize],
    pub accessPolicyWindow: CUaccessPolicyWindow,
    pub cooperative: ffi::c_int,
    pub syncPolicy: CUsynchronizationPolicy,
    pub clusterDim: CUlaunchAttributeValue_union__bindgen_ty_1,
    pub clusterSchedulingPolicyPreference: CUclusterSchedulingPolicy,
    pub programmaticStreamSerializationAllowed: ffi::c_int,
    pub programmaticEvent: CUlaunchAttributeValue_union__bindgen_ty_2,
    pub launchCompletionEvent: CUlaunchAttributeValue_union__bindgen_ty_3,
    pub priority: ffi::c_int,
    pub memSyncDomainMap: CUlaunchMemSyncDomainMap,
    pub memSyncDomain: CUlaunchMemSyncDomain,
    pub preferredClusterDim: CUlaunchAttributeValue_union__bindgen_ty_4,
    pub deviceUpdatableKernelNode: CUlaunchAttributeValue_union__bindgen_ty_5,
    pub sharedMemCarveout: ffi::c_uint,
    pub nvlinkUtilCentricScheduling: ffi::c_uint,
    pub portableClusterSizeMode: CUlaunchAttributePortableClusterMode,
    pub sharedMemoryMode: CUsharedMemoryMode,
}
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUlaunchAttributeValue_union__bindgen_ty_1 {
    pub x: ffi::c_uint,
    pub y: ffi::c_uint,
    pub z: ffi::c_uint,
}
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUlaunchAttributeValue_union__bindgen_ty_2 {
    pub event: CUevent,
    pub flags: ffi::c_int,
    pub triggerAtBlockStart: ffi::c_int,
}
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUlaunchAttributeValue_union__bindgen_ty_3 {
    pub event: CUevent,
    pub flags: ffi::c_int,
}
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUlaunchAttributeValue_union__bindgen_ty_4 {
    pub x: ffi::c_uint,
    pub y: ffi::c_uint,
    pub z: ffi::c_uint,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUlaunchAttributeValue_union__bindgen_ty_5 {
    pub deviceUpdatable: ffi::c_int,
    pub devNode: CUgraphDeviceNode,
}
impl Default for CUlaunchAttributeValue_union__bindgen_ty_5 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for CUlaunchAttributeValue_union {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUlaunchAttributeValue = CUlaunchAttributeValue_union;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUlaunchAttribute_st {
    pub id: CUlaunchAttributeID,
    pub pad: [ffi::c_char; 4usize],
    pub value: CUlaunchAttributeValue,
}
impl Default for CUlaunchAttribute_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUlaunchAttribute = CUlaunchAttribute_st;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUlaunchConfig_st {
    pub gridDimX: ffi::c_uint,
    pub gridDimY: ffi::c_uint,
    pub gridDimZ: ffi::c_uint,
    pub blockDimX: ffi::c_uint,
    pub blockDimY: ffi::c_uint,
    pub blockDimZ: ffi::c_uint,
    pub sharedMemBytes: ffi::c_uint,
    pub hStream: CUstream,
    pub attrs: *mut CUlaunchAttribute,
    pub numAttrs: ffi::c_uint,
}
impl Default for CUlaunchConfig_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUlaunchConfig = CUlaunchConfig_st;
pub use self::CUlaunchAttributeID as CUkernelNodeAttrID;
pub type CUkernelNodeAttrValue_v1 = CUlaunchAttributeValue;
pub type CUkernelNodeAttrValue = CUkernelNodeAttrValue_v1;
pub const CU_STREAM_CAPTURE_STATUS_NONE: CUstreamCaptureStatus_enum = 0;
pub type CUstreamCaptureStatus_enum = ffi::c_uint;
pub use self::CUstreamCaptureStatus_enum as CUstreamCaptureStatus;
pub const CU_STREAM_CAPTURE_MODE_RELAXED: CUstreamCaptureMode_enum = 2;
pub type CUstreamCaptureMode_enum = ffi::c_uint;
pub use self::CUstreamCaptureMode_enum as CUstreamCaptureMode;
pub type CUexecAffinityType_enum = ffi::c_uint;
pub use self::CUexecAffinityType_enum as CUexecAffinityType;
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUexecAffinitySmCount_st {
    pub val: ffi::c_uint,
}
pub type CUexecAffinitySmCount_v1 = CUexecAffinitySmCount_st;
pub type CUexecAffinitySmCount = CUexecAffinitySmCount_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUexecAffinityParam_st {
    pub type_: CUexecAffinityType,
    pub param: CUexecAffinityParam_st__bindgen_ty_1,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union CUexecAffinityParam_st__bindgen_ty_1 {
    pub smCount: CUexecAffinitySmCount,
}
impl Default for CUexecAffinityParam_st__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for CUexecAffinityParam_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUexecAffinityParam_v1 = CUexecAffinityParam_st;
pub type CUexecAffinityParam = CUexecAffinityParam_v1;
pub type CUcigDataType_enum = ffi::c_uint;
pub use self::CUcigDataType_enum as CUcigDataType;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUctxCigParam_st {
    pub sharedDataType: CUcigDataType,
    pub sharedData: *mut ffi::c_void,
}
impl Default for CUctxCigParam_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUctxCigParam = CUctxCigParam_st;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUctxCreateParams_st {
    pub execAffinityParams: *mut CUexecAffinityParam,
    pub numExecAffinityParams: ffi::c_int,
    pub cigParams: *mut CUctxCigParam,
}
impl Default for CUctxCreateParams_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUctxCreateParams = CUctxCreateParams_st;
pub type CUlibraryOption_enum = ffi::c_uint;
pub use self::CUlibraryOption_enum as CUlibraryOption;
pub const CUDA_SUCCESS: cudaError_enum = 0;
pub const CUDA_ERROR_ECC_UNCORRECTABLE: cudaError_enum = 214;
pub const CUDA_ERROR_NOT_READY: cudaError_enum = 600;
pub const CUDA_ERROR_ILLEGAL_ADDRESS: cudaError_enum = 700;
pub const CUDA_ERROR_LAUNCH_TIMEOUT: cudaError_enum = 702;
pub const CUDA_ERROR_ASSERT: cudaError_enum = 710;
pub const CUDA_ERROR_HARDWARE_STACK_ERROR: cudaError_enum = 714;
pub const CUDA_ERROR_ILLEGAL_INSTRUCTION: cudaError_enum = 715;
pub const CUDA_ERROR_MISALIGNED_ADDRESS: cudaError_enum = 716;
pub const CUDA_ERROR_INVALID_ADDRESS_SPACE: cudaError_enum = 717;
pub const CUDA_ERROR_INVALID_PC: cudaError_enum = 718;
pub const CUDA_ERROR_LAUNCH_FAILED: cudaError_enum = 719;
pub const CUDA_ERROR_TENSOR_MEMORY_LEAK: cudaError_enum = 721;
pub const CUDA_ERROR_NOT_SUPPORTED: cudaError_enum = 801;
pub const CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED: cudaError_enum = 900;
pub const CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD: cudaError_enum = 908;
pub type cudaError_enum = ffi::c_uint;
pub use self::cudaError_enum as CUresult;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_MEMCPY2D_st {
    pub srcXInBytes: usize,
    pub srcY: usize,
    pub srcMemoryType: CUmemorytype,
    pub srcHost: *const ffi::c_void,
    pub srcDevice: CUdeviceptr,
    pub srcArray: CUarray,
    pub srcPitch: usize,
    pub dstXInBytes: usize,
    pub dstY: usize,
    pub dstMemoryType: CUmemorytype,
    pub dstHost: *mut ffi::c_void,
    pub dstDevice: CUdeviceptr,
    pub dstArray: CUarray,
    pub dstPitch: usize,
    pub WidthInBytes: usize,
    pub Height: usize,
}
impl Default for CUDA_MEMCPY2D_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_MEMCPY2D_v2 = CUDA_MEMCPY2D_st;
pub type CUDA_MEMCPY2D = CUDA_MEMCPY2D_v2;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_MEMCPY3D_st {
    pub srcXInBytes: usize,
    pub srcY: usize,
    pub srcZ: usize,
    pub srcLOD: usize,
    pub srcMemoryType: CUmemorytype,
    pub srcHost: *const ffi::c_void,
    pub srcDevice: CUdeviceptr,
    pub srcArray: CUarray,
    pub reserved0: *mut ffi::c_void,
    pub srcPitch: usize,
    pub srcHeight: usize,
    pub dstXInBytes: usize,
    pub dstY: usize,
    pub dstZ: usize,
    pub dstLOD: usize,
    pub dstMemoryType: CUmemorytype,
    pub dstHost: *mut ffi::c_void,
    pub dstDevice: CUdeviceptr,
    pub dstArray: CUarray,
    pub reserved1: *mut ffi::c_void,
    pub dstPitch: usize,
    pub dstHeight: usize,
    pub WidthInBytes: usize,
    pub Height: usize,
    pub Depth: usize,
}
impl Default for CUDA_MEMCPY3D_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_MEMCPY3D_v2 = CUDA_MEMCPY3D_st;
pub type CUDA_MEMCPY3D = CUDA_MEMCPY3D_v2;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_MEMCPY3D_PEER_st {
    pub srcXInBytes: usize,
    pub srcY: usize,
    pub srcZ: usize,
    pub srcLOD: usize,
    pub srcMemoryType: CUmemorytype,
    pub srcHost: *const ffi::c_void,
    pub srcDevice: CUdeviceptr,
    pub srcArray: CUarray,
    pub srcContext: CUcontext,
    pub srcPitch: usize,
    pub srcHeight: usize,
    pub dstXInBytes: usize,
    pub dstY: usize,
    pub dstZ: usize,
    pub dstLOD: usize,
    pub dstMemoryType: CUmemorytype,
    pub dstHost: *mut ffi::c_void,
    pub dstDevice: CUdeviceptr,
    pub dstArray: CUarray,
    pub dstContext: CUcontext,
    pub dstPitch: usize,
    pub dstHeight: usize,
    pub WidthInBytes: usize,
    pub Height: usize,
    pub Depth: usize,
}
impl Default for CUDA_MEMCPY3D_PEER_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_MEMCPY3D_PEER_v1 = CUDA_MEMCPY3D_PEER_st;
pub type CUDA_MEMCPY3D_PEER = CUDA_MEMCPY3D_PEER_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_MEMCPY_NODE_PARAMS_st {
    pub flags: ffi::c_int,
    pub reserved: ffi::c_int,
    pub copyCtx: CUcontext,
    pub copyParams: CUDA_MEMCPY3D,
}
impl Default for CUDA_MEMCPY_NODE_PARAMS_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_MEMCPY_NODE_PARAMS = CUDA_MEMCPY_NODE_PARAMS_st;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_ARRAY_DESCRIPTOR_st {
    pub Width: usize,
    pub Height: usize,
    pub Format: CUarray_format,
    pub NumChannels: ffi::c_uint,
}
impl Default for CUDA_ARRAY_DESCRIPTOR_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_ARRAY_DESCRIPTOR_v2 = CUDA_ARRAY_DESCRIPTOR_st;
pub type CUDA_ARRAY_DESCRIPTOR = CUDA_ARRAY_DESCRIPTOR_v2;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_ARRAY3D_DESCRIPTOR_st {
    pub Width: usize,
    pub Height: usize,
    pub Depth: usize,
    pub Format: CUarray_format,
    pub NumChannels: ffi::c_uint,
    pub Flags: ffi::c_uint,
}
impl Default for CUDA_ARRAY3D_DESCRIPTOR_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_ARRAY3D_DESCRIPTOR_v2 = CUDA_ARRAY3D_DESCRIPTOR_st;
pub type CUDA_ARRAY3D_DESCRIPTOR = CUDA_ARRAY3D_DESCRIPTOR_v2;
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUDA_EXTERNAL_MEMORY_BUFFER_DESC_st {
    pub offset: ffi::c_ulonglong,
    pub size: ffi::c_ulonglong,
    pub flags: ffi::c_uint,
    pub reserved: [ffi::c_uint; 16usize],
}
pub type CUDA_EXTERNAL_MEMORY_BUFFER_DESC_v1 = CUDA_EXTERNAL_MEMORY_BUFFER_DESC_st;
pub type CUDA_EXTERNAL_MEMORY_BUFFER_DESC = CUDA_EXTERNAL_MEMORY_BUFFER_DESC_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS_st {
    pub params: CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS_st__bindgen_ty_1,
    pub flags: ffi::c_uint,
    pub reserved: [ffi::c_uint; 16usize],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS_st__bindgen_ty_1 {
    pub fence: CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS_st__bindgen_ty_1__bindgen_ty_1,
    pub nvSciSync: CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS_st__bindgen_ty_1__bindgen_ty_2,
    pub keyedMutex: CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS_st__bindgen_ty_1__bindgen_ty_3,
    pub reserved: [ffi::c_uint; 12usize],
}
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS_st__bindgen_ty_1__bindgen_ty_1 {
    pub value: ffi::c_ulonglong,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS_st__bindgen_ty_1__bindgen_ty_2 {
    pub fence: *mut ffi::c_void,
    pub reserved: ffi::c_ulonglong,
}
impl Default for CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS_st__bindgen_ty_1__bindgen_ty_2 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS_st__bindgen_ty_1__bindgen_ty_3 {
    pub key: ffi::c_ulonglong,
}
impl Default for CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS_st__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS_v1 = CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS_st;
pub type CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS = CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS_st {
    pub params: CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS_st__bindgen_ty_1,
    pub flags: ffi::c_uint,
    pub reserved: [ffi::c_uint; 16usize],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS_st__bindgen_ty_1 {
    pub fence: CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS_st__bindgen_ty_1__bindgen_ty_1,
    pub nvSciSync: CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS_st__bindgen_ty_1__bindgen_ty_2,
    pub keyedMutex: CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS_st__bindgen_ty_1__bindgen_ty_3,
    pub reserved: [ffi::c_uint; 10usize],
}
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS_st__bindgen_ty_1__bindgen_ty_1 {
    pub value: ffi::c_ulonglong,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS_st__bindgen_ty_1__bindgen_ty_2 {
    pub fence: *mut ffi::c_void,
    pub reserved: ffi::c_ulonglong,
}
impl Default for CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS_st__bindgen_ty_1__bindgen_ty_2 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS_st__bindgen_ty_1__bindgen_ty_3 {
    pub key: ffi::c_ulonglong,
    pub timeoutMs: ffi::c_uint,
}
impl Default for CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS_st__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS_v1 = CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS_st;
pub type CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS = CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_EXT_SEM_SIGNAL_NODE_PARAMS_v2_st {
    pub extSemArray: *mut CUexternalSemaphore,
    pub paramsArray: *const CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS,
    pub numExtSems: ffi::c_uint,
    pub __bindgen_anon_1: CUDA_EXT_SEM_SIGNAL_NODE_PARAMS_v2_st__bindgen_ty_1,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union CUDA_EXT_SEM_SIGNAL_NODE_PARAMS_v2_st__bindgen_ty_1 {
    pub ctx: CUcontext,
    pub gCtx: CUgreenCtx,
}
impl Default for CUDA_EXT_SEM_SIGNAL_NODE_PARAMS_v2_st__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for CUDA_EXT_SEM_SIGNAL_NODE_PARAMS_v2_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_EXT_SEM_SIGNAL_NODE_PARAMS_v2 = CUDA_EXT_SEM_SIGNAL_NODE_PARAMS_v2_st;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_EXT_SEM_WAIT_NODE_PARAMS_v2_st {
    pub extSemArray: *mut CUexternalSemaphore,
    pub paramsArray: *const CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS,
    pub numExtSems: ffi::c_uint,
    pub __bindgen_anon_1: CUDA_EXT_SEM_WAIT_NODE_PARAMS_v2_st__bindgen_ty_1,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union CUDA_EXT_SEM_WAIT_NODE_PARAMS_v2_st__bindgen_ty_1 {
    pub ctx: CUcontext,
    pub gCtx: CUgreenCtx,
}
impl Default for CUDA_EXT_SEM_WAIT_NODE_PARAMS_v2_st__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for CUDA_EXT_SEM_WAIT_NODE_PARAMS_v2_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_EXT_SEM_WAIT_NODE_PARAMS_v2 = CUDA_EXT_SEM_WAIT_NODE_PARAMS_v2_st;
pub type CUmemGenericAllocationHandle_v1 = ffi::c_ulonglong;
pub type CUmemGenericAllocationHandle = CUmemGenericAllocationHandle_v1;
pub type CUmemAllocationHandleType_enum = ffi::c_uint;
pub use self::CUmemAllocationHandleType_enum as CUmemAllocationHandleType;
pub const CU_MEM_ACCESS_FLAGS_PROT_READWRITE: CUmemAccess_flags_enum = 3;
pub type CUmemAccess_flags_enum = ffi::c_uint;
pub use self::CUmemAccess_flags_enum as CUmemAccess_flags;
pub const CU_MEM_LOCATION_TYPE_DEVICE: CUmemLocationType_enum = 1;
pub type CUmemLocationType_enum = ffi::c_uint;
pub use self::CUmemLocationType_enum as CUmemLocationType;
pub const CU_MEM_ALLOCATION_TYPE_PINNED: CUmemAllocationType_enum = 1;
pub type CUmemAllocationType_enum = ffi::c_uint;
pub use self::CUmemAllocationType_enum as CUmemAllocationType;
pub type CUmemRangeHandleType_enum = ffi::c_uint;
pub use self::CUmemRangeHandleType_enum as CUmemRangeHandleType;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUmemLocation_st {
    pub type_: CUmemLocationType,
    pub __bindgen_anon_1: CUmemLocation_st__bindgen_ty_1,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union CUmemLocation_st__bindgen_ty_1 {
    pub id: ffi::c_int,
    pub localized: CUmemLocation_st__bindgen_ty_1__bindgen_ty_1,
}
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUmemLocation_st__bindgen_ty_1__bindgen_ty_1 {
    pub deviceId: ffi::c_uchar,
    pub localityDomainId: ffi::c_uchar,
}
impl Default for CUmemLocation_st__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for CUmemLocation_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUmemLocation_v1 = CUmemLocation_st;
pub type CUmemLocation = CUmemLocation_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUmemAllocationProp_st {
    pub type_: CUmemAllocationType,
    pub requestedHandleTypes: CUmemAllocationHandleType,
    pub location: CUmemLocation,
    pub win32HandleMetaData: *mut ffi::c_void,
    pub allocFlags: CUmemAllocationProp_st__bindgen_ty_1,
}
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUmemAllocationProp_st__bindgen_ty_1 {
    pub compressionType: ffi::c_uchar,
    pub gpuDirectRDMACapable: ffi::c_uchar,
    pub usage: ffi::c_ushort,
    pub reserved: [ffi::c_uchar; 4usize],
}
impl Default for CUmemAllocationProp_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUmemAllocationProp_v1 = CUmemAllocationProp_st;
pub type CUmemAllocationProp = CUmemAllocationProp_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUmemAccessDesc_st {
    pub location: CUmemLocation,
    pub flags: CUmemAccess_flags,
}
impl Default for CUmemAccessDesc_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUmemAccessDesc_v1 = CUmemAccessDesc_st;
pub type CUmemAccessDesc = CUmemAccessDesc_v1;
pub type CUgraphExecUpdateResult_enum = ffi::c_uint;
pub use self::CUgraphExecUpdateResult_enum as CUgraphExecUpdateResult;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUgraphExecUpdateResultInfo_st {
    pub result: CUgraphExecUpdateResult,
    pub errorNode: CUgraphNode,
    pub errorFromNode: CUgraphNode,
}
impl Default for CUgraphExecUpdateResultInfo_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUgraphExecUpdateResultInfo_v1 = CUgraphExecUpdateResultInfo_st;
pub type CUgraphExecUpdateResultInfo = CUgraphExecUpdateResultInfo_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUmemPoolProps_st {
    pub allocType: CUmemAllocationType,
    pub handleTypes: CUmemAllocationHandleType,
    pub location: CUmemLocation,
    pub win32SecurityAttributes: *mut ffi::c_void,
    pub maxSize: usize,
    pub usage: ffi::c_ushort,
    pub gpuDirectRDMACapable: ffi::c_uchar,
    pub reserved: [ffi::c_uchar; 53usize],
}
impl Default for CUmemPoolProps_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUmemPoolProps_v1 = CUmemPoolProps_st;
pub type CUmemPoolProps = CUmemPoolProps_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUmemPoolPtrExportData_st {
    pub reserved: [ffi::c_uchar; 64usize],
}
impl Default for CUmemPoolPtrExportData_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUmemPoolPtrExportData_v1 = CUmemPoolPtrExportData_st;
pub type CUmemPoolPtrExportData = CUmemPoolPtrExportData_v1;
pub type CUmemcpySrcAccessOrder_enum = ffi::c_uint;
pub use self::CUmemcpySrcAccessOrder_enum as CUmemcpySrcAccessOrder;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUmemcpyAttributes_st {
    pub srcAccessOrder: CUmemcpySrcAccessOrder,
    pub srcLocHint: CUmemLocation,
    pub dstLocHint: CUmemLocation,
    pub flags: ffi::c_uint,
}
impl Default for CUmemcpyAttributes_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUmemcpyAttributes_v1 = CUmemcpyAttributes_st;
pub type CUmemcpyAttributes = CUmemcpyAttributes_v1;
pub const CU_MEMCPY_OPERAND_TYPE_POINTER: CUmemcpy3DOperandType_enum = 1;
pub type CUmemcpy3DOperandType_enum = ffi::c_uint;
pub use self::CUmemcpy3DOperandType_enum as CUmemcpy3DOperandType;
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUoffset3D_st {
    pub x: usize,
    pub y: usize,
    pub z: usize,
}
pub type CUoffset3D_v1 = CUoffset3D_st;
pub type CUoffset3D = CUoffset3D_v1;
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUextent3D_st {
    pub width: usize,
    pub height: usize,
    pub depth: usize,
}
pub type CUextent3D_v1 = CUextent3D_st;
pub type CUextent3D = CUextent3D_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUmemcpy3DOperand_st {
    pub type_: CUmemcpy3DOperandType,
    pub op: CUmemcpy3DOperand_st__bindgen_ty_1,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union CUmemcpy3DOperand_st__bindgen_ty_1 {
    pub ptr: CUmemcpy3DOperand_st__bindgen_ty_1__bindgen_ty_1,
    pub array: CUmemcpy3DOperand_st__bindgen_ty_1__bindgen_ty_2,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUmemcpy3DOperand_st__bindgen_ty_1__bindgen_ty_1 {
    pub ptr: CUdeviceptr,
    pub rowLength: usize,
    pub layerHeight: usize,
    pub locHint: CUmemLocation,
}
impl Default for CUmemcpy3DOperand_st__bindgen_ty_1__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUmemcpy3DOperand_st__bindgen_ty_1__bindgen_ty_2 {
    pub array: CUarray,
    pub offset: CUoffset3D,
}
impl Default for CUmemcpy3DOperand_st__bindgen_ty_1__bindgen_ty_2 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for CUmemcpy3DOperand_st__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for CUmemcpy3DOperand_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUmemcpy3DOperand_v1 = CUmemcpy3DOperand_st;
pub type CUmemcpy3DOperand = CUmemcpy3DOperand_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_MEMCPY3D_BATCH_OP_st {
    pub src: CUmemcpy3DOperand,
    pub dst: CUmemcpy3DOperand,
    pub extent: CUextent3D,
    pub srcAccessOrder: CUmemcpySrcAccessOrder,
    pub flags: ffi::c_uint,
}
impl Default for CUDA_MEMCPY3D_BATCH_OP_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_MEMCPY3D_BATCH_OP_v1 = CUDA_MEMCPY3D_BATCH_OP_st;
pub type CUDA_MEMCPY3D_BATCH_OP = CUDA_MEMCPY3D_BATCH_OP_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_MEM_ALLOC_NODE_PARAMS_v1_st {
    pub poolProps: CUmemPoolProps,
    pub accessDescs: *const CUmemAccessDesc,
    pub accessDescCount: usize,
    pub bytesize: usize,
    pub dptr: CUdeviceptr,
}
impl Default for CUDA_MEM_ALLOC_NODE_PARAMS_v1_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_MEM_ALLOC_NODE_PARAMS_v1 = CUDA_MEM_ALLOC_NODE_PARAMS_v1_st;
pub type CUDA_MEM_ALLOC_NODE_PARAMS = CUDA_MEM_ALLOC_NODE_PARAMS_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_MEM_ALLOC_NODE_PARAMS_v2_st {
    pub poolProps: CUmemPoolProps,
    pub accessDescs: *const CUmemAccessDesc,
    pub accessDescCount: usize,
    pub bytesize: usize,
    pub dptr: CUdeviceptr,
}
impl Default for CUDA_MEM_ALLOC_NODE_PARAMS_v2_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_MEM_ALLOC_NODE_PARAMS_v2 = CUDA_MEM_ALLOC_NODE_PARAMS_v2_st;
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUDA_MEM_FREE_NODE_PARAMS_st {
    pub dptr: CUdeviceptr,
}
pub type CUDA_MEM_FREE_NODE_PARAMS = CUDA_MEM_FREE_NODE_PARAMS_st;
pub type CUgraphChildGraphNodeOwnership_enum = ffi::c_int;
pub use self::CUgraphChildGraphNodeOwnership_enum as CUgraphChildGraphNodeOwnership;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_CHILD_GRAPH_NODE_PARAMS_st {
    pub graph: CUgraph,
    pub ownership: CUgraphChildGraphNodeOwnership,
}
impl Default for CUDA_CHILD_GRAPH_NODE_PARAMS_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_CHILD_GRAPH_NODE_PARAMS = CUDA_CHILD_GRAPH_NODE_PARAMS_st;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_EVENT_RECORD_NODE_PARAMS_st {
    pub event: CUevent,
    pub __bindgen_anon_1: CUDA_EVENT_RECORD_NODE_PARAMS_st__bindgen_ty_1,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union CUDA_EVENT_RECORD_NODE_PARAMS_st__bindgen_ty_1 {
    pub ctx: CUcontext,
    pub gCtx: CUgreenCtx,
}
impl Default for CUDA_EVENT_RECORD_NODE_PARAMS_st__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for CUDA_EVENT_RECORD_NODE_PARAMS_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_EVENT_RECORD_NODE_PARAMS = CUDA_EVENT_RECORD_NODE_PARAMS_st;
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUDA_EVENT_WAIT_NODE_PARAMS_st {
    pub event: CUevent,
}
pub type CUDA_EVENT_WAIT_NODE_PARAMS = CUDA_EVENT_WAIT_NODE_PARAMS_st;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_MEMCPY_BATCH_NODE_PARAMS_V1_st {
    pub count: usize,
    pub dsts: *mut CUdeviceptr,
    pub srcs: *mut CUdeviceptr,
    pub sizes: *mut usize,
    pub attrs: *mut CUmemcpyAttributes,
    pub attrsIdxs: *mut usize,
    pub numAttrs: usize,
    pub __bindgen_anon_1: CUDA_MEMCPY_BATCH_NODE_PARAMS_V1_st__bindgen_ty_1,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union CUDA_MEMCPY_BATCH_NODE_PARAMS_V1_st__bindgen_ty_1 {
    pub ctx: CUcontext,
    pub gCtx: CUgreenCtx,
}
impl Default for CUDA_MEMCPY_BATCH_NODE_PARAMS_V1_st__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for CUDA_MEMCPY_BATCH_NODE_PARAMS_V1_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_MEMCPY_BATCH_NODE_PARAMS_V1 = CUDA_MEMCPY_BATCH_NODE_PARAMS_V1_st;
pub type CUDA_FABRIC_COPY_BATCH_OP_v1 = CUDA_FABRIC_COPY_BATCH_OP_st;
pub type CUDA_FABRIC_COPY_BATCH_OP = CUDA_FABRIC_COPY_BATCH_OP_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_FABRIC_CPY_BATCH_NODE_PARAMS_V1_st {
    pub numOps: usize,
    pub opList: *mut CUDA_FABRIC_COPY_BATCH_OP,
    pub flags: ffi::c_ulonglong,
    pub __bindgen_anon_1: CUDA_FABRIC_CPY_BATCH_NODE_PARAMS_V1_st__bindgen_ty_1,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union CUDA_FABRIC_CPY_BATCH_NODE_PARAMS_V1_st__bindgen_ty_1 {
    pub ctx: CUcontext,
    pub gCtx: CUgreenCtx,
}
impl Default for CUDA_FABRIC_CPY_BATCH_NODE_PARAMS_V1_st__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for CUDA_FABRIC_CPY_BATCH_NODE_PARAMS_V1_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUDA_FABRIC_CPY_BATCH_NODE_PARAMS_V1 = CUDA_FABRIC_CPY_BATCH_NODE_PARAMS_V1_st;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUgraphNodeParams_st {
    pub type_: CUgraphNodeType,
    pub reserved0: [ffi::c_int; 3usize],
    pub __bindgen_anon_1: CUgraphNodeParams_st__bindgen_ty_1,
    pub reserved2: ffi::c_longlong,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union CUgraphNodeParams_st__bindgen_ty_1 {
    pub reserved1: [ffi::c_longlong; 29usize],
    pub kernel: CUDA_KERNEL_NODE_PARAMS_v3,
    pub memcpy: CUDA_MEMCPY_NODE_PARAMS,
    pub memset: CUDA_MEMSET_NODE_PARAMS_v2,
    pub host: CUDA_HOST_NODE_PARAMS_v2,
    pub graph: CUDA_CHILD_GRAPH_NODE_PARAMS,
    pub eventWait: CUDA_EVENT_WAIT_NODE_PARAMS,
    pub eventRecord: CUDA_EVENT_RECORD_NODE_PARAMS,
    pub extSemSignal: CUDA_EXT_SEM_SIGNAL_NODE_PARAMS_v2,
    pub extSemWait: CUDA_EXT_SEM_WAIT_NODE_PARAMS_v2,
    pub alloc: CUDA_MEM_ALLOC_NODE_PARAMS_v2,
    pub free: CUDA_MEM_FREE_NODE_PARAMS,
    pub memOp: CUDA_BATCH_MEM_OP_NODE_PARAMS_v2,
    pub conditional: CUDA_CONDITIONAL_NODE_PARAMS,
    pub memcpyBatch: CUDA_MEMCPY_BATCH_NODE_PARAMS_V1,
    pub fabricCpyBatch: CUDA_FABRIC_CPY_BATCH_NODE_PARAMS_V1,
    pub asBytes: [ffi::c_char; 232usize],
}
impl Default for CUgraphNodeParams_st__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for CUgraphNodeParams_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUgraphNodeParams = CUgraphNodeParams_st;
pub const CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD: CUgraphInstantiate_flags_enum = 2;
pub const CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH: CUgraphInstantiate_flags_enum = 4;
pub type CUgraphInstantiate_flags_enum = ffi::c_uint;
pub type cuGetErrorName = unsafe extern "C" fn(error: CUresult, pStr: *mut *const ffi::c_char) -> CUresult;
pub type cuInit = unsafe extern "C" fn(Flags: ffi::c_uint) -> CUresult;
pub type cuDriverGetVersion = unsafe extern "C" fn(driverVersion: *mut ffi::c_int) -> CUresult;
pub type cuDeviceGetCount = unsafe extern "C" fn(count: *mut ffi::c_int) -> CUresult;
pub type cuDeviceGetName = unsafe extern "C" fn(
    name: *mut ffi::c_char,
    len: ffi::c_int,
    dev: CUdevice,
) -> CUresult;
pub type cuDeviceGetAttribute = unsafe extern "C" fn(
    pi: *mut ffi::c_int,
    attrib: CUdevice_attribute,
    dev: CUdevice,
) -> CUresult;
pub type cuDevicePrimaryCtxRetain = unsafe extern "C" fn(pctx: *mut CUcontext, dev: CUdevice) -> CUresult;
pub type cuDevicePrimaryCtxRelease_v2 = unsafe extern "C" fn(dev: CUdevice) -> CUresult;
pub type cuCtxPushCurrent_v2 = unsafe extern "C" fn(ctx: CUcontext) -> CUresult;
pub type cuCtxPopCurrent_v2 = unsafe extern "C" fn(pctx: *mut CUcontext) -> CUresult;
pub type cuCtxGetDevice = unsafe extern "C" fn(device: *mut CUdevice) -> CUresult;
pub type cuCtxSynchronize = unsafe extern "C" fn() -> CUresult;
pub type cuCtxSetLimit = unsafe extern "C" fn(limit: CUlimit, value: usize) -> CUresult;
pub type cuCtxGetLimit = unsafe extern "C" fn(pvalue: *mut usize, limit: CUlimit) -> CUresult;
pub type cuCtxRecordEvent = unsafe extern "C" fn(hCtx: CUcontext, hEvent: CUevent) -> CUresult;
pub type cuModuleLoadData = unsafe extern "C" fn(
    module: *mut CUmodule,
    image: *const ffi::c_void,
) -> CUresult;
pub type cuModuleUnload = unsafe extern "C" fn(hmod: CUmodule) -> CUresult;
pub type cuModuleGetFunction = unsafe extern "C" fn(
    hfunc: *mut CUfunction,
    hmod: CUmodule,
    name: *const ffi::c_char,
) -> CUresult;
pub type cuModuleGetFunctionCount = unsafe extern "C" fn(count: *mut ffi::c_uint, mod_: CUmodule) -> CUresult;
pub type cuModuleEnumerateFunctions = unsafe extern "C" fn(
    functions: *mut CUfunction,
    numFunctions: ffi::c_uint,
    mod_: CUmodule,
) -> CUresult;
pub type cuModuleGetGlobal_v2 = unsafe extern "C" fn(
    dptr: *mut CUdeviceptr,
    bytes: *mut usize,
    hmod: CUmodule,
    name: *const ffi::c_char,
) -> CUresult;
pub type cuLibraryGetModule = unsafe extern "C" fn(pMod: *mut CUmodule, library: CUlibrary) -> CUresult;
pub type cuKernelGetFunction = unsafe extern "C" fn(pFunc: *mut CUfunction, kernel: CUkernel) -> CUresult;
pub type cuKernelGetLibrary = unsafe extern "C" fn(pLib: *mut CUlibrary, kernel: CUkernel) -> CUresult;
pub type cuKernelGetParamInfo = unsafe extern "C" fn(
    kernel: CUkernel,
    paramIndex: usize,
    paramOffset: *mut usize,
    paramSize: *mut usize,
) -> CUresult;
pub type cuMemGetInfo_v2 = unsafe extern "C" fn(free: *mut usize, total: *mut usize) -> CUresult;
pub type cuMemAlloc_v2 = unsafe extern "C" fn(dptr: *mut CUdeviceptr, bytesize: usize) -> CUresult;
pub type cuMemFree_v2 = unsafe extern "C" fn(dptr: CUdeviceptr) -> CUresult;
pub type cuMemGetAddressRange_v2 = unsafe extern "C" fn(
    pbase: *mut CUdeviceptr,
    psize: *mut usize,
    dptr: CUdeviceptr,
) -> CUresult;
pub type cuMemFreeHost = unsafe extern "C" fn(p: *mut ffi::c_void) -> CUresult;
pub type cuMemHostAlloc = unsafe extern "C" fn(
    pp: *mut *mut ffi::c_void,
    bytesize: usize,
    Flags: ffi::c_uint,
) -> CUresult;
pub type cuMemHostGetDevicePointer_v2 = unsafe extern "C" fn(
    pdptr: *mut CUdeviceptr,
    p: *mut ffi::c_void,
    Flags: ffi::c_uint,
) -> CUresult;
pub type cuMemAllocManaged = unsafe extern "C" fn(
    dptr: *mut CUdeviceptr,
    bytesize: usize,
    flags: ffi::c_uint,
) -> CUresult;
pub type cuMemAddressReserve = unsafe extern "C" fn(
    ptr: *mut CUdeviceptr,
    size: usize,
    alignment: usize,
    addr: CUdeviceptr,
    flags: ffi::c_ulonglong,
) -> CUresult;
pub type cuMemCreate = unsafe extern "C" fn(
    handle: *mut CUmemGenericAllocationHandle,
    size: usize,
    prop: *const CUmemAllocationProp,
    flags: ffi::c_ulonglong,
) -> CUresult;
pub type cuMemMap = unsafe extern "C" fn(
    ptr: CUdeviceptr,
    size: usize,
    offset: usize,
    handle: CUmemGenericAllocationHandle,
    flags: ffi::c_ulonglong,
) -> CUresult;
pub type cuMemSetAccess = unsafe extern "C" fn(
    ptr: CUdeviceptr,
    size: usize,
    desc: *const CUmemAccessDesc,
    count: usize,
) -> CUresult;
pub type CUlogicalEndpointId = cuuint32_t;
pub type CUfabricCpyOperandType_enum = ffi::c_uint;
pub use self::CUfabricCpyOperandType_enum as CUfabricCpyOperandType;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUfabricCpyOperand_st {
    pub type_: CUfabricCpyOperandType,
    pub op: CUfabricCpyOperand_st__bindgen_ty_1,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union CUfabricCpyOperand_st__bindgen_ty_1 {
    pub ptr: CUfabricCpyOperand_st__bindgen_ty_1__bindgen_ty_1,
    pub le: CUfabricCpyOperand_st__bindgen_ty_1__bindgen_ty_2,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUfabricCpyOperand_st__bindgen_ty_1__bindgen_ty_1 {
    pub ptr: CUdeviceptr,
    pub locHint: CUmemLocation,
}
impl Default for CUfabricCpyOperand_st__bindgen_ty_1__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUfabricCpyOperand_st__bindgen_ty_1__bindgen_ty_2 {
    pub id: CUlogicalEndpointId,
    pub offset: cuuint64_t,
}
impl Default for CUfabricCpyOperand_st__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for CUfabricCpyOperand_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUfabricCpyOperand = CUfabricCpyOperand_st;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUDA_FABRIC_COPY_BATCH_OP_st {
    pub src: CUfabricCpyOperand,
    pub dst: CUfabricCpyOperand,
    pub size: usize,
    pub flags: ffi::c_uint,
}
impl Default for CUDA_FABRIC_COPY_BATCH_OP_st {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type cuPointerGetAttributes = unsafe extern "C" fn(
    numAttributes: ffi::c_uint,
    attributes: *mut CUpointer_attribute,
    data: *mut *mut ffi::c_void,
    ptr: CUdeviceptr,
) -> CUresult;
pub type cuStreamCreate = unsafe extern "C" fn(phStream: *mut CUstream, Flags: ffi::c_uint) -> CUresult;
pub type CUgraphRecaptureStatus_enum = ffi::c_uint;
pub use self::CUgraphRecaptureStatus_enum as CUgraphRecaptureStatus;
pub type CUgraphRecaptureCallback = ::std::option::Option<
    unsafe extern "C" fn(
        data: *mut ffi::c_void,
        node: CUgraphNode,
        originalParams: *const CUgraphNodeParams,
        recaptureParams: *const CUgraphNodeParams,
        status: CUgraphRecaptureStatus,
    ) -> CUresult,
>;
pub type cuThreadExchangeStreamCaptureMode = unsafe extern "C" fn(mode: *mut CUstreamCaptureMode) -> CUresult;
pub type cuStreamDestroy_v2 = unsafe extern "C" fn(hStream: CUstream) -> CUresult;
pub type cuEventCreate = unsafe extern "C" fn(phEvent: *mut CUevent, Flags: ffi::c_uint) -> CUresult;
pub type cuEventQuery = unsafe extern "C" fn(hEvent: CUevent) -> CUresult;
pub type cuFuncGetAttribute = unsafe extern "C" fn(
    pi: *mut ffi::c_int,
    attrib: CUfunction_attribute,
    hfunc: CUfunction,
) -> CUresult;
pub type cuFuncSetAttribute = unsafe extern "C" fn(
    hfunc: CUfunction,
    attrib: CUfunction_attribute,
    value: ffi::c_int,
) -> CUresult;
pub type cuFuncSetCacheConfig = unsafe extern "C" fn(hfunc: CUfunction, config: CUfunc_cache) -> CUresult;
pub type cuFuncGetModule = unsafe extern "C" fn(hmod: *mut CUmodule, hfunc: CUfunction) -> CUresult;
pub type cuFuncGetName = unsafe extern "C" fn(name: *mut *const ffi::c_char, hfunc: CUfunction) -> CUresult;
pub type cuFuncGetParamInfo = unsafe extern "C" fn(
    func: CUfunction,
    paramIndex: usize,
    paramOffset: *mut usize,
    paramSize: *mut usize,
) -> CUresult;
pub type cuFuncLoad = unsafe extern "C" fn(function: CUfunction) -> CUresult;
pub type cuGraphCreate = unsafe extern "C" fn(phGraph: *mut CUgraph, flags: ffi::c_uint) -> CUresult;
pub type cuGraphKernelNodeGetParams_v2 = unsafe extern "C" fn(
    hNode: CUgraphNode,
    nodeParams: *mut CUDA_KERNEL_NODE_PARAMS,
) -> CUresult;
pub type cuGraphKernelNodeSetParams_v2 = unsafe extern "C" fn(
    hNode: CUgraphNode,
    nodeParams: *const CUDA_KERNEL_NODE_PARAMS,
) -> CUresult;
pub type cuGraphMemcpyNodeGetParams = unsafe extern "C" fn(
    hNode: CUgraphNode,
    nodeParams: *mut CUDA_MEMCPY3D,
) -> CUresult;
pub type cuGraphMemsetNodeGetParams = unsafe extern "C" fn(
    hNode: CUgraphNode,
    nodeParams: *mut CUDA_MEMSET_NODE_PARAMS,
) -> CUresult;
pub type cuGraphChildGraphNodeGetGraph = unsafe extern "C" fn(
    hNode: CUgraphNode,
    phGraph: *mut CUgraph,
) -> CUresult;
pub type cuGraphBatchMemOpNodeGetParams = unsafe extern "C" fn(
    hNode: CUgraphNode,
    nodeParams_out: *mut CUDA_BATCH_MEM_OP_NODE_PARAMS,
) -> CUresult;
pub type cuGraphMemAllocNodeGetParams = unsafe extern "C" fn(
    hNode: CUgraphNode,
    params_out: *mut CUDA_MEM_ALLOC_NODE_PARAMS,
) -> CUresult;
pub type cuGraphMemFreeNodeGetParams = unsafe extern "C" fn(
    hNode: CUgraphNode,
    dptr_out: *mut CUdeviceptr,
) -> CUresult;
pub type cuGraphClone = unsafe extern "C" fn(phGraphClone: *mut CUgraph, originalGraph: CUgraph) -> CUresult;
pub type cuGraphNodeFindInClone = unsafe extern "C" fn(
    phNode: *mut CUgraphNode,
    hOriginalNode: CUgraphNode,
    hClonedGraph: CUgraph,
) -> CUresult;
pub type cuGraphNodeGetType = unsafe extern "C" fn(
    hNode: CUgraphNode,
    type_: *mut CUgraphNodeType,
) -> CUresult;
pub type cuGraphGetNodes = unsafe extern "C" fn(
    hGraph: CUgraph,
    nodes: *mut CUgraphNode,
    numNodes: *mut usize,
) -> CUresult;
pub type cuGraphNodeGetDependencies_v2 = unsafe extern "C" fn(
    hNode: CUgraphNode,
    dependencies: *mut CUgraphNode,
    edgeData: *mut CUgraphEdgeData,
    numDependencies: *mut usize,
) -> CUresult;
pub type cuGraphDestroyNode = unsafe extern "C" fn(hNode: CUgraphNode) -> CUresult;
pub type cuGraphInstantiateWithFlags = unsafe extern "C" fn(
    phGraphExec: *mut CUgraphExec,
    hGraph: CUgraph,
    flags: ffi::c_ulonglong,
) -> CUresult;
pub type cuGraphExecGetFlags = unsafe extern "C" fn(
    hGraphExec: CUgraphExec,
    flags: *mut cuuint64_t,
) -> CUresult;
pub type cuGraphExecKernelNodeSetParams_v2 = unsafe extern "C" fn(
    hGraphExec: CUgraphExec,
    hNode: CUgraphNode,
    nodeParams: *const CUDA_KERNEL_NODE_PARAMS,
) -> CUresult;
pub type cuGraphExecDestroy = unsafe extern "C" fn(hGraphExec: CUgraphExec) -> CUresult;
pub type cuGraphDestroy = unsafe extern "C" fn(hGraph: CUgraph) -> CUresult;
pub type cuGraphKernelNodeGetAttribute = unsafe extern "C" fn(
    hNode: CUgraphNode,
    attr: CUkernelNodeAttrID,
    value_out: *mut CUkernelNodeAttrValue,
) -> CUresult;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUdevResourceDesc_st {
    _unused: [u8; 0],
}
pub type CUdevResourceDesc = *mut CUdevResourceDesc_st;
pub type cuCtxFromGreenCtx = unsafe extern "C" fn(pContext: *mut CUcontext, hCtx: CUgreenCtx) -> CUresult;
pub type cuMemcpyHtoDAsync_v2 = unsafe extern "C" fn(
    dstDevice: CUdeviceptr,
    srcHost: *const ffi::c_void,
    ByteCount: usize,
    hStream: CUstream,
) -> CUresult;
pub type cuMemcpyDtoHAsync_v2 = unsafe extern "C" fn(
    dstHost: *mut ffi::c_void,
    srcDevice: CUdeviceptr,
    ByteCount: usize,
    hStream: CUstream,
) -> CUresult;
pub type cuMemcpyDtoDAsync_v2 = unsafe extern "C" fn(
    dstDevice: CUdeviceptr,
    srcDevice: CUdeviceptr,
    ByteCount: usize,
    hStream: CUstream,
) -> CUresult;
pub type cuMemsetD8Async = unsafe extern "C" fn(
    dstDevice: CUdeviceptr,
    uc: ffi::c_uchar,
    N: usize,
    hStream: CUstream,
) -> CUresult;
pub type cuStreamGetCtx = unsafe extern "C" fn(hStream: CUstream, pctx: *mut CUcontext) -> CUresult;
pub type cuStreamWaitEvent = unsafe extern "C" fn(
    hStream: CUstream,
    hEvent: CUevent,
    Flags: ffi::c_uint,
) -> CUresult;
pub type cuStreamQuery = unsafe extern "C" fn(hStream: CUstream) -> CUresult;
pub type cuStreamSynchronize = unsafe extern "C" fn(hStream: CUstream) -> CUresult;
pub type cuEventRecord = unsafe extern "C" fn(hEvent: CUevent, hStream: CUstream) -> CUresult;
pub type cuLaunchKernel = unsafe extern "C" fn(
    f: CUfunction,
    gridDimX: ffi::c_uint,
    gridDimY: ffi::c_uint,
    gridDimZ: ffi::c_uint,
    blockDimX: ffi::c_uint,
    blockDimY: ffi::c_uint,
    blockDimZ: ffi::c_uint,
    sharedMemBytes: ffi::c_uint,
    hStream: CUstream,
    kernelParams: *mut *mut ffi::c_void,
    extra: *mut *mut ffi::c_void,
) -> CUresult;
pub type cuLaunchKernelEx = unsafe extern "C" fn(
    config: *const CUlaunchConfig,
    f: CUfunction,
    kernelParams: *mut *mut ffi::c_void,
    extra: *mut *mut ffi::c_void,
) -> CUresult;
pub type cuStreamIsCapturing = unsafe extern "C" fn(
    hStream: CUstream,
    captureStatus: *mut CUstreamCaptureStatus,
) -> CUresult;
pub type cuStreamGetCaptureInfo_v3 = unsafe extern "C" fn(
    hStream: CUstream,
    captureStatus_out: *mut CUstreamCaptureStatus,
    id_out: *mut cuuint64_t,
    graph_out: *mut CUgraph,
    dependencies_out: *mut *const CUgraphNode,
    edgeData_out: *mut *const CUgraphEdgeData,
    numDependencies_out: *mut usize,
) -> CUresult;
pub type cuGraphUpload = unsafe extern "C" fn(hGraph: CUgraphExec, hStream: CUstream) -> CUresult;
pub type cuGraphLaunch = unsafe extern "C" fn(hGraph: CUgraphExec, hStream: CUstream) -> CUresult;
#[repr(C)]
pub struct cuCtxCreate_params {
    pub pctx: *mut CUcontext,
    pub flags: ffi::c_uint,
    pub dev: CUdevice,
}
#[repr(C)]
pub struct cuCtxDestroy_params {
    pub ctx: CUcontext,
}
#[repr(C)]
pub struct cuModuleLoad_params {
    pub module: *mut CUmodule,
    pub fname: *const ffi::c_char,
}
#[repr(C)]
pub struct cuModuleLoadData_params {
    pub module: *mut CUmodule,
    pub image: *const ffi::c_void,
}
#[repr(C)]
pub struct cuModuleLoadDataEx_params {
    pub module: *mut CUmodule,
    pub image: *const ffi::c_void,
    pub numOptions: ffi::c_uint,
    pub options: *mut CUjit_option,
    pub optionValues: *mut *mut ffi::c_void,
}
#[repr(C)]
pub struct cuModuleLoadFatBinary_params {
    pub module: *mut CUmodule,
    pub fatCubin: *const ffi::c_void,
}
#[repr(C)]
pub struct cuModuleUnload_params {
    pub hmod: CUmodule,
}
#[repr(C)]
pub struct cuMemFreeHost_params {
    pub p: *mut ffi::c_void,
}
#[repr(C)]
pub struct cuMemHostAlloc_params {
    pub pp: *mut *mut ffi::c_void,
    pub bytesize: usize,
    pub Flags: ffi::c_uint,
}
#[repr(C)]
pub struct cuMemHostGetFlags_params {
    pub pFlags: *mut ffi::c_uint,
    pub p: *mut ffi::c_void,
}
#[repr(C)]
pub struct cuFuncGetAttribute_params {
    pub pi: *mut ffi::c_int,
    pub attrib: CUfunction_attribute,
    pub hfunc: CUfunction,
}
#[repr(C)]
pub struct cuFuncSetCacheConfig_params {
    pub hfunc: CUfunction,
    pub config: CUfunc_cache,
}
#[repr(C)]
pub struct cuLaunch_params {
    pub f: CUfunction,
}
#[repr(C)]
pub struct cuLaunchGrid_params {
    pub f: CUfunction,
    pub grid_width: ffi::c_int,
    pub grid_height: ffi::c_int,
}
#[repr(C)]
pub struct cuLaunchGridAsync_params {
    pub f: CUfunction,
    pub grid_width: ffi::c_int,
    pub grid_height: ffi::c_int,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuStreamDestroy_params {
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuGraphicsUnmapResources_params {
    pub count: ffi::c_uint,
    pub resources: *mut CUgraphicsResource,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemsetD8Async_params {
    pub dstDevice: CUdeviceptr,
    pub uc: ffi::c_uchar,
    pub N: usize,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemsetD16Async_params {
    pub dstDevice: CUdeviceptr,
    pub us: ffi::c_ushort,
    pub N: usize,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemsetD32Async_params {
    pub dstDevice: CUdeviceptr,
    pub ui: ffi::c_uint,
    pub N: usize,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemsetD2D8Async_params {
    pub dstDevice: CUdeviceptr,
    pub dstPitch: usize,
    pub uc: ffi::c_uchar,
    pub Width: usize,
    pub Height: usize,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemsetD2D16Async_params {
    pub dstDevice: CUdeviceptr,
    pub dstPitch: usize,
    pub us: ffi::c_ushort,
    pub Width: usize,
    pub Height: usize,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemsetD2D32Async_params {
    pub dstDevice: CUdeviceptr,
    pub dstPitch: usize,
    pub ui: ffi::c_uint,
    pub Width: usize,
    pub Height: usize,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuCtxCreate_v2_params {
    pub pctx: *mut CUcontext,
    pub flags: ffi::c_uint,
    pub dev: CUdevice,
}
#[repr(C)]
pub struct cuModuleGetGlobal_v2_params {
    pub dptr: *mut CUdeviceptr,
    pub bytes: *mut usize,
    pub hmod: CUmodule,
    pub name: *const ffi::c_char,
}
#[repr(C)]
pub struct cuMemGetInfo_v2_params {
    pub free: *mut usize,
    pub total: *mut usize,
}
#[repr(C)]
pub struct cuMemAlloc_v2_params {
    pub dptr: *mut CUdeviceptr,
    pub bytesize: usize,
}
#[repr(C)]
pub struct cuMemAllocPitch_v2_params {
    pub dptr: *mut CUdeviceptr,
    pub pPitch: *mut usize,
    pub WidthInBytes: usize,
    pub Height: usize,
    pub ElementSizeBytes: ffi::c_uint,
}
#[repr(C)]
pub struct cuMemFree_v2_params {
    pub dptr: CUdeviceptr,
}
#[repr(C)]
pub struct cuMemGetAddressRange_v2_params {
    pub pbase: *mut CUdeviceptr,
    pub psize: *mut usize,
    pub dptr: CUdeviceptr,
}
#[repr(C)]
pub struct cuMemHostGetDevicePointer_v2_params {
    pub pdptr: *mut CUdeviceptr,
    pub p: *mut ffi::c_void,
    pub Flags: ffi::c_uint,
}
#[repr(C)]
pub struct cuMemsetD8_v2_params {
    pub dstDevice: CUdeviceptr,
    pub uc: ffi::c_uchar,
    pub N: usize,
}
#[repr(C)]
pub struct cuMemsetD16_v2_params {
    pub dstDevice: CUdeviceptr,
    pub us: ffi::c_ushort,
    pub N: usize,
}
#[repr(C)]
pub struct cuMemsetD32_v2_params {
    pub dstDevice: CUdeviceptr,
    pub ui: ffi::c_uint,
    pub N: usize,
}
#[repr(C)]
pub struct cuMemsetD2D8_v2_params {
    pub dstDevice: CUdeviceptr,
    pub dstPitch: usize,
    pub uc: ffi::c_uchar,
    pub Width: usize,
    pub Height: usize,
}
#[repr(C)]
pub struct cuMemsetD2D16_v2_params {
    pub dstDevice: CUdeviceptr,
    pub dstPitch: usize,
    pub us: ffi::c_ushort,
    pub Width: usize,
    pub Height: usize,
}
#[repr(C)]
pub struct cuMemsetD2D32_v2_params {
    pub dstDevice: CUdeviceptr,
    pub dstPitch: usize,
    pub ui: ffi::c_uint,
    pub Width: usize,
    pub Height: usize,
}
#[repr(C)]
pub struct cuGraphicsResourceGetMappedPointer_v2_params {
    pub pDevPtr: *mut CUdeviceptr,
    pub pSize: *mut usize,
    pub resource: CUgraphicsResource,
}
#[repr(C)]
pub struct cuArrayCreate_v2_params {
    pub pHandle: *mut CUarray,
    pub pAllocateArray: *const CUDA_ARRAY_DESCRIPTOR,
}
#[repr(C)]
pub struct cuArray3DCreate_v2_params {
    pub pHandle: *mut CUarray,
    pub pAllocateArray: *const CUDA_ARRAY3D_DESCRIPTOR,
}
#[repr(C)]
pub struct cuMemcpyHtoD_v2_params {
    pub dstDevice: CUdeviceptr,
    pub srcHost: *const ffi::c_void,
    pub ByteCount: usize,
}
#[repr(C)]
pub struct cuMemcpyHtoDAsync_v2_params {
    pub dstDevice: CUdeviceptr,
    pub srcHost: *const ffi::c_void,
    pub ByteCount: usize,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemcpyDtoH_v2_params {
    pub dstHost: *mut ffi::c_void,
    pub srcDevice: CUdeviceptr,
    pub ByteCount: usize,
}
#[repr(C)]
pub struct cuMemcpyDtoHAsync_v2_params {
    pub dstHost: *mut ffi::c_void,
    pub srcDevice: CUdeviceptr,
    pub ByteCount: usize,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemcpyDtoD_v2_params {
    pub dstDevice: CUdeviceptr,
    pub srcDevice: CUdeviceptr,
    pub ByteCount: usize,
}
#[repr(C)]
pub struct cuMemcpyDtoDAsync_v2_params {
    pub dstDevice: CUdeviceptr,
    pub srcDevice: CUdeviceptr,
    pub ByteCount: usize,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemcpyAtoH_v2_params {
    pub dstHost: *mut ffi::c_void,
    pub srcArray: CUarray,
    pub srcOffset: usize,
    pub ByteCount: usize,
}
#[repr(C)]
pub struct cuMemcpyAtoHAsync_v2_params {
    pub dstHost: *mut ffi::c_void,
    pub srcArray: CUarray,
    pub srcOffset: usize,
    pub ByteCount: usize,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemcpyAtoD_v2_params {
    pub dstDevice: CUdeviceptr,
    pub srcArray: CUarray,
    pub srcOffset: usize,
    pub ByteCount: usize,
}
#[repr(C)]
pub struct cuMemcpyDtoA_v2_params {
    pub dstArray: CUarray,
    pub dstOffset: usize,
    pub srcDevice: CUdeviceptr,
    pub ByteCount: usize,
}
#[repr(C)]
pub struct cuMemcpy2D_v2_params {
    pub pCopy: *const CUDA_MEMCPY2D,
}
#[repr(C)]
pub struct cuMemcpy2DUnaligned_v2_params {
    pub pCopy: *const CUDA_MEMCPY2D,
}
#[repr(C)]
pub struct cuMemcpy2DAsync_v2_params {
    pub pCopy: *const CUDA_MEMCPY2D,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemcpy3D_v2_params {
    pub pCopy: *const CUDA_MEMCPY3D,
}
#[repr(C)]
pub struct cuMemcpy3DAsync_v2_params {
    pub pCopy: *const CUDA_MEMCPY3D,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemcpyHtoA_v2_params {
    pub dstArray: CUarray,
    pub dstOffset: usize,
    pub srcHost: *const ffi::c_void,
    pub ByteCount: usize,
}
#[repr(C)]
pub struct cuMemcpyHtoAAsync_v2_params {
    pub dstArray: CUarray,
    pub dstOffset: usize,
    pub srcHost: *const ffi::c_void,
    pub ByteCount: usize,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemAllocHost_v2_params {
    pub pp: *mut *mut ffi::c_void,
    pub bytesize: usize,
}
#[repr(C)]
pub struct cuMemHostRegister_params {
    pub p: *mut ffi::c_void,
    pub bytesize: usize,
    pub Flags: ffi::c_uint,
}
#[repr(C)]
pub struct cuMemHostUnregister_params {
    pub p: *mut ffi::c_void,
}
#[repr(C)]
pub struct cuMemcpy_params {
    pub dst: CUdeviceptr,
    pub src: CUdeviceptr,
    pub ByteCount: usize,
}
#[repr(C)]
pub struct cuMemcpyAsync_params {
    pub dst: CUdeviceptr,
    pub src: CUdeviceptr,
    pub ByteCount: usize,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuLaunchKernel_params {
    pub f: CUfunction,
    pub gridDimX: ffi::c_uint,
    pub gridDimY: ffi::c_uint,
    pub gridDimZ: ffi::c_uint,
    pub blockDimX: ffi::c_uint,
    pub blockDimY: ffi::c_uint,
    pub blockDimZ: ffi::c_uint,
    pub sharedMemBytes: ffi::c_uint,
    pub hStream: CUstream,
    pub kernelParams: *mut *mut ffi::c_void,
    pub extra: *mut *mut ffi::c_void,
}
#[repr(C)]
pub struct cuPointerGetAttribute_params {
    pub data: *mut ffi::c_void,
    pub attribute: CUpointer_attribute,
    pub ptr: CUdeviceptr,
}
#[repr(C)]
pub struct cuMemcpyPeer_params {
    pub dstDevice: CUdeviceptr,
    pub dstContext: CUcontext,
    pub srcDevice: CUdeviceptr,
    pub srcContext: CUcontext,
    pub ByteCount: usize,
}
#[repr(C)]
pub struct cuMemcpyPeerAsync_params {
    pub dstDevice: CUdeviceptr,
    pub dstContext: CUcontext,
    pub srcDevice: CUdeviceptr,
    pub srcContext: CUcontext,
    pub ByteCount: usize,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemcpy3DPeer_params {
    pub pCopy: *const CUDA_MEMCPY3D_PEER,
}
#[repr(C)]
pub struct cuMemcpy3DPeerAsync_params {
    pub pCopy: *const CUDA_MEMCPY3D_PEER,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuCtxDestroy_v2_params {
    pub ctx: CUcontext,
}
#[repr(C)]
pub struct cuStreamDestroy_v2_params {
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuIpcGetMemHandle_params {
    pub pHandle: *mut CUipcMemHandle,
    pub dptr: CUdeviceptr,
}
#[repr(C)]
pub struct cuIpcOpenMemHandle_params {
    pub pdptr: *mut CUdeviceptr,
    pub handle: CUipcMemHandle,
    pub Flags: ffi::c_uint,
}
#[repr(C)]
pub struct cuIpcCloseMemHandle_params {
    pub dptr: CUdeviceptr,
}
#[repr(C)]
pub struct cuMipmappedArrayCreate_params {
    pub pHandle: *mut CUmipmappedArray,
    pub pMipmappedArrayDesc: *const CUDA_ARRAY3D_DESCRIPTOR,
    pub numMipmapLevels: ffi::c_uint,
}
#[repr(C)]
pub struct cuMemAllocManaged_params {
    pub dptr: *mut CUdeviceptr,
    pub bytesize: usize,
    pub flags: ffi::c_uint,
}
#[repr(C)]
pub struct cuStreamAttachMemAsync_params {
    pub hStream: CUstream,
    pub dptr: CUdeviceptr,
    pub length: usize,
    pub flags: ffi::c_uint,
}
#[repr(C)]
pub struct cuPointerSetAttribute_params {
    pub value: *const ffi::c_void,
    pub attribute: CUpointer_attribute,
    pub ptr: CUdeviceptr,
}
#[repr(C)]
pub struct cuMemHostRegister_v2_params {
    pub p: *mut ffi::c_void,
    pub bytesize: usize,
    pub Flags: ffi::c_uint,
}
#[repr(C)]
pub struct cuDevicePrimaryCtxRetain_params {
    pub pctx: *mut CUcontext,
    pub dev: CUdevice,
}
#[repr(C)]
pub struct cuDevicePrimaryCtxRelease_params {
    pub dev: CUdevice,
}
#[repr(C)]
pub struct cuDevicePrimaryCtxReset_params {
    pub dev: CUdevice,
}
#[repr(C)]
pub struct cuPointerGetAttributes_params {
    pub numAttributes: ffi::c_uint,
    pub attributes: *mut CUpointer_attribute,
    pub data: *mut *mut ffi::c_void,
    pub ptr: CUdeviceptr,
}
#[repr(C)]
pub struct cuMemAdvise_params {
    pub devPtr: CUdeviceptr,
    pub count: usize,
    pub advice: CUmem_advise,
    pub device: CUdevice,
}
#[repr(C)]
pub struct cuStreamWaitValue32_params {
    pub stream: CUstream,
    pub addr: CUdeviceptr,
    pub value: cuuint32_t,
    pub flags: ffi::c_uint,
}
#[repr(C)]
pub struct cuStreamWriteValue32_params {
    pub stream: CUstream,
    pub addr: CUdeviceptr,
    pub value: cuuint32_t,
    pub flags: ffi::c_uint,
}
#[repr(C)]
pub struct cuStreamBatchMemOp_params {
    pub stream: CUstream,
    pub count: ffi::c_uint,
    pub paramArray: *mut CUstreamBatchMemOpParams,
    pub flags: ffi::c_uint,
}
#[repr(C)]
pub struct cuMemPrefetchAsync_params {
    pub devPtr: CUdeviceptr,
    pub count: usize,
    pub dstDevice: CUdevice,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemRangeGetAttribute_params {
    pub data: *mut ffi::c_void,
    pub dataSize: usize,
    pub attribute: CUmem_range_attribute,
    pub devPtr: CUdeviceptr,
    pub count: usize,
}
#[repr(C)]
pub struct cuMemRangeGetAttributes_params {
    pub data: *mut *mut ffi::c_void,
    pub dataSizes: *mut usize,
    pub attributes: *mut CUmem_range_attribute,
    pub numAttributes: usize,
    pub devPtr: CUdeviceptr,
    pub count: usize,
}
#[repr(C)]
pub struct cuStreamWaitValue64_params {
    pub stream: CUstream,
    pub addr: CUdeviceptr,
    pub value: cuuint64_t,
    pub flags: ffi::c_uint,
}
#[repr(C)]
pub struct cuStreamWriteValue64_params {
    pub stream: CUstream,
    pub addr: CUdeviceptr,
    pub value: cuuint64_t,
    pub flags: ffi::c_uint,
}
#[repr(C)]
pub struct cuLaunchCooperativeKernel_params {
    pub f: CUfunction,
    pub gridDimX: ffi::c_uint,
    pub gridDimY: ffi::c_uint,
    pub gridDimZ: ffi::c_uint,
    pub blockDimX: ffi::c_uint,
    pub blockDimY: ffi::c_uint,
    pub blockDimZ: ffi::c_uint,
    pub sharedMemBytes: ffi::c_uint,
    pub hStream: CUstream,
    pub kernelParams: *mut *mut ffi::c_void,
}
#[repr(C)]
pub struct cuFuncSetAttribute_params {
    pub hfunc: CUfunction,
    pub attrib: CUfunction_attribute,
    pub value: ffi::c_int,
}
#[repr(C)]
pub struct cuExternalMemoryGetMappedBuffer_params {
    pub devPtr: *mut CUdeviceptr,
    pub extMem: CUexternalMemory,
    pub bufferDesc: *const CUDA_EXTERNAL_MEMORY_BUFFER_DESC,
}
#[repr(C)]
pub struct cuStreamBeginCapture_params {
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuStreamEndCapture_params {
    pub hStream: CUstream,
    pub phGraph: *mut CUgraph,
}
#[repr(C)]
pub struct cuGraphAddMemcpyNode_params {
    pub phGraphNode: *mut CUgraphNode,
    pub hGraph: CUgraph,
    pub dependencies: *const CUgraphNode,
    pub numDependencies: usize,
    pub copyParams: *const CUDA_MEMCPY3D,
    pub ctx: CUcontext,
}
#[repr(C)]
pub struct cuGraphAddMemsetNode_params {
    pub phGraphNode: *mut CUgraphNode,
    pub hGraph: CUgraph,
    pub dependencies: *const CUgraphNode,
    pub numDependencies: usize,
    pub memsetParams: *const CUDA_MEMSET_NODE_PARAMS,
    pub ctx: CUcontext,
}
#[repr(C)]
pub struct cuGraphMemsetNodeSetParams_params {
    pub hNode: CUgraphNode,
    pub nodeParams: *const CUDA_MEMSET_NODE_PARAMS,
}
#[repr(C)]
pub struct cuGraphInstantiate_params {
    pub phGraphExec: *mut CUgraphExec,
    pub hGraph: CUgraph,
    pub phErrorNode: *mut CUgraphNode,
    pub logBuffer: *mut ffi::c_char,
    pub bufferSize: usize,
}
#[repr(C)]
pub struct cuGraphLaunch_params {
    pub hGraph: CUgraphExec,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuGraphExecDestroy_params {
    pub hGraphExec: CUgraphExec,
}
#[repr(C)]
pub struct cuGraphDestroy_params {
    pub hGraph: CUgraph,
}
#[repr(C)]
pub struct cuGraphMemcpyNodeSetParams_params {
    pub hNode: CUgraphNode,
    pub nodeParams: *const CUDA_MEMCPY3D,
}
#[repr(C)]
pub struct cuGraphDestroyNode_params {
    pub hNode: CUgraphNode,
}
#[repr(C)]
pub struct cuGraphExecKernelNodeSetParams_params {
    pub hGraphExec: CUgraphExec,
    pub hNode: CUgraphNode,
    pub nodeParams: *const CUDA_KERNEL_NODE_PARAMS_v1,
}
#[repr(C)]
pub struct cuStreamBeginCapture_v2_params {
    pub hStream: CUstream,
    pub mode: CUstreamCaptureMode,
}
#[repr(C)]
pub struct cuDevicePrimaryCtxRelease_v2_params {
    pub dev: CUdevice,
}
#[repr(C)]
pub struct cuDevicePrimaryCtxReset_v2_params {
    pub dev: CUdevice,
}
#[repr(C)]
pub struct cuMemCreate_params {
    pub handle: *mut CUmemGenericAllocationHandle,
    pub size: usize,
    pub prop: *const CUmemAllocationProp,
    pub flags: ffi::c_ulonglong,
}
#[repr(C)]
pub struct cuMemMap_params {
    pub ptr: CUdeviceptr,
    pub size: usize,
    pub offset: usize,
    pub handle: CUmemGenericAllocationHandle,
    pub flags: ffi::c_ulonglong,
}
#[repr(C)]
pub struct cuMemUnmap_params {
    pub ptr: CUdeviceptr,
    pub size: usize,
}
#[repr(C)]
pub struct cuMemSetAccess_params {
    pub ptr: CUdeviceptr,
    pub size: usize,
    pub desc: *const CUmemAccessDesc,
    pub count: usize,
}
#[repr(C)]
pub struct cuMemExportToShareableHandle_params {
    pub shareableHandle: *mut ffi::c_void,
    pub handle: CUmemGenericAllocationHandle,
    pub handleType: CUmemAllocationHandleType,
    pub flags: ffi::c_ulonglong,
}
#[repr(C)]
pub struct cuGraphExecUpdate_params {
    pub hGraphExec: CUgraphExec,
    pub hGraph: CUgraph,
    pub hErrorNode_out: *mut CUgraphNode,
    pub updateResult_out: *mut CUgraphExecUpdateResult,
}
#[repr(C)]
pub struct cuGraphExecMemcpyNodeSetParams_params {
    pub hGraphExec: CUgraphExec,
    pub hNode: CUgraphNode,
    pub copyParams: *const CUDA_MEMCPY3D,
    pub ctx: CUcontext,
}
#[repr(C)]
pub struct cuGraphExecMemsetNodeSetParams_params {
    pub hGraphExec: CUgraphExec,
    pub hNode: CUgraphNode,
    pub memsetParams: *const CUDA_MEMSET_NODE_PARAMS,
    pub ctx: CUcontext,
}
#[repr(C)]
pub struct cuIpcOpenMemHandle_v2_params {
    pub pdptr: *mut CUdeviceptr,
    pub handle: CUipcMemHandle,
    pub Flags: ffi::c_uint,
}
#[repr(C)]
pub struct cuGraphInstantiate_v2_params {
    pub phGraphExec: *mut CUgraphExec,
    pub hGraph: CUgraph,
    pub phErrorNode: *mut CUgraphNode,
    pub logBuffer: *mut ffi::c_char,
    pub bufferSize: usize,
}
#[repr(C)]
pub struct cuGraphUpload_params {
    pub hGraph: CUgraphExec,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuGraphExecChildGraphNodeSetParams_params {
    pub hGraphExec: CUgraphExec,
    pub hNode: CUgraphNode,
    pub childGraph: CUgraph,
}
#[repr(C)]
pub struct cuMemAllocAsync_params {
    pub dptr: *mut CUdeviceptr,
    pub bytesize: usize,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemFreeAsync_params {
    pub dptr: CUdeviceptr,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemPoolCreate_params {
    pub pool: *mut CUmemoryPool,
    pub poolProps: *const CUmemPoolProps,
}
#[repr(C)]
pub struct cuMemAllocFromPoolAsync_params {
    pub dptr: *mut CUdeviceptr,
    pub bytesize: usize,
    pub pool: CUmemoryPool,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemPoolExportPointer_params {
    pub shareData_out: *mut CUmemPoolPtrExportData,
    pub ptr: CUdeviceptr,
}
#[repr(C)]
pub struct cuMemPoolImportPointer_params {
    pub ptr_out: *mut CUdeviceptr,
    pub pool: CUmemoryPool,
    pub shareData: *mut CUmemPoolPtrExportData,
}
#[repr(C)]
pub struct cuGraphInstantiateWithFlags_params {
    pub phGraphExec: *mut CUgraphExec,
    pub hGraph: CUgraph,
    pub flags: ffi::c_ulonglong,
}
#[repr(C)]
pub struct cuCtxCreate_v3_params {
    pub pctx: *mut CUcontext,
    pub paramsArray: *mut CUexecAffinityParam,
    pub numParams: ffi::c_int,
    pub flags: ffi::c_uint,
    pub dev: CUdevice,
}
#[repr(C)]
pub struct cuGraphNodeSetEnabled_params {
    pub hGraphExec: CUgraphExec,
    pub hNode: CUgraphNode,
    pub isEnabled: ffi::c_uint,
}
#[repr(C)]
pub struct cuLaunchKernelEx_params {
    pub config: *const CUlaunchConfig,
    pub f: CUfunction,
    pub kernelParams: *mut *mut ffi::c_void,
    pub extra: *mut *mut ffi::c_void,
}
#[repr(C)]
pub struct cuGraphInstantiateWithParams_params {
    pub phGraphExec: *mut CUgraphExec,
    pub hGraph: CUgraph,
    pub instantiateParams: *mut CUDA_GRAPH_INSTANTIATE_PARAMS,
}
#[repr(C)]
pub struct cuStreamWaitValue32_v2_params {
    pub stream: CUstream,
    pub addr: CUdeviceptr,
    pub value: cuuint32_t,
    pub flags: ffi::c_uint,
}
#[repr(C)]
pub struct cuStreamWaitValue64_v2_params {
    pub stream: CUstream,
    pub addr: CUdeviceptr,
    pub value: cuuint64_t,
    pub flags: ffi::c_uint,
}
#[repr(C)]
pub struct cuStreamWriteValue32_v2_params {
    pub stream: CUstream,
    pub addr: CUdeviceptr,
    pub value: cuuint32_t,
    pub flags: ffi::c_uint,
}
#[repr(C)]
pub struct cuStreamWriteValue64_v2_params {
    pub stream: CUstream,
    pub addr: CUdeviceptr,
    pub value: cuuint64_t,
    pub flags: ffi::c_uint,
}
#[repr(C)]
pub struct cuStreamBatchMemOp_v2_params {
    pub stream: CUstream,
    pub count: ffi::c_uint,
    pub paramArray: *mut CUstreamBatchMemOpParams,
    pub flags: ffi::c_uint,
}
#[repr(C)]
pub struct cuGraphExecBatchMemOpNodeSetParams_params {
    pub hGraphExec: CUgraphExec,
    pub hNode: CUgraphNode,
    pub nodeParams: *const CUDA_BATCH_MEM_OP_NODE_PARAMS,
}
#[repr(C)]
pub struct cuMemGetHandleForAddressRange_params {
    pub handle: *mut ffi::c_void,
    pub dptr: CUdeviceptr,
    pub size: usize,
    pub handleType: CUmemRangeHandleType,
    pub flags: ffi::c_ulonglong,
}
#[repr(C)]
pub struct cuLibraryLoadData_params {
    pub library: *mut CUlibrary,
    pub code: *const ffi::c_void,
    pub jitOptions: *mut CUjit_option,
    pub jitOptionsValues: *mut *mut ffi::c_void,
    pub numJitOptions: ffi::c_uint,
    pub libraryOptions: *mut CUlibraryOption,
    pub libraryOptionValues: *mut *mut ffi::c_void,
    pub numLibraryOptions: ffi::c_uint,
}
#[repr(C)]
pub struct cuLibraryLoadFromFile_params {
    pub library: *mut CUlibrary,
    pub fileName: *const ffi::c_char,
    pub jitOptions: *mut CUjit_option,
    pub jitOptionsValues: *mut *mut ffi::c_void,
    pub numJitOptions: ffi::c_uint,
    pub libraryOptions: *mut CUlibraryOption,
    pub libraryOptionValues: *mut *mut ffi::c_void,
    pub numLibraryOptions: ffi::c_uint,
}
#[repr(C)]
pub struct cuLibraryUnload_params {
    pub library: CUlibrary,
}
#[repr(C)]
pub struct cuLibraryGetModule_params {
    pub pMod: *mut CUmodule,
    pub library: CUlibrary,
}
#[repr(C)]
pub struct cuKernelGetFunction_params {
    pub pFunc: *mut CUfunction,
    pub kernel: CUkernel,
}
#[repr(C)]
pub struct cuLibraryGetGlobal_params {
    pub dptr: *mut CUdeviceptr,
    pub bytes: *mut usize,
    pub library: CUlibrary,
    pub name: *const ffi::c_char,
}
#[repr(C)]
pub struct cuLibraryGetManaged_params {
    pub dptr: *mut CUdeviceptr,
    pub bytes: *mut usize,
    pub library: CUlibrary,
    pub name: *const ffi::c_char,
}
#[repr(C)]
pub struct cuKernelGetAttribute_params {
    pub pi: *mut ffi::c_int,
    pub attrib: CUfunction_attribute,
    pub kernel: CUkernel,
    pub dev: CUdevice,
}
#[repr(C)]
pub struct cuKernelSetAttribute_params {
    pub attrib: CUfunction_attribute,
    pub val: ffi::c_int,
    pub kernel: CUkernel,
    pub dev: CUdevice,
}
#[repr(C)]
pub struct cuKernelSetCacheConfig_params {
    pub kernel: CUkernel,
    pub config: CUfunc_cache,
    pub dev: CUdevice,
}
#[repr(C)]
pub struct cuGraphExecKernelNodeSetParams_v2_params {
    pub hGraphExec: CUgraphExec,
    pub hNode: CUgraphNode,
    pub nodeParams: *const CUDA_KERNEL_NODE_PARAMS,
}
#[repr(C)]
pub struct cuGraphExecUpdate_v2_params {
    pub hGraphExec: CUgraphExec,
    pub hGraph: CUgraph,
    pub resultInfo: *mut CUgraphExecUpdateResultInfo,
}
#[repr(C)]
pub struct cuMulticastBindMem_params {
    pub mcHandle: CUmemGenericAllocationHandle,
    pub mcOffset: usize,
    pub memHandle: CUmemGenericAllocationHandle,
    pub memOffset: usize,
    pub size: usize,
    pub flags: ffi::c_ulonglong,
}
#[repr(C)]
pub struct cuMulticastBindAddr_params {
    pub mcHandle: CUmemGenericAllocationHandle,
    pub mcOffset: usize,
    pub memptr: CUdeviceptr,
    pub size: usize,
    pub flags: ffi::c_ulonglong,
}
#[repr(C)]
pub struct cuGraphAddNode_params {
    pub phGraphNode: *mut CUgraphNode,
    pub hGraph: CUgraph,
    pub dependencies: *const CUgraphNode,
    pub numDependencies: usize,
    pub nodeParams: *mut CUgraphNodeParams,
}
#[repr(C)]
pub struct cuGraphNodeSetParams_params {
    pub hNode: CUgraphNode,
    pub nodeParams: *mut CUgraphNodeParams,
}
#[repr(C)]
pub struct cuGraphExecNodeSetParams_params {
    pub hGraphExec: CUgraphExec,
    pub hNode: CUgraphNode,
    pub nodeParams: *mut CUgraphNodeParams,
}
#[repr(C)]
pub struct cuMemAdvise_v2_params {
    pub devPtr: CUdeviceptr,
    pub count: usize,
    pub advice: CUmem_advise,
    pub location: CUmemLocation,
}
#[repr(C)]
pub struct cuMemPrefetchAsync_v2_params {
    pub devPtr: CUdeviceptr,
    pub count: usize,
    pub location: CUmemLocation,
    pub flags: ffi::c_uint,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuStreamBeginCaptureToGraph_params {
    pub hStream: CUstream,
    pub hGraph: CUgraph,
    pub dependencies: *const CUgraphNode,
    pub dependencyData: *const CUgraphEdgeData,
    pub numDependencies: usize,
    pub mode: CUstreamCaptureMode,
}
#[repr(C)]
pub struct cuGraphAddNode_v2_params {
    pub phGraphNode: *mut CUgraphNode,
    pub hGraph: CUgraph,
    pub dependencies: *const CUgraphNode,
    pub dependencyData: *const CUgraphEdgeData,
    pub numDependencies: usize,
    pub nodeParams: *mut CUgraphNodeParams,
}
#[repr(C)]
pub struct cuGreenCtxCreate_params {
    pub phCtx: *mut CUgreenCtx,
    pub desc: CUdevResourceDesc,
    pub dev: CUdevice,
    pub flags: ffi::c_uint,
}
#[repr(C)]
pub struct cuGreenCtxDestroy_params {
    pub hCtx: CUgreenCtx,
}
#[repr(C)]
pub struct cuCtxCreate_v4_params {
    pub pctx: *mut CUcontext,
    pub ctxCreateParams: *mut CUctxCreateParams,
    pub flags: ffi::c_uint,
    pub dev: CUdevice,
}
#[repr(C)]
pub struct cuMemcpyBatchAsync_params {
    pub dsts: *mut CUdeviceptr,
    pub srcs: *mut CUdeviceptr,
    pub sizes: *mut usize,
    pub count: usize,
    pub attrs: *mut CUmemcpyAttributes,
    pub attrsIdxs: *mut usize,
    pub numAttrs: usize,
    pub failIdx: *mut usize,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemcpy3DBatchAsync_params {
    pub numOps: usize,
    pub opList: *mut CUDA_MEMCPY3D_BATCH_OP,
    pub failIdx: *mut usize,
    pub flags: ffi::c_ulonglong,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemPrefetchBatchAsync_params {
    pub dptrs: *mut CUdeviceptr,
    pub sizes: *mut usize,
    pub count: usize,
    pub prefetchLocs: *mut CUmemLocation,
    pub prefetchLocIdxs: *mut usize,
    pub numPrefetchLocs: usize,
    pub flags: ffi::c_ulonglong,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemDiscardBatchAsync_params {
    pub dptrs: *mut CUdeviceptr,
    pub sizes: *mut usize,
    pub count: usize,
    pub flags: ffi::c_ulonglong,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemDiscardAndPrefetchBatchAsync_params {
    pub dptrs: *mut CUdeviceptr,
    pub sizes: *mut usize,
    pub count: usize,
    pub prefetchLocs: *mut CUmemLocation,
    pub prefetchLocIdxs: *mut usize,
    pub numPrefetchLocs: usize,
    pub flags: ffi::c_ulonglong,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemcpyBatchAsync_v2_params {
    pub dsts: *mut CUdeviceptr,
    pub srcs: *mut CUdeviceptr,
    pub sizes: *mut usize,
    pub count: usize,
    pub attrs: *mut CUmemcpyAttributes,
    pub attrsIdxs: *mut usize,
    pub numAttrs: usize,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemcpy3DBatchAsync_v2_params {
    pub numOps: usize,
    pub opList: *mut CUDA_MEMCPY3D_BATCH_OP,
    pub flags: ffi::c_ulonglong,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMulticastBindMem_v2_params {
    pub mcHandle: CUmemGenericAllocationHandle,
    pub dev: CUdevice,
    pub mcOffset: usize,
    pub memHandle: CUmemGenericAllocationHandle,
    pub memOffset: usize,
    pub size: usize,
    pub flags: ffi::c_ulonglong,
}
#[repr(C)]
pub struct cuMulticastBindAddr_v2_params {
    pub mcHandle: CUmemGenericAllocationHandle,
    pub dev: CUdevice,
    pub mcOffset: usize,
    pub memptr: CUdeviceptr,
    pub size: usize,
    pub flags: ffi::c_ulonglong,
}
#[repr(C)]
pub struct cuMemcpyWithAttributesAsync_params {
    pub dst: CUdeviceptr,
    pub src: CUdeviceptr,
    pub size: usize,
    pub attr: *mut CUmemcpyAttributes,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuMemcpy3DWithAttributesAsync_params {
    pub op: *mut CUDA_MEMCPY3D_BATCH_OP,
    pub flags: ffi::c_ulonglong,
    pub hStream: CUstream,
}
#[repr(C)]
pub struct cuStreamBeginRecaptureToGraph_params {
    pub hStream: CUstream,
    pub mode: CUstreamCaptureMode,
    pub hGraph: CUgraph,
    pub callbackFunc: CUgraphRecaptureCallback,
    pub userData: *mut ffi::c_void,
}
#[repr(C)]
pub struct cuLogicalEndpointBindAddr_params {
    pub leId: CUlogicalEndpointId,
    pub dev: CUdevice,
    pub offset: cuuint64_t,
    pub ptr: *mut ffi::c_void,
    pub size: cuuint64_t,
    pub flags: ffi::c_ulonglong,
}
#[repr(C)]
pub struct cuLogicalEndpointBindMem_params {
    pub leId: CUlogicalEndpointId,
    pub dev: CUdevice,
    pub offset: cuuint64_t,
    pub memHandle: CUmemGenericAllocationHandle,
    pub memOffset: cuuint64_t,
    pub size: cuuint64_t,
    pub flags: ffi::c_ulonglong,
}
#[repr(C)]
pub struct cuMemGetLocationInfo_params {
    pub ptr: CUdeviceptr,
    pub size: usize,
    pub summaryGranularity: usize,
    pub samplingGranularity: usize,
    pub location_out: *mut CUmemLocation,
}
#[repr(C)]
pub struct cuGraphAddNode_v3_params {
    pub phGraphNode: *mut CUgraphNode,
    pub hGraph: CUgraph,
    pub dependencies: *const CUgraphNode,
    pub dependencyData: *const CUgraphEdgeData,
    pub numDependencies: usize,
    pub nodeParams: *mut CUgraphNodeParams,
}
#[repr(C)]
pub struct cuGraphNodeSetParams_v2_params {
    pub hNode: CUgraphNode,
    pub nodeParams: *mut CUgraphNodeParams,
}
pub const CUPTI_SUCCESS: CUptiResult = 0;
pub const CUPTI_ERROR_INVALID_PARAMETER: CUptiResult = 1;
pub const CUPTI_ERROR_OUT_OF_MEMORY: CUptiResult = 8;
pub const CUPTI_ERROR_HARDWARE_BUSY: CUptiResult = 26;
pub const CUPTI_ERROR_NOT_SUPPORTED: CUptiResult = 27;
pub const CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED: CUptiResult = 33;
pub const CUPTI_ERROR_INSUFFICIENT_PRIVILEGES: CUptiResult = 35;
pub const CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED: CUptiResult = 39;
pub const CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES: CUptiResult = 40;
pub const CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED: CUptiResult = 41;
pub const CUPTI_ERROR_WSL_DEVICE_NOT_SUPPORTED: CUptiResult = 45;
pub type CUptiResult = ffi::c_uint;
pub const CUPTI_API_ENTER: CUpti_ApiCallbackSite = 0;
pub type CUpti_ApiCallbackSite = ffi::c_uint;
pub const CUPTI_CB_DOMAIN_DRIVER_API: CUpti_CallbackDomain = 1;
pub const CUPTI_CB_DOMAIN_RESOURCE: CUpti_CallbackDomain = 3;
pub type CUpti_CallbackDomain = ffi::c_uint;
pub const CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING: CUpti_CallbackIdResource = 2;
pub const CUPTI_CBID_RESOURCE_MODULE_LOADED: CUpti_CallbackIdResource = 6;
pub const CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING: CUpti_CallbackIdResource = 7;
pub const CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED: CUpti_CallbackIdResource = 13;
pub const CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED: CUpti_CallbackIdResource = 20;
pub type CUpti_CallbackIdResource = ffi::c_uint;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUpti_CallbackData {
    pub callbackSite: CUpti_ApiCallbackSite,
    pub functionName: *const ffi::c_char,
    pub functionParams: *const ffi::c_void,
    pub functionReturnValue: *mut ffi::c_void,
    pub symbolName: *const ffi::c_char,
    pub context: CUcontext,
    pub contextUid: u32,
    pub correlationData: *mut u64,
    pub correlationId: u32,
}
impl Default for CUpti_CallbackData {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUpti_ResourceData {
    pub context: CUcontext,
    pub resourceHandle: CUpti_ResourceData__bindgen_ty_1,
    pub resourceDescriptor: *mut ffi::c_void,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union CUpti_ResourceData__bindgen_ty_1 {
    pub stream: CUstream,
}
impl Default for CUpti_ResourceData__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for CUpti_ResourceData {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUpti_ModuleResourceData {
    pub moduleId: u32,
    pub cubinSize: usize,
    pub pCubin: *const ffi::c_char,
}
impl Default for CUpti_ModuleResourceData {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUpti_GraphData {
    pub graph: CUgraph,
    pub originalGraph: CUgraph,
    pub node: CUgraphNode,
    pub originalNode: CUgraphNode,
    pub nodeType: CUgraphNodeType,
    pub dependency: CUgraphNode,
    pub graphExec: CUgraphExec,
}
impl Default for CUpti_GraphData {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUpti_CallbackId = u32;
pub type CUpti_CallbackFunc = ::std::option::Option<
    unsafe extern "C" fn(
        userdata: *mut ffi::c_void,
        domain: CUpti_CallbackDomain,
        cbid: CUpti_CallbackId,
        cbdata: *const ffi::c_void,
    ),
>;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUpti_Subscriber_st {
    _unused: [u8; 0],
}
pub type CUpti_SubscriberHandle = *mut CUpti_Subscriber_st;
pub type cuptiSubscribe = unsafe extern "C" fn(
    subscriber: *mut CUpti_SubscriberHandle,
    callback: CUpti_CallbackFunc,
    userdata: *mut ffi::c_void,
) -> CUptiResult;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUpti_SubscriberParams {
    pub structSize: usize,
    pub subscriberName: *const ffi::c_char,
    pub oldSubscriberName: *mut ffi::c_char,
    pub oldSubscriberSize: usize,
    pub allowMultipleSubscribers: u8,
    pub padding: [u8; 7usize],
}
impl Default for CUpti_SubscriberParams {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type cuptiSubscribe_v2 = unsafe extern "C" fn(
    subscriber: *mut CUpti_SubscriberHandle,
    callback: CUpti_CallbackFunc,
    userdata: *mut ffi::c_void,
    pParams: *mut CUpti_SubscriberParams,
) -> CUptiResult;
pub type cuptiUnsubscribe = unsafe extern "C" fn(subscriber: CUpti_SubscriberHandle) -> CUptiResult;
pub type cuptiEnableCallback = unsafe extern "C" fn(
    enable: u32,
    subscriber: CUpti_SubscriberHandle,
    domain: CUpti_CallbackDomain,
    cbid: CUpti_CallbackId,
) -> CUptiResult;
pub type cuptiGetCallbackName = unsafe extern "C" fn(
    domain: CUpti_CallbackDomain,
    cbid: u32,
    name: *mut *const ffi::c_char,
) -> CUptiResult;
pub const CUPTI_ACTIVITY_KIND_MEMCPY: CUpti_ActivityKind = 1;
pub const CUPTI_ACTIVITY_KIND_MEMSET: CUpti_ActivityKind = 2;
pub const CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: CUpti_ActivityKind = 10;
pub const CUPTI_ACTIVITY_KIND_MEMCPY2: CUpti_ActivityKind = 22;
pub type CUpti_ActivityKind = ffi::c_uint;
pub const CUPTI_ACTIVITY_FLAG_FLUSH_FORCED: CUpti_ActivityFlag = 1;
pub type CUpti_ActivityFlag = ffi::c_uint;
pub const CUPTI_ACTIVITY_MEMCPY_KIND_HTOD: CUpti_ActivityMemcpyKind = 1;
pub const CUPTI_ACTIVITY_MEMCPY_KIND_DTOH: CUpti_ActivityMemcpyKind = 2;
pub const CUPTI_ACTIVITY_MEMCPY_KIND_HTOA: CUpti_ActivityMemcpyKind = 3;
pub const CUPTI_ACTIVITY_MEMCPY_KIND_ATOH: CUpti_ActivityMemcpyKind = 4;
pub const CUPTI_ACTIVITY_MEMCPY_KIND_ATOA: CUpti_ActivityMemcpyKind = 5;
pub const CUPTI_ACTIVITY_MEMCPY_KIND_DTOD: CUpti_ActivityMemcpyKind = 8;
pub const CUPTI_ACTIVITY_MEMCPY_KIND_HTOH: CUpti_ActivityMemcpyKind = 9;
pub const CUPTI_ACTIVITY_MEMCPY_KIND_PTOP: CUpti_ActivityMemcpyKind = 10;
pub type CUpti_ActivityMemcpyKind = ffi::c_uint;
pub type CUpti_ActivityPartitionedGlobalCacheConfig = ffi::c_uint;
pub type CUpti_ChannelType = ffi::c_uint;
#[repr(C)]
#[repr(align(8))]
#[derive(Copy, Clone)]
pub struct CUpti_Activity {
    pub kind: CUpti_ActivityKind,
}
impl Default for CUpti_Activity {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C, packed(8))]
#[derive(Copy, Clone)]
pub struct CUpti_ActivityMemcpy7 {
    pub kind: CUpti_ActivityKind,
    pub copyKind: u8,
    pub srcKind: u8,
    pub dstKind: u8,
    pub flags: u8,
    pub bytes: u64,
    pub start: u64,
    pub end: u64,
    pub deviceId: u32,
    pub contextId: u32,
    pub streamId: u32,
    pub correlationId: u32,
    pub runtimeCorrelationId: u32,
    pub pad: u32,
    pub reserved0: *mut ffi::c_void,
    pub graphNodeId: u64,
    pub graphId: u32,
    pub channelID: u32,
    pub channelType: CUpti_ChannelType,
    pub isDeviceLaunched: u8,
    pub pad2: [u8; 3usize],
    pub copyCount: u64,
    pub sourceGraphId: u32,
    pub pad3: u32,
    pub sourceGraphNodeId: u64,
}
impl Default for CUpti_ActivityMemcpy7 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C, packed(8))]
#[derive(Copy, Clone)]
pub struct CUpti_ActivityMemcpyPtoP5 {
    pub kind: CUpti_ActivityKind,
    pub copyKind: u8,
    pub srcKind: u8,
    pub dstKind: u8,
    pub flags: u8,
    pub bytes: u64,
    pub start: u64,
    pub end: u64,
    pub deviceId: u32,
    pub contextId: u32,
    pub streamId: u32,
    pub srcDeviceId: u32,
    pub srcContextId: u32,
    pub dstDeviceId: u32,
    pub dstContextId: u32,
    pub correlationId: u32,
    pub reserved0: *mut ffi::c_void,
    pub graphNodeId: u64,
    pub graphId: u32,
    pub channelID: u32,
    pub channelType: CUpti_ChannelType,
    pub pad1: u32,
    pub sourceGraphId: u32,
    pub pad2: u32,
    pub sourceGraphNodeId: u64,
}
impl Default for CUpti_ActivityMemcpyPtoP5 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C, packed(8))]
#[derive(Copy, Clone)]
pub struct CUpti_ActivityMemset5 {
    pub kind: CUpti_ActivityKind,
    pub value: u32,
    pub bytes: u64,
    pub start: u64,
    pub end: u64,
    pub deviceId: u32,
    pub contextId: u32,
    pub streamId: u32,
    pub correlationId: u32,
    pub flags: u16,
    pub memoryKind: u16,
    pub pad: u32,
    pub reserved0: *mut ffi::c_void,
    pub graphNodeId: u64,
    pub graphId: u32,
    pub channelID: u32,
    pub channelType: CUpti_ChannelType,
    pub isDeviceLaunched: u8,
    pub pad2: [u8; 3usize],
    pub sourceGraphId: u32,
    pub pad3: u32,
    pub sourceGraphNodeId: u64,
}
impl Default for CUpti_ActivityMemset5 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUpti_FuncShmemLimitConfig = ffi::c_uint;
#[repr(C, packed(8))]
#[derive(Copy, Clone)]
pub struct CUpti_ActivityKernel13 {
    pub kind: CUpti_ActivityKind,
    pub cacheConfig: CUpti_ActivityKernel13__bindgen_ty_1,
    pub sharedMemoryConfig: u8,
    pub registersPerThread: u16,
    pub partitionedGlobalCacheRequested: CUpti_ActivityPartitionedGlobalCacheConfig,
    pub partitionedGlobalCacheExecuted: CUpti_ActivityPartitionedGlobalCacheConfig,
    pub start: u64,
    pub end: u64,
    pub completed: u64,
    pub deviceId: u32,
    pub contextId: u32,
    pub streamId: u32,
    pub gridX: i32,
    pub gridY: i32,
    pub gridZ: i32,
    pub blockX: i32,
    pub blockY: i32,
    pub blockZ: i32,
    pub staticSharedMemory: i32,
    pub dynamicSharedMemory: i32,
    pub localMemoryPerThread: u32,
    pub localMemoryTotal: u32,
    pub correlationId: u32,
    pub gridId: i64,
    pub name: *const ffi::c_char,
    pub reserved0: *mut ffi::c_void,
    pub queued: u64,
    pub submitted: u64,
    pub launchType: u8,
    pub isSharedMemoryCarveoutRequested: u8,
    pub sharedMemoryCarveoutRequested: u8,
    pub padding: u8,
    pub sharedMemoryExecuted: u32,
    pub graphNodeId: u64,
    pub shmemLimitConfig: CUpti_FuncShmemLimitConfig,
    pub graphId: u32,
    pub pAccessPolicyWindow: *mut CUaccessPolicyWindow,
    pub channelID: u32,
    pub channelType: CUpti_ChannelType,
    pub clusterX: u32,
    pub clusterY: u32,
    pub clusterZ: u32,
    pub clusterSchedulingPolicy: u32,
    pub localMemoryTotal_v2: u64,
    pub maxPotentialClusterSize: u32,
    pub maxActiveClusters: u32,
    pub isDeviceLaunched: u8,
    pub padding3: [u8; 7usize],
    pub priority: i32,
    pub padding4: u32,
    pub executionModel: u32,
    pub padding5: u32,
    pub sourceGraphId: u32,
    pub padding6: u32,
    pub sourceGraphNodeId: u64,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union CUpti_ActivityKernel13__bindgen_ty_1 {
    pub both: u8,
    pub config: CUpti_ActivityKernel13__bindgen_ty_1__bindgen_ty_1,
}
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUpti_ActivityKernel13__bindgen_ty_1__bindgen_ty_1 {
    pub _bitfield_align_1: [u8; 0],
    pub _bitfield_1: __BindgenBitfieldUnit<[u8; 1usize]>,
}
impl CUpti_ActivityKernel13__bindgen_ty_1__bindgen_ty_1 {
    #[inline]
    pub fn requested(&self) -> u8 {
        unsafe { ::std::mem::transmute(self._bitfield_1.get(0usize, 4u8) as u8) }
    }
    #[inline]
    pub fn set_requested(&mut self, val: u8) {
        unsafe {
            let val: u8 = ::std::mem::transmute(val);
            self._bitfield_1.set(0usize, 4u8, val as u64)
        }
    }
    #[inline]
    pub unsafe fn requested_raw(this: *const Self) -> u8 {
        unsafe {
            ::std::mem::transmute(
                <__BindgenBitfieldUnit<
                    [u8; 1usize],
                >>::raw_get(::std::ptr::addr_of!((*this)._bitfield_1), 0usize, 4u8) as u8,
            )
        }
    }
    #[inline]
    pub unsafe fn set_requested_raw(this: *mut Self, val: u8) {
        unsafe {
            let val: u8 = ::std::mem::transmute(val);
            <__BindgenBitfieldUnit<
                [u8; 1usize],
            >>::raw_set(
                ::std::ptr::addr_of_mut!((*this)._bitfield_1),
                0usize,
                4u8,
                val as u64,
            )
        }
    }
    #[inline]
    pub fn executed(&self) -> u8 {
        unsafe { ::std::mem::transmute(self._bitfield_1.get(4usize, 4u8) as u8) }
    }
    #[inline]
    pub fn set_executed(&mut self, val: u8) {
        unsafe {
            let val: u8 = ::std::mem::transmute(val);
            self._bitfield_1.set(4usize, 4u8, val as u64)
        }
    }
    #[inline]
    pub unsafe fn executed_raw(this: *const Self) -> u8 {
        unsafe {
            ::std::mem::transmute(
                <__BindgenBitfieldUnit<
                    [u8; 1usize],
                >>::raw_get(::std::ptr::addr_of!((*this)._bitfield_1), 4usize, 4u8) as u8,
            )
        }
    }
    #[inline]
    pub unsafe fn set_executed_raw(this: *mut Self, val: u8) {
        unsafe {
            let val: u8 = ::std::mem::transmute(val);
            <__BindgenBitfieldUnit<
                [u8; 1usize],
            >>::raw_set(
                ::std::ptr::addr_of_mut!((*this)._bitfield_1),
                4usize,
                4u8,
                val as u64,
            )
        }
    }
    #[inline]
    pub fn new_bitfield_1(
        requested: u8,
        executed: u8,
    ) -> __BindgenBitfieldUnit<[u8; 1usize]> {
        let mut __bindgen_bitfield_unit: __BindgenBitfieldUnit<[u8; 1usize]> = Default::default();
        __bindgen_bitfield_unit
            .set(
                0usize,
                4u8,
                {
                    let requested: u8 = unsafe { ::std::mem::transmute(requested) };
                    requested as u64
                },
            );
        __bindgen_bitfield_unit
            .set(
                4usize,
                4u8,
                {
                    let executed: u8 = unsafe { ::std::mem::transmute(executed) };
                    executed as u64
                },
            );
        __bindgen_bitfield_unit
    }
}
impl Default for CUpti_ActivityKernel13__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for CUpti_ActivityKernel13 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type cuptiGetTimestamp = unsafe extern "C" fn(timestamp: *mut u64) -> CUptiResult;
pub type cuptiGetGraphNodeId = unsafe extern "C" fn(node: CUgraphNode, nodeId: *mut u64) -> CUptiResult;
pub type cuptiActivityEnable = unsafe extern "C" fn(kind: CUpti_ActivityKind) -> CUptiResult;
pub type cuptiActivityDisable = unsafe extern "C" fn(kind: CUpti_ActivityKind) -> CUptiResult;
pub type cuptiActivityGetNumDroppedRecords = unsafe extern "C" fn(
    context: CUcontext,
    streamId: u32,
    dropped: *mut usize,
) -> CUptiResult;
pub type cuptiActivityGetNextRecord = unsafe extern "C" fn(
    buffer: *mut u8,
    validBufferSizeBytes: usize,
    record: *mut *mut CUpti_Activity,
) -> CUptiResult;
pub type CUpti_BuffersCallbackRequestFunc = ::std::option::Option<
    unsafe extern "C" fn(
        buffer: *mut *mut u8,
        size: *mut usize,
        maxNumRecords: *mut usize,
    ),
>;
pub type CUpti_BuffersCallbackCompleteFunc = ::std::option::Option<
    unsafe extern "C" fn(
        context: CUcontext,
        streamId: u32,
        buffer: *mut u8,
        size: usize,
        validSize: usize,
    ),
>;
pub type cuptiActivityRegisterCallbacks = unsafe extern "C" fn(
    funcBufferRequested: CUpti_BuffersCallbackRequestFunc,
    funcBufferCompleted: CUpti_BuffersCallbackCompleteFunc,
) -> CUptiResult;
pub type cuptiActivityFlushAll = unsafe extern "C" fn(flag: u32) -> CUptiResult;
pub type cuptiGetLastError = unsafe extern "C" fn() -> CUptiResult;
pub type cuptiFinalize = unsafe extern "C" fn() -> CUptiResult;
pub type CUpti_PCSamplingCollectionMode = ffi::c_uint;
#[repr(C)]
#[repr(align(8))]
#[derive(Default, Copy, Clone)]
pub struct CUpti_PCSamplingStallReason {
    pub pcSamplingStallReasonIndex: u32,
    pub samples: u32,
}
#[repr(C, packed(8))]
#[derive(Copy, Clone)]
pub struct CUpti_PCSamplingPCData {
    pub size: usize,
    pub cubinCrc: u64,
    pub pcOffset: u64,
    pub functionIndex: u32,
    pub pad: u32,
    pub functionName: *mut ffi::c_char,
    pub stallReasonCount: usize,
    pub stallReason: *mut CUpti_PCSamplingStallReason,
    pub correlationId: u32,
}
impl Default for CUpti_PCSamplingPCData {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type CUpti_PCSamplingOutputDataFormat = ffi::c_uint;
#[repr(C, packed(8))]
#[derive(Copy, Clone)]
pub struct CUpti_PCSamplingData {
    pub size: usize,
    pub collectNumPcs: usize,
    pub totalSamples: u64,
    pub droppedSamples: u64,
    pub totalNumPcs: usize,
    pub remainingNumPcs: usize,
    pub rangeId: u64,
    pub pPcData: *mut CUpti_PCSamplingPCData,
    pub nonUsrKernelsTotalSamples: u64,
    pub hardwareBufferFull: u8,
}
impl Default for CUpti_PCSamplingData {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub const CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD: CUpti_PCSamplingConfigurationAttributeType = 1;
pub const CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_STALL_REASON: CUpti_PCSamplingConfigurationAttributeType = 2;
pub const CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SCRATCH_BUFFER_SIZE: CUpti_PCSamplingConfigurationAttributeType = 3;
pub const CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_HARDWARE_BUFFER_SIZE: CUpti_PCSamplingConfigurationAttributeType = 4;
pub const CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_ENABLE_START_STOP_CONTROL: CUpti_PCSamplingConfigurationAttributeType = 6;
pub const CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER: CUpti_PCSamplingConfigurationAttributeType = 8;
pub type CUpti_PCSamplingConfigurationAttributeType = ffi::c_uint;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUpti_PCSamplingConfigurationInfo {
    pub attributeType: CUpti_PCSamplingConfigurationAttributeType,
    pub attributeStatus: CUptiResult,
    pub attributeData: CUpti_PCSamplingConfigurationInfo__bindgen_ty_1,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union CUpti_PCSamplingConfigurationInfo__bindgen_ty_1 {
    pub invalidData: CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_1,
    pub samplingPeriodData: CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_2,
    pub stallReasonData: CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_3,
    pub scratchBufferSizeData: CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_4,
    pub hardwareBufferSizeData: CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_5,
    pub collectionModeData: CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_6,
    pub enableStartStopControlData: CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_7,
    pub outputDataFormatData: CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_8,
    pub samplingDataBufferData: CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_9,
    pub workerThreadPeriodicSleepSpanData: CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_10,
}
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_1 {
    pub data: [u64; 3usize],
}
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_2 {
    pub samplingPeriod: u32,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_3 {
    pub stallReasonCount: usize,
    pub pStallReasonIndex: *mut u32,
}
impl Default for CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_3 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_4 {
    pub scratchBufferSize: usize,
}
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_5 {
    pub hardwareBufferSize: usize,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_6 {
    pub collectionMode: CUpti_PCSamplingCollectionMode,
}
impl Default for CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_6 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_7 {
    pub enableStartStopControl: u32,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_8 {
    pub outputDataFormat: CUpti_PCSamplingOutputDataFormat,
}
impl Default for CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_8 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_9 {
    pub samplingDataBuffer: *mut ffi::c_void,
}
impl Default for CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_9 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct CUpti_PCSamplingConfigurationInfo__bindgen_ty_1__bindgen_ty_10 {
    pub workerThreadPeriodicSleepSpan: u32,
}
impl Default for CUpti_PCSamplingConfigurationInfo__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for CUpti_PCSamplingConfigurationInfo {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUpti_PCSamplingConfigurationInfoParams {
    pub size: usize,
    pub pPriv: *mut ffi::c_void,
    pub ctx: CUcontext,
    pub numAttributes: usize,
    pub pPCSamplingConfigurationInfo: *mut CUpti_PCSamplingConfigurationInfo,
}
impl Default for CUpti_PCSamplingConfigurationInfoParams {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type cuptiPCSamplingSetConfigurationAttribute = unsafe extern "C" fn(
    pParams: *mut CUpti_PCSamplingConfigurationInfoParams,
) -> CUptiResult;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUpti_PCSamplingGetDataParams {
    pub size: usize,
    pub pPriv: *mut ffi::c_void,
    pub ctx: CUcontext,
    pub pcSamplingData: *mut ffi::c_void,
}
impl Default for CUpti_PCSamplingGetDataParams {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type cuptiPCSamplingGetData = unsafe extern "C" fn(
    pParams: *mut CUpti_PCSamplingGetDataParams,
) -> CUptiResult;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUpti_PCSamplingEnableParams {
    pub size: usize,
    pub pPriv: *mut ffi::c_void,
    pub ctx: CUcontext,
}
impl Default for CUpti_PCSamplingEnableParams {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type cuptiPCSamplingEnable = unsafe extern "C" fn(
    pParams: *mut CUpti_PCSamplingEnableParams,
) -> CUptiResult;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUpti_PCSamplingDisableParams {
    pub size: usize,
    pub pPriv: *mut ffi::c_void,
    pub ctx: CUcontext,
}
impl Default for CUpti_PCSamplingDisableParams {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type cuptiPCSamplingDisable = unsafe extern "C" fn(
    pParams: *mut CUpti_PCSamplingDisableParams,
) -> CUptiResult;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUpti_PCSamplingStartParams {
    pub size: usize,
    pub pPriv: *mut ffi::c_void,
    pub ctx: CUcontext,
}
impl Default for CUpti_PCSamplingStartParams {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type cuptiPCSamplingStart = unsafe extern "C" fn(
    pParams: *mut CUpti_PCSamplingStartParams,
) -> CUptiResult;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUpti_PCSamplingStopParams {
    pub size: usize,
    pub pPriv: *mut ffi::c_void,
    pub ctx: CUcontext,
}
impl Default for CUpti_PCSamplingStopParams {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type cuptiPCSamplingStop = unsafe extern "C" fn(pParams: *mut CUpti_PCSamplingStopParams) -> CUptiResult;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUpti_PCSamplingGetNumStallReasonsParams {
    pub size: usize,
    pub pPriv: *mut ffi::c_void,
    pub ctx: CUcontext,
    pub numStallReasons: *mut usize,
}
impl Default for CUpti_PCSamplingGetNumStallReasonsParams {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type cuptiPCSamplingGetNumStallReasons = unsafe extern "C" fn(
    pParams: *mut CUpti_PCSamplingGetNumStallReasonsParams,
) -> CUptiResult;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUpti_PCSamplingGetStallReasonsParams {
    pub size: usize,
    pub pPriv: *mut ffi::c_void,
    pub ctx: CUcontext,
    pub numStallReasons: usize,
    pub stallReasonIndex: *mut u32,
    pub stallReasons: *mut *mut ffi::c_char,
}
impl Default for CUpti_PCSamplingGetStallReasonsParams {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type cuptiPCSamplingGetStallReasons = unsafe extern "C" fn(
    pParams: *mut CUpti_PCSamplingGetStallReasonsParams,
) -> CUptiResult;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct CUpti_GetCubinCrcParams {
    pub size: usize,
    pub cubinSize: usize,
    pub cubin: *const ffi::c_void,
    pub cubinCrc: u64,
}
impl Default for CUpti_GetCubinCrcParams {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type cuptiGetCubinCrc = unsafe extern "C" fn(pParams: *mut CUpti_GetCubinCrcParams) -> CUptiResult;
pub type cuptiGetVersion = unsafe extern "C" fn(version: *mut u32) -> CUptiResult;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct nvmlDevice_st {
    _unused: [u8; 0],
}
pub type nvmlDevice_t = *mut nvmlDevice_st;
pub const NVML_SUCCESS: nvmlReturn_enum = 0;
pub type nvmlReturn_enum = ffi::c_uint;
pub use self::nvmlReturn_enum as nvmlReturn_t;
pub type nvmlInit_v2 = unsafe extern "C" fn() -> nvmlReturn_t;
pub type nvmlShutdown = unsafe extern "C" fn() -> nvmlReturn_t;
pub type nvmlDeviceGetCount_v2 = unsafe extern "C" fn(deviceCount: *mut ffi::c_uint) -> nvmlReturn_t;
pub type nvmlDeviceGetHandleByIndex_v2 = unsafe extern "C" fn(
    index: ffi::c_uint,
    device: *mut nvmlDevice_t,
) -> nvmlReturn_t;
pub type nvmlDeviceGetCudaComputeCapability = unsafe extern "C" fn(
    device: nvmlDevice_t,
    major: *mut ffi::c_int,
    minor: *mut ffi::c_int,
) -> nvmlReturn_t;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct nvtxStringRegistration_st {
    _unused: [u8; 0],
}
pub type nvtxStringRegistration = nvtxStringRegistration_st;
pub type nvtxStringHandle_t = *mut nvtxStringRegistration;
pub const NVTX_MESSAGE_TYPE_ASCII: nvtxMessageType_t = 1;
pub const NVTX_MESSAGE_TYPE_UNICODE: nvtxMessageType_t = 2;
pub const NVTX_MESSAGE_TYPE_REGISTERED: nvtxMessageType_t = 3;
pub type nvtxMessageType_t = ffi::c_uint;
#[repr(C)]
#[derive(Copy, Clone)]
pub union nvtxMessageValue_t {
    pub ascii: *const ffi::c_char,
    pub unicode: *const wchar_t,
    pub registered: nvtxStringHandle_t,
}
impl Default for nvtxMessageValue_t {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct nvtxEventAttributes_v2 {
    pub version: u16,
    pub size: u16,
    pub category: u32,
    pub colorType: i32,
    pub color: u32,
    pub payloadType: i32,
    pub reserved0: i32,
    pub payload: nvtxEventAttributes_v2_payload_t,
    pub messageType: i32,
    pub message: nvtxMessageValue_t,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union nvtxEventAttributes_v2_payload_t {
    pub ullValue: u64,
    pub llValue: i64,
    pub dValue: f64,
    pub uiValue: u32,
    pub iValue: i32,
    pub fValue: f32,
}
impl Default for nvtxEventAttributes_v2_payload_t {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for nvtxEventAttributes_v2 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type nvtxEventAttributes_t = nvtxEventAttributes_v2;
pub type NvtxGetExportTableFunc_t = ::std::option::Option<
    unsafe extern "C" fn(exportTableId: u32) -> *const ffi::c_void,
>;
pub const NVTX_CB_MODULE_CORE: NvtxCallbackModule = 1;
pub const NVTX_CB_MODULE_CORE2: NvtxCallbackModule = 5;
pub type NvtxCallbackModule = ffi::c_uint;
pub const NVTX_CBID_CORE_RangeStartEx: NvtxCallbackIdCore = 4;
pub const NVTX_CBID_CORE_RangeStartA: NvtxCallbackIdCore = 5;
pub const NVTX_CBID_CORE_RangeStartW: NvtxCallbackIdCore = 6;
pub const NVTX_CBID_CORE_RangeEnd: NvtxCallbackIdCore = 7;
pub const NVTX_CBID_CORE_RangePushEx: NvtxCallbackIdCore = 8;
pub const NVTX_CBID_CORE_RangePushA: NvtxCallbackIdCore = 9;
pub const NVTX_CBID_CORE_RangePushW: NvtxCallbackIdCore = 10;
pub const NVTX_CBID_CORE_RangePop: NvtxCallbackIdCore = 11;
pub type NvtxCallbackIdCore = ffi::c_uint;
pub const NVTX_CBID_CORE2_DomainRangeStartEx: NvtxCallbackIdCore2 = 2;
pub const NVTX_CBID_CORE2_DomainRangeEnd: NvtxCallbackIdCore2 = 3;
pub const NVTX_CBID_CORE2_DomainRangePushEx: NvtxCallbackIdCore2 = 4;
pub const NVTX_CBID_CORE2_DomainRangePop: NvtxCallbackIdCore2 = 5;
pub const NVTX_CBID_CORE2_DomainRegisterStringA: NvtxCallbackIdCore2 = 10;
pub const NVTX_CBID_CORE2_DomainRegisterStringW: NvtxCallbackIdCore2 = 11;
pub const NVTX_CBID_CORE2_DomainCreateA: NvtxCallbackIdCore2 = 12;
pub const NVTX_CBID_CORE2_DomainCreateW: NvtxCallbackIdCore2 = 13;
pub type NvtxCallbackIdCore2 = ffi::c_uint;
pub const NVTX_ETID_CALLBACKS: NvtxExportTableID = 1;
pub type NvtxExportTableID = ffi::c_uint;
pub type NvtxFunctionPointer = ::std::option::Option<unsafe extern "C" fn()>;
pub type NvtxFunctionTable = *mut *mut NvtxFunctionPointer;
#[repr(C)]
#[derive(Default, Copy, Clone)]
pub struct NvtxExportTableCallbacks {
    pub struct_size: usize,
    pub GetModuleFunctionTable: ::std::option::Option<
        unsafe extern "C" fn(
            callback_module: NvtxCallbackModule,
            out_table: *mut NvtxFunctionTable,
            out_size: *mut ffi::c_uint,
        ) -> ffi::c_int,
    >,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct nvtxMemHeap_v1 {
    _unused: [u8; 0],
}
pub type nvtxMemHeap_t = nvtxMemHeap_v1;
pub type nvtxMemHeapHandle_t = *mut nvtxMemHeap_t;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct nvtxMemRegion_v1 {
    _unused: [u8; 0],
}
pub type nvtxMemRegion_t = nvtxMemRegion_v1;
pub type nvtxMemRegionHandle_t = *mut nvtxMemRegion_t;
#[repr(C)]
#[derive(Copy, Clone)]
pub union nvtxMemRegionRef_t {
    pub pointer: *const ffi::c_void,
    pub handle: nvtxMemRegionHandle_t,
}
impl Default for nvtxMemRegionRef_t {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct nvtxMemVirtualRangeDesc_v1 {
    pub size: usize,
    pub ptr: *const ffi::c_void,
}
impl Default for nvtxMemVirtualRangeDesc_v1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type nvtxMemVirtualRangeDesc_t = nvtxMemVirtualRangeDesc_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct nvtxMemHeapDesc_v1 {
    pub extCompatID: u16,
    pub structSize: u16,
    pub reserved0: u32,
    pub usage: u32,
    pub type_: u32,
    pub typeSpecificDescSize: usize,
    pub typeSpecificDesc: *const ffi::c_void,
    pub category: u32,
    pub messageType: u32,
    pub message: nvtxMessageValue_t,
}
impl Default for nvtxMemHeapDesc_v1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type nvtxMemHeapDesc_t = nvtxMemHeapDesc_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct nvtxMemRegionsRegisterBatch_v1 {
    pub extCompatID: u16,
    pub structSize: u16,
    pub regionType: u32,
    pub heap: nvtxMemHeapHandle_t,
    pub regionCount: usize,
    pub regionDescElementSize: usize,
    pub regionDescElements: *const ffi::c_void,
    pub regionHandleElementsOut: *mut nvtxMemRegionHandle_t,
}
impl Default for nvtxMemRegionsRegisterBatch_v1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type nvtxMemRegionsRegisterBatch_t = nvtxMemRegionsRegisterBatch_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct nvtxMemRegionsResizeBatch_v1 {
    pub extCompatID: u16,
    pub structSize: u16,
    pub regionType: u32,
    pub regionDescCount: usize,
    pub regionDescElementSize: usize,
    pub regionDescElements: *const ffi::c_void,
}
impl Default for nvtxMemRegionsResizeBatch_v1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type nvtxMemRegionsResizeBatch_t = nvtxMemRegionsResizeBatch_v1;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct nvtxMemRegionsUnregisterBatch_v1 {
    pub extCompatID: u16,
    pub structSize: u16,
    pub refType: u32,
    pub refCount: usize,
    pub refElementSize: usize,
    pub refElements: *const nvtxMemRegionRef_t,
}
impl Default for nvtxMemRegionsUnregisterBatch_v1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type nvtxMemRegionsUnregisterBatch_t = nvtxMemRegionsUnregisterBatch_v1;
pub type NvtxExtGetExportFunction_t = ::std::option::Option<
    unsafe extern "C" fn(exportFunctionId: u32) -> isize,
>;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct nvtxExtModuleSegment_t {
    pub segmentId: usize,
    pub slotCount: usize,
    pub functionSlots: *mut isize,
}
impl Default for nvtxExtModuleSegment_t {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct nvtxExtModuleInfo_t {
    pub nvtxVer: u16,
    pub structSize: u16,
    pub moduleId: u16,
    pub compatId: u16,
    pub segmentsCount: usize,
    pub segments: *mut nvtxExtModuleSegment_t,
    pub getExportFunction: NvtxExtGetExportFunction_t,
    pub extInfo: *const ffi::c_void,
}
impl Default for nvtxExtModuleInfo_t {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub const CU_STREAM_LEGACY_AS_INT: usize = 1;
pub const CU_STREAM_PER_THREAD_AS_INT: usize = 2;
pub const NVTX_NO_PUSH_POP_TRACKING_AS_INT: ffi::c_int = -2;
