//! The `profile` tool. On the fake, a launch takes 1,000 ns for each block, a byte takes 10 ns, and 500 ns lie between.

use std::os::unix::process::ExitStatusExt;
use std::time::{SystemTime, UNIX_EPOCH};

use regex::Regex;
use serde_json::{Value, json};

use super::machine::{BUILT, Run, lines_in, on_fake};
use crate::support::{Desk, Outcome};

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// The blocks of each stored launch, which must have taken the time that goes with them.
fn blocks(run: &Run) -> Vec<u64> {
    let of = |launch: Value| {
        assert_eq!(number(&launch["time"]["duration_ns"]), 1000 * number(&launch["grid"][0]), "{launch}");
        number(&launch["grid"][0])
    };
    run.stored("profile", "launch").into_iter().map(of).collect()
}

/// The kind and the bytes of each stored transfer.
fn transfers(run: &Run) -> Vec<String> {
    let all = run.stored("profile", "transfer");
    all.iter().map(|it| format!("{} {}", it["kind"].as_str().unwrap(), it["bytes"])).collect()
}

fn account(run: &Run) -> Value {
    run.stored("profile", "account").remove(0)
}

#[test]
fn each_kind_of_launch_and_copy_gets_its_time_and_the_gpu_gets_no_work_of_ours() {
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64;
    let before = now();
    for run in [
        Run::of("run profile --set counts=off", "launches", &[]),
        Run::injected("profile", "launches", &["GPUINST_SET_COUNTS=off"]),
    ] {
        assert_eq!(blocks(&run), Vec::from_iter(1..=8));
        assert_eq!(transfers(&run), ["copy host to device 8", "copy device to host 8"]);
        assert_eq!(run.calls("^(?:tool|worker) cu(?:Launch|Mem|Module|Stream)|'"), [""; 0]);
        assert_eq!(
            account(&run),
            json!({"seen": 8, "instrumented": 8, "skipped": [], "lost": [], "partial": []})
        );

        let (launches, copy) = (run.stored("profile", "launch"), run.stored("profile", "transfer").remove(0));
        let mut end = number(&copy["time"]["start_ns"]) + 80;
        assert!((before..now()).contains(&end), "{end}");
        for (index, launch) in launches.iter().enumerate() {
            assert_eq!(
                (number(&launch["number"]), number(&launch["time"]["start_ns"])),
                (index as u64, end + 500)
            );
            end += 500 + number(&launch["time"]["duration_ns"]);
        }
        let streams = Vec::from_iter(launches[..5].iter().map(|launch| number(&launch["time"]["stream"])));
        assert_eq!(streams, [0x10001, 1, 0x10001, 0x10001, 2]);
        assert_eq!(launches[7]["shared_bytes"], 100_000);
        assert_eq!(
            run.stored("profile", "kernel"),
            [json!({"id": 0, "name": "add", "mangled": "add", "registers": 0, "static_shared_bytes": 0})]
        );
    }
}

#[test]
fn a_counted_launch_takes_effect_once_and_our_work_is_in_no_result() {
    // `Run` compares the program's sum with that of a plain run.
    let counts = |run: &Run| {
        Vec::from_iter(
            run.stored("profile", "launch").iter().map(|it| it["counts"].as_str().unwrap().to_owned()),
        )
    };
    let run = Run::of("run profile", "launches", &[]);
    assert_eq!((blocks(&run), transfers(&run).len()), (Vec::from_iter(1..=8), 2));
    assert_eq!((counts(&run), run.calls("cuLaunch.* add'").len()), (vec!["own".to_owned(); 8], 8));
    assert_eq!(run.stored("profile", "device")[0]["name"], "H100");

    let run = Run::of("run profile", "ranges", &[]);
    assert_eq!(counts(&run), ["own", "own", "own", "carried", "carried"]);
    let paused =
        run.stored("profile", "launch").iter().map(|it| it.get("pause").is_some()).collect::<Vec<_>>();
    assert_eq!(paused, [true, true, false, false, false]);
    let said = ["profile", "profile --set counts=off"].map(|command| Run::of(command, "ranges", &[]).said);
    assert_eq!(said.map(|it| it.contains("note: 2 launches started with cold caches")), [true, false]);

    for scenario in ["launches", "ranges"] {
        let run = Run::of("run profile", scenario, &["FAKE_REJECTS"]);
        assert!(counts(&run).iter().all(|it| it == "missing"));
        assert!(
            run.said.contains("a time and no counts: the driver rejected its instrumented form"),
            "{}",
            run.said
        );
    }
    let run = Run::of("run profile", "export", &[]);
    assert!(
        run.said.contains("it cannot be run again: it has a pointer to memory that another process"),
        "{}",
        run.said
    );
}

