//! `gpuinst report --html`, as a browser shows it.

pub mod browser;
mod choices;
mod code;
mod findings;
mod keys;
mod stored;
pub mod timed;

use std::fs;

use gpuinst_results::trace::{Site, Subject, Timed, Values};
use serde_json::json;

use self::browser::Page;
use self::stored::{HOSTILE, Run, table};
use crate::report::RESULTS;
use crate::support::{Desk, Outcome};
use crate::traces::{Tracer, event, kernel};

/// `gemm` under many tools, and a kernel, a range and a source line that are hostile.
fn every_tool() -> Desk {
    let desk = Desk::new();
    desk.write("moved/gemm.cu", format!("void gemm() {{\n  x = a[i];\n  y += x; // {HOSTILE}\n}}\n"));
    let [load, add] = [2, 3].map(|line| format!("/elsewhere/gemm.cu:{line}"));
    let gemm = [("HGMMA.64x64x16", 100), ("FFMA", 200), ("UIADD3", 40), ("LDG.E", 60)];
    let (mut run, frame) = (Run::of("opcode_hist"), format!("{HOSTILE}.py:3"));
    run.within(HOSTILE, &[]).counted(HOSTILE, &[("BRA", 150), (HOSTILE, 50)]);
    run.within("linear > addmm", &[&frame]).counted("gemm", &gemm);
    run.within("", &[]).counted("gemm", &gemm).store(&desk);

    let of_gemm = |tool, tables: &[_]| Run::of(tool).tables("gemm", tables).store(&desk);
    let sass = json!([
        ["", "0x0020", "FADD R1, R1, R2", add, 30],
        ["", "0x0000", "@P0 LDG.E R2, [R4]", load, 10],
        ["", "0x0010", HOSTILE, add, 30]
    ]);
    of_gemm("bb_count", &[table("sass", "callee offset sass source", "count", sass)]);
    let lines = json!([[add, 10, 40, 1280, 1280], [load, 10, 320, 10240, 1280]]);
    of_gemm(
        "mem_profile",
        &[table("global_lines", "source", "requests sectors fetched_bytes used_bytes", lines)],
    );
    let warps = table("warps", "", "timed untimed cycles", json!([[4, 0, 500]]));
    of_gemm(
        "thread_time",
        &[warps, table("from_cycles", "from_cycles", "count", json!([[64, 3], [128, 1]]))],
    );
    let mut run = Run::of("memcheck");
    run.skipped = json!([{"reason": HOSTILE, "launches": 1}]);
    run.findings(json!([["error", "out-of-bounds read", "gemm", load, 1, HOSTILE, 7]])).store(&desk);

    // SM 3 has a warp all the time and another in the second half. SM 8 has one in the first quarter.
    let sites = vec![Site::new(0, "LDC", Subject::Run { of: Timed::Warp, has_region: false })];
    let mut tracer = Tracer::new(&desk, "thread_time", &[kernel(0, "gemm", "gemm", sites)]);
    let runs = [(3, 0, 8000), (3, 4000, 8000), (8, 0, 2000)].map(|(sm, start, end): (u64, u64, u64)| {
        [start, end, 500 + start, 500 + end, end - start, 1, sm << 32 | 1]
    });
    tracer.start(0, 0);
    tracer.events(0, (0..).zip(&runs).map(|(block, run)| event(block, 0, 0, 0x7f, Values::Each(run))));
    tracer.end(0, 3);
    tracer.close();
    desk
}

#[test]
fn the_page_shows_what_each_tool_found_and_hostile_text_stays_text() {
    let desk = every_tool();
    assert_eq!(desk.printed("report results --html --source moved"), "results/report.html\n");
    let Some(mut page) = Page::open(&desk, "results/report.html") else { return };
    let (hostile_row, line) = (&format!("{HOSTILE}|1|200|20.0%|"), format!("y += x; // {HOSTILE}"));
    page.shows("#totals b", &["1,000", "3", "2", "1"]);
    let mix = ["tensor 20.0%", "FP32 40.0%", "integer 8.0%", "memory 12.0%", "control 15.0%", "other 5.0%"];
    page.shows(".mix li", &mix);
    page.shows("#kernels td.number", &["2", "800", "80.0%", "1", "200", "20.0%"]);
    assert_eq!(page.ask("all('#kernels .name').map((it) => it.title)"), json!(["gemm", HOSTILE]));
    page.shows("#ranges tbody tr", &["▸linear|1|400|40.0%|", "(in no range)|1|400|40.0%|", hostile_row]);
    let source = ["gemm.cu", "|1|void gemm() {", "10|2|  x = a[i];", &format!("60|3|  {line}"), "|4|}"];
    page.shows(".pane:first-child .row", &source);
    let sass = ["10|0000|@P0 LDG.E R2, [R4]", &format!("30|0010|{HOSTILE}"), "30|0020|FADD R1, R1, R2"];
    page.shows(".pane:last-child .row", &sass);
    page.shows(".linked .at", &["3", "0010", "0020"]);
    let accesses = ["gemm.cu:2x = a[i];|10|32.00|12.5%|", &format!("gemm.cu:3{line}|10|4.00|100.0%|")];
    page.shows("#coalescing tbody tr", &accesses);
    page.shows("#times .column", &["75.0%64", "96", "25.0%128"]);
    let frame = &format!("{HOSTILE}.py:3");
    page.shows("#caller code", &[frame]);
    let title = "errorout-of-bounds readgemmmemcheck · first in launch 1 · 7 times";
    page.shows("#findings li > div", &[title, "gemm.cu:2x = a[i];", HOSTILE, "in linear > addmm", frame]);
    page.shows("#notices li", &[&format!("memcheck 1 launch skipped: {HOSTILE} ")]);
    let shades = "alphas('#timeline canvas', 52, [[0.1, 12], [0.7, 12], [0.1, 36], [0.7, 36]])";
    assert_eq!(page.ask(&format!("{shades}.map((it) => Math.round(2 * it / 255))")), json!([1, 2, 1, 0]));
    page.click(".pane .row", "x = a[i]");
    page.shows(".linked .at", &["2", "0000"]);
    page.click("#ranges tbody tr", "onerror");
    page.shows("#totals b", &["200", "1", "1", "0"]);
    page.shows("#kernel .whole, #opcodes code, img", &[HOSTILE, "BRA", HOSTILE]);
}

