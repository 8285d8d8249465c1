//! Starts the runtime in the program's process, on the real driver and a real engine.

use std::path::Path;

use anyhow::{Result, bail};
use gpuinst_api::internal::GuardedTool;
use gpuinst_cuda::{Cupti, LibCuda, PcSampling, nvml};
use gpuinst_nvbit_sys::BUILT;
use gpuinst_os::{self as os, signals, threads};
use gpuinst_sass::Arch;
use once_cell::sync::OnceCell;

use crate::backend::choice::{self, Chosen};
use crate::backend::nvbit::{self, Nvbit};
use crate::backend::rewrite::{Rewrite, verdict};
use crate::leak::leak;
use crate::output::StandardStreams;
use crate::runtime::{Base, Environment, Runtime};
use crate::settings::Settings;
use crate::{reentry, timing};

/// With the process that it belongs to: a forked child has no worker and no driver.
static RUNNING: OnceCell<(&'static Runtime, u32)> = OnceCell::new();

/// Once in a process, from the driver's call of `InitializeInjection`. `probes` is the device code of the tools'
/// probes, for NVBit. `status` is the folder in which `gpuinst run` looks for this process.
pub fn start(
    settings: &Settings,
    tools: Vec<GuardedTool>,
    probes: &[&[u8]],
    status: Option<&Path>,
) -> Result<()> {
    let _inside = reentry::enter();
    if tools.iter().any(|tool| tool.requests.times_launches) {
        return timing::time_process(settings, tools, status);
    }
    let driver = leak(LibCuda::load()?);
    let passes =
        || verdict::all_pass(settings.build, |device| settings.self_test.applies_to(device.architecture));
    let chosen =
        choice::choose((settings.engine, settings.self_test), BUILT.as_ref(), nvml::architectures, passes)?;
    let base = |engine| Base::new((driver, &StandardStreams), settings.clone(), tools, engine, status);
    let environment = |sampler| Environment { sampler, on_context, may_vanish: os::is_copy_of_parent() };
    let runtime = match chosen {
        Chosen::Native => {
            let (cupti, base) = (Cupti::find()?, base("native")?);
            let engine = leak(Rewrite::new(driver, base.modules, base.switch, settings));
            let runtime =
                Runtime::new(base, engine, environment(Box::new(|| Ok(Box::<PcSampling>::default()))))?;
            // CUPTI has several subscribers only for callbacks and traces.
            let may_share = base.tools.iter().all(|tool| tool.requests.sampling.is_none());
            let intercept = |calls| cupti.intercept(calls, &runtime.dispatcher, may_share);
            let calls = runtime.call_table(cupti.driver_functions());
            let subscription = calls.and_then(intercept).inspect_err(|_| runtime.stop())?;
            cupti.guard_subscription(None);
            base.switch.set_interception(move |on| subscription.intercept(on));
            threads::expect_cupti_thread();
            runtime
        }
        Chosen::Nvbit(built) => {
            let (library, base) = (leak(nvbit::start::load(built, probes)?), base("nvbit")?);
            let engine = leak(Nvbit::new((library, built.architectures), driver, base.modules, base.tools));
            let no_sampler =
                Box::new(|| bail!("PC sampling needs --engine native, which runs on {}", Arch::names()));
            let runtime = Runtime::new(base, engine, environment(no_sampler))?;
            let calls = runtime.call_table(library.driver_functions()).inspect_err(|_| runtime.stop())?;
            nvbit::callbacks::listen(calls, &runtime.dispatcher, engine);
            runtime
        }
    };
    RUNNING.get_or_init(|| (runtime, std::process::id()));
    os::at_exit(finish);
    runtime.started();
    signals::precede_ending(|| running().into_iter().for_each(Runtime::before_signal));
    Ok(())
}

fn running() -> Option<&'static Runtime> {
    RUNNING.get().filter(|running| running.1 == std::process::id()).map(|running| running.0)
}

fn on_context() {
    threads::find_cupti_thread();
    // Handlers run in reverse, so this one comes before those that tear down what is open by then.
    os::at_exit(close_contexts);
}

extern "C" fn close_contexts() {
    let _inside = reentry::enter();
    running().into_iter().for_each(Runtime::close_contexts);
}

extern "C" fn finish() {
    let _inside = reentry::enter();
    drop(running().map(Runtime::finish));
}
