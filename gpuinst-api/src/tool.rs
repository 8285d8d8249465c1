//! The trait that a tool implements.

use std::any::TypeId;

use gpuinst_cuda::Transfer;
use gpuinst_results::Time;
use gpuinst_results::print::NvbitLines;

use crate::{Allocation, AllocationEvent, CodeEvent, CodeObject, Records, Running, Starting, ToolOption};
use crate::{Context, DriverCall, Finished, Function, Init, Launch, Module, Output, Plan, Result};

/// A tool. Every hook is optional, and doing nothing leaves the program as it is.
///
/// Hooks may run on several threads at once. If one returns an error or panics, that is reported
/// once, no hook is called again, and the program runs on unchanged.
#[allow(unused_variables, reason = "the names document the hooks")]
pub trait Tool: Send + Sync + 'static {
    /// The options that `--set NAME=VALUE` may set. Read them in [`at_init`](Self::at_init).
    fn options(&self) -> &'static [ToolOption] {
        &[]
    }

    /// Which of NVBit's sample tools `--format nvbit` imitates for this tool.
    fn nvbit_lines(&self) -> NvbitLines {
        NvbitLines::default()
    }

    /// Once, before every other hook. `gpuinst inspect --tool` calls it too, without a program.
    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        Ok(())
    }

    /// Once, when the process exits, after every other hook.
    fn at_term(&self, out: &mut Output) -> Result<()> {
        Ok(())
    }

    /// Once for each context, before its modules and launches. It may allocate and copy.
    fn at_ctx_init(&self, context: &Context) -> Result<()> {
        Ok(())
    }

    /// Once for each context, after its last result. It may allocate and copy.
    fn at_ctx_term(&self, context: &Context, out: &mut Output) -> Result<()> {
        Ok(())
    }

    /// When the driver has loaded a code object into a context. It runs inside the driver.
    fn at_module_load(&self, module: &Module) -> Result<()> {
        Ok(())
    }

    /// When a code object is unloaded, or its context ends. It runs inside the driver.
    fn at_module_unload(&self, module: &Module) -> Result<()> {
        Ok(())
    }

    /// When the program loads, first launches or unloads code, if [`Init::track_code_objects`] asked for
    /// that. It may run inside the driver.
    fn at_code_object(&self, object: &CodeObject, event: CodeEvent, out: &mut Output) -> Result<()> {
        Ok(())
    }

    /// Once for a kernel and once for each of its callees, before its first instrumented launch. If it
    /// returns an error, that kernel runs unchanged and the tool stays on.
    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        Ok(())
    }

    /// Before each launch that the user's filters select, on the thread that launches. A graph
    /// replay calls it for each kernel node; a capture does not call it. Replays are faster under a tool
    /// that does not have this hook, or that calls [`Init::reuse_choices`].
    fn at_launch(&self, launch: &mut Starting) -> Result<()> {
        launch.default_of = Some(self.own_type());
        Ok(())
    }

    /// Tells a tool that lacks a hook from one that passes it on to another tool, which lacks it.
    #[doc(hidden)]
    fn own_type(&self) -> TypeId {
        TypeId::of::<Self>()
    }

    /// When records have come through a [`Channel`](crate::Channel), while their kernel may still run.
    /// Several threads call it at once, but a thread block's records all come on one. A launch's records
    /// all come before its `after_launch`. Kernels may be waiting for it, so it must not wait for CUDA.
    fn at_records(&self, records: &Records) -> Result<()> {
        Ok(())
    }

    /// After [`Init::watch_running_launches`], on a thread of our own: four times a second for a context in which some
    /// stream has finished no launch since the last time, and when a signal interrupts such a launch.
    fn at_running(&self, running: &Running) -> Result<()> {
        Ok(())
    }

    /// When an instrumented launch has finished, on a thread of our own, one launch at a time. The
    /// launches of a stream come in their order.
    fn after_launch(&self, launch: &Finished, out: &mut Output) -> Result<()> {
        Ok(())
    }

    /// After [`Init::time_launches`], some time after a launch has finished, one launch at a time. It may run inside a
    /// driver call, so it must not call CUDA.
    fn after_timed_launch(&self, launch: &Launch, time: Time, out: &mut Output) -> Result<()> {
        Ok(())
    }

    /// After [`Init::track_allocations`], once in each context for each change to an allocation, one change at a
    /// time. The program's call waits for it. It may copy.
    fn at_allocation(&self, event: &AllocationEvent) -> Result<()> {
        Ok(())
    }

    /// After [`Tracking::transfers`](crate::Tracking::transfers), for each side of a copy and for each memset:
    /// before the call, or in each replay of its graph. `next_launch` is the number of the first launch after it.
    fn at_transfer(&self, transfer: &Transfer, next_launch: u64) -> Result<()> {
        Ok(())
    }

    /// After [`Init::track_allocations`], with the allocations that the program has not freed: those that a context
    /// takes along when it is destroyed, and all the others before `at_term`. It may run inside the driver.
    fn at_leaks(&self, allocations: &[Allocation]) -> Result<()> {
        Ok(())
    }

    /// After [`Init::track_allocations`], when a fault has ended the kernels of the context with this id, and their
    /// records have come. For an illegal address that is before the program hears of it. It may be repeated.
    fn at_ctx_fault(&self, context_id: u64) -> Result<()> {
        Ok(())
    }

    /// Before and after each driver call that [`Init::watch_driver_call`] asked for.
    fn at_driver_call(&self, call: &DriverCall) -> Result<()> {
        Ok(())
    }
}
