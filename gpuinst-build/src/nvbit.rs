//! Finds the user's NVBit, and compiles device code that it can call.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::io::{run, write};
use crate::model::{Declared, Kind, Probe, Scalar};
use crate::source::Source;
use crate::{Toolkit, assemble, wrapper};

/// Names the folder of a release, or the `core` folder in it.
pub const VARIABLE: &str = "NVBIT_PATH";
/// The versions that gpuinst has been run with.
pub const TRIED: [&str; 1] = ["1.7.7.1"];
const OLDEST: [u32; 3] = [1, 7, 7];

/// Links to `device-funcs`, which `cargo package` follows.
const HEADERS: [(&str, &str); 3] = [
    ("nvbit_wire.h", include_str!("nvbit_wire.h")),
    ("nvbit_call.cuh", include_str!("nvbit_call.cuh")),
    ("nvbit_result.cuh", include_str!("nvbit_result.cuh")),
];
/// Each of these has a PTX, if it supports the code. That serves the architectures up to the next.
const BASELINES: [u32; 3] = [75, 80, 90];

/// An unpacked release of NVBit.
#[derive(Clone, Debug)]
pub struct Release {
    /// The folder that holds `nvbit.h` and `libnvbit.a`.
    pub core: PathBuf,
    /// Its `NVBIT_VERSION`.
    pub version: String,
}

/// Device functions in the form that NVBit calls.
#[derive(Clone, Debug)]
pub struct Fatbin {
    /// The file.
    pub path: PathBuf,
    /// The number in `sm_90`, for each cubin in it.
    pub architectures: Vec<u32>,
}

impl Release {
    /// The one that [`VARIABLE`] names, or `None` if that is not set.
    pub fn find() -> Result<Option<Self>> {
        let named = env::var_os(VARIABLE).filter(|path| !path.is_empty());
        named.map(|path| Self::at(path.as_ref()).context("NVBIT_PATH cannot be used")).transpose()
    }

    /// The one in `folder` or in its `core`.
    pub fn at(folder: &Path) -> Result<Self> {
        // Each build script runs in the folder of its own crate.
        ensure!(folder.is_absolute(), "{} is not an absolute path", folder.display());
        let is_core = |core: &PathBuf| ["nvbit.h", "libnvbit.a"].iter().all(|file| core.join(file).is_file());
        let core = [folder.into(), folder.join("core")].into_iter().find(is_core).with_context(|| {
            format!("neither {} nor a `core` folder in it has nvbit.h and libnvbit.a", folder.display())
        })?;
        let header = fs::read_to_string(core.join("nvbit.h"))?;
        let defined = header.lines().find_map(|line| line.trim().strip_prefix("#define NVBIT_VERSION"));
        let version = defined.context("its nvbit.h names no version")?.trim().trim_matches('"');
        let numbers: Vec<u32> = version.split('.').map_while(|number| number.parse().ok()).collect();
        ensure!(
            numbers[..] >= OLDEST[..],
            "it is NVBit {version}, which is too old: gpuinst has been run with {}",
            TRIED.join(", ")
        );
        Ok(Self { core, version: version.into() })
    }

    /// Compiles the device functions in `source`, which may include gpuinst's headers, into `out`.
    pub fn compile(&self, toolkit: &Toolkit, source: &Path, out: &Path) -> Result<Fatbin> {
        self.fatbin(&Source::new(toolkit, source, out)?, "")
    }

    /// Also gives the prefix of the wrappers' names. NVBit knows functions by name alone, and
    /// another crate of the same tool may have a probe of the same name.
    pub(crate) fn probes(&self, source: &Source, declared: &Declared) -> Result<(Fatbin, String)> {
        let mut hasher = DefaultHasher::new();
        source.out.hash(&mut hasher);
        let prefix = format!("gpuinst_{:08x}_", hasher.finish() as u32);
        // NVBit's functions that write registers are large, and take most of the time to compile.
        let has_results = declared.probes.iter().any(|probe| probe.result.is_some());
        let header = if has_results { "nvbit_result.cuh" } else { "nvbit_call.cuh" };
        let wrappers: String = declared.probes.iter().map(|probe| function(&prefix, probe)).collect();
        Ok((self.fatbin(source, &format!("#include <{header}>\n{wrappers}"))?, prefix))
    }

    fn fatbin(&self, source: &Source, wrappers: &str) -> Result<Fatbin> {
        HEADERS.iter().try_for_each(|(name, text)| write(&source.out.join("include").join(name), text))?;
        // NVBit takes only the cubin of the very architecture that it runs on.
        let (codes, _) = run(Command::new(source.toolkit.bin("nvcc")).arg("--list-gpu-code"))?;
        let mut known =
            Vec::from_iter(codes.lines().filter_map(|code| code.strip_prefix("sm_")?.parse::<u32>().ok()));
        let mut fatbin = Fatbin { path: source.out.join("nvbit.fatbin"), architectures: Vec::new() };
        let mut pack = Command::new(source.toolkit.bin("fatbinary"));
        pack.args(["-64", "--create"]).arg(&fatbin.path);
        for baseline in BASELINES.into_iter().rev() {
            let served = Vec::from_iter(known.extract_if(.., |&mut it| it >= baseline));
            match self.images(source, wrappers, baseline, &served) {
                Ok(images) => drop(pack.args(images)),
                Err(error) if fatbin.architectures.is_empty() => return Err(error),
                Err(_) => break,
            }
            fatbin.architectures.splice(..0, served);
        }
        run(&mut pack).map(|_| fatbin)
    }

