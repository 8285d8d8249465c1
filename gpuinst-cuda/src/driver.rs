//! The driver calls that the runtime makes, as a trait that tests can stand in for.

use std::ops::Range;
use std::sync::atomic::AtomicU64;

use crate::arguments::RawLaunch;
use crate::handles::*;
use crate::memory::{Capacity, NodeWork};
use crate::types::*;

/// Page-locked host memory that kernels can reach.
pub trait HostBuffer: Send {
    fn device_address(&self) -> u64;
    /// Appends the 64-bit cells in `range` to `values`, while no kernel writes to them.
    fn read(&self, range: Range<usize>, values: &mut Vec<u64>);
    /// The cells, for while kernels use them too. Only while its context exists.
    fn cells(&self) -> &[AtomicU64];
}

/// The calls act on the current context. None of them disturbs a capture that is under way.
pub trait Driver: Send + Sync {
    fn push_context(&self, context: Context) -> Result<()>;
    fn pop_context(&self);
    fn current_device(&self) -> Result<Device>;
    /// All the GPUs. It needs no context.
    fn devices(&self) -> Result<Vec<Device>>;
    /// `CUDA_ERROR_ILLEGAL_ADDRESS` for 700.
    fn error_name(&self, code: u32) -> String;
    /// The bytes of stack that each thread has. The driver raises that for a kernel that asks for more.
    fn stack_limit(&self) -> Result<u32>;
    /// It waits for all the work of the context.
    fn set_stack_limit(&self, bytes: u32) -> Result<()>;
    fn capacity(&self) -> Result<Capacity>;
    /// The addresses at which the process can have device memory, in rising order.
    fn device_addresses(&self) -> Vec<Range<u64>>;
    /// Whether kernels can use the memory of the host's `malloc`, as with HMM.
    fn reaches_pageable_memory(&self) -> Result<bool>;
    /// A green context as a `CUcontext`.
    fn green_as_context(&self, green: GreenContext) -> Result<Context>;
    /// The primary context of a device, which somebody else has retained.
    fn retained_primary(&self, device: i32) -> Result<Context>;

    /// Loads the kernel if it is not loaded yet.
    fn resolve(&self, context: Context, handle: Function) -> Result<Target>;
    /// False for a `CUkernel`.
    fn is_function(&self, handle: Function) -> bool;
    /// Where each parameter of a kernel lies among them all.
    fn parameters(&self, handle: Function) -> Vec<Range<usize>>;
    fn module_of_library(&self, library: Library) -> Result<Module>;
    fn kernel_names(&self, module: Module) -> Result<Vec<String>>;
    /// `image` is a cubin, or PTX that ends in a zero.
    fn load_module(&self, image: &[u8]) -> Result<Module>;
    fn unload_module(&self, module: Module) -> Result<()>;
    fn function(&self, module: Module, name: &str) -> Result<Function>;
    /// Does what the first launch of a kernel would: loads its code and all that it may call.
    fn load_function(&self, function: Function) -> Result<()>;
    fn variable(&self, module: Module, name: &str) -> Result<u64>;
    fn attribute(&self, function: Function, attribute: u32) -> Result<i32>;
    fn set_attribute(&self, function: Function, attribute: u32, value: i32) -> Result<()>;
    /// An attribute that the compiler has fixed cannot be set, not even to the value that it has.
    fn set_attribute_if_different(&self, function: Function, attribute: u32, value: i32) -> Result<()> {
        if self.attribute(function, attribute)? != value {
            self.set_attribute(function, attribute, value)?;
        }
        Ok(())
    }
    fn set_cache_config(&self, function: Function, config: i32) -> Result<()>;
    /// Launches a kernel of our own that takes one argument.
    fn launch(&self, function: Function, shape: Shape, stream: Stream, argument: &[u8]) -> Result<()>;
    fn launch_with(&self, function: Function, launch: &LaunchParams, stream: Stream) -> Result<()>;
    /// Makes a launch that the program has asked for, and gives the `CUresult`.
    fn launch_raw(&self, launch: &RawLaunch) -> u32;

