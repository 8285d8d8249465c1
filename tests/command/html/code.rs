//! Samples and accesses beside a kernel's source and SASS.

use serde_json::json;

use super::stored::{Run, page, table};
use crate::support::Desk;

const LOAD: &str = "/src/k.cu:1";
const USE: &str = "/src/k.cu:2";

fn with_source() -> Desk {
    let desk = Desk::new();
    desk.write("k.cu", "x = a[i];\ny += x;\n");
    desk
}

#[test]
fn samples_are_summed_by_line_beside_the_source_and_their_reasons_are_explained() {
    let desk = with_source();
    let rows = json!([
        ["", "0x0010", "FADD", USE, "long_scoreboard", 30, 20],
        ["", "0x0020", "FADD", USE, "long_scoreboard", 6, 1],
        ["", "0x0020", "FADD", USE, "wait", 4, 2],
        ["", "0x0000", "LDG", LOAD, "lg_throttle", 9, 0],
        ["", "0x0030", "EXIT", "", "a_new_reason", 1, 0]
    ]);
    let samples = [table("instructions", "callee offset opcode source reason", "samples not_issued", rows)];
    Run::of("pc_sample").tables("k", &samples).tables("k", &samples).store(&desk);
    let Some(mut page) = page(&desk) else { return };
    let lines = [
        "k.cu:2y += x;|80|80.0%|46|long_scoreboard 90.0%",
        "k.cu:1x = a[i];|18|18.0%|0|lg_throttle 100.0%",
        "(no line)|2|2.0%|0|a_new_reason 100.0%",
    ];
    page.shows("#samples tbody tr", &lines);
    let source = ["k.cu", "18|1|x = a[i];|lg_throttle 100.0%", "80|2|y += x;|long_scoreboard 90.0%"];
    page.shows(".pane:first-child .row", &source);
    page.shows("#stalls td code", &["long_scoreboard", "lg_throttle", "wait", "a_new_reason"]);
    page.shows("#stalls td:nth-child(3)", &["72.0%", "18.0%", "8.0%", "2.0%"]);
    page.holds("texts('#stalls .meaning')[0].includes('global, local or texture')");
    page.click("#samples tbody tr", "x = a[i]");
    page.shows(".row.chosen", &["18|0000|LDG|lg_throttle 100.0%"]);
    page.press("ArrowDown ArrowDown");
    page.shows(".row.chosen", &["20|0020|FADD|long_scoreboard 60.0%"]);
}

#[test]
fn a_row_of_the_memory_tables_and_a_finding_lead_to_their_sass() {
    let desk = with_source();
    // The accesses are far from the hottest instruction, and inlined from another line than the listing gives them.
    let row = |index| json!(["", format!("{:#06x}", 16 * index), format!("OP{index}"), USE, 2000 - index]);
    let sass = table("sass", "callee offset sass source", "count", (0..2000).map(row).collect());
    Run::of("bb_count").tables("k", &[sass]).store(&desk);
    let (keys, global) = ("callee offset opcode source", "requests sectors fetched_bytes used_bytes");
    let tables = [
        table("global", keys, global, json!([["", "0x4000", "LDG", LOAD, 1, 32, 1024, 128]])),
        table("global_lines", "source", global, json!([[LOAD, 1, 32, 1024, 128]])),
        table("shared", keys, "requests conflicts", json!([["", "0x7000", "LDS", "", 1, 31]])),
    ];
    Run::of("mem_profile").tables("k", &tables).store(&desk);
    let finding = json!([["error", "misaligned read", "k", "offset 0x0100", 0, "", 1]]);
    Run::of("memcheck").tables("k", &[]).findings(finding).store(&desk);
    let Some(mut page) = page(&desk) else { return };
    let is_in_sight = "all('.row.chosen').every((it) => { const { x, y } = it.getBoundingClientRect(); \
                       return it.contains(document.elementFromPoint(x + 5, y + 5)); })";
    for (row, instruction) in [
        ("#coalescing tbody tr", "976|4000|OP1024|12.5% of fetched bytes used"),
        ("#conflicts tbody tr", "208|7000|OP1792|31 conflicts"),
    ] {
        page.click(row, "");
        page.shows(".row.chosen", &[instruction]);
        page.holds(is_in_sight);
    }
    page.click("#findings button", "");
    page.shows(".row.chosen", &["1,984|0100|OP16"]);
}
