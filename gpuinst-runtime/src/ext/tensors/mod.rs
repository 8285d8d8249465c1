//! Follows the tensors of caching allocators, and gives each launch those that its arguments point to.

mod cupy;
mod table;

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use gpuinst_api::{Moment, Tensor};
use gpuinst_cuda::allocators::{self, Event, pytorch};
use gpuinst_cuda::{AllocationKind, Effect, NewAllocation, Request, Stream};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use self::table::{Entry, Table};
use super::allocations::Allocations;
use super::captured::Captured;
use crate::context::{ContextState, Process, Resources};
use crate::interface::{Extension, Offering, ProgramCall};
use crate::launch::{Launcher, Switch};
use crate::leak::leak;
use crate::tool::{ToolInstance, ToolSet};
use crate::{caller, generation, reentry};

/// What the path of each framework's libraries holds.
const PYTORCH: [&str; 2] = [pytorch::LIBRARY, "libtorch_cuda"];
const CUPY: [&str; 2] = ["/cupy/", "/cupy_backends/"];
const XLA: [&str; 2] = ["xla_cuda", "libtensorflow"];

thread_local! {
    /// What [`Tensors::unchecked`] gave when this thread's call began.
    static UNCHECKED: Cell<u64> = const { Cell::new(0) };
}

/// The tensors of a captured launch, each with what it was at that time.
type AtCapture = Arc<[(Arc<Entry>, Arc<Tensor>)]>;

pub struct Tensors {
    tools: &'static ToolSet,
    process: &'static Process,
    switch: &'static Switch,
    allocations: &'static Allocations,
    is_guest: bool,
    table: Mutex<Table>,
    captured: Captured<AtCapture>,
    /// How many captures have begun while no other was under way.
    captures: AtomicU64,
    /// The numbers of the allocations in which a captured tensor has been. A graph keeps their memory, so programs go on
    /// using it through pointers to freed tensors.
    graph_pools: Mutex<FxHashSet<u64>>,
    has_tried_cupy: AtomicBool,
    woke: Mutex<Option<Instant>>,
}

fn pointers(arguments: &[Vec<u8>]) -> impl Iterator<Item = u64> {
    let words = arguments.iter().flat_map(|argument| argument.as_chunks().0).copied().map(u64::from_le_bytes);
    words.filter(|word| (1 << 32..1 << 57).contains(word))
}

fn is_called_by(libraries: &[String], names: &[&str]) -> bool {
    libraries.iter().any(|path| names.iter().any(|name| path.contains(name)))
}

fn wants_tensors(tool: &ToolInstance) -> bool {
    tool.requests.tracking.is_some_and(|it| it.has_tensors)
}

