//! Reports that group and choose launches by their NVTX ranges.

use std::collections::BTreeMap;

use gpuinst_results::report::{self, By, Format, Selection};
use gpuinst_results::{Error, Header, record};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::sample::{Counted, VERSION_1, all_of, header, store, stored};

const LAUNCHES: &[Counted] = &[
    ("fill", "", &[("STG", 1)]),
    ("gemm", "linear > addmm", &[("HMMA", 60), ("STG", 10)]),
    ("bias", "linear > addmm", &[("FADD", 20), ("STG", 10)]),
    ("fill", "linear", &[("STG", 2)]),
    ("gemm", "bmm", &[("HMMA", 101)]),
];

fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    store(folder.path(), &header(), LAUNCHES, Some(all_of(LAUNCHES)));
    folder
}

pub fn written(
    folder: &TempDir,
    narrow: fn(Selection) -> Selection,
    format: Format,
    by: By,
) -> Result<String, Error> {
    let (processes, mut out) = (gpuinst_results::open(folder.path())?, Vec::new());
    report::write(&mut out, &narrow(Selection::new(&processes)), &format, by)?;
    Ok(String::from_utf8(out).unwrap())
}

fn totals() -> Format {
    Format::Csv(Some("instructions".into()))
}

#[test]
fn every_launch_is_in_one_entry_and_the_busiest_comes_first() {
    let text = written(&folder(), |all| all, Format::Text, By::Range).unwrap();
    let names = Vec::from_iter(text.split("\n\n").filter_map(|entry| entry.lines().next()));
    assert_eq!(names[1..5], ["bmm", "linear > addmm", "linear", "(in no range)"]);
    let entry = "
linear > addmm
  2 launches, 100 warp instructions
  kernel gemm (1 launch, 70)
  kernel bias (1 launch, 30)
  HMMA  60   60.0%  ##############################
  FADD  20   20.0%  ##########
  STG   20   20.0%  ##########
";
    assert!(text.contains(entry), "{text}");
}

#[test]
fn an_outer_range_includes_what_is_nested_below_the_depth() {
    let json = written(&folder(), |all| all.to_depth(1), Format::Json, By::Range).unwrap();
    let document: Value = serde_json::from_str(&json).unwrap();
    let brief =
        |it: &Value| json!([it["ranges"], it["launches"], it["instructions"], it["kernels"][0]["name"]]);
    assert_eq!(
        Value::from_iter(document["processes"][0]["ranges"].as_array().unwrap().iter().map(brief)),
        json!([[["linear"], 3, 102, "gemm"], [["bmm"], 1, 101, "gemm"], [[], 1, 1, "fill"]])
    );
}

#[test]
fn a_range_is_chosen_by_its_name_or_by_its_nest() {
    let by_launch = written(&folder(), |all| all.within(|it| it == "addmm"), totals(), By::Launch).unwrap();
    let expected = "process,kernel,launch,grid,block,range,instructions
node-41,gemm,1,0x0x0,0x0x0,linear > addmm,70
node-41,bias,2,0x0x0,0x0x0,linear > addmm,30
";
    assert_eq!(by_launch, expected);
    let text =
        written(&folder(), |all| all.within(|it| it == "linear > addmm"), Format::Text, By::Kernel).unwrap();
    assert!(text.contains("gemm\n  1 launch, 70 warp") && !text.contains("fill"), "{text}");
    assert!(text.ends_with("gpuinst:   3 left out: in no range that matches\n"), "{text}");
}

