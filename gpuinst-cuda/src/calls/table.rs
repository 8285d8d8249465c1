//! The driver functions that are intercepted, and how each is read.
//!
//! A row has a [`Topic`](super::row::Topic), some functions, and what is read from them, by the names in
//! [`Readers`](super::row::Readers). A function is named by its `<name>_params` struct, whose fields are `it`; that
//! covers its `_ptsz` and `_ptds` forms too. A name in quotes stands for every version, and has no `it`. A function may
//! have several rows. `?` gives up.

#![allow(unused_variables, reason = "few rows need all three names")]

use std::ffi::{CStr, c_char};

use gpuinst_sass::AccessKind::{Cache, Load, Store};

use super::code::Code;
use super::fields::{Field, raised, spare_size};
use super::launch;
use super::operands::{any, batch, described, device, elements, memset, range};
use super::row::{Loader, Row, rows};
use crate::driver::Driver;
use crate::event::Effect::*;
use crate::event::Request::*;
use crate::event::{CodeHandle, Effect, ExecChange, Instantiation, NewAllocation, Request, Sharing};
use crate::extents::Description;
use crate::handles::{GraphExec, Node};
use crate::memory::AllocationKind::{
    self, Imported, Managed, Mapped, Pinned, Pitched, Plain, Pool, Registered,
};
use crate::memory::IN_GRAPH;
use crate::nodes::KernelParams;
use crate::sys::*;

/// How the names of the calls start that can keep a stream busy for any length of time, or end such a wait. Loading code
/// would wait for that, so they always pass the launch barrier.
pub const BLOCKING: &str = "cuLaunch cuGraphLaunch cuStreamAddCallback cuStreamWaitValue cuStreamBatchMemOp \
    cuStreamWriteValue cuWaitExternalSemaphores";

/// The same for those that change memory, share it, or take memory or code away. They pass the barrier where a launch
/// may be exclusive.
pub const CHANGING: &str = "cuMemcpy cuMemset cuMemFree cuMemUnmap cuMemSetAccess cuMemHostUnregister \
    cuMemBatchDecompress cuMemDiscard cuStreamBeginCapture cuStreamBeginRecapture \
    cuIpcCloseMemHandle cuIpcGetMemHandle cuMemExportToShareableHandle cuMemPoolExportPointer \
    cuMemGetHandleForAddressRange cuMulticastBind cuLogicalEndpointBind cuModuleUnload cuLibraryUnload cuCtxDestroy \
    cuCtxDetach cuGreenCtxDestroy cuDevicePrimaryCtxRelease cuDevicePrimaryCtxReset";

/// What is left of a row in a version of its function that is newer than we know.
pub static LATER_VERSIONS: &[Row] = &rows! {
    (it, call, driver)
    Launches: "" => { request: UnknownLaunch }
    // Each of them takes the executable graph first.
    ExecChanges: cuGraphExecDestroy_params => { request: UnknownChange(it.hGraphExec) }
};

