//! From a kernel's handle to its code, and from a tool's plan to instrumented code.

use std::sync::Arc;
use std::time::Duration;

use gpuinst_api::internal::{Code, Instrumentation, KernelName};
use gpuinst_cuda::{self as cuda, Function, Stream, attribute};
use once_cell::sync::OnceCell;

use crate::context::ContextState;
use crate::contexts::OpenContext;
use crate::interface::{Backends, Extensions};
use crate::kernel::{Attempt, Kernel, Launch, Prepared, Tuning};
use crate::progress::TIMEOUT;
use crate::reason::Reason;
use crate::settings::Settings;
use crate::tool::ToolInstance;

/// How long a launch waits for the GPU to be idle, so that its kernel can be tuned.
const TUNING_TIMEOUT: Duration = Duration::from_millis(100);

pub struct Preparer {
    pub settings: &'static Settings,
    pub backends: &'static Backends,
    pub extensions: &'static Extensions,
    pub tools: usize,
}

/// Fills `cell` while the GPU is idle, since that loads code.
fn load<'a, T>(
    (context, kernel): (&ContextState, &Kernel),
    cell: &'a Attempt<T>,
    fill: impl FnOnce() -> Result<T, Reason>,
) -> Result<&'a T, Reason> {
    let load = || {
        // The launch would have loaded the original, and function pointers may lead into its callees.
        let _current = context.make_current()?;
        context.process.driver.load_function(kernel.target.function)?;
        context.idle.run(TIMEOUT, || cell.get_or_init(fill))
    };
    let filled = cell.get().map_or_else(load, |filled| Ok(Some(filled))).map_err(Reason::of)?;
    filled.ok_or(Reason::GpuBusy)?.as_ref().map_err(Reason::clone)
}

impl Preparer {
    pub fn kernel(&self, context: &OpenContext, handle: Function) -> cuda::Result<Arc<Kernel>> {
        context.kernels.get(handle, || {
            // One of its green contexts may be current.
            let _current = context.make_current()?;
            let target = context.process.driver.resolve(context.handle, handle)?;
            self.backends.engine.module_used(context.handle, &|| Some(target.module));
            let object =
                self.extensions.iter().fold(None, |object, it| it.kernel_found(context, &target).or(object));
            let name = KernelName { mangled: target.name.clone(), demangled: OnceCell::new(), object };
            let is_selected = self.settings.selects_kernel(&target.name, || name.demangled());
            Ok(Kernel::new(target, name.into(), is_selected, self.tools))
        })
    }

    /// The kernel with this handle, which is `original` or a copy of it that a back end has loaded.
    pub fn copy(
        &self,
        context: &OpenContext,
        handle: Function,
        original: &Kernel,
    ) -> cuda::Result<Arc<Kernel>> {
        context.kernels.get(handle, || {
            let _current = context.make_current()?;
            let target = context.process.driver.resolve(context.handle, handle)?;
            Ok(Kernel::new(target, original.name.clone(), true, self.tools))
        })
    }

