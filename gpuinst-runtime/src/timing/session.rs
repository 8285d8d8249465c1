//! Starts and ends the timing of a whole process, or of a stretch that the program chooses.

use std::path::Path;
use std::sync::Once;

use anyhow::{Context, Result, ensure};
use gpuinst_api::internal::GuardedTool;
use gpuinst_cuda::{Activities, CallTable, Cupti, LibCuda, Subscription, Topic};
use gpuinst_os as os;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::listener::CallListener;
use super::timer::Timer;
use crate::ext::attach::Attach;
use crate::interface::Extension;
use crate::leak::leak;
use crate::output::{Console, StandardStreams};
use crate::reentry;
use crate::runtime::Base;
use crate::settings::{EngineChoice, Settings};

static CALLS: OnceCell<CallTable> = OnceCell::new();
static OF_PROCESS: OnceCell<&Timer> = OnceCell::new();
static OF_STRETCH: Mutex<Option<(&Timer, Subscription)>> = Mutex::new(None);

/// The program reads the results itself, and the launch summary with them.
struct Silent;

impl Console for Silent {
    fn out(&self, _: &[u8]) {}
    fn err(&self, _: &[u8]) {}
}

/// From the driver's start to the process's exit. `status` is the folder in which `gpuinst run` looks for this process.
pub fn time_process(settings: &Settings, tools: Vec<GuardedTool>, status: Option<&Path>) -> Result<()> {
    // Handlers run in reverse, so this one comes before those that tear CUDA down.
    let (timer, _) = start(settings, tools, (&StandardStreams, status), || os::at_exit(close))?;
    Cupti::find()?.guard_subscription();
    OF_PROCESS.get_or_init(|| timer);
    os::at_exit(finish);
    if settings.dormant {
        leak(Attach { tools: timer.tools, switch: timer.switch }).started();
    }
    Ok(())
}

/// In a process that runs under no tool, whether CUDA has started or not.
pub fn start_timing(settings: &Settings, tools: Vec<GuardedTool>) -> Result<()> {
    let (mut stretch, _inside) = (OF_STRETCH.lock(), reentry::enter());
    ensure!(stretch.is_none() && OF_PROCESS.get().is_none(), "this process is being timed already");
    *stretch = Some(start(settings, tools, (&Silent, None), || {})?);
    Ok(())
}

/// Stores the results since [`start_timing`]. The program has waited for the GPU.
pub fn stop_timing() -> Result<()> {
    let (mut stretch, _inside) = (OF_STRETCH.lock(), reentry::enter());
    let (timer, subscription) = stretch.take().context("this process is not being timed")?;
    timer.finish();
    subscription.end();
    Ok(())
}

fn start(
    settings: &Settings,
    tools: Vec<GuardedTool>,
    (console, status): (&'static dyn Console, Option<&Path>),
    on_first_work: fn(),
) -> Result<(&'static Timer, Subscription)> {
    let name = tools
        .iter()
        .find(|tool| tool.requests.times_launches)
        .context("the tool does not time launches")?
        .name;
    ensure!(
        tools.len() == 1,
        "{name} times unchanged code, so it needs a run of its own; `gpuinst report` joins the runs of one command"
    );
    ensure!(!settings.verify, "{name} changes no code, so there is nothing to verify");
    ensure!(
        settings.engine != EngineChoice::Nvbit,
        "{name} uses CUPTI on every GPU, so leave out --engine nvbit"
    );
    let (driver, cupti) = (leak(LibCuda::load()?), Cupti::find()?);
    let activities = Activities::of(&cupti)?;
    let Base { settings, tools, contexts, switch, .. } =
        Base::new((driver, console), settings.clone(), tools, "native", status)?;
    let timer = leak(Timer::new((settings, tools), contexts.process, switch, activities));
    let mut topics = vec![Topic::Addresses];
    topics.extend(os::is_copy_of_parent().then_some(Topic::Synchronization));
    let calls = CALLS.get_or_try_init(|| CallTable::new(cupti.driver_functions(), &topics, &[]))?;
    // With several subscribers, CUPTI has other functions for activity records.
    let subscription = cupti.intercept(
        calls,
        leak(CallListener { timer, on_first_work, has_worked: Once::new() }),
        false,
    )?;
    if let Err(error) = timer.follow_switch().and_then(|()| Ok(os::spawn("gpuinst", || timer.work())?)) {
        timer.close();
        subscription.end();
        return Err(error.context("CUPTI does not time the GPU's work"));
    }
    tools.report_status();
    Ok((timer, subscription))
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
