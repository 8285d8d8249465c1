//! What the launches of one kernel have in common, so that each of them takes few cache lines on the program's thread.

use std::sync::Arc;

use gpuinst_cuda::{Function, Shape};
use rustc_hash::FxHashMap;

use super::instrumented::Launchable;
use super::launch::Launch;
use crate::context::{Lease, Size};

/// A program whose shapes never repeat would otherwise add a template with each launch.
const MOST_SHAPES: usize = 1 << 12;

/// Its reference count has a cache line to itself, because the worker reads the rest.
#[repr(align(128))]
pub struct Template {
    /// The launch that it was made from.
    pub launch: Launch,
    pub code: Arc<dyn Launchable>,
    pub keeps_arguments: bool,
    /// The values for probes, each with whether it is an offset into the launch's buffers.
    words: Vec<(u64, bool)>,
    slots: usize,
    buffer_cells: usize,
    adding_share: f32,
}

impl Template {
    /// From a `launch` that is ready. `None` if each one needs work of its own.
    pub fn of(launch: &Launch, has_read_arguments: bool) -> Option<Self> {
        let (instrumented, needs) = (launch.instrumented(), &launch.prepared().plan.needs);
        let tool = launch.tool;
        let chooses_by_shape =
            tool.keeps_choices() && !has_read_arguments && tool.requests.tracking.is_none();
        let is_alike =
            (tool.takes_any_launch() || chooses_by_shape) && launch.id.is_none() && !launch.is_outdated();
        is_alike.then(|| Self {
            launch: launch.clone(),
            code: instrumented.code.clone(),
            keeps_arguments: launch.kept_arguments.is_some(),
            words: needs.relative_words(&launch.choices).collect(),
            slots: instrumented.slot_count as usize,
            buffer_cells: needs.cells(&launch.choices),
            adding_share: instrumented.readout.adding_share(),
        })
    }

    /// The memory that a launch of so many `warps` needs.
    pub fn size(&self, warps: u64) -> Size {
        let warps = (warps as f32 * self.adding_share) as u64;
        Size { slots: self.slots, buffer_cells: self.buffer_cells, warps }
    }

    /// The values for the probes of a launch that works in `lease`.
    pub fn words(&self, lease: &Lease) -> Vec<u64> {
        let word = |&(word, is_offset)| if is_offset { lease.buffer_address + word } else { word };
        self.words.iter().map(word).collect()
    }
}

#[derive(Default)]
pub struct Templates {
    /// For a tool without `at_launch`.
    by_kernel: FxHashMap<Function, Arc<Template>>,
    /// For one whose choices follow from the kernel and the shape.
    by_shape: FxHashMap<(Function, Shape), Arc<Template>>,
}

impl Templates {
    #[inline]
    pub fn get(&self, handle: Function, shape: Shape) -> Option<&Arc<Template>> {
        self.by_kernel.get(&handle).or_else(|| self.by_shape.get(&(handle, shape)))
    }

    pub fn insert(&mut self, handle: Function, template: Arc<Template>) {
        if template.launch.tool.takes_any_launch() {
            self.by_kernel.insert(handle, template);
        } else {
            if self.by_shape.len() == MOST_SHAPES {
                self.by_shape.clear();
            }
            self.by_shape.insert((handle, template.launch.shape), template);
        }
    }

    pub fn drop_outdated(&mut self) {
        self.by_kernel.retain(|_, template| !template.launch.is_outdated());
        self.by_shape.retain(|_, template| !template.launch.is_outdated());
    }
}
