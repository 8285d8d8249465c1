//! The table of the driver's functions, and how one is called.

use std::ffi::CStr;
use std::ptr::null;

use anyhow::Context as _;

use crate::symbols::symbol;
use crate::sys::*;
use crate::types::{Error, Result};

macro_rules! functions {
    ($($name:ident)*) => {
        /// `libcuda`, with the functions that we call.
        #[allow(non_snake_case, reason = "the driver's names")]
        pub struct LibCuda {
            $(pub(super) $name: $name,)*
            _library: libloading::Library,
        }

        impl LibCuda {
            /// Finds the driver: the copy in the process, if there is one.
            pub fn load() -> anyhow::Result<Self> {
                // SAFETY: this is NVIDIA's driver, and it stays loaded for as long as the table exists.
                unsafe {
                    let library = libloading::Library::new("libcuda.so.1").context("the NVIDIA driver was not found")?;
                    Ok(Self {
                        $($name: symbol!(library, $name).ok().context(concat!(
                            "the NVIDIA driver has no ", stringify!($name), "; it must support CUDA 12.5 or later"
                        ))?,)*
                        _library: library,
                    })
                }
            }
        }
    };
}

functions! {
    cuInit cuDriverGetVersion cuGetErrorName cuThreadExchangeStreamCaptureMode

    cuDeviceGetAttribute cuDeviceGetCount cuDeviceGetName cuDevicePrimaryCtxRelease_v2 cuDevicePrimaryCtxRetain
    cuCtxFromGreenCtx cuCtxGetDevice cuCtxGetLimit cuCtxPopCurrent_v2 cuCtxPushCurrent_v2 cuCtxRecordEvent
    cuCtxSetLimit cuCtxSynchronize

    cuFuncGetAttribute cuFuncGetModule cuFuncGetName cuFuncGetParamInfo cuFuncLoad cuFuncSetAttribute
    cuFuncSetCacheConfig cuKernelGetFunction cuKernelGetLibrary cuKernelGetParamInfo cuLibraryGetModule
    cuModuleEnumerateFunctions cuModuleGetFunction cuModuleGetFunctionCount cuModuleGetGlobal_v2 cuModuleLoadData
    cuModuleUnload cuLaunchKernel cuLaunchKernelEx

    cuMemAddressReserve cuMemAlloc_v2 cuMemAllocManaged cuMemCreate cuMemFree_v2 cuMemFreeHost cuMemGetAddressRange_v2
    cuMemGetInfo_v2 cuMemHostAlloc cuMemHostGetDevicePointer_v2 cuMemMap cuMemSetAccess cuMemcpyDtoDAsync_v2
    cuMemcpyDtoHAsync_v2 cuMemcpyHtoDAsync_v2 cuMemsetD8Async cuPointerGetAttributes

    cuEventCreate cuEventQuery cuEventRecord cuStreamCreate cuStreamDestroy_v2 cuStreamGetCtx cuStreamIsCapturing
    cuStreamGetCaptureInfo_v3 cuStreamQuery cuStreamSynchronize cuStreamWaitEvent

    cuGraphBatchMemOpNodeGetParams cuGraphChildGraphNodeGetGraph cuGraphClone cuGraphCreate cuGraphDestroy
    cuGraphExecDestroy cuGraphExecGetFlags cuGraphExecKernelNodeSetParams_v2 cuGraphGetNodes cuGraphInstantiateWithFlags
    cuGraphKernelNodeGetAttribute cuGraphKernelNodeGetParams_v2 cuGraphKernelNodeSetParams_v2 cuGraphLaunch
    cuGraphMemAllocNodeGetParams cuGraphMemFreeNodeGetParams cuGraphMemcpyNodeGetParams cuGraphMemsetNodeGetParams
    cuGraphNodeFindInClone cuGraphNodeGetDependencies_v2 cuGraphNodeGetType cuGraphDestroyNode cuGraphUpload
}

/// Calls a driver function, and gives its `CUresult`.
macro_rules! code {
    ($self:ident.$name:ident($($argument:expr),*)) => {
        // SAFETY: the driver checks handles and device addresses. Every pointer in this module is to a local, or to
        // a slice whose length is passed with it, that outlives the driver's use of it.
        unsafe { ($self.$name)($($argument),*) }
    };
}

/// The same as a `Result`. With `|out|`, it gives what the function wrote through that pointer.
macro_rules! call {
    ($self:ident.$name:ident $arguments:tt) => {
        $self.check(stringify!($name), $crate::libcuda::functions::code!($self.$name $arguments))
    };
    (|$out:ident| $self:ident.$name:ident $arguments:tt) => {{
        let mut value = Default::default();
        let $out = &raw mut value;
        call!($self.$name $arguments).map(|()| value)
    }};
}
pub(super) use {call, code};

impl LibCuda {
    pub(super) fn check(&self, call: &'static str, code: u32) -> Result<()> {
        if code == CUDA_SUCCESS { Ok(()) } else { Err(Error { call, name: self.name_of_error(code) }) }
    }

    pub(super) fn name_of_error(&self, code: u32) -> String {
        let mut name = null();
        code!(self.cuGetErrorName(code, &raw mut name));
        // SAFETY: the driver leaves the pointer null or sets it to a static string.
        let name = unsafe { name.as_ref().map(|name| CStr::from_ptr(name)) };
        name.map_or_else(|| format!("error {code}"), |name| name.to_string_lossy().into())
    }

    /// The newest CUDA version that the driver supports, as 13000 for 13.0.
    pub fn version(&self) -> Result<u32> {
        call!(|version| self.cuDriverGetVersion(version)).map(i32::cast_unsigned)
    }

    /// Runs calls that would otherwise invalidate any capture under way in the process.
    pub(super) fn relaxed<T>(&self, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        call!(self.cuThreadExchangeStreamCaptureMode(&raw mut mode))?;
        let outcome = calls();
        call!(self.cuThreadExchangeStreamCaptureMode(&raw mut mode)).and(outcome)
    }
}
