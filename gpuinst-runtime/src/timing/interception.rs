//! Subscribes to CUPTI for timing, with a runtime for the passes if the tool counts too.

use std::sync::{Arc, Once};

use anyhow::Result;
use gpuinst_api::internal::GuardedTool;
use gpuinst_cuda::{CallTable, Cupti, LibCuda, Subscription, Topic};
use gpuinst_os::{self as os, threads};
use parking_lot::RwLock;

use super::counting::Counter;
use super::hooks::Hooks;
use super::listener::CallListener;
use crate::backend::rewrite::Rewrite;
use crate::context::Process;
use crate::launch::Switch;
use crate::leak::leak;
use crate::output::Console;
use crate::reason::Reason;
use crate::runtime::{Base, Environment, Runtime};
use crate::settings::{Format, Settings};

pub struct Interception {
    pub listener: &'static CallListener,
    subscription: Arc<Subscription>,
}

/// A runtime that follows the program's code, memory and graphs, and selects no launch. It stores nothing.
fn counting_runtime(
    (driver, console): (&'static LibCuda, &'static dyn Console),
    settings: &Settings,
    mut tool: GuardedTool,
    switch: &'static Switch,
) -> Result<&'static Runtime> {
    let settings = Settings { out: None, format: Format::None, dormant: false, ..settings.clone() };
    (tool.requests.folder, tool.requests.trace, tool.requests.dumps) = (None, None, false);
    let base = Base { switch, ..Base::new((driver, console), settings, vec![tool], "native", None)? };
    let engine = leak(Rewrite::new(driver, base.modules, switch, base.settings.strategy));
    let sampler = Box::new(|| anyhow::bail!("a tool that times launches cannot sample them"));
    Runtime::new(
        base,
        engine,
        Environment { sampler, on_context: threads::find_cupti_thread, may_vanish: false },
    )
}

impl Interception {
    /// `obstacle` is what keeps the tool from counting, if that is known.
    pub fn start(
        cupti: &Cupti,
        (settings, tool): (&Settings, &GuardedTool),
        console: &'static dyn Console,
        obstacle: Option<Reason>,
        on_first_work: fn(),
    ) -> Result<Self> {
        let (driver, switch) = (leak(LibCuda::load()?), leak(Switch::asleep()));
        let counts = tool.requests.counts_timed_launches;
        let runtime = (counts && obstacle.is_none())
            .then(|| counting_runtime((driver, console), settings, tool.clone(), switch));
        let runtime = runtime.transpose()?;
        let mut topics = vec![Topic::Addresses];
        topics.extend(os::is_copy_of_parent().then_some(Topic::Synchronization));
        topics.extend(runtime.iter().flat_map(|it| it.topics()));
        let counter = runtime.and_then(|it| Some(Ok(Counter::new(&it.dispatcher, it.undo?))));
        let process = runtime.map_or_else(
            || leak(Process::new(driver)),
            |it| it.dispatcher.launcher.lifecycle.contexts.process,
        );
        let hooks = leak(Hooks::new(process, switch, counter.or(obstacle.filter(|_| counts).map(Err))));
        let listener =
            leak(CallListener { hooks, timer: RwLock::new(None), on_first_work, has_worked: Once::new() });
        // With several subscribers, CUPTI has other functions for activity records.
        let intercept = |calls| cupti.intercept(leak(calls), listener, false);
        let subscription = CallTable::new(cupti.driver_functions(), &topics, &[]).and_then(intercept);
        let subscription = Arc::new(subscription.inspect_err(|_| runtime.iter().for_each(|it| it.stop()))?);
        let switched = subscription.clone();
        switch.set_interception(move |on| switched.intercept(on));
        drop(switch.watch());
        Ok(Self { listener, subscription })
    }

    /// Leaves CUPTI to the program.
    pub fn end(self) {
        self.subscription.end();
    }
}
