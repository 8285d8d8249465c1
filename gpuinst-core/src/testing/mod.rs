//! Test a tool without a GPU.
//!
//! [`Planned`] runs a tool's `instrument_function` on a kernel in a cubin, and shows what it has asked for.
//! `gpuinst_build::cubin` compiles one from a build script.
//!
//! ```
//! use gpuinst_core::testing::Planned;
//! use gpuinst_core::{Family, Function, Plan, Result, Tool};
//!
//! struct Loads;
//!
//! impl Tool for Loads {
//!     fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
//!         let loads = function.instructions().iter().filter(|at| at.family() == Family::LDG);
//!         loads.for_each(|load| plan.count(load));
//!         Ok(())
//!     }
//! }
//!
//! # let cubin = std::fs::read(xtask::corpus::cubin("control")?)?;
//! let planned = Planned::new(Loads, &cubin, "saxpy")?;
//! println!("{planned}");
//! assert_eq!(planned.counted().count(), 2);
//! # Ok::<(), gpuinst_core::Error>(())
//! ```

mod listing;
#[cfg(test)]
mod tests;

use anyhow::{bail, ensure};
use gpuinst_api::internal::{Code, GuardedTool, Image, Instrumentation};
use gpuinst_runtime::settings::Settings;
use gpuinst_sass::{Arch, Changes, Cubin, Rewritten, demangle};

use crate::{Counting, Error, Function, Instruction, Result, Tool, Unit};

/// What a tool has planned for one kernel and its callees.
///
/// Printed with `{}`, it lists each instruction with its counts and calls. That text is for people, and may change.
#[derive(Debug)]
pub struct Planned {
    code: std::sync::Arc<Code>,
    plan: Instrumentation,
}

impl Planned {
    /// Calls `at_init`, and then `instrument_function` for the kernel of `cubin` that has this name,
    /// which is mangled, demangled, or demangled without its parameters. No other hook is called, and no
    /// variable of the environment is read.
    ///
    /// It fails if a hook fails or panics, or if the native engine could not apply the plan.
    pub fn new(tool: impl Tool, cubin: &[u8], kernel: &str) -> Result<Self> {
        Self::with_options(tool, cubin, kernel, &[])
    }

    /// The same with the tool's options set as by `--set NAME=VALUE`.
    pub fn with_options(
        tool: impl Tool,
        cubin: &[u8],
        kernel: &str,
        options: &[(&str, &str)],
    ) -> Result<Self> {
        let mut settings = Settings::parse(&Default::default())?;
        settings.tool_options.extend(options.iter().map(|&(name, value)| (name.into(), value.into())));
        let tool = GuardedTool::start("the tool", || Box::new(tool), settings.for_tool(|_| true))?;
        Self::rehearse(&tool, &settings, cubin, &mangled_name(cubin, kernel)?).map(|(planned, _)| planned)
    }

    /// Makes the plan and applies it, for code that will not run.
    pub(crate) fn rehearse(
        tool: &GuardedTool,
        settings: &Settings,
        cubin: &[u8],
        kernel: &str,
    ) -> Result<(Self, Rewritten)> {
        let stored = Cubin::parse(cubin)?.stored_functions();
        let is_stored = |name: &str| stored.iter().any(|it| it.function == name);
        let code = std::sync::Arc::new(Code::from_bits(Image::new(cubin).into(), kernel, &is_stored)?);
        let plan = tool.plan(&code, None).map_err(Error::msg)??.instrumentation;
        let probes =
            plan.probes.iter().map(|&probe| gpuinst_runtime::probes::unloaded(code.kernel.arch(), probe));
        let probes: Vec<_> = probes.collect::<std::result::Result<_, _>>()?;
        let probes = &Vec::from_iter(&probes);
        // No module is loaded, so its variables have no addresses.
        let changes = Changes { probing: &plan.probing, probes, ..Changes::from(&plan.counters) };
        let cubin = Cubin::parse(cubin)?;
        let rewritten =
            gpuinst_sass::rewrite(&cubin, &code.kernel, changes, settings.strategy, &mut |_| Some(0))?;
        Ok((Self { code, plan }, rewritten))
    }

    /// The kernel, and then its callees.
    pub fn functions(&self) -> impl Iterator<Item = Function<'_>> {
        self.code.functions()
    }

    /// The instructions that are counted in any way, in the order of the code.
    pub fn counted(&self) -> impl Iterator<Item = &Instruction> {
        self.instructions().iter().filter(|at| self.countings(at).next().is_some())
    }

    /// The instruction at which each call to the probe with this name stands, in the order of the code.
    pub fn calls(&self, probe: &str) -> impl Iterator<Item = &Instruction> + use<'_> {
        let calls = self.plan.probing.all_calls().filter(|call| self.plan.probes[call.probe].name == probe);
        let mut ids: Vec<usize> = calls.map(|call| call.id).collect();
        ids.sort_unstable();
        ids.into_iter().map(|id| &self.instructions()[id])
    }

    /// The instructions that are [removed](crate::Plan::remove), in the order of the code.
    pub fn removed(&self) -> impl Iterator<Item = &Instruction> {
        self.instructions().iter().filter(|at| self.plan.probing.removed.contains(&at.id()))
    }

    fn instructions(&self) -> &[Instruction] {
        self.code.kernel.instructions()
    }

    /// The ways in which `at` is counted.
    fn countings(&self, at: &Instruction) -> impl Iterator<Item = Counting> {
        let of = |unit| [false, true].map(|exclude_predicated_off| Counting { unit, exclude_predicated_off });
        [Unit::Warps, Unit::Threads].into_iter().flat_map(of).filter(|&counting| {
            self.plan.counters.served(counting).binary_search_by_key(&at.id(), |&(id, _)| id as usize).is_ok()
        })
    }
}

fn mangled_name(cubin: &[u8], wanted: &str) -> Result<String> {
    let cubin = Cubin::parse(cubin)?;
    let architecture = cubin.architecture();
    let is_supported = Arch::of(architecture).is_some();
    ensure!(is_supported, "the cubin is for sm_{architecture}, and not for {}", Arch::names());
    let is_meant = |name: &&str| {
        let demangled = demangle(name);
        [name, &*demangled, demangled.split('(').next().unwrap_or_default()].contains(&wanted)
    };
    let listed = |names: Vec<&str>| Vec::from_iter(names.into_iter().map(demangle)).join("; ");
    match Vec::from_iter(cubin.kernel_names().filter(is_meant)) {
        only if only.len() == 1 => Ok(only[0].into()),
        none if none.is_empty() => {
            bail!("the cubin has no kernel {wanted}; it has: {}", listed(cubin.kernel_names().collect()))
        }
        several => bail!("several kernels are named {wanted}: {}", listed(several)),
    }
}
