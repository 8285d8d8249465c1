//! Results of a server's size, under a limit on memory.

use std::fmt::Write;
use std::process::Command;

use serde_json::json;

use crate::helpers::NO_LAUNCH;
use crate::html::browser::Page;
use crate::html::timed::on_lane;
use crate::report::{RESULTS, TIMED};
use crate::support::{Desk, GPUINST, Outcome};

const KERNELS: u64 = 200;
const OPCODES: u64 = 25;
const SHAPE: &str = r#""device":0,"grid":[1,1,1],"block":[32,1,1],"shared_bytes":0"#;

/// A step launches each kernel once, in a range of its own. Kernel `k` executes each opcode `k + 1` times.
fn store(desk: &Desk, rank: u64, steps: u64) {
    let start = String::from_iter(RESULTS.split_inclusive('\n').take(2));
    let mut text = start.replace("\"pid\":41", &format!("\"pid\":41,\"rank\":{rank}"));
    for id in 0..KERNELS {
        let rows = Vec::from_iter((0..OPCODES).map(|opcode| json!([format!("OP{opcode}"), id + 1])));
        let table = json!({"name": "opcode", "keys": ["opcode"], "values": ["count"], "rows": rows});
        let kernel = json!({"kernel": {"id": id, "name": format!("k{id}"), "mangled": format!("_Z{id}")}});
        writeln!(text, "{kernel}\n{}", json!({"tables": {"kernel": id, "tables": [table]}})).unwrap();
    }
    let launches = steps * KERNELS;
    for number in 0..launches {
        let (step, id) = (number / KERNELS, number % KERNELS);
        let count = OPCODES * (id + 1);
        writeln!(text, r#"{{"caller":{{"id":0,"is":{{"ranges":["step {step}","op{id}"]}}}}}}"#).unwrap();
        writeln!(text, r#"{{"launch":{{"number":{number},"kernel":{id},{SHAPE},"instructions":{count}}}}}"#)
            .unwrap();
    }
    let account =
        json!({"seen": launches, "instrumented": launches, "skipped": [], "lost": [], "partial": []});
    writeln!(text, "{}", json!({"account": account})).unwrap();
    desk.write(&format!("out/rank{rank}/results.jsonl"), text);
}

/// What `script` prints, in which `gpuinst` may allocate 32 MiB.
fn limited(desk: &Desk, script: &str) -> String {
    let script = format!("set -o pipefail; gpuinst() (ulimit -d 32768; exec \"$0\" \"$@\"); {script}");
    Outcome::of(Command::new("bash").args(["-c", &script, GPUINST]).current_dir(desk.path("")))
        .quiet_success()
}

#[test]
fn a_range_for_each_launch_takes_little_memory_in_every_form() {
    let desk = Desk::new();
    store(&desk, 0, 100);
    for (form, line, count) in
        [("text", "^step", 20_000), ("json", r#"^{"ranges":\["step"#, 20_000), ("csv", ",k7,1,OP3,8$", 100)]
    {
        let script = format!("gpuinst report out --by range --format {form} | grep -c '{line}'");
        assert_eq!(limited(&desk, &script), format!("{count}\n"), "{form}");
    }
    assert!(limited(&desk, "gpuinst report out --by op").contains("  op199\n"));
    // 25 times the sum of 1 to 200.
    let script = "gpuinst report out --by range --depth 1 | grep -c '^  200 launches, 502,500 warp'";
    assert_eq!(limited(&desk, script), "100\n");
}

#[test]
fn the_busy_share_of_many_launches_takes_little_memory() {
    let desk = Desk::new();
    let mut text = String::from_iter(TIMED.split_inclusive('\n').take(2));
    // Each pair is stored in the wrong order.
    for start in (0..400_000_u64).map(|index| 10_000 * (index ^ 1)) {
        let time = format!(r#"{{"start_ns":{start},"duration_ns":2500,"stream":7}}"#);
        writeln!(text, r#"{{"transfer":{{"kind":"memset","bytes":4,"device":0,"time":{time}}}}}"#).unwrap();
    }
    desk.write("out/results.jsonl", text + NO_LAUNCH);
    assert!(limited(&desk, "gpuinst report out").contains("\nwall time 4.00 s, GPU busy 25.0%\n"));
}

#[test]
fn many_ranks_take_little_memory() {
    let desk = Desk::new();
    (0..64).for_each(|rank| store(&desk, rank, 1));
    assert!(limited(&desk, "gpuinst report out --kernel .").contains("k199\n  64 launches, 320,000 warp"));
    assert_eq!(limited(&desk, "gpuinst report out --by rank | grep -c '  k199$'"), "64\n");
    assert!(limited(&desk, "gpuinst diff out out --fail-above 0").starts_with("no change in 200 kernels"));
}

#[test]
fn the_page_of_many_ranges_is_small_and_narrows_to_one_of_them() {
    let desk = Desk::new();
    store(&desk, 0, 500);
    store(&desk, 1, 1);
    limited(&desk, "gpuinst report out --html");
    let size = |file| desk.path(file).metadata().unwrap().len();
    assert!(size("out/report.html") < size("out/rank0/results.jsonl") / 5);
    let Some(mut page) = Page::open(&desk, "out/report.html") else { return };
    page.shows("#totals b", &["252 M", "100,200", "200"]);
    page.shows("#ranges tbody tr:nth-child(-n+2)", &["▸step 0|400|1.01 M|0.4%|", "▸step 1|200|503 k|0.2%|"]);
    page.holds("all('body *').length < 1000");
    page.click("#ranges button.toggle", "");
    page.click("#ranges tr", "op198");
    page.shows(".filter b, #totals b", &["9,950", "2", "1", "step 0 > op198"]);
    page.shows("#kernels tbody tr", &["k198|2|9,950|100.0%|"]);
    page.holds("texts('.caveat')[0].includes('cover 501 launches in all: it is in too many ranges')");
}

#[test]
fn the_timeline_of_many_launches_takes_little_memory_and_zooms_to_one() {
    let desk = Desk::new();
    let lines = Vec::from_iter(TIMED.lines());
    let mut text = [lines[0], lines[1], lines[3], ""].join("\n");
    // Each runs for 3 of its 4 µs, on one of 20 streams. The one in the middle is the last to be stored.
    for number in (0..100_000_u64).filter(|&number| number != 50_000).chain([50_000]) {
        let (start, stream) = (1_798_000_000_000_000_000 + 4000 * number, number % 20);
        let time = format!(r#""time":{{"start_ns":{start},"duration_ns":3000,"stream":{stream}}}"#);
        writeln!(text, r#"{{"launch":{{"number":{number},"kernel":0,{SHAPE},{time}}}}}"#).unwrap();
    }
    desk.write("out/results.jsonl", text + &lines[9].replace('2', "100000") + "\n");
    limited(&desk, "gpuinst report out --html");
    assert!(desk.path("out/report.html").metadata().unwrap().len() < 100_000 * 25);
    let Some(mut page) = Page::open(&desk, "out/report.html") else { return };
    page.shows("#totals b", &["400 ms", "75.0%", "300 ms", "100,000", "1"]);
    page.holds("all('body *').length < 1000 && all('#streams canvas')[0].clientHeight < 400");
    // Where launches share a pixel, the idle lane is filled to a quarter of its 20 pixels.
    assert_eq!(
        page.ask("alphas('#streams canvas', 76, [[0.33, 12 * 24 + 14], [0.33, 12 * 24 + 15]])"),
        json!([0, 255])
    );
    page.navigate("location.hash = 'zoom.streams=200000000-200004000'");
    let point = on_lane(&mut page, 0, 0.5);
    page.drag(point, point);
    page.shows("#caller h3", &["Chosen: launch 50,000"]);
}