    /// Decodes `kernel`, if that has not been tried yet.
    pub fn code<'a>(&self, context: &ContextState, kernel: &'a Kernel) -> Result<&'a Arc<Code>, Reason> {
        load((context, kernel), &kernel.code, || self.decode(kernel))
    }

    fn decode(&self, Kernel { target, .. }: &Kernel) -> Result<Arc<Code>, Reason> {
        let code = self.backends.engine.decode(target)?;
        self.extensions.iter().for_each(|extension| extension.kernel_decoded(target, &code));
        Ok(code.into())
    }

    /// Instruments `kernel` for `tool`, if that has not been tried yet.
    pub fn prepare<'a>(
        &self,
        context: &ContextState,
        kernel: &'a Kernel,
        tool: &ToolInstance,
    ) -> Result<&'a Prepared, Reason> {
        if let Some(Ok(prepared)) = kernel.prepared[tool.index].get() {
            return Ok(prepared);
        }
        load((context, kernel), &kernel.prepared[tool.index], || {
            let (target, code) = (&kernel.target, &kernel.code.get_or_init(|| self.decode(kernel)).clone()?);
            if tool.is_off() {
                return Err(Reason::ToolOff);
            }
            let planned = tool.plan(code, Some(context.id)).inspect_err(|panic| tool.switch_off(panic));
            let plan = planned.or(Err(Reason::ToolOff))??;
            let shared_bytes =
                context.process.driver.attribute(target.function, attribute::SHARED_SIZE_BYTES);
            let static_shared_bytes = shared_bytes.map_err(Reason::of)? as u32;
            let instrumented = self.backends.of(tool).instrument(target, code, &plan.instrumentation)?;
            context.resources()?.memory.reserve_stack(instrumented.stack_bytes);
            let served = plan.instrumentation.counters.served(tool.settings.counting);
            let mut weights = vec![0; if served.is_empty() { 0 } else { instrumented.readout.slots.len() }];
            served.iter().for_each(|&(_, counter)| weights[counter as usize] += 1);
            if self.settings.verbose {
                list(tool, code, served);
            }
            let (plan, tuning, record) = (plan.into(), Tuning::default(), OnceCell::new());
            Ok(Prepared {
                plan,
                instrumented,
                with_mailbox: OnceCell::new(),
                tuning,
                weights,
                record,
                recent: Default::default(),
                static_shared_bytes,
            })
        })
    }

    /// Gets the instrumented kernel ready for a launch on `stream`, which is one of the context's, or says why it
    /// cannot be.
    pub fn ready(&self, context: &ContextState, launch: &mut Launch, stream: Stream) -> Result<(), Reason> {
        context.resources()?;
        let prepared = self.prepare(context, &launch.kernel, launch.tool)?;
        if launch.uses_mailbox {
            load((context, &launch.kernel), &prepared.with_mailbox, || {
                let plan = Instrumentation { needs_mailbox: true, ..prepared.plan.instrumentation.clone() };
                Ok(self.backends.of(launch.tool).instrument(
                    &launch.kernel.target,
                    &prepared.plan.code,
                    &plan,
                )?)
            })?;
        }
        if launch.can_be_tuned() {
            if prepared.tuning.is_due() && !context.process.captures.any() {
                self.tune(context, launch, prepared);
            }
            launch.form = prepared.tuning.latest();
        }
        launch.instrumented().code.refresh(stream)?;
        let kernel = (&prepared.plan, prepared.static_shared_bytes);
        launch.id = launch.channels.issue_id((context, stream), &mut launch.info, kernel)?;
        Ok(())
    }

    fn tune(&self, context: &ContextState, launch: &Launch, Prepared { plan, tuning, .. }: &Prepared) {
        let instrument = |counters| {
            let tuned = Instrumentation { counters, ..plan.instrumentation.clone() };
            let tuned =
                self.backends.of(launch.tool).instrument(&launch.kernel.target, &plan.code, &tuned).ok()?;
            context.resources().ok()?.memory.reserve_stack(tuned.stack_bytes);
            if self.settings.verbose {
                let derives = if tuned.readout.needs_warps() { ", with derived counts" } else { "" };
                launch.tool.sink.notice(&format!("tuned {} to its profile{derives}", launch.name()));
            }
            Some(tuned)
        };
        // If the GPU stays busy, a later launch tries again.
        drop(context.idle.run(TUNING_TIMEOUT, || tuning.tune(&plan.instrumentation.counters, instrument)));
    }
}

/// NVBit's `TOOL_VERBOSE`.
fn list(tool: &ToolInstance, code: &Code, served: &[(u32, u32)]) {
    for function in code.functions() {
        let (name, instructions) = (function.name(), function.instructions());
        tool.sink.notice(&format!("instrumenting {name} - {} instructions", instructions.len()));
        let is_counted = |id| served.binary_search_by_key(&id, |it| it.0 as usize).is_ok();
        for at in instructions.iter().filter(|at| is_counted(at.id())) {
            tool.sink.notice(&format!("  counting /*{:04x}*/ {}", at.offset(), at.opcode()));
        }
    }
}
