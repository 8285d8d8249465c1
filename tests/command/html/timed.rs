//! The page of timed results.

use serde_json::{Value, json};

use super::browser::Page;
use super::stored::{Run, page, table};
use crate::support::Desk;

/// A double has no room for its last digits.
const ORIGIN: u64 = 1_798_000_000_000_000_123;

fn time(start: u64, duration: u64, stream: u32) -> Value {
    json!({"start_ns": ORIGIN + start, "duration_ns": duration, "stream": stream})
}

/// Of 1,000 ns the GPU is idle from 450 to 700. The lines are not in the order of their starts.
///
/// ```text
/// stream 7:             gemm 100-400                       gemm 700-900, relu 900-1000
/// stream 13:  copy 0-150             memset 400-450
/// ```
fn profile<'a>() -> Run<'a> {
    let mut run = Run::of("profile");
    let launch = |run: &mut Run, name, start, duration| {
        run.launch(name, json!([]), json!({"time": time(start, duration, 7)}));
    };
    let transfer = |kind, time| json!({"transfer": {"kind": kind, "bytes": 3000, "device": 0, "time": time}});
    launch(run.within("forward > aten::mm", &[]), "gemm", 100, 300);
    run.within("", &[]).line(transfer("copy host to device", time(0, 150, 13)));
    run.line(json!({"caller": {"id": 0, "is": {"ranges": ["backward", "aten::mm"], "line": "step (train.py:12)"}}}));
    launch(&mut run, "gemm", 700, 200);
    launch(run.within("aten::relu", &[]), "relu", 900, 100);
    run.line(transfer("memset", time(400, 50, 13)));
    run
}

/// The point of the timeline at this `share` of what it shows, in the lane with this index.
pub fn on_lane(page: &mut Page, lane: u8, share: f64) -> [f64; 2] {
    page.on_chart("#streams", 76.0, share, 24.0 * f64::from(lane) + 10.0)
}

fn tip_at(page: &mut Page, lane: u8, share: f64) -> Value {
    let point = on_lane(page, lane, share);
    page.hover(point);
    page.ask("texts('#streams .tip:not([hidden]) > *')")
}

#[test]
fn time_leads_the_page_and_counts_join_it() {
    let desk = Desk::new();
    profile().store(&desk);
    let mut counts = Run::of("opcode_hist");
    counts
        .counted("gemm", &[("HGMMA", 5)])
        .counted("gemm", &[("HGMMA", 5)])
        .counted("relu", &[("FMNMX", 90)]);
    counts.store(&desk);
    let Some(mut page) = page(&desk) else { return };
    page.shows("#totals b", &["1.00 µs", "75.0%", "800 ns", "100", "3", "2", "2"]);
    page.shows(
        ".card:not(#kernel) h2",
        &["Timeline", "Operators", "NVTX ranges", "Kernels and copies", "Launches", "Runs"],
    );
    let kernels = [
        "gemm|2|10|250 ns|500 ns|62.5%|",
        "copy host to device|1|–|150 ns|150 ns|18.8%|",
        "relu|1|90|100 ns|100 ns|12.5%|",
        "memset|1|–|50 ns|50 ns|6.3%|",
    ];
    page.shows("#kernels tbody tr", &kernels);
    page.shows("#operators tbody tr:first-child", &["aten::mm|2|500 ns|500 ns|62.5%|"]);
    page.shows(".opcode", &["HGMMA|10|100.0%|"]);
    page.click("#kernels tbody tr", "copy");
    page.shows("#kernel .tile b", &["150 ns", "150 ns", "3.00 kB", "20.0 GB/s"]);
    page.click("#operators tbody tr", "aten::relu");
    page.shows("#totals b", &["150 ns", "1", "1", "1"]);
}

#[test]
fn a_pause_for_counting_has_its_own_lane_and_is_no_gap() {
    let (desk, mut run) = (Desk::new(), Run::of("profile"));
    let pause = json!({"start_ns": ORIGIN + 300, "duration_ns": 500});
    run.launch("gemm", json!([]), json!({"time": time(0, 100, 7)}));
    run.launch("gemm", json!([]), json!({"time": time(400, 100, 7), "pause": pause}));
    run.launch("gemm", json!([]), json!({"time": time(900, 100, 7)}));
    run.store(&desk);
    let Some(mut page) = page(&desk) else { return };
    assert_eq!(tip_at(&mut page, 2, 0.6), json!(["counting for 500 ns", "from 300 ns"]));
    assert_eq!(tip_at(&mut page, 1, 0.6), json!([]));
    page.shows("#streams .end button", &["200 ns", "100 ns"]);
}

