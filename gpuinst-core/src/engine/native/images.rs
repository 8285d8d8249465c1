//! Which cubin a module was loaded from.
//!
//! CUPTI hands over each cubin without the module's handle. Where one driver call loads one cubin
//! and names a module, the two belong together. Otherwise the kernels' names must single one out.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::{Result, bail};
use parking_lot::Mutex;

use super::functions::Addresses;
use crate::cuda::{Context, Driver, Module, Target};
use crate::engine::image::Image;

/// On whose behalf a thread is loading a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Program,
    /// Its cubin is kept, but the tool does not hear of it.
    Runtime,
    /// A rewritten kernel, which is ignored.
    Engine,
}

/// What the driver call in progress on a thread has loaded.
#[derive(Clone, Copy)]
enum Loaded {
    Nothing,
    One(u32),
    Several,
}

thread_local! {
    static OWNER: Cell<Owner> = const { Cell::new(Owner::Program) };
    static LOADED: Cell<Loaded> = const { Cell::new(Loaded::Nothing) };
}

impl Owner {
    pub fn loads<T>(self, load: impl FnOnce() -> T) -> T {
        Images::call_starts();
        let before = OWNER.replace(self);
        let outcome = load();
        OWNER.set(before);
        outcome
    }
}

struct Entry {
    context: Context,
    /// CUPTI's number for the load.
    id: u32,
    module: Option<Module>,
    image: Arc<Image>,
    /// Known if they were read as the module was loaded.
    functions: Option<Arc<Addresses>>,
}

#[derive(Default)]
pub struct Images(Mutex<Vec<Entry>>);

impl Images {
    /// This thread is entering a driver call.
    pub fn call_starts() {
        LOADED.set(Loaded::Nothing);
    }

    /// Whether this thread is loading code of ours.
    pub fn is_own_load() -> bool {
        OWNER.get() != Owner::Program
    }

    /// Keeps a copy of a cubin, and returns it if the module is the program's.
    pub fn loaded(&self, context: Context, id: u32, cubin: &[u8]) -> Option<Arc<Image>> {
        if OWNER.get() == Owner::Engine {
            return None;
        }
        let image = Image::new(cubin);
        let mut entries = self.0.lock();
        let twin = entries.iter().find(|entry| entry.image.digest == image.digest);
        let image = twin.map_or_else(|| Arc::new(image), |twin| twin.image.clone());
        entries.push(Entry { context, id, module: None, image: image.clone(), functions: None });
        LOADED.set(if let Loaded::Nothing = LOADED.get() { Loaded::One(id) } else { Loaded::Several });
        (OWNER.get() == Owner::Program).then_some(image)
    }

    /// Forgets a load, and returns its cubin.
    pub fn unloaded(&self, context: Context, id: u32) -> Option<Arc<Image>> {
        let mut entries = self.0.lock();
        let index = entries.iter().position(|entry| (entry.context, entry.id) == (context, id))?;
        Some(entries.remove(index).image)
    }

    pub fn context_destroyed(&self, context: Context) {
        self.0.lock().retain(|entry| entry.context != context);
    }

    /// Ties the cubin that this thread has just loaded, if there is exactly one, to `module`. Nothing has
    /// run in that yet, so `read` finds its variables as they were loaded.
    pub fn bind_last(
        &self,
        context: Context,
        module: &dyn Fn() -> Option<Module>,
        read: impl FnOnce(Module, &Image) -> Addresses,
    ) {
        let Loaded::One(id) = LOADED.replace(Loaded::Nothing) else { return };
        let Some(module) = module() else { return };
        let change = |change: &dyn Fn(&mut Entry)| {
            let mut entries = self.0.lock();
            let entry = entries.iter_mut().find(|entry| (entry.context, entry.id) == (context, id))?;
            change(entry);
            Some(entry.image.clone())
        };
        let Some(image) = change(&|entry| entry.module = Some(module)) else { return };
        let functions = Arc::new(read(module, &image));
        change(&|entry| entry.functions = Some(functions.clone()));
    }

    pub fn functions(&self, target: &Target) -> Option<Arc<Addresses>> {
        let is_it = |entry: &&Entry| (entry.context, entry.module) == (target.context, Some(target.module));
        self.0.lock().iter().find(is_it)?.functions.clone()
    }

    pub fn find(&self, driver: &dyn Driver, target: &Target) -> Result<Arc<Image>> {
        let holding = |module: Option<Module>| {
            let entries = self.0.lock();
            let tied =
                entries.iter().filter(|entry| (entry.context, entry.module) == (target.context, module));
            let mut images: Vec<Arc<Image>> = tied.map(|entry| entry.image.clone()).collect();
            drop(entries);
            images.retain(|image| image.has_kernel(&target.name));
            images
        };
        if let Some(image) = holding(Some(target.module)).pop() {
            return Ok(image);
        }
        let mut candidates = holding(None);
        candidates.sort_by_key(|image| image.digest);
        candidates.dedup_by_key(|image| image.digest);
        let count = candidates.len();
        if count > 1 {
            let names = driver.kernel_names(target.module)?;
            candidates.retain(|image| image.has_just_these_kernels(&names));
        }
        match &candidates[..] {
            [only] => Ok(only.clone()),
            _ if count == 0 => bail!("CUPTI did not show the cubin that it was loaded from"),
            _ => bail!("{count} loaded cubins hold a kernel of its name, and nothing tells them apart"),
        }
    }
}
