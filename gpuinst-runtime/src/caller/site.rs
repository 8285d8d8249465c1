//! Where a launch is made. Its line may be known only a little later.

use std::sync::Arc;

use gpuinst_api::internal::Line;
use gpuinst_results::{Caller, record};
use parking_lot::Mutex;

use super::line;
use super::{CallSite, Frames};

#[derive(Clone, Default)]
pub struct LaunchSite {
    caller: Option<Arc<Caller>>,
    /// For a caller that has no line.
    line: Option<Line>,
}

impl LaunchSite {
    pub fn here(frames: Frames, wants_line: bool) -> Self {
        let caller = CallSite::default().caller(frames);
        let line = (wants_line && caller.as_ref().is_none_or(|it| it.line.is_none())).then(line::line_here);
        Self { caller, line }
    }

    /// It may lack the line.
    pub fn ranges(&self) -> Option<Arc<Caller>> {
        self.caller.clone()
    }

    pub fn is_complete(&self) -> bool {
        self.line.as_ref().is_none_or(|line| line.get().is_some())
    }

    /// `None` if nothing is known.
    pub fn caller(&self) -> Option<Arc<Caller>> {
        let Some(line) = self.line.as_ref().and_then(Line::get).flatten() else { return self.caller.clone() };
        let rest = self.caller.as_deref().cloned().unwrap_or_default();
        Some(Arc::new(record!(Caller { line: Some(line.to_string()), ..rest })))
    }
}

/// Where the nodes of one executable graph were captured, by their places in a replay.
#[derive(Default)]
pub struct NodeSites(Mutex<(Vec<Option<LaunchSite>>, bool)>);

impl NodeSites {
    pub fn set(&self, place: usize, site: Option<LaunchSite>) {
        let (sites, has_gaps) = &mut *self.0.lock();
        *has_gaps |= site.is_none();
        sites.resize(sites.len().max(place + 1), None);
        sites[place] = site;
    }

    pub fn get(&self, place: usize) -> Option<LaunchSite> {
        self.0.lock().0.get(place)?.clone()
    }

    /// Whether some have been set, and all of those are known.
    pub fn is_whole(&self) -> bool {
        let (sites, has_gaps) = &*self.0.lock();
        !sites.is_empty() && !has_gaps
    }
}
