//! The old glibc that the packages are linked against, so that they run wherever PyTorch's do.

use std::process::Command;

use anyhow::Result;
use xtask::{output, workspace_root};

const PACKAGE: &str = "sysroot_linux-64=2.28";

/// The linker's arguments for it. Without micromamba there are none, and the packages need this machine's glibc.
pub fn link_arguments() -> Result<Vec<String>> {
    let prefix = workspace_root().join("target/wheels/sysroot");
    let root = prefix.join("x86_64-conda-linux-gnu/sysroot");
    if !root.is_dir() {
        if output(Command::new("micromamba").arg("--version")).is_err() {
            println!("micromamba is not installed, so the packages are linked against this machine's glibc");
            return Ok(Vec::new());
        }
        output(
            Command::new("micromamba").args(["create", "-y", "-c", "conda-forge", PACKAGE, "-p"]).arg(prefix),
        )?;
    }
    let root = root.display();
    let folders = [format!("--sysroot={root}"), format!("-B{root}/usr/lib64"), format!("-L{root}/usr/lib64")];
    // This machine's libgcc_s needs a newer glibc, but it is not shipped.
    Ok(folders.into_iter().chain(["-Wl,--allow-shlib-undefined".into()]).collect())
}
