//! Bad input gets one line that names the cause, and the program is not started.

use std::fs;

use crate::support::{Desk, Outcome, TOOLKIT, library};

/// Each line of `table` is a command line, `=>`, and a part of the one line that it must get.
pub fn check(desk: &Desk, table: &str, end: &str) {
    for (words, cause) in table.trim().lines().map(|line| line.split_once(" => ").unwrap()) {
        let printed = Outcome::of(&mut desk.gpuinst(&format!("{words} {end}"))).ends_with_one_line(2, cause);
        assert_eq!(printed, "", "{words}");
    }
}

/// Stores the first half of `bytes`.
fn cut(desk: &Desk, name: &str, bytes: &[u8]) {
    desk.write(name, &bytes[..bytes.len() / 2]);
}

#[test]
fn the_nvbit_engine_says_what_it_lacks() {
    let desk = Desk::new();
    let doctor = Outcome::of(desk.gpuinst("doctor").env("NVDISASM", "nowhere")).out;
    let cause = if doctor.contains("only the native engine") { "set NVBIT_PATH" } else { "NVBit cannot run" };
    Outcome::of(desk.gpuinst("run opcode_hist --engine nvbit -- true").env("NVDISASM", "nowhere"))
        .ends_with_one_line(2, cause);
}

#[test]
fn bad_options_of_run() {
    let table = r#"
        run opcode_histogram => no tool named "opcode_histogram"; give the path of a library, or one of: opcode_hist,
        run opcode_hist --kernle x => '--kernle' found; a similar argument exists: '--kernel'
        run opcode_hist --launches 1,000 => write 1,000 as 1000
        run opcode_hist --out=~ada/results => write the home folder ~ada in full
        run opcode_hist --launches 3-7 => as in 3,10..20
        run opcode_hist --launches 9..4 => 9..4 holds nothing
        run opcode_hist --launches -1 => "-1" is not a whole number
        run opcode_hist --every 0 => --every (GPUINST_EVERY) cannot be "0"
        run opcode_hist --format xml => choose from text, json, nvbit, none
        run opcode_hist --engine steam => choose from auto, native, nvbit
        run opcode_hist --count lanes => choose from warps, threads
        run opcode_hist --set modifiers => --set takes NAME=VALUE
        run opcode_hist --set colour=red => no option colour; there are: modifiers
        run instr_count --set colour=red => no option colour: this tool has none
        run opcode_hist --set modifiers=maybe => option modifiers cannot be "maybe"
        run bb_count --set zeros=maybe => option zeros cannot be "maybe"
        run => <TOOL>"#;
    check(&Desk::new(), table, "-- echo started");
}

#[test]
fn bad_options_of_the_checking_tools_and_of_several_tools() {
    let table = r#"
        run thread_time --set per=grid => give thread, warp or block
        run thread_time --set from=12 => a line is written as :12 or file.cu:12
        run memcheck --set leaks=yes => it must be error, warning or off
        run memcheck --set guard=-1 => option guard cannot be "-1"
        run pc_sample --set period=1000 => option period cannot be "1000"
        run code_objects --set capture=files => it must be symbols, memory or all
        run kernel_dump --set most=0 => option most cannot be "0"
        run kernel_dump --set memory=some => choose from pointers, all
        run opcode_hist,memchek => no tool named "memchek"
        run opcode_hist,memcheck --set colour=red => colour
        run opcode_hist,memcheck --set leaks=yes => it must be error, warning or off"#;
    check(&Desk::new(), table, "-- echo started");
}

#[test]
fn a_process_that_is_not_dormant_cannot_be_attached_to() {
    let mut child = std::process::Command::new("cat").stdin(std::process::Stdio::piped()).spawn().unwrap();
    let table = format!(
        "attach {0} => start the program with `gpuinst run TOOL --dormant`
        detach {0} => neither process {0} nor a child of it
        attach {0} --launches 0 => '0'
        attach 4294967295 => there is no process 4294967295
        attach me => 'me'",
        child.id()
    );
    check(&Desk::new(), &table, "");
    assert!(child.try_wait().unwrap().is_none());
    child.kill().and_then(|()| child.wait()).unwrap();
}

