//! What CUPTI has recorded of the GPU's work.

use std::sync::Arc;

use gpuinst_results::Time;

use crate::types::Shape;

/// One launch, copy or memset.
#[derive(Clone, Debug)]
pub struct ActivityRecord {
    pub work: Work,
    /// `None` if CUPTI could not take it, as for a kernel that has faulted or is still running.
    pub time: Option<Time>,
    /// That of the [call](crate::Call::correlation) that started it. All nodes of a replay have the same.
    pub correlation: u32,
    /// The id of its node in an executable graph.
    pub node: Option<u64>,
    pub device: u32,
    /// CUPTI's number for the context.
    pub context: u32,
}

#[derive(Clone, Debug)]
pub enum Work {
    Kernel { code: KernelCode, shape: Shape },
    Transfer { kind: &'static str, bytes: u64 },
}

/// All that a record tells of its kernel. It does not name the module.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KernelCode {
    pub mangled: Arc<str>,
    pub registers: u32,
    pub static_shared_bytes: u32,
}
