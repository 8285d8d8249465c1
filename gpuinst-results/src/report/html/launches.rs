//! What the page needs to know of each launch, copy and memset of a process.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::by_range::ByRange;
use crate::report::nests::{Nest, Nests};
use crate::report::opcodes::{self, UNITS};
use crate::report::ordered::Set;
use crate::report::sums::Sums;
use crate::report::totals::{Identity, ProcessTotals};
use crate::{Caller, Cell, Launch, Table, TableKind, Text, Time, Transfer};

/// The measure of a launch's work, best first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    Time,
    Opcodes,
    Instructions,
    Cycles,
    Samples,
    Requests,
    #[default]
    Launches,
}

/// For the tools that count no instructions: a column, and the tables in which it is summed.
const COLUMNS: [(Measure, &str, &[&str]); 3] = [
    (Measure::Cycles, "cycles", &["threads", "warps", "blocks"]),
    (Measure::Samples, "samples", &["totals"]),
    (Measure::Requests, "requests", &["global", "shared"]),
];

/// A kernel by its id, or the copies or memsets of one name by its index in [`Launches::transfers`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Subject {
    Kernel(u32),
    Transfer(u32),
}

/// What similar launches share, or similar transfers. Most programs have few kinds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Kind {
    pub subject: Subject,
    pub shape: [[u32; 3]; 2],
    /// For a transfer, its bytes.
    pub work: u64,
    pub units: [u64; UNITS.len()],
    /// Its stack and its line, as paths of frames.
    pub frames: [Nest; 2],
    /// Its device and its stream, if it is timed.
    pub lane: [u32; 2],
}

/// A kernel's largest launch. The page shows it for tables that cannot be summed.
#[derive(Serialize)]
pub struct Sample {
    pub number: u64,
    #[serde(skip)]
    work: u64,
    tables: Vec<Table>,
}

/// A launch or a transfer. Transfers are numbered by themselves.
#[derive(Clone, Copy)]
pub struct Entry {
    pub number: u64,
    /// Its index in [`Launches::kinds`].
    pub kind: u32,
    pub nest: Nest,
}

/// The hosts' stacks and lines, as a tree that holds each frame once.
#[derive(Default)]
pub struct Stacks {
    pub tree: Nests,
    /// Launches mostly have the caller of the one before.
    latest: (Vec<String>, Nest),
}

impl Stacks {
    fn insert(&mut self, caller: &Caller) -> [Nest; 2] {
        if self.latest.0 != caller.stack {
            let outermost_first = Vec::from_iter(caller.stack.iter().rev().cloned());
            self.latest = (caller.stack.clone(), self.tree.insert(&outermost_first));
        }
        [self.latest.1, self.tree.insert(caller.line.as_slice())]
    }
}

#[derive(Default)]
pub struct Launches {
    pub measure: Measure,
    pub kinds: Set<Kind>,
    pub transfers: Set<Text>,
    /// As they were stored.
    pub entries: Vec<Entry>,
    /// The start and duration of each entry. It ends with the last that has them.
    times: Vec<Option<[u64; 2]>>,
    /// The start and the duration of each pause for counting, in their order once it is closed.
    pub pauses: Vec<[u64; 2]>,
    /// The indices of the entries by their starts, or else by their numbers.
    pub order: Vec<u32>,
    /// These three are keyed by the kernel's id.
    pub samples: FxHashMap<u32, Sample>,
    pub identities: FxHashMap<u32, Identity>,
    pub by_range: FxHashMap<u32, ByRange>,
    /// The launches that the process's findings name.
    pub named: Vec<Entry>,
    /// A timed graph's nodes are numbered when they have finished, so the numbers differ from those of other tools.
    pub has_own_numbers: bool,
    transfer_count: u64,
    units: FxHashMap<String, usize>,
}

