//! `gpuinst run` around a shell, which stands for the user's program.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use libc::{SIGINT, SIGKILL, SIGSEGV, SIGTERM, SIGUSR1};

use crate::support::{Desk, Outcome, library};

const NO_KERNEL: &str = "no kernel launch was seen";

fn shell(desk: &Desk, options: &str, script: &str) -> Command {
    let mut command = desk.gpuinst(&format!("run opcode_hist {options} -- sh -c"));
    command.arg(script);
    command
}

/// Starts a program that does `first` and then idles for a minute, and sends `signal` to gpuinst alone.
fn signalled(desk: &Desk, first: &str, signal: i32) -> (Child, String) {
    let script = format!("{first}; echo ready; for i in $(seq 600); do sleep 0.1; done; echo left alone");
    let mut child = shell(desk, "", &script).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut printed, mut text) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    printed.read_line(&mut text).unwrap();
    xtask::output(Command::new("sh").arg("-c").arg(format!("kill -{signal} {}", child.id()))).unwrap();
    printed.read_to_string(&mut text).unwrap();
    (child, text)
}

#[test]
fn the_exit_status_is_the_programs_and_a_run_without_kernels_says_so() {
    let desk = Desk::new();
    for status in [0, 1, 2, 127, 255] {
        Outcome::of(&mut shell(&desk, "", &format!("exit {status}"))).ends_with_one_line(status, NO_KERNEL);
    }
}

#[test]
fn it_dies_of_the_signal_that_the_program_died_of() {
    let desk = Desk::new();
    for signal in [SIGTERM, SIGSEGV, SIGKILL] {
        let outcome = Outcome::of(&mut shell(&desk, "", &format!("ulimit -c 0; kill -{signal} $$")));
        assert!(outcome.status.signal() == Some(signal) && outcome.err.contains(NO_KERNEL), "{outcome:?}");
    }
}

#[test]
fn signals_to_gpuinst_reach_the_program() {
    // A job in the background ignores SIGINT, and its children inherit that unless it has a handler.
    signal_hook::flag::register_conditional_default(SIGINT, Arc::new(true.into())).unwrap();
    let desk = Desk::new();
    for signal in [SIGTERM, SIGINT, SIGUSR1] {
        let (mut child, text) = signalled(&desk, &format!("trap 'echo caught; exit 7' {signal}"), signal);
        assert_eq!((child.wait().unwrap().code(), &*text), (Some(7), "ready\ncaught\n"), "{signal}");
    }
    for signal in [SIGTERM, SIGINT, SIGKILL] {
        let (mut child, text) = signalled(&desk, "true", signal);
        assert_eq!((child.wait().unwrap().signal(), &*text), (Some(signal), "ready\n"));
    }
}

