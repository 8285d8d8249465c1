//! Runs a launch several times from the same memory: once for each tool, or once more unchanged for `verify`.
//!
//! The program's own call is the first tool's pass. So a launch that turns out not to finish by itself has run
//! once, as it must. The memory is restored before each later pass, and the program keeps the last one's result.

mod later_tool;
mod verdicts;
mod verify;

use std::fmt::Display;

use anyhow::{Result, ensure};
use gpuinst_sass::Space;

use self::verdicts::{Verdict, Verdicts};
use super::isolation::exclusive::{Exclusive, IS_NODE};
use super::isolation::undo::{self, Undo, check_repeatable};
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
    undo: &'static Undo,
    later_tools: &'static [ToolInstance],
    /// `Some` under `verify`, which takes one tool.
    verdicts: Option<Verdicts>,
    /// The reasons that the user has been told.
    announced: Tally,
}

/// A launch whose memory is saved.
struct Saved {
    passes: &'static Passes,
    exclusive: Exclusive,
    memory: undo::Saved,
}

impl Passes {
    pub fn new(launcher: &'static Launcher, undo: &'static Undo) -> Option<Self> {
        let (settings, tools) = (launcher.selector.settings, launcher.selector.tools);
        if !is_wanted(settings, tools) {
            return None;
        }
        let verdicts =
            settings.verify.then(Verdicts::default).inspect(|_| tools[0].summary.require_comparison());
        Some(Self { launcher, undo, later_tools: &tools[1..], verdicts, announced: Tally::default() })
    }

    fn save(&'static self, offered: &Offered) -> Result<Saved> {
        let (&Offered { context, launch, stream, .. }, preparer) = (offered, self.launcher.preparer);
        context.check_stream(stream)?;
        // A launch that runs unchanged is not worth saving for a comparison.
        self.verdicts.as_ref().map(|_| preparer.prepare(context, &launch.kernel, launch.tool)).transpose()?;
        let code = preparer.code(context, &launch.kernel)?;
        check_repeatable(code, &[Space::Surface])?;
        let exclusive = self.undo.isolation.isolate(offered, code)?;
        Ok(Saved { passes: self, memory: self.undo.save(&exclusive)?, exclusive })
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
    fn version(&self) -> Option<u64> {
        None
    }

    fn before_node(&self, launch: &Launch) -> Result<(), Reason> {
        self.forgo(launch, self.later_tools, IS_NODE);
        Ok(())
    }

    fn follows_launches(&self) -> bool {
        true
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
            passes.undo.confirm(exclusive, &self.memory)?;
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
        let Self { passes, exclusive, memory: undo::Saved { snapshot, .. } } = self;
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
