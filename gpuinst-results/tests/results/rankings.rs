//! The ranked table of a step that several tools have run.

use gpuinst_results::report::{self, By, Format, Measure, Selection};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::ranges::written;
use crate::sample::{VERSION_1, VERSION_2, stored};
use crate::tools::{self, Timed};

const GEMM: &str = "void blas::gemm<float>(float*)";
const ADD: &str = "void at::each<4, at::AddFunctor<float> >(int)";

/// 100 µs of work in 200 µs. The memset overlaps 10 µs of `ADD`, so the GPU is busy for 90.
const STEP: &[Timed] = &[
    (GEMM, "linear > addmm", 30, 20),
    ("copy host to device", "", 0, 5),
    (ADD, "linear > add", 60, 25),
    ("memset", "loss > add", 70, 10),
    (GEMM, "loss > addmm", 160, 40),
];

fn timed() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    tools::profile(folder.path(), None, STEP);
    folder
}

/// `ADD` executes the most instructions, and takes less time than `GEMM`.
fn joined() -> TempDir {
    let folder = timed();
    let gemm = (GEMM, "", &[("HMMA", 90), ("LDL.64", 6), ("STL", 4)][..]);
    tools::opcode_hist(folder.path(), &[gemm, (ADD, "", &[("FADD", 1800)]), gemm]);
    tools::mem_profile(folder.path(), &[(GEMM, 10, 3), (ADD, 500, 0), (GEMM, 20, 4)]);
    folder
}

fn program(folder: &TempDir, narrow: fn(Selection) -> Selection, by: By) -> Value {
    let mut document: Value =
        serde_json::from_str(&written(folder, narrow, Format::Json, by).unwrap()).unwrap();
    assert_eq!(document["programs"].as_array().unwrap().len(), 1);
    document["programs"][0].take()
}

fn rows(program: &Value, fields: &str) -> Value {
    let of = |row: &Value| Value::from_iter(fields.split(' ').map(|field| row[field].clone()));
    program["rows"].as_array().unwrap().iter().map(of).collect()
}

#[test]
fn a_kernel_has_a_flop_rate_only_if_both_runs_launched_it_as_often() {
    let folder = timed();
    tools::flop_count(
        folder.path(),
        &[(GEMM, 9_000_000_000, 0), (GEMM, 20_999_999_000, 1000), (ADD, 0, 5), (ADD, 0, 5)],
    );
    let seen = rows(&program(&folder, |all| all, By::Kernel), "flops flops_per_second");
    // 30 billion in 60 µs.
    assert_eq!(
        seen,
        json!([[30_000_000_000_u64, 500_000_000_000_000_u64], [10, null], [null, null], [null, null]])
    );
    let text = written(&folder, |all| all, Format::Text, By::Kernel).unwrap();
    assert!(text.contains(" flops  TFLOP/s  kernel\n") && text.contains("30.0 G      500  gemm\n"), "{text}");
}

#[test]
fn tools_are_joined_and_time_ranks() {
    let expected = "\
profile in process node-50, opcode_hist in process node-41, mem_profile in process node-51: ./app --size 64

wall time 200 µs, GPU busy 45.0%
3 launches, 2 copies and memsets, 2,000 warp instructions

     time  share  launches     mean   copied  instructions  spills    bytes  sectors  conflicts  kernel
  60.0 µs  60.0%         2  30.0 µs        -           200      20    960 B       60          7  gemm
  25.0 µs  25.0%         1  25.0 µs        -        1.80 k       0  16.0 kB   1.00 k          0  each<AddFunctor>
  10.0 µs  10.0%         1  10.0 µs  1.00 kB             -       -        -        -          -  memset
  5.00 µs   5.0%         1  5.00 µs  1.00 kB             -       -        -        -          -  copy host to device

void blas::gemm<float>(float*)
  profile: 2 launches, 60.0 µs
  opcode_hist: 2 launches, 200 warp instructions
  HMMA  ";
    let text = written(&joined(), |all| all, Format::Text, By::Kernel).unwrap();
    assert!(text.starts_with(expected), "{text}");
    assert!(
        text.ends_with("\nmem_profile:\ngpuinst: 3 launches seen, 3 instrumented, 0 skipped\n"),
        "{text}"
    );
}

