//! Findings and stacks, and names in a narrow window.

use serde_json::json;

use super::stored::{ADD, MUL, Run, SHORT_ADD, SHORT_MUL, page, step};
use crate::support::Desk;

/// The first launches of the step under `memcheck --stack`. It has a fault in each kernel, and a leak.
fn checked_step() -> Desk {
    let (desk, mut run) = (Desk::new(), Run::of("memcheck"));
    step(&desk);
    run.within("forward > aten::mul", &["scale (model.py:3)", "main (train.py:9)"]).tables(MUL, &[]);
    run.within("forward > aten::add", &["bias (model.py:5)", "main (train.py:9)"]).tables(ADD, &[]);
    run.within("backward > aten::mul", &["main (train.py:10)"]).tables(MUL, &[]);
    let rows = json!([
        ["error", "out-of-bounds write", ADD, "", 1, "", 1],
        ["error", "misaligned read", MUL, "", 2, "", 1],
        ["warning", "leak", "", "", "", "", 1]
    ]);
    run.findings(rows).store(&desk);
    desk
}

#[test]
fn a_finding_has_its_operator_and_stack_opens_its_launch_and_narrows() {
    let desk = checked_step();
    let Some(mut page) = page(&desk) else { return };
    let caller = ["in forward > aten::add", "bias (model.py:5)", "main (train.py:9)"];
    page.shows("#findings li:first-child :is(.ranges, .frames code)", &caller);
    page.click("#findings button", "launch 1");
    page.shows("#kernel h2, #caller h3", &[SHORT_ADD, "Chosen: launch 1"]);
    page.shows("#caller :is(.ranges, code)", &caller);
    page.holds("all('#caller')[0].getBoundingClientRect().bottom < innerHeight");

    page.click("#findings button", "backward > aten::mul");
    page.shows("#totals b", &["500", "2", "1", "1"]);
    page.shows("#findings li b", &["misaligned read"]);
    page.holds("texts('#findings .hint')[0].startsWith('2 others were first seen elsewhere')");
}

#[test]
fn a_stack_and_ranges_stay_when_a_run_without_them_leads_the_page() {
    let desk = Desk::new();
    Run::of("opcode_hist").counted("f", &[("FMUL", 5)]).counted("g", &[("FMUL", 3)]).store(&desk);
    let mut run = Run::of("memcheck");
    run.within("one", &["main (a.py:1)"]).tables("f", &[]).within("two", &[]).tables("g", &[]).store(&desk);
    let Some(mut page) = page(&desk) else { return };
    page.shows("#caller code", &["main (a.py:1)"]);
    page.click("#operators tbody tr", "two");
    page.shows("#kernels tbody tr", &["g|1|100.0%|"]);
    page.shows(
        ".caveat",
        &["The tables of opcode_hist cover 1 launch in all: it has none in the chosen range."],
    );
}

#[test]
fn a_timed_graph_has_other_numbers_and_takes_no_stack_by_them() {
    for (is_graph, whose) in [(false, "Longest: launch 0"), (true, "First: launch 0")] {
        let (desk, time) = (Desk::new(), json!({"start_ns": 5, "duration_ns": 9, "stream": 7}));
        Run::of("profile").launch("f", json!([]), json!({"time": time, "graph": is_graph})).store(&desk);
        Run::of("memcheck").within("", &["main (a.py:1)"]).tables("f", &[]).store(&desk);
        let Some(mut page) = page(&desk) else { return };
        page.click("#kernels tbody tr", "f");
        page.shows("#caller :is(h3, code)", &[whose, "main (a.py:1)"]);
    }
}

#[test]
fn a_finding_of_another_rank_has_that_ranks_stack() {
    let desk = Desk::new();
    for (rank, kernel, frame) in [(0, "f", "first (a.py:1)"), (1, "g", "second (a.py:2)")] {
        let mut run = Run::of("memcheck");
        run.header["rank"] = rank.into();
        run.within("", &[frame]).tables(kernel, &[]);
        run.findings(json!([["error", "misaligned read", kernel, "", 0, "", 1]])).store(&desk);
    }
    let Some(mut page) = page(&desk) else { return };
    page.shows("#findings code", &["first (a.py:1)", "second (a.py:2)"]);
    page.click("#findings li:last-child button", "launch 0");
    page.shows("#caller code", &["second (a.py:2)"]);
}

#[test]
fn names_are_whole_in_a_narrow_window() {
    let desk = checked_step();
    let Some(mut page) = page(&desk) else { return };
    let cut =
        "all('.name').filter((it) => it.scrollWidth > it.clientWidth + 1 || it.clientWidth < 30).map(textOf)";
    for width in [700, 500, 360] {
        page.resize(width);
        assert_eq!(page.ask(cut), json!([]), "at {width} pixels");
        page.holds("document.documentElement.scrollWidth <= innerWidth");
    }
    page.shows("#findings .name", &[SHORT_ADD, SHORT_MUL]);
}
