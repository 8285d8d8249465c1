//! Narrowing, sorting and finding, and the URL that keeps them.

use super::stored::{HOSTILE, MUL, Run, SHORT_ADD, SHORT_MUL, page, step};
use crate::support::Desk;

#[test]
fn an_operator_is_summed_over_its_parents_and_a_card_narrows_with_its_row() {
    let desk = Desk::new();
    step(&desk);
    Run::of("instr_count")
        .launch(MUL, serde_json::json!([]), serde_json::json!({"instructions": 1}))
        .store(&desk);
    let Some(mut page) = page(&desk) else { return };
    page.click("#ranges tbody tr", "backward");
    page.shows(
        "#kernel > header .hint",
        &["launches: 2 of its 4 under opcode_hist, 0 of its 1 under instr_count"],
    );
    page.shows("#kernels tbody tr", &[&format!("{SHORT_MUL}|2|500|100.0%|")]);
    page.shows(".opcode", &["FMUL|450|90.0%|", "LDG|50|10.0%|"]);
    page.shows("#operators tbody tr", &["aten::mul|2|500|500|100.0%|", "backward|2|0|500|100.0%|"]);
    page.click(".filter button", "Show all");

    page.shows(
        "#operators tbody tr:nth-child(-n+2)",
        &["aten::mul|3|600|600|60.0%|", "aten::add|1|350|350|35.0%|"],
    );
    page.click("#operators tbody tr", "aten::mul");
    page.shows("#totals b", &["600", "3", "1"]);
    page.shows(".opcode", &["FMUL|550|91.7%|", "LDG|50|8.3%|"]);
    page.shows("#caller h3", &["Largest: launch 3"]);
}

#[test]
fn the_narrowed_tables_of_a_job_are_summed_over_its_ranks() {
    let desk = Desk::new();
    for (rank, opcode) in [(0, "FMUL"), (1, "FADD")] {
        let mut run = Run::of("opcode_hist");
        run.header["rank"] = rank.into();
        run.within("a", &[]).counted("k", &[(opcode, 1), ("LDG", 4)]);
        run.within("", &[]).counted("k", &[("LDG", 100)]).store(&desk);
    }
    let Some(mut page) = page(&desk) else { return };
    page.navigate("location.hash = 'op=a'");
    page.shows(".opcode", &["LDG|8|80.0%|", "FADD|1|10.0%|", "FMUL|1|10.0%|"]);
    page.click("#operators tbody tr", "(in no range)");
    page.shows("#kernel > header .hint, .opcode", &["2 of its 4 launches", "LDG|200|100.0%|"]);
}

#[test]
fn each_view_has_a_url_and_back_returns_to_the_last() {
    let desk = Desk::new();
    step(&desk);
    let Some(mut page) = page(&desk) else { return };
    page.click("#ranges tbody tr", "onerror");
    page.click("#kernels tbody tr:last-child", "");
    page.holds("/^#[\\w%=&+.*-]+$/.test(location.hash)");
    page.reload();
    page.shows(".filter b, #ranges .chosen .name, #kernel .whole", &[HOSTILE; 3]);
    page.shows(".opcode", &["BRA|20|100.0%|"]);
    page.navigate("history.back()");
    page.shows("#kernel h2, .filter b", &[HOSTILE, SHORT_MUL]);
    page.navigate("history.back()");
    page.shows("#totals b", &["1,000", "6", "3"]);

    let keys = "program range op kernel tool launch at sort.kernels zoom.launches find.operators";
    for value in ["<img src=x onerror=alert(1)>", "__proto__", "-1", "99999999999999-3", "%"] {
        let fragment = String::from_iter(keys.split(' ').map(|key| format!("{key}={value}&")));
        page.navigate(&format!("location.hash = {fragment:?}"));
        page.shows("#totals b, img", &["1,000", "6", "3"]);
        assert_eq!(page.ask("all('#operators input')[0].value"), value);
    }
}

#[test]
fn columns_sort_and_a_name_is_found_as_it_is_shown() {
    let desk = Desk::new();
    step(&desk);
    let Some(mut page) = page(&desk) else { return };
    let work = "#kernels td:nth-child(3)";
    page.shows(work, &["630", "350", "20"]);
    page.click("#kernels th button", "Work");
    page.shows(work, &["20", "350", "630"]);
    page.click("#ranges th button", "Range");
    page.shows("#ranges .name", &[HOSTILE, "backward", "forward"]);
    page.press("Enter");
    page.shows("#ranges .name", &["forward", "backward", HOSTILE]);

    page.click("#kernels input", "");
    page.type_text("at::native elementwise");
    page.shows(work, &["350", "630"]);
    page.ask("document.activeElement.select()");
    page.type_text(SHORT_ADD);
    page.holds("location.hash.includes('AddFunctor')");
    page.reload();
    page.shows("#kernels .name, #ranges tr:first-child .name", &["forward", SHORT_ADD]);
}
