//! The limits of `diff` on time and on the other measures.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::diffs::{judged, text};
use crate::tools::{self, Timed};

/// A version of a transpose: microseconds, instructions, sectors and conflicts.
type Version = [u64; 4];

const SCATTERED: Version = [360, 100, 450, 0];
const CONFLICTING: Version = [180, 150, 100, 31];
const PADDED: Version = [100, 150, 100, 0];

fn untimed([_, instructions, sectors, conflicts]: Version) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    tools::opcode_hist(folder.path(), &[("transpose", "", &[("LDG", instructions)])]);
    tools::mem_profile(folder.path(), &[("transpose", sectors / 2, conflicts)]);
    folder
}

fn whole(version: Version) -> TempDir {
    let folder = untimed(version);
    tools::profile(folder.path(), None, &[("transpose", "", 0, version[0])]);
    folder
}

fn timed(launches: &[Timed]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    tools::profile(folder.path(), None, launches);
    folder
}

fn failures(before: &TempDir, after: &TempDir, limits: &str) -> String {
    judged(before, after, limits).unwrap().failures().join("; ").replace("fails the limit of ", "")
}

#[test]
fn with_times_a_plain_limit_passes_what_is_faster_and_fails_what_is_slower() {
    let [scattered, conflicting, padded] = [SCATTERED, CONFLICTING, PADDED].map(whole);
    let faster = judged(&scattered, &padded, "1").unwrap();
    let kernel = "  1 launch, 100 -> 150 warp instructions (+50.00%)
  time 360 µs -> 100 µs (-72.22%)
  bytes 7,200 -> 1,600 (-77.78%)
  sectors 450 -> 100 (-77.78%)
";
    let note = "note: +50.00% instructions pass, since the kernel is faster: transpose\n";
    let expected =
        format!("transpose\n{kernel}  LDG  100 -> 150  +50.00%\n\n1 of 1 kernel changed\n{kernel}{note}");
    assert_eq!((text(&faster), faster.failures(), faster.warnings()), (expected, &[][..], &[][..]));

    assert_eq!(failures(&padded, &conflicting, "1"), "5% on time: +80.00%: transpose");
    assert_eq!(failures(&padded, &scattered, "1"), "5% on time: +260.00%: transpose");
    assert_eq!(failures(&padded, &whole([96, 153, 100, 0]), "1"), "1%: +2.00%: transpose");
    assert_eq!(failures(&scattered, &padded, "instructions=1"), "1% on instructions: +50.00%: transpose");
}

#[test]
fn without_times_a_plain_limit_is_on_instructions_and_names_what_else_rose() {
    let [scattered, conflicting, padded] = [SCATTERED, CONFLICTING, PADDED].map(untimed);
    assert_eq!(failures(&scattered, &padded, "1"), "1%: +50.00%: transpose");
    let slower = judged(&padded, &conflicting, "1").unwrap();
    assert!(
        slower.failures().is_empty() && text(&slower).contains("note: time was not judged; `gpuinst profile")
    );
    assert_eq!(slower.warnings(), ["not judged without --fail-above conflicts=1: new: transpose"]);

    let limits = "sectors=349 bytes=350 conflicts=0 spills=0";
    assert_eq!(failures(&padded, &conflicting, limits), "0% on conflicts: new: transpose");
    assert_eq!(failures(&padded, &scattered, limits), "349% on sectors: +350.00%: transpose");
    assert_eq!(failures(&scattered, &padded, limits), "");
}

#[test]
fn what_only_one_run_has_is_not_passed_over() {
    let only_timed = timed(&[("transpose", "", 0, 100)]);
    let error = |after: &TempDir, limits| judged(&whole(PADDED), after, limits).unwrap_err().to_string();
    assert!(error(&only_timed, "1").starts_with("B holds no instruction counts, only results of profile"));
    assert!(error(&untimed(PADDED), "time=5").starts_with("B holds no time"));
    let diff = judged(&whole(PADDED), &only_timed, "time=5").unwrap();
    assert!(text(&diff).contains("note: not compared: B holds no sectors"));
}

#[test]
fn noise_is_no_change() {
    let launches = |count, time| timed(&vec![("k", "", 0, time); count]);
    let (fails, passes) = (true, false);
    for (count, before, after, limits, expected) in [
        // The noise is 2 µs, and 0.25 µs for each launch.
        (1, 2, 4, "time=0", passes),
        (1, 2, 5, "time=0", fails),
        (2, 2, 3, "time=0", passes),
        (3, 2, 3, "time=0", fails),
        (1, 1000, 1050, "0", passes),
        (1, 1000, 1051, "0", fails),
        (1, 1000, 1051, "6", passes),
        (1, 1000, 1011, "time=1", fails),
    ] {
        let found = failures(&launches(count, before), &launches(count, after), limits);
        assert_eq!(!found.is_empty(), expected, "{count} from {before} to {after} with {limits}");
    }
    let diff = judged(&launches(1, 1000), &launches(1, 1040), "").unwrap();
    assert_eq!(
        text(&diff),
        "no change in 1 kernel\n  1 launch\n  time 1.00 ms -> 1.04 ms (+4.00%, within noise)\n"
    );
}

#[test]
fn kernels_that_replace_others_are_judged_together() {
    let apart = timed(&[("mul", "", 0, 50), ("add", "", 50, 50)]);
    let fused = |time| timed(&[("fma", "", 0, time)]);
    assert_eq!([failures(&apart, &fused(60), "1"), failures(&apart, &fused(100), "time=5")], ["", ""]);
    assert!(failures(&apart, &fused(100), "1").starts_with("1%: only in B: fma; 1%: only in A"));
    let slower = "5% on time: +20.00%: the sum of what ran in only one of the runs";
    assert_eq!(failures(&apart, &fused(120), "time=5"), slower);
}

#[test]
fn the_time_of_copies_fails_only_if_there_are_more() {
    let copies = |count, time| {
        timed(&[vec![("k", "", 0, 9)], vec![("copy host to device", "", 0, time); count]].concat())
    };
    let slower = judged(&copies(1, 100), &copies(1, 150), "1").unwrap();
    assert!(slower.failures().is_empty());
    assert_eq!(slower.warnings(), ["not judged: +50.00% time for no more bytes: copy host to device"]);
    assert_eq!(failures(&copies(1, 100), &copies(2, 100), "1"), "5% on time: +100.00%: copy host to device");
    assert!(failures(&copies(0, 0), &copies(1, 1), "copied=0").starts_with("0% on copied: new"));

    let mut out = Vec::new();
    slower.write_json(&mut out).unwrap();
    let document: Value = serde_json::from_slice(&out).unwrap();
    let pair = |before: u64, after: u64| json!({"before": before, "after": after});
    assert_eq!([&document["launches"], &document["time_ns"]], [&pair(1, 1), &pair(109_000, 159_000)]);
    assert_eq!(
        (&document["kernels"], &document["transfers"][0]["copied_bytes"]),
        (&json!([]), &pair(1000, 1000))
    );
}

#[test]
fn only_a_tool_that_is_judged_gives_doubts() {
    let twice = whole(PADDED);
    tools::mem_profile(twice.path(), &[("transpose", 1, 0)]);
    let doubts = |limits| judged(&whole(PADDED), &twice, limits).unwrap().doubts().len();
    assert_eq!(["1", "sectors=9", ""].map(doubts), [0, 1, 1]);
}