#[test]
fn each_node_of_each_replay_is_timed_and_a_capture_is_not() {
    let run = Run::of("run profile", "graphs", &[]);
    assert_eq!(blocks(&run), [9, 1, 2, 1, 2, 3, 4, 4, 5, 6]);
    let is_node = Vec::from_iter(run.stored("profile", "launch").iter().map(|it| it["graph"] == true));
    assert_eq!(is_node, [&[false][..], &[true; 9]].concat());
    assert_eq!(transfers(&run)[1..6], ["memset 8"; 5]);
    assert_eq!((&account(&run)["seen"], &account(&run)["lost"]), (&json!(10), &json!([])));
}

#[test]
fn a_node_has_the_ranges_of_its_capture_within_those_of_its_replay() {
    let (run, mut callers, mut current) = (Run::of("run profile", "ranges", &[]), Vec::new(), Value::Null);
    let mut seen = Vec::new();
    for line in lines_in(&run.folder("profile")) {
        if let Some(caller) = line.get("caller") {
            callers.push(caller["is"]["ranges"].clone());
            current = caller["is"]["ranges"].clone();
        } else if let Some(id) = line.get("called_by") {
            current = id.as_u64().map_or(Value::Null, |id| callers[id as usize].clone());
        } else if line.get("launch").or(line.get("transfer")).is_some() {
            seen.push(current.clone());
        }
    }
    let (captured, decode) = (json!(["model", "aten::mm"]), json!(["model", "decode", "aten::mm"]));
    let expected = [(&Value::Null, 1), (&captured, 1), (&decode, 3), (&captured, 3), (&Value::Null, 1)];
    let expected = expected.map(|(ranges, count)| vec![ranges.clone(); count]);
    assert_eq!(seen, expected.concat());

    let run = Run::of("run profile --range decode", "ranges", &[]);
    assert_eq!((blocks(&run), transfers(&run)), (vec![1, 2], vec!["memset 8".into()]));
}

#[test]
fn the_filters_choose_what_is_stored() {
    for (options, scenario, expected, copies) in [
        ("--launches 1,5", "launches", &[2, 6][..], 0),
        ("--every 3", "launches", &[1, 4, 7], 2),
        ("--kernel slow", "ranges", &[2, 2], 0),
        ("--skip-kernel slow", "ranges", &[7, 1, 1], 4),
    ] {
        let run = Run::of(&format!("run profile {options}"), scenario, &[]);
        assert_eq!((blocks(&run), transfers(&run).len()), (expected.into(), copies), "{options}");
        let account = account(&run);
        assert_eq!(
            number(&account["seen"]),
            expected.len() as u64 + number(&account["skipped"][0]["launches"])
        );
    }
}