#[test]
fn json_and_csv_have_every_column_of_every_row() {
    let folder = joined();
    let found = program(&folder, |all| all.ranked(Some(Measure::Sectors), Some(1)), By::Kernel);
    let run = |tool, process| json!({"tool": tool, "process": process});
    let expected = json!({
        "command": ["./app", "--size", "64"],
        "runs": [run("profile", "node-50"), run("opcode_hist", "node-41"), run("mem_profile", "node-51")],
        "wall_ns": 200_000, "paused_ns": 0, "busy_ns": 90_000, "gpus": [{"process": "node-50", "device": 0, "busy_ns": 90_000}],
        "columns": ["time_ns", "launches", "copied_bytes", "instructions", "spills", "bytes", "sectors", "conflicts"],
        "sorted_by": "sectors", "notes": [],
        "total": {"time_ns": 100_000, "launches": 5, "copied_bytes": 2000, "instructions": 2000, "spills": 20,
                  "bytes": 16_960, "sectors": 1060, "conflicts": 7},
        "rows": [{"kind": "kernel", "name": ADD, "short_name": "each<AddFunctor>", "mangled": format!("_Z{ADD}"),
                  "time_ns": 25_000, "launches": 1, "copied_bytes": null, "instructions": 1800, "spills": 0,
                  "bytes": 16_000, "sectors": 1000, "conflicts": 0}],
    });
    assert_eq!(found, expected);

    let csv =
        |table: &str| written(&timed(), |all| all, Format::Csv(Some(table.into())), By::Kernel).unwrap();
    let start = "process,kernel,short_name,time_ns,launches,copied_bytes\n";
    assert!(csv("ranking").starts_with(&format!("{start}node-50,{GEMM},gemm,60000,2,\n")));
    assert!(csv("ranking").contains("\nnode-50,memset,memset,10000,1,1000\n"));
    let start = "process,kernel,launches,instructions,time_ns\n";
    assert!(csv("instructions").starts_with(&format!("{start}node-50,{GEMM},2,,60000\n")));
}

#[test]
fn an_operator_is_summed_over_its_parents() {
    let folder = joined();
    let ops = program(&folder, |all| all, By::Op);
    let expected =
        json!([["op", "addmm", 2, 60_000], ["op", "add", 2, 35_000], ["rest", "(in no range)", 1, 5000]]);
    assert_eq!(rows(&ops, "kind name launches time_ns"), expected);
    // Their launches would all be in the last row.
    assert_eq!(ops["columns"], json!(["time_ns", "launches", "copied_bytes"]));
    assert_eq!(ops["notes"][0], "opcode_hist is left out: it stored no NVTX ranges");

    let outer = program(&folder, |all| all.to_depth(1), By::Op);
    assert_eq!(
        rows(&outer, "name time_ns"),
        json!([["loss", 50_000], ["linear", 45_000], ["(in no range)", 5000]])
    );
    let expected = "process,line,short_name,time_ns,launches,copied_bytes
node-50,loss (train.py:1),loss (train.py:1),50000,2,1000
node-50,linear (train.py:1),linear (train.py:1),45000,2,
node-50,(no line),(no line),5000,1,1000
";
    assert_eq!(written(&folder, |all| all, Format::Csv(None), By::Line).unwrap(), expected);
}

#[test]
fn without_a_line_the_innermost_frame_stands_for_it() {
    let stack = "{\"caller\":{\"id\":0,\"is\":{\"stack\":[\"=f\\u001b (a.cu:4)\",\"main (a.cu:9)\"]}}}\n";
    let folder =
        stored(&VERSION_1.replace("{\"kernel\":{\"id\":1", &format!("{stack}{{\"kernel\":{{\"id\":1")));
    let lines = program(&folder, |all| all, By::Line);
    assert_eq!(rows(&lines, "name launches"), json!([["=f\x1b (a.cu:4)", 3], ["(no line)", 1]]));
    assert!(written(&folder, |all| all, Format::Text, By::Line).unwrap().contains("  =f\\u{1b} (a.cu:4)\n"));
    assert!(
        written(&folder, |all| all, Format::Csv(None), By::Line).unwrap().contains(",'=f\x1b (a.cu:4),'=f")
    );
}

#[test]
fn a_range_narrows_the_whole_and_a_kernel_only_the_rows() {
    let figures =
        |it: Value| json!([it["wall_ns"], it["busy_ns"], it["total"]["time_ns"], rows(&it, "short_name")]);
    let of_range = program(&timed(), |all| all.within(|range| range == "loss"), By::Kernel);
    assert_eq!(figures(of_range), json!([130_000, 50_000, 50_000, [["gemm"], ["memset"]]]));
    let of_kernel = |by| program(&timed(), |all| all.of_kernels("each<AddFunctor>".into(), |_| false), by);
    assert_eq!(figures(of_kernel(By::Kernel)), json!([200_000, 90_000, 100_000, [["each<AddFunctor>"]]]));
    assert_eq!(rows(&of_kernel(By::Op), "name time_ns"), json!([["add", 25_000]]));
}

