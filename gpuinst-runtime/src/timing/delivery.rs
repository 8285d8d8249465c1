//! Applies the user's filters to activity records, and hands them to the tool and its results.

use std::sync::Arc;

use gpuinst_api::internal::KernelName;
use gpuinst_api::{Launch, Output};
use gpuinst_cuda::{ActivityRecord, Driver, KernelCode, Node, Shape, Work};
use gpuinst_results::{Caller, Counts, Kernel, LaunchRecord, Table, Transfer, record};
use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::{self, Noted, NotedNode, Switched};
use super::counting::{Tickets, Uncounted};
use crate::launch::Switch;
use crate::reason::{Filter, Reason};
use crate::settings::Settings;
use crate::tool::ToolInstance;

/// A record does not say which module its kernel is from, so kernels count as one if it tells the same of them.
struct KnownKernel {
    name: Arc<KernelName>,
    stored: Kernel,
    is_selected: bool,
    /// Those that `--every` has looked at.
    launches: u64,
}

/// A call, and the caller of one of its records.
type Called<'a> = (&'a Noted, Option<Arc<Caller>>);

pub struct Delivery {
    settings: &'static Settings,
    tool: &'static ToolInstance,
    switch: &'static Switch,
    driver: &'static dyn Driver,
    /// The ordinals of those that have been stored.
    devices: FxHashSet<u32>,
    kernels: FxHashMap<KernelCode, KnownKernel>,
    /// The correlation id of the last call whose pause has been stored.
    paused: Option<u32>,
    out: Output,
}

impl Delivery {
    pub fn new(
        settings: &'static Settings,
        tool: &'static ToolInstance,
        switch: &'static Switch,
        driver: &'static dyn Driver,
    ) -> Self {
        let (devices, kernels, paused, out) = Default::default();
        Self { settings, tool, switch, driver, devices, kernels, paused, out }
    }

    pub fn deliver(&mut self, record: &ActivityRecord, call: &Noted, node: &NotedNode) {
        if self.devices.insert(record.device) {
            let all = self.driver.devices().into_iter().flatten();
            all.filter(|it| it.ordinal == record.device).for_each(|device| self.tool.sink.device(&device));
        }
        let caller = calls::of_node(call.site.caller(), node.site.caller());
        match record.work {
            Work::Kernel { ref code, shape } => {
                self.launch(record, (code, shape), (call, caller), node.source)
            }
            Work::Transfer { kind, bytes } => self.transfer(record, (kind, bytes), (call, caller)),
        }
    }

