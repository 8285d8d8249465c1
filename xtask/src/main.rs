//! The tasks of `cargo xtask`. Each sets up what it needs, without root.

mod api;
mod checks;
mod commands;
mod demo;
mod dist;
mod fuzz;
mod installs;
mod layers;
mod pack;

use std::process::ExitCode;

use anyhow::{Result, bail};
use xtask::toolkit::Toolkit;
use xtask::workspace_root;

const USAGE: &str = "\
usage: cargo xtask setup        fetch a CUDA toolkit if none is installed, for plain cargo commands
       cargo xtask demo         run opcode_hist on a sample program
       cargo xtask test [--allow-no-gpu]   run the linters and every test that this machine can
       cargo xtask architecture NUMBER   decode and rewrite the corpus of one architecture, as 86
       cargo xtask pack [DIR]   build the GPU suite and the benchmark into a folder that needs no cargo
       cargo xtask api [--check]   write the listing of the public API anew, or compare it
       cargo xtask layers       check that crates depend in one direction, and that modules have no cycle
       cargo xtask dist [DIR]   build the release archive and the wheel
       cargo xtask installs [--release]   install gpuinst in each way, and try it
       cargo xtask fuzz TARGET SECONDS   feed one parser with hostile input, guided by coverage";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match dispatch(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(arguments: &[&str]) -> Result<()> {
    match arguments {
        ["setup"] => {
            Toolkit::find().map(|toolkit| println!("the CUDA toolkit is {}", toolkit.root().display()))
        }
        ["demo"] => demo::run(),
        ["test"] => checks::run(false),
        ["test", "--allow-no-gpu"] => checks::run(true),
        ["architecture", number] => checks::test_architecture(number.trim_start_matches("sm_").parse()?),
        ["pack"] => pack::run(&pack::default_folder()),
        ["pack", folder] if !folder.starts_with('-') => pack::run(&std::path::absolute(folder)?),
        ["api"] => api::refresh(),
        ["api", "--check"] => api::check(),
        ["layers"] => layers::check(),
        ["dist"] => dist::run(&workspace_root().join("target/dist")).map(drop),
        ["dist", folder] if !folder.starts_with('-') => dist::run(&std::path::absolute(folder)?).map(drop),
        ["installs"] => installs::run(false),
        ["installs", "--release"] => installs::run(true),
        ["fuzz", target, seconds] => fuzz::run(target, seconds),
        ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!("cannot do {:?}\n{USAGE}", arguments.join(" ")),
    }
}
