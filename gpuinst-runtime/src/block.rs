//! Runs tools on one stretch of a program, which a standing runtime has followed since CUDA started.
//!
//! A block has a runtime of its own. That shares all that is known of the program with the standing one:
//! contexts, modules, graphs and allocations, and also the engine and the worker. Each call goes to one of
//! the two, so the launch path is that of any other run.

use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, ensure};
use gpuinst_api::internal::GuardedTool;
use gpuinst_cuda::PcSampling;

use crate::block_memory;
use crate::contexts::OpenContext;
use crate::interface::Extension;
use crate::kernel::Kernels;
use crate::launch::Switch;
use crate::leak::leak;
use crate::lifecycle::Lifecycle;
use crate::output::Console;
use crate::progress::TIMEOUT;
use crate::reason::{Filter, Reason};
use crate::runtime::{Base, Environment, Runtime};
use crate::settings::Settings;
use crate::tool::ToolInstance;

/// How long the end of a block waits for its kernels, one of which may be waiting for the program.
const END_TIMEOUT: Duration = Duration::from_secs(60);
/// How long it then waits for other threads' kernels, so that it can free memory. Otherwise a later block does that.
const RELEASE_TIMEOUT: Duration = Duration::from_millis(100);

pub struct Block {
    standing: &'static Runtime,
    pub runtime: &'static Runtime,
    pub switch: &'static Switch,
}

/// Why the results of `tool` are no all clear.
fn gaps(tool: &ToolInstance) -> Vec<String> {
    let (coverage, account) = (tool.summary.coverage(), tool.summary.account());
    // Only a check is expected to have looked at something.
    let mut gaps = if tool.requests.findings.is_some() { coverage.gaps() } else { coverage.omissions() };
    gaps.extend(tool.problem.get().cloned());
    let missed = account.skipped.iter().chain(&account.lost).filter(|_| coverage.unchecked > 0);
    for missed in missed.filter(|it| !Filter::MESSAGES.contains(&it.reason.as_str())) {
        let kernel = missed.kernel.as_deref().unwrap_or("a launch");
        gaps.push(format!("{kernel} has no result: {}", missed.reason));
    }
    gaps.iter().map(|gap| format!("{}: {gap}", tool.name)).collect()
}

impl Block {
    /// Nothing happens until it [opens](Self::open).
    pub fn new(
        standing: &'static Runtime,
        console: &'static dyn Console,
        settings: &Settings,
        tools: Vec<GuardedTool>,
    ) -> Result<Self> {
        for GuardedTool { name, requests, .. } in &tools {
            ensure!(!requests.times_launches, "{name} times unchanged code, so it needs a block of its own");
            ensure!(
                requests.sampling.is_none() || tools.len() == 1,
                "{name} samples, so it needs a block of its own"
            );
        }
        let &Lifecycle { contexts, modules, backends, readback, .. } = standing.lifecycle;
        let own = Base::new((contexts.process.driver, console), settings.clone(), tools, "native", None)?;
        let base =
            Base { contexts, modules, switch: leak(Switch::of_block()), standing: Some(standing), ..own };
        let sampler = Box::new(|| Ok(Box::<PcSampling>::default() as _));
        let environment = Environment { sampler, on_context: readback.on_context, may_vanish: false };
        Ok(Self { standing, runtime: Runtime::new(base, backends.engine, environment)?, switch: base.switch })
    }

    /// Has the worker and the modules turn to the tools of `runtime`, and those meet the open contexts.
    fn hand_over(runtime: &Runtime) {
        let lifecycle @ &Lifecycle { contexts, modules, tools, readback, backends, .. } = runtime.lifecycle;
        *runtime.served.lock() = (readback, backends);
        contexts.process.progress.reset_timeout();
        contexts.process.progress.await_round(|| false);
        modules.hand_over(tools);
        for context in contexts.all().iter().filter(|context| context.is_usable()) {
            tools.contain(|| lifecycle.meet(context));
            modules.announce(context.handle);
        }
    }

