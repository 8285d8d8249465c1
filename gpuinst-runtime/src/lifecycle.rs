//! Opens and closes our side of the program's contexts, and forgets the code that they unload.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context as _, Result};
use gpuinst_cuda::{Context, Stream};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::block_memory;
use crate::context::{Footprint, Resources, STAGING_CELLS};
use crate::contexts::{Contexts, OpenContext};
use crate::interface::{Backends, Extensions};
use crate::modules::{Modules, Unloaded};
use crate::progress::TIMEOUT;
use crate::readback::{Readback, collector};
use crate::reason::Reason;
use crate::tool::ToolSet;

const NO_MEMORY: &str = "there is no memory for counters";

pub struct Lifecycle {
    pub contexts: &'static Contexts,
    pub tools: &'static ToolSet,
    pub backends: &'static Backends,
    pub extensions: &'static Extensions,
    pub modules: &'static Modules,
    pub readback: &'static Readback,
    /// How often each device's primary context is retained, and its handle.
    pub primaries: &'static Mutex<FxHashMap<i32, (u32, Context)>>,
    /// Whether it is a block's, whose contexts may be older than its tools and may outlive them.
    pub is_guest: bool,
    /// The ids of the contexts that the tools have heard of.
    pub met: Mutex<FxHashSet<u64>>,
}

impl Lifecycle {
    /// Our side of a context, which is opened if need be.
    pub fn open(&self, handle: Context) -> Result<Arc<OpenContext>, Reason> {
        if self.contexts.is_exiting() {
            return Err(Reason::Exiting);
        }
        if handle == Context(0) {
            return Err(Reason::NoContext);
        }
        let context = self.contexts.get_or_add(handle);
        context.opened.get_or_init(|| {
            let resources = self.set_up(&context).map_err(Reason::from);
            match &resources {
                Ok(_) if self.is_guest => {}
                Ok(_) => self.modules.announce(handle),
                Err(reason) => self.tools.notice(format_args!("kernels run unchanged: {reason}")),
            }
            (self.readback.on_context)();
            resources
        });
        if self.is_guest {
            self.meet(&context);
        }
        Ok(context)
    }

    /// Tells the tools of a context that is open already, unless they have heard of it.
    pub fn meet(&self, context: &OpenContext) {
        let mut met = self.met.lock();
        let Some(resources) = context.resources().ok().filter(|_| met.insert(context.id)) else { return };
        let introduce = |_current| self.introduce(context, resources);
        match context.make_current().map_err(Into::into).and_then(introduce) {
            Ok(()) => self.modules.announce(context.handle),
            Err(error) => self.tools.switch_off(&format!("{error:#}")),
        }
    }

    fn set_up(&self, context: &OpenContext) -> Result<Resources> {
        let (driver, engine, _current) =
            (context.process.driver, self.backends.engine, context.make_current()?);
        let device = driver.current_device()?;
        engine.check_device(&device)?;
        let stream = driver.create_stream()?;
        let module =
            self.modules.load_own(context.handle, collector::PTX).context("our own kernel did not load")?;
        let resources = Resources {
            device,
            stream,
            collector: driver.function(module, collector::NAME)?,
            memory: Footprint::new(context.process, stream),
            staging: Mutex::new(driver.alloc_host(STAGING_CELLS).context(NO_MEMORY)?),
        };
        let mut waited = context.process.progress.stopwatch();
        resources.memory.add_segment(|| waited.elapsed() > TIMEOUT).context(NO_MEMORY)?;
        let remark = engine.self_test(context, &resources).context("the engine's self-test failed")?;
        remark.inspect(|remark| self.tools.notice(remark));
        if !self.is_guest {
            self.met.lock().insert(context.id);
            self.introduce(context, &resources)?;
        }
        Ok(resources)
    }

    fn introduce(&self, context: &OpenContext, resources: &Resources) -> Result<()> {
        for (tool, channels) in self.tools.iter().zip(self.readback.channels) {
            match self.backends.of(tool).open(context).and_then(|()| channels.open(context, resources.stream))
            {
                Ok(()) => drop(tool.hook("at_ctx_init", |it| it.at_ctx_init(&context.for_tool(resources)))),
                Err(error) if self.tools.len() > 1 => tool.switch_off(&format!("{error:#}")),
                Err(error) => return Err(error),
            }
        }
        self.extensions.iter().for_each(|extension| extension.context_opened(context, resources));
        Ok(())
    }

    /// The context is about to end: gets its last results while it still works.
    pub fn close(&self, handle: Context) {
        let Some(context) = self.contexts.get(handle) else { return };
        let process = context.process;
        process.progress.reset_timeout();
        process.progress.wait_until(|| context.outstanding.load(Ordering::Acquire) == 0);
        self.extensions.iter().for_each(|extension| extension.context_closing(&context));
        if let (Ok(resources), Ok(_current)) = (context.resources(), context.make_current()) {
            // A kernel that ran unchanged may have died, and nothing has told us.
            process.driver.is_idle(resources.stream).err().inspect(|error| self.tools.note_error(error));
        }
        self.end(handle, Reason::ContextEnded, |resources| self.part(&context, resources));
    }

