//! One process's results, both as a version-1 file and as the values that it holds.

use std::fs;
use std::path::Path;

use gpuinst_results::{Account, Caller, Cell, Header, Kernel, Launch, LaunchRecord, record};
use gpuinst_results::{Reason, Table, Unit, Writer};
use tempfile::TempDir;

/// Every later version must read this file, so it never changes.
pub const VERSION_1: &str = include_str!("version1.jsonl");
/// The same holds for this one, whose results are timed.
pub const VERSION_2: &str = include_str!("version2.jsonl");

/// A launch that owns its parts.
pub type Owned = (LaunchRecord, Kernel, Vec<Table>);

pub fn borrowed((record, kernel, tables): &Owned) -> Launch<'_> {
    Launch::new(*record, kernel, Caller::UNKNOWN, tables)
}

pub fn header() -> Header {
    record!(Header {
        tool: "opcode_hist".into(),
        gpuinst: "0.1.0".into(),
        engine: "native".into(),
        command: ["./app", "--size", "64"].map(String::from).into(),
        host: "node".into(),
        pid: 41,
        rank: None,
        unit: Unit::Warps,
        exclude_predicated_off: false,
    })
}

pub fn opcodes(counts: &[(&'static str, u64)]) -> Vec<Table> {
    let rows = counts.iter().map(|&(name, count)| vec![name.into(), count.into()]).collect();
    vec![record!(Table {
        name: "opcode".into(),
        keys: vec!["opcode".into()],
        values: vec!["count".into()],
        kind: Default::default(),
        ratios: Vec::new(),
        rows,
    })]
}

pub fn launches() -> [Owned; 4] {
    const BILLION: u64 = 1_000_000_000;
    let fill = record!(Kernel { id: 0, name: "fill(int*)".into(), mangled: "_Z4fillPi".into() });
    let scale = record!(Kernel { id: 1, name: "scale(float*, int)".into(), mangled: "_Z5scalePfi".into() });
    let first = record!(LaunchRecord { grid: [2, 1, 1], block: [32, 1, 1], instructions: Some(8) });
    let second = record!(LaunchRecord {
        number: 1,
        kernel: 1,
        device: 1,
        grid: [4, 3, 2],
        block: [64, 2, 1],
        shared_bytes: 512,
        graph: false,
        instructions: Some(4 * BILLION),
    });
    let last = record!(LaunchRecord { number: 4, grid: [1; 3], instructions: Some(2 * BILLION), ..second });
    let repeated = opcodes(&[("FMUL", 3 * BILLION), ("EXIT", BILLION)]);
    [
        (first, fill, opcodes(&[("STG.E", 6), ("EXIT", 2)])),
        (second, scale.clone(), repeated.clone()),
        (record!(LaunchRecord { number: 3, graph: true, ..second }), scale.clone(), repeated),
        (last, scale, opcodes(&[("BRA", 2 * BILLION), ("FMUL", 0)])),
    ]
}

pub fn summary() -> Vec<Table> {
    let rows = vec![vec![Cell::from("cuMemAlloc"), 0.into(), 4096.into()]];
    vec![record!(Table {
        name: "memory".into(),
        keys: vec!["call".into(), "device".into()],
        values: vec!["bytes".into()],
        kind: Default::default(),
        ratios: Vec::new(),
        rows,
    })]
}

pub fn account() -> Account {
    let one = |reason: &str, kernel: Option<&str>| {
        record!(Reason { reason: reason.into(), kernel: kernel.map(Into::into), launches: 1 })
    };
    record!(Account {
        seen: 6,
        instrumented: 4,
        skipped: vec![
            one("not selected", None),
            one("it launches kernels from the device", Some("parent()")),
        ],
        lost: Vec::new(),
        partial: vec![one("it calls the driver", Some("fill(int*)"))],
    })
}

/// Adds a process called `name` to `folder`.
pub fn put(folder: &Path, name: &str, text: &str) {
    fs::create_dir_all(folder.join(name)).unwrap();
    fs::write(folder.join(name).join("results.jsonl"), text).unwrap();
}

/// A folder with the one process `node-41`.
pub fn stored(text: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    put(folder.path(), "node-41", text);
    folder
}

/// A launch of the kernel with this name, in the ranges `outer > inner`, with these opcodes.
pub type Counted<'a> = (&'a str, &'a str, &'a [(&'static str, u64)]);

/// Adds a process that made `launches` to `folder`. Without a launch summary, its results are incomplete.
pub fn store(folder: &Path, header: &Header, launches: &[Counted], account: Option<Account>) {
    let mut writer = Writer::create(folder, header).unwrap();
    for (number, &(name, ranges, counts)) in (0..).zip(launches) {
        let id = launches.iter().position(|launch| launch.0 == name).unwrap() as u32;
        let instructions = Some(counts.iter().map(|row| row.1).sum());
        let ranges = ranges.split_terminator(" > ").map(String::from).collect();
        writer.launch(&Launch::new(
            record!(LaunchRecord { number, kernel: id, instructions }),
            &record!(Kernel { id, name: name.into(), mangled: format!("_Z{name}") }),
            &record!(Caller { ranges }),
            &opcodes(counts),
        ));
    }
    account.inspect(|account| writer.account(account));
    writer.flush().unwrap();
}

/// The account of a process all of whose `launches` have a result.
pub fn all_of(launches: &[Counted]) -> Account {
    record!(Account { seen: launches.len() as u64, instrumented: launches.len() as u64 })
}
