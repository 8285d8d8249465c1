//! Compiles the probes for the native engine, which copies their code into kernels.

use std::path::PathBuf;
use std::{fs, thread};

use anyhow::{Context, Result};
use object::{Object, ObjectSection};

use crate::model::{Declared, Probe};
use crate::ptx::Module;
use crate::source::Source;
use crate::{assemble, rules, wrapper};

const PREFIX: &str = "gpuinst_probe_";
/// Probes are compiled under each of these limits, since a kernel may have few free registers, and `setmaxnreg` may
/// leave a warp as few as 24.
const REGISTER_LIMITS: [u32; 4] = [255, 64, 40, 24];

/// The architectures for which probes are compiled. The others that the native engine supports run the code of one of these.
pub const ARCHITECTURES: [u32; 6] = [90, 75, 80, 100, 103, 120];

/// For each architecture, one cubin for each limit that changes the code, the highest limit first. The probes must
/// compile for sm_90. Where they do not for another, that is added to `warnings`.
pub fn cubins(source: &Source, declared: &Declared, warnings: &mut String) -> Result<Vec<(u32, PathBuf)>> {
    let wrappers: String = declared.probes.iter().map(function).collect();
    let compile = |architecture| cubins_for(source, declared, &wrappers, architecture);
    let outcomes = thread::scope(|scope| {
        let threads = ARCHITECTURES.map(|architecture| scope.spawn(move || compile(architecture)));
        threads.map(|thread| thread.join().expect("it does not panic"))
    });
    let mut all = Vec::new();
    for (architecture, outcome) in ARCHITECTURES.into_iter().zip(outcomes) {
        match outcome {
            Ok(cubins) => all.extend(cubins.into_iter().map(|cubin| (architecture, cubin))),
            Err(error) if architecture == 90 => return Err(error),
            Err(error) => {
                *warnings += &format!("\nthese probes will not run on sm_{architecture}: {error:#}")
            }
        }
    }
    Ok(all)
}

fn cubins_for(
    source: &Source,
    declared: &Declared,
    wrappers: &str,
    architecture: u32,
) -> Result<Vec<PathBuf>> {
    let (name, target) = (format!("native_sm{architecture}"), format!("-arch=sm_{architecture}"));
    let ptx = source.ptx(&name, wrappers, &[&target])?;
    let text = fs::read_to_string(&ptx)?;
    let module = Module::parse(&text);
    for Probe { name, .. } in &declared.probes {
        rules::check(&module, &format!("{PREFIX}{name}")).with_context(|| format!("the probe `{name}`"))?;
    }

    let (mut cubins, mut last) = (Vec::new(), Vec::new());
    for limit in REGISTER_LIMITS {
        let cubin = source.out.join(format!("{name}_{limit}.cubin"));
        // The optimiser would put constants into a constant bank, but those belong to the program's kernel.
        let flags = ["-c", &target, "--disable-optimizer-constants", &format!("-maxrregcount={limit}")];
        assemble(&source.toolkit.bin("ptxas"), &flags, &ptx, &cubin)?;
        let code = code(&fs::read(&cubin)?)?;
        if code != last {
            cubins.push(cubin);
            last = code;
        }
    }
    Ok(cubins)
}

/// The wide arguments come first, so that no alignment leaves a gap and word `i` arrives in `R(4+i)`.
fn function(probe: &Probe) -> String {
    let mut parameters: Vec<_> = wrapper::kinds(probe).map(|(index, kind)| (kind.is_wide(), index)).collect();
    parameters.sort_by_key(|&(is_wide, _)| !is_wide);
    let parameters: Vec<String> = parameters
        .into_iter()
        .map(|(is_wide, index)| format!("{} a{index}", wrapper::word(is_wide)))
        .collect();
    format!(
        "{}extern \"C\" __device__ __noinline__ {} {PREFIX}{}({}) {{\n  return {};\n}}\n",
        wrapper::assertions(probe),
        probe.result.map_or("void", |result| wrapper::word(result.is_wide())),
        probe.name,
        parameters.join(", "),
        wrapper::call(probe),
    )
}

/// All its instructions. Whole cubins always differ, because they record the assembler's flags.
fn code(cubin: &[u8]) -> Result<Vec<u8>> {
    let file = object::read::elf::ElfFile64::<object::Endianness>::parse(cubin)?;
    let sections =
        file.sections().filter(|section| section.name().is_ok_and(|name| name.starts_with(".text.")));
    Ok(sections.map(|section| section.data()).collect::<Result<Vec<_>, _>>()?.concat())
}