#[test]
fn bad_variables_for_run() {
    let desk = Desk::new();
    for (name, value, cause) in [
        ("GPUINST_LAUNCHES", "one\ntwo", "GPUINST_LAUNCHES"),
        ("GPUINST_OUT", "/dev/null/results", "cannot write to /dev/null/results"),
        ("GPUINST_KERNELS", "x", "no variable GPUINST_KERNELS; a similar one exists: GPUINST_KERNEL"),
        ("KERNEL_BEGIN", "x", "KERNEL_BEGIN cannot be \"x\""),
        ("CUDA_INJECTION64_PATH", "other.so", "already names other.so"),
    ] {
        let outcome = Outcome::of(desk.gpuinst("run opcode_hist -- echo started").env(name, value));
        assert_eq!(outcome.ends_with_one_line(2, cause), "");
    }
}

#[test]
fn files_that_are_no_tools() {
    let desk = Desk::new();
    desk.write("text.so", "This is not a library, though it is long enough to hold the header of one.");
    desk.write("cut.so", &fs::read(library("opcode_hist")).unwrap()[..20_000]);
    desk.write("other.c", "int answer = 42;");
    let mut nvcc = TOOLKIT.nvcc();
    xtask::output(nvcc.args(["-shared", "other.c", "-o", "other.so"]).current_dir(desk.path(""))).unwrap();
    let table = "
        run ./missing.so => cannot find the tool ./missing.so
        run ./ => cannot read the tool ./
        run text.so => cannot load the tool
        run cut.so => cut.so: truncated or damaged
        run other.so => other.so is not a gpuinst tool";
    check(&desk, table, "-- echo started");
}

/// Root may write to any folder, but not below a file or into `/proc`.
#[test]
fn folders_that_cannot_be_written() {
    let desk = Desk::new();
    desk.write("file", "kept");
    let table = "
        run opcode_hist --out file => /file: not a directory
        run opcode_hist --out file/below => /file/below: Not a directory
        run opcode_hist --out /proc => cannot write to /proc";
    check(&desk, table, "-- echo started");
    assert_eq!(fs::read(desk.path("file")).unwrap(), b"kept");
}

#[test]
fn programs_that_cannot_start_get_the_statuses_of_a_shell() {
    let desk = Desk::new();
    desk.write("data", "");
    for (program, status) in [("no-such-program", 127), ("./missing", 127), ("./data", 126)] {
        Outcome::of(&mut desk.gpuinst(&format!("run opcode_hist -- {program}")))
            .ends_with_one_line(status, &format!("cannot start {program}: "));
    }
}

#[test]
fn incomplete_command_lines() {
    let table = "
        run opcode_hist echo started => 'echo' found; the program goes after `--`
        run opcode_hist => the program goes after `--`
        run opcode_hist -- => <PROGRAM>
        inspcet => a similar subcommand exists: 'inspect'
        inspect => <FILE>
        report => <DIR>
        tools hammer => no tool named \"hammer\"";
    check(&Desk::new(), table, "");
}

