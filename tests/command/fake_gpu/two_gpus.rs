//! A program with an H100 and an A100. The fake executes no code, so the self-test fails on it.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::machine::{BUILT, length_in, lines_in, on_fake};
use crate::support::{Desk, Outcome};

/// How it ends, and the instructions of each launch that was instrumented.
fn run(desk: &Desk, tool: &str, out: &str) -> (Outcome, Vec<u64>) {
    fs::copy(BUILT.join("kernels80.cubin"), desk.path("kernels80.cubin")).unwrap();
    let mut command = desk.gpuinst(&format!("run {tool} --engine native --format none --out {out} --"));
    command.arg(BUILT.join("program")).arg("two_gpus").env("GPUINST_CACHE", desk.path("cache"));
    let outcome = Outcome::of(on_fake(&mut command, desk).env("FAKE_HAS_A100", "1"));
    assert_eq!(outcome.out, "sum 1\nsum 2\n", "{}", outcome.err);
    let lines = lines_in(&fs::read_dir(desk.path(out)).unwrap().next().unwrap().unwrap().path());
    let launches = lines.iter().filter_map(|line| line.get("launch"));
    // Each context's results come in its own time.
    let mut launches = Vec::from_iter(launches);
    launches.sort_by_key(|launch| launch["number"].as_u64().unwrap());
    (outcome, launches.iter().map(|launch| launch["instructions"].as_u64().unwrap_or(0)).collect())
}

fn verdict(desk: &Desk) -> PathBuf {
    let files = fs::read_dir(desk.path("cache")).unwrap().map(|file| file.unwrap().path());
    let [file] = &Vec::from_iter(files.filter(|it| it.extension().is_some_and(|it| it == "json")))[..] else {
        panic!("there is not just one verdict")
    };
    file.clone()
}

#[test]
fn each_gpu_gets_its_own_code_as_far_as_its_self_test_has_passed() {
    let desk = Desk::new();
    let (outcome, counts) = run(&desk, "instr_count", "failed");
    assert_eq!(counts, [length_in("kernels.cubin", "add")]);
    let path = verdict(&desk);
    let reason =
        format!("`counters` of `gpuinst selftest` has not passed on A100; please send us {}", path.display());
    assert!(outcome.err.contains(&reason), "{}", outcome.err);
    assert_eq!(run(&desk, "instr_count --error-exitcode 3", "gate").0.status.code(), Some(3));

    let mut stored: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    assert_eq!((&stored["gpu"], &stored["architecture"]), (&json!("A100"), &json!(80)));
    assert!(stored["failures"]["counters"].as_str().unwrap().starts_with("branches with counts of warps"));
    stored["failures"] = json!({"counters": null, "probes": "it failed"});
    fs::write(&path, stored.to_string()).unwrap();

    let (outcome, counts) = run(&desk, "instr_count", "passed");
    assert_eq!(counts, [length_in("kernels.cubin", "add"), 2 * length_in("kernels80.cubin", "add")]);
    assert_eq!(
        outcome.err.matches("is untried on A100 (sm_80): `gpuinst verify`").count(),
        1,
        "{}",
        outcome.err
    );
    let (outcome, counts) = run(&desk, "mem_profile", "probes");
    assert!(counts.len() == 1 && outcome.err.contains("`probes` of `gpuinst selftest`"), "{}", outcome.err);

    stored["failures"]["probes"] = Value::Null;
    fs::write(&path, stored.to_string()).unwrap();
    assert_eq!(run(&desk, "mem_profile", "both").1.len(), 2);
}