#[test]
fn the_timeline_has_streams_copies_and_gaps_zooms_and_leads_to_a_launch() {
    let desk = Desk::new();
    for rank in 0..2 {
        let mut run = profile();
        run.header["rank"] = rank.into();
        run.store(&desk);
    }
    let Some(mut page) = page(&desk) else { return };
    page.shows("#kernels tbody tr:first-child", &["gemm|4|250 ns|1.00 µs|62.5%|"]);
    let copy =
        json!(["copy host to device", "transfer 0", "3.00 kB · 150 ns from 0 ns · stream 13 of GPU 0"]);
    assert_eq!(tip_at(&mut page, 1, 0.1), copy);
    assert_eq!(tip_at(&mut page, 2, 0.5), json!(["GPU 0 idle for 250 ns", "from 450 ns", "until gemm"]));
    assert_eq!(
        [(0, 0.5), (2, 0.42)].map(|(lane, share)| tip_at(&mut page, lane, share)),
        [json!([]), json!([])]
    );
    let painted = "alphas('#streams canvas', 76, [[0.33, 2], [0.53, 2], [0.43, 26], [0.63, 50], [0.83, 50]])";
    assert_eq!(page.ask(painted), json!([255, 0, 255, 255, 0]));

    // A drag may end beyond the chart. It then shows 800 to 1,000 ns.
    let [from, to] = [0.8, 1.02].map(|share| on_lane(&mut page, 0, share));
    page.drag(from, to);
    page.reload();
    assert_eq!(tip_at(&mut page, 0, 0.55)[0], "relu");
    let point = on_lane(&mut page, 0, 0.45);
    page.drag(point, point);
    let facts = "under profile: grid 2x1x1, block 64x1x1 · 200 ns from 700 ns · stream 7 of GPU 0";
    let launch = ["gemm", "Chosen: launch 1", facts, "in backward > aten::mm", "from step (train.py:12)"];
    page.shows("#kernel h2, #caller :is(h3, .hint, .ranges, .line)", &launch);

    // The gap takes the middle half.
    page.click("#streams .legend button", "250 ns");
    assert_eq!(tip_at(&mut page, 1, 0.2)[0], "memset");
    page.navigate("history.back()");
    assert_eq!(tip_at(&mut page, 0, 0.55)[0], "relu");
}

#[test]
fn the_roofline_places_each_kernel_and_says_where_the_peaks_come_from() {
    let (desk, mut run) = (Desk::new(), Run::of("profile"));
    run.line(json!({"device": {"name": "H100", "architecture": 90, "sms": 100, "clock_khz": 1_000_000,
                               "memory_clock_khz": 1_000_000, "bus_bits": 4000}}));
    for (name, start, flops, bytes) in
        [("gemm", 0, 30_720_000_000_u64, 3_072_000), ("add", 200_000, 500_000, 50_000_000)]
    {
        let tables = [
            table("flops", "unit precision", "flops", json!([["tensor", "bf16", flops]])),
            table("distinct", "", "read_bytes written_bytes touched_bytes", json!([[bytes, 0, bytes]])),
        ];
        run.launch(name, json!(tables), json!({"time": time(start, 100_000, 7), "counts": "own"}));
    }
    run.store(&desk);
    let Some(mut page) = page(&desk) else { return };
    page.shows(
        "#roofline tbody tr",
        &["gemm|100 µs|307 T|30.7 G|–|75%|compute", "add|100 µs|5.00 G|500 G|–|50%|memory"],
    );
    page.click("#peaks summary", "H100");
    page.shows("#peaks li:first-child", &["memory: 2 × 500 bytes × 1.000 GHz = 1.00 TB/s"]);
    page.shows("#peaks li:nth-child(9)", &["tensor bf16: 100 SMs × 4,096 a cycle × 1.000 GHz = 410 TFLOP/s"]);
    // The product does 10,000 FLOPs for each byte, which is the right end of the axis. The top is 819 TFLOP/s times 1.58.
    let [x, y] = page.on_chart("#roofline", 76.0, 1.0, 33.0);
    page.hover([x - 16.0, y]);
    assert_eq!(
        page.ask("texts('#roofline .tip:not([hidden]) > *')"),
        json!(["gemm", "307 TFLOP/s · 30.7 GB/s · compute"])
    );
    page.click("#roofline tbody tr", "add");
    page.shows("#kernel h2", &["add"]);
}
