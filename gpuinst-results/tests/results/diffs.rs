//! Comparisons of two runs.

use gpuinst_results::report::{Diff, Selection};
use gpuinst_results::{Account, Error, Header, Reason, Unit, record};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::sample::{Counted, VERSION_1, all_of, header, store, stored};

const GEMM: Counted = ("gemm", "linear", &[("FFMA", 800), ("LDG.E", 150), ("BRA", 50)]);
const SLOWER: Counted = ("gemm", "linear", &[("FFMA", 800), ("LDG.E", 140), ("BRA", 50), ("LDL", 60)]);
const FILL: Counted = ("fill", "zeros", &[("STG.E", 99_000)]);

fn run_of(header: Header, launches: &[Counted], account: Option<Account>) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    store(folder.path(), &header, launches, account);
    folder
}

fn run(launches: &[Counted]) -> TempDir {
    run_of(header(), launches, Some(all_of(launches)))
}

pub fn judged(before: &TempDir, after: &TempDir, limits: &str) -> Result<Diff, Error> {
    let [before, after] = [before, after].map(|folder| gpuinst_results::open(folder.path()).unwrap());
    let limits = Vec::from_iter(limits.split_whitespace().map(|limit| limit.parse().unwrap()));
    Diff::between(&Selection::new(&before), &Selection::new(&after), &limits)
}

fn between(before: &TempDir, after: &TempDir) -> Result<Diff, Error> {
    judged(before, after, "")
}

/// What follows the plain limit in each failure.
fn failures(before: &[Counted], after: &[Counted], limit: f64) -> Vec<String> {
    let diff = judged(&run(before), &run(after), &limit.to_string()).unwrap();
    let start = format!("fails the limit of {limit}%: ");
    diff.failures().iter().map(|line| line.strip_prefix(&start).unwrap().into()).collect()
}

fn diff(before: &[Counted], after: &[Counted]) -> Diff {
    between(&run(before), &run(after)).unwrap()
}

