//! Starts and ends the timing of a whole process, or of the blocks that a Python program chooses.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use gpuinst_api::internal::GuardedTool;
use gpuinst_cuda::{Activities, Cupti};
use gpuinst_os::{self as os, threads};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::interception::Interception;
use super::listener::CallListener;
use super::timer::Timer;
use crate::block::Block;
use crate::ext::attach::Attach;
use crate::interface::Extension;
use crate::leak::leak;
use crate::output::{Console, StandardStreams};
use crate::reason::Reason;
use crate::reentry;
use crate::runtime::Base;
use crate::settings::{EngineChoice, Settings};

const LATE_IMPORT: &str = "gpuinst was imported after CUDA had started, and has not seen its kernels' code; \
    import it before the first use of the GPU";
const NOT_STARTED: &str =
    "gpuinst could not follow the program when CUDA started, perhaps because another profiler had CUPTI";
const NESTED: &str = "a block cannot open while another is open";
const GAVE_WAY: &str =
    "another profiler has had CUPTI, and gpuinst has not seen what the program did meanwhile";

static OF_PROCESS: OnceCell<&Timer> = OnceCell::new();
static BLOCKS: Mutex<Blocks> = Mutex::new(Blocks { standing: Err(LATE_IMPORT), open: None, tools: None });

