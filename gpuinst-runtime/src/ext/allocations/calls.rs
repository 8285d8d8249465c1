//! Which of the program's calls, and of the runtime's events, change the table of allocations.

use std::cell::Cell;
use std::time::Duration;

use gpuinst_api::internal::Code;
use gpuinst_api::{Allocation, Change};
use gpuinst_cuda::{AllocationKind, Context, Effect, ILLEGAL_ADDRESS, Node, Request, Target, Topic};

use super::frees::Freeing;
use super::guards;
use super::tracker::{Allocations, Listener};
use crate::context::{ContextState, Resources};
use crate::interface::{Extension, ProgramCall};
use crate::modules::Unloaded;
use crate::tool::ToolInstance;

/// Checking a guard band costs a copy, so only so many are checked after each batch of launches.
const BANDS_PER_BATCH: usize = 16;

thread_local! {
    /// The free that this thread's call makes. Leaked, so that it has no destructor: programs free memory from
    /// their own destructors.
    static FREEING: &'static Cell<Option<Freeing>> = Box::leak(Box::default());
}

pub struct Calls {
    allocations: &'static Allocations,
}

fn report_leaks(tool: &ToolInstance, allocations: &[Allocation]) {
    if tool.requests.tracking.is_some() && !allocations.is_empty() {
        tool.hook("at_leaks", |tool| tool.at_leaks(allocations));
    }
}

impl Calls {
    pub fn new(allocations: &'static Allocations) -> Self {
        Self { allocations }
    }

    fn after_success(&self, ProgramCall { context, call, .. }: ProgramCall, effect: &Effect) {
        let (allocations, graphs, driver) =
            (self.allocations, self.allocations.graphs, self.allocations.driver);
        match *effect {
            // A captured allocation becomes a node, and has memory only in replays.
            Effect::Allocated(ref new)
                if !new.stream.is_some_and(|it| allocations.process.is_captured(it)) =>
            {
                allocations.add(context, new.clone());
            }
            Effect::AccessSet { ref range, is_writable } => {
                allocations.set_writable(range.clone(), is_writable)
            }
            Effect::Unmapped(ref range) => allocations.after_unmap(range.clone()),
            Effect::ResourcesUnmapped(ref handles) => {
                let freeings =
                    handles.iter().filter_map(|&handle| allocations.before_free(context, handle).0);
                freeings.for_each(|freeing| allocations.after_free(freeing, true));
            }
            Effect::LimitedPoolCreated => allocations.room.lock().has_limited_pool = true,
            // The program is told the size that it asked for.
            Effect::GaveSize { address, bytes } => {
                let padded = allocations.holding(address).filter(|it| bytes == it.bytes + it.padding);
                padded.into_iter().for_each(|allocation| call.give_size(allocation.bytes));
            }
            Effect::Instantiated { exec, graph } => {
                // The tool of a later block may want them.
                let may_be_wanted =
                    allocations.is_guest || allocations.readback.tools[0].requests.counts_timed_launches;
                graphs.read(driver, (exec, graph), allocations.tracking.has_transfers || may_be_wanted)
            }
            Effect::ExecChanged(exec, ref change) => graphs.change(driver, exec, change),
            _ => {}
        }
    }

    /// A call is about to give the program this error, which it may not outlive.
    fn after_illegal_address(&self, current: Context) {
        // The call may have named another context, or the engine none.
        let has_failed = |context: &ContextState| {
            let query =
                |stream| context.make_current().and_then(|_current| context.process.driver.is_idle(stream));
            context.handle == current
                || context.resources().is_ok_and(|it| query(it.stream).is_err_and(|it| it.is_fault()))
        };
        for context in self.allocations.readback.contexts.all().iter().filter(|it| has_failed(it)) {
            self.context_failed(context);
        }
    }
}

impl Extension for Calls {
    fn topics(&self) -> Vec<Topic> {
        match (self.allocations.takes_memory(), self.allocations.tracking.has_transfers) {
            (true, _) => vec![Topic::Allocations, Topic::Addresses, Topic::Padding],
            (false, true) => vec![Topic::Allocations, Topic::Addresses],
            (false, false) => vec![Topic::Allocations],
        }
    }

    fn before_call(&self, ProgramCall { context, call, request }: ProgramCall) {
        let allocations = self.allocations;
        if allocations.check_operands(call) {
            return;
        }
        if call.starts_work() {
            allocations.await_writes();
        }
        match request {
            Request::Allocate { stream: Some(stream), .. } if allocations.process.is_captured(stream) => {}
            Request::Allocate { kind, bytes, .. } => call.pad(allocations.guard_for(kind, bytes)),
            Request::AllocatePhysical(bytes) | Request::AllocateArray(bytes)
                if allocations.takes_memory() =>
            {
                allocations.make_room(bytes);
            }
            Request::Free { handle, stream } => {
                let (freeing, instead) = match stream {
                    Some(stream) => allocations.before_free_async(context, handle, stream),
                    None => allocations.before_free(context, handle),
                };
                FREEING.with(|current| current.set(freeing));
                call.replace_handle(instead);
            }
            Request::Attach { address, bytes } => {
                let whole = allocations.holding(address).filter(|it| it.bytes == bytes);
                call.pad(whole.map_or(0, |it| it.padding));
            }
            Request::Replay { exec, stream } => allocations.begin_replay(context, exec, stream),
            Request::DestroyExec(exec) => allocations.graphs.forget(exec),
            _ => call.ask_for_size(),
        }
    }

