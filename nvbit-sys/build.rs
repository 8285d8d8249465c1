//! Links the bridge, if `NVBIT_PATH` names an NVBit.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use gpuinst_build::Toolkit;
use gpuinst_build::nvbit::{Fatbin, Release, TRIED, VARIABLE};

fn main() -> Result<()> {
    println!("cargo::rerun-if-env-changed={VARIABLE}");
    println!("cargo::rerun-if-changed=bridge");
    let out = PathBuf::from(env::var_os("OUT_DIR").context("OUT_DIR is not set")?);
    let built = Release::find()?.map_or(Ok("None".into()), |release| build(&release, &out))?;
    Ok(fs::write(out.join("built.rs"), built)?)
}

/// Gives the value of `BUILT`.
fn build(release: &Release, out: &Path) -> Result<String> {
    let Release { core, version } = release;
    println!("cargo::rerun-if-changed={}", core.join("libnvbit.a").display());
    if !TRIED.contains(&&**version) {
        println!(
            "cargo::warning=gpuinst has been run with NVBit {}, and never with {version}",
            TRIED.join(", ")
        );
    }
    let toolkit = Toolkit::find()?;
    let Fatbin { path, architectures } = release.compile(&toolkit, "bridge/nvbit_count.cu".as_ref(), out)?;
    let bridge = link(&toolkit, core, out)?;
    Ok(format!(
        "Some(Built {{ version: {version:?}, bridge: include_bytes!({bridge:?}), counter: include_bytes!({path:?}), \
         architectures: &{architectures:?} }})"
    ))
}

fn link(toolkit: &Toolkit, core: &Path, out: &Path) -> Result<PathBuf> {
    let [tool, driver, bridge] = ["tool.o", "libcuda.so", "bridge.so"].map(|name| out.join(name));
    let mut nvcc = toolkit.nvcc();
    nvcc.args(["-c", "-Xptxas=-cloning=no", "-Xcompiler=-fPIC", "bridge/tool.cu", "-I"]).arg(core);
    run(nvcc.arg("-o").arg(&tool))?;

    let mut cpp = cc::Build::new();
    cpp.cpp(true).std("c++17").flag("-isystem").flag(core).file("bridge/bridge.cpp").cargo_metadata(false);
    let (objects, compiler) = (cpp.try_compile_intermediates()?, cpp.try_get_compiler()?);
    let shared = |output: &Path| {
        let mut command = compiler.to_command();
        command.args(["-shared", "-s", "-o"]).arg(output);
        command
    };
    // The build machine may have no driver. An empty library of its name makes the bridge ask for it.
    run(shared(&driver).args(["-Wl,-soname,libcuda.so.1", "-xc++", "/dev/null"]))?;
    let mut command = shared(&bridge);
    command.args(objects).arg(tool).arg(core.join("libnvbit.a")).arg("-Wl,--no-as-needed").arg(driver);
    command.args(["lib", "lib64"].map(|folder| format!("-L{}", toolkit.root().join(folder).display())));
    run(command.args(["-lcudart_static", "-lpthread", "-ldl", "-lrt"]))?;
    Ok(bridge)
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(status.success(), "{command:?} failed ({status})");
    Ok(())
}
