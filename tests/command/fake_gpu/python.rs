//! The Python package. Its tests are in `blocks.py`.

use std::env::join_paths;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use xtask::toolkit::install_wheels;
use xtask::workspace_root;

use super::machine::{Run, on_fake};
use crate::support::{Desk, GPUINST, Outcome};

const PANDAS: [&str; 4] = ["pandas==3.1.2", "numpy==2.4.6", "python-dateutil==2.9.0.post0", "six==1.17.0"];

/// Runs a script of this folder, which finds the package and those in `more`.
fn python(desk: &Desk, script: &str, more: Option<PathBuf>) -> Outcome {
    let folders =
        [Path::new(GPUINST).with_file_name("")].into_iter().chain(gpuinst_os::toolkit::search_path());
    let (packages, mut python) =
        ([workspace_root().join("python")].into_iter().chain(more), Command::new("python3"));
    python.arg(workspace_root().join("tests/command/fake_gpu").join(script)).env("FAKE_LOG", "log");
    python.env("PATH", join_paths(folders).unwrap()).env("PYTHONPATH", join_paths(packages).unwrap());
    Outcome::of(on_fake(&mut python, desk))
}

#[test]
fn blocks_are_profiled_and_stored_results_are_loaded() {
    let desk = Desk::new();
    let checked = Run::of("run memcheck", "allocations", &[]);
    desk.write("checked/results.jsonl", fs::read(checked.folder("memcheck").join("results.jsonl")).unwrap());
    desk.write(
        "version1/results.jsonl",
        include_str!("../../../gpuinst-results/tests/results/version1.jsonl"),
    );
    let printed =
        python(&desk, "blocks.py", Some(install_wheels("pandas", &PANDAS).unwrap())).quiet_success();
    assert!(printed.contains("Ran 14 tests") && printed.ends_with("OK\n"), "{printed}");

    // Launches are intercepted only within blocks.
    let log = fs::read_to_string(desk.path("log")).unwrap();
    let switches = Vec::from_iter(log.lines().filter(|line| line.ends_with("able cuLaunchKernel")));
    assert!(
        switches
            .chunks(2)
            .all(|pair| pair == ["cupti enable cuLaunchKernel", "cupti disable cuLaunchKernel"])
    );
    assert_eq!(log.matches("subscribe\n").count(), 1);
}

#[test]
fn a_launch_has_the_operator_or_the_backward_function_that_made_it() {
    let outcome = python(&Desk::new(), "operators.py", None);
    if outcome.err.contains("No module named 'torch'") {
        return gpuinst_os::write_stderr(b"skipped the test of operators: python3 has no PyTorch\n");
    }
    assert!(outcome.status.success(), "{outcome:?}");
    assert_eq!(outcome.out, "mine::double=10000 NegateBackward=3000\n34 37 38\n".repeat(2));
}
