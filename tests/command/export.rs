//! `gpuinst export`: what all formats share.

mod accelsim;
mod nvbit;
mod parquet;
mod profile;
mod text;
mod times;

use std::fs;
use std::process::Command;

use gpuinst_results::record;
use gpuinst_results::trace::{Ending, Values};

use crate::support::{Desk, GPUINST, Outcome};
use crate::traces::{Tracer, event, sample, scale, strided};

const FORMATS: [&str; 4] = ["parquet", "csv", "jsonl", "nvbit"];

fn names(desk: &Desk, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(desk.path(folder)).unwrap();
    let mut names: Vec<String> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// The first three fields of each row of a CSV text.
fn keys(csv: &str) -> Vec<String> {
    csv.lines().skip(1).map(|row| row.split(',').take(3).collect::<Vec<_>>().join(" ")).collect()
}

/// One launch with more text than fits in a pipe.
fn long() -> Desk {
    let desk = Desk::new();
    let mut tracer = Tracer::new(&desk, "node-41", &[scale()]);
    tracer.start(0, 0);
    tracer.events(0, (0..5000).map(|step| event(0, 0, 0, u32::MAX, strided(step * step, 4))));
    tracer.end(0, 5000);
    tracer.close();
    desk
}

#[test]
fn launches_and_kernels_are_selected() {
    let desk = sample();
    let selected = |options| keys(&desk.printed(&format!("export results --format csv {options}")));
    for options in ["--launches 0,4..6", "--kernel fill(int*)", "--kernel ^_Z4", "--launches 5.. --kernel ."]
    {
        assert_eq!(selected(options), ["node-41 5 0"], "{options}");
    }
    assert_eq!(selected("--launches ..5"), [0, 1, 2, 3, 4].map(|event| format!("node-41 3 {event}")));
}

#[test]
fn bad_input_gets_one_line_and_leaves_nothing() {
    let desk = sample();
    desk.write("counts/node-1/results.jsonl", "");
    desk.write("foreign", "some other file, of some length");
    let table = r#"
        results => --format <FORMAT>
        results --format xml => possible values: parquet, csv, jsonl, nvbit
        results --format parquet => name it with --to
        results --format nvbit --table launches => --table goes with --format csv or jsonl
        results --format csv --table kernels => possible values: events, launches, uploads
        results --format csv --launches 3-7 => --launches cannot be "3-7"
        results --format csv --launches -1 => "-1" is not a whole number
        results --format csv --kernel a( => "a(" (taken as it stands, since it is no regular expression: unclosed group)
        results --format csv --launches 1,000 => write 1,000 as 1000
        results --format csv --launches 4 => no traced launch is selected
        results --format parquet --to out --launches 3 --kernel fill => no traced launch is selected
        results --format csv --to foreign/out => cannot write to foreign/out
        results --format csv --to missing/.. => --to must end in a new name
        missing --format csv --to out => cannot read missing
        counts --format csv => holds results but no trace
        foreign --format parquet --to out => foreign is not a gpuinst trace"#;
    crate::bad_input::check(&desk, &table.replace("\n ", "\nexport "), "");
    assert_eq!(names(&desk, ""), ["counts", "foreign", "results"]);
}

#[test]
fn nothing_is_overwritten() {
    let desk = long();
    desk.write("file", "mine");
    desk.write("folder/file", "mine");
    for (format, to) in FORMATS.iter().flat_map(|format| [(format, "file"), (format, "folder")]) {
        Outcome::of(&mut desk.gpuinst(&format!("export results --format {format} --to {to}")))
            .ends_with_one_line(2, &format!("{to} exists"));
    }
    assert_eq!(fs::read_to_string(desk.path("file")).unwrap(), "mine");
    assert_eq!(names(&desk, "folder"), ["file"]);

    assert_eq!(desk.printed("export results --format csv --to new/events.csv"), "");
    assert_eq!(names(&desk, "new"), ["events.csv"]);
    assert!(
        fs::read_to_string(desk.path("new/events.csv")).unwrap()
            == desk.printed("export results --format csv")
    );
}

#[test]
fn a_closed_pipe_is_no_failure_but_a_full_disk_is() {
    let desk = long();
    for format in &FORMATS[1..] {
        let export = || desk.gpuinst(&format!("export results --format {format}"));
        let (_, closed) = std::io::pipe().unwrap();
        Outcome::of(export().stdout(closed)).quiet_success();
        Outcome::of(export().stdout(fs::File::options().write(true).open("/dev/full").unwrap()))
            .ends_with_one_line(2, "cannot write to standard output: No space left");
    }
    for format in FORMATS {
        let script =
            format!("trap '' XFSZ; ulimit -f 8; exec \"$0\" export results --format {format} --to out");
        Outcome::of(Command::new("sh").args(["-c", &script, GPUINST]).current_dir(desk.path("")))
            .ends_with_one_line(2, "cannot write to out: File too large");
        assert_eq!(names(&desk, ""), ["results"]);
    }
}

#[test]
fn a_damaged_trace_leaves_nothing() {
    let desk = long();
    let trace = gpuinst_results::trace::open(&desk.path("results")).unwrap().remove(0);
    let mut bytes = fs::read(trace.path()).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(trace.path(), bytes).unwrap();
    for format in FORMATS {
        Outcome::of(&mut desk.gpuinst(&format!("export results --format {format} --to out")))
            .ends_with_one_line(2, "is damaged at byte");
        assert_eq!(names(&desk, ""), ["results"]);
    }
}

#[test]
fn what_stops_short_is_exported_as_far_as_it_goes() {
    let desk = Desk::new();
    let mut tracer = Tracer::new(&desk, "node-41", &[scale()]);
    for launch in 0..3 {
        tracer.start(launch, 0);
        tracer.events(launch, [event(0, 0, 3, 1, Values::None)]);
    }
    tracer.writer.ending(&record!(Ending { launch: 0, events: 1, dropped: 1200 }));
    tracer.writer.ending(&record!(Ending { launch: 2, events: 1, problem: Some("it trapped".into()) }));
    tracer.writer.flush().unwrap();
    let file = names(&desk, "results/node-41").remove(0);
    desk.write(&format!("results/node-42/{file}"), "");

    let Outcome { status, out, err } = Outcome::of(&mut desk.gpuinst("export results --format csv"));
    assert!(status.success(), "{err}");
    assert_eq!(keys(&out), ["node-41 0 0", "node-41 1 0", "node-41 2 0"]);
    let warnings = format!(
        "gpuinst: node-41: the trace is incomplete: the process was killed, is still running or could not write
gpuinst: node-41: 1,200 events were dropped while tracing
gpuinst: node-41: events may be missing from 2 launches, such as launch 2: it trapped
gpuinst: results/node-42/{file} ends before its header, so it holds no results\n"
    );
    assert_eq!(err, warnings);
    let launches = Outcome::of(&mut desk.gpuinst("export results --format csv --table launches")).out;
    let ends: Vec<&str> = launches.lines().skip(1).map(|row| row.split_once(",1024,").unwrap().1).collect();
    assert_eq!(ends, ["1,1200,", "1,0,it trapped", "1,,the trace ends before the launch"]);
}

#[test]
fn a_process_that_has_lost_its_trace_is_named() {
    let desk = sample();
    for (process, tool) in [("node-41", "mem_trace"), ("node-41-2", "opcode_hist"), ("node-42", "mem_trace")]
    {
        desk.write(
            &format!("results/{process}/results.jsonl"),
            crate::report::RESULTS.replace("opcode_hist", tool),
        );
    }
    let export = Outcome::of(&mut desk.gpuinst("export results --format csv"));
    assert_eq!(keys(&export.ends_with_one_line(0, "node-42: its folder has no trace.bin")).len(), 6);
}

#[test]
fn a_terminal_gets_a_progress_bar() {
    let desk = long();
    let script = "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]))";
    let on_terminal = |options: &str| {
        let mut python = Command::new("python3");
        python.args(["-c", script, GPUINST, "export", "results", "--format", "csv"]).args(options.split(' '));
        Outcome::of(python.current_dir(desk.path("")).env("TERM", "xterm").env_remove("NO_COLOR"))
            .quiet_success()
    };
    let shown = on_terminal("--to out");
    assert!(shown.contains("B of ") && shown.contains(" left"), "{shown}");
    assert!(!on_terminal("--table launches").contains(" left"));
}
