//! The nvbit engine: NVBit intercepts, decodes, and overwrites a kernel with its instrumented form.

pub mod bridge;
#[allow(unsafe_code)]
pub mod callbacks;
mod fatbins;
mod form;
#[allow(unsafe_code)]
pub mod library;
mod module;
mod places;
mod recipe;
pub mod start;
mod wire;

use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context as _, Result, ensure};
use gpuinst_nvbit_sys::GPUINST_VALUE_INDIRECT;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use self::bridge::{Bridge, NodeLaunch};
use self::module::{Module, Patched};
use super::{Engine, InPlace, Instrumentation, Instrumented, IsQuiet, Runs};
use crate::api::function::Code;
use crate::cuda::{self, Context, Device, Driver, Function, Target};
use crate::runtime::Unloaded;
use crate::runtime::mailboxes::Mailboxes;

const STALE: &str = "NVBit takes it for an unloaded kernel that had the same handle";

pub struct Nvbit {
    bridge: &'static dyn Bridge,
    driver: &'static dyn Driver,
    /// Those that the counting probe was built for.
    architectures: &'static [u32],
    modules: Mutex<FxHashMap<(Context, cuda::Module), Module>>,
    /// Kernels that were unloaded. NVBit goes on taking their handles for them when the driver reuses those.
    unloaded: Mutex<FxHashSet<(Context, Function)>>,
    /// Those whose cubin or address NVBit was asked for.
    asked: Mutex<FxHashMap<(Context, Function), Target>>,
    next_number: AtomicU32,
}

impl Nvbit {
    pub fn new(
        bridge: &'static dyn Bridge,
        driver: &'static dyn Driver,
        architectures: &'static [u32],
    ) -> Self {
        let (modules, unloaded, asked) = Default::default();
        Self { bridge, driver, architectures, modules, unloaded, asked, next_number: AtomicU32::new(0) }
    }

    /// `mailboxes` are those of the graph that this thread is launching or uploading.
    pub fn at_node_launch(
        &self,
        context: Context,
        kernel: Function,
        node: NodeLaunch,
        mailboxes: Option<&Mailboxes>,
    ) {
        let mailbox =
            mailboxes.and_then(|all| all.claim(node.handle, kernel, || self.bridge.shape(context, kernel)));
        // A node that is given nothing takes the value of its kernel's latest launch.
        let value = mailbox.map_or(0, |address| address + u64::from(GPUINST_VALUE_INDIRECT));
        self.bridge.set_value(context, kernel, value, node);
    }

    /// Until now its kernels could still be launched, and had to be kept idle.
    pub fn context_destroyed(&self, context: Context) {
        self.modules.lock().retain(|key, _| key.0 != context);
        self.unloaded.lock().retain(|key| key.0 != context);
        self.asked.lock().retain(|key, _| key.0 != context);
    }

    fn with_module<T>(&self, target: &Target, work: impl FnOnce(&mut Module) -> T) -> Option<T> {
        self.modules.lock().get_mut(&(target.context, target.module)).map(work)
    }

    fn enable(&self, context: Context, kernel: Function, patched: &mut Patched, is_on: bool) {
        patched.is_on = is_on;
        self.bridge.enable(context, kernel, is_on);
    }

    /// Switching one such kernel off switches its callees off for the others too.
    fn switch_off_sharers(&self, module: &mut Module) {
        for (&kernel, patched) in module.kernels.iter_mut().filter(|(_, patched)| is_sharing(patched)) {
            self.enable(module.context, kernel, patched, false);
        }
    }
}

/// NVBit returns while its copy of the code is still under way, and a stream that does not block could
/// start the old form. Nothing else is running, so the wait is short.
fn await_code(is_quiet: IsQuiet) {
    is_quiet(false);
}

fn is_sharing(patched: &Patched) -> bool {
    patched.is_on && !patched.related.is_empty()
}

/// Says why the nvbit engine cannot work on `device`, if it cannot.
pub fn check_device(device: &Device, architectures: &[u32]) -> Result<()> {
    let Device { name, architecture, .. } = device;
    ensure!(
        architectures.contains(architecture),
        "{name} is sm_{architecture}, for which the nvcc that built the nvbit engine makes no code"
    );
    Ok(())
}

