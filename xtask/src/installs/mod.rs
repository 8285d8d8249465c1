//! Installs gpuinst in each way that a user can, outside the workspace, and tries it as far as that needs no GPU.

mod trials;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use xtask::toolkit::Toolkit;
use xtask::{output, workspace_root};

use self::trials::Installed;
use crate::commands::{LIBRARY_CRATES, cargo, show, target_folder};
use crate::dist;

/// Where the GPU suite's artefacts are left.
pub fn folder() -> PathBuf {
    workspace_root().join("target/installs")
}

/// With `is_release` cargo builds all as it does for a user. Otherwise it optimises only the tools,
/// and takes those from the workspace's own build.
pub fn run(is_release: bool) -> Result<()> {
    let (scratch, kept) = (tempfile::tempdir()?, folder());
    let scratch = &scratch.path().canonicalize()?;
    if kept.exists() {
        fs::remove_dir_all(&kept)?;
    }
    let packages = dist::run(&kept)?;
    let builder = Builder { toolkit: Toolkit::find()?, target: target_folder()?.join("outside"), is_release };

    let [archive, wheel, cargo] = ["archive", "wheel", "cargo"].map(|name| scratch.join(name));
    fs::create_dir(&archive)?;
    output(
        Command::new("tar").args(["--strip-components=1", "-xf"]).arg(packages.archive).current_dir(&archive),
    )?;
    output(Command::new("python3").args(["-m", "venv"]).arg(&wheel))?;
    output(Command::new(wheel.join("bin/pip")).args(["install", "--only-binary=:all:"]).arg(packages.wheel))?;
    builder.install_from_git(scratch, &cargo, &packages.libraries)?;

    let [archive, wheel, cargo] = [archive, wheel, cargo].map(Installed::new);
    for installed in [&archive, &wheel, &cargo] {
        installed.runs_every_tool()?;
        installed.gpuinst("new my-tool")?;
        output(Command::new("diff").arg("-r").args([&archive, installed].map(|it| it.home.join("my-tool"))))?;
    }
    archive.keeps_its_cache_sound()?;
    wheel.shares_its_wheels_with(&archive)?;
    wheel.has_its_python_package()?;
    let tool = builder.own_tool(&wheel)?;
    builder.package(scratch)?;

    for (from, name) in [(cargo.command(), "gpuinst"), (tool, "libmy_tool.so")] {
        output(Command::new("strip").arg(from).arg("-o").arg(kept.join(name)))?;
    }
    println!("the archive, the wheel, `cargo install`, `gpuinst new` and `cargo package` work");
    Ok(())
}

/// Runs cargo outside the workspace. Its builds share a target folder.
struct Builder {
    toolkit: Toolkit,
    target: PathBuf,
    is_release: bool,
}

impl Builder {
    fn cargo(&self, words: &str, folder: &Path) -> Command {
        let mut cargo = cargo(&Vec::from_iter(words.split(' ')));
        cargo.env("CARGO_TARGET_DIR", &self.target).env("CUDA_HOME", self.toolkit.root()).current_dir(folder);
        cargo.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
        cargo.env_remove(gpuinst_build::nvbit::VARIABLE);
        cargo
    }

