//! Reports of the sample. Its `scale` runs FMUL 3 + 3 + 0, BRA 2 and EXIT 1 + 1 billion times.

use std::path::Path;

use gpuinst_results::Error;
use gpuinst_results::report::{self, By, Format, Selection};
use serde_json::{Value, json};

use crate::sample::{self, VERSION_1, stored};

/// The report, and the processes whose results have a gap.
pub fn of_folder(folder: &Path, format: Format, by: By) -> Result<(String, Vec<String>), Error> {
    let mut out = Vec::new();
    let gaps = report::write(&mut out, &Selection::new(&gpuinst_results::open(folder)?), &format, by)?;
    Ok((String::from_utf8(out).unwrap(), gaps.into_iter().map(|gap| gap.process).collect()))
}

fn of(text: &str, format: Format, by: By) -> Result<String, Error> {
    of_folder(stored(text).path(), format, by).map(|(report, _)| report)
}

fn csv(table: &str) -> Format {
    Format::Csv(Some(table.into()))
}

/// The sample without these kinds of line.
fn without(kinds: &[&str]) -> String {
    let is_kept = |line: &&str| !kinds.iter().any(|kind| line[2..].starts_with(kind));
    VERSION_1.split_inclusive('\n').filter(is_kept).collect()
}

#[test]
fn text_sums_each_kernel_and_puts_the_busiest_first() {
    let expected = "\
opcode_hist in process node-41: ./app --size 64

4 launches, 10,000,000,008 warp instructions

  launches  instructions   share  spills  kernel
         3        10.0 G  100.0%       0  scale
         1             8   <0.1%       0  fill

scale(float*, int)
  3 launches, 10,000,000,000 warp instructions
  FMUL  6,000,000,000   60.0%  ##############################
  BRA   2,000,000,000   20.0%  ##########
  EXIT  2,000,000,000   20.0%  ##########

fill(int*)
  1 launch, 8 warp instructions
  STG.E  6   75.0%  ##############################
  EXIT   2   25.0%  ##########

summary:
  call        device  bytes
  cuMemAlloc       0  4,096
gpuinst: 6 launches seen, 4 instrumented, 2 skipped
gpuinst:   1 skipped: not selected
gpuinst:   1 skipped: it launches kernels from the device [parent()]
gpuinst:   1 counted in part: it calls the driver [fill(int*)]
";
    assert_eq!(of(VERSION_1, Format::Text, By::Kernel).unwrap(), expected);
}

#[test]
fn a_process_that_is_named_twice_counts_once() {
    let (folder, mut out) = (stored(VERSION_1), Vec::new());
    let twice = [(); 2].map(|()| gpuinst_results::open(folder.path()).unwrap()).concat();
    report::write(&mut out, &Selection::new(&twice), &Format::Text, By::Kernel).unwrap();
    assert_eq!(String::from_utf8(out).unwrap().matches("in process node-41").count(), 1);
}

#[test]
fn text_lists_every_launch() {
    let report = of(VERSION_1, Format::Text, By::Launch).unwrap();
    assert_eq!(
        report
            .lines()
            .filter_map(|line| line.strip_prefix("launch ")?.split_once(':'))
            .map(|(n, _)| n)
            .collect::<Vec<_>>(),
        ["0", "1", "3 (graph node)", "4"]
    );
}

#[test]
fn json_holds_the_sums_or_the_launches() {
    let process = |by| {
        let mut document: Value = serde_json::from_str(&of(VERSION_1, Format::Json, by).unwrap()).unwrap();
        document["processes"][0].take()
    };
    let table = |rows| json!([{"name": "opcode", "keys": ["opcode"], "values": ["count"], "rows": rows}]);
    let line = |number| serde_json::from_str::<Value>(VERSION_1.lines().nth(number).unwrap()).unwrap();
    let sums = json!([["FMUL", 6_000_000_000_u64], ["EXIT", 2_000_000_000], ["BRA", 2_000_000_000]]);
    let expected = json!({
        "name": "node-41", "header": line(1)["header"], "summary": line(11)["summary"], "account": line(12)["account"],
        "kernels": [
            {"kernel": 1, "name": "scale(float*, int)", "mangled": "_Z5scalePfi", "launches": 3,
             "instructions": 10_000_000_000_u64, "tables": table(sums)},
            {"kernel": 0, "name": "fill(int*)", "mangled": "_Z4fillPi", "launches": 1,
             "instructions": 8, "tables": table(json!([["STG.E", 6], ["EXIT", 2]]))},
        ],
    });
    assert_eq!(process(By::Kernel), expected);
    let launches = sample::launches().map(|launch| json!(sample::borrowed(&launch)));
    assert_eq!(process(By::Launch)["launches"], json!(launches));
}

#[test]
fn csv_has_a_row_for_each_row_of_the_table() {
    let by_kernel = r#"process,kernel,launches,opcode,count
node-41,"scale(float*, int)",3,FMUL,6000000000
node-41,"scale(float*, int)",3,EXIT,2000000000
node-41,"scale(float*, int)",3,BRA,2000000000
node-41,fill(int*),1,STG.E,6
node-41,fill(int*),1,EXIT,2
"#;
    assert_eq!(of(VERSION_1, csv("opcode"), By::Kernel).unwrap(), by_kernel);
    assert_eq!(of(&without(&["summary"]), Format::Csv(None), By::Kernel).unwrap(), by_kernel);
    assert_eq!(
        of(VERSION_1, csv("memory"), By::Launch).unwrap(),
        "process,kernel,launch,grid,block,range,call,device,bytes\nnode-41,,,,,,cuMemAlloc,0,4096\n"
    );
}

