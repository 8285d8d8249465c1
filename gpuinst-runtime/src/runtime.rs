//! Puts the parts of a process's one runtime together, and ends them in order.

use std::path::{Path, PathBuf};

use anyhow::Result;
use gpuinst_api::internal::GuardedTool;
use gpuinst_cuda::{CallTable, Driver, Sampler, Topic};
use gpuinst_results::Account;

use crate::backend::sample::Sample;
use crate::channel::Channels;
use crate::context::Process;
use crate::contexts::Contexts;
use crate::dispatch::Dispatcher;
use crate::ext::isolation::undo::Undo;
use crate::ext::list;
use crate::graph::Graphs;
use crate::interface::{Backend, Backends, Extension, Extensions};
use crate::launch::{Launcher, Preparer, Selector, Switch};
use crate::leak::leak;
use crate::lifecycle::Lifecycle;
use crate::modules::Modules;
use crate::output::{Console, Sink, make_later_tools_folder};
use crate::readback::{Readback, Served, Worker};
use crate::settings::Settings;
use crate::tool::{ToolInstance, ToolSet};

/// Where a trace or a tool's own files go if the user names no folder.
const DEFAULT_FOLDER: &str = "gpuinst-out";

/// The parts that an engine's back end is made from.
#[derive(Clone, Copy)]
pub struct Base {
    pub settings: &'static Settings,
    pub tools: &'static ToolSet,
    pub contexts: &'static Contexts,
    pub modules: &'static Modules,
    pub switch: &'static Switch,
    /// For a block, the runtime that has followed the program until now.
    pub standing: Option<&'static Runtime>,
}

impl Base {
    /// `status` is the folder in which `gpuinst run` looks for this process.
    pub fn new(
        (driver, console): (&'static dyn Driver, &'static dyn Console),
        settings: Settings,
        tools: Vec<GuardedTool>,
        engine: &str,
        status: Option<&Path>,
    ) -> Result<Self> {
        let instance = |(index, tool): (usize, GuardedTool)| {
            let out = settings.out.as_deref().or(tool.requests.have_files().then(|| DEFAULT_FOLDER.as_ref()));
            let folder = |first| {
                index.checked_sub(1).map_or(PathBuf::from(first), |it| make_later_tools_folder(first, it))
            };
            let status = status.map(folder);
            let sink = Sink::new(console, &tool, engine, &settings, out, status)?;
            Ok(ToolInstance::new(index, tool, sink))
        };
        let tools = leak(ToolSet(tools.into_iter().enumerate().map(instance).collect::<Result<_>>()?));
        let contexts = leak(Contexts::new(leak(Process::new(driver))));
        let modules = leak(Modules::new(driver, tools));
        Ok(Self {
            switch: leak(Switch::new(&settings)),
            settings: leak(settings),
            tools,
            contexts,
            modules,
            standing: None,
        })
    }
}

/// What the runtime needs to know of the process around it.
pub struct Environment {
    /// For each tool that samples.
    pub sampler: Box<dyn Fn() -> Result<Box<dyn Sampler>>>,
    /// Called when a context has opened, and again after its first instrumented launch.
    pub on_context: fn(),
    /// Whether it is likely to end without running its exit handlers, as a forked worker does.
    pub may_vanish: bool,
}

pub struct Runtime {
    /// What an engine passes the program's calls to.
    pub dispatcher: Dispatcher,
    pub undo: Option<&'static Undo>,
    pub lifecycle: &'static Lifecycle,
    pub served: &'static Served,
}

