//! The results of gpuinst tools: their stored format, and how they are printed. No CUDA.
//!
//! `docs/results.md` specifies the format. [`Writer`] stores one process, [`open`] finds the
//! processes in a folder, and [`report`] renders them. [`trace`] does the same for traces.
//!
//! ```no_run
//! for process in gpuinst_results::open("results".as_ref())? {
//!     let mut reader = process.read()?;
//!     while let Some(launch) = reader.next_launch()? {
//!         println!("{} {:?}", launch.kernel.name, launch.record.instructions);
//!     }
//! }
//! # Ok::<(), gpuinst_results::Error>(())
//! ```

#![forbid(unsafe_code)]

mod account;
pub mod dump;
mod error;
mod folders;
pub mod print;
mod reader;
mod record;
pub mod report;
mod table;
pub mod trace;
mod writer;

pub use account::{Account, Reason};
pub use error::Error;
pub use reader::{Process, Reader, open};
pub use record::{Caller, FORMAT_VERSION, Header, Kernel, Launch, LaunchRecord, Unit};
pub use table::{Cell, Ratio, Table, TableKind, Text};
pub use writer::{Writer, check_writable};
