//! Which kernels may be rewritten on the GPU of each context.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use gpuinst_cuda::{Context, Device};
use gpuinst_sass::probing::Probing;
use gpuinst_sass::{Arch, Kernel};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::verdict::{Part, Verdict};
use crate::settings::SelfTest;

/// Its architecture, and its verdict if it needs one.
type Gpu = (u32, Option<Arc<Verdict>>);

/// Says why the native engine cannot work on `device`, if it cannot.
pub fn check_device(device: &Device) -> Result<()> {
    let Device { name, architecture, .. } = device;
    ensure!(
        Arch::of(*architecture).is_some(),
        "{name} is sm_{architecture}, and the native engine supports only {}",
        Arch::names()
    );
    Ok(())
}

pub struct Gpus {
    self_test: SelfTest,
    build: &'static str,
    /// The architecture of each context's GPU, and its verdict if it needs one.
    of_context: Mutex<FxHashMap<Context, Gpu>>,
    /// The names of the GPUs that the user has been told are untried.
    mentioned: Mutex<FxHashSet<String>>,
}

impl Gpus {
    pub fn new(self_test: SelfTest, build: &'static str) -> Self {
        Self { self_test, build, of_context: Mutex::default(), mentioned: Mutex::default() }
    }

    /// Fails if nothing may be rewritten on `device`. Otherwise it may give a line for the user.
    pub fn open(&self, context: Context, device: &Device) -> Result<Option<String>> {
        let Device { name, architecture, .. } = device;
        let obtain = || Verdict::obtain(device, self.build).context("`gpuinst selftest` could not run");
        let verdict = self.self_test.applies_to(*architecture).then(obtain).transpose()?;
        verdict.iter().try_for_each(|verdict| verdict.require(Part::Counters))?;
        self.of_context.lock().insert(context, (*architecture, verdict.map(Arc::new)));
        let is_untried = Arch::of(*architecture).is_some_and(|arch| !arch.is_tried);
        Ok((is_untried && self.mentioned.lock().insert(name.clone())).then(|| {
            format!("gpuinst is untried on {name} (sm_{architecture}): `gpuinst verify` checks a tool on your program")
        }))
    }

    pub fn close(&self, context: Context) {
        self.of_context.lock().remove(&context);
    }

    /// Fails if `kernel` may not be rewritten with `probing` in `context`.
    pub fn allow(&self, context: Context, kernel: &Kernel, probing: &Probing) -> Result<()> {
        let (gpu, verdict) =
            self.of_context.lock().get(&context).cloned().context("its context has ended")?;
        let arch = kernel.arch();
        ensure!(
            arch.runs_unchanged_on(gpu),
            "its code is for {arch}, which the driver translates for sm_{gpu}"
        );
        verdict.map_or(Ok(()), |verdict| verdict.allow(kernel, probing))
    }
}
