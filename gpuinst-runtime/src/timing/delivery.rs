//! Applies the user's filters to activity records, and hands them to the tool and its results.

use std::sync::Arc;

use gpuinst_api::internal::KernelName;
use gpuinst_api::{Launch, Output};
use gpuinst_cuda::{ActivityRecord, Shape, Work};
use gpuinst_results::{Caller, Kernel, LaunchRecord, Transfer, record};
use rustc_hash::FxHashMap;

use super::calls::{Noted, Switched};
use crate::launch::Switch;
use crate::reason::{Filter, Reason};
use crate::settings::Settings;
use crate::tool::ToolInstance;

/// A record does not say which module its kernel is from, so all kernels of one name count as one.
struct KnownKernel {
    name: Arc<KernelName>,
    stored: Kernel,
    is_selected: bool,
    /// Those that `--every` has looked at.
    launches: u64,
}

pub struct Delivery {
    settings: &'static Settings,
    tool: &'static ToolInstance,
    switch: &'static Switch,
    kernels: FxHashMap<Arc<str>, KnownKernel>,
    out: Output,
}

impl Delivery {
    pub fn new(settings: &'static Settings, tool: &'static ToolInstance, switch: &'static Switch) -> Self {
        Self { settings, tool, switch, kernels: FxHashMap::default(), out: Output::default() }
    }

    pub fn deliver(&mut self, record: &ActivityRecord, call: Noted) {
        match record.work {
            Work::Kernel { ref mangled, shape } => self.launch(record, (mangled, shape), call),
            Work::Transfer { kind, bytes } => self.transfer(record, (kind, bytes), call),
        }
    }

    fn transfer(&self, record: &ActivityRecord, (kind, bytes): (&'static str, u64), call: Noted) {
        let Self { settings, tool, .. } = self;
        // A user who names kernels or launches wants nothing else.
        let takes_all = settings.kernel.is_none() && settings.selects_launches(0..u64::MAX) == Some(true);
        if !takes_all || call.switched == Switched::Off || !settings.selects_range(|| call.caller.clone()) {
            return;
        }
        let Some(time) = record.time else {
            return tool.warn("CUPTI has no time for a copy or a memset", None);
        };
        let (device, graph) = (record.device, record.node.is_some());
        let transfer = record!(Transfer { kind: kind.into(), bytes, device, graph, time });
        tool.sink.transfer(&transfer, call.caller.as_deref().unwrap_or(Caller::UNKNOWN));
    }

    fn launch(&mut self, record: &ActivityRecord, (mangled, shape): (&Arc<str>, Shape), call: Noted) {
        let Self { settings, tool, switch, kernels, out } = self;
        let (summary, id) = (&tool.summary, kernels.len() as u32);
        let kernel =
            kernels.entry(mangled.clone()).or_insert_with(|| KnownKernel::new(id, mangled, settings));
        let number = call.number.or_else(|| summary.see(None, 1)).unwrap_or_default();
        if let Some(filter) = kernel.filter(number, &call, settings, switch) {
            return summary.filtered(filter, 1);
        }
        summary.instrumented(1);
        let launch = Launch {
            number,
            kernel: kernel.name.clone(),
            shape,
            context_id: record.context.into(),
            is_graph_node: record.node.is_some(),
            is_conditional: false,
            caller: call.caller,
            choices: Default::default(),
            dump: None,
        };
        out.clear();
        let hooked = record.time.ok_or(Reason::NoTime).and_then(|time| {
            tool.hook("after_timed_launch", |tool| tool.after_timed_launch(&launch, time, out))
                .ok_or(Reason::ToolOff)
        });
        if let Err(reason) = hooked {
            summary.lost.add(reason, Some(launch.name()));
            return;
        }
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
            time
        });
        tool.sink.launch(&gpuinst_results::Launch::new(stored, &kernel.stored, launch.caller(), &out.tables));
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

impl KnownKernel {
    fn new(id: u32, mangled: &str, settings: &Settings) -> Self {
        let name = KernelName { mangled: mangled.into(), demangled: Default::default(), object: None };
        let stored = record!(Kernel { id, name: name.demangled().into(), mangled: mangled.into() });
        let is_selected = settings.selects_kernel(mangled, || name.demangled());
        Self { name: name.into(), stored, is_selected, launches: 0 }
    }

    /// The filter that leaves a launch of it out, if one does.
    fn filter(&mut self, number: u64, call: &Noted, settings: &Settings, switch: &Switch) -> Option<Filter> {
        if !self.is_selected {
            return Some(Filter::Kernel);
        } else if !settings.selects_launch(number) {
            return Some(Filter::Number);
        } else if !settings.selects_range(|| call.caller.clone()) {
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
