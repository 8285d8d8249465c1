//! What the launches of one kernel have in common, so that each of them takes few cache lines on the program's thread.

use std::sync::Arc;

use super::instrumented::Launchable;
use super::launch::Launch;
use crate::context::Size;

/// Its reference count has a cache line to itself, because the worker reads the rest.
#[repr(align(128))]
pub struct Template {
    /// The launch that it was made from.
    pub launch: Launch,
    pub code: Arc<dyn Launchable>,
    /// The values for probes.
    pub words: Vec<u64>,
    slots: usize,
    adding_share: f32,
}

impl Template {
    /// From a `launch` that is ready. `None` if each one needs work of its own.
    pub fn of(launch: &Launch) -> Option<Self> {
        let (instrumented, needs) = (launch.instrumented(), &launch.prepared().plan.needs);
        let is_alike = launch.tool.takes_any_launch()
            && launch.id.is_none()
            && launch.kept_arguments.is_none()
            && needs.cells(&launch.choices) == 0
            && !launch.is_outdated();
        is_alike.then(|| Self {
            launch: launch.clone(),
            code: instrumented.code.clone(),
            words: needs.words(&launch.choices, 0),
            slots: instrumented.slot_count as usize,
            adding_share: instrumented.readout.adding_share(),
        })
    }

    /// The memory that a launch of so many `warps` needs.
    pub fn size(&self, warps: u64) -> Size {
        Size { warps: (warps as f32 * self.adding_share) as u64, ..Size::of_slots(self.slots) }
    }
}