pub static ROWS: &[Row] = &rows! {
    (it, call, driver)

    // Launches.
    Launches: cuLaunchKernel_params => { launch: launch::Launch::plain(it) }
    Launches: cuLaunchCooperativeKernel_params => { launch: launch::Launch::cooperative(it) }
    Launches: cuLaunchKernelEx_params => { launch: launch::Launch::configured(it)? }
    Launches: cuGraphLaunch_params => {
        request: Replay { exec: it.hGraph, stream: call.stream(it.hStream) },
        handle: Field::of(&mut it.hGraph),
    }
    Always: cuLaunch_params, cuLaunchGrid_params, cuLaunchGridAsync_params => {
        request: WithdrawnLaunch(Some(it.f)),
    }
    Always: "cuLaunchCooperativeKernelMultiDevice" => { request: WithdrawnLaunch(None) }
    Always: "cuProfilerStart" => { effect: ProfilerStarted }
    Always: "cuProfilerStop" => { effect: ProfilerStopped }
    Synchronization: "cuCtxSynchronize", "cuStreamSynchronize", "cuEventSynchronize", "cuMemcpyDtoH", "cuMemcpy" => {
        request: Synchronize,
    }
    // These may tell the program of a fault.
    Allocations: "cuCtxSynchronize", "cuStreamSynchronize", "cuEventSynchronize", "cuStreamQuery", "cuEventQuery" => {}

    // Graphs.
    Always: cuGraphUpload_params => { request: UploadGraph(it.hGraph) }
    Always: cuGraphInstantiate_params, cuGraphInstantiate_v2_params => {
        request: instantiate(it.hGraph, 0),
        effect: Instantiated { exec: *it.phGraphExec, graph: it.hGraph },
    }
    Always: cuGraphInstantiateWithFlags_params => {
        request: instantiate(it.hGraph, it.flags),
        effect: Instantiated { exec: *it.phGraphExec, graph: it.hGraph },
    }
    Always: cuGraphInstantiateWithParams_params => {
        request: instantiate(it.hGraph, it.instantiateParams.as_ref().map_or(0, |params| params.flags)),
        effect: Instantiated { exec: *it.phGraphExec, graph: it.hGraph },
    }
    Always: cuGraphAddNode_params, cuGraphAddNode_v2_params, cuGraphAddNode_v3_params => {
        effect: ConditionalAdded { bodies: bodies(it.nodeParams.as_ref()?)?, graph: it.hGraph, node: *it.phGraphNode },
    }
    Always: cuGraphDestroy_params => { request: DestroyGraph(it.hGraph), handle: Field::of(&mut it.hGraph) }
    Always: cuGraphDestroyNode_params => { request: DestroyNode(it.hNode) }
    ExecChanges: cuGraphExecDestroy_params => { request: DestroyExec(it.hGraphExec) }
    ExecChanges: cuGraphExecUpdate_params, cuGraphExecUpdate_v2_params => {
        request: UpdateExec { exec: it.hGraphExec, graph: it.hGraph },
        effect: ExecChanged(it.hGraphExec, ExecChange::Graph { child: None, graph: it.hGraph }),
    }
    ExecChanges: cuGraphExecChildGraphNodeSetParams_params => {
        request: UpdateExec { exec: it.hGraphExec, graph: it.childGraph },
        effect: ExecChanged(it.hGraphExec, ExecChange::Graph { child: Some(it.hNode), graph: it.childGraph }),
    }
    ExecChanges: cuGraphExecKernelNodeSetParams_params, cuGraphExecKernelNodeSetParams_v2_params => {
        request: SetKernelNode {
            exec: it.hGraphExec,
            kernel: it.nodeParams.as_ref().map(KernelParams::handle).unwrap_or_default(),
        },
        effect: ExecChanged(it.hGraphExec, ExecChange::Kernel { node: it.hNode, launch: it.nodeParams.as_ref()?.copy(driver) }),
    }
    ExecChanges: cuGraphExecNodeSetParams_params => {
        request: set_node(it.hGraphExec, it.nodeParams.as_ref()?)?,
        effect: ExecChanged(it.hGraphExec, node_set(it.hNode, it.nodeParams.as_ref()?, driver)?),
    }
    ExecChanges: cuGraphNodeSetEnabled_params => {
        request: (it.isEnabled == 0).then_some(DisableNode)?,
        effect: ExecChanged(it.hGraphExec, ExecChange::Enabled { node: it.hNode, is_enabled: it.isEnabled != 0 }),
    }
    ExecChanges: cuGraphExecNodeSetParams_params => {
        effect: transfer_set(it.hGraphExec, it.hNode, it.nodeParams)?,
    }
    ExecChanges: cuGraphExecMemcpyNodeSetParams_params => {
        effect: transfer_set(it.hGraphExec, it.hNode, it.copyParams)?,
    }
    ExecChanges: cuGraphExecMemsetNodeSetParams_params => {
        effect: transfer_set(it.hGraphExec, it.hNode, it.memsetParams)?,
    }
    Allocations: cuGraphExecBatchMemOpNodeSetParams_params => {
        effect: ExecChanged(it.hGraphExec, ExecChange::Transfers { node: it.hNode, transfers: Vec::new() }),
    }

    // Streams and contexts.
    Always: cuStreamBeginCapture_params, cuStreamBeginCapture_v2_params, cuStreamBeginCaptureToGraph_params,
        cuStreamBeginRecaptureToGraph_params => { request: BeginCapture(call.stream(it.hStream)) }
    Always: cuStreamEndCapture_params => { request: EndCapture(call.stream(it.hStream)) }
    Always: "cuStreamBeginCaptureToCig" => { request: CaptureToGraphics }
    Always: cuStreamDestroy_params, cuStreamDestroy_v2_params => { request: DestroyStream(it.hStream) }
    Always: cuCtxCreate_params, cuCtxCreate_v2_params, cuCtxCreate_v3_params, cuCtxCreate_v4_params => {
        effect: ContextCreated(*it.pctx),
    }
    Always: cuCtxDestroy_params, cuCtxDestroy_v2_params => { request: DestroyContext(it.ctx) }
    Always: cuGreenCtxCreate_params => {
        effect: GreenContextCreated {
            green: driver.green_as_context(*it.phCtx).ok()?,
            device: it.dev,
            primary: driver.retained_primary(it.dev).ok()?,
        },
    }
    Always: cuGreenCtxDestroy_params => { request: DestroyGreenContext(driver.green_as_context(it.hCtx).ok()?) }
    Always: cuDevicePrimaryCtxRetain_params => { effect: PrimaryRetained { device: it.dev, context: *it.pctx } }
    Always: cuDevicePrimaryCtxRelease_params, cuDevicePrimaryCtxRelease_v2_params => { request: ReleasePrimary(it.dev) }
    Always: cuDevicePrimaryCtxReset_params, cuDevicePrimaryCtxReset_v2_params => { request: ResetPrimary(it.dev) }

    // Code. With lazy loading, any call that names a kernel or a variable may load its module.
    Always: cuModuleLoad_params, cuModuleLoadData_params, cuModuleLoadDataEx_params, cuModuleLoadFatBinary_params => {
        effect: Loaded(CodeHandle::Module(*it.module)),
        module: Loader::Module(*it.module),
    }
    Always: cuLibraryLoadData_params, cuLibraryLoadFromFile_params => {
        effect: Loaded(CodeHandle::Library(*it.library)),
        module: Loader::Library(*it.library),
    }
    Always: cuModuleLoad_params => { code: Code::File(it.fname) }
    Always: cuLibraryLoadFromFile_params => { code: Code::File(it.fileName) }
    Always: cuModuleLoadData_params, cuModuleLoadDataEx_params => { code: Code::Memory(it.image) }
    Always: cuModuleLoadFatBinary_params => { code: Code::Memory(it.fatCubin) }
    Always: cuLibraryLoadData_params => { code: Code::Memory(it.code) }
    Always: cuModuleUnload_params => { request: Unload(CodeHandle::Module(it.hmod)) }
    Always: cuLibraryUnload_params => { request: Unload(CodeHandle::Library(it.library)) }
    Always: cuLibraryGetModule_params => {
        effect: GaveModule { library: it.library, module: *it.pMod },
        module: Loader::Module(*it.pMod),
    }
    Always: cuLibraryGetGlobal_params, cuLibraryGetManaged_params => { module: Loader::Library(it.library) }
    Queries: cuKernelGetFunction_params => { effect: GaveFunction(it.kernel), module: Loader::Kernel(it.kernel) }
    Queries: cuKernelGetAttribute_params => { module: Loader::Kernel(it.kernel) }
    Queries: cuFuncGetAttribute_params => { module: Loader::Kernel(it.hfunc) }
    Always: cuFuncSetAttribute_params => {
        effect: AttributeSet { kernel: it.hfunc, device: None, attribute: it.attrib, value: it.value },
        module: Loader::Kernel(it.hfunc),
    }
    Always: cuKernelSetAttribute_params => {
        effect: AttributeSet { kernel: it.kernel, device: Some(it.dev), attribute: it.attrib, value: it.val },
        module: Loader::Kernel(it.kernel),
    }
    Always: cuFuncSetCacheConfig_params => {
        effect: CacheConfigSet { kernel: it.hfunc, config: it.config as i32 },
        module: Loader::Kernel(it.hfunc),
    }
    Always: cuKernelSetCacheConfig_params => {
        effect: CacheConfigSet { kernel: it.kernel, config: it.config as i32 },
        module: Loader::Kernel(it.kernel),
    }

    // Allocations. The first versions of some functions have addresses of 32 bits, and are left out.
    Always: cuMemAlloc_v2_params => { request: allocate(Plain, it.bytesize) }
    Always: cuMemAllocPitch_v2_params => { request: allocate(Pitched, it.WidthInBytes.saturating_mul(it.Height)) }
    Always: cuMemAllocAsync_params, cuMemAllocFromPoolAsync_params => {
        request: Allocate { kind: Pool, bytes: it.bytesize as u64, stream: Some(call.stream(it.hStream)) },
    }
    Always: cuMemCreate_params => { request: AllocatePhysical(it.size as u64) }
    FreeMemory: cuMemGetInfo_v2_params => { given_free: it.free }
    Allocations: cuMemAlloc_v2_params, cuMemAllocManaged_params, cuMemAllocHost_v2_params, cuMemHostAlloc_params,
        cuMemAllocAsync_params, cuMemAllocFromPoolAsync_params => { size: (Field::of(&mut it.bytesize), 1) }
    Allocations: cuMemAlloc_v2_params => { effect: Allocated(new(Plain, *it.dptr, it.bytesize)) }
    Allocations: cuMemAllocManaged_params => {
        request: allocate(Managed, it.bytesize),
        effect: Allocated(new(Managed, *it.dptr, it.bytesize)),
    }
    Allocations: cuMemAllocHost_v2_params, cuMemHostAlloc_params => {
        request: allocate(Pinned, it.bytesize),
        effect: Allocated(on_host(Pinned, *it.pp as u64, it.bytesize, driver)),
    }
    Allocations: cuMemAllocPitch_v2_params => {
        size: (Field::of(&mut it.Height), it.WidthInBytes.max(1)),
        effect: Allocated(NewAllocation {
            padding: *it.pPitch as u64 * raised(),
            ..new(Pitched, *it.dptr, *it.pPitch * it.Height)
        }),
    }
    Allocations: cuMemAllocAsync_params, cuMemAllocFromPoolAsync_params => {
        effect: Allocated(NewAllocation { stream: Some(call.stream(it.hStream)), ..new(Pool, *it.dptr, it.bytesize) }),
    }
    Allocations: cuMemHostRegister_params, cuMemHostRegister_v2_params => {
        effect: Allocated(NewAllocation {
            is_writable: it.Flags & CU_MEMHOSTREGISTER_READ_ONLY == 0,
            ..on_host(Registered, it.p as u64, it.bytesize, driver)
        }),
    }
    Allocations: cuIpcOpenMemHandle_params, cuIpcOpenMemHandle_v2_params => { effect: imported(*it.pdptr, driver)? }
    Allocations: cuMemPoolImportPointer_params => { effect: imported(*it.ptr_out, driver)? }
    Allocations: cuExternalMemoryGetMappedBuffer_params => {
        effect: Allocated(new(Imported, *it.devPtr, (*it.bufferDesc).size as usize)),
    }
    Allocations: cuGraphicsResourceGetMappedPointer_v2_params => {
        effect: Allocated(NewAllocation {
            handle: it.resource as u64,
            ..new(Imported, *it.pDevPtr.as_ref()?, *it.pSize.as_ref()?)
        }),
    }
    Allocations: cuMemMap_params => {
        effect: Allocated(NewAllocation { is_writable: false, ..new(Mapped, it.ptr, it.size) }),
    }
    Allocations: cuMemSetAccess_params => {
        effect: AccessSet {
            range: it.ptr..it.ptr + it.size as u64,
            is_writable: elements(it.desc, it.count).iter().any(|it| it.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE),
        },
    }
    Allocations: cuModuleGetGlobal_v2_params, cuLibraryGetGlobal_params, cuLibraryGetManaged_params => {
        unasked_size: (!it.dptr.is_null() && it.bytes.is_null()).then_some(Field::of(&mut it.bytes))?,
    }
    Allocations: cuModuleGetGlobal_v2_params => {
        effect: Allocated(NewAllocation { module: Some(it.hmod), ..variable(it.name, it.dptr, it.bytes)? }),
    }
    Allocations: cuLibraryGetGlobal_params, cuLibraryGetManaged_params => {
        effect: Allocated(NewAllocation { library: Some(it.library), ..variable(it.name, it.dptr, it.bytes)? }),
    }
    Allocations: cuMemFree_v2_params, cuIpcCloseMemHandle_params => {
        request: Free { handle: it.dptr, stream: None },
        handle: Field::of(&mut it.dptr),
    }
    Allocations: cuMemFreeHost_params, cuMemHostUnregister_params => {
        request: Free { handle: it.p as u64, stream: None },
        handle: Field::of(&mut it.p),
    }
    Allocations: cuMemFreeAsync_params => {
        request: Free { handle: it.dptr, stream: Some(call.stream(it.hStream)) },
        handle: Field::of(&mut it.dptr),
    }
    Allocations: cuMemUnmap_params => { effect: Unmapped(it.ptr..it.ptr + it.size as u64) }
    Allocations: cuGraphicsUnmapResources_params => {
        effect: ResourcesUnmapped(elements(it.resources, it.count as usize).iter().map(|&it| it as u64).collect()),
    }

    // What guard bands and the quarantine disturb.
    Padding: cuArrayCreate_v2_params => {
        request: it.pAllocateArray.as_ref().map(|it| array([it.Width, it.Height, 1]))?,
    }
    Padding: cuArray3DCreate_v2_params => {
        request: it.pAllocateArray.as_ref().map(|it| array([it.Width, it.Height, it.Depth]))?,
    }
    Padding: cuMipmappedArrayCreate_params => {
        request: it.pMipmappedArrayDesc.as_ref().map(|it| array([it.Width, it.Height, it.Depth]))?,
    }
    Padding: cuMemPoolCreate_params => { effect: ((*it.poolProps).maxSize != 0).then_some(LimitedPoolCreated)? }
    Padding: cuStreamAttachMemAsync_params => {
        request: Attach { address: it.dptr, bytes: it.length as u64 },
        size: (Field::of(&mut it.length), 1),
    }
    Padding: cuMemGetAddressRange_v2_params => { given_size: (it.psize, it.dptr) }
    Padding: cuPointerGetAttribute_params => {
        given_size: (it.attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE).then_some((it.data.cast(), it.ptr))?,
    }
    Padding: cuPointerGetAttributes_params => {
        given_size: {
            let names = elements(it.attributes, it.numAttributes as usize);
            let index = names.iter().position(|&name| name == CU_POINTER_ATTRIBUTE_RANGE_SIZE)?;
            (elements(it.data, names.len()).get(index)?.cast(), it.ptr)
        },
    }

    // Who else can reach memory.
    ExclusiveLaunches: cuMemCreate_params => {
        sharing: Sharing::Created {
            handle: *it.handle.as_ref()?,
            is_on_device: it.prop.as_ref()?.location.type_ == CU_MEM_LOCATION_TYPE_DEVICE,
        },
    }
    ExclusiveLaunches: cuMemMap_params => { sharing: Sharing::Mapped { address: it.ptr, handle: it.handle } }
    ExclusiveLaunches: cuMemExportToShareableHandle_params => { sharing: Sharing::Handle(it.handle) }
    ExclusiveLaunches: cuMulticastBindMem_params, cuMulticastBindMem_v2_params, cuLogicalEndpointBindMem_params => {
        sharing: Sharing::Handle(it.memHandle),
    }
    ExclusiveLaunches: cuIpcGetMemHandle_params => { sharing: shared(it.dptr, 1) }
    ExclusiveLaunches: cuMemPoolExportPointer_params => { sharing: shared(it.ptr, 1) }
    ExclusiveLaunches: cuMemGetHandleForAddressRange_params => { sharing: shared(it.dptr, it.size) }
    ExclusiveLaunches: cuMulticastBindAddr_params, cuMulticastBindAddr_v2_params => {
        sharing: shared(it.memptr, it.size),
    }
    ExclusiveLaunches: cuLogicalEndpointBindAddr_params => { sharing: shared(it.ptr as u64, it.size as usize) }
    // GPUDirect asks for this attribute.
    ExclusiveLaunches: cuPointerSetAttribute_params => {
        sharing: (it.attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS).then(|| shared(it.ptr, 1))?,
    }

    // Copies.
    Uploads: cuMemcpyHtoD_v2_params, cuMemcpyHtoDAsync_v2_params => {
        effect: Uploaded { address: it.dstDevice, bytes: it.ByteCount as u64 },
    }
    Addresses: cuMemcpy_params, cuMemcpyAsync_params => {
        operands: vec![any(&mut it.src, Load, it.ByteCount), any(&mut it.dst, Store, it.ByteCount)],
    }
    Addresses: cuMemcpyWithAttributesAsync_params => {
        operands: vec![any(&mut it.src, Load, it.size), any(&mut it.dst, Store, it.size)],
    }
    Addresses: cuMemcpyDtoD_v2_params, cuMemcpyDtoDAsync_v2_params, cuMemcpyPeer_params, cuMemcpyPeerAsync_params => {
        operands: vec![device(&mut it.srcDevice, Load, it.ByteCount), device(&mut it.dstDevice, Store, it.ByteCount)],
    }
    Addresses: cuMemcpyHtoD_v2_params, cuMemcpyHtoDAsync_v2_params => {
        operands: vec![any(&mut it.srcHost, Load, it.ByteCount), device(&mut it.dstDevice, Store, it.ByteCount)],
    }
    Addresses: cuMemcpyDtoH_v2_params, cuMemcpyDtoHAsync_v2_params => {
        operands: vec![device(&mut it.srcDevice, Load, it.ByteCount), any(&mut it.dstHost, Store, it.ByteCount)],
    }
    Addresses: cuMemcpyDtoA_v2_params => { operands: vec![device(&mut it.srcDevice, Load, it.ByteCount)] }
    Addresses: cuMemcpyAtoD_v2_params => { operands: vec![device(&mut it.dstDevice, Store, it.ByteCount)] }
    Addresses: cuMemcpyHtoA_v2_params, cuMemcpyHtoAAsync_v2_params => {
        operands: vec![any(&mut it.srcHost, Load, it.ByteCount)],
    }
    Addresses: cuMemcpyAtoH_v2_params, cuMemcpyAtoHAsync_v2_params => {
        operands: vec![any(&mut it.dstHost, Store, it.ByteCount)],
    }
    Addresses: cuMemcpy2D_v2_params, cuMemcpy2DAsync_v2_params, cuMemcpy2DUnaligned_v2_params, cuMemcpy3D_v2_params,
        cuMemcpy3DAsync_v2_params, cuMemcpy3DPeer_params, cuMemcpy3DPeerAsync_params => {
        operands: described(&mut it.pCopy, 1),
    }
    Addresses: cuMemcpyBatchAsync_params, cuMemcpyBatchAsync_v2_params => {
        operands: [(&mut it.srcs, Load), (&mut it.dsts, Store)]
            .into_iter()
            .flat_map(|(addresses, kind)| batch(addresses, it.sizes, it.count, kind))
            .collect(),
    }
    Addresses: cuMemcpy3DBatchAsync_params, cuMemcpy3DBatchAsync_v2_params => {
        operands: described(&mut it.opList, it.numOps),
    }
    Addresses: cuMemcpy3DWithAttributesAsync_params => { operands: described(&mut it.op, 1) }

    // Memsets, and the stream of each copy or memset that has one.
    Addresses: cuMemsetD8_v2_params, cuMemsetD8Async_params => {
        operands: memset(&mut it.dstDevice, it.uc, [it.N, 1, 0]),
    }
    Addresses: cuMemsetD16_v2_params, cuMemsetD16Async_params => {
        operands: memset(&mut it.dstDevice, it.us, [it.N, 1, 0]),
    }
    Addresses: cuMemsetD32_v2_params, cuMemsetD32Async_params => {
        operands: memset(&mut it.dstDevice, it.ui, [it.N, 1, 0]),
    }
    Addresses: cuMemsetD2D8_v2_params, cuMemsetD2D8Async_params => {
        operands: memset(&mut it.dstDevice, it.uc, [it.Width, it.Height, it.dstPitch]),
    }
    Addresses: cuMemsetD2D16_v2_params, cuMemsetD2D16Async_params => {
        operands: memset(&mut it.dstDevice, it.us, [it.Width, it.Height, it.dstPitch]),
    }
    Addresses: cuMemsetD2D32_v2_params, cuMemsetD2D32Async_params => {
        operands: memset(&mut it.dstDevice, it.ui, [it.Width, it.Height, it.dstPitch]),
    }
    Addresses: cuMemcpyAsync_params, cuMemcpyWithAttributesAsync_params, cuMemcpyDtoDAsync_v2_params,
        cuMemcpyPeerAsync_params, cuMemcpyHtoDAsync_v2_params, cuMemcpyDtoHAsync_v2_params, cuMemcpyHtoAAsync_v2_params,
        cuMemcpyAtoHAsync_v2_params, cuMemcpy2DAsync_v2_params, cuMemcpy3DAsync_v2_params, cuMemcpy3DPeerAsync_params,
        cuMemcpyBatchAsync_params, cuMemcpyBatchAsync_v2_params, cuMemcpy3DBatchAsync_params,
        cuMemcpy3DBatchAsync_v2_params, cuMemcpy3DWithAttributesAsync_params, cuMemsetD8Async_params,
        cuMemsetD16Async_params, cuMemsetD32Async_params, cuMemsetD2D8Async_params, cuMemsetD2D16Async_params,
        cuMemsetD2D32Async_params => { stream: it.hStream }

    // A stream's operations on values.
    Addresses: cuStreamWaitValue32_params, cuStreamWaitValue32_v2_params, cuStreamWaitValue64_params,
        cuStreamWaitValue64_v2_params => {
        operands: vec![device(&mut it.addr, Load, size_of_val(&it.value))],
        stream: it.stream,
    }
    Addresses: cuStreamWriteValue32_params, cuStreamWriteValue32_v2_params, cuStreamWriteValue64_params,
        cuStreamWriteValue64_v2_params => {
        operands: vec![device(&mut it.addr, Store, size_of_val(&it.value))],
        stream: it.stream,
    }
    Addresses: cuStreamBatchMemOp_params, cuStreamBatchMemOp_v2_params => {
        operands: described(&mut it.paramArray, it.count as usize),
        stream: it.stream,
    }

    // The nodes of graphs that copy or set memory.
    Addresses: cuGraphAddMemcpyNode_params, cuGraphExecMemcpyNodeSetParams_params => {
        operands: described(&mut it.copyParams, 1),
    }
    Addresses: cuGraphAddMemsetNode_params, cuGraphExecMemsetNodeSetParams_params => {
        operands: described(&mut it.memsetParams, 1),
    }
    Addresses: cuGraphMemcpyNodeSetParams_params, cuGraphMemsetNodeSetParams_params, cuGraphAddNode_params,
        cuGraphAddNode_v2_params, cuGraphAddNode_v3_params, cuGraphNodeSetParams_params, cuGraphNodeSetParams_v2_params,
        cuGraphExecNodeSetParams_params => { operands: described(&mut it.nodeParams, 1) }

    // Calls that take an address and move no data.
    Addresses: cuMemPrefetchAsync_params, cuMemPrefetchAsync_v2_params, cuMemAdvise_params, cuMemAdvise_v2_params,
        cuMemRangeGetAttribute_params, cuMemRangeGetAttributes_params => {
        operands: range(&mut it.devPtr, it.count),
    }
    Addresses: cuMemPrefetchBatchAsync_params, cuMemDiscardBatchAsync_params,
        cuMemDiscardAndPrefetchBatchAsync_params => {
        operands: batch(&mut it.dptrs, it.sizes, it.count, Cache),
    }
    Addresses: cuMemGetLocationInfo_params => { operands: range(&mut it.ptr, it.size) }
    Addresses: cuStreamAttachMemAsync_params => { operands: range(&mut it.dptr, it.length) }
    Addresses: cuMemGetHandleForAddressRange_params => { operands: range(&mut it.dptr, it.size) }
    Addresses: cuIpcGetMemHandle_params, cuMemGetAddressRange_v2_params => { operands: range(&mut it.dptr, 1) }
    Addresses: cuMemHostGetFlags_params, cuMemHostGetDevicePointer_v2_params => { operands: range(&mut it.p, 1) }
    Addresses: cuPointerGetAttribute_params, cuPointerGetAttributes_params, cuPointerSetAttribute_params => {
        operands: range(&mut it.ptr, 1),
    }
};

