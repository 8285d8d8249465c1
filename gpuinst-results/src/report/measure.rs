//! The numbers by which kernels are ranked and runs are compared, and where the stock tools store each.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use super::checked::add;
use super::opcodes;
use crate::{Error, LaunchRecord, Table, Transfer};

/// A number that can be summed over launches. Tables show them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Measure {
    /// Nanoseconds on the GPU.
    Time,
    /// Launches, copies and memsets.
    Launches,
    /// The bytes of copies and memsets.
    Copied,
    /// Executed floating-point operations.
    Flops,
    /// Executed instructions.
    Instructions,
    /// Executed loads and stores of local memory.
    Spills,
    /// The bytes of global memory that were asked for.
    Bytes,
    /// The bytes of the distinct sectors of global memory that each launch touched.
    Distinct,
    /// The same, where a sector that is both read and written counts twice.
    Traffic,
    /// The 32-byte sectors that those requests touched.
    Sectors,
    /// Bank conflicts in shared memory.
    Conflicts,
    /// Branches at which a warp split.
    Divergent,
    /// The summed run times of threads, warps or blocks.
    Cycles,
    /// Samples of the program counter.
    Samples,
    /// Findings that are errors.
    Errors,
    /// The other findings.
    Warnings,
}

/// Each measure in the order of the enum, with its name and a tool that stores it.
const MEASURES: [(Measure, &str, &str); 16] = [
    (Measure::Time, "time", "profile"),
    (Measure::Launches, "launches", "instr_count"),
    (Measure::Copied, "copied", "profile"),
    (Measure::Flops, "flops", "profile"),
    (Measure::Instructions, "instructions", "opcode_hist"),
    (Measure::Spills, "spills", "opcode_hist"),
    (Measure::Bytes, "bytes", "mem_profile"),
    (Measure::Distinct, "distinct", "profile"),
    (Measure::Traffic, "traffic", "profile"),
    (Measure::Sectors, "sectors", "mem_profile"),
    (Measure::Conflicts, "conflicts", "mem_profile"),
    (Measure::Divergent, "divergent", "branch_divergence"),
    (Measure::Cycles, "cycles", "thread_time"),
    (Measure::Samples, "samples", "pc_sample"),
    (Measure::Errors, "errors", "memcheck"),
    (Measure::Warnings, "warnings", "memcheck"),
];

/// The measures that are the sum of a column, with the tables that have it.
const COLUMNS: [(Measure, &str, &[&str]); 12] = [
    (Measure::Flops, "flops", &["flops"]),
    (Measure::Spills, "spills", &["requests"]),
    (Measure::Bytes, "bytes", &["requests"]),
    (Measure::Distinct, "touched_bytes", &["distinct"]),
    (Measure::Traffic, "read_bytes", &["distinct"]),
    (Measure::Traffic, "written_bytes", &["distinct"]),
    (Measure::Bytes, "used_bytes", &["global"]),
    (Measure::Sectors, "sectors", &["global"]),
    (Measure::Conflicts, "conflicts", &["shared"]),
    (Measure::Divergent, "divergent", &["branches"]),
    (Measure::Cycles, "cycles", &["threads", "warps", "blocks"]),
    (Measure::Samples, "samples", &["totals"]),
];

impl Measure {
    /// All of them, in their order.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        MEASURES.iter().map(|it| it.0)
    }

    /// Its name in options, and above its column.
    pub fn name(self) -> &'static str {
        MEASURES[self as usize].1
    }

    /// Its name in JSON and CSV, which gives the unit where that is not plain.
    pub(super) fn field(self) -> &'static str {
        match self {
            Self::Time => "time_ns",
            Self::Copied => "copied_bytes",
            Self::Distinct => "distinct_bytes",
            Self::Traffic => "traffic_bytes",
            _ => self.name(),
        }
    }

    /// Says what to run.
    pub(super) fn advice(self) -> String {
        match MEASURES[self as usize].2 {
            "profile" => "`gpuinst profile --out DIR -- PROGRAM` stores that".into(),
            tool => format!("`gpuinst run {tool} --out DIR -- PROGRAM` stores that"),
        }
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Measure {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_named = |it: &Self| [it.name(), it.field()].iter().any(|name| name.eq_ignore_ascii_case(text));
        let choices = || format!("choose from {}", names(Self::all()));
        Self::all().find(is_named).ok_or_else(choices)
    }
}

impl Serialize for Measure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.field())
    }
}

/// As in `time, launches`.
pub fn names(measures: impl IntoIterator<Item = Measure>) -> String {
    Vec::from_iter(measures.into_iter().map(Measure::name)).join(", ")
}

/// A value for each measure that was stored.
#[derive(Clone, Copy, Debug, Default)]
pub struct Figures {
    values: [u64; MEASURES.len()],
    is_stored: [bool; MEASURES.len()],
}

impl Figures {
    /// What the tables of a launch hold.
    pub fn of_tables(tables: &[Table]) -> Result<Self, Error> {
        let mut figures = Self::default();
        for (measure, column, names) in COLUMNS {
            for table in tables.iter().filter(|table| names.contains(&&*table.name)) {
                let Some(index) = table.columns().position(|name| name == column) else { continue };
                figures.count(measure, table.rows.iter().filter_map(|row| row[index].number()))?;
            }
        }
        // `mem_profile` leaves out the table of a memory that a kernel does not use.
        let of_memory = [Measure::Bytes, Measure::Sectors, Measure::Conflicts];
        if of_memory[1..].iter().any(|&measure| figures.get(measure).is_some()) {
            of_memory.into_iter().try_for_each(|measure| figures.count(measure, []))?;
        }
        if let Some(counts) = opcodes::counts(tables) {
            let local = counts.filter(|(opcode, _)| matches!(opcodes::family(opcode), "LDL" | "STL"));
            figures.count(Measure::Spills, local.map(|(_, count)| count))?;
        }
        Ok(figures)
    }

    /// These, and what the line of their launch holds.
    pub fn with_launch(self, record: &LaunchRecord) -> Self {
        let with_time = self.with(Measure::Time, record.time.map(|time| time.duration_ns));
        with_time.with(Measure::Launches, Some(1)).with(Measure::Instructions, record.instructions)
    }

    pub fn of_transfer(transfer: &Transfer) -> Self {
        let with_time = Self::default().with(Measure::Time, Some(transfer.time.duration_ns));
        with_time.with(Measure::Launches, Some(1)).with(Measure::Copied, Some(transfer.bytes))
    }

    pub fn get(&self, measure: Measure) -> Option<u64> {
        self.is_stored[measure as usize].then_some(self.values[measure as usize])
    }

    pub fn with(mut self, measure: Measure, value: Option<u64>) -> Self {
        self.values[measure as usize] = value.unwrap_or(0);
        self.is_stored[measure as usize] = value.is_some();
        self
    }

    /// Adds `numbers` to a measure, which is stored from then on even if there are none.
    pub fn count(&mut self, measure: Measure, numbers: impl IntoIterator<Item = u64>) -> Result<(), Error> {
        let value = &mut self.values[measure as usize];
        *value = numbers.into_iter().try_fold(*value, add)?;
        self.is_stored[measure as usize] = true;
        Ok(())
    }

    pub fn add(&mut self, other: &Self) -> Result<(), Error> {
        other.stored().try_for_each(|measure| self.count(measure, other.get(measure)))
    }

    pub fn stored(&self) -> impl Iterator<Item = Measure> {
        Measure::all().filter(|&measure| self.is_stored[measure as usize])
    }
}