#[test]
fn a_dormant_process_is_recorded_only_between_the_profilers_calls() {
    let run = Run::of("run profile --dormant", "profiler", &[]);
    let calls = run.calls("^(?:cupti|program) (records \\w+|cuProfiler\\w+|cuLaunchKernel)");
    let (launch, expected) =
        ("cuLaunchKernel", ["cuProfilerStart", "records on", "cuProfilerStop", "records off"]);
    assert_eq!(calls[..7], [launch, expected[0], expected[1], launch, expected[2], expected[3], launch]);
    assert_eq!((blocks(&run), transfers(&run).len(), &account(&run)["seen"]), (vec![2], 0, &json!(1)));

    let run = Run::of("run profile", "profiler", &["ACTIVE_FROM_START=0"]);
    assert_eq!((blocks(&run), transfers(&run).len(), &account(&run)["seen"]), (vec![2], 0, &json!(3)));
}

#[test]
fn threads_forks_and_contexts_that_end_lose_nothing() {
    for scenario in ["contexts", "green", "code"] {
        assert_eq!(blocks(&Run::of("run profile", scenario, &[])), [1, 2, 3], "{scenario}");
    }
}

#[test]
fn a_launch_without_a_time_is_in_the_launch_summary() {
    let run = Run::of("run profile", "mistakes", &[]);
    assert_eq!((blocks(&run), &account(&run)["skipped"][0]["launches"]), (vec![5], &json!(3)));

    let run = Run::of("run profile", "fault", &[]);
    assert_eq!(blocks(&run), [1, 4]);
    assert!(run.said.contains("1 without a result: CUPTI has no time for it"), "{}", run.said);

    let run = Run::of("run profile", "launches", &["FAKE_LOSES_RECORDS"]);
    assert!(run.said.contains("8 without a result: CUPTI has no time for it"), "{}", run.said);
}

#[test]
fn it_is_refused_together_with_a_tool_that_changes_code() {
    for (words, cause) in
        [("run instr_count,profile", "needs a run of its own"), ("run profile,opcode_hist", "of its own")]
    {
        let run = Run::of(words, "profiler", &[]);
        assert!(run.said.contains(cause) && run.calls("'").is_empty(), "{}", run.said);
    }
}

#[test]
fn the_command_shows_only_this_run_and_ends_as_the_program_does() {
    let desk = Desk::new();
    let profile = |options: &str, script: &str| {
        let mut command = desk.gpuinst(&format!("profile --set counts=off {options} -- sh -c"));
        Outcome::of(on_fake(
            command.arg(script).arg(BUILT.join("program")).env("TMPDIR", desk.path("tmp")),
            &desk,
        ))
    };
    desk.write("tmp/none", "");
    let outcome = profile("", "$0 ranges; exit 7");
    assert_eq!((outcome.status.code(), outcome.out.lines().count()), (Some(7), 1), "{outcome:?}");
    // Launches of 7, 1, 2, 1 and 2 µs, four transfers of 80 ns, and eight gaps of 500 ns.
    for expected in
        [r"wall time 17\.3 µs, GPU busy 76\.9%", r"9\.00 µs +67\.6% +3 .* add\n", r"13\.2 µs .* aten::mm\n"]
    {
        assert!(Regex::new(expected).unwrap().is_match(&outcome.err), "{expected}: {}", outcome.err);
    }
    assert_eq!(std::fs::read_dir(desk.path("tmp")).unwrap().count(), 1);

    assert!(profile("--out kept", "$0 ranges").err.contains(" slow\n"));
    let outcome = profile("--out kept --by kernel", "$0 profiler; kill -TERM $$");
    assert!(outcome.err.contains(" add\n") && !outcome.err.contains("slow"), "{}", outcome.err);
    assert_eq!(outcome.status.signal(), Some(libc::SIGTERM));
    assert_eq!(std::fs::read_dir(desk.path("kept")).unwrap().count(), 2);

    assert!(
        profile("--kernel slow", "$0 ranges").err.contains("the busy share leave out 3 skipped launches")
    );
    profile("", "true").ends_with_one_line(0, "no kernel launch was seen");
    let outcome = profile("--by op", "$0 profiler");
    assert!(outcome.status.success() && outcome.err.contains("range"), "{outcome:?}");
}
