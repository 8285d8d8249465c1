//! Runs cargo and other programs in the workspace.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use xtask::workspace_root;

/// What would be published. gpuinst-core depends on all the others.
pub const LIBRARY_CRATES: [&str; 10] = [
    "gpuinst-api",
    "gpuinst-build",
    "gpuinst-core",
    "gpuinst-cuda",
    "gpuinst-macros",
    "gpuinst-nvbit-sys",
    "gpuinst-os",
    "gpuinst-results",
    "gpuinst-runtime",
    "gpuinst-sass",
];

/// Runs `command` in the workspace, with its output shown.
pub fn show(command: &mut Command) -> Result<()> {
    let status = command
        .current_dir(workspace_root())
        .status()
        .with_context(|| format!("cannot start {command:?}"))?;
    ensure!(status.success(), "{command:?} failed ({status})");
    Ok(())
}

pub fn cargo(arguments: &[&str]) -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(arguments);
    cargo
}

/// What `cargo metadata` says with this option.
pub fn metadata(option: &str) -> Result<serde_json::Value> {
    let mut command = cargo(&["metadata", "--format-version=1", option]);
    Ok(serde_json::from_str(&xtask::output(command.current_dir(workspace_root()))?)?)
}

/// What builds the command and every tool.
pub fn release_build() -> Command {
    cargo(&[
        "build",
        "--release",
        "--workspace",
        "--exclude=xtask",
        "--exclude=gpuinst-fuzz",
        "--exclude=compat_*",
    ])
}

/// Runs that, and gives the folder that holds them.
pub fn build_release() -> Result<PathBuf> {
    show(&mut release_build())?;
    Ok(target_folder()?.join("release"))
}

/// We were built into its `debug`, wherever it is.
pub fn target_folder() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.ancestors().nth(2).context("xtask lies in no target folder")?.into())
}
