//! Finds a CUDA 13 toolkit, or installs one from NVIDIA's wheels without root.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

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

/// A CUDA 13 toolkit that has nvcc, nvdisasm and cuobjdump.
#[derive(Clone, Debug)]
pub struct Toolkit {
    root: PathBuf,
    version: String,
}

impl Toolkit {
    /// The first usable toolkit among `CUDA_HOME`, `CUDA_PATH`, each nvcc on `PATH` and
    /// `/usr/local/cuda`. If there is none, the pinned wheels, which are installed on first use.
    pub fn find() -> Result<Self> {
        let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
        let path = env::var_os("PATH").unwrap_or_default();
        let on_path = env::split_paths(&path).filter_map(|folder| {
            Some(folder.join("nvcc").canonicalize().ok()?.parent()?.parent()?.to_owned())
        });
        let mut roots = named.chain(on_path).chain([PathBuf::from("/usr/local/cuda")]);
        if let Some(installed) = roots.find_map(|root| Self::at(&root)) {
            return Ok(installed);
        }
        let wheels = install_wheels("cuda", &CUDA_WHEELS)
            .context("found no CUDA 13 toolkit and cannot install one: set CUDA_HOME")?;
        Self::at(&wheels.join("nvidia/cu13"))
            .with_context(|| format!("the nvcc in {} does not run: set CUDA_HOME", wheels.display()))
    }

    fn at(root: &Path) -> Option<Self> {
        let root = root.canonicalize().ok()?;
        let version = output(Command::new(root.join("bin/nvcc")).arg("--version")).ok()?;
        let complete = ["nvdisasm", "cuobjdump"].iter().all(|name| root.join("bin").join(name).is_file());
        (complete && version.contains("release 13.")).then_some(Self { root, version })
    }

    /// The folder that holds `bin` and `include`.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// What `nvcc --version` prints.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The path of the toolkit's program `name`.
    pub fn bin(&self, name: &str) -> PathBuf {
        self.root.join("bin").join(name)
    }

    /// An nvcc command that can link host programs too.
    pub fn nvcc(&self) -> Command {
        let mut nvcc = Command::new(self.bin("nvcc"));
        // The wheels keep their libraries in `lib`, where nvcc does not look.
        let libraries = self.root.join("lib");
        if libraries.is_dir() {
            nvcc.arg("-L").arg(libraries);
        }
        nvcc
    }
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