impl Launches {
    pub fn add_launch(&mut self, launch: &Launch, sums: &Sums, nest: Nest, stacks: &mut Stacks) {
        let (record, (measure, work)) = (&launch.record, work(launch));
        self.measure = self.measure.min(measure);
        self.has_own_numbers |= record.graph && record.time.is_some();
        self.pauses.extend(record.pause.map(|it| [it.start_ns, it.duration_ns]));
        let mut units = [0_u64; UNITS.len()];
        for (opcode, count) in opcodes::counts(launch.tables).into_iter().flatten() {
            let known = self.units.get(opcode).copied();
            let unit =
                known.unwrap_or_else(|| *self.units.entry(opcode.into()).or_insert(opcodes::unit(opcode)));
            units[unit] = units[unit].saturating_add(count);
        }
        let (subject, shape) = (Subject::Kernel(record.kernel), [record.grid, record.block]);
        let lane = record.time.map_or([0; 2], |time| [record.device, time.stream]);
        let kind = Kind { subject, shape, work, units, frames: stacks.insert(launch.caller), lane };
        self.push(record.number, kind, nest, record.time);
        self.by_range.entry(record.kernel).or_default().add(nest, sums);
        if self.samples.get(&record.kernel).is_none_or(|sample| sample.work < work) {
            let tables = launch.tables.iter().filter(|it| it.kind == TableKind::Single).cloned().collect();
            self.samples.insert(record.kernel, Sample { number: record.number, work, tables });
        }
    }

    pub fn add_transfer(&mut self, transfer: &Transfer, caller: &Caller, nest: Nest, stacks: &mut Stacks) {
        let subject = Subject::Transfer(self.transfers.insert_full(transfer.kind.clone()).0 as u32);
        let (shape, units) = Default::default();
        let (frames, lane) = (stacks.insert(caller), [transfer.device, transfer.time.stream]);
        let kind = Kind { subject, shape, work: transfer.bytes, units, frames, lane };
        self.push(self.transfer_count, kind, nest, Some(transfer.time));
        self.transfer_count += 1;
    }

    fn push(&mut self, number: u64, kind: Kind, nest: Nest, time: Option<Time>) {
        if let Some(time) = time {
            self.times.resize(self.entries.len(), None);
            self.times.push(Some([time.start_ns, time.duration_ns]));
        }
        self.entries.push(Entry { number, kind: self.kinds.insert_full(kind).0 as u32, nest });
    }

    /// The start and the duration of the entry with this index.
    pub fn time(&self, index: u32) -> Option<[u64; 2]> {
        *self.times.get(index as usize)?
    }

    /// Call this after the last launch. `totals` are those of this process alone.
    pub fn close(&mut self, totals: &ProcessTotals) {
        self.identities = totals.kernels.iter().map(|kernel| (kernel.id, kernel.identity())).collect();
        let mut order = Vec::from_iter(0..self.entries.len() as u32);
        let start = |index| self.time(index).map_or(u64::MAX, |[start, _]| start);
        order.sort_by_key(|&index| (start(index), self.entries[index as usize].number));
        self.order = order;
        self.pauses.sort_unstable();
        let named = FxHashSet::from_iter(findings_column(&totals.summary, "launch").filter_map(Cell::number));
        self.named = self.entries.iter().filter(|entry| named.contains(&entry.number)).copied().collect();
    }
}

/// The cells of one key of the findings.
pub fn findings_column<'a>(summary: &'a [Table], key: &'a str) -> impl Iterator<Item = &'a Cell> {
    summary.iter().filter(|table| table.name == "findings").flat_map(move |table| {
        let column = table.keys.iter().position(|name| name == key);
        table.rows.iter().filter_map(move |row| row.get(column?))
    })
}

fn work(launch: &Launch) -> (Measure, u64) {
    if launch.record.time.is_some() {
        return (Measure::Time, 0);
    }
    if let Some(count) = launch.record.instructions {
        let has_opcodes = opcodes::counts(launch.tables).is_some();
        return (if has_opcodes { Measure::Opcodes } else { Measure::Instructions }, count);
    }
    let found = COLUMNS.iter().find_map(|&(measure, column, names)| {
        let numbers = launch.tables.iter().filter(|table| names.contains(&&*table.name)).flat_map(|table| {
            let index = table.columns().position(|name| name == column);
            table.rows.iter().filter_map(move |row| row[index?].number())
        });
        Some((measure, numbers.reduce(u64::saturating_add)?))
    });
    found.unwrap_or_default()
}
