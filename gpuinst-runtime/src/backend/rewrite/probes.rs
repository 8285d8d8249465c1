//! The compiled probes, each read once for a context, with their variables in its memory.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use gpuinst_api::ProbeLibrary;
use gpuinst_api::internal::Probe;
use gpuinst_cuda::{Context, Driver};
use gpuinst_sass::{Arch, Cubin, ProbeCode, ProbeVariables};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::block_memory::{self, Taken};

/// One library in one context.
#[derive(Default)]
struct Loaded {
    variables: OnceCell<ProbeVariables>,
    /// By the architecture of the kernels, and the name.
    probes: Mutex<FxHashMap<(u32, &'static str), Arc<ProbeCode>>>,
}

/// By the context and the address of the library.
#[derive(Default)]
pub struct Probes(Mutex<FxHashMap<(Context, usize), Arc<Loaded>>>);

impl Probes {
    /// `context` must be current.
    pub fn code(
        &self,
        driver: &dyn Driver,
        context: Context,
        arch: &'static Arch,
        probe: Probe,
    ) -> Result<Arc<ProbeCode>> {
        let key = (context, std::ptr::from_ref(probe.library) as usize);
        let loaded = self.0.lock().entry(key).or_default().clone();
        let cubins = || cubins(arch, probe.library);
        let variables = loaded.variables.get_or_try_init(|| place(driver, context, &cubins()?[0]));
        let variables = variables.context("the variables of its probes could not be loaded")?;
        Ok(match loaded.probes.lock().entry((arch.number, probe.name)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => {
                place.insert(ProbeCode::read(arch, &cubins()?, probe.name, variables)?.into()).clone()
            }
        })
    }

    pub fn forget(&self) {
        self.0.lock().clear();
    }

    pub fn context_ends(&self, context: Context) {
        self.0.lock().retain(|key, _| key.0 != context);
    }
}

/// The probe as it would be with its variables at address 0, for code that will not run.
pub fn unloaded(arch: &'static Arch, probe: Probe) -> Result<ProbeCode> {
    let cubins = cubins(arch, probe.library)?;
    Ok(ProbeCode::read(arch, &cubins, probe.name, &ProbeVariables::place(&cubins[0], 0)?)?)
}

/// Those of `library` that are for kernels of `arch`. There is at least one.
fn cubins(arch: &Arch, library: &ProbeLibrary) -> Result<Vec<Cubin<'static>>> {
    let own = library.cubins.iter().filter(|cubin| cubin.0 == arch.probes_of);
    let cubins = own.map(|cubin| Cubin::parse(cubin.1)).collect::<Result<Vec<_>, _>>()?;
    ensure!(!cubins.is_empty(), "the tool's probes could not be compiled for {arch}");
    Ok(cubins)
}

fn place(driver: &dyn Driver, context: Context, cubin: &Cubin) -> Result<ProbeVariables> {
    let unplaced = ProbeVariables::place(cubin, 0)?;
    if unplaced.contents.is_empty() {
        return Ok(unplaced);
    }
    let stream = driver.create_stream()?;
    let address = driver.alloc_zeroed(unplaced.contents.len(), stream)?;
    block_memory::note(|| Some(context), Taken::Device(address));
    let variables = ProbeVariables::place(cubin, address)?;
    driver.write(address, &variables.contents, stream)?;
    driver.destroy_stream(stream)?;
    Ok(variables)
}
