//! The driver functions that an engine intercepts, by its own numbers for them.

use std::ffi::c_void;

use anyhow::{Result, ensure};

use super::Context;
use super::calls::Call;
use super::library::LibCuda;
use super::loads::Loading;
use super::meaning::{Meaning, base_name};
use super::memory::LibMemory;
use super::memory_calls::{MemoryCall, MemoryMeaning};
use crate::DriverCall;
use crate::runtime::Runtime;

pub struct Hook {
    name: String,
    pub meaning: Option<Meaning>,
    on_memory: Option<MemoryMeaning>,
    loading: Option<Loading>,
    is_watched: bool,
}

pub struct Hooks {
    runtime: &'static Runtime,
    driver: &'static LibCuda,
    memory: LibMemory,
    by_id: Vec<Option<Hook>>,
}

impl Hooks {
    /// `names` has the name of each driver function, by id.
    pub fn new(
        runtime: &'static Runtime,
        driver: &'static LibCuda,
        names: Vec<Option<String>>,
    ) -> Result<Self> {
        let covers = |watched: &String, name: &str| watched == name || watched == base_name(name);
        for watched in runtime.watched_calls() {
            ensure!(
                names.iter().flatten().any(|name| covers(watched, name)),
                "the tool watches {watched}, which is no driver function"
            );
        }
        let hook = |name: Option<String>| {
            let name = name?;
            let meaning = Meaning::of(&name).filter(|meaning| meaning.matters_to(runtime));
            let is_watched = runtime.watched_calls().iter().any(|watched| covers(watched, &name));
            let (on_memory, loading) = (MemoryMeaning::of(&name, runtime), Loading::of(&name, runtime));
            // Each call that loads code has a meaning too.
            let matters = meaning.is_some() || on_memory.is_some() || is_watched;
            matters.then_some(Hook { name, meaning, on_memory, loading, is_watched })
        };
        Ok(Self { runtime, driver, memory: LibMemory::load()?, by_id: names.into_iter().map(hook).collect() })
    }

    /// `None` if neither the runtime nor the tool needs to hear of it.
    pub fn get(&self, id: u32) -> Option<&Hook> {
        self.by_id.get(id as usize)?.as_ref()
    }

    /// Whether the function with this id launches one kernel.
    pub fn is_launch(&self, id: u32) -> bool {
        self.get(id).and_then(|hook| hook.meaning).is_some_and(|meaning| meaning.kind.launches_one_kernel())
    }

    /// Tells the tool and the runtime of a call that the program makes. It has a `result` at its end.
    ///
    /// # Safety
    /// `parameters` points to the arguments of a call, now in progress, of the function with this `id`.
    pub unsafe fn pass_on(&self, id: u32, context: Context, parameters: *mut c_void, result: Option<u32>) {
        let Some(hook) = self.get(id) else { return };
        if hook.is_watched {
            self.runtime.driver_call(&DriverCall { name: &hook.name, result, parameters });
        }
        if let Some(meaning) = hook.on_memory {
            let call = MemoryCall { meaning, runtime: self.runtime, memory: &self.memory, context };
            // SAFETY: the caller's promise.
            unsafe { call.pass_on(parameters, result) };
        }
        let Some(meaning) = hook.meaning else { return };
        // SAFETY: the caller's promise.
        let call = unsafe { Call::new(meaning, context, parameters) };
        match result {
            Some(code) => call.after(self.runtime, self.driver, code),
            None => call.before(self.runtime, self.driver),
        }
        if let Some(loading) = hook.loading {
            // SAFETY: the caller's promise.
            unsafe { loading.pass_on((self.runtime, self.driver), &hook.name, context, parameters, result) };
        }
    }
}