    /// `route` has the program's calls go to the block's runtime.
    pub fn open(&self, route: impl FnOnce()) {
        let contexts = self.standing.lifecycle.contexts;
        let _closed = contexts.process.barrier.close(TIMEOUT);
        block_memory::block_opens();
        contexts.all().iter().for_each(|context| context.change_kernels(Kernels::park));
        self.runtime.dispatcher.graphs.adopt();
        Self::hand_over(self.runtime);
        route();
    }

    /// Stores the results, and gives the reasons why they are no all clear. `route` has the calls go to the standing runtime again.
    pub fn close(self, route: impl FnOnce()) -> Vec<String> {
        let &Lifecycle { contexts, tools, extensions, backends, modules, .. } = self.runtime.lifecycle;
        let barrier = &contexts.process.barrier;
        let closed = barrier.close(TIMEOUT);
        self.switch.end();
        drop(closed);
        // A kernel may be waiting for another thread's launch, so the barrier is open meanwhile.
        tools.contain(|| contexts.all().iter().for_each(|context| self.await_results(context)));

        let (closed, mut is_original) = (barrier.close(TIMEOUT), false);
        route();
        tools.contain(|| is_original = self.runtime.dispatcher.graphs.restore());
        modules.hand_over(self.standing.lifecycle.tools);
        for context in contexts.all() {
            tools.contain(|| self.leave(&context));
            context.change_kernels(Kernels::unpark);
        }
        tools.contain(|| extensions.iter().for_each(Extension::exiting));
        self.runtime.end_tools();
        backends.engine.block_ended();
        block_memory::block_ends(!is_original);
        Self::hand_over(self.standing);
        if closed.is_some() {
            self.free_unused();
        }
        self.abandon();
        tools.iter().flat_map(gaps).collect()
    }

    /// Ends the tools' threads, and drops their state.
    pub fn abandon(&self) {
        for channels in self.runtime.lifecycle.readback.channels {
            channels.end();
            channels.tool.stop();
            channels.tool.release();
        }
    }

    fn await_results(&self, context: &OpenContext) {
        if !context.is_usable() {
            return;
        }
        // This also finds a kernel that ran unchanged and has died.
        if let Err(error) = context.make_current().and_then(|_current| context.idle.wait(END_TIMEOUT)) {
            self.runtime.lifecycle.readback.fail(context, &error);
        }
        context.process.progress.reset_timeout();
        context.process.progress.wait_until(|| context.outstanding.load(Ordering::Acquire) == 0);
    }

    /// To the tools, this is the end of the context.
    fn leave(&self, context: &OpenContext) {
        let lifecycle @ &Lifecycle { extensions, readback, backends, .. } = self.runtime.lifecycle;
        extensions.iter().for_each(|extension| extension.context_closing(context));
        let late = context.streams.take_all();
        for pending in &late {
            // Its kernels go on counting, so their memory can never be leased again.
            let leases = pending.results().map(|it| it.2).chain([&pending.lease]);
            leases.for_each(|lease| std::mem::forget(lease.clone()));
        }
        readback.lose(context, late, &Reason::of("it had not finished when the block ended"));
        backends.own().for_each(|backend| backend.context_ends(context.handle));
        extensions.iter().for_each(|extension| extension.context_left(context));
        context.opened.get().into_iter().flatten().for_each(|resources| lifecycle.part(context, resources));
    }

    /// Freeing waits for the GPU and would end a capture. The barrier is closed.
    fn free_unused(&self) {
        let &Lifecycle { contexts, extensions, backends, .. } = self.runtime.lifecycle;
        let mut all = contexts.all();
        all.retain(|context| context.is_usable());
        let is_idle = |context: &OpenContext| {
            context.make_current().and_then(|_current| context.idle.wait(RELEASE_TIMEOUT)) == Ok(true)
        };
        if contexts.process.captures.any() || !all.iter().all(|context| is_idle(context)) {
            return;
        }
        for context in &all {
            let Ok(_current) = context.make_current() else { continue };
            backends.engine.free_unused();
            extensions.iter().for_each(Extension::free_unused);
            block_memory::free(contexts.process.driver, context.handle);
        }
    }
}
