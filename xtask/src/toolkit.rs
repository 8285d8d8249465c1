//! Finds a CUDA 13 toolkit, or installs one from NVIDIA's wheels without root.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::{lock, output, workspace_root};

/// All are pinned, or pip would pair nvcc with newer parts. The two disassemblers have no 13.0 wheel.
const CUDA_WHEELS: [&str; 8] = [
    "nvidia-cuda-nvcc==13.0.88",
    "nvidia-nvvm==13.0.88",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-cuda-runtime==13.0.96",
    "nvidia-cuda-cccl==13.0.85",
    "nvidia-cuda-cupti==13.0.85",
    "nvidia-cuda-nvdisasm==13.2.86",
    "nvidia-cuda-cuobjdump==13.2.86",
];

/// The newest release's wheels with `cuda.h` and CUPTI. They share one include folder.
const NEWEST_HEADER_WHEELS: [&str; 2] = ["nvidia-cuda-runtime==13.5.76", "nvidia-cuda-cupti==13.5.76"];
const OLDEST_HEADER_WHEELS: [&str; 2] =
    ["nvidia-cuda-runtime-cu12==12.5.82", "nvidia-cuda-cupti-cu12==12.5.82"];

/// An end of the range of CUDA releases that gpuinst supports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Release {
    /// CUDA 12.5.
    Oldest,
    /// The newest that has wheels.
    Newest,
}

impl Release {
    /// Both of them.
    pub const ALL: [Self; 2] = [Self::Oldest, Self::Newest];

    /// `oldest` or `newest`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Oldest => "oldest",
            Self::Newest => "newest",
        }
    }

    /// Its wheels with ptxas. CUDA 12 has none with nvcc, a linker or a disassembler.
    pub(crate) fn program_wheels(self) -> &'static [&'static str] {
        match self {
            Self::Oldest => &["nvidia-cuda-nvcc-cu12==12.5.82"],
            Self::Newest => &[
                "nvidia-cuda-nvcc==13.5.79.post1",
                "nvidia-nvvm==13.5.79",
                "nvidia-cuda-crt==13.5.79",
                "nvidia-cuda-runtime==13.5.76",
                "nvidia-cuda-cccl==13.3.5.0.6",
                "nvidia-cuda-nvdisasm==13.5.76",
                "nvidia-cuda-cuobjdump==13.5.76",
            ],
        }
    }

    /// The path of its program `name`, which is installed on first use.
    pub fn bin(self, name: &str) -> Result<PathBuf> {
        let wheels = install_wheels(&format!("{}-programs", self.name()), self.program_wheels())?;
        let root = if self == Self::Oldest { "nvidia/cuda_nvcc" } else { "nvidia/cu13" };
        Ok(wheels.join(root).join("bin").join(name))
    }

    /// The folders that hold the `include` of its driver API, and the `include` and `lib` of its CUPTI.
    /// They are installed on first use.
    pub fn runtime_and_cupti(self) -> Result<[PathBuf; 2]> {
        Ok(match self {
            Self::Oldest => {
                let wheels = install_wheels("oldest-headers", &OLDEST_HEADER_WHEELS)?;
                ["nvidia/cuda_runtime", "nvidia/cuda_cupti"].map(|root| wheels.join(root))
            }
            Self::Newest => {
                let root = install_wheels("newest-headers", &NEWEST_HEADER_WHEELS)?.join("nvidia/cu13");
                [root.clone(), root]
            }
        })
    }
}

/// A CUDA 13 toolkit that has nvcc, nvdisasm and cuobjdump.
#[derive(Clone, Debug)]
pub struct Toolkit(gpuinst_build::Toolkit);

impl Toolkit {
    /// The first such toolkit in the places where probes' builds look for one. If there is none, the
    /// pinned wheels, which are installed on first use into one of those places.
    pub fn find() -> Result<Self> {
        // The wheels in `target` may be another set than is pinned now.
        let target = workspace_root().join("target");
        let mut roots = gpuinst_os::toolkit::for_builds().filter(|root| !root.starts_with(&target));
        if let Some(installed) = roots.find_map(|root| Self::at(&root)) {
            return Ok(installed);
        }
        let wheels = install_wheels("cuda", &CUDA_WHEELS)
            .context("found no CUDA 13 toolkit and cannot install one: set CUDA_HOME")?;
        Self::at(&wheels.join(gpuinst_os::toolkit::IN_WHEELS))
            .with_context(|| format!("the nvcc in {} does not run: set CUDA_HOME", wheels.display()))
    }