impl Tensors {
    pub fn start(launcher: &Launcher, allocations: &'static Allocations) -> Option<&'static Self> {
        let (tools, lifecycle) = (launcher.selector.tools, launcher.lifecycle);
        tools.iter().any(wants_tensors).then_some(())?;
        let (table, captured, captures, graph_pools, has_tried_cupy, woke) = Default::default();
        let tensors = leak(Self {
            tools,
            process: lifecycle.contexts.process,
            switch: launcher.selector.switch,
            allocations,
            is_guest: lifecycle.is_guest,
            table,
            captured,
            captures,
            graph_pools,
            has_tried_cupy,
            woke,
        });
        allocators::listen(Some(leak(move |event| tools.contain(|| tensors.take(event)))));
        // CuPy looks for its hooks before it asks the driver for memory.
        if lifecycle.is_guest || is_called_by(&caller::libraries(), &CUPY) {
            cupy::follow();
        }
        if lifecycle.is_guest {
            tensors.follow_pytorch();
        }
        Some(tensors)
    }

    fn cannot_see_into(&self, allocator: &str) {
        let text =
            format!("the tensors of {allocator} cannot be told apart, so only whole segments are checked");
        self.tools.iter().filter(|tool| wants_tensors(tool)).for_each(|tool| tool.warn(&text, None));
    }

    fn follow_pytorch(&self) {
        pytorch::follow().unwrap_or_else(|error| self.cannot_see_into(&format!("this PyTorch ({error})")));
    }

    fn capture(&self) -> u64 {
        self.captures.load(Relaxed)
    }

    fn take(&self, event: Event) {
        let _inside = reentry::enter();
        let line = if self.switch.is_asleep() { None.into() } else { caller::line_here() };
        let moment = Moment::new(self.tools.next_launch(), line);
        match event {
            Event::Freed(range) => self.table.lock().free(range, &moment),
            Event::Allocated { range, .. } if range.is_empty() => {}
            Event::Allocated { range, alignment, stream } => {
                let is_any_captured = self.process.captures.any();
                let is_captured = stream.map_or(is_any_captured, |it| self.process.is_captured(it));
                if is_captured {
                    self.graph_pools.lock().extend(self.allocations.holding(range.start).map(|it| it.number));
                }
                let bytes = range.end - range.start;
                let tensor = Tensor::new(range.clone(), bytes.next_multiple_of(alignment) - bytes, moment);
                let operator = gpuinst_cuda::pytorch::built_in_operator();
                self.table.lock().add(tensor, is_captured.then(|| self.capture()), operator);
                match stream.filter(|_| !is_any_captured && !self.switch.is_asleep()) {
                    Some(stream) => self.allocations.tell_suballocated(range, stream),
                    None if is_any_captured => self.allocations.tell_written(range, None),
                    None => {}
                }
            }
        }
    }

    /// Those that `arguments` point to. A tensor that was made in a capture counts only in that capture.
    fn find(&self, arguments: &[Vec<u8>], capture: Option<u64>) -> Vec<Arc<Entry>> {
        let table = self.table.lock();
        // Most words of a library's large arguments are sizes, or repeat one pointer.
        let extent = table.extent();
        let mut pointers = Vec::from_iter(pointers(arguments).filter(|it| extent.contains(it)));
        pointers.sort_unstable();
        pointers.dedup();
        let all = pointers.into_iter().flat_map(|pointer| table.around(pointer));
        let mut found =
            Vec::from_iter(all.filter(|it| it.capture.is_none() || it.capture == capture).cloned());
        drop(table);
        found.sort_unstable_by_key(|it| it.live.address);
        found.dedup_by_key(|it| it.live.address);
        found.retain(|it| self.allocations.holding(it.live.address).is_some());
        found
    }

    /// What a tensor of a captured launch is in a replay.
    fn in_replay(&self, entry: &Entry, at_capture: &Arc<Tensor>) -> Option<Arc<Tensor>> {
        let Some(freed) = entry.freed.get().filter(|_| entry.capture.is_none()) else {
            return Some(at_capture.clone());
        };
        let segment = self.allocations.holding(freed.address)?;
        let is_replaced = |it: &Arc<Entry>| it.live.address == freed.address && it.freed.get().is_none();
        let is_in_use = self.graph_pools.lock().contains(&segment.number)
            || self.table.lock().around(freed.address).any(is_replaced);
        (!is_in_use).then(|| freed.clone())
    }

    fn after_allocation(&self, new: &NewAllocation) {
        self.table.lock().forget(new.address..new.address + new.bytes);
        // Stream-ordered allocations are too many to read the stack of each.
        if new.kind == AllocationKind::Pool {
            return;
        }
        let libraries = caller::libraries();
        let is_by = |names: &[&str]| is_called_by(&libraries, names);
        if is_by(&[pytorch::LIBRARY]) {
            self.follow_pytorch();
        } else if is_by(&CUPY) && !self.has_tried_cupy.swap(true, Relaxed) {
            cupy::follow();
        } else if is_by(&XLA) && new.kind != AllocationKind::Pinned {
            self.cannot_see_into("XLA, which JAX uses,");
        }
        if is_by([PYTORCH, CUPY, XLA].as_flattened()) {
            self.allocations.note_framework(new.address);
        }
    }

    /// How many launches the tools that follow contents have not seen the writes of.
    fn unchecked(&self) -> u64 {
        let tools = self.tools.iter().filter(|tool| tool.requests.tracking.is_some_and(|it| it.has_contents));
        tools.fold(0, |sum, tool| sum.wrapping_add(tool.summary.not_instrumented()))
    }

    /// A launch has run unchanged, and may have written to all that it points to.
    fn after_unchecked(&self, ProgramCall { call, .. }: ProgramCall, stream: Stream) {
        let Ok(params) = call.launch_params(self.process.driver, generation::current()) else {
            return self.allocations.tell_all_written(Some(stream));
        };
        for pointer in FxHashSet::from_iter(pointers(&params.arguments)) {
            let tensor = self.table.lock().around(pointer).next().map(|it| it.live.range());
            let range = tensor.or_else(|| Some(self.allocations.holding(pointer)?.range()));
            range.into_iter().for_each(|range| self.allocations.tell_written(range, Some(stream)));
        }
    }
}

impl Extension for Tensors {
    fn before_call(&self, call: ProgramCall) {
        if matches!(call.request, Request::BeginCapture(_)) && !self.process.captures.any() {
            self.captures.fetch_add(1, Relaxed);
        }
        if self.allocations.follows_contents() {
            UNCHECKED.set(self.unchecked());
            // A dormant process has not seen what was written meanwhile.
            let woke = self.switch.woke();
            if std::mem::replace(&mut *self.woke.lock(), woke) != woke {
                self.allocations.tell_all_written(None);
                self.allocations.await_writes();
            }
        }
    }

    fn after_call(&self, call: ProgramCall, effect: Option<&Effect>) {
        let Some(effect) = effect else { return };
        let was_unchecked = || self.allocations.follows_contents() && UNCHECKED.get() != self.unchecked();
        match (call.request, effect) {
            (_, Effect::Allocated(new)) => self.after_allocation(new),
            (Request::Launch { stream, .. } | Request::Replay { stream, .. }, _)
                if self.process.is_captured(stream) =>
            {
                self.captured.note(self.process, call, |arguments| {
                    let found = self.find(arguments, Some(self.capture()));
                    found.iter().for_each(|entry| self.table.lock().note_captured(entry));
                    found.into_iter().map(|entry| (entry.clone(), entry.now())).collect()
                });
            }
            (Request::Launch { stream, .. }, _) if was_unchecked() => self.after_unchecked(call, stream),
            (Request::Replay { stream, .. }, _) if was_unchecked() => {
                self.allocations.tell_all_written(Some(stream))
            }
            _ => {}
        }
    }

    fn context_opened(&self, _: &ContextState, _: &Resources) {
        if self.is_guest {
            self.allocations.tell_all_written(None);
        }
    }

    fn follows_launches(&self) -> bool {
        true
    }

    fn version(&self) -> Option<u64> {
        Some(self.table.lock().version)
    }

    fn before_offer(&self, Offering { launch, node }: Offering) {
        if !wants_tensors(launch.tool) {
            return;
        }
        let tensors = match node {
            Some(node) => {
                let at_capture = self.captured.get(node).unwrap_or_default();
                Vec::from_iter(at_capture.iter().filter_map(|(entry, then)| self.in_replay(entry, then)))
            }
            None => self.find(&launch.kept_arguments(), None).iter().map(|entry| entry.now()).collect(),
        };
        launch.info.tensors = tensors.into();
    }

    fn exiting(&self) {
        allocators::listen(None);
        *self.table.lock() = Table::default();
    }
}
