//! Everything that must pass: the linters, the tests, and the GPU suite where there is a GPU.

use std::process::Command;

use anyhow::{Context, Result};
use xtask::toolkit::{Toolkit, install_wheels};
use xtask::{corpus, output};

use crate::{api, cargo, installs, pack, show};

const LINTERS: [&str; 5] = [
    "ruff==0.14.0",
    "mypy==1.18.2",
    "mypy_extensions==1.1.0",
    "pathspec==0.12.1",
    "typing_extensions==4.15.0",
];

pub fn run() -> Result<()> {
    // Even clippy runs the build scripts that compile probes.
    let toolkit = Toolkit::find()?;
    for (command, component) in [("fmt", "rustfmt"), ("clippy", "clippy")] {
        if output(&mut cargo(&[command, "--version"])).is_err() {
            show(Command::new("rustup").args(["component", "add", component]))
                .with_context(|| format!("install {component}"))?;
        }
    }
    show(&mut cargo(&["fmt", "--all", "--check"]))?;
    show(&mut cargo(&["clippy", "--workspace", "--all-targets", "--", "-D", "warnings"]))?;
    api::check()?;

    let linters = install_wheels("linters", &LINTERS)?;
    for arguments in [&["check"][..], &["format", "--check"]] {
        show(Command::new(linters.join("bin/ruff")).args(arguments))?;
    }
    show(Command::new("python3").args(["-m", "mypy"]).env("PYTHONPATH", &linters))?;

    corpus::cubins()?;
    show(&mut cargo(&["test", "--workspace"]))?;

    let suite = pack::default_folder();
    pack::run(&suite)?;
    installs::run(false)?;
    let mut python = Command::new("python3");
    python.env("CUDA_HOME", toolkit.root()).env("GPUINST_INSTALLS", installs::folder());
    show(python.arg(suite.join("suite.py")))
}
