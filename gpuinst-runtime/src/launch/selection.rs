//! Numbers each launch, and asks the user's filters whether it is wanted.

use std::cell::Cell;
use std::hash::BuildHasher;

use gpuinst_cuda::{Context, Function, Shape, ranges};
use rustc_hash::FxBuildHasher;

use super::prepare::Preparer;
use super::switch::Switch;
use crate::caller::CallSite;
use crate::channel::Channels;
use crate::contexts::OpenContext;
use crate::generation;
use crate::kernel::{Launch, Numbering};
use crate::reason::{Filter, Reason};
use crate::settings::Settings;
use crate::tool::ToolSet;

/// The places in a thread's table of unselected kernels.
const PLACES: usize = 256;

thread_local! {
    /// The kernels that this thread has found unselected, so that their next launches take no lock. Leaked, so that it
    /// has no destructor: programs launch kernels from their own destructors.
    static UNSELECTED: Cell<Option<&'static [Cell<Option<Unselected>>]>> = const { Cell::new(None) };
}

fn place_of(handle: Function) -> usize {
    FxBuildHasher.hash_one(handle) as usize % PLACES
}

#[derive(Clone, Copy)]
struct Unselected {
    context: Context,
    handle: Function,
    generation: u64,
    function: Function,
}

/// The `CUfunction` behind `handle`, if this thread knows that it is not selected.
pub fn unselected(context: Context, handle: Function) -> Option<Function> {
    let known = UNSELECTED.get()?[place_of(handle)].get()?;
    let is_it = (known.context, known.handle, known.generation) == (context, handle, generation::current());
    is_it.then_some(known.function)
}

fn note_unselected(kernel: Unselected) {
    let table = UNSELECTED.get().unwrap_or_else(|| vec![Cell::new(None); PLACES].leak());
    UNSELECTED.set(Some(table));
    table[place_of(kernel.handle)].set(Some(kernel));
}

/// The enabled kernel nodes of a graph, and how many of them have a kernel that the user's patterns select.
#[derive(Clone, Copy, Default)]
pub struct NodeCounts {
    pub all: u64,
    pub named: u64,
}

pub struct Selector {
    pub settings: &'static Settings,
    pub tools: &'static ToolSet,
    /// Those of the first tool.
    pub channels: &'static Channels,
    pub switch: &'static Switch,
    pub preparer: &'static Preparer,
}

impl Selector {
    /// Notes a launch of which nothing but `reason` is known.
    pub fn miss(&self, reason: Reason) {
        if !self.switch.is_asleep() {
            self.tools.miss_launch(&reason);
        }
    }

    /// Numbers a launch, and returns it for the first tool if the user wants it instrumented. Otherwise it gives
    /// the filter, if one is the cause.
    pub fn select(
        &self,
        context: &OpenContext,
        (handle, shape): (Function, Shape),
        site: &CallSite,
        is_graph_node: bool,
    ) -> Result<Launch, Option<Filter>> {
        let &Self { settings, tools, channels, switch, preparer } = self;
        if switch.is_asleep() {
            return Err(None);
        }
        let generation = generation::current();
        let kernel =
            context.resources().and_then(|_| preparer.kernel(context, handle).map_err(Reason::UnknownKernel));
        let (kernel, number) = (kernel.map_err(|reason| self.miss(reason)).or(Err(None))?, tools.see());
        let filter = if !kernel.is_selected {
            let (context, function) = (context.handle, kernel.target.function);
            note_unselected(Unselected { context, handle, generation, function });
            Filter::Kernel
        } else if !settings.selects_launch(number) {
            Filter::Number
        } else if !settings.selects_range(ranges::open) {
            Filter::Range
        } else if !switch.is_on() {
            Filter::Profiler
        } else if settings.every > 1 && !kernel.count_launch().is_multiple_of(settings.every) {
            Filter::Every
        } else if is_graph_node && tools.len() > 1 && switch.awaits_other_launch() {
            Filter::Node
        } else if !switch.take() {
            Filter::Profiler
        } else {
            tools.withdraw_all_clear();
            let mut info =
                gpuinst_api::Launch::new(number, kernel.name.clone(), shape, context.id, is_graph_node);
            info.caller = site.caller(settings.frames);
            return Ok(Launch::new(info, channels, kernel));
        };
        tools.filtered(filter, 1);
        Err(Some(filter))
    }

    /// Whether the filters take every launch of a kernel that is named, for as long as the switch is on.
    pub fn selects_by_name_alone(&self) -> bool {
        let settings = self.settings;
        settings.range.is_none()
            && settings.every == 1
            && settings.selects_launches(0..u64::MAX) == Some(true)
    }

    /// Does what `select` and the tool would for each node of a replay, if that selects just so many `expected` ones:
    /// none, or all that are named. Otherwise it does nothing.
    pub fn select_nodes(&self, NodeCounts { all, named }: NodeCounts, expected: u64) -> Option<Numbering> {
        let &Self { settings, tools, switch, .. } = self;
        loop {
            let first = tools.next_launch();
            let filter = if named == 0 {
                Some(Filter::Kernel)
            } else if !settings.selects_launches(first..first + all)? {
                Some(Filter::Number)
            } else if !settings.selects_range(ranges::open) {
                Some(Filter::Range)
            } else if !switch.is_on() {
                Some(Filter::Profiler)
            } else if settings.every > 1 || switch.is_counting_down() || !tools[0].keeps_choices() {
                return None;
            } else {
                None
            };
            (expected == filter.map_or(named, |_| 0)).then_some(())?;
            // Another thread may have taken these numbers.
            if tools.see_from(Some(first), all).is_none() {
                continue;
            }
            tools.filtered(Filter::Kernel, all - named);
            filter.map_or_else(|| tools.withdraw_all_clear(), |filter| tools.filtered(filter, named));
            let caller = filter.is_none().then(|| CallSite::default().caller(settings.frames)).flatten();
            return Some(Numbering { first, caller, ids: None });
        }
    }
}
