//! Where in the host program a launch is made: its NVTX ranges, and on request its stack.

mod line;
#[allow(unsafe_code)]
mod native;
#[allow(unsafe_code)]
mod python;
#[allow(unsafe_code)]
mod reading;
mod site;
#[cfg(test)]
#[allow(unsafe_code)]
mod tests;

use std::cell::OnceCell;
use std::sync::Arc;

use gpuinst_cuda::ranges;
use gpuinst_results::{Caller, record};

pub use self::line::{line_here, operator_ended};
pub use self::native::libraries;
pub use self::reading::run_python;
pub use self::site::{LaunchSite, NodeSites};

/// The frames that a launch is to carry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Frames {
    #[default]
    None,
    Python,
    All,
}

/// One driver call, which may make many launches. Its stack is read at most once.
#[derive(Default)]
pub struct CallSite(OnceCell<Arc<Caller>>);

impl CallSite {
    /// `None` if nothing is known.
    pub fn caller(&self, frames: Frames) -> Option<Arc<Caller>> {
        let with_stack = || {
            let python = reading::frames();
            let line = line::of_user(&python, &ranges::sequence_numbers());
            let mut stack =
                if frames == Frames::All { native::frames(!python.is_empty()) } else { Vec::new() };
            stack.extend(python);
            let ranges = ranges::open().map(|it| it.ranges.clone()).unwrap_or_default();
            Arc::new(record!(Caller { ranges, stack, line }))
        };
        if frames == Frames::None { ranges::open() } else { Some(self.0.get_or_init(with_stack).clone()) }
    }
}
