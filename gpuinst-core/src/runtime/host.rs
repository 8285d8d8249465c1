//! Holds the tool, and keeps its errors and panics from the program.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Error, Result};

use crate::api::requests::Requests;
use crate::settings::Settings;
use crate::{Init, NvbitLines, Tool};

thread_local! {
    /// Boxed and leaked between the hook and the catch, so that this needs no destructor.
    static PANIC_PLACE: Cell<Option<&'static str>> = const { Cell::new(None) };
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Has the panics that we catch print nothing themselves. A tool's library has its own copy of the
/// standard library, so this does not reach the program.
pub fn quiet_panics() {
    let loud = panic::take_hook();
    panic::set_hook(Box::new(move |info| match IS_CATCHING.get() {
        true => PANIC_PLACE.set(info.location().map(|place| &*place.to_string().leak())),
        false => loud(info),
    }));
}

/// Runs `work`. If it panics, the error reads `panicked at FILE:LINE: MESSAGE`.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    let outer = IS_CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(outer);
    outcome.map_err(|payload| {
        let message =
            payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        let place = PANIC_PLACE.take().map(|place| format!(" at {place}")).unwrap_or_default();
        format!("panicked{place}: {}", message.unwrap_or("no message"))
    })
}

fn run<T>(tool: &str, hook: &str, work: impl FnOnce() -> Result<T>) -> Result<T, String> {
    match catch(work) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error)) => Err(format!("{tool} failed in {hook}: {error:#}")),
        Err(panic) => Err(format!("{tool}, in {hook}, {panic}")),
    }
}

pub struct Host {
    pub name: &'static str,
    pub requests: Requests,
    pub nvbit_lines: NvbitLines,
    tool: Box<dyn Tool>,
    is_off: AtomicBool,
}

impl Host {
    /// Makes the tool and calls its `at_init`.
    pub fn start(
        name: &'static str,
        make: impl FnOnce() -> Box<dyn Tool>,
        settings: &Settings,
    ) -> Result<Self> {
        let start = || {
            let mut tool = make();
            let mut init = Init::new(tool.options(), &settings.tool_options, settings.counting)?;
            tool.at_init(&mut init)?;
            if settings.repeats_launches {
                init.requests.tracking.get_or_insert_default();
            }
            Ok(Self {
                name,
                requests: init.requests,
                nvbit_lines: tool.nvbit_lines(),
                tool,
                is_off: false.into(),
            })
        };
        run(name, "at_init", start).map_err(Error::msg)
    }

    /// `None` if the tool is off. Otherwise what the hook gave, or what went wrong in it.
    pub fn call<T>(
        &self,
        hook: &str,
        call: impl FnOnce(&dyn Tool) -> Result<T>,
    ) -> Option<Result<T, String>> {
        (!self.is_off()).then(|| run(self.name, hook, || call(&*self.tool)))
    }

    pub fn is_off(&self) -> bool {
        self.is_off.load(Ordering::Relaxed)
    }

    /// True if it was on until now.
    pub fn switch_off(&self) -> bool {
        !self.is_off.swap(true, Ordering::Relaxed)
    }
}
