//! Traces: what each warp did, in its order. `docs/traces.md` specifies the stored form.

mod event;
mod site;

pub use event::{Copy, Event, Pattern, Tensor, Values};
pub use site::{AccessKind, Ending, Kernel, Launch, Site, Space, Subject, Upload};