    fn transfer(&self, record: &ActivityRecord, (kind, bytes): (&'static str, u64), (call, caller): Called) {
        let Self { settings, tool, .. } = self;
        // A user who names kernels or launches wants nothing else.
        let takes_all = settings.kernel.is_none() && settings.selects_launches(0..u64::MAX) == Some(true);
        if !takes_all || call.switched == Switched::Off || !settings.selects_range(|| caller.clone()) {
            return;
        }
        let Some(time) = record.time else {
            return tool.warn("CUPTI has no time for a copy or a memset", None);
        };
        let (device, graph) = (record.device, record.node.is_some());
        let transfer = record!(Transfer { kind: kind.into(), bytes, device, graph, time });
        tool.sink.transfer(&transfer, caller.as_deref().unwrap_or(Caller::UNKNOWN));
    }

    fn launch(
        &mut self,
        record: &ActivityRecord,
        (code, shape): (&KernelCode, Shape),
        (call, caller): Called,
        node: Option<Node>,
    ) {
        let Self { settings, tool, switch, kernels, paused, out, .. } = self;
        let (summary, id) = (&tool.summary, kernels.len() as u32);
        let kernel = kernels.entry(code.clone()).or_insert_with(|| KnownKernel::new(id, code, settings));
        let number = call.number.or_else(|| summary.see(None, 1)).unwrap_or_default();
        if let Some(filter) = kernel.filter(number, (call, caller.clone()), settings, switch) {
            return summary.filtered(filter, 1);
        }
        summary.instrumented(1);
        let mut launch =
            Launch::new(number, kernel.name.clone(), shape, record.context.into(), record.node.is_some());
        launch.caller = caller;
        out.clear();
        let hooked = record.time.ok_or(Reason::NoTime).and_then(|time| {
            tool.hook("after_timed_launch", |tool| tool.after_timed_launch(&launch, time, out))
                .ok_or(Reason::ToolOff)
        });
        if let Err(reason) = hooked {
            summary.lost.add(reason, Some(launch.name()));
            return;
        }
        let counted = call.tickets.as_ref().map(|tickets| counts(call, tickets, node));
        let counts = counted.as_ref().map(|it| it.as_ref().map_or(Counts::Missing, |it| it.0));
        let tables = match &counted {
            Some(Ok((_, tables))) if out.tables.is_empty() => tables,
            Some(Ok((_, tables))) => {
                out.tables.splice(..0, tables.iter().cloned());
                &out.tables[..]
            }
            Some(Err((reason, is_of_kernel))) => {
                summary.partial.add(
                    format_args!("it has a time and no counts: {reason}"),
                    is_of_kernel.then(|| launch.name()),
                );
                &out.tables
            }
            None => &out.tables,
        };
        let pause = call.pass.as_ref().and_then(|pass| pass.get()).map(|outcome| outcome.pause);
        let pause = pause.filter(|_| paused.replace(record.correlation) != Some(record.correlation));
        let Shape { grid, block, shared_bytes } = shape;
        let (device, graph, time) = (record.device, launch.is_graph_node, record.time);
        let stored = record!(LaunchRecord {
            number,
            kernel: kernel.stored.id,
            device,
            grid,
            block,
            shared_bytes,
            graph,
            time,
            counts,
            pause
        });
        tool.sink.launch(&gpuinst_results::Launch::new(stored, &kernel.stored, launch.caller(), tables));
        summary.delivered();
    }

    /// For a launch that will never have a record, so that not even its kernel is known.
    pub fn lose(&self, call: &Noted) {
        let summary = &self.tool.summary;
        if call.switched == Switched::Off {
            return summary.filtered(Filter::Profiler, 1);
        }
        summary.instrumented(1);
        summary.lost.add(Reason::NoTime, None);
    }
}

/// Why a launch has no counts, and whether that is because of its kernel.
type Lack = (Reason, bool);

fn counts(call: &Noted, tickets: &Tickets, node: Option<Node>) -> Result<(Counts, Arc<[Table]>), Lack> {
    let outcome = call.pass.as_ref().and_then(|pass| pass.get());
    let (ticket, node) = match outcome.and_then(|it| it.tickets.as_ref()).unwrap_or(tickets) {
        Tickets::One(ticket) => (Some(ticket), None),
        Tickets::Replay(all) => (node.and_then(|node| all.get(&node)), node),
    };
    let variant = ticket.cloned().unwrap_or_else(|| Err(Reason::of("its graph node is not known")));
    let variant = variant.map_err(|reason| (reason, false))?;
    if let Some(Ok(own)) = outcome.and_then(|it| it.counts.get(&node)) {
        return Ok((Counts::Own, own.tables.clone()));
    }
    let carried = variant.map_or_else(|| Err(Reason::of(Uncounted::TooMany)), |it| it.lock().carried());
    carried.map(|tables| (Counts::Carried, tables)).map_err(|reason| (reason, true))
}

impl KnownKernel {
    fn new(id: u32, code: &KernelCode, settings: &Settings) -> Self {
        let (mangled, registers, static_shared_bytes) =
            (&*code.mangled, Some(code.registers), Some(code.static_shared_bytes));
        let name = KernelName { mangled: mangled.into(), demangled: Default::default(), object: None };
        let stored = record!(Kernel {
            id,
            name: name.demangled().into(),
            mangled: mangled.into(),
            registers,
            static_shared_bytes
        });
        let is_selected = settings.selects_kernel(mangled, || name.demangled());
        Self { name: name.into(), stored, is_selected, launches: 0 }
    }

    /// The filter that leaves a launch of it out, if one does.
    fn filter(
        &mut self,
        number: u64,
        (call, caller): Called,
        settings: &Settings,
        switch: &Switch,
    ) -> Option<Filter> {
        if !self.is_selected {
            return Some(Filter::Kernel);
        } else if !settings.selects_launch(number) {
            return Some(Filter::Number);
        } else if !settings.selects_range(|| caller) {
            return Some(Filter::Range);
        } else if call.switched == Switched::Off {
            return Some(Filter::Profiler);
        }
        self.launches += 1;
        if !(self.launches - 1).is_multiple_of(settings.every) {
            return Some(Filter::Every);
        }
        (call.switched == Switched::Limited && !switch.take()).then_some(Filter::Profiler)
    }
}