#[test]
fn a_choice_that_leaves_nothing_says_why() {
    for (folder, cause) in
        [(folder(), "one of the ranges is linear"), (stored(VERSION_1), "is in an NVTX range")]
    {
        let error = written(&folder, |all| all.within(|_| false), Format::Text, By::Kernel).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn ranks_are_summed_for_each_range() {
    let folder = tempfile::tempdir().unwrap();
    for (rank, launches) in [(0, &LAUNCHES[..4]), (1, &LAUNCHES[3..])] {
        store(folder.path(), &record!(Header { rank: Some(rank), ..header() }), launches, None);
    }
    let expected = "process,range,kernel,launches,instructions
ranks 0-1,bmm,gemm,1,101
ranks 0-1,linear > addmm,gemm,1,70
ranks 0-1,linear > addmm,bias,1,30
ranks 0-1,linear,fill,2,4
ranks 0-1,,fill,1,1
";
    assert_eq!(written(&folder, |all| all, totals(), By::Range).unwrap(), expected);
}

#[test]
fn offsets_of_different_kernels_are_not_summed() {
    let folder = stored(&VERSION_1.replace(r#""keys":["opcode"]"#, r#""keys":["offset"]"#));
    let text = written(&folder, |all| all, Format::Text, By::Range).unwrap();
    assert!(text.contains("only with --by kernel: opcode\n") && !text.contains("EXIT"), "{text}");
}

#[test]
fn nothing_in_a_csv_file_starts_like_a_formula() {
    let folder = tempfile::tempdir().unwrap();
    store(folder.path(), &header(), &[("@SUM(1)\",=2", "=cmd|'/C calc'!A0 > -1", &[("+1\n=2", 5)])], None);
    let file = folder.path().join("node-41/results.jsonl");
    let renamed = std::fs::read_to_string(&file).unwrap().replace(r#"["count"]"#, r#"["=count"]"#);
    std::fs::write(file, renamed).unwrap();
    let expected = "process,range,kernel,launches,opcode,'=count
node-41,'=cmd|'/C calc'!A0 > -1,\"'@SUM(1)\"\",=2\",1,\"'+1\n'=2\",5
";
    assert_eq!(written(&folder, |all| all, Format::Csv(None), By::Range).unwrap(), expected);
}

/// Tables repeat, change, and gain rows beyond those that are searched without an index.
#[test]
fn the_sums_of_changing_tables_are_those_of_their_launches() {
    let names = Vec::from_iter((0..150).map(|row| &*format!("OP{row}").leak()));
    let mut seed = 1_u64;
    let mut below = |end: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize % end
    };
    let tables = Vec::from_iter(
        [0, 3, 3, 70, 120]
            .map(|rows| Vec::from_iter((0..rows).map(|_| (names[below(names.len())], below(1000) as u64)))),
    );
    let (folder, mut expected) = (tempfile::tempdir().unwrap(), BTreeMap::<String, u64>::new());
    for rank in 0..2 {
        let mut latest = 0;
        let launches = Vec::from_iter((0..300).map(|_| -> Counted {
            latest = if below(4) == 0 { below(tables.len()) } else { latest };
            (["f", "g"][below(2)], ["a", "a > b", "b", ""][below(4)], &tables[latest])
        }));
        for (kernel, ranges, rows) in &launches {
            for (owner, (name, count)) in
                [*kernel, "all"].iter().flat_map(|it| rows.iter().map(move |row| (it, row)))
            {
                *expected.entry(format!("{ranges}/{owner}/{name}")).or_default() += count;
            }
        }
        store(folder.path(), &record!(Header { rank: Some(rank), ..header() }), &launches, None);
    }
    let json: Value =
        serde_json::from_str(&written(&folder, |all| all, Format::Json, By::Range).unwrap()).unwrap();
    let (mut seen, list) = (BTreeMap::new(), |it: &Value| it.as_array().unwrap().clone());
    for range in list(&json["processes"][0]["ranges"]) {
        let path = serde_json::from_value::<Vec<String>>(range["ranges"].clone()).unwrap().join(" > ");
        for sums in list(&range["kernels"]).iter().chain([&range]) {
            for row in list(&sums["tables"][0]["rows"]) {
                let key =
                    format!("{path}/{}/{}", sums["name"].as_str().unwrap_or("all"), row[0].as_str().unwrap());
                assert_eq!(seen.insert(key, row[1].as_u64().unwrap()), None);
            }
        }
    }
    assert_eq!(seen, expected);
}
