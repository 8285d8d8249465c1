//! Traces: what each warp did, in its order. `docs/traces.md` specifies the stored form.
//!
//! [`open`] finds the traces in a folder.
//!
//! ```no_run
//! use gpuinst_results::trace::{self, Item};
//!
//! for trace in trace::open("results".as_ref())? {
//!     let mut reader = trace.read()?;
//!     while let Some(item) = reader.next_item()? {
//!         if let Item::Events { kernel, events, .. } = item {
//!             for event in events {
//!                 println!("{} {:08x}", kernel.sites[event.site as usize].opcode, event.mask);
//!             }
//!         }
//!     }
//!     if let Some(cut) = reader.cut() {
//!         eprintln!("{}: {cut}", trace.name());
//!     }
//! }
//! # Ok::<(), gpuinst_results::Error>(())
//! ```

#[doc(hidden)]
pub mod accelsim;
mod chunk;
mod copy;
mod decoder;
mod encoder;
mod event;
mod model;
mod numbers;
mod reader;
mod run;
mod site;
mod writer;

#[doc(hidden)]
pub use chunk::Chunk;
pub use chunk::VERSION;
pub use decoder::Events;
#[doc(hidden)]
pub use encoder::Encoder;
pub use event::{Copy, Event, Pattern, Tensor, Values};
pub use reader::{Cut, Item, Reader, Trace, open};
pub use run::{ClockRate, Run, Timed};
pub use site::{AccessKind, Ending, Fact, Kernel, Launch, Operands, Site, Space, Subject, Upload};
#[doc(hidden)]
pub use writer::Writer;
