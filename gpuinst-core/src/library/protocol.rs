//! What is asked of a tool's library.
//!
//! The two sides share messages that only one build agrees on. So a query is the asker's build id, a newline and
//! the request as JSON. To the id alone, a library of any build replies with its own.

use gpuinst_runtime::settings::Variables;
use serde::{Deserialize, Serialize};

use super::borrowed::Slice;
use super::messages::{Hook, Start};

/// The version, and a digest of the sources that this was built from.
pub const BUILD_ID: &str = env!("GPUINST_BUILD_ID");

/// It comes with the names in the library's path, which say which of its tools is meant.
#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "there is one at a time, on the stack")]
pub enum Request<'a> {
    Describe,
    Check(Variables),
    Rewrite {
        variables: Variables,
        cubin: Slice<'a>,
        kernel: String,
    },
    /// What tells the library from others, and the device code that NVBit needs for the tool.
    Locate,
    Start(Start),
    Hook(Hook<'a>),
}

/// What a tool says of itself.
#[derive(Debug, Serialize, Deserialize)]
pub struct Description {
    /// Its name.
    pub name: String,
    /// What it reports.
    pub summary: String,
    /// What `--set` can set.
    pub options: Vec<OptionDescription>,
}

/// An option of a tool.
#[derive(Debug, Serialize, Deserialize)]
pub struct OptionDescription {
    /// Its name.
    pub name: String,
    /// Its value unless it is set.
    pub default: String,
    /// What it does.
    pub help: String,
}

/// A kernel as a tool would have it run.
#[derive(Debug, Serialize, Deserialize)]
pub struct Rewrite {
    /// The module that holds it.
    pub cubin: Vec<u8>,
    /// The new offset of each original instruction.
    pub offsets: Vec<u32>,
    /// The counters that are kept in uniform registers.
    pub held: usize,
    /// The counters that are added to in memory.
    pub direct: usize,
    /// The calls to probes, and those of them that save a register on the stack.
    pub calls: usize,
    /// See `calls`.
    pub spilling_calls: usize,
}
