//! Everything that must pass: the linters, the tests, and the GPU suite where there is a GPU.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use xtask::toolkit::{Release, Toolkit, install_wheels};
use xtask::{TOOLS_BUILT_VARIABLE, corpus, in_parallel, output, workspace_root};

use crate::commands::{cargo, show};
use crate::{api, installs, layers, pack};

const LINTERS: [&str; 5] = [
    "ruff==0.14.0",
    "mypy==1.18.2",
    "mypy_extensions==1.1.0",
    "pathspec==0.12.1",
    "typing_extensions==4.15.0",
];

/// The tests of gpuinst-sass that run again on what the oldest and the newest ptxas make of the corpus.
const ON_EACH_RELEASE: [&str; 11] = [
    "words::the_corpus_decodes_as_nvdisasm_prints_it",
    "text::both_decoders_agree_on_the_corpus",
    "containers::kernels_and_their_resources_are_those_that_cuobjdump_lists",
    "hazards::all_that_ptxas_writes_is_accepted",
    "hazards::no_rewritten_kernel_has_a_hazard",
    "rewriting::counting_warps_keeps_every_kernel_intact",
    "rewriting::counting_with_spills_keeps_every_kernel_intact",
    "rewriting::every_rewritten_cubin_disassembles_cleanly",
    "probing::a_short_probe_leaves_every_kernel_intact_and_adds_no_branch",
    "probing::a_long_probe_that_is_called_leaves_every_kernel_intact",
    "probing::a_probe_that_borrows_uniform_registers_has_given_them_back_at_each_branch",
];

/// Those that run on the corpus of each other architecture.
const ON_EACH_ARCHITECTURE: [&str; 21] = [
    "accesses::addresses_are_what_nvdisasm_prints",
    "control::conditions_are_the_predicates_that_nvdisasm_prints",
    "families::each_family_is_spelt_as_nvdisasm_spells_it",
    "text::both_decoders_agree_on_the_corpus",
    "words::changed_corpus_words_decode_as_nvdisasm_prints_them",
    "words::reads_and_writes_match_the_life_ranges_of_the_corpus",
    "words::the_corpus_decodes_as_nvdisasm_prints_it",
    "fast_paths::a_warp_within_the_bounds_makes_no_call_and_another_makes_all",
    "hazards::a_needed_wait_that_is_removed_is_rejected",
    "hazards::a_tight_stall_that_is_shortened_is_rejected",
    "hazards::all_that_ptxas_writes_is_accepted",
    "hazards::no_rewritten_kernel_has_a_hazard",
    "probing::a_long_probe_that_is_called_leaves_every_kernel_intact",
    "probing::a_probe_may_use_the_maths_library_and_ask_where_things_are",
    "probing::a_probe_that_borrows_uniform_registers_has_given_them_back_at_each_branch",
    "probing::a_short_probe_leaves_every_kernel_intact_and_adds_no_branch",
    "probing::a_simplified_probe_leaves_every_kernel_intact_and_keeps_its_additions",
    "rewriting::counting_warps_keeps_every_kernel_intact",
    "rewriting::counting_with_spills_keeps_every_kernel_intact",
    "share::nearly_every_kernel_takes_a_probe_at_each_access",
    "share::nearly_every_kernel_takes_counters",
];
/// One of each family. `cargo xtask architecture` tests any other.
const ARCHITECTURES: [u32; 4] = [75, 80, 100, 120];

/// The GPU suite fails without a supported GPU, unless `allows_no_gpu` or the machine has no NVIDIA device at all.
pub fn run(allows_no_gpu: bool) -> Result<()> {
    // Even clippy runs the build scripts that compile probes.
    let toolkit = Toolkit::find()?;
    for (command, component) in [("fmt", "rustfmt"), ("clippy", "clippy")] {
        if output(&mut cargo(&[command, "--version"])).is_err() {
            show(Command::new("rustup").args(["component", "add", component]))
                .with_context(|| format!("install {component}"))?;
        }
    }
    show(&mut cargo(&["fmt", "--all", "--check"]))?;
    layers::check()?;
    let mut clippy = cargo(&["clippy", "--workspace", "--all-targets", "--features=gpuinst-fuzz/guided"]);
    show(clippy.args(["--", "-D", "warnings"]))?;
    api::check()?;

    let linters = install_wheels("linters", &LINTERS)?;
    for arguments in [&["check"][..], &["format", "--check"]] {
        show(Command::new(linters.join("bin/ruff")).args(arguments))?;
    }
    show(Command::new("python3").args(["-m", "mypy"]).env("PYTHONPATH", &linters))?;
    show(Command::new("python3").arg("gpu-suite/test_suite.py"))?;

    corpus::cubins()?;
    // Built together with the tests, the tools' libraries share every dependency with them.
    show(&mut cargo(&["build", "--workspace", "--lib", "--tests"]))?;
    show(cargo(&["test", "--workspace"]).env(TOOLS_BUILT_VARIABLE, "1"))?;
    // Each of these leaves cores idle while its last kernel compiles and its longest test runs.
    let releases =
        Release::ALL.map(|it| (&ON_EACH_RELEASE[..], corpus::PTXAS_VARIABLE, it.name().to_owned()));
    let architectures =
        ARCHITECTURES.map(|it| (&ON_EACH_ARCHITECTURE[..], corpus::ARCHITECTURE_VARIABLE, it.to_string()));
    in_parallel(&[&architectures[..], &releases].concat(), |(names, variable, value)| {
        test_corpus(names, variable, value)
    })?;

    installs::run(false)?;
    // WSL has the second for a GPU of any make.
    let [has_nvidia, has_wsl] = ["/dev/nvidiactl", "/dev/dxg"].map(|device| Path::new(device).exists());
    if !has_nvidia && !has_wsl {
        println!("The GPU suite is skipped, because this machine has no NVIDIA device.");
        return Ok(());
    }
    let suite = pack::default_folder();
    pack::run(&suite)?;
    let mut python = Command::new("python3");
    python.env("CUDA_HOME", toolkit.root()).env("GPUINST_INSTALLS", installs::folder());
    let allows_no_gpu = allows_no_gpu || !has_nvidia;
    show(python.arg(suite.join("suite.py")).args(allows_no_gpu.then_some("--allow-no-gpu")))
}

/// Decodes and rewrites the corpus of the architecture with this number.
pub fn test_architecture(number: u32) -> Result<()> {
    test_corpus(&ON_EACH_ARCHITECTURE, corpus::ARCHITECTURE_VARIABLE, &number.to_string())
}

fn test_corpus(names: &[&str], variable: &str, value: &str) -> Result<()> {
    // With the whole workspace, cargo has the features of the build that it has just made.
    let mut tests = cargo(&["test", "--workspace", "--test=decode", "--test=kernels", "--", "--exact"]);
    tests.args(names).env(variable, value).current_dir(workspace_root());
    let passed = output(&mut tests)?.matches(" ... ok").count();
    ensure!(passed == names.len(), "only {passed} of the tests for {variable} exist");
    println!("the corpus is decoded and rewritten with {variable}={value}");
    Ok(())
}