    /// What nvcc makes of `source` with `options`.
    pub fn compile(&self, source: &str, options: &str) -> Result<Vec<u8>> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("source.cu"), source)?;
        output(
            self.nvcc()
                .args(options.split_whitespace())
                .args(["source.cu", "-o", "made"])
                .current_dir(&folder),
        )?;
        Ok(fs::read(folder.path().join("made"))?)
    }

    fn at(root: &Path) -> Option<Self> {
        let toolkit = gpuinst_build::Toolkit::at(root).ok()?;
        let complete = ["nvdisasm", "cuobjdump"].iter().all(|name| toolkit.bin(name).is_file());
        (complete && toolkit.version().contains("release 13.")).then_some(Self(toolkit))
    }
}

impl Deref for Toolkit {
    type Target = gpuinst_build::Toolkit;
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// The include folder of the newest CUDA that gpuinst supports, with `cuda.h` and CUPTI's headers.
/// Its wheels are installed on first use.
pub fn newest_headers() -> Result<PathBuf> {
    Release::Newest.runtime_and_cupti().map(|[runtime, _]| runtime.join("include"))
}

/// The include folder that holds `nvtx3`. Its wheel is installed on first use.
pub fn nvtx_headers() -> Result<PathBuf> {
    Ok(install_wheels("nvtx", &["nvidia-nvtx==13.0.85"])?.join("nvidia/cu13/include"))
}

/// Runs this test program again with the pinned libclang, unless it has that one. True if it has been run and passed.
pub fn rerun_with_libclang() -> Result<bool> {
    let libclang = install_wheels("clang", &["libclang==18.1.1"])?.join("clang/native");
    if env::var_os("LIBCLANG_PATH").is_some_and(|path| path == libclang) {
        return Ok(false);
    }
    // bindgen finds libclang through this variable, which only a new process can safely be given.
    output(Command::new(env::current_exe()?).env("LIBCLANG_PATH", libclang))?;
    Ok(true)
}

/// Installs exactly `wheels` (`name==version`, without their dependencies) into `target/wheels/<name>`
/// and gives that folder. It does nothing if they are there, and replaces any other set.
pub fn install_wheels(name: &str, wheels: &[&str]) -> Result<PathBuf> {
    let parent = workspace_root().join("target/wheels");
    let _lock = lock(&parent)?;
    let folder = parent.join(name);
    let pins = wheels.join("\n");
    if fs::read_to_string(folder.join("pins.txt")).is_ok_and(|installed| installed == pins) {
        return Ok(folder);
    }

    eprintln!("installing {} into {}", wheels.join(" "), folder.display());
    let scratch = tempfile::tempdir_in(&parent)?;
    let staged = scratch.path().join("wheels");
    output(
        pip(scratch.path())?
            .args(["install", "--quiet", "--disable-pip-version-check", "--no-deps", "--only-binary=:all:"])
            .arg("--target")
            .arg(&staged)
            .args(wheels),
    )?;
    fs::write(staged.join("pins.txt"), pins)?;
    if folder.exists() {
        fs::rename(&folder, scratch.path().join("replaced"))?;
    }
    fs::rename(staged, &folder)?;
    Ok(folder)
}

/// A pip command: the system's, or else that of a virtual environment made in `scratch`.
fn pip(scratch: &Path) -> Result<Command> {
    let of = |python: &Path| {
        let mut command = Command::new(python);
        command.args(["-m", "pip"]);
        command
    };
    let system = Path::new("python3");
    if output(of(system).arg("--version")).is_ok() {
        return Ok(of(system));
    }
    let environment = scratch.join("venv");
    output(Command::new(system).args(["-m", "venv"]).arg(&environment))
        .context("installing wheels needs python3 with pip or venv")?;
    Ok(of(&environment.join("bin/python")))
}
