//! `gpuinst diff`. What a comparison holds is tested with `gpuinst-results`.

use crate::report::{RESULTS, TIMED};
use crate::support::{Desk, Outcome};

/// In `new`, `fill` executes 10 instructions for 8. `cut` is `old` without its account.
fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("old/results.jsonl", RESULTS);
    desk.write("new/results.jsonl", RESULTS.replace("\"STG.E\",6", "\"STG.E\",8").replace(":8}}", ":10}}"));
    desk.write("cut/results.jsonl", &RESULTS[..RESULTS.find("{\"account").unwrap()]);
    desk
}

#[test]
fn the_status_tells_a_pass_a_failure_and_runs_that_cannot_be_judged() {
    let desk = desk();
    assert!(desk.printed("diff old old --fail-above 0").starts_with("no change in 2 kernels\n"));
    assert!(desk.printed("diff old new").contains("  STG.E  6 -> 8  +33.33%\n"));
    let json: serde_json::Value =
        serde_json::from_str(&desk.printed("diff old new --fail-above 25% --format json")).unwrap();
    assert_eq!(json["kernels"][0]["instructions"]["after"], 10);

    let gate = || desk.gpuinst("diff old new --fail-above 24.9");
    Outcome::of(&mut gate()).ends_with_one_line(1, "fails the limit of 24.9%: +25.00%: fill(int*)");
    let (_, closed) = std::io::pipe().unwrap();
    Outcome::of(gate().stdout(closed)).ends_with_one_line(1, "fails the limit");

    for (gate, status) in [("", 0), ("--fail-above 99", 2)] {
        let cut = Outcome::of(&mut desk.gpuinst(&format!("diff old cut {gate}")));
        assert!(
            cut.status.code() == Some(status) && cut.err.contains("in B, the results of cut are incomplete"),
            "{cut:?}"
        );
    }
}

#[test]
fn each_measure_has_its_limit() {
    let desk = desk();
    desk.write("old/timed/results.jsonl", TIMED);
    // `fill` takes 10 µs for 5.
    desk.write("new/timed/results.jsonl", TIMED.replace("\"duration_ns\":3000", "\"duration_ns\":8000"));
    for run in ["old", "new"] {
        std::fs::create_dir(desk.path(run).join("counted")).unwrap();
        std::fs::rename(desk.path(run).join("results.jsonl"), desk.path(run).join("counted/results.jsonl"))
            .unwrap();
    }
    let gate = |limits| Outcome::of(&mut desk.gpuinst(&format!("diff old new --fail-above {limits}")));
    assert!(
        gate("time=100%,instructions=25").quiet_success().contains("  time 5.00 µs -> 10.0 µs (+100.00%)\n")
    );
    gate("Time=99 --fail-above 25")
        .ends_with_one_line(1, "fails the limit of 99% on time: +100.00%: fill(int*)");
    gate("time=100,instructions=24").ends_with_one_line(1, "of 24% on instructions: +25.00%: fill(int*)");
    gate("instructions=0 --kernel scale").quiet_success();
}

#[test]
fn a_range_narrows_the_gate() {
    let desk = desk();
    for run in ["old/results.jsonl", "new/results.jsonl"] {
        let scale =
            "{\"caller\":{\"id\":0,\"is\":{\"ranges\":[\"step\",\"aten::mul\"]}}}\n{\"kernel\":{\"id\":1";
        desk.write(
            run,
            std::fs::read_to_string(desk.path(run)).unwrap().replace("{\"kernel\":{\"id\":1", scale),
        );
    }
    assert!(
        desk.printed("diff old new --fail-above 0 --range ^aten::mul$")
            .starts_with("no change in 1 kernel\n")
    );
    assert!(desk.printed("report new --by range --depth 1 --range mul").contains("\nstep\n  3 launches"));
}
