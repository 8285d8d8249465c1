//! The Python package. Its tests are in `blocks.py`.

use std::fs;
use std::path::Path;
use std::process::Command;

use xtask::toolkit::install_wheels;
use xtask::workspace_root;

use super::machine::{Run, on_fake};
use crate::support::{Desk, GPUINST, Outcome};

const PANDAS: [&str; 4] = ["pandas==3.1.2", "numpy==2.4.6", "python-dateutil==2.9.0.post0", "six==1.17.0"];

#[test]
fn blocks_are_profiled_and_stored_results_are_loaded() {
    let (desk, root) = (Desk::new(), workspace_root());
    let checked = Run::of("run memcheck", "allocations", &[]);
    desk.write("checked/results.jsonl", fs::read(checked.folder("memcheck").join("results.jsonl")).unwrap());
    desk.write(
        "version1/results.jsonl",
        include_str!("../../../gpuinst-results/tests/results/version1.jsonl"),
    );
    let folders =
        [Path::new(GPUINST).with_file_name("")].into_iter().chain(gpuinst_os::toolkit::search_path());
    let packages = [root.join("python"), install_wheels("pandas", &PANDAS).unwrap()];
    let mut python = Command::new("python3");
    python.arg(root.join("tests/command/fake_gpu/blocks.py")).env("FAKE_LOG", "log");
    python
        .env("PATH", std::env::join_paths(folders).unwrap())
        .env("PYTHONPATH", std::env::join_paths(packages).unwrap());
    let printed = Outcome::of(on_fake(&mut python, &desk)).quiet_success();
    assert!(printed.contains("Ran 11 tests") && printed.ends_with("OK\n"), "{printed}");

    // CUPTI is the program's again after each block.
    let log = fs::read_to_string(desk.path("log")).unwrap();
    let subscriptions = Vec::from_iter(log.lines().filter(|line| line.ends_with("subscribe")));
    assert_eq!(subscriptions, ["cupti subscribe", "cupti unsubscribe"].repeat(11));
}