    fn alloc(&self, bytes: usize) -> Result<u64>;
    /// It waits for all the work of the device.
    fn free(&self, address: u64) -> Result<()>;
    fn alloc_zeroed(&self, bytes: usize, stream: Stream) -> Result<u64>;
    /// Zeroed memory that the host can read while kernels write it.
    fn alloc_managed(&self, bytes: usize, stream: Stream) -> Result<u64>;
    /// Calls nothing in the driver, and so never waits for another thread's call. `from` is from `alloc_managed`.
    fn read_managed(&self, from: u64, bytes: &mut [u8]);
    fn alloc_host(&self, cells: usize) -> Result<Box<dyn HostBuffer>>;
    /// Takes the address of the cells of a buffer that has been dropped. Like `free`, it may wait for the GPU.
    fn free_host(&self, address: usize) -> Result<()>;
    /// The allocation that holds `address`.
    fn range_of(&self, address: u64) -> Result<Range<u64>>;
    /// The address by which kernels reach page-locked host memory.
    fn device_address(&self, host: u64) -> Result<u64>;
    fn write(&self, to: u64, bytes: &[u8], stream: Stream) -> Result<()>;
    fn read(&self, from: u64, bytes: &mut [u8], stream: Stream) -> Result<()>;
    /// Unlike `write` and `read`, these three do not wait.
    fn fill(&self, address: u64, byte: u8, bytes: usize, stream: Stream) -> Result<()>;
    fn send(&self, to: u64, bytes: &[u8], stream: Stream) -> Result<()>;
    fn copy(&self, to: u64, from: u64, bytes: usize, stream: Stream) -> Result<()>;

    /// A stream that waits for no other.
    fn create_stream(&self) -> Result<Stream>;
    fn destroy_stream(&self, stream: Stream) -> Result<()>;
    fn context_of(&self, stream: Stream) -> Result<Context>;
    fn is_capturing(&self, stream: Stream) -> bool;
    /// The node that a capturing stream has added last.
    fn last_captured(&self, stream: Stream) -> Option<Node>;
    fn is_idle(&self, stream: Stream) -> Result<bool>;
    fn create_event(&self) -> Result<Event>;
    fn record(&self, event: Event, stream: Stream) -> Result<()>;
    /// Records all the work of a context. Unlike the other calls, this does invalidate captures.
    fn record_context(&self, event: Event, context: Context) -> Result<()>;
    fn has_happened(&self, event: Event) -> Result<bool>;
    fn wait_for(&self, stream: Stream, event: Event) -> Result<()>;

    fn create_graph(&self) -> Result<Graph>;
    fn destroy_graph(&self, graph: Graph) -> Result<()>;
    /// In the order in which they were added.
    fn nodes(&self, graph: Graph) -> Result<Vec<Node>>;
    fn dependencies(&self, node: Node) -> Result<Vec<Node>>;
    fn node_kind(&self, node: Node) -> Result<NodeKind>;
    /// `NodeWork::Other` where the driver does not say.
    fn node_work(&self, node: Node) -> NodeWork;
    fn set_kernel_node(&self, exec: GraphExec, node: Node, launch: &KernelNode) -> Result<()>;
    fn clone_graph(&self, graph: Graph) -> Result<Graph>;
    /// `node` is one of the graph from which `clone` was made.
    fn set_cloned_kernel_node(&self, clone: Graph, node: Node, launch: &KernelNode) -> Result<()>;
    /// Likewise.
    fn remove_cloned_nodes(&self, clone: Graph, nodes: &[Node]) -> Result<()>;
    /// With the flags of `like`.
    fn instantiate_like(&self, graph: Graph, like: GraphExec) -> Result<GraphExec>;
    fn upload_graph(&self, exec: GraphExec, stream: Stream) -> Result<()>;
    fn destroy_exec(&self, exec: GraphExec) -> Result<()>;
    /// Gives the `CUresult`.
    fn launch_graph(&self, exec: GraphExec, stream: Stream) -> u32;
}

/// Keeps a context current on this thread until it is dropped.
pub struct Current<'a>(&'a dyn Driver);

impl<'a> Current<'a> {
    pub fn new(driver: &'a dyn Driver, context: Context) -> Result<Self> {
        driver.push_context(context).map(|()| Self(driver))
    }
}

impl Drop for Current<'_> {
    fn drop(&mut self) {
        self.0.pop_context();
    }
}
