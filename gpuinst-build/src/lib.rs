//! Compiles the probes of a tool, and generates the Rust that calls them.
//!
//! A probe and its records are declared once, in CUDA C++. The tool's `build.rs` is one call:
//!
//! ```no_run
//! gpuinst_build::probes("probes.cu");
//! ```
//!
//! In the tool, `gpuinst_core::include_probes!();` then declares the module `probes`, with a function
//! for each `GPUINST_PROBE` and a type for each record. The built tool needs no nvcc.

#![forbid(unsafe_code)]

mod assemble;
mod dwarf;
mod io;
mod model;
mod native;
#[doc(hidden)]
pub mod nvbit;
mod ptx;
mod rules;
mod rust;
mod source;
mod toolkit;
mod wrapper;

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

#[doc(hidden)]
pub use assemble::assemble;
#[doc(hidden)]
pub use native::ARCHITECTURES as PROBE_ARCHITECTURES;
use source::{Log, Source};
#[doc(hidden)]
pub use toolkit::Toolkit;

/// Compiles the probes in `source`, a path from the crate's root. A crate has one such file, which may
/// include others. On an error this prints it and ends the build script.
pub fn probes(source: impl AsRef<Path>) {
    let source = source.as_ref();
    build_script("the probes in", source, |toolkit, out| {
        println!("cargo::rerun-if-env-changed={}", nvbit::VARIABLE);
        compile(toolkit, source, out).map(|Built { inputs, warnings, .. }| Log { inputs, warnings })
    });
}

/// Compiles the kernels in `source`, a path from the crate's root, for a test with `gpuinst_core::testing`.
/// They are for sm_90 and have source lines. On an error this prints it and ends the build script.
///
/// Of `sample.cu` it makes `include_bytes!(concat!(env!("OUT_DIR"), "/sample.cubin"))`.
pub fn cubin(source: impl AsRef<Path>) {
    let source = source.as_ref();
    build_script("the kernels in", source, |toolkit, out| Source::new(toolkit, source, out)?.kernels());
}

fn build_script(what: &str, source: &Path, work: impl FnOnce(&Toolkit, &Path) -> Result<Log>) {
    let build = || {
        let out = env::var_os("OUT_DIR").context("OUT_DIR is not set: call this from a build script")?;
        // Not PATH, which differs between a shell and an editor that share a target folder.
        for variable in gpuinst_os::toolkit::VARIABLES {
            println!("cargo::rerun-if-env-changed={variable}");
        }
        let toolkit = Toolkit::find()?;
        let Log { inputs, warnings } = work(&toolkit, out.as_ref())?;
        for input in inputs.iter().chain(&["nvcc", "ptxas"].map(|name| toolkit.bin(name))) {
            println!("cargo::rerun-if-changed={}", input.display());
        }
        for line in warnings.lines().filter(|line| !line.trim().is_empty()) {
            println!("cargo::warning={line}");
        }
        anyhow::Ok(())
    };
    if let Err(error) = build() {
        eprintln!("cannot build {what} {}: {error:#}", source.display());
        std::process::exit(1);
    }
}

/// What [`compile`] has made.
#[doc(hidden)]
#[derive(Debug)]
#[non_exhaustive]
pub struct Built {
    /// The generated Rust.
    pub module: PathBuf,
    /// The probes for the native engine, by architecture, and compiled under decreasing register limits.
    pub cubins: Vec<(u32, PathBuf)>,
    /// The source, and the headers of its own that it includes.
    pub inputs: Vec<PathBuf>,
    /// nvcc's warnings.
    pub warnings: String,
}

/// The work of [`probes`], outside a build script. Everything is written into the folder `out`.
#[doc(hidden)]
pub fn compile(toolkit: &Toolkit, source: &Path, out: &Path) -> Result<Built> {
    let source = Source::new(toolkit, source, out)?;
    let (cubin, Log { inputs, mut warnings }) = source.describe()?;
    let declared = dwarf::read(&cubin)?;
    ensure!(!declared.probes.is_empty(), "no function in it is marked with GPUINST_PROBE");
    // Clippy reads only the generated Rust, and the cubins take nearly all the time.
    let cubins = if cfg!(clippy) { Vec::new() } else { native::cubins(&source, &declared, &mut warnings)? };
    // NVBit forbids some instructions, and a tool that uses one still runs on the native engine.
    let nvbit = nvbit::Release::find()?.and_then(|release| {
        let built = release.probes(&source, &declared);
        built.map_err(|error| warnings += &format!("\nthese probes will not run on NVBit: {error:#}")).ok()
    });
    let module = source.out.join("probes.rs");
    io::write(&module, rust::module(&declared, &cubins, nvbit.as_ref()))?;
    Ok(Built { module, cubins, inputs, warnings })
}