#[test]
fn one_launch_among_a_hundred_thousand_can_be_found_and_ranks_are_summed() {
    let desk = Desk::new();
    let lines = Vec::from_iter(RESULTS.split_inclusive('\n'));
    let launch = |number| match number {
        54_321 => lines[7].replace("\"number\":1,", "\"number\":54321,"),
        _ => lines[4].replace("\"number\":0,", &format!("\"number\":{number},")),
    };
    let start = [0, 1, 2, 3, 5, 6].map(|line| lines[line]).concat();
    let ranked = |text: String, rank| text.replace("\"pid\":41", &format!("\"pid\":41,\"rank\":{rank}"));
    desk.write("out/first/results.jsonl", ranked(start, 0) + &String::from_iter((0..100_000).map(launch)));
    desk.write("out/second/results.jsonl", ranked(RESULTS.into(), 1));
    desk.write("other/results.jsonl", RESULTS.replace("./app", "./other"));
    Outcome::of(&mut desk.gpuinst("report out other --html --to page.html"))
        .ends_with_one_line(0, "first are incomplete");
    let Some(mut page) = Page::open(&desk, "page.html") else { return };
    page.shows("#totals b", &["14.0 G", "100,004", "2"]);
    page.holds("all('body *').length < 1000");
    let [launch, from, to] = [0.54321, 0.54, 0.55].map(|share| page.on_chart("#launches", 52.0, share, 50.0));
    // Rounding may put it into the next pixel.
    let is_found = [-1.0, 0.0, 1.0].map(|step| {
        page.hover([launch[0] + step, launch[1]]);
        page.ask("texts('.tip div')[0].startsWith('launch 54,321, the largest of')") == true
    });
    assert_eq!(is_found.into_iter().filter(|&it| it).count(), 1);
    page.drag(from, to);
    page.hover(launch);
    page.holds(r"/^launch 54,\d+(, the largest of 2)?$/.test(texts('.tip div')[0])");
    page.shows(
        "#notices li:first-child",
        &["The results of first are incomplete: the process was killed, or is still running."],
    );
    page.ask("all('select')[0].focus()");
    page.press("ArrowDown");
    page.shows("h1, #totals b", &["./other --size 64", "10.0 G", "4", "2"]);
    page.navigate("history.back()");
    page.shows("h1", &["./app --size 64"]);
}

#[test]
fn only_the_named_parts_of_source_files_get_into_the_page() {
    let desk = Desk::new();
    desk.write("kernel.cu", format!("the named line\n{}a far line\n", "\n".repeat(20)));
    desk.write("password", "a secret\n");
    let rows = ["kernel.cu", "password", "gone.cu"]
        .map(|name| json!([format!("{}:1", desk.path(name).display()), 1]));
    Run::of("mine").tables("f", &[table("lines", "source", "count", json!(rows))]).store(&desk);
    let page = desk.printed("report results --html --to /dev/stdout");
    let has = ["the named line", "a far line", "a secret", "not that of a source file", "it was not found"];
    assert_eq!(has.map(|text| page.contains(text)), [true, false, false, true, true]);
}

#[test]
fn a_page_replaces_only_an_earlier_page() {
    let desk = Desk::new();
    desk.write("out/results.jsonl", RESULTS);
    assert_eq!([(); 2].map(|()| desk.printed("report out --html")), ["out/report.html\n"; 2]);
    Outcome::of(&mut desk.gpuinst("report out --html --to out/results.jsonl"))
        .ends_with_one_line(2, "is no report");
    assert_eq!(fs::read_to_string(desk.path("out/results.jsonl")).unwrap(), RESULTS);
}