    /// Installs from a repository that holds the working tree, and then removes every copy of that.
    fn install_from_git(&self, scratch: &Path, root: &Path, libraries: &Path) -> Result<()> {
        let repository = tempfile::Builder::new().prefix("gpuinst-").tempdir_in(scratch)?;
        let git = |words: &str| {
            let mut git = Command::new("git");
            git.arg("--git-dir").arg(repository.path()).args(["-c", "user.name=xtask", "-c", "user.email="]);
            output(git.args(words.split(' ')).current_dir(workspace_root()))
        };
        git("init --bare")?;
        git("--work-tree=. add --all")?;
        git("--work-tree=. commit --no-gpg-sign --no-verify --message=Snapshot")?;

        // cargo does not look for changes in its own checkouts, and would reuse an earlier snapshot's crates.
        let mut clean = self.cargo("clean --package=gpuinst --package=gpuinst-bundle", workspace_root());
        clean.args(LIBRARY_CRATES.map(|name| format!("--package={name}")));
        output(clean.args(self.is_release.then_some("--release")))?;

        let mut install = self.cargo("install gpuinst --locked --git", scratch);
        install.arg(format!("file://{}", repository.path().display())).arg("--root").arg(root);
        if !self.is_release {
            install.args(["--debug", "--config=profile.dev.package.gpuinst-sass.opt-level=0"]);
            let hashing = ["gpuinst-bundle", "xxhash-rust"];
            install.args(hashing.map(|name| format!("--config=profile.dev.package.{name}.opt-level=3")));
            install
                .env("GPUINST_BUNDLE_CHECKOUT", workspace_root())
                .env("GPUINST_BUNDLE_LIBRARIES", libraries);
            // The workspace's build is reused only if its probes are compiled under the same variables.
            install
                .env_remove("CUDA_HOME")
                .envs(std::env::var_os("CUDA_HOME").map(|root| ("CUDA_HOME", root)));
            // The command's own build compiles the self-test's kernels.
            let path = format!("{}/bin:{}", self.toolkit.root().display(), std::env::var("PATH")?);
            install.env("PATH", path);
        }
        let installed = output(&mut install);

        let home = std::env::var_os("CARGO_HOME").map(PathBuf::from).context("CARGO_HOME is not set")?;
        let name = repository.path().file_name().unwrap_or_default().to_string_lossy();
        let copies =
            ["git/checkouts", "git/db"].into_iter().flat_map(|copies| fs::read_dir(home.join(copies)));
        let copies =
            copies.flatten().flatten().filter(|copy| copy.file_name().to_string_lossy().starts_with(&*name));
        let removed = copies.map(|copy| fs::remove_dir_all(copy.path())).collect::<Result<Vec<()>, _>>()?;
        installed?;
        ensure!(!removed.is_empty(), "cargo's checkout is not in {}", home.display());
        Ok(())
    }

    /// Tests and builds the crate that `installed` has made, and gives its library.
    fn own_tool(&self, installed: &Installed) -> Result<PathBuf> {
        let folder = installed.home.join("my-tool");
        let (flag, profile) = if self.is_release { (" --release", "release") } else { ("", "debug") };
        let tested = output(&mut self.cargo(&format!("test{flag} -- --nocapture"), &folder))?;
        ensure!(
            tested.contains("1 passed") && tested.contains("before count_bytes(1, 4, &sums[0])"),
            "{tested}"
        );
        output(&mut self.cargo(&format!("build{flag}"), &folder))?;
        let library = self.target.join(profile).join("libmy_tool.so");
        fs::copy(&library, installed.home.join("mine.so"))?;
        installed.runs("mine.so").map(|()| library)
    }

    /// cargo packs each library, and builds them from the packages alone. Its own verification would compile the
    /// lower crates once more for each crate above them.
    fn package(&self, scratch: &Path) -> Result<()> {
        let mut package = self.cargo("package --quiet --allow-dirty --no-verify", workspace_root());
        show(package.args(LIBRARY_CRATES.map(|name| format!("--package={name}"))))?;
        let unpacked = scratch.join("packages");
        fs::create_dir(&unpacked)?;
        let mut manifest =
            "[workspace]\nmembers = [\"gpuinst-*\"]\nresolver = \"3\"\n[patch.crates-io]\n".to_owned();
        for name in LIBRARY_CRATES {
            let folder = format!("{name}-{}", env!("CARGO_PKG_VERSION"));
            let archive = self.target.join(format!("package/{folder}.crate"));
            // With the archive's old times, cargo would take the files for those of an earlier run.
            output(Command::new("tar").arg("-xmf").arg(archive).current_dir(&unpacked))?;
            manifest += &format!("{name} = {{ path = {folder:?} }}\n");
        }
        fs::write(unpacked.join("Cargo.toml"), manifest)?;
        fs::copy(workspace_root().join("Cargo.lock"), unpacked.join("Cargo.lock"))?;
        output(&mut self.cargo("build --package=gpuinst-core", &unpacked)).map(drop)
    }
}
