//! Processes that start CUDA and launch nothing, as the workers of `torch.compile` do.

use serde_json::Value;

use crate::html::browser::Page;
use crate::report::RESULTS;
use crate::support::{Desk, Outcome};

pub const NO_LAUNCH: &str =
    "{\"account\":{\"seen\":0,\"instrumented\":0,\"skipped\":[],\"lost\":[],\"partial\":[]}}\n";

fn worker(program: &str, ending: &str) -> String {
    let start = String::from_iter(program.split_inclusive('\n').take(2));
    start.replace("./app", "compile_worker").replace("\"pid\":41", "\"pid\":100") + ending
}

#[test]
fn reports_and_the_gate_are_about_the_program() {
    let ranked = RESULTS.replace("\"pid\":41", "\"pid\":41,\"rank\":0");
    for (program, ending) in [(RESULTS, ""), (RESULTS, NO_LAUNCH), (&ranked, "")] {
        let desk = Desk::new();
        for run in ["cached", "compiled"] {
            desk.write(&format!("{run}/node-41/results.jsonl"), program);
        }
        desk.write("compiled/node-100/results.jsonl", worker(program, ending));
        desk.write("slower/node-41/results.jsonl", program.replace(":8}}", ":10}}"));
        desk.write("slower/node-100/results.jsonl", worker(program, ending));

        let others = "1 other process started CUDA and stored no launch\n";
        assert_eq!(desk.printed("report compiled"), desk.printed("report cached") + "gpuinst: " + others);
        let json: Value = serde_json::from_str(&desk.printed("report compiled --format json")).unwrap();
        assert_eq!([&json["processes"][0]["name"], &json["idle"][0]], ["node-41", "node-100"]);
        let diff = desk.printed("diff cached compiled --fail-above 0");
        assert!(diff.starts_with("no change") && diff.contains(others) && !diff.contains("worker"), "{diff}");
        Outcome::of(&mut desk.gpuinst("diff compiled slower --fail-above 1"))
            .ends_with_one_line(1, "+25.00%");
        assert!(!desk.printed("report compiled --html --to /dev/stdout").contains("compile_worker"));
    }
}

#[test]
fn a_process_is_shown_if_it_is_alone_or_has_anything_to_tell() {
    let desk = Desk::new();
    desk.write("out/node-100/results.jsonl", worker(RESULTS, NO_LAUNCH));
    assert!(
        desk.printed("report out")
            .ends_with("compile_worker --size 64\n\ngpuinst: no kernel launch was seen\n")
    );
    desk.printed("report out --html");
    if let Some(mut page) = Page::open(&desk, "out/report.html") {
        page.shows("#totals b", &["0", "0"]);
    }

    desk.write("out/node-41/results.jsonl", RESULTS);
    let summary = RESULTS.split_inclusive('\n').find(|line| line.starts_with("{\"summary")).unwrap();
    let skipped = NO_LAUNCH.replace("\"seen\":0", "\"seen\":1");
    for ending in [summary.to_owned() + NO_LAUNCH, skipped] {
        desk.write("out/node-100/results.jsonl", worker(RESULTS, &ending));
        assert!(desk.printed("report out").contains("compile_worker"), "{ending}");
    }
}

#[test]
fn the_gate_does_not_pass_if_a_process_died_before_its_first_launch() {
    let desk = Desk::new();
    for file in ["old/node-41", "old/node-42", "new/node-41"] {
        desk.write(&format!("{file}/results.jsonl"), RESULTS);
    }
    desk.write("new/node-42/results.jsonl", worker(RESULTS, ""));
    let gate = Outcome::of(&mut desk.gpuinst("diff old new --fail-above 1"));
    assert!(gate.status.code() == Some(2) && gate.err.contains("A has 2 processes and B has 1"), "{gate:?}");
}
