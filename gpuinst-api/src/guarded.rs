//! Holds a tool, and turns its errors and panics into messages.

use std::sync::Arc;

use anyhow::{Context, Error, Result};
use gpuinst_results::print::NvbitLines;
use parking_lot::RwLock;

use crate::function::Code;
use crate::init::{Requests, ToolSettings};
use crate::panics::catch;
use crate::plan::{Draft, KernelPlan};
use crate::{Init, Tool};

/// Has `tool` plan each function of `code` for the context with this id, unless it samples.
pub fn draft(
    tool: &dyn Tool,
    requests: &Requests,
    settings: &ToolSettings,
    code: &Code,
    context_id: Option<u64>,
) -> Result<Draft> {
    if requests.sampling.is_some() && !requests.plans_sampled_kernels {
        return Ok(Draft::default());
    }
    Draft::make(code, context_id, settings, |function, plan| tool.instrument_function(function, plan))
}

/// A tool whose `at_init` has succeeded.
#[derive(Clone)]
#[doc(hidden)]
pub struct GuardedTool {
    pub name: &'static str,
    pub requests: Requests,
    pub nvbit_lines: NvbitLines,
    pub settings: ToolSettings,
    /// `None` once it has been released.
    tool: Arc<RwLock<Option<Box<dyn Tool>>>>,
}

fn run<T>(tool: &str, hook: &str, work: impl FnOnce() -> Result<T>) -> Result<T, String> {
    match catch(work) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error)) => Err(format!("{tool} failed in {hook}: {error:#}")),
        Err(panic) => Err(format!("{tool}, in {hook}, {panic}")),
    }
}

impl GuardedTool {
    /// Makes the tool and calls its `at_init`.
    pub fn start(
        name: &'static str,
        make: impl FnOnce() -> Box<dyn Tool>,
        settings: ToolSettings,
    ) -> Result<Self> {
        let start = || {
            let mut tool = make();
            let mut init = Init::new(tool.options(), &settings)?;
            tool.at_init(&mut init)?;
            Ok(Self {
                name,
                requests: init.requests,
                nvbit_lines: tool.nvbit_lines(),
                settings,
                tool: Arc::new(Some(tool).into()),
            })
        };
        run(name, "at_init", start).map_err(Error::msg)
    }

    /// What the hook gave, or what went wrong in it.
    pub fn call<T>(&self, hook: &str, call: impl FnOnce(&dyn Tool) -> Result<T>) -> Result<T, String> {
        run(self.name, hook, || call(self.tool.read_recursive().as_deref().context("it has ended")?))
    }

    /// Drops the tool, unless one of its hooks is still running.
    pub fn release(&self) {
        drop(catch(|| drop(self.tool.try_write().map(|mut tool| tool.take()))));
    }

    /// Has the tool plan `code`. The outer error is a panic, and the inner one concerns only this kernel.
    pub fn plan(&self, code: &Arc<Code>, context_id: Option<u64>) -> Result<Result<KernelPlan>, String> {
        self.call("instrument_function", |tool| {
            let draft = draft(tool, &self.requests, &self.settings, code, context_id);
            let plan = draft.map(|draft| KernelPlan::new(code.clone(), draft));
            Ok(plan.with_context(|| format!("{} failed in instrument_function", self.name)))
        })
    }
}