    /// The tools' last use of a context.
    pub fn part(&self, context: &OpenContext, resources: &Resources) {
        let has_met = self.met.lock().remove(&context.id);
        let Some(Ok(_current)) = has_met.then(|| context.make_current()) else { return };
        for tool in self.tools.iter() {
            tool.summary_hook("at_ctx_term", |it, out| it.at_ctx_term(&context.for_tool(resources), out));
        }
    }

    /// The driver is destroying the context, and may not be called any more.
    pub fn abandon(&self, handle: Context) {
        self.end(handle, Reason::ContextAbandoned, |_| {});
        self.modules.context_destroyed(handle);
        self.backends.iter().for_each(|backend| backend.context_destroyed(handle));
    }

    fn end(&self, handle: Context, reason: Reason, last_use: impl FnMut(&Resources)) {
        let (context, process) = (self.contexts.remove(handle), self.contexts.process);
        let context = context.as_deref();
        process.captures.end(|_, other| process.green.owner(other) == handle);
        context.iter().for_each(|context| context.forget(Unloaded::Context));
        self.backends.iter().for_each(|backend| backend.context_ends(handle));
        let reason = context.map(|context| context.end(reason));
        let resources = context.and_then(|context| context.opened.get()?.as_ref().ok());
        // The worker sees the end and leaves, unless it is inside a driver that waits for us.
        drop(resources.map(|resources| resources.staging.try_lock_for(Duration::from_secs(5))));
        self.modules.retire(handle);
        self.extensions.iter().for_each(|extension| extension.context_ended(handle, context.map(|it| it.id)));
        if let Some((context, reason)) = context.zip(reason) {
            self.readback.lose(context, context.streams.take_all(), reason);
        }
        resources.into_iter().for_each(last_use);
        block_memory::context_ends(handle);
    }

    /// Closes all contexts while the driver still works. Later launches run unchanged.
    pub fn close_all(&self) {
        self.contexts.set_exiting();
        self.contexts.all().iter().for_each(|context| self.close(context.handle));
    }

    pub fn after_primary_retain(&self, device: i32, handle: Context) {
        let mut primaries = self.primaries.lock();
        let entry = primaries.entry(device).or_default();
        *entry = (entry.0 + 1, handle);
        drop(primaries);
        drop(self.open(handle));
    }

    pub fn before_primary_release(&self, device: i32) {
        let last = self.primaries.lock().get_mut(&device).and_then(|(count, handle)| {
            *count = count.checked_sub(1)?;
            (*count == 0).then_some(*handle)
        });
        last.into_iter().for_each(|handle| self.close(handle));
    }

    pub fn before_primary_reset(&self, device: i32) {
        let handle = self.primaries.lock().get(&device).map(|entry| entry.1);
        handle.into_iter().for_each(|handle| self.close(handle));
    }

    /// A green context retains the primary context.
    pub fn after_green_create(&self, green: Context, device: i32, primary: Context) {
        self.contexts.process.green.add(green, device, primary);
        self.after_primary_retain(device, primary);
    }

    pub fn before_green_destroy(&self, green: Context) {
        let process = self.contexts.process;
        self.readback.store_finished_results();
        process.captures.end(|_, context| context == green);
        process.green.remove(green).into_iter().for_each(|device| self.before_primary_release(device));
    }

    /// The program is about to begin a capture on `stream`, during which no stream can be queried.
    pub fn before_capture(&self, context: Context, stream: Stream) {
        let process = self.contexts.process;
        self.backends.await_results();
        process.captures.begin(stream, process.green_of(stream).unwrap_or(context), || {
            for context in self.contexts.all().iter().filter(|context| context.is_usable()) {
                let mark =
                    |_current| context.streams.mark_all(context).map(|()| context.idle.before_capture());
                let marked = context.make_current().and_then(mark);
                marked.unwrap_or_else(|error| self.readback.fail(context, &error));
            }
        });
    }

    /// The program is about to ask for so many `bytes` of device memory.
    pub fn before_allocation(&self, handle: Context, bytes: u64) {
        let Some(context) = self.contexts.get(handle) else { return };
        let needed_stack = || context.kernels.largest_stack(context.process.driver);
        if let Ok(resources) = context.resources() {
            resources.memory.before_allocation(bytes, &context.idle, needed_stack);
        }
    }

    /// The driver reuses handles, so nothing that may stand for unloaded code is kept.
    pub fn forget(&self, unloaded: Unloaded) {
        if let Unloaded::Handle(_) = unloaded {
            self.backends.await_results();
        }
        self.extensions.iter().for_each(|extension| extension.unloading(unloaded));
        self.contexts.all().iter().for_each(|context| context.forget(unloaded));
        self.backends.iter().for_each(|backend| backend.release(unloaded));
        self.modules.release(unloaded);
    }
}
