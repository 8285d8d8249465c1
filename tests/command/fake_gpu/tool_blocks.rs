//! `gpuinst.run` of the Python package. Its tests are in `tool_blocks.py`, where each class needs a process of its own.

use std::env::join_paths;
use std::fs;
use std::path::Path;
use std::process::Command;

use xtask::workspace_root;

use super::machine::{length, on_fake};
use crate::support::{Desk, GPUINST, Outcome, library};

/// Runs so many `tests` of one class, with these switches of the fake's set.
fn passes(class: &str, tests: usize, switches: &[(&str, &str)]) {
    let (desk, mut python) = (Desk::new(), Command::new("python3"));
    let folders =
        [Path::new(GPUINST).with_file_name("")].into_iter().chain(gpuinst_os::toolkit::search_path());
    python.arg(workspace_root().join("tests/command/fake_gpu/tool_blocks.py")).arg(class);
    python.env("PATH", join_paths(folders).unwrap()).env("PYTHONPATH", workspace_root().join("python"));
    python.env("LENGTH_OF_ADD", length("add").to_string()).env("USERS_TOOL", library("two_tables"));
    python.env("FAKE_LOG", "log").envs(switches.iter().copied());
    let printed = Outcome::of(on_fake(&mut python, &desk)).quiet_success();
    assert!(printed.contains(&format!("Ran {tests} test")) && printed.ends_with("OK\n"), "{printed}");

    let log = fs::read_to_string(desk.path("log")).unwrap();
    let offences =
        log.lines().filter(|line| line.starts_with("offence") || line.starts_with("cupti refuses"));
    assert_eq!(Vec::from_iter(offences), [""; 0]);
}

#[test]
fn each_block_runs_its_tools_on_its_own_launches() {
    passes("Blocks", 12, &[]);
}

#[test]
fn memcheck_knows_what_came_before_its_block() {
    passes("Memcheck", 5, &[]);
}

#[test]
fn records_reach_the_tool_of_their_block() {
    // A `Fault` of memcheck.cu: the load that is the kernel's fifth instruction has read address 8.
    passes("Records", 1, &[("FAKE_SENDS", "8 0 64 0 0")]);
}

#[test]
fn many_blocks_take_no_more_memory_than_a_few() {
    passes("Growth", 1, &[]);
}

#[test]
fn contexts_may_begin_and_end_within_a_block() {
    passes("Contexts", 1, &[]);
}

#[test]
fn a_block_says_what_it_has_not_checked() {
    passes("Rejected", 1, &[("FAKE_REJECTS", "1")]);
    passes("Death", 1, &[]);
}

#[test]
fn a_block_is_refused_if_the_program_was_not_followed() {
    passes("Late", 1, &[]);
    passes("OtherProfiler", 1, &[]);
}
