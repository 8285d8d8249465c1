//! What a gpuinst tool sees. It makes no driver call and knows no engine. Tools use it through `gpuinst-core`.

#![forbid(unsafe_code)]

mod allocation;
pub mod arg;
mod channel;
mod code_object;
mod code_objects;
mod context;
mod counts;
mod dump;
mod error;
mod events;
mod fast_path;
mod findings;
mod finished;
mod folder;
mod function;
mod guarded;
mod image;
mod init;
mod key;
mod launch;
mod lowering;
mod memory;
mod needs;
#[doc(hidden)]
pub mod nvdisasm;
mod option;
mod output;
mod panics;
mod plan;
mod probe;
mod records;
mod running;
mod samples;
mod selection;
mod tensor;
mod tool;
pub mod trace;
#[doc(hidden)]
pub mod values;
#[doc(hidden)]
pub mod wire;
mod within;

pub use self::allocation::{Allocation, AllocationEvent, Change, Tracking};
pub use self::channel::{Channel, ChannelOptions, Delivery};
pub use self::code_object::{CodeEvent, CodeObject, CodePlace, UnloadCause};
pub use self::code_objects::CodeObjects;
pub use self::context::{Context, ContextBuffer};
pub use self::counts::Counts;
pub use self::dump::Reach;
pub use self::error::{Error, Result};
pub use self::events::{DriverCall, Module};
pub use self::findings::{Finding, Findings};
pub use self::finished::Finished;
pub use self::folder::ResultsFolder;
pub use self::function::{Block, Function};
pub use self::init::Init;
pub use self::launch::{Launch, Starting};
pub use self::memory::{LaunchBuffer, LaunchSums, LaunchValue, Summable, Sums};
pub use self::option::{ToolOption, TypedOption};
pub use self::output::Output;
pub use self::plan::Plan;
pub use self::probe::Call;
#[doc(hidden)]
pub use self::probe::{NvbitProbes, ProbeLibrary};
pub use self::records::{Record, Records};
pub use self::running::{Running, Unfinished};
pub use self::samples::Samples;
pub use self::selection::Selection;
pub use self::tensor::{Moment, Tensor};
pub use self::tool::Tool;
pub use self::trace::Trace;
pub use self::within::{Region, Within};

/// The data that the runtime puts behind the API. Not for tools, and not stable.
#[doc(hidden)]
pub mod internal {
    pub use crate::code_object::{Contents, Object};
    pub use crate::context::DeviceMemory;
    pub use crate::findings::{FindingSink, Subject};
    pub use crate::function::{Code, Decoding};
    pub use crate::guarded::{GuardedTool, draft};
    pub use crate::image::Image;
    pub use crate::init::{Requests, ToolSettings};
    pub use crate::key::Key;
    pub use crate::launch::{KernelName, ReadArguments};
    pub use crate::needs::{BUFFER_ALIGNMENT, Choices, Needs};
    pub use crate::panics::{catch, quiet_panics};
    pub use crate::plan::{Draft, Instrumentation, KernelPlan};
    pub use crate::probe::Probe;
    pub use crate::samples::Sampled;
    pub use crate::tensor::Line;
}
