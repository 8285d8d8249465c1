//! The compiled probes, each read once for a context, with their variables in its memory.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use gpuinst_api::ProbeLibrary;
use gpuinst_api::internal::Probe;
use gpuinst_cuda::{Context, Driver};
use gpuinst_sass::{Cubin, ProbeCode, ProbeVariables, Refusal};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::block_memory::{self, Taken};

/// One library in one context.
#[derive(Default)]
struct Loaded {
    variables: OnceCell<ProbeVariables>,
    probes: Mutex<FxHashMap<&'static str, Arc<ProbeCode>>>,
}

/// By the context and the address of the library.
#[derive(Default)]
pub struct Probes(Mutex<FxHashMap<(Context, usize), Arc<Loaded>>>);

impl Probes {
    /// `context` must be current.
    pub fn code(&self, driver: &dyn Driver, context: Context, probe: Probe) -> Result<Arc<ProbeCode>> {
        let key = (context, std::ptr::from_ref(probe.library) as usize);
        let loaded = self.0.lock().entry(key).or_default().clone();
        let variables = loaded.variables.get_or_try_init(|| place(driver, context, probe.library));
        let variables = variables.context("the variables of its probes could not be loaded")?;
        Ok(match loaded.probes.lock().entry(probe.name) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => place.insert(read(probe, variables)?.into()).clone(),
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
pub fn unloaded(probe: Probe) -> Result<ProbeCode, Refusal> {
    read(probe, &variables_at(probe.library, 0)?)
}

fn read(probe: Probe, variables: &ProbeVariables) -> Result<ProbeCode, Refusal> {
    let cubins: Vec<Cubin> =
        probe.library.cubins.iter().map(|bytes| Cubin::parse(bytes)).collect::<Result<_, _>>()?;
    ProbeCode::read(&cubins, probe.name, variables)
}

fn variables_at(library: &ProbeLibrary, address: u64) -> Result<ProbeVariables, Refusal> {
    ProbeVariables::place(&Cubin::parse(library.cubins.first().unwrap_or(&&[][..]))?, address)
}

fn place(driver: &dyn Driver, context: Context, library: &ProbeLibrary) -> Result<ProbeVariables> {
    let unplaced = variables_at(library, 0)?;
    if unplaced.contents.is_empty() {
        return Ok(unplaced);
    }
    let stream = driver.create_stream()?;
    let address = driver.alloc_zeroed(unplaced.contents.len(), stream)?;
    block_memory::note(|| Some(context), Taken::Device(address));
    let variables = variables_at(library, address)?;
    driver.write(address, &variables.contents, stream)?;
    driver.destroy_stream(stream)?;
    Ok(variables)
}