#[test]
fn bad_input_to_inspect() {
    let desk = Desk::with_cubin();
    desk.write("empty.cu", "__global__ void empty() {}");
    let mut nvcc = TOOLKIT.nvcc();
    nvcc.args(["-fatbin", "-arch=sm_87", "empty.cu", "-o", "old.fatbin"]).current_dir(desk.path(""));
    xtask::output(&mut nvcc).unwrap();
    desk.write("nothing", "");
    desk.write("host.so", fs::read(library("instr_count")).unwrap());
    for name in ["control.cubin", "old.fatbin", "host.so"] {
        cut(&desk, &format!("cut-{name}"), &fs::read(desk.path(name)).unwrap());
    }
    let table = r#"
        inspect missing => cannot read missing: No such file
        inspect . => cannot read .: Is a directory
        inspect nothing => nothing: not a cubin, fatbin, executable or library
        inspect empty.cu => empty.cu: not a cubin, fatbin, executable or library
        inspect host.so => host.so holds no GPU code
        inspect cut-control.cubin => truncated or damaged cubin
        inspect cut-old.fatbin => truncated or damaged fatbin
        inspect cut-host.so => truncated or damaged ELF file
        inspect old.fatbin --kernel empty => no machine code for sm_75, sm_80
        inspect control.cubin --arch sm_80 => no code for sm_80
        inspect control.cubin --arch hopper => write it as sm_90
        inspect control.cubin --kernel a( => unclosed group
        inspect control.cubin --kernel absent => no kernel matches "absent"
        inspect control.cubin --tool opcode_hist => --kernel
        inspect control.cubin --kernel saxpy --set modifiers=false => go with --tool
        inspect control.cubin --kernel saxpy --tool hammer => no tool named "hammer"
        inspect control.cubin --kernel saxpy --tool opcode_hist --set colour=red => no option colour
        inspect control.cubin --kernel saxpy --tool opcode_hist --set modifiers=maybe => cannot be "maybe""#;
    check(&desk, table, "");
}

#[test]
fn bad_input_to_report_and_diff() {
    let desk = Desk::new();
    desk.write("notes/text", "not results\n");
    desk.write("newer", "{\"format\":\"gpuinst-results\",\"version\":99}\n");
    desk.write("unwritten", "");
    desk.write("good/results.jsonl", crate::report::RESULTS);
    fs::create_dir(desk.path("empty")).unwrap();
    let folders = "
        missing => cannot read missing: No such file
        empty => empty holds no gpuinst results
        notes => notes holds no gpuinst results
        notes/text => is not a file of gpuinst results
        newer => format version 99, which needs a newer gpuinst
        unwritten => ends before its header";
    for command in ["report", "report --html", "diff good"] {
        check(&desk, &folders.replace('\n', &format!("\n{command}")), "");
    }
    assert!(!desk.path("report.html").exists());
    let table = "
        report notes --format xml => possible values: text, json, csv
        report notes --table opcode => --table goes with --format csv
        report good --depth 1 => --depth goes with --by range
        report good --sort time => no column time; `gpuinst profile --out DIR -- PROGRAM` stores that
        report good --sort sectors --format json => `gpuinst run mem_profile --out DIR -- PROGRAM`
        report good --sort speed => choose from time, launches
        report good --top 0 => --top
        report good --top 1 --by launch => --sort and --top go with --by kernel
        report good --top 1 --format csv => in CSV, --sort and --top go with --table ranking
        report good --by op => no launch is in an NVTX range; for PyTorch's operators run `gpuinst profile
        report good --by line --format json => run the tool again with --stack
        report good --by op --format csv --table opcode => the table opcode is not summed by op
        report good --kernel gemm => no kernel matches gemm
        report good --range linear => no launch is in an NVTX range
        report good --html --by launch => '--html' cannot be used with '--by
        report good --to page.html => --html
        report good --html --source nowhere => --source names nowhere, which is no folder
        report good --html --to nowhere/page.html => cannot write to nowhere/page.html
        diff good good --range linear => in A, no launch is in an NVTX range
        diff good good --fail-above time=5 => A holds no time, only results of opcode_hist; `gpuinst profile
        diff good good --fail-above launches=5 => before the = give one of instructions, spills, time
        diff good good --fail-above 1,5 => two limits for the same thing
        diff good good --fail-above -1 => give a percentage from 0
        diff good good --fail-above NaN => give a percentage from 0";
    check(&desk, table, "");
}
