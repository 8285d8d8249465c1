//! The tools that the variables name for one process. The driver loads the first one's library, and that has the
//! runtime for all of them.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use gpuinst_api::Init;
use gpuinst_api::internal::{GuardedTool, ToolSettings};
use gpuinst_nvbit_sys::BUILT;
use gpuinst_runtime::choice::{self, Chosen};
use gpuinst_runtime::settings::{MORE_TOOLS_VARIABLE, SET_PREFIX, Settings, Variables};

use crate::library::borrowed::Slice;
use crate::library::handle::ToolLibrary;
use crate::library::protocol::BUILD_ID;
use crate::library::protocol::Request;
use crate::library::registry::{self, Definition};
use crate::remote::proxy::Proxy;

pub struct RequestedTools {
    pub settings: Settings,
    tools: Vec<RequestedTool>,
}

struct RequestedTool {
    name: &'static str,
    options: Vec<String>,
    probes: Vec<&'static [u8]>,
    place: Place,
}

enum Place {
    Here(Definition),
    Elsewhere(ToolLibrary),
}

impl RequestedTool {
    fn of(tool: Definition) -> Self {
        let options = (tool.make)().options().iter().map(|option| option.name.into()).collect();
        Self { name: tool.name, options, probes: tool.probes(), place: Place::Here(tool) }
    }

    fn open(library: ToolLibrary) -> Result<Self> {
        let (identity, probes): (usize, Vec<Slice>) = library.ask(Request::Locate)?;
        if identity == registry::identity() {
            return registry::find(&library.names).map(Self::of);
        }
        let (description, probes) = (library.describe()?, probes.into_iter().map(Slice::get).collect());
        let options = description.options.into_iter().map(|option| option.name).collect();
        Ok(Self { name: description.name.leak(), options, probes, place: Place::Elsewhere(library) })
    }
}

impl RequestedTools {
    pub fn new(first: Definition, variables: &Variables) -> Result<Self> {
        Self::after(RequestedTool::of(first), variables)
    }

    /// The same where this library has the runtime, whichever has the first tool.
    pub fn starting_with(first: &Path, variables: &Variables) -> Result<Self> {
        Self::after(RequestedTool::open(ToolLibrary::open(first)?)?, variables)
    }

    fn after(first: RequestedTool, variables: &Variables) -> Result<Self> {
        let (settings, mut tools) =
            (Settings { build: BUILD_ID, ..Settings::parse(variables)? }, vec![first]);
        let Some(paths) = variables.get(MORE_TOOLS_VARIABLE).filter(|paths| !paths.is_empty()) else {
            return Ok(Self { settings, tools });
        };
        ensure!(!settings.verify, "only one tool at a time can be verified");
        for path in std::env::split_paths(paths) {
            let tool = RequestedTool::open(ToolLibrary::open(&path)?)?;
            ensure!(tools.iter().all(|other| other.name != tool.name), "{} is named twice", tool.name);
            tools.push(tool);
        }
        let mut options = Vec::from_iter(tools.iter().flat_map(|tool| tool.options.clone()));
        if let Some(unknown) = settings.tool_options.keys().find(|name| !options.contains(name)) {
            options.sort();
            options.dedup();
            let known = if options.is_empty() { "none".into() } else { options.join(", ") };
            bail!("none of the tools has an option {unknown}; they have: {known}");
        }
        Ok(Self { settings, tools })
    }

    /// Of several tools, each gets those of the user's options that it declares.
    fn settings_of(&self, tool: &RequestedTool) -> ToolSettings {
        self.settings
            .for_tool(|name| self.tools.len() == 1 || tool.options.iter().any(|option| option == name))
    }

    /// Fails if a tool would reject its options, or the engine could not start.
    pub fn check(&self) -> Result<()> {
        if let Chosen::Nvbit(_) =
            choice::choose((self.settings.engine, self.settings.self_test), BUILT.as_ref(), || None, || true)?
        {
            gpuinst_runtime::nvbit_programs()?;
        }
        self.tools.iter().try_for_each(|tool| {
            let settings = self.settings_of(tool);
            let variable = |(name, value): (String, String)| {
                (format!("{SET_PREFIX}{}", name.to_ascii_uppercase()), value)
            };
            match &tool.place {
                Place::Here(it) => Init::new((it.make)().options(), &settings).map(drop).context(it.name),
                Place::Elsewhere(library) => {
                    library.check(settings.options.into_iter().map(variable).collect())
                }
            }
        })
    }

    /// The device code of all their probes, for NVBit.
    pub fn probes(&self) -> Vec<&'static [u8]> {
        self.tools.iter().flat_map(|tool| tool.probes.clone()).collect()
    }

    /// Makes each tool and calls its `at_init`.
    pub fn start(&self) -> Result<Vec<GuardedTool>> {
        let start = |tool: &RequestedTool| match &tool.place {
            Place::Here(definition) => GuardedTool::start(tool.name, definition.make, self.settings_of(tool)),
            Place::Elsewhere(library) => {
                let proxy = Proxy::new(library.clone(), self.settings_of(tool));
                GuardedTool::start(tool.name, || Box::new(proxy), self.settings.for_tool(|_| false))
            }
        };
        self.tools.iter().map(start).collect()
    }
}
