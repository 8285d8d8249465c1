//! Makes a symbolic link `lib<TOOL>.so` for each stock tool, in the folder where cargo will put the library.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=Cargo.toml");
    // `cargo xtask dist` links against an older glibc.
    println!("cargo::rerun-if-env-changed=GPUINST_BUNDLE_LINK_ARGS");
    for argument in env::var("GPUINST_BUNDLE_LINK_ARGS").unwrap_or_default().lines() {
        println!("cargo::rustc-link-arg={argument}");
    }
    let out = env::var_os("OUT_DIR").expect("cargo sets it");
    let build = Path::new(&out).ancestors().find(|folder| folder.ends_with("build"));
    let Some(profile) = build.and_then(Path::parent) else { return Ok(()) };
    for tool in fs::read_dir("../tools")? {
        // The rename replaces an earlier link or library without a moment in which there is none.
        let new = Path::new(&out).join("link");
        _ = fs::remove_file(&new);
        symlink("libgpuinst_tools.so", &new)?;
        fs::rename(new, profile.join(format!("lib{}.so", tool?.file_name().display())))?;
    }
    Ok(())
}