pub fn text(diff: &Diff) -> String {
    let mut out = Vec::new();
    diff.write_text(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn a_change_in_one_kernel_is_found_though_the_total_hardly_moves() {
    let diff = diff(&[GEMM, FILL], &[FILL, SLOWER]);
    let expected = "\
gemm
  1 launch, 1,000 -> 1,050 warp instructions (+5.00%)
  spills 0 -> 60 (new)
  LDL      0 ->  60     new
  LDG.E  150 -> 140  -6.67%

1 of 2 kernels changed
  2 launches, 100,000 -> 100,050 warp instructions (+0.05%)
  spills 0 -> 60 (new)
";
    assert_eq!(text(&diff), expected);
    assert_eq!(failures(&[GEMM, FILL], &[FILL, SLOWER], 4.99), ["+5.00%: gemm"]);
    assert!(failures(&[GEMM, FILL], &[FILL, SLOWER], 5.0).is_empty() && diff.doubts().is_empty());

    let mut out = Vec::new();
    diff.write_json(&mut out).unwrap();
    let kernels = json!([{
        "name": "gemm", "mangled": "_Zgemm",
        "launches": {"before": 1, "after": 1}, "instructions": {"before": 1000, "after": 1050},
        "waiting": {"before": 0, "after": 0}, "spills": {"before": 0, "after": 60},
        "opcodes": [{"opcode": "LDL", "before": 0, "after": 60}, {"opcode": "LDG.E", "before": 150, "after": 140}],
    }]);
    assert_eq!(serde_json::from_slice::<Value>(&out).unwrap()["kernels"], kernels);
}

#[test]
fn the_order_of_launches_is_no_change() {
    let diff = diff(&[GEMM, FILL, GEMM], &[FILL, GEMM, GEMM]);
    assert_eq!(text(&diff), "no change in 2 kernels\n  3 launches, 101,000 warp instructions (same)\n");
    assert!(failures(&[GEMM, FILL, GEMM], &[FILL, GEMM, GEMM], 0.0).is_empty());
}

#[test]
fn a_fall_passes_but_more_launches_and_unpaired_kernels_fail() {
    let faster = diff(&[SLOWER], &[GEMM]);
    assert!(text(&faster).contains("(-4.76%)") && failures(&[SLOWER], &[GEMM], 0.0).is_empty());
    assert_eq!(failures(&[GEMM], &[GEMM, GEMM], 99.0), ["+100.00%: gemm"]);
    assert_eq!(failures(&[GEMM], &[FILL], 1e9), ["only in B: fill", "only in A: gemm"]);
}

#[test]
fn waiting_for_a_barrier_is_told_apart_from_work() {
    const WAIT: &str = "SYNCS.PHASECHK.TRANS64.TRYWAIT";
    let first: Counted = ("gemm", "", &[("HGMMA", 100), (WAIT, 10), ("BRA", 20)]);
    let again: Counted = ("gemm", "", &[("HGMMA", 100), (WAIT, 50), ("BRA", 60)]);
    let expected = "no change in 1 kernel
  1 launch, 100 warp instructions (same)
  and 30 -> 110 that depend on timing, which are not compared
";
    assert_eq!(text(&diff(&[first], &[again])), expected);
    assert!(failures(&[first], &[again], 0.0).is_empty());
    let more = failures(&[first], &[("gemm", "", &[("HGMMA", 105), (WAIT, 1), ("BRA", 11)])], 1.0);
    assert_eq!(more, ["+5.00%: gemm"]);
    assert_eq!(failures(&[("f", "", &[("BRA", 20)])], &[("f", "", &[("BRA", 21)])], 1.0), ["+5.00%: f"]);
}

#[test]
fn of_several_tools_one_is_compared_and_it_has_opcodes() {
    let [before, after] = [GEMM, SLOWER].map(|launch| run(&[launch]));
    let totals = VERSION_1.split_inclusive('\n').filter(|line| !line.starts_with("{\"tables"));
    let totals = String::from_iter(totals).replace("opcode_hist", "totals");
    [&before, &after].iter().for_each(|folder| crate::sample::put(folder.path(), "other", &totals));
    assert!(text(&between(&before, &after).unwrap()).contains("1 of 1 kernel changed"));
}

#[test]
fn runs_that_count_something_else_are_refused() {
    let other = |header| run_of(header, &[GEMM], None);
    let cases = [
        (other(record!(Header { tool: "bb_count".into(), ..header() })), "by opcode_hist and B by bb_count"),
        (
            other(record!(Header { unit: Unit::Threads, ..header() })),
            "thread instructions and warp instructions",
        ),
        (
            other(record!(Header { exclude_predicated_off: true, ..header() })),
            "instructions with a true guard",
        ),
        (run(&[]), "B holds no launch"),
        (stored(&VERSION_1.replace("\"instructions\"", "\"other\"")), "B holds no instruction counts"),
    ];
    for (after, cause) in cases {
        let error = between(&run(&[GEMM]), &after).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn missing_launches_are_doubts_unless_both_runs_skip_the_same() {
    let reason =
        |reason: &str, launches| vec![record!(Reason { reason: reason.into(), kernel: None, launches })];
    let with = |skipped, lost: Vec<Reason>| {
        let instrumented = 1 + lost.len() as u64;
        run_of(header(), &[GEMM], Some(record!(Account { skipped, lost, instrumented })))
    };
    let skipping = |why, launches| with(reason(why, launches), Vec::new());
    let doubts = |before: TempDir, after: TempDir| between(&before, &after).unwrap().doubts().join("; ");

    assert_eq!(doubts(run(&[GEMM]), skipping("no room", 2)), "B has 2 launches skipped: no room");
    assert_eq!(doubts(skipping("not selected by name", 1), skipping("not selected by name", 9)), "");
    let alike = between(&skipping("no room", 2), &skipping("no room", 2)).unwrap();
    assert!(alike.doubts().is_empty() && text(&alike).ends_with("note: B has 2 launches skipped: no room\n"));
    let lost = || with(Vec::new(), reason("a fault", 1));
    assert!(doubts(lost(), lost()).starts_with("A has 1 launch without a result: a fault"));
    assert_eq!(
        doubts(run_of(header(), &[GEMM], None), run(&[GEMM])),
        "in A, the results of node-41 are incomplete: the process was killed, or is still running"
    );

    let twice = run(&[GEMM]);
    store(twice.path(), &header(), &[GEMM], Some(all_of(&[GEMM])));
    assert!(doubts(twice, run(&[SLOWER])).starts_with("A has 2 processes and B has 1"));
}