impl Runtime {
    pub fn new(base: Base, engine: &'static dyn Backend, environment: Environment) -> Result<&'static Self> {
        let Base { settings, tools, contexts, modules, switch, standing } = base;
        let Environment { sampler, on_context, may_vanish } = environment;
        let sample =
            |period| anyhow::Ok(leak(Sample::new(engine, contexts, sampler()?, period)) as &dyn Backend);
        let own =
            tools.iter().map(|tool| tool.requests.sampling.map(sample).transpose()).collect::<Result<_>>()?;
        let (backends, extensions) = (leak(Backends::new(engine, own)), leak(Extensions::default()));
        let channels =
            &*Vec::from_iter(tools.iter().map(|tool| Channels::new(tool, &contexts.process.progress))).leak();
        let readback = leak(Readback { contexts, tools, channels, extensions, on_context });
        let primaries = standing.map_or_else(|| leak(Default::default()), |it| it.lifecycle.primaries);
        let (is_guest, met) = (standing.is_some(), Default::default());
        let lifecycle = leak(Lifecycle {
            contexts,
            tools,
            backends,
            extensions,
            modules,
            readback,
            primaries,
            is_guest,
            met,
        });
        let preparer = leak(Preparer { settings, backends, extensions, tools: tools.len() });
        let selector = leak(Selector { settings, tools, channels: &channels[0], switch, preparer });
        let launcher = leak(Launcher { lifecycle, selector, preparer, backends, extensions, readback });
        let (all, undo) = list::start(launcher, standing.and_then(|it| it.undo))?;
        extensions.set(all);
        tools.report_status();
        let served = standing.map_or_else(|| Worker::start(readback, backends), |it| Ok(it.served))?;
        channels.iter().try_for_each(Channels::start)?;
        let graphs = Graphs::new(launcher, standing.map(|it| &it.dispatcher.graphs));
        let dispatcher = Dispatcher { launcher, graphs, may_vanish };
        Ok(leak(Self { dispatcher, undo, lifecycle, served }))
    }

    pub fn topics(&self) -> Vec<Topic> {
        let mut topics = Vec::from_iter(self.lifecycle.extensions.iter().flat_map(Extension::topics));
        if self.has_channels() || self.dispatcher.may_vanish {
            topics.push(Topic::Synchronization);
        }
        topics
    }

    /// The driver functions that the tools watch.
    pub fn watched(&self) -> Vec<String> {
        self.lifecycle.tools.iter().flat_map(|tool| tool.requests.watched.clone()).collect()
    }

    /// The calls that have to be intercepted. `names` has the name of each driver function, by the engine's ids.
    pub fn call_table(&self, names: Vec<Option<String>>) -> Result<&'static CallTable> {
        Ok(leak(CallTable::new(names, &self.topics(), &self.watched())?))
    }

    /// Interception has begun.
    pub fn started(&self) {
        self.lifecycle.extensions.iter().for_each(Extension::started);
    }

    fn has_channels(&self) -> bool {
        self.lifecycle.readback.channels.iter().any(|channels| !channels.is_empty())
    }

    /// A signal is about to end the process.
    pub fn before_signal(&self) {
        self.lifecycle.readback.channels.iter().for_each(Channels::before_signal);
        self.lifecycle.extensions.iter().for_each(Extension::interrupted);
    }

    /// Collects the last results while the driver still works. Later launches run unchanged.
    pub fn close_contexts(&self) {
        self.lifecycle.tools.contain(|| self.lifecycle.close_all());
    }

    /// Nothing more will happen: the process is ending, or the engine could not start.
    pub fn stop(&self) {
        self.lifecycle.contexts.set_exiting();
        self.lifecycle.contexts.process.progress.stop();
    }

    /// The last thing that happens in a process. Gives the launch summary of each tool.
    pub fn finish(&self) -> Vec<Account> {
        let &Lifecycle { tools, extensions, .. } = self.lifecycle;
        self.close_contexts();
        tools.contain(|| extensions.iter().for_each(Extension::exiting));
        self.stop();
        self.end_tools()
    }

    /// Calls their last hooks, and gives the launch summary of each.
    pub fn end_tools(&self) -> Vec<Account> {
        let (&Lifecycle { tools, extensions, .. }, mut accounts) = (self.lifecycle, Vec::new());
        for tool in tools.iter() {
            tool.contain(|| {
                if tools.len() > 1 {
                    tool.sink.notice(&format!("{}:", tool.name));
                }
                extensions.iter().for_each(|extension| extension.before_term(tool));
                tool.terminate();
                extensions.iter().for_each(|extension| extension.after_term(tool));
                accounts.push(tool.finish());
            });
        }
        accounts
    }
}