#[test]
fn csv_gives_the_totals_of_a_tool_without_tables() {
    let expected = r#"process,kernel,launch,grid,block,range,instructions
node-41,fill(int*),0,2x1x1,32x1x1,,8
node-41,"scale(float*, int)",1,4x3x2,64x2x1,,4000000000
node-41,"scale(float*, int)",3,4x3x2,64x2x1,,4000000000
node-41,"scale(float*, int)",4,1x1x1,64x2x1,,2000000000
"#;
    assert_eq!(of(&without(&["tables", "summary"]), Format::Csv(None), By::Launch).unwrap(), expected);
}

#[test]
fn csv_gives_the_totals_on_request_and_never_drops_a_process_unasked() {
    let folder = stored(&without(&["summary"]));
    sample::put(folder.path(), "node-42", &without(&["tables", "summary"]));
    let error = of_folder(folder.path(), Format::Csv(None), By::Kernel).unwrap_err();
    assert_eq!(error.to_string(), "CSV holds one table; choose with --table from: opcode, instructions");
    let expected = r#"process,kernel,launches,instructions
node-41,"scale(float*, int)",3,10000000000
node-41,fill(int*),1,8
node-42,"scale(float*, int)",3,10000000000
node-42,fill(int*),1,8
"#;
    assert_eq!(of_folder(folder.path(), csv("instructions"), By::Kernel).unwrap().0, expected);
}

#[test]
fn csv_names_the_tables_to_choose_from() {
    for format in [Format::Csv(None), csv("blocks")] {
        let message = of(VERSION_1, format, By::Kernel).unwrap_err().to_string();
        assert!(message.ends_with(": opcode, memory, instructions"), "{message}");
    }
}

#[test]
fn names_cannot_run_in_a_spreadsheet_or_a_terminal() {
    let text = VERSION_1.replace("fill(int*)", r"=fill\u001b[2J");
    assert!(of(&text, csv("opcode"), By::Kernel).unwrap().contains("node-41,'=fill"));
    let report = of(&text, Format::Text, By::Kernel).unwrap();
    assert!(report.contains(r"=fill\u{1b}[2J") && !report.contains('\x1b'), "{report}");
}

/// LibreOffice runs the first three if it trims spaces and also splits at tabs and semicolons.
#[test]
fn no_part_of_a_name_starts_like_a_formula() {
    for (name, field) in [
        (" =6+7", "' =6+7"),
        (r"\t=8+9", "\t'=8+9"),
        ("x;=5+5", "x;'=5+5"),
        (r#"x;\"@a"#, r#""x;'""@a""#),
        ("a = b; c - d;", "a = b; c - d;"),
    ] {
        let report = of(&VERSION_1.replace("fill(int*)", name), csv("opcode"), By::Kernel).unwrap();
        assert!(report.contains(&format!("node-41,{field},1,")), "{report}");
    }
}

#[test]
fn a_sum_beyond_64_bits_is_an_error() {
    for count in ["3000000000", "4000000000"] {
        let error =
            of(&VERSION_1.replace(count, &u64::MAX.to_string()), Format::Json, By::Kernel).unwrap_err();
        assert_eq!(error.to_string(), "a sum does not fit in 64 bits");
    }
}

#[test]
fn processes_that_stop_short_are_named_and_hide_no_other() {
    let folder = stored(VERSION_1);
    sample::put(folder.path(), "node-42", &without(&["account"]));
    sample::put(folder.path(), "node-43", "");
    let (report, cut_short) = of_folder(folder.path(), Format::Json, By::Kernel).unwrap();
    assert_eq!(cut_short, ["node-42", "node-43"]);
    let document: Value = serde_json::from_str(&report).unwrap();
    let [whole, killed] = &document["processes"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((&killed["kernels"], &killed["account"]), (&whole["kernels"], &Value::Null));
}

#[test]
fn a_ratio_is_that_of_the_sums() {
    let launch = |rows: Value| {
        let ratios = json!([{"name": "each", "over": "sectors", "under": "requests"}]);
        let table = json!({"name": "t", "keys": ["at"], "values": ["requests", "sectors"], "ratios": ratios, "rows": rows});
        let record = json!({"number": 0, "kernel": 0, "device": 0, "grid": [1, 1, 1], "block": [1, 1, 1], "shared_bytes": 0});
        format!("{}\n{}\n", json!({"tables": {"kernel": 0, "tables": [table]}}), json!({"launch": record}))
    };
    let text =
        without(&["tables", "launch", "summary"]).replace(
            "{\"account",
            &format!(
                "{}{}{{\"account",
                launch(json!([["a", 1, 32], ["b", 0, 0]])),
                launch(json!([["a", 2, 8]])),
            ),
        );
    let table = "  at  requests  sectors   each\n  a          3       40  13.33\n  b          0        0\n";
    assert!(of(&text, Format::Text, By::Kernel).unwrap().contains(table));
    let rows = "process,kernel,launches,at,requests,sectors,each\nnode-41,fill(int*),2,a,3,40,13.33\nnode-41,fill(int*),2,b,0,0,\n";
    assert_eq!(of(&text, csv("t"), By::Kernel).unwrap(), rows);
    let problem =
        of(&text.replace("\"under\":\"requests", "\"under\":\"at"), Format::Text, By::Kernel).unwrap_err();
    assert!(problem.to_string().contains("names at, which is none of its values"), "{problem}");
}