    fn after_call(&self, call: ProgramCall, effect: Option<&Effect>) {
        match call.request {
            Request::Free { .. } => {
                if let Some(freeing) = FREEING.with(|current| current.take()) {
                    self.allocations.after_free(freeing, effect.is_some());
                }
            }
            Request::Replay { .. } => self.allocations.end_replay(effect.is_some()),
            _ => effect.into_iter().for_each(|effect| self.after_success(call, effect)),
        }
        if call.call.result() == Some(ILLEGAL_ADDRESS) {
            self.after_illegal_address(call.context);
        }
    }

    fn context_opened(&self, context: &ContextState, resources: &Resources) {
        let &Allocations { driver, tracking, tools, listeners, .. } = self.allocations;
        // A block finds that of the standing runtime.
        let known = listeners.lock().get(&context.id).map(|it| (it.stream, it.staging.is_some()));
        let (stream, has_staging) =
            known.unwrap_or_else(|| (driver.create_stream().unwrap_or(resources.stream), false));
        let staging =
            (tracking.guard_bytes > 0 && !has_staging).then(|| driver.alloc_host(guards::STAGING_CELLS).ok());
        let mut changing = self.allocations.changing();
        let staging = staging.unwrap_or_else(|| changing.listeners.remove(&context.id)?.staging);
        let listener =
            Listener { tools, handle: context.handle, device: resources.device.clone(), stream, staging };
        changing.listeners.insert(context.id, listener);
        for allocation in self.allocations.live() {
            changing.tell_one(context.id, &allocation, Change::Made, None);
        }
        changing.await_writes();
    }

    fn context_closing(&self, context: &ContextState) {
        self.allocations.check_bands(context, usize::MAX);
    }

    /// The next block has launch numbers of its own, and is not to blame for what has happened to a band by then.
    fn context_left(&self, context: &ContextState) {
        let mut changing = self.allocations.changing();
        changing.listeners.entry(context.id).and_modify(|listener| listener.tools = &[]);
        for entry in changing.table().live.values_mut() {
            entry.allocation.first_launch = 0;
            entry.is_watched &= entry.allocation.context_id != Some(context.id);
        }
    }

    fn free_unused(&self) {
        self.allocations.release_beyond(0);
    }

    /// A context takes its allocations along. Pools, graphs and maps belong to the device.
    fn context_ended(&self, handle: Context, id: Option<u64>) {
        use AllocationKind::{Graph, Mapped, Pool};
        let (allocations, Some(id)) = (self.allocations, id) else { return };
        let is_its = |it: &Allocation| it.context_id == Some(id) && !matches!(it.kind, Pool | Graph | Mapped);
        // Whoever has the lock may be inside a driver that waits for us.
        if let Some(mut listeners) = allocations.listeners.try_lock_for(Duration::from_secs(5)) {
            listeners.remove(&id);
        }
        // Only our side has ended, and the program's destructors may still free them.
        if allocations.readback.contexts.is_exiting() {
            return;
        }
        let mut table = allocations.table.lock();
        table.modules.retain(|key, _| key.0 != handle);
        let gone = table.remove_all(|entry| is_its(&entry.allocation));
        let (kept, others): (Vec<_>, Vec<_>) = table.quarantine.drain(..).partition(is_its);
        table.quarantine = others.into();
        table.untold.extend(gone.iter().cloned().chain(kept));
        drop(table);
        allocations.tools.iter().for_each(|(tool, _)| report_leaks(tool, &gone));
    }

    fn context_failed(&self, context: &ContextState) {
        self.allocations.readback.await_written_records();
        for (tool, _) in self.allocations.tools {
            tool.hook("at_ctx_fault", |it| it.at_ctx_fault(context.id));
        }
    }

    fn unloading(&self, unloaded: Unloaded) {
        self.allocations.forget_variables(unloaded);
    }

    fn kernel_decoded(&self, target: &Target, code: &Code) {
        self.allocations.note_variables(target, code);
    }

    /// Only a tool cares between which nodes an allocation is made.
    fn version(&self) -> Option<u64> {
        let allocations = self.allocations;
        if allocations.tools.is_empty() {
            Some(0)
        } else {
            (!allocations.replay_has_memory()).then(|| allocations.changes())
        }
    }

    fn node_reached(&self, node: Node) {
        self.allocations.reach_node(node);
    }

    fn batch_delivered(&self, context: &ContextState) {
        self.allocations.check_bands(context, BANDS_PER_BATCH);
    }

    /// The process ends with all that is live. After a block, it may still free that.
    fn before_term(&self, tool: &ToolInstance) {
        if !self.allocations.is_guest {
            report_leaks(tool, &self.allocations.live());
        }
    }
}
