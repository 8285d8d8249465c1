//! A tool that follows one from another library is called through messages. It must store what it does alone.

use std::path::Path;

use regex::Regex;

use super::machine::{Run, lines_in};
use crate::support::library;

/// Each line but the header, and the name of each file. Addresses and process ids differ from run to run.
fn results(folder: &Path) -> Vec<String> {
    let varying = Regex::new(r"0x[0-9a-f]{8,}|memory://\d+|file://[^#]*").unwrap();
    let lines = lines_in(folder).into_iter().skip(2);
    let mut results =
        Vec::from_iter(lines.map(|line| varying.replace_all(&line.to_string(), "").into_owned()));
    let files = [folder.into(), folder.join("code")].into_iter().flat_map(std::fs::read_dir).flatten();
    results.extend(files.map(|file| file.unwrap().file_name().into_string().unwrap()));
    results.sort();
    results
}

/// Gives the two runs, after checking that the results agree and hold `expected`.
fn compare(tool: &str, options: &str, (scenario, switches): (&str, &[&str]), expected: &str) -> [Run; 2] {
    let first = library("two_tables");
    let runs = [tool.into(), format!("{},{tool}", first.display())]
        .map(|tools| Run::of(&format!("run {tools} {options}"), scenario, switches));
    let [alone, second] = runs.each_ref().map(|run| results(&run.folder(tool)));
    assert_eq!(second, alone, "{tool}");
    assert!(alone.iter().any(|line| line.contains(expected)), "{tool} has no {expected}: {alone:#?}");
    runs
}

#[test]
fn counts_samples_and_buffers_come_out_the_same() {
    for (tool, expected) in [
        ("instr_count", "\"instructions\":"),
        ("opcode_hist", "STG.E.64"),
        ("bb_count", "executions"),
        ("branch_divergence", "\"instrumented\":3"),
        ("flop_count", "\"instrumented\":3"),
        ("mem_profile", "\"instrumented\":3"),
        ("nan_check", "\"seen\":3"),
        ("thread_time", "\"instrumented\":3"),
        ("pc_sample", "[\"wait\",3,1]"),
    ] {
        compare(tool, "", ("profiler", &[]), expected);
    }
    compare("fault_inject", "--set seed=1", ("profiler", &[]), "\"seen\":3");
}

#[test]
fn traces_come_out_the_same() {
    for tool in ["mem_trace", "reg_trace", "accelsim_trace"] {
        compare(tool, "", ("profiler", &[]), "trace.bin");
    }
    for run in compare("bb_trace", "", ("profiler", &["FAKE_SENDS=0"]), "trace.bin") {
        assert!(run.said.contains("has 3 events"), "{}", run.said);
    }
}

#[test]
fn allocations_records_and_findings_come_out_the_same() {
    compare("memcheck", "", ("allocations", &[]), "read after free");
    // A `Fault` of memcheck.cu: the load that is the kernel's fifth instruction has read address 8.
    compare("memcheck", "", ("profiler", &["FAKE_SENDS=8 0 64 0 0"]), "\"error\"");
}

#[test]
fn code_objects_and_dumps_come_out_the_same() {
    compare("code_objects", "--set capture=all", ("code", &[]), "0.cubin");
    compare("kernel_dump", "", ("profiler", &[]), "launch-0.dump");
}
