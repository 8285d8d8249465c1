//! Subscribes to CUPTI for timing, with a runtime for the passes if the tool counts too.

use std::sync::{Arc, Once};

use anyhow::{Context as _, Result};
use gpuinst_api::internal::GuardedTool;
use gpuinst_cuda::{CallTable, Cupti, LibCuda, Subscription, Topic};
use gpuinst_os::{self as os, threads};
use parking_lot::{Mutex, RwLock};

use super::counting::Counter;
use super::hooks::Hooks;
use super::listener::CallListener;
use crate::backend::rewrite::Rewrite;
use crate::block::Block;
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
    runtime: Option<&'static Runtime>,
    /// Each table of calls that has been in use. The first is its own.
    tables: Vec<(Needs, &'static CallTable)>,
}

/// Topics, and the names of watched functions.
type Needs = (Vec<Topic>, Vec<String>);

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
    let engine = leak(Rewrite::new(driver, base.modules, switch, base.settings));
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
        let listener = leak(CallListener {
            hooks,
            timer: RwLock::new(None),
            of_block: RwLock::new(None),
            on_first_work,
            has_worked: Once::new(),
        });
        // With several subscribers, CUPTI has other functions for activity records.
        let intercept = |calls| cupti.intercept(calls, listener, false).map(|it| (calls, Arc::new(it)));
        let subscribed = CallTable::new(cupti.driver_functions(), &topics, &[]).map(leak).and_then(intercept);
        let (calls, subscription) = subscribed.inspect_err(|_| runtime.iter().for_each(|it| it.stop()))?;
        let switched = subscription.clone();
        switch.set_interception(move |on| switched.intercept(on));
        drop(switch.watch());
        Ok(Self { listener, subscription, runtime, tables: vec![((topics, Vec::new()), calls)] })
    }

    /// The table with its own calls and these.
    fn table(&mut self, (more, watched): Needs) -> Result<&'static CallTable> {
        let mut topics = self.tables[0].0.0.clone();
        topics.extend(more.into_iter().filter(|topic| !self.tables[0].0.0.contains(topic)));
        let needs = (topics, watched);
        if let Some(known) = self.tables.iter().find(|it| it.0 == needs) {
            return Ok(known.1);
        }
        let table = leak(CallTable::new(Cupti::find()?.driver_functions(), &needs.0, &needs.1)?);
        self.tables.push((needs, table));
        Ok(table)
    }

    /// Has `tools` get the program's launches, until [`close`](Self::close).
    pub fn open(
        &mut self,
        console: &'static dyn Console,
        settings: &Settings,
        tools: Vec<GuardedTool>,
    ) -> Result<Block> {
        let standing = self.runtime.context("gpuinst has not followed the program")?;
        let block = Block::new(standing, console, settings, tools)?;
        let table =
            self.table((block.runtime.topics(), block.runtime.watched())).inspect_err(|_| block.abandon())?;
        let standing = self.listener.hooks.interception;
        let intercepting = Mutex::new(standing.intercept());
        block
            .switch
            .set_interception(move |on| *intercepting.lock() = on.then(|| standing.intercept()).flatten());
        block.open(|| {
            self.subscription.set_table(table);
            *self.listener.of_block.write() = Some(&block.runtime.dispatcher);
        });
        Ok(block)
    }

    /// Gives the reasons why the block's results are no all clear.
    pub fn close(&mut self, block: Block) -> Result<Vec<String>> {
        // The barrier holds back only the launches that are intercepted.
        let _intercepting = self.listener.hooks.interception.intercept();
        let gaps = block.close(|| *self.listener.of_block.write() = None);
        // Guard bands outlive the block in which their memory was allocated.
        let has_padding =
            self.runtime.and_then(|it| it.undo).is_some_and(|it| it.isolation.allocations.has_padding());
        let table = self.table((Vec::from_iter(has_padding.then_some(Topic::Padding)), Vec::new()))?;
        self.subscription.set_table(table);
        Ok(gaps)
    }

    /// Leaves CUPTI to the program.
    pub fn end(self) {
        self.subscription.end();
    }
}
