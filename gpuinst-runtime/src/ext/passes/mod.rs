//! Runs a launch several times from the same memory: once for each tool, or once more unchanged for `verify`.
//!
//! The program's own call is the first tool's pass. So a launch that turns out not to finish by itself has run
//! once, as it must. The memory is restored before each later pass, and the program keeps the last one's result.

mod heap;
mod later_tool;
mod scope;
mod snapshot;
mod verdicts;
mod verify;

use std::fmt::Display;

use anyhow::{Result, ensure};
use gpuinst_api::CodeObject;
use gpuinst_api::internal::Image;
use gpuinst_cuda::Target;
use gpuinst_sass::{Outside, Space};

use self::scope::{Scopes, Unsaved};
use self::snapshot::Snapshot;
use self::verdicts::{Verdict, Verdicts};
use super::isolation::exclusive::{Exclusive, IS_NODE, Isolation, check_code};
use crate::context::ContextState;
use crate::interface::{Extension, LaunchObserver, Offered};
use crate::kernel::Launch;
use crate::launch::Launcher;
use crate::output::Tally;
use crate::reason::Reason;
use crate::settings::Settings;
use crate::tool::{ToolInstance, ToolSet};

pub fn is_wanted(settings: &Settings, tools: &ToolSet) -> bool {
    settings.verify || tools.len() > 1
}

pub struct Passes {
    launcher: &'static Launcher,
    isolation: &'static Isolation,
    later_tools: &'static [ToolInstance],
    scopes: Scopes,
    /// `Some` under `verify`, which takes one tool.
    verdicts: Option<Verdicts>,
    /// The reasons that the user has been told.
    announced: Tally,
}

/// A launch whose memory is saved.
struct Saved {
    passes: &'static Passes,
    exclusive: Exclusive,
    snapshot: Snapshot,
    unsaved: Option<Unsaved>,
}

impl Passes {
    pub fn new(launcher: &'static Launcher, isolation: &'static Isolation) -> Option<Self> {
        let (settings, tools) = (launcher.selector.settings, launcher.selector.tools);
        if !is_wanted(settings, tools) {
            return None;
        }
        let verdicts =
            settings.verify.then(Verdicts::default).inspect(|_| tools[0].summary.require_comparison());
        let (scopes, announced) = Default::default();
        Some(Self { launcher, isolation, later_tools: &tools[1..], scopes, verdicts, announced })
    }

    fn save(&'static self, offered: &Offered) -> Result<Saved> {
        let (&Offered { context, launch, stream, .. }, preparer) = (offered, self.launcher.preparer);
        context.check_stream(stream)?;
        // A launch that runs unchanged is not worth saving for a comparison.
        self.verdicts.as_ref().map(|_| preparer.prepare(context, &launch.kernel, launch.tool)).transpose()?;
        let code = preparer.code(context, &launch.kernel)?;
        ensure!(
            code.kernel.outside() != Outside::Driver,
            "it may call the driver's code, such as printf or malloc"
        );
        check_code(code, &[Space::Surface])?;
        let exclusive = self.isolation.isolate(offered, code)?;
        let (stretches, unsaved) = self.scopes.choose(&exclusive)?;
        Ok(Saved { passes: self, snapshot: Snapshot::new(&exclusive, stretches)?, exclusive, unsaved })
    }

    /// `tools` get no pass of `launch`, and it is not verified.
    fn forgo(&self, launch: &Launch, tools: &[ToolInstance], why: impl Display) {
        if let Some(verdicts) = &self.verdicts {
            verdicts.note(launch, &Verdict::NotCompared(format!("{why:#}")));
        }
        let (reason, name) = (format!("cannot be run again: {why:#}"), Some(launch.name()));
        tools.iter().for_each(|tool| _ = tool.summary.skipped.add(format_args!("it {reason}"), name));
        if !tools.is_empty() && self.announced.add(&reason, name) {
            launch.tool.sink.notice(&format!("launch {} {reason} [{}]", launch.number, launch.name()));
        }
    }
}

