//! Makes a wheel of the archive's tree and the Python package.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use xtask::toolkit::install_wheels;
use xtask::{output, workspace_root};

use super::files::{LICENCES, VERSION, write};
use super::notices;

/// pip does not know the driver, so there is a CUPTI for each major release. These admit the versions that
/// PyTorch's builds pin.
const DEPENDENCIES: [&str; 3] =
    ["nvidia-cuda-cupti>=13,<14", "nvidia-cuda-cupti-cu12>=12.1,<13", "nvidia-cuda-nvdisasm>=13,<14"];
/// The libraries that a manylinux wheel may expect of the system, as far as we need them.
const OF_THE_SYSTEM: [&str; 7] = [
    "ld-linux-x86-64.so.2",
    "libc.so.6",
    "libdl.so.2",
    "libgcc_s.so.1",
    "libm.so.6",
    "libpthread.so.0",
    "librt.so.1",
];

/// Takes `tree` apart, and gives the wheel, which is in `scratch`. Its tag is what `binaries` need.
pub fn pack(tree: &Path, binaries: &[PathBuf], scratch: &Path) -> Result<PathBuf> {
    let needs = output(Command::new("objdump").arg("-p").args(binaries).env("LC_ALL", "C"))?;
    let tag = format!("py3-none-{}", platform(&needs)?);
    let (root, name) = (scratch.join("wheel"), format!("gpuinst-{VERSION}"));
    let [data, info] = ["data", "dist-info"].map(|kind| root.join(format!("{name}.{kind}")));

    fs::create_dir_all(info.join("licenses"))?;
    let mut metadata = format!(
        "Metadata-Version: 2.4\nName: gpuinst\nVersion: {VERSION}\nSummary: Binary instrumentation for NVIDIA GPUs\n\
         License-Expression: {}\nDescription-Content-Type: text/markdown\n",
        env!("CARGO_PKG_LICENSE")
    );
    for licence in LICENCES.into_iter().chain([notices::FILE]) {
        fs::copy(tree.join("share/doc/gpuinst").join(licence), info.join("licenses").join(licence))?;
        metadata += &format!("License-File: {licence}\n");
    }
    metadata.extend(DEPENDENCIES.map(|dependency| format!("Requires-Dist: {dependency}\n")));
    write(
        &info.join("METADATA"),
        metadata + "\n" + &fs::read_to_string(workspace_root().join("README.md"))?,
    )?;
    write(
        &info.join("WHEEL"),
        format!("Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\nTag: {tag}\n"),
    )?;

    fs::create_dir(root.join("gpuinst"))?;
    for file in
        fs::read_dir(workspace_root().join("python/gpuinst"))?.flatten().filter(|it| it.path().is_file())
    {
        fs::copy(file.path(), root.join("gpuinst").join(file.file_name()))?;
    }
    fs::create_dir(&data)?;
    fs::rename(tree.join("bin"), data.join("scripts"))?;
    fs::rename(tree, data.join("data"))?;
    let mut python = Command::new("python3");
    python.env("PYTHONPATH", install_wheels("wheel", &["wheel==0.45.1"])?);
    output(python.args(["-m", "wheel", "pack", "--dest-dir"]).arg(scratch).arg(root))?;
    Ok(scratch.join(format!("{name}-{tag}.whl")))
}

/// The oldest manylinux that has all that `objdump -p` says is needed.
fn platform(needs: &str) -> Result<String> {
    for library in needs.lines().filter_map(|line| line.trim().strip_prefix("NEEDED")).map(str::trim) {
        ensure!(OF_THE_SYSTEM.contains(&library), "the build needs {library}, which a wheel cannot count on");
    }
    let versions = needs.split_whitespace().filter_map(|word| word.strip_prefix("GLIBC_2."));
    let minors = versions.filter_map(|version| version.split('.').next()?.parse::<u32>().ok());
    Ok(format!("manylinux_2_{}_x86_64", minors.max().context("objdump names no version of glibc")?))
}

#[cfg(test)]
mod tests {
    use super::platform;

    #[test]
    fn the_tag_is_the_newest_glibc_that_is_needed() {
        let needs = "  NEEDED  libc.so.6\n 0x0 0x00 05 GLIBC_2.9\n 0x0 0x00 03 GLIBC_2.34\n 0x0 0x00 04 GLIBC_2.3.4\n";
        assert_eq!(platform(needs).unwrap(), "manylinux_2_34_x86_64");
        let refusal = platform(&format!("{needs}  NEEDED  libcuda.so.1\n")).unwrap_err();
        assert!(refusal.to_string().contains("needs libcuda.so.1"), "{refusal}");
    }
}
