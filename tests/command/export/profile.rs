//! The timeline of timed results.

use gpuinst_results::trace::Timed;
use serde_json::{Value, json};

use super::times::{slices, timed};
use crate::report::TIMED;
use crate::support::{Desk, Outcome};

fn desk(results: &str) -> Desk {
    let desk = Desk::new();
    desk.write("results/node-41/results.jsonl", results);
    desk
}

fn exported(desk: &Desk, options: &str) -> Vec<String> {
    let document = desk.printed(&format!("export {options} --format perfetto"));
    slices(&document).iter().map(|slice| slice.replace("GPU 0, node-41 / ", "")).collect()
}

#[test]
fn streams_copies_and_gaps_have_rows() {
    let expected = [
        "stream 7: copy host to device 0.0+4.0",
        "idle: idle 4.0+6.0",
        "stream 7: fill 10.0+2.0",
        "stream 13: memset 11.5+1.0",
        "idle: idle 12.5+4.5",
        "stream 13: fill 17.0+3.0",
    ];
    assert_eq!(exported(&desk(TIMED), "results"), expected);

    // The copy is stored last.
    let mut lines = Vec::from_iter(TIMED.split_inclusive('\n'));
    lines[2..9].rotate_left(1);
    assert_eq!(exported(&desk(&lines.concat()), "results/node-41/results.jsonl"), expected);

    let document = desk(TIMED).printed("export results --format perfetto");
    for argument in
        [r#""kernel":"fill(int*)""#, "step > aten::fill_", "step (train.py:12)", r#""bytes":65536"#]
    {
        assert!(document.contains(argument), "{argument}");
    }
}

#[test]
fn a_pause_for_counting_has_its_own_row_and_is_no_gap() {
    let mut lines = Vec::from_iter(TIMED.lines().map(|it| serde_json::from_str::<Value>(it).unwrap()));
    let launch = lines.iter_mut().find_map(|line| line.get_mut("launch")).unwrap();
    let start = launch["time"]["start_ns"].as_u64().unwrap();
    launch["pause"] = json!({"start_ns": start - 3000, "duration_ns": 7000});
    let results = String::from_iter(lines.iter().map(|line| format!("{line}\n")));
    let slices = exported(&desk(&results), "results");
    let between = Vec::from_iter(slices.iter().filter(|it| !it.starts_with("stream")));
    assert_eq!(between, ["idle: idle 4.0+3.0", "counting: pause 7.0+7.0", "idle: idle 14.0+3.0"]);
}

#[test]
fn what_overlaps_in_a_stream_gets_another_row() {
    let slices = exported(&desk(&TIMED.replace("\"stream\":13", "\"stream\":7")), "results");
    assert_eq!([&slices[3], &slices[5]], ["stream 7 (2): memset 11.5+1.0", "stream 7: fill 17.0+3.0"]);
}

#[test]
fn a_selection_keeps_the_time_of_its_launches() {
    let desk = desk(TIMED);
    assert_eq!(exported(&desk, "results --launches 1"), ["stream 13: fill 0.0+3.0"]);
    assert_eq!(
        exported(&desk, "results --kernel fill")[1..3],
        ["stream 13: memset 1.5+1.0", "idle: idle 2.5+4.5"]
    );
    Outcome::of(&mut desk.gpuinst("export results --format perfetto --kernel gemm"))
        .ends_with_one_line(2, "no timed launch is selected");
}

#[test]
fn results_that_stop_short_get_a_warning_and_others_are_told_what_to_run() {
    let export = |results| Outcome::of(&mut desk(results).gpuinst("export results --format perfetto"));
    let cut = export(&TIMED[..TIMED.find("{\"called_by").unwrap()]).ends_with_one_line(0, "are incomplete");
    assert_eq!(slices(&cut).len(), 4);
    export(crate::report::RESULTS).ends_with_one_line(2, "`gpuinst profile --out DIR`");
}

#[test]
fn the_times_of_threads_go_into_the_same_file() {
    let desk = timed(Timed::Warp);
    let of_threads = exported(&desk, "results");
    desk.write("results/other/results.jsonl", TIMED);
    let both = exported(&desk, "results");
    assert_eq!(
        (&*both[0], &both[6..]),
        ("GPU 0, other / stream 7: copy host to device 0.0+4.0", &of_threads[..])
    );
}