impl Engine for Nvbit {
    fn name(&self) -> &'static str {
        "nvbit"
    }

    fn check_device(&self, device: &Device) -> Result<()> {
        check_device(device, self.architectures)
    }

    fn load_own(&self, _: Context, ptx: &str) -> Result<cuda::Module> {
        Ok(self.driver.load_module(format!("{ptx}\0").as_bytes())?)
    }

    fn decode(&self, target: &Target) -> Result<Code> {
        ensure!(!self.unloaded.lock().contains(&(target.context, target.function)), STALE);
        let mut modules = self.modules.lock();
        let module = match modules.entry((target.context, target.module)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(Module::new(
                self.bridge,
                target,
                self.next_number.fetch_add(1, Ordering::Relaxed),
            )?),
        };
        // The runtime has just waited for running kernels.
        self.switch_off_sharers(module);
        module.decode(self.bridge, target)
    }

    fn cubin(&self, target: &Target) -> Result<std::sync::Arc<super::image::Image>> {
        Ok(self.cubin_of(target)?.into())
    }

    fn addresses(&self, target: &Target, cubin: &[u8]) -> Vec<(String, u64)> {
        self.addresses_of(target, cubin)
    }

    fn instrument(
        &self,
        target: &Target,
        code: &Code,
        plan: &Instrumentation,
    ) -> Result<Box<dyn Instrumented>> {
        let architecture = self.driver.current_device()?.architecture;
        let form = self.with_module(target, |module| {
            module.instrument(self.bridge, target, &code.kernel, plan, architecture)
        });
        Ok(Box::new(form.context("its module was unloaded")??))
    }

    fn in_place(&self) -> Option<&dyn InPlace> {
        Some(self)
    }
}

impl InPlace for Nvbit {
    fn adopt_thread(&self) {
        self.bridge.adopt_thread();
    }

    fn new_module(&self, target: &Target) -> Option<u32> {
        self.with_module(target, |module| {
            (!std::mem::replace(&mut module.is_announced, true)).then_some(module.number)
        })?
    }

    fn forget(&self, unloaded: Unloaded) -> Vec<(Context, u32)> {
        let asked = self.forget_asked(unloaded);
        self.unloaded.lock().extend(asked);
        let mut modules = self.modules.lock();
        let gone = modules.extract_if(|key, module| unloaded.names(Some(key.1), module.library));
        let retire = |(_, module): (_, Module)| {
            self.unloaded.lock().extend(module.kernels.keys().map(|&kernel| (module.context, kernel)));
            (module.context, module.number)
        };
        gone.map(retire).collect()
    }

    fn switch_on(&self, target: &Target, for_good: bool, is_quiet: IsQuiet) -> Result<()> {
        let mut modules = self.modules.lock();
        let module = modules.get_mut(&(target.context, target.module));
        let patched = module.and_then(|module| module.kernels.get_mut(&target.function));
        let patched = patched.context("its module was unloaded")?;
        let is_shared = !patched.related.is_empty();
        if for_good {
            ensure!(
                !is_shared,
                "in a graph, NVBit cannot instrument separately compiled functions for one kernel"
            );
            ensure!(!patched.lacks_instructions, "in a graph, NVBit cannot put removed instructions back");
        }
        if !patched.is_on {
            ensure!(
                is_quiet(is_shared),
                "NVBit overwrites code in place, and that code may still be running"
            );
            self.enable(target.context, target.function, patched, true);
            await_code(is_quiet);
        }
        patched.is_pinned |= for_good;
        Ok(())
    }

    fn set_value(&self, target: &Target, value: u64) {
        // NVBit passes a new value on only when it is asked again, afterwards, for the instrumented form.
        self.bridge.set_value(target.context, target.function, value, NodeLaunch::default());
        self.bridge.enable(target.context, target.function, true);
    }

    fn switch_off(&self, target: &Target, is_quiet: IsQuiet) -> Runs {
        let runs = self.with_module(target, |module| {
            // It may call what another kernel has had instrumented.
            let has_sharers = module.kernels.values().any(is_sharing);
            let is_freed = has_sharers && is_quiet(true);
            if is_freed {
                self.switch_off_sharers(module);
                await_code(is_quiet);
            }
            match module.kernels.get_mut(&target.function).filter(|patched| patched.is_on) {
                None if has_sharers && !is_freed => Runs::Idle,
                None => Runs::Original,
                Some(patched) if !patched.is_pinned && !is_sharing(patched) && is_quiet(false) => {
                    self.enable(target.context, target.function, patched, false);
                    await_code(is_quiet);
                    Runs::Original
                }
                Some(patched) => {
                    self.set_value(target, 0);
                    if patched.lacks_instructions { Runs::Altered } else { Runs::Idle }
                }
            }
        });
        runs.unwrap_or(Runs::Original)
    }
}
