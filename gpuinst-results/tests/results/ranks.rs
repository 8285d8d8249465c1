//! The ranks of a job, each of which has the sample's results.

use gpuinst_results::report::{By, Format};
use gpuinst_results::{Header, Writer, record};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::reports::of_folder;
use crate::sample::{self, VERSION_1};

fn of_rank(rank: u32) -> String {
    VERSION_1.replace(r#""pid":41"#, &format!(r#""pid":41,"rank":{rank}"#))
}

fn job(processes: &[String]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    (0..).zip(processes).for_each(|(index, text)| sample::put(folder.path(), &format!("p{index}"), text));
    folder
}

fn entries(processes: &[String], by: By) -> Vec<Value> {
    let (report, _) = of_folder(job(processes).path(), Format::Json, by).unwrap();
    serde_json::from_str::<Value>(&report).unwrap()["processes"].as_array().unwrap().clone()
}

fn each(values: &[Value], field: &str) -> Value {
    values.iter().map(|value| value[field].clone()).collect()
}

#[test]
fn a_rank_has_a_folder_that_names_it() {
    let (folder, header) =
        (tempfile::tempdir().unwrap(), record!(Header { rank: Some(3), ..sample::header() }));
    assert_eq!(Writer::create(folder.path(), &header).unwrap().folder(), folder.path().join("rank3-node-41"));
    assert_eq!(gpuinst_results::open(folder.path()).unwrap()[0].read().unwrap().header(), &header);
}

#[test]
fn ranks_are_summed_by_the_names_of_their_kernels() {
    let renamed = of_rank(10).replace("fill", "fold");
    let [merged] = &entries(&[renamed, of_rank(1), of_rank(0)], By::Kernel)[..] else { panic!() };
    assert_eq!((&merged["name"], &merged["members"]), (&json!("ranks 0-1,10"), &json!(["p2", "p1", "p0"])));
    let kernels = merged["kernels"].as_array().unwrap();
    assert_eq!(each(kernels, "name"), json!(["scale(float*, int)", "fill(int*)", "fold(int*)"]));
    assert_eq!(each(kernels, "launches"), json!([9, 2, 1]));
    assert_eq!(each(kernels, "instructions"), json!([30_000_000_000_u64, 16, 8]));
    assert_eq!(kernels[1]["tables"][0]["rows"], json!([["STG.E", 12], ["EXIT", 4]]));
    assert_eq!(merged["summary"][0]["rows"], json!([["cuMemAlloc", 0, 3 * 4096]]));
    let account = &merged["account"];
    assert_eq!([&account["seen"], &account["instrumented"]], [18, 12]);
    assert_eq!(each(account["skipped"].as_array().unwrap(), "launches"), json!([3, 3]));
    assert_eq!(each(account["partial"].as_array().unwrap(), "launches"), json!([2, 1]));
}

#[test]
fn kernels_that_share_a_name_in_one_rank_stay_apart() {
    let ranks = [0, 1].map(|rank| of_rank(rank).replace("_Z5scalePfi", "_Z4fillPi"));
    assert_eq!(
        each(entries(&ranks, By::Kernel)[0]["kernels"].as_array().unwrap(), "launches"),
        json!([6, 2])
    );
}

#[test]
fn only_different_ranks_of_one_command_and_tool_are_summed() {
    let names = |second: String, by| each(&entries(&[of_rank(0), second], by), "name");
    for other in [
        VERSION_1.into(),
        of_rank(0),
        of_rank(1).replace(r#""64""#, r#""65""#),
        of_rank(1).replace("opcode_hist", "bb_count"),
        of_rank(1).replace("warps", "threads"),
    ] {
        assert_eq!(names(other, By::Kernel), json!(["p0", "p1"]));
    }
    for by in [By::Rank, By::Launch] {
        assert_eq!(names(of_rank(1), by), json!(["p0", "p1"]));
    }
    assert_eq!(
        names(of_rank(1).replace(r#""64""#, r#""64","--local_rank=1""#), By::Kernel),
        json!(["ranks 0-1"])
    );
    assert_eq!(
        each(&entries(&[0, 1, 0].map(of_rank), By::Kernel), "name"),
        json!(["ranks 0-1 (3 processes)"])
    );
}

#[test]
fn a_rank_that_stops_short_is_named_and_leaves_the_job_without_an_account() {
    let whole = of_rank(1);
    let cut = whole[..whole.find(r#"{"account""#).unwrap()].into();
    let (report, cut_short) = of_folder(job(&[of_rank(0), cut]).path(), Format::Text, By::Kernel).unwrap();
    assert_eq!(cut_short, ["p1"]);
    assert!(report.starts_with("opcode_hist in ranks 0-1: ./app --size 64\n") && !report.contains("seen"));
}
