//! Where a CUDA toolkit, or NVIDIA's wheels of one, may be installed.
//!
//! There are two searches over the same places: [`toolkits`] for CUPTI and nvdisasm, and [`for_builds`] for nvcc.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The variables that name a toolkit.
pub const VARIABLES: [&str; 2] = ["CUDA_HOME", "CUDA_PATH"];
/// Where NVIDIA's wheels put the toolkit, within the folder that pip installs into.
pub const IN_WHEELS: &str = "nvidia/cu13";
/// Names the `gpuinst` command that has started this program.
pub const COMMAND_VARIABLE: &str = "GPUINST_RUN_COMMAND";
/// A link of this name beside a tool's library leads to the command that has unpacked it.
pub const COMMAND_LINK: &str = "unpacked-by";

/// The folders that may hold CUPTI or nvdisasm, best first. This starts no process, so it is safe in the user's.
pub fn toolkits() -> Vec<PathBuf> {
    let mut roots = beside_loaded_runtime();
    roots.extend(installed());
    let named = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable);
    let python = on_path("python3").next().and_then(|python| prefix_of(&python));
    let user = variable("HOME").map(|home| home.join(".local"));
    for prefix in own_prefixes().chain(named).chain(python).chain(user) {
        roots.extend(wheels(&prefix));
        roots.push(prefix);
    }
    // We are built into a folder of `target`.
    let ours = variable("CUDA_INJECTION64_PATH").into_iter().chain(env::current_exe());
    roots.extend(ours.filter_map(|file| Some(fetched_into(&file.parent()?.join("..")))));
    roots.dedup();
    roots
}

/// The folders that may hold nvcc, best first. Python's packages come last, since they often lack some headers.
pub fn for_builds() -> impl Iterator<Item = PathBuf> {
    // Above the crate that is being built, or above this one if that is a tool outside the repository.
    let crates = variable("CARGO_MANIFEST_DIR").into_iter().chain([env!("CARGO_MANIFEST_DIR").into()]);
    let fetched = crates.flat_map(|folder| {
        Vec::from_iter(folder.ancestors().map(|above| fetched_into(&above.join("target"))))
    });
    let of_python = std::iter::once_with(python_path).flatten().map(|folder| folder.join(IN_WHEELS));
    installed().into_iter().chain(fetched).chain(of_python)
}

/// `CUDA_HOME`, `CUDA_PATH`, the toolkit of each nvcc on `PATH`, and `/usr/local/cuda`.
fn installed() -> Vec<PathBuf> {
    // An nvcc may be a link into its toolkit.
    let compilers = on_path("nvcc").flat_map(|nvcc| nvcc.canonicalize().into_iter().chain([nvcc]));
    let named = VARIABLES.into_iter().filter_map(variable);
    let mut roots = Vec::from_iter(named.chain(compilers.filter_map(|nvcc| prefix_of(&nvcc))));
    roots.push("/usr/local/cuda".into());
    roots.dedup();
    roots
}

/// Beside a CUDA runtime that the program has loaded, the version is likely to be the right one.
fn beside_loaded_runtime() -> Vec<PathBuf> {
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let loaded = maps.lines().filter(|line| line.contains("/libcudart.so"));
    let mut roots = Vec::from_iter(loaded.filter_map(|line| prefix_of(line[line.find('/')?..].as_ref())));
    roots.extend(roots.clone().iter().map(|root| root.with_file_name("cuda_cupti")));
    roots
}

/// The folders whose `bin` may hold our command. pip has installed its dependencies there too, and that
/// environment need be neither active nor the program's.
fn own_prefixes() -> impl Iterator<Item = PathBuf> {
    named_commands().chain(env::current_exe()).filter_map(|command| prefix_of(&command))
}

/// The command `gpuinst`: the one that has started this program or unpacked its tool, or else the one on `PATH`.
pub fn own_command() -> Option<PathBuf> {
    let on_path = search_path().into_iter().map(|folder| folder.join("gpuinst"));
    named_commands().chain(on_path).find(|command| command.is_file())
}

fn named_commands() -> impl Iterator<Item = PathBuf> {
    let library = variable("CUDA_INJECTION64_PATH");
    let linked = library.and_then(|library| fs::read_link(library.with_file_name(COMMAND_LINK)).ok());
    let beside = variable("CUDA_INJECTION64_PATH").map(|library| library.with_file_name("gpuinst"));
    variable(COMMAND_VARIABLE).into_iter().chain(linked).chain(beside.filter(|command| command.is_file()))
}

/// Where NVIDIA's wheels are, if pip has installed them with `prefix` as its prefix or its `--target`.
fn wheels(prefix: &Path) -> Vec<PathBuf> {
    let versions =
        ["lib", "lib64"].into_iter().flat_map(|lib| fs::read_dir(prefix.join(lib))).flatten().flatten();
    let versions = versions.filter(|entry| entry.file_name().to_string_lossy().starts_with("python3"));
    let packages =
        versions.flat_map(|version| ["site-packages", "dist-packages"].map(|it| version.path().join(it)));
    let packages = packages.chain([prefix.into()]);
    packages.flat_map(|folder| [IN_WHEELS, "nvidia/cuda_cupti"].map(|wheel| folder.join(wheel))).collect()
}

/// Where `cargo xtask` installs the wheels.
fn fetched_into(target: &Path) -> PathBuf {
    target.join("wheels/cuda").join(IN_WHEELS)
}

/// The folders of Python's `sys.path`.
fn python_path() -> Vec<PathBuf> {
    let python = Command::new("python3").args(["-c", "import sys; print(*sys.path, sep='\\n')"]).output();
    let printed = python.map(|it| it.stdout).unwrap_or_default();
    String::from_utf8_lossy(&printed).lines().filter(|line| !line.is_empty()).map(PathBuf::from).collect()
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The folder above the `bin` or `lib` that holds `file`.
fn prefix_of(file: &Path) -> Option<PathBuf> {
    Some(file.parent()?.parent()?.into())
}

/// The folders of `PATH`.
pub fn search_path() -> Vec<PathBuf> {
    env::var_os("PATH").iter().flat_map(env::split_paths).collect()
}

fn on_path(program: &str) -> impl Iterator<Item = PathBuf> {
    search_path().into_iter().map(move |folder| folder.join(program)).filter(|file| file.is_file())
}

/// A program of the toolkit: on `PATH`, or else the first that is installed.
pub fn program(name: &Path) -> Option<PathBuf> {
    let folders = search_path().into_iter().chain(toolkits().into_iter().map(|root| root.join("bin")));
    folders.map(|folder| folder.join(name)).find(|file| file.is_file())
}

/// The installed files of CUPTI that have this name, in the order of `roots`.
pub fn cupti_files(roots: &[PathBuf], name: &str) -> Vec<PathBuf> {
    let folders =
        ["lib", "lib64", "extras/CUPTI/lib64", "targets/x86_64-linux/lib", "targets/sbsa-linux/lib"];
    let files = roots.iter().flat_map(|root| folders.map(|folder| root.join(folder).join(name)));
    files.filter(|file| file.is_file()).collect()
}