fn instantiate(graph: CUgraph, flags: u64) -> Request {
    let is_device_launchable = flags & u64::from(CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0;
    let uploads = flags & u64::from(CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) != 0;
    Instantiate(Instantiation { graph, is_device_launchable, uploads })
}

fn set_node(exec: GraphExec, params: &CUgraphNodeParams) -> Option<Request> {
    let members = &params.__bindgen_anon_1;
    // SAFETY: the type tells the member.
    unsafe {
        match params.type_ {
            CU_GRAPH_NODE_TYPE_KERNEL => Some(SetKernelNode { exec, kernel: members.kernel.handle() }),
            CU_GRAPH_NODE_TYPE_GRAPH => Some(UpdateExec { exec, graph: members.graph.graph }),
            _ => None,
        }
    }
}

/// # Safety
/// The driver has just accepted `params`.
unsafe fn node_set(node: Node, params: &CUgraphNodeParams, driver: &dyn Driver) -> Option<ExecChange> {
    let members = &params.__bindgen_anon_1;
    // SAFETY: the caller's promise, and the type tells the member.
    unsafe {
        match params.type_ {
            CU_GRAPH_NODE_TYPE_KERNEL => {
                Some(ExecChange::Kernel { node, launch: members.kernel.copy(driver) })
            }
            CU_GRAPH_NODE_TYPE_GRAPH => {
                Some(ExecChange::Graph { child: Some(node), graph: members.graph.graph })
            }
            _ => None,
        }
    }
}

/// # Safety
/// The driver has just added a node with these `params`.
unsafe fn bodies(params: &CUgraphNodeParams) -> Option<Vec<CUgraph>> {
    // SAFETY: the type tells the member, in which the driver has left an array of this size.
    (params.type_ == CU_GRAPH_NODE_TYPE_CONDITIONAL).then(|| unsafe {
        let conditional = &params.__bindgen_anon_1.conditional;
        elements(conditional.phGraph_out, conditional.size as usize).to_vec()
    })
}

/// # Safety
/// The driver has just accepted `params`.
unsafe fn transfer_set(exec: GraphExec, node: Node, params: *const impl Description) -> Option<Effect> {
    // SAFETY: the caller's promise.
    let transfers = unsafe { params.as_ref() }?.transfers(IN_GRAPH);
    Some(ExecChanged(exec, ExecChange::Transfers { node, transfers }))
}

fn allocate(kind: AllocationKind, bytes: usize) -> Request {
    Allocate { kind, bytes: bytes as u64, stream: None }
}

fn array(sizes: [usize; 3]) -> Request {
    const LARGEST_ELEMENT_BYTES: u64 = 16;
    let sizes = sizes.map(|size| size.max(1) as u64);
    AllocateArray(sizes.into_iter().fold(LARGEST_ELEMENT_BYTES, u64::saturating_mul))
}

fn new(kind: AllocationKind, address: u64, bytes: usize) -> NewAllocation {
    NewAllocation { padding: raised(), ..NewAllocation::of(kind, address, bytes as u64) }
}

fn on_host(kind: AllocationKind, host: u64, bytes: usize, driver: &dyn Driver) -> NewAllocation {
    NewAllocation { handle: host, ..new(kind, driver.device_address(host).unwrap_or(host), bytes) }
}

fn imported(address: u64, driver: &dyn Driver) -> Option<Effect> {
    Some(Allocated(new(Imported, address, (driver.range_of(address).ok()?.end - address) as usize)))
}

/// # Safety
/// The driver has just found a variable by this name, and written through those pointers that are not null.
unsafe fn variable(name: *const c_char, address: *const u64, bytes: *const usize) -> Option<NewAllocation> {
    // SAFETY: the caller's promise.
    let (name, address, bytes) =
        unsafe { (CStr::from_ptr(name).to_str().ok()?, *address.as_ref()?, bytes.as_ref()) };
    let bytes = bytes.copied().unwrap_or_else(spare_size);
    Some(NewAllocation { name: Some(name.into()), ..new(AllocationKind::Variable, address, bytes) })
}

fn shared(address: u64, bytes: usize) -> Sharing {
    Sharing::Range(address..address + bytes as u64)
}