impl Extension for Passes {
    fn cubin_loaded(&self, image: &Image) {
        self.scopes.heap.note(image);
    }

    /// NVBit shows no loads, and a kernel that is not selected can allocate too.
    fn kernel_found(&self, _: &ContextState, target: &Target) -> Option<CodeObject> {
        self.launcher.backends.engine.cubin(target).iter().for_each(|image| self.cubin_loaded(image));
        None
    }

    fn follows_nodes(&self) -> bool {
        true
    }

    fn before_node(&self, launch: &Launch) -> Result<(), Reason> {
        self.forgo(launch, self.later_tools, IS_NODE);
        Ok(())
    }

    fn before_launch(&'static self, offered: &Offered) -> Result<Option<Box<dyn LaunchObserver>>, Reason> {
        if offered.launch.tool.index > 0 || self.later_tools.is_empty() && !offered.is_wanted {
            return Ok(None);
        }
        let saved = self.save(offered).map_err(|error| self.forgo(offered.launch, self.later_tools, error));
        Ok(saved.ok().map(|saved| Box::new(saved) as _))
    }

    fn after_term(&self, tool: &ToolInstance) {
        self.verdicts.iter().for_each(|verdicts| verdicts.close(tool.sink));
    }
}

impl LaunchObserver for Saved {
    fn launched(&mut self, outcome: Result<(), Reason>, is_instrumented: bool) {
        let Self { passes, exclusive, .. } = &*self;
        if let Err(reason) = outcome {
            // It would have failed under any tool, or none.
            let name = Some(exclusive.launch.name());
            passes.later_tools.iter().for_each(|tool| _ = tool.summary.rejected.add(&reason, name));
            return passes.forgo(&exclusive.launch, &[], reason);
        }
        let rerun = || {
            exclusive.wait()?;
            self.unsaved.iter().try_for_each(|unsaved| passes.scopes.check_unsaved(exclusive, unsaved))?;
            ensure!(is_instrumented || passes.verdicts.is_none(), "it ran unchanged");
            let (barrier, mut outcome) = (&exclusive.context.process.barrier, Ok(()));
            let work = &mut || outcome = barrier.as_holder(|| self.run_later_passes());
            passes.launcher.backends.engine.on_launching_thread(&exclusive.context, work).and(outcome)
        };
        rerun().unwrap_or_else(|error| passes.forgo(&exclusive.launch, passes.later_tools, error));
    }
}

impl Saved {
    fn run_later_passes(&self) -> Result<()> {
        let Self { passes, exclusive, snapshot, .. } = self;
        let (backends, launch) = (passes.launcher.backends, &exclusive.launch);
        if let Some(verdicts) = &passes.verdicts {
            let verdict = verify::verify(backends.engine, exclusive, snapshot);
            drop(exclusive.wait());
            verdicts.note(launch, &verdict?);
        }
        for (run, tool) in passes.later_tools.iter().enumerate() {
            let function = match backends.engine.kernel_for_run(run, &launch.kernel.target, &exclusive.code) {
                Ok(function) => function,
                Err(error) => {
                    passes.forgo(launch, std::slice::from_ref(tool), error);
                    continue;
                }
            };
            let restored =
                snapshot.restore(exclusive.driver, exclusive.stream).map_err(|error| error.to_string());
            let launched =
                restored.and_then(|()| later_tool::launch(passes.launcher, exclusive, tool, function));
            if let Err(error) = exclusive.wait() {
                passes.forgo(launch, &passes.later_tools[run + 1..], error);
                break;
            }
            if let Err(error) = launched {
                let problem =
                    format!("launch {} has been undone and did not start again: {error}", launch.number);
                launch.tool.switch_off(&problem);
            }
        }
        Ok(())
    }
}
