//! `gpuinst report`. What the reports hold is tested with `gpuinst-results`.

use std::process::Command;

use crate::support::{Desk, GPUINST, Outcome};

pub const RESULTS: &str = include_str!("../../gpuinst-results/tests/results/version1.jsonl");
pub const TIMED: &str = include_str!("../../gpuinst-results/tests/results/version2.jsonl");

fn desk(results: &str) -> Desk {
    let desk = Desk::new();
    desk.write("out/node-41/results.jsonl", results);
    desk
}

#[test]
fn the_options_choose_the_form() {
    let desk = desk(RESULTS);
    assert!(desk.printed("report out").contains("scale(float*, int)\n  3 launches, 10,000,000,000 warp"));
    let json: serde_json::Value =
        serde_json::from_str(&desk.printed("report out --format json --by launch")).unwrap();
    assert_eq!(json["processes"][0]["launches"][2]["number"], 3);

    let csv = desk.printed("report out --format csv --table opcode");
    assert!(csv.ends_with("\nnode-41,fill(int*),1,EXIT,2\n"), "{csv}");
    for place in [".", "results.jsonl"] {
        let mut inside = desk.gpuinst(&format!("report {place} --format csv --table opcode"));
        assert_eq!(Outcome::of(inside.current_dir(desk.path("out/node-41"))).quiet_success(), csv);
    }
}

#[test]
fn the_options_choose_the_rows() {
    let desk = desk(TIMED);
    let names = |options: &str| {
        let csv = desk.printed(&format!("report out --format csv --table ranking {options}"));
        Vec::from_iter(csv.lines().skip(1).map(|row| row.split(',').nth(2).unwrap())).join("; ")
    };
    assert_eq!(names(""), "fill; copy host to device; memset");
    assert_eq!(names("--sort Copied --top 2"), "copy host to device; memset");
    assert_eq!(names("--kernel ^(fill|memset)$"), "fill; memset");
    assert_eq!(names("--kernel fill(int*) --by line"), "(no line); step (train.py:12)");
    assert_eq!(names("--by op --depth 1"), "(in no range); step");
}

#[test]
fn a_name_from_the_table_finds_its_kernel_alone() {
    let desk = desk(
        &RESULTS
            .replace("fill(int*)", "void scale<int>()")
            .replace("scale(float*, int)", "void scale<float>()"),
    );
    assert!(desk.printed("report out").contains("  scale [int]\n"));
    let report = Outcome::of(desk.gpuinst("report out --kernel").arg("scale [int]")).quiet_success();
    assert!(report.contains("<0.1%") && report.contains("STG.E") && !report.contains("FMUL"), "{report}");
    assert!(report.ends_with("gpuinst:   3 left out: of no kernel that matches\n"), "{report}");
}

#[test]
fn results_that_stop_short_are_shown_with_a_warning() {
    let desk = desk(&RESULTS[..RESULTS.find("\"number\":3").unwrap()]);
    let report = Outcome::of(&mut desk.gpuinst("report out")).ends_with_one_line(0, "node-41 are incomplete");
    assert!(report.contains("1 launch, 4,000,000,000 warp"), "{report}");
}

#[test]
fn a_pipe_can_be_summed_but_not_read_twice() {
    let desk = desk(RESULTS);
    let piped = |by| {
        let script = format!("cat out/*/* | \"$0\" report /dev/stdin --by {by}");
        Outcome::of(Command::new("sh").args(["-c", &script, GPUINST]).current_dir(desk.path("")))
    };
    assert!(piped("kernel").quiet_success().contains("3 launches"));
    piped("launch").ends_with_one_line(2, "needs a file, not a pipe");
}

#[test]
fn a_closed_pipe_is_no_failure_but_a_full_disk_is() {
    let desk = desk(RESULTS);
    for format in ["text", "json", "csv --table opcode"] {
        let report = || desk.gpuinst(&format!("report out --format {format}"));
        let (_, closed) = std::io::pipe().unwrap();
        Outcome::of(report().stdout(closed)).quiet_success();
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        Outcome::of(report().stdout(full)).ends_with_one_line(2, "No space left");
    }
}
