//! What `gpuinst selftest` has found on a GPU. Where the project has never run, added code needs its verdict.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fmt, io};

use anyhow::{Context, Result, bail, ensure};
use gpuinst_cuda::{Device, nvtx};
use gpuinst_os::{self as os, cache_folder, toolkit};
use gpuinst_sass::probing::Probing;
use gpuinst_sass::{Control, Family, Instruction, Kernel};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// A kind of added code, or of kernel, that is tested by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    Counters,
    Probes,
    FastPaths,
    WarpEnds,
    Calls,
    Copies,
    Matrices,
    TensorMemory,
    HandWritten,
}

impl Part {
    /// Those that must have passed before `kernel` is rewritten with `probing`.
    fn needed(kernel: &Kernel, probing: &Probing) -> BTreeSet<Self> {
        let of_instruction = |at: &Instruction| match at.family() {
            _ if at.control() == Control::Call => Some(Self::Calls),
            Family::LDGSTS => Some(Self::Copies),
            Family::LDTM | Family::STTM => Some(Self::TensorMemory),
            family if family.is_tensor_memory_mma() => Some(Self::TensorMemory),
            family => family.is_mma().then_some(Self::Matrices),
        };
        let of_plan = [
            Some(Self::Counters),
            kernel.is_hand_written().then_some(Self::HandWritten),
            probing.all_calls().next().map(|_| Self::Probes),
            probing.fast_paths.first().map(|_| Self::FastPaths),
            probing.warp_end.as_ref().map(|_| Self::WarpEnds),
        ];
        kernel.instructions().iter().map(of_instruction).chain(of_plan).flatten().collect()
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// For each part that was tested, what went wrong, if anything did.
pub type Failures = BTreeMap<Part, Option<String>>;

/// It is stored as JSON, which is also the report that a user sends.
#[derive(Debug, Serialize, Deserialize)]
pub struct Verdict {
    gpu: String,
    architecture: u32,
    driver: String,
    build: String,
    pub failures: Failures,
}

impl Verdict {
    /// For the driver that this process has loaded.
    pub fn new(device: &Device, build: &str, failures: Failures) -> Self {
        // Its real name ends in the driver's version.
        let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
        let driver =
            maps.lines().filter_map(|line| line.rsplit('/').next()).find(|it| it.starts_with("libcuda.so"));
        let (gpu, driver) = (device.name.clone(), driver.unwrap_or_default().into());
        Self { gpu, architecture: device.architecture, driver, build: build.into(), failures }
    }

    /// The stored verdict for `device`, or else a new one. Of several processes, one runs the test and the others wait.
    pub fn obtain(device: &Device, build: &str) -> Result<Self> {
        let mut verdict = Self::new(device, build, Failures::new());
        let path = verdict.path();
        // Without a cache, each process runs the test.
        let _lock = path.as_deref().and_then(|path| lock(path).ok());
        if let Some(stored) = path.and_then(|path| serde_json::from_slice(&fs::read(path).ok()?).ok()) {
            return Ok(stored);
        }
        verdict.failures = ask(build, &["--device", &device.ordinal.to_string()])?;
        drop(verdict.store());
        Ok(verdict)
    }

    /// Where it is kept, unless there is no cache folder.
    fn path(&self) -> Option<PathBuf> {
        let key = xxh3_64([&*self.gpu, &self.driver, &self.build].join("\0").as_bytes());
        Some(cache_folder()?.join(format!("selftest-sm{}-{key:016x}.json", self.architecture)))
    }

    pub fn store(&self) -> Result<PathBuf> {
        let path = self.path().context("there is no cache folder: set GPUINST_CACHE")?;
        let mut file = tempfile::NamedTempFile::new_in(folder_of(&path)?)?;
        let text = serde_json::to_string_pretty(self)? + "\n";
        os::without_write_signals(|| file.write_all(text.as_bytes()))?;
        file.persist(&path)?;
        Ok(path)
    }

    pub fn is_perfect(&self) -> bool {
        self.failures.values().all(Option::is_none)
    }

    /// Fails unless `part` has passed.
    pub fn require(&self, part: Part) -> Result<()> {
        if self.failures.get(&part) == Some(&None) {
            return Ok(());
        }
        let report = self.path().filter(|path| path.is_file());
        let report = report.map_or(String::new(), |path| format!("; please send us {}", path.display()));
        bail!("the part `{part}` of `gpuinst selftest` has not passed on {}{report}", self.gpu)
    }

    /// Fails unless every part has passed that `kernel` needs with `probing`.
    pub fn allow(&self, kernel: &Kernel, probing: &Probing) -> Result<()> {
        Part::needed(kernel, probing).into_iter().try_for_each(|part| self.require(part))
    }
}

/// Whether the self-test passes whole on each GPU for which `needs_it` holds. It calls nothing in the driver.
pub fn all_pass(build: &str, needs_it: impl Fn(&Device) -> bool) -> bool {
    let passes = |device: &Device| Verdict::obtain(device, build).is_ok_and(|verdict| verdict.is_perfect());
    ask::<Vec<Device>>(build, &["--list"]).is_ok_and(|all| all.iter().filter(|it| needs_it(it)).all(passes))
}

fn folder_of(path: &Path) -> io::Result<&Path> {
    let folder = path.parent().ok_or(io::ErrorKind::NotFound)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map(|()| folder)
}

fn lock(verdict: &Path) -> io::Result<File> {
    let file = File::options().create(true).append(true).open(folder_of(verdict)?.join("selftest.lock"))?;
    file.lock().map(|()| file)
}

/// The answer of `gpuinst selftest`, which has time limits of its own.
fn ask<T: DeserializeOwned>(build: &str, arguments: &[&str]) -> Result<T> {
    let program =
        toolkit::own_command().context("the command gpuinst, which has the self-test, is not on PATH")?;
    let mut command = Command::new(&program);
    command.args(["selftest", "--for-build", build]).args(arguments).stdin(Stdio::null());
    command.env_remove("CUDA_INJECTION64_PATH").env_remove(nvtx::VARIABLE);
    let output = command.output().with_context(|| format!("cannot run {}", program.display()))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{}", complaint.trim().trim_start_matches("gpuinst: "));
    Ok(serde_json::from_slice(&output.stdout)?)
}
