//! Reads what gpuinst tools have stored. No CUDA.
//!
//! `docs/results.md` specifies the format. [`open`] finds the processes in a folder, and [`trace`] and [`dump`] do
//! the same for their files. The writers and the reports, which these pages do not show, serve only gpuinst itself.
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
mod building;
mod device;
pub mod dump;
mod error;
mod folders;
mod latest;
mod nvbit_lines;
#[doc(hidden)]
pub mod print;
mod reader;
mod record;
#[doc(hidden)]
pub mod report;
mod table;
pub mod trace;
mod wording;
mod writer;

pub use account::{Account, Reason};
pub use device::Device;
pub use error::Error;
pub use reader::{Process, Reader, open};
pub use record::{
    Activity, Caller, Counts, FORMAT_VERSION, Header, Kernel, Launch, LaunchRecord, Pause, Time, Transfer,
    Unit,
};
pub use table::{Cell, Ratio, Table, TableKind, Text};
#[doc(hidden)]
pub use writer::{Writer, check_writable};
