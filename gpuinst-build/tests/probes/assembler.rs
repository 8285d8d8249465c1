//! PTX that is newer than the assembler.

use std::fs;

use crate::support::{Folder, TOOLKIT};

fn assemble(version: &str, instruction: &str) -> Result<Vec<u8>, String> {
    let folder = Folder::new();
    let text = format!(
        ".version {version}\n.target sm_90\n.address_size 64\n.visible .func probe() {{ {instruction}; ret; }}\n"
    );
    let (ptx, cubin) = (folder.write("probe.ptx", &text), folder.path("probe.cubin"));
    let outcome = gpuinst_build::assemble(&TOOLKIT.bin("ptxas"), &["-c", "-arch=sm_90"], &ptx, &cubin);
    assert_eq!(fs::read_to_string(ptx).unwrap(), text, "the PTX is left as it is");
    outcome.map(|()| fs::read(cubin).unwrap()).map_err(|error| format!("{error:#}"))
}

#[test]
fn a_newer_version_is_lowered_and_gives_the_same_cubin() {
    assert_eq!(assemble("9.9", "membar.gl").unwrap(), assemble("9.0", "membar.gl").unwrap());
}

#[test]
fn ptx_that_needs_its_version_says_so() {
    let error = assemble("9.9", "teleport.all").unwrap_err();
    assert!(
        error.contains("has version 9.9 and the assembler knows only 9.") && error.contains("teleport"),
        "{error}"
    );
}

#[test]
fn other_errors_are_not_blamed_on_the_version() {
    let error = assemble("9.0", "teleport.all").unwrap_err();
    assert!(error.contains("teleport") && !error.contains("knows only"), "{error}");
}