struct Blocks {
    /// What has followed the program since CUDA started, or why nothing has.
    standing: Result<Interception, &'static str>,
    /// With its own interception, if there is no standing one.
    open: Option<(&'static Timer, Option<Interception>)>,
    /// An open block whose tools do not time.
    tools: Option<Block>,
}

/// The program reads the results itself, and the launch summary with them.
struct Silent;

impl Console for Silent {
    fn out(&self, _: &[u8]) {}
    fn err(&self, _: &[u8]) {}
}

/// From the driver's start to the process's exit. `status` is the folder in which `gpuinst run` looks for this process.
pub fn time_process(settings: &Settings, tools: Vec<GuardedTool>, status: Option<&Path>) -> Result<()> {
    let (tool, cupti) = (only_tool(settings, tools)?, Cupti::find()?);
    // Handlers run in reverse, so this one comes before those that tear CUDA down.
    let interception =
        Interception::start(&cupti, (settings, &tool), &StandardStreams, None, || os::at_exit(close))?;
    let timer = start(&cupti, interception.listener, (settings, tool), (&StandardStreams, status));
    let timer = timer.inspect_err(|_| interception.end())?;
    cupti.guard_subscription(None);
    threads::expect_cupti_thread();
    OF_PROCESS.get_or_init(|| timer);
    os::at_exit(finish);
    if settings.dormant {
        leak(Attach { tools: timer.tools, switch: timer.switch }).started();
    }
    Ok(())
}

/// From the driver's start on: follows the program's code, memory and graphs, so that later blocks can count launches. It
/// ends if the program starts a profiler of its own.
pub fn stand_by(settings: &Settings, tools: Vec<GuardedTool>) -> Result<()> {
    let (mut blocks, _inside) = (BLOCKS.lock(), reentry::enter());
    blocks.standing = Err(NOT_STARTED);
    let (tool, cupti) = (only_tool(settings, tools)?, Cupti::find()?);
    blocks.standing = Ok(Interception::start(&cupti, (settings, &tool), &Silent, None, || {})?);
    cupti.guard_subscription(Some(give_way));
    threads::expect_cupti_thread();
    Ok(())
}

/// False if a block is open, and needs CUPTI.
fn give_way() -> bool {
    let Some(mut blocks) = BLOCKS.try_lock() else { return true };
    let is_free = blocks.open.is_none() && blocks.tools.is_none();
    if is_free {
        std::mem::replace(&mut blocks.standing, Err(GAVE_WAY)).into_iter().for_each(Interception::end);
    }
    is_free
}

/// In a process that runs under no tool, and has started CUDA.
pub fn start_timing(settings: &Settings, tools: Vec<GuardedTool>) -> Result<()> {
    let (mut blocks, _inside) = (BLOCKS.lock(), reentry::enter());
    ensure!(blocks.open.is_none() && OF_PROCESS.get().is_none(), "this process is being timed already");
    ensure!(blocks.tools.is_none(), NESTED);
    let (tool, cupti) = (only_tool(settings, tools)?, Cupti::find()?);
    let (listener, own) = match &blocks.standing {
        Ok(standing) => (standing.listener, None),
        Err(why) => {
            let own = Interception::start(&cupti, (settings, &tool), &Silent, Some(Reason::of(why)), || {})?;
            (own.listener, Some(own))
        }
    };
    listener.hooks.working_counter().iter().for_each(|counter| counter.forget());
    match start(&cupti, listener, (settings, tool), (&Silent, None)) {
        Ok(timer) => blocks.open = Some((timer, own)),
        Err(error) => return Err(error).inspect_err(|_| own.into_iter().for_each(Interception::end)),
    }
    Ok(())
}

/// Stores the results since [`start_timing`]. The program has waited for the GPU.
pub fn stop_timing() -> Result<()> {
    let (mut blocks, _inside) = (BLOCKS.lock(), reentry::enter());
    let (timer, own) = blocks.open.take().context("this process is not being timed")?;
    timer.finish();
    blocks.standing.iter().for_each(|standing| *standing.listener.timer.write() = None);
    own.into_iter().for_each(Interception::end);
    Ok(())
}

/// Runs `tools` on the launches from now on, in a process that stands by.
pub fn start_tools(settings: &Settings, tools: Vec<GuardedTool>) -> Result<()> {
    ensure!(!os::is_forked(), "a process that was forked after CUDA had started cannot use the GPU");
    let (blocks, _inside) = (&mut *BLOCKS.lock(), reentry::enter());
    ensure!(blocks.open.is_none() && blocks.tools.is_none(), NESTED);
    // If there is no CUPTI, that is the cause.
    let standing = blocks.standing.as_mut().or_else(|why| Cupti::find().and(Err(anyhow!(*why))))?;
    blocks.tools = Some(standing.open(&Silent, settings, tools)?);
    Ok(())
}

/// Waits for their results and stores them. Gives the reasons why those are no all clear.
pub fn stop_tools() -> Result<Vec<String>> {
    ensure!(!os::is_forked(), "only the process that has opened a block gets its results");
    let (blocks, _inside) = (&mut *BLOCKS.lock(), reentry::enter());
    let (block, standing) =
        blocks.tools.take().zip(blocks.standing.as_mut().ok()).context("no block is open")?;
    standing.close(block)
}

fn only_tool(settings: &Settings, mut tools: Vec<GuardedTool>) -> Result<GuardedTool> {
    let place = tools.iter().position(|tool| tool.requests.times_launches);
    let tool = tools.swap_remove(place.context("the tool does not time launches")?);
    let name = tool.name;
    ensure!(
        tools.is_empty(),
        "{name} times unchanged code, so it needs a run of its own; `gpuinst report` joins the runs of one command"
    );
    ensure!(!settings.verify, "{name} runs the program's launches unchanged, so there is nothing to verify");
    ensure!(
        settings.engine != EngineChoice::Nvbit,
        "{name} uses CUPTI on every GPU, so leave out --engine nvbit"
    );
    Ok(tool)
}

fn start(
    cupti: &Cupti,
    listener: &CallListener,
    (settings, tool): (&Settings, GuardedTool),
    (console, status): (&'static dyn Console, Option<&Path>),
) -> Result<&'static Timer> {
    let (activities, driver) = (Activities::of(cupti)?, listener.hooks.process.driver);
    let Base { settings, tools, switch, .. } =
        Base::new((driver, console), settings.clone(), vec![tool], "native", status)?;
    let timer = leak(Timer::new((settings, tools), listener.hooks, switch, activities));
    *listener.timer.write() = Some(timer);
    if let Err(error) = timer.follow_switch().and_then(|()| Ok(os::spawn("gpuinst", || timer.work())?)) {
        timer.close();
        *listener.timer.write() = None;
        return Err(error.context("CUPTI does not time the GPU's work"));
    }
    tools.report_status();
    Ok(timer)
}

/// A forked child has no thread of ours and no driver.
fn at_exit(work: fn(&Timer)) {
    let _inside = reentry::enter();
    OF_PROCESS.get().filter(|_| !os::is_forked()).into_iter().for_each(|timer| work(timer));
}

extern "C" fn close() {
    at_exit(Timer::close);
}

extern "C" fn finish() {
    at_exit(Timer::finish);
}
