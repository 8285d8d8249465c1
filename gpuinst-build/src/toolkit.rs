//! Finds the CUDA compiler.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::run;

pub(crate) const VARIABLES: [&str; 2] = ["CUDA_HOME", "CUDA_PATH"];
const OLDEST_RELEASE: u32 = 13;
/// Where NVIDIA's wheels put the toolkit, within the folder that pip installs into.
const IN_WHEELS: &str = "nvidia/cu13";

/// A CUDA toolkit whose nvcc runs, of release 13 or later.
#[derive(Clone, Debug)]
pub struct Toolkit {
    root: PathBuf,
    version: String,
}

impl Toolkit {
    /// The first usable toolkit among the [`candidates`](Self::candidates).
    pub fn find() -> Result<Self> {
        let mut rejected = String::new();
        for root in Self::candidates() {
            match Self::at(&root) {
                Ok(toolkit) => return Ok(toolkit),
                Err(why) if root.exists() => rejected += &format!("\n  {}: {why:#}", root.display()),
                Err(_) => {}
            }
        }
        bail!(
            "found no nvcc of CUDA {OLDEST_RELEASE} or later in CUDA_HOME, CUDA_PATH, PATH, /usr/local/cuda or \
             Python's packages. Set CUDA_HOME, or fetch NVIDIA's wheels: with `cargo xtask setup` in gpuinst's \
             repository, or with `pip install 'cuda-toolkit[nvcc,cccl]==13.0.*'`{rejected}"
        )
    }

    /// Where a toolkit may be, in order: `CUDA_HOME`, `CUDA_PATH`, each nvcc on `PATH`, `/usr/local/cuda`,
    /// the wheels that `cargo xtask` installs, and those among Python's packages.
    pub fn candidates() -> impl Iterator<Item = PathBuf> {
        let named = VARIABLES.into_iter().filter_map(env::var_os).filter(|root| !root.is_empty());
        let path: Vec<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
        let on_path = path.into_iter().filter_map(|folder| {
            Some(folder.join("nvcc").canonicalize().ok()?.parent()?.parent()?.to_owned())
        });
        // Above the crate that is being built, or above this one if that is a tool outside the repository.
        let crates = env::var_os("CARGO_MANIFEST_DIR").into_iter().chain([env!("CARGO_MANIFEST_DIR").into()]);
        let fetched = crates.flat_map(|folder| {
            Path::new(&folder).ancestors().map(|above| above.join("target/wheels/cuda")).collect::<Vec<_>>()
        });
        let wheels = fetched.chain(std::iter::once_with(python_folders).flatten());
        let installed = named.map(PathBuf::from).chain(on_path).chain(["/usr/local/cuda".into()]);
        installed.chain(wheels.map(|folder| folder.join(IN_WHEELS)))
    }

    /// The toolkit whose `bin` and `include` are in `root`.
    pub fn at(root: &Path) -> Result<Self> {
        let root = root.canonicalize()?;
        let (version, _) = run(Command::new(root.join("bin/nvcc")).arg("--version"))?;
        let release =
            version.split_once("release ").and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
        let release: u32 = release.context("its nvcc names no release")?;
        ensure!(release >= OLDEST_RELEASE, "it is CUDA {release}");
        Ok(Self { root, version })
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

fn python_folders() -> Vec<PathBuf> {
    let printed = run(Command::new("python3").args(["-c", "import sys; print(*sys.path, sep='\\n')"]));
    let (folders, _) = printed.unwrap_or_default();
    folders.lines().filter(|folder| !folder.is_empty()).map(PathBuf::from).collect()
}
