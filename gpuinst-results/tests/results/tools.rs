//! Results in the shapes that the stock tools store.

use std::path::Path;

use gpuinst_results::{Account, Caller, Cell, Header, Kernel, Launch, LaunchRecord, Table, Time, Transfer};
use gpuinst_results::{Writer, record};

use crate::sample::{Counted, all_of, header, store};

fn header_of(tool: &str, pid: u32) -> Header {
    record!(Header { tool: tool.into(), pid, timed: tool == "profile", ..header() })
}

fn table(name: &'static str, keys: &[&'static str], values: &[&'static str], rows: Vec<Vec<Cell>>) -> Table {
    let [keys, values] = [keys, values].map(|names| names.iter().map(|&name| name.into()).collect());
    record!(Table { name: name.into(), keys, values, rows })
}

/// A process whose results are being stored.
struct Storing {
    writer: Writer,
    /// The kernel of each launch so far.
    names: Vec<String>,
}

impl Storing {
    fn new(folder: &Path, header: &Header) -> Self {
        Self { writer: Writer::create(folder, header).unwrap(), names: Vec::new() }
    }

    fn launch(&mut self, name: &str, record: LaunchRecord, caller: &Caller, tables: &[Table]) {
        let number = self.names.len() as u64;
        self.names.push(name.into());
        let id = self.names.iter().position(|known| known == name).unwrap() as u32;
        let kernel = record!(Kernel { id, name: name.into(), mangled: format!("_Z{name}") });
        let record = record!(LaunchRecord { number, kernel: id, ..record });
        self.writer.launch(&Launch::new(record, &kernel, caller, tables));
    }

    fn close(mut self) {
        let seen = self.names.len() as u64;
        self.writer.account(&record!(Account { seen, instrumented: seen }));
        self.writer.flush().unwrap();
    }
}

/// A kernel's name or the kind of a transfer of 1,000 bytes, its ranges as `outer > inner`, and its start and duration in
/// microseconds. Its line is named after its outermost range.
pub type Timed<'a> = (&'a str, &'a str, u64, u64);

pub fn profile(folder: &Path, rank: Option<u32>, timed: &[Timed]) {
    let mut process = Storing::new(folder, &record!(Header { rank, ..header_of("profile", 50) }));
    for &(name, ranges, start, duration) in timed {
        let ranges = Vec::from_iter(ranges.split_terminator(" > ").map(String::from));
        let line = ranges.first().map(|range| format!("{range} (train.py:1)"));
        let caller = record!(Caller { ranges, line });
        let time = record!(Time { start_ns: (1 << 60) + 1000 * start, duration_ns: 1000 * duration });
        if name == "memset" || name.starts_with("copy ") {
            process
                .writer
                .transfer(&record!(Transfer { kind: name.to_owned().into(), bytes: 1000, time }), &caller);
        } else {
            process.launch(name, record!(LaunchRecord { time: Some(time) }), &caller, &[]);
        }
    }
    process.close();
}

pub fn opcode_hist(folder: &Path, launches: &[Counted]) {
    store(folder, &header(), launches, Some(all_of(launches)));
}

/// Each launch has its kernel, the sectors of each of two instructions, half of whose bytes are used, and its conflicts.
pub fn mem_profile(folder: &Path, launches: &[(&str, u64, u64)]) {
    let mut process = Storing::new(folder, &header_of("mem_profile", 51));
    for &(name, sectors, conflicts) in launches {
        let row = |at: &'static str| vec![at.into(), sectors.into(), (16 * sectors).into()];
        let global =
            |name| table(name, &["offset"], &["sectors", "used_bytes"], vec![row("0x10"), row("0x20")]);
        let shared =
            table("shared", &["offset"], &["conflicts"], vec![vec!["0x30".into(), conflicts.into()]]);
        let tables = [global("global"), global("global_lines"), shared];
        process.launch(
            name,
            LaunchRecord::default(),
            Caller::UNKNOWN,
            &tables[..2 + usize::from(conflicts > 0)],
        );
    }
    process.close();
}

/// Each launch has its kernel, and the FLOPs of the tensor cores and of the rest.
pub fn flop_count(folder: &Path, launches: &[(&str, u64, u64)]) {
    let mut process = Storing::new(folder, &header_of("flop_count", 53));
    for &(name, tensor, scalar) in launches {
        let rows = vec![vec!["tensor".into(), tensor.into()], vec!["scalar".into(), scalar.into()]];
        let tables = [table("flops", &["unit"], &["flops"], rows)];
        process.launch(name, LaunchRecord::default(), Caller::UNKNOWN, &tables);
    }
    process.close();
}

/// One launch of each kernel, and findings with a severity and a kernel.
pub fn memcheck(folder: &Path, kernels: &[&str], findings: &[(&'static str, &'static str)]) {
    let mut process = Storing::new(folder, &header_of("memcheck", 52));
    kernels.iter().for_each(|name| process.launch(name, LaunchRecord::default(), Caller::UNKNOWN, &[]));
    let rows = (0..).zip(findings).map(|(place, it)| vec![it.0.into(), it.1.into(), place.into(), 7.into()]);
    process.writer.summary(&[table(
        "findings",
        &["severity", "kernel", "place"],
        &["times"],
        rows.collect(),
    )]);
    process.close();
}
