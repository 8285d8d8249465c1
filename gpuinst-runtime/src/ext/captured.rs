//! What was known when a launch was captured, for the replays of its node.

use std::hash::BuildHasher;

use gpuinst_cuda::{Node, Request};
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

use crate::bounded_map::BoundedMap;
use crate::context::Process;
use crate::generation;
use crate::interface::ProgramCall;
use crate::topology::GraphKernel;

/// Each with a hash of its arguments, because the program can change a node and the driver reuses handles.
pub struct Captured<T>(Mutex<BoundedMap<Node, (u64, T), { 1 << 17 }>>);

impl<T> Default for Captured<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Captured<T> {
    /// After a call that has succeeded. If it was a captured launch, `make` gets its arguments.
    pub fn note(&self, process: &Process, call: ProgramCall, make: impl FnOnce(&[Vec<u8>]) -> T) {
        if let Request::Launch { stream, .. } = call.request
            && process.is_captured(stream)
            && let Some(node) = process.driver.last_captured(stream)
            && let Ok(params) = call.call.launch_params(process.driver, generation::current())
        {
            let entry = (FxBuildHasher.hash_one(&params.arguments), make(&params.arguments));
            self.0.lock().insert(node, entry);
        }
    }

    pub fn get(&self, node: &GraphKernel) -> Option<T> {
        let (hash, value) = self.0.lock().get(node.handle)?;
        (hash == FxBuildHasher.hash_one(&node.launch.arguments)).then_some(value)
    }
}
