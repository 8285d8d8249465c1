//! What the code that `#[tool]` generates calls. Not for use by hand.

use std::ffi::c_int;
use std::sync::Once;

use anyhow::{Context, Result};
use gpuinst_nvbit_sys::BUILT;
use gpuinst_sass::{Changes, Cubin, Tally};
use once_cell::sync::OnceCell;

use crate::api::function::Code;
use crate::api::plan;
use crate::cuda::hooks::Hooks;
use crate::cuda::library::LibCuda;
use crate::cuda::nvml;
use crate::engine::Engine;
use crate::engine::choice::{self, Chosen};
use crate::engine::image::Image;
use crate::engine::native::cupti::Cupti;
use crate::engine::native::{self, Native};
pub use crate::engine::nvbit::start::register;
use crate::engine::nvbit::{self, Nvbit};
pub use crate::launcher::library::Query;
use crate::launcher::{Description, OptionDescription, Request, Rewrite, STATUS_VARIABLE, Status};
use crate::runtime::sink::{Console, Sink};
use crate::runtime::{self, Host, Runtime, reentry};
use crate::settings::{self, Settings};
use crate::{Init, Tool, os, signals};

/// Where a trace goes if the user names no folder.
const TRACE_FOLDER: &str = "gpuinst-out";

/// A tool's type, with its name and summary.
#[derive(Clone, Copy)]
pub struct Definition {
    name: &'static str,
    summary: &'static str,
    make: fn() -> Box<dyn Tool>,
}

impl Definition {
    /// The definition of the tool `T`.
    pub const fn of<T: Tool + Default>(name: &'static str, summary: &'static str) -> Self {
        Self { name, summary, make: || Box::new(T::default()) }
    }
}

/// The runtime, and the process that it belongs to: a forked child has no worker and no driver.
static RUNNING: OnceCell<(&'static Runtime, u32)> = OnceCell::new();

/// Called by the driver when the program starts it.
pub fn initialize(tool: Definition) -> c_int {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        runtime::quiet_panics();
        let status = std::env::var_os(STATUS_VARIABLE).map(std::path::PathBuf::from);
        let started = runtime::catch(|| start(tool, status.clone()).map_err(|error| format!("{error:#}")));
        if let Err(problem) = started.flatten() {
            os::Streams.err(format!("gpuinst: {problem}; the program runs unchanged\n").as_bytes());
            status.iter().for_each(|folder| Status::Closed.leave(folder));
        }
    });
    1
}

fn start(tool: Definition, status: Option<std::path::PathBuf>) -> Result<()> {
    let _inside = reentry::enter();
    let mut settings = Settings::parse(&settings::environment())?;
    let driver = leak(LibCuda::load()?);
    let engine = choice::choose(settings.engine, BUILT.as_ref(), nvml::architectures)?;
    let strategy = settings.strategy;
    let run_on = |engine: &'static dyn Engine| {
        let host = Host::start(tool.name, tool.make, &settings)?;
        settings.out = settings.out.or(host.trace.map(|_| TRACE_FOLDER.into()));
        let sink = Sink::new(&os::Streams, [tool.name, engine.name()], host.nvbit_lines, &settings, status)?;
        // Handlers run in reverse, so this one comes before those that tear down what is open by then.
        Runtime::new(driver, engine, settings, host, sink, || os::at_exit(wind_down))
    };
    let runtime = match engine {
        Chosen::Native => {
            let (cupti, native) = (Cupti::find()?, leak(Native::new(driver, strategy)));
            let runtime = run_on(native)?;
            cupti.intercept(runtime, native, driver).inspect_err(|_| runtime.stop())?;
            runtime
        }
        Chosen::Nvbit(built) => {
            let library = leak(nvbit::start::load(built)?);
            let engine = leak(Nvbit::new(library, driver, built.architectures));
            let runtime = run_on(engine)?;
            let hooks =
                Hooks::new(runtime, driver, library.driver_functions()).inspect_err(|_| runtime.stop())?;
            nvbit::callbacks::subscribe(runtime, engine, hooks);
            runtime
        }
    };
    RUNNING.get_or_init(|| (runtime, std::process::id()));
    os::at_exit(finish);
    if runtime.has_channels() {
        signals::precede_ending(|| running().into_iter().for_each(Runtime::before_signal));
    }
    Ok(())
}

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

fn running() -> Option<&'static Runtime> {
    RUNNING.get().filter(|(_, process)| *process == std::process::id()).map(|running| running.0)
}

fn at_exit(work: impl FnOnce(&Runtime)) {
    if let Some(runtime) = running() {
        let _inside = reentry::enter();
        runtime.contain(|| work(runtime));
    }
}

extern "C" fn wind_down() {
    at_exit(Runtime::wind_down);
}

extern "C" fn finish() {
    at_exit(|runtime| drop(runtime.finish()));
}

/// Called by the `gpuinst` command, with no program and no GPU.
pub fn answer(tool: Definition, query: Query) {
    runtime::quiet_panics();
    let reply = runtime::catch(|| reply(tool, query.request()).map_err(|error| format!("{error:#}")));
    let reply = reply.map_err(|panic| format!("{} {panic}", tool.name)).flatten();
    query.reply(&serde_json::to_vec(&reply).unwrap_or_default());
}

fn reply(tool: Definition, request: &[u8]) -> Result<serde_json::Value> {
    Ok(
        match serde_json::from_slice(request).context("the tool was built with another version of gpuinst")? {
            Request::Describe => {
                let describe = |option: &crate::ToolOption| OptionDescription {
                    name: option.name.into(),
                    default: option.default.into(),
                    help: option.help.into(),
                };
                let options = (tool.make)().options().iter().map(describe).collect();
                serde_json::to_value(Description {
                    name: tool.name.into(),
                    summary: tool.summary.into(),
                    options,
                })?
            }
            Request::Check { variables } => {
                let settings = Settings::parse(&variables)?;
                if let Chosen::Nvbit(_) = choice::choose(settings.engine, BUILT.as_ref(), || None)? {
                    nvbit::start::programs()?;
                }
                Init::new((tool.make)().options(), &settings.tool_options, settings.counting)
                    .context(tool.name)?;
                serde_json::Value::Null
            }
            Request::Rewrite { variables, cubin, kernel } => {
                let settings = Settings::parse(&variables)?;
                let host = Host::start(tool.name, tool.make, &settings)?;
                let code = Code::decode(Image::new(&cubin).into(), &kernel)?;
                let plan = host.call("instrument_function", |tool| plan::make(tool, &code, &settings, None));
                let (plan, _) = plan.context("the tool is off")?.map_err(anyhow::Error::msg)?;
                let probes = plan.probes.iter().map(|&probe| native::probes::unloaded(probe));
                let probes: Vec<_> = probes.collect::<Result<_, _>>()?;
                let probes = &Vec::from_iter(&probes);
                // No module is loaded, so its variables have no addresses.
                let new = gpuinst_sass::rewrite(
                    &Cubin::parse(&cubin)?,
                    &code.kernel,
                    Changes { probing: &plan.probing, probes, ..Changes::from(&plan.counters) },
                    settings.strategy,
                    &mut |_| Some(0),
                )?;
                let Tally { held, direct, calls, spilling_calls, .. } = new.tally;
                let (cubin, offsets) = (new.cubin, new.offsets);
                serde_json::to_value(Rewrite { cubin, offsets, held, direct, calls, spilling_calls })?
            }
        },
    )
}
