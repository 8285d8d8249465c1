//! Compiles the kernels and the probes of the self-test for each architecture.

use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use gpuinst_build::{PROBE_ARCHITECTURES, Toolkit};

/// With the suffix, Blackwell has tensor memory.
const TARGETS: [&str; 9] = ["75", "80", "86", "89", "90", "100a", "103a", "120", "121"];

fn main() -> Result<()> {
    let (toolkit, out) =
        (&Toolkit::find()?, PathBuf::from(env::var_os("OUT_DIR").context("OUT_DIR is not set")?));
    println!("cargo::rerun-if-changed={}", toolkit.bin("nvcc").display());
    // `cargo xtask dist` links against an older glibc.
    println!("cargo::rerun-if-env-changed=GPUINST_BUNDLE_LINK_ARGS");
    for argument in env::var("GPUINST_BUNDLE_LINK_ARGS").unwrap_or_default().lines() {
        println!("cargo::rustc-link-arg={argument}");
    }
    let probes = PROBE_ARCHITECTURES.map(|number| number.to_string());
    let probe_flags = ["-rdc=true", "-Xptxas=--disable-optimizer-constants"];
    thread::scope(|scope| {
        let probes = scope.spawn(|| compile(toolkit, &out, "probes", &probes, &probe_flags));
        compile(toolkit, &out, "kernels", &TARGETS, &[]).and(probes.join().expect("it does not panic"))
    })
}

/// Writes `NAME.rs`, which is a slice of the cubins.
fn compile(
    toolkit: &Toolkit,
    out: &Path,
    name: &str,
    targets: &[impl AsRef<str>],
    flags: &[&str],
) -> Result<()> {
    let (source, mut cubins) = (format!("src/selftest/{name}.cu"), String::new());
    println!("cargo::rerun-if-changed={source}");
    for target in targets.iter().map(AsRef::as_ref) {
        let (mut nvcc, cubin) = (toolkit.nvcc(), out.join(format!("{name}{target}.cubin")));
        nvcc.args(["-cubin", &format!("-arch=sm_{target}"), &source]).args(flags).arg("-o").arg(&cubin);
        ensure!(nvcc.status()?.success(), "nvcc cannot compile {source} for sm_{target}");
        cubins += &format!("include_bytes!({cubin:?}), ");
    }
    Ok(fs::write(out.join(format!("{name}.rs")), format!("&[{cubins}]"))?)
}
