//! The lines of a results file.

use std::borrow::{Borrow, Cow};

use serde::{Deserialize, Serialize};

use crate::{Account, Device, Table, Text};

/// The newest version of the stored format. Results that are not [timed](Header::timed) are written as version 1.
pub const FORMAT_VERSION: u32 = 2;
pub(crate) const FORMAT_NAME: &str = "gpuinst-results";
pub(crate) const FILE_NAME: &str = "results.jsonl";

/// The first line, which every version of the format starts with.
#[derive(Serialize, Deserialize)]
pub(crate) struct Signature {
    pub format: String,
    pub version: u32,
}

/// Any later line.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Line<'a> {
    Header(Cow<'a, Header>),
    /// Since version 2.
    Device(Cow<'a, Device>),
    Kernel(Cow<'a, Kernel>),
    /// The tables of this kernel's following launches.
    Tables {
        kernel: u32,
        tables: Cow<'a, [Table]>,
    },
    /// The caller of the following launches, with an id for later references.
    Caller {
        id: u32,
        is: Cow<'a, Caller>,
    },
    /// The caller of the following launches, by the id of an earlier `Caller` line. `None` if they have none.
    CalledBy(Option<u32>),
    Launch(LaunchRecord),
    /// Since version 2.
    Transfer(Cow<'a, Transfer>),
    /// What the tool reported about the process or a context as a whole.
    Summary(Cow<'a, [Table]>),
    Account(Cow<'a, Account>),
}

/// What one execution of an instruction adds to its count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    /// One for the warp.
    #[default]
    Warps,
    /// One for each active thread.
    Threads,
}

/// What was run, and how.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Header {
    /// The tool's name.
    pub tool: String,
    /// The version of gpuinst that the tool was built with.
    pub gpuinst: String,
    /// The engine's name.
    pub engine: String,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// The name of the machine.
    pub host: String,
    /// The process's id.
    pub pid: u32,
    /// Its rank in a job of torchrun, MPI or Slurm.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// Whether warps or threads were counted.
    pub unit: Unit,
    /// Whether the counts leave out threads whose guard was false.
    pub exclude_predicated_off: bool,
    /// Whether launches have their [`Time`], and copies and memsets are stored too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub timed: bool,
}

/// A kernel. Two with the same name are different code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Kernel {
    /// Its number within the process.
    pub id: u32,
    /// The demangled name.
    pub name: String,
    /// The name in the binary.
    pub mangled: String,
    /// The registers of each thread, in timed results.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub registers: Option<u32>,
    /// The static shared memory of each block, in timed results.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub static_shared_bytes: Option<u32>,
}

/// What is stored for each launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LaunchRecord {
    /// Its number among all the launches of the process, from 0.
    pub number: u64,
    /// The id of its kernel.
    pub kernel: u32,
    /// The ordinal of the GPU.
    pub device: u32,
    /// Blocks in the grid.
    pub grid: [u32; 3],
    /// Threads in a block.
    pub block: [u32; 3],
    /// Dynamic shared memory in bytes.
    pub shared_bytes: u32,
    /// Whether it was a node of a graph.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub graph: bool,
    /// The sum of the counts, if the tool counts instructions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instructions: Option<u64>,
    /// When it ran, if the tool times launches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    /// Where its tables come from, if the tool both times and counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counts: Option<Counts>,
    /// If the program was held up at this launch, or at the replay that it is the first node of, for counting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pause: Option<Pause>,
}

/// Where the tables of a timed launch come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Counts {
    /// The launch was run once more from the same memory, instrumented.
    Own,
    /// They are those of another launch with the same kernel, shape and arguments.
    Carried,
    /// It has none, and the launch summary says why.
    Missing,
}

/// A time in which the program could start no work. What the GPU had been given before went on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pause {
    /// Its start, in nanoseconds since 1970.
    pub start_ns: u64,
    /// Its length.
    pub duration_ns: u64,
}

/// When and where the GPU ran a launch, a copy or a memset. A launch that is timed runs unchanged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Time {
    /// Its start, in nanoseconds since 1970.
    pub start_ns: u64,
    /// How long it ran.
    pub duration_ns: u64,
    /// The id of its stream, which is unique within the process.
    pub stream: u32,
}

/// A copy or a memset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Transfer {
    /// `memset`, or a copy's direction, as in `copy host to device`.
    pub kind: Text,
    /// Its size.
    pub bytes: u64,
    /// The ordinal of the GPU.
    pub device: u32,
    /// Whether it was a node of a graph.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub graph: bool,
    /// When it ran.
    pub time: Time,
}

/// Where in the host program a launch was made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Caller {
    /// The NVTX ranges that were open, the outermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranges: Vec<String>,
    /// The host's stack, the innermost frame first. It is empty unless the user asked for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<String>,
    /// The innermost Python frame that is in no installed package, in the form of a frame of `stack`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<String>,
}

impl Caller {
    /// The caller of a launch that has no NVTX range and no stack.
    pub const UNKNOWN: &Self = &Self { ranges: Vec::new(), stack: Vec::new(), line: None };

    /// Whether `matches` accepts one of its ranges, or their path, as in `forward > aten::mm`.
    pub fn is_within(&self, matches: impl Fn(&str) -> bool) -> bool {
        self.ranges.iter().any(|range| matches(range)) || self.ranges.len() > 1 && matches(&self.range_path())
    }

    /// Its ranges as one text, as in `forward > aten::mm`.
    pub fn range_path(&self) -> String {
        range_path(&self.ranges)
    }

    /// The frame that the launch is attributed to: its `line`, or else the innermost one.
    pub fn frame(&self) -> Option<&String> {
        self.line.as_ref().or(self.stack.first())
    }
}

/// As in `aten::linear > aten::addmm`.
pub(crate) fn range_path(ranges: &[impl Borrow<str>]) -> String {
    ranges.join(" > ")
}

/// A launch with its kernel and its results.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Launch<'a> {
    /// Its number, shape and total.
    #[serde(flatten)]
    pub record: LaunchRecord,
    /// Its kernel.
    #[serde(flatten, serialize_with = "names")]
    pub kernel: &'a Kernel,
    /// Its ranges and its host stack.
    #[serde(flatten)]
    pub caller: &'a Caller,
    /// What the tool reported for it.
    pub tables: &'a [Table],
    /// Its GPU, in timed results.
    #[serde(skip)]
    pub device: Option<&'a Device>,
}

impl<'a> Launch<'a> {
    #[doc(hidden)]
    pub fn new(record: LaunchRecord, kernel: &'a Kernel, caller: &'a Caller, tables: &'a [Table]) -> Self {
        Self { record, kernel, caller, tables, device: None }
    }
}

/// Something that the GPU did.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Activity<'a> {
    /// A kernel ran.
    Launch(Launch<'a>),
    /// A copy or a memset ran. Only [timed](Header::timed) results have these.
    Transfer(&'a Transfer, &'a Caller),
}

fn names<S: serde::Serializer>(kernel: &&Kernel, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map([("name", &kernel.name), ("mangled", &kernel.mangled)])
}

pub(crate) fn write_json(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("a record is plain data, and a Vec takes any bytes");
}
