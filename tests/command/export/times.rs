//! The table `times`, and the timeline.

use gpuinst_results::trace::{Site, Subject, Timed, Values};
use serde_json::Value;

use crate::support::{Desk, Outcome};
use crate::traces::{Tracer, event, kernel, sample};

/// Three warps on SM 9 at 2,000 MHz. Block 5 starts while block 0 still runs.
pub fn timed(of: Timed) -> Desk {
    let desk = Desk::new();
    let sites = vec![Site::new(0, "LDC", Subject::Run { of, has_region: false })];
    let mut tracer = Tracer::new(&desk, "node-41", &[kernel(0, "fill(\"int\")", "_Z4fillPi", sites)]);
    let numbers = |start: u64, end: u64, lanes: u64| {
        [2 * start, 2 * end, 7_000_000 + start, 7_000_000 + end, 2 * (end - start), 1, 9 << 32 | lanes]
    };
    let runs =
        [(5, 0, numbers(900, 4000, 1)), (0, 1, numbers(100, 1500, 0b110)), (0, 0, numbers(0, 1000, 1))];
    tracer.start(2, 0);
    tracer.events(2, runs.iter().map(|(block, warp, run)| event(*block, *warp, 0, 0x7f, Values::Each(run))));
    tracer.end(2, 3);
    tracer.close();
    desk
}

#[test]
fn the_table_has_a_row_for_each_thread_warp_or_block() {
    let rows = |of| {
        let csv = timed(of).printed("export results --format csv --table times");
        let heading = "process,launch,block,block_x,block_y,block_z,warp,thread,sm,cycles,nanoseconds,visits,\
                       start_ns,end_ns,start_cycle,end_cycle\n";
        csv.strip_prefix(heading).expect(&csv).replace("node-41,2,", "")
    };
    assert_eq!(
        rows(Timed::Block),
        "0,0,0,0,,,9,3000,1500,,0,1500,0,3000\n5,1,1,0,,,9,6200,3100,,900,4000,1800,8000\n"
    );
    assert_eq!(rows(Timed::Warp).lines().nth(1), Some("0,0,0,0,1,,9,2800,1400,,100,1500,200,3000"));
    let threads = rows(Timed::Thread);
    let threads: Vec<_> = threads.lines().map(|row| row.split(',').nth(5).unwrap()).collect();
    assert_eq!(threads, ["0", "33", "34", "0"]);
}

/// Each slice of a timeline as `group / row: name start+duration`.
pub fn slices(document: &str) -> Vec<String> {
    let document: Value = serde_json::from_str(document).unwrap();
    let events = document["traceEvents"].as_array().unwrap();
    let name = |kind: &str, key: &str, slice: &Value| {
        let named = events.iter().find(|it| it["name"] == kind && it[key] == slice[key]).unwrap();
        named["args"]["name"].as_str().unwrap().replace(", GPU 1, node-41", "")
    };
    let show = |it: &Value| {
        let (group, row) = (name("process_name", "pid", it), name("thread_name", "tid", it));
        format!("{group} / {row}: {} {}+{}", it["name"].as_str().unwrap(), it["ts"], it["dur"])
    };
    events.iter().filter(|it| it["ph"] == "X").map(show).collect()
}

#[test]
fn the_timeline_gives_blocks_that_overlap_different_rows() {
    assert_eq!(
        slices(&timed(Timed::Warp).printed("export results --format perfetto")),
        [
            "Launches of context 2, stream 7 / launches 00: fill(\"int\") 0.0+4.0",
            "SM 009 / blocks 00: launch 2 0.0+1.5",
            "SM 009 / blocks 00, warp 00: warp 0.0+1.0",
            "SM 009 / blocks 00, warp 01: warp 0.1+1.4",
            "SM 009 / blocks 01: launch 2 0.9+3.1",
            "SM 009 / blocks 01, warp 00: warp 0.9+3.1",
        ]
    );
}

#[test]
fn a_trace_without_times_says_which_tool_stores_them() {
    for options in ["--format perfetto", "--format jsonl --table times"] {
        let outcome = Outcome::of(&mut sample().gpuinst(&format!("export results {options}")));
        assert_eq!(outcome.ends_with_one_line(2, "thread_time --set trace=true"), "");
    }
}
