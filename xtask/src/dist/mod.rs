//! Builds the release archive and the wheel. Both hold one program, which carries the stock tools.

mod files;
mod glibc;
mod notices;
mod wheel;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use xtask::toolkit::Toolkit;
use xtask::{STOCK_LIBRARY, output, workspace_root};

use self::files::{LICENCES, VERSION, write};
use crate::commands::{release_build, show, target_folder};

/// Where each shell looks for completions, below a prefix.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/gpuinst"),
    ("fish", "share/fish/vendor_completions.d/gpuinst.fish"),
    ("zsh", "share/zsh/site-functions/_gpuinst"),
];

pub struct Packages {
    pub archive: PathBuf,
    pub wheel: PathBuf,
    /// The folder in which the tools were built.
    pub libraries: PathBuf,
}

pub fn run(folder: &Path) -> Result<Packages> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let release = build()?;
    let scratch = tempfile::tempdir_in(folder)?;
    let name = format!("gpuinst-{VERSION}-x86_64-linux");
    let tree = scratch.path().join(&name);

    let command = tree.join("bin/gpuinst");
    fs::create_dir_all(tree.join("bin"))?;
    output(Command::new("strip").arg(release.join("gpuinst")).arg("-o").arg(&command))?;
    for (shell, path) in COMPLETIONS {
        write(&tree.join(path), output(Command::new(&command).args(["completions", shell]))?)?;
    }
    let manual = tree.join("share/doc/gpuinst");
    write(&manual.join(notices::FILE), notices::text()?)?;
    let mut copy = Command::new("cp");
    output(copy.args(["-R", "README.md", "docs"]).args(LICENCES).arg(&manual).current_dir(workspace_root()))?;

    let mut tar = Command::new("tar");
    tar.args(["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "--mode=go-w", "-czf"]);
    let archive = scratch.path().join(format!("{name}.tar.gz"));
    output(tar.arg(&archive).arg(&name).current_dir(&scratch))?;
    let wheel = wheel::pack(&tree, &[release.join(STOCK_LIBRARY), command], scratch.path())?;

    let publish = |made: PathBuf| {
        let path = folder.join(made.file_name().unwrap_or_default());
        fs::rename(made, &path).inspect(|()| println!("made {}", path.display())).map(|()| path)
    };
    Ok(Packages { archive: publish(archive)?, wheel: publish(wheel)?, libraries: release })
}

/// Builds the tools, and then the command around them. NVBit may not be passed on, so it is always left out.
fn build() -> Result<PathBuf> {
    Toolkit::find()?;
    let has_nvbit = gpuinst_build::nvbit::Release::find().is_ok_and(|found| found.is_some());
    let target = if has_nvbit { target_folder()?.join("without-nvbit") } else { target_folder()? };
    let (mut cargo, release) = (release_build(), target.join("release"));
    cargo.arg("--target-dir").arg(&target).env_remove(gpuinst_build::nvbit::VARIABLE);
    cargo.env("GPUINST_BUNDLE_LINK_ARGS", glibc::link_arguments()?.join("\n"));
    show(cargo.arg("--lib"))?;
    show(cargo.arg("--bins").env("GPUINST_BUNDLE_LIBRARIES", &release))?;
    Ok(release)
}