#[test]
fn streams_and_arguments_are_the_programs_own() {
    let desk = Desk::new();
    desk.write("input", "first\nsecond\n");
    let mut command = shell(&desk, "", r#"cat; printf '[%s]' "$@"; echo complaint >&2"#);
    command.args(["sh", "two words", "", "--help", "--", "--out"]);
    let outcome = Outcome::of(command.stdin(std::fs::File::open(desk.path("input")).unwrap()));
    assert_eq!(outcome.out, "first\nsecond\n[two words][][--help][--][--out]");
    assert!(outcome.err.starts_with("complaint\ngpuinst: "), "{outcome:?}");
}

#[test]
fn options_reach_the_program_as_variables_and_win_over_inherited_ones() {
    let desk = Desk::new();
    let options = "--engine native --kernel a.b --skip-kernel c|d --launches 3,10..20 --every 2 --format json \
        --range step --stack --out results --count threads --exclude-predicated-off --set modifiers=false";
    let mut command = shell(&desk, options, "env");
    command.envs([("GPUINST_EVERY", "nonsense"), ("KERNEL_END", "9")]);
    let environment = Outcome::of(&mut command).ends_with_one_line(0, NO_KERNEL);
    let variables = "GPUINST_ENGINE=native GPUINST_KERNEL=a.b GPUINST_SKIP_KERNEL=c|d GPUINST_LAUNCHES=3,10..20 \
        GPUINST_EVERY=2 GPUINST_FORMAT=json GPUINST_COUNT=threads GPUINST_EXCLUDE_PREDICATED_OFF=1 \
        GPUINST_RANGE=step GPUINST_STACK=all GPUINST_SET_MODIFIERS=false KERNEL_END=9";
    let paths = [
        ("GPUINST_OUT", desk.path("results")),
        ("CUDA_INJECTION64_PATH", library("opcode_hist")),
        ("NVTX_INJECTION64_PATH", library("opcode_hist")),
    ];
    let paths = paths.map(|(name, path)| format!("{name}={}", path.display()));
    for variable in variables.split(' ').chain(paths.iter().map(String::as_str)) {
        assert!(environment.lines().any(|line| line == variable), "{variable} is not in {environment}");
    }
}

#[test]
fn a_script_that_imported_gpuinst_leaves_the_ranges_to_the_tool_that_it_runs() {
    let desk = Desk::new();
    let mut command = shell(&desk, "", "printenv NVTX_INJECTION64_PATH");
    let names = ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH", "GPUINST_RUN_STANDBY"];
    let named = Outcome::of(command.envs(names.map(|name| (name, "/cache/./libprofile.so"))));
    assert_eq!(named.ends_with_one_line(0, NO_KERNEL), format!("{}\n", library("opcode_hist").display()));
}

#[test]
fn the_same_tool_may_already_be_injected_under_another_path() {
    let desk = Desk::new();
    std::os::unix::fs::symlink(library("opcode_hist"), desk.path("link.so")).unwrap();
    Outcome::of(shell(&desk, "", "true").env("CUDA_INJECTION64_PATH", "link.so"))
        .ends_with_one_line(0, NO_KERNEL);
    Outcome::of(shell(&desk, "", "true").env("CUDA_INJECTION64_PATH", library("bb_count")))
        .ends_with_one_line(2, "already names");
}

#[test]
fn verify_ends_with_1_at_a_difference() {
    let desk = Desk::new();
    let verify = |words: &str, script: &str| {
        Outcome::of(desk.gpuinst(&format!("verify {words} -- sh -c")).arg(script))
    };
    let show = "echo $GPUINST_VERIFY $GPUINST_FORMAT; : > $GPUINST_RUN_STATUS/findings; exit 3";
    assert_eq!(verify("opcode_hist", show).ends_with_one_line(3, NO_KERNEL), "1\n");
    assert_eq!(verify("opcode_hist --format json", show).ends_with_one_line(3, NO_KERNEL), "1 json\n");
    verify("opcode_hist", ": > $GPUINST_RUN_STATUS/differences").ends_with_one_line(1, NO_KERNEL);
    verify("opcode_hist,bb_count", "true").ends_with_one_line(2, "only one tool at a time");
}

#[test]
fn a_gate_fails_unless_everything_selected_was_checked() {
    let desk = Desk::new();
    let status = |checked: u64, unchecked: u64, failures: &str| {
        let counts = format!(r#""checked":{checked},"unchecked":{unchecked},"unselected":4,"partial":1"#);
        format!(r#"{{"running":null,"coverage":{{{counts},"unseen_graphs":0,"failures":[{failures}]}}}}"#)
    };
    // What each process leaves, and why that fails.
    let table = [
        (vec![status(2, 0, ""), status(0, 0, "")], None),
        (vec![], Some("no launch was checked")),
        (vec![status(0, 0, "")], Some("no launch was checked")),
        (vec![status(2, 1, ""), status(5, 2, "")], Some("3 selected launches were not checked")),
        (vec![status(2, 0, ""), status(0, 0, r#""NotStarted""#)], Some("the tool did not start")),
        (vec![status(2, 0, r#"{"Fault":"E"}"#)], Some("a kernel died with E")),
        (vec![status(2, 0, ""), String::new()], Some("a process could not say what it had checked")),
    ];
    for (processes, reason) in table {
        let leave = |(process, text)| format!("echo '{text}' > $GPUINST_RUN_STATUS/{process};");
        let script: String = processes.iter().enumerate().map(leave).collect();
        for (words, failing) in [("run opcode_hist --error-exitcode 9", 9), ("verify opcode_hist", 1)] {
            let end_with = |own| {
                Outcome::of(desk.gpuinst(&format!("{words} -- sh -c")).arg(format!("{script} exit {own}")))
            };
            let Outcome { status, err, .. } = end_with(0);
            assert_eq!(status.code(), Some(reason.map_or(0, |_| failing)), "{script}");
            let line = reason.map(|reason| format!("gpuinst: the status is {failing}, because {reason}\n"));
            assert!(line.map_or(err.is_empty(), |line| err.ends_with(&line)), "{err}");
            assert_eq!(end_with(3).status.code(), Some(3));
        }
        assert_eq!(Outcome::of(&mut shell(&desk, "", &script)).status.code(), Some(0));
    }
}

#[test]
fn findings_change_the_exit_status_only_if_that_is_asked_for() {
    let desk = Desk::new();
    let finding = "sh -c ': > $GPUINST_RUN_STATUS/findings'; exit 3";
    for (options, script, status) in
        [("", finding, 3), ("--error-exitcode 9", finding, 9), ("--error-exitcode 9", "exit 3", 3)]
    {
        Outcome::of(&mut shell(&desk, options, script)).ends_with_one_line(status, NO_KERNEL);
    }
    for bad in ["0", "256", "-1"] {
        Outcome::of(&mut shell(&desk, &format!("--error-exitcode {bad}"), "true"))
            .ends_with_one_line(2, "takes 1 to 255");
    }
}