    /// Makes a cubin for each of `architectures`, and gives the options with which `fatbinary` takes them.
    fn images(
        &self,
        source: &Source,
        wrappers: &str,
        baseline: u32,
        architectures: &[u32],
    ) -> Result<Vec<String>> {
        let (target, include) = (format!("-arch=sm_{baseline}"), format!("-I{}", self.core.display()));
        let ptx = source.ptx(&format!("nvbit_sm{baseline}"), wrappers, &[&target, &include])?;
        let image = |architecture: &u32| {
            let (cubin, target) =
                (source.out.join(format!("nvbit{architecture}.cubin")), format!("-arch=sm_{architecture}"));
            assemble(&source.toolkit.bin("ptxas"), &["-astoolspatch", &target], &ptx, &cubin)?;
            Ok(format!("--image3=kind=elf,sm={architecture},file={}", cubin.display()))
        };
        architectures.iter().map(image).collect()
    }
}

fn function(prefix: &str, probe: &Probe) -> String {
    let width = |is_wide| if is_wide { "wide" } else { "narrow" };
    let read = |(index, kind): (usize, &Kind)| {
        format!("  {} a{index} = arguments.{}();\n", wrapper::word(kind.is_wide()), width(kind.is_wide()))
    };
    let call = wrapper::call(probe);
    let assign = |method| format!("gpuinst::detail::Result(description).{method}({call})");
    let statement = match probe.result {
        None => call.clone(),
        Some(Scalar::Bool) => assign("flag"),
        Some(number) => assign(width(number.is_wide())),
    };
    format!(
        "extern \"C\" __device__ __noinline__ void {prefix}{}(uint64_t launch, uint64_t description, ...) {{
  va_list operands;
  va_start(operands, description);
  gpuinst::detail::Arguments arguments(launch, description, &operands);
  va_end(operands);
  if (!arguments.is_called()) return;
{}  {statement};
}}
",
        probe.name,
        wrapper::kinds(probe).map(read).collect::<String>(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn release(version: &str) -> Result<Release> {
        let folder = tempfile::tempdir()?;
        let core = folder.path().join("core");
        fs::create_dir(&core)?;
        fs::write(core.join("nvbit.h"), format!("#pragma once\n#define NVBIT_VERSION \"{version}\"\n"))?;
        fs::write(core.join("libnvbit.a"), "")?;
        assert_eq!(Release::at(&core).is_ok(), Release::at(folder.path()).is_ok());
        Release::at(folder.path())
    }

    #[test]
    fn an_old_version_is_refused_with_those_that_were_tried() {
        assert_eq!(release("1.7.7.1").unwrap().version, "1.7.7.1");
        assert_eq!(release("1.10").unwrap().version, "1.10");
        let message = release("1.7.5").unwrap_err().to_string();
        assert!(message.contains("1.7.5") && message.contains(TRIED[0]), "{message}");
    }

    /// Only a probe with a result needs a header of NVBit's.
    #[test]
    fn wrappers_compile_for_every_gpu_that_has_what_the_probe_uses() {
        let (toolkit, folder) = (Toolkit::find().unwrap(), tempfile::tempdir().unwrap());
        let (path, release) = (folder.path().join("probes.cu"), release("1.7.7.1").unwrap());
        let probe = r#"#include <gpuinst.cuh>
            GPUINST_PROBE void note(bool flag, double real, gpuinst::List list, uint32_t* out) {
              float least = real;
              asm("min.NaN.f32 %0, %0, 0f3f800000;" : "+f"(least));
              *out = flag + least + list[0];
            }"#;
        fs::write(&path, probe).unwrap();
        let source = Source::new(&toolkit, &path, &folder.path().join("out")).unwrap();
        let declared = crate::dwarf::read(&source.describe().unwrap().0).unwrap();
        let (fatbin, prefix) = release.probes(&source, &declared).unwrap();
        assert!(fatbin.architectures.contains(&90) && !fatbin.architectures.contains(&75), "{fatbin:?}");
        assert!(String::from_utf8_lossy(&fs::read(fatbin.path).unwrap()).contains(&format!("{prefix}note")));
    }

    #[test]
    fn a_folder_without_nvbit_is_refused() {
        let empty = tempfile::tempdir().unwrap();
        assert!(Release::at(empty.path()).unwrap_err().to_string().contains("nvbit.h and libnvbit.a"));
        assert!(Release::at("core".as_ref()).unwrap_err().to_string().contains("absolute"));
    }
}