#[test]
fn each_gpu_of_a_job_has_its_own_share() {
    let folder = tempfile::tempdir().unwrap();
    tools::profile(folder.path(), Some(0), STEP);
    tools::profile(folder.path(), Some(1), &[(GEMM, "", 5000, 30)]);
    let text = written(&folder, |all| all, Format::Text, By::Kernel).unwrap();
    assert!(
        text.contains("\nwall time 200 µs, 2 GPUs busy 30.0% on average, from 15.0% to 45.0%\n"),
        "{text}"
    );
    assert_eq!(rows(&program(&folder, |all| all, By::Kernel), "launches time_ns")[0], json!([3, 90_000]));

    // Its intervals are 0..4, 10..12, 11.5..12.5 and 17..20 µs. The third moves to another GPU.
    let two = stored(&VERSION_2.replace("256,\"device\":0", "256,\"device\":1"));
    let gpus = |folder| program(folder, |all| all, By::Kernel)["gpus"].take();
    assert_eq!([&gpus(&two)[0]["busy_ns"], &gpus(&two)[1]["busy_ns"]], [9000, 1000]);
    assert_eq!(gpus(&stored(VERSION_2))[0]["busy_ns"], 9500);
}

#[test]
fn many_kernels_take_one_screen_and_hide_no_finding() {
    let (folder, names) =
        (tempfile::tempdir().unwrap(), Vec::from_iter((1..=100).map(|it| format!("k{it}"))));
    tools::profile(
        folder.path(),
        None,
        &Vec::from_iter((1..).zip(&names).map(|(time, it)| (&**it, "", 0, time))),
    );
    let findings = [("error", "k1"), ("warning", "k1"), ("error", "k1"), ("error", "")];
    tools::memcheck(folder.path(), &["k1", "k2"], &findings);
    let text = written(&folder, |all| all, Format::Text, By::Kernel).unwrap();
    // The sum of 1 to 80 in that of 1 to 100.
    assert!(
        text.contains("  k81\n  and 80 more rows with 64.2% of the time; --top 100 shows all\n"),
        "{text}"
    );
    assert!(text.contains("note: the columns of memcheck cover 2 launches, and those of profile 100\n"));
    assert!(text.contains("\n  warning   k1  ") && text.ends_with("2 instrumented, 0 skipped\n"), "{text}");
    assert!(text.lines().count() < 45);

    let worst = program(&folder, |all| all.ranked(Some(Measure::Errors), Some(3)), By::Kernel);
    assert_eq!(
        rows(&worst, "name errors warnings"),
        json!([["k1", 2, 1], ["k2", 0, 0], ["k100", null, null]])
    );
    assert_eq!(worst["total"]["errors"], 3);
}

#[test]
fn a_profile_has_its_kernels_and_its_operators() {
    let screen = |folder: TempDir, by| {
        let (processes, mut out) = (gpuinst_results::open(folder.path()).unwrap(), Vec::new());
        report::write_profile(&mut out, &Selection::new(&processes).ranked(None, Some(1)), by).unwrap();
        String::from_utf8(out).unwrap()
    };
    let headline = "wall time 200 µs, GPU busy 45.0%\n3 launches, 2 copies and memsets\n\n";
    let kernels = "     time  share  launches     mean  copied  kernel
  60.0 µs  60.0%         2  30.0 µs       -  gemm
  and 3 more rows with 40.0% of the time; --top 4 shows all

";
    let ops = "     time  share  launches     mean  copied  op
  60.0 µs  60.0%         2  30.0 µs       -  addmm
  and 2 more rows with 40.0% of the time; --top 3 shows all

";
    assert_eq!(screen(timed(), None), [headline, kernels, ops].concat());
    assert_eq!(screen(timed(), Some(By::Op)), [headline, ops].concat());
    assert!(screen(stored(&VERSION_2.replace("ranges", "other")), None).ends_with("--top 3 shows all\n\n"));
}

#[test]
fn the_lists_of_launches_and_ranges_have_times() {
    let folder = stored(VERSION_2);
    let text = written(&folder, |all| all, Format::Text, By::Launch).unwrap();
    let listed = "block 32x1x1, 2.00 µs\n  in step > aten::fill_\n  from step (train.py:12)
memset (graph node)\n  256 bytes, 1.00 µs\n  in step > aten::fill_\n";
    assert!(text.contains(listed), "{text}");
    let json: Value =
        serde_json::from_str(&written(&folder, |all| all, Format::Json, By::Launch).unwrap()).unwrap();
    let (launches, transfers) = (&json["processes"][0]["launches"], &json["processes"][0]["transfers"]);
    assert_eq!([&launches[1]["time"]["duration_ns"], &transfers[0]["bytes"]], [3000, 65_536]);
    assert_eq!(transfers[1]["line"], "step (train.py:12)");

    let text = written(&timed(), |all| all, Format::Text, By::Range).unwrap();
    assert!(text.contains("64\n\nloss > addmm\n  1 launch, 40.0 µs\n"), "{text}");
}
