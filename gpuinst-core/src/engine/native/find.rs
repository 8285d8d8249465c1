//! Where CUPTI and the toolkit's programs may be installed.

use std::path::{Path, PathBuf};
use std::{env, fs};

/// CUPTI's names, the newest first.
pub const CUPTI_NAMES: [&str; 2] = ["libcupti.so.13", "libcupti.so.12"];

/// The folders of `PATH`.
pub fn search_path() -> Vec<PathBuf> {
    env::var_os("PATH").iter().flat_map(env::split_paths).collect()
}

/// The folders that may hold a toolkit, or NVIDIA's wheels of one.
pub fn toolkits() -> Vec<PathBuf> {
    // Beside a CUDA library that the program has loaded, the version is likely to be the right one.
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let loaded = maps
        .lines()
        .filter(|line| line.contains("/libcudart.so"))
        .filter_map(|line| line.find('/').map(|at| &line[at..]));
    let mut roots: Vec<PathBuf> =
        loaded.filter_map(|file| Some(Path::new(file).parent()?.parent()?.into())).collect();
    roots.extend(roots.clone().iter().map(|root| root.with_file_name("cuda_cupti")));

    roots.extend(["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from));
    let with = |program: &str| {
        let folder = search_path().into_iter().find(|folder| folder.join(program).is_file())?;
        Some(folder.parent()?.to_owned())
    };
    roots.extend(with("nvcc"));
    roots.push("/usr/local/cuda".into());

    let user = env::var_os("HOME").map(|home| Path::new(&home).join(".local"));
    let pythons = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    for prefix in pythons.chain(with("python3")).chain(user) {
        let versions = fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten();
        for version in versions.filter(|entry| entry.file_name().to_string_lossy().starts_with("python3")) {
            roots.extend(
                ["cu13", "cuda_cupti"].map(|wheel| version.path().join("site-packages/nvidia").join(wheel)),
            );
        }
        roots.push(prefix);
    }
    // `cargo xtask` installs the wheels beside the folder that it builds us into.
    let ours = env::var_os("CUDA_INJECTION64_PATH").map(PathBuf::from).into_iter().chain(env::current_exe());
    roots.extend(ours.filter_map(|file| Some(file.parent()?.join("../wheels/cuda/nvidia/cu13"))));
    roots.dedup();
    roots
}

/// A program of the toolkit: on `PATH`, or else the first that is installed.
pub fn program(name: &Path) -> Option<PathBuf> {
    let folders = search_path().into_iter().chain(toolkits().into_iter().map(|root| root.join("bin")));
    folders.map(|folder| folder.join(name)).find(|file| file.is_file())
}

/// The files to try for CUPTI, for one of its names. A bare name is left to the dynamic linker.
pub fn cupti_candidates(name: &str) -> Vec<PathBuf> {
    let folders =
        ["lib", "lib64", "extras/CUPTI/lib64", "targets/x86_64-linux/lib", "targets/sbsa-linux/lib"];
    let files = toolkits().into_iter().flat_map(|root| folders.map(|folder| root.join(folder).join(name)));
    files.filter(|file| file.is_file()).chain([name.into()]).collect()
}
