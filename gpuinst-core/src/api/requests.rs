//! What a tool has asked for at its start.

use super::memory::Key;
use crate::{ChannelOptions, CodeObjects, Findings, ResultsFolder, SamplePeriod, Tracking};

#[derive(Debug, Default)]
pub(crate) struct Requests {
    /// The names of driver functions.
    pub watched: Vec<String>,
    pub channels: Vec<ChannelOptions>,
    /// The channel of the trace.
    pub trace: Option<Key>,
    /// `None` unless allocations are followed. The runtime may ask for that too, before it starts.
    pub tracking: Option<Tracking>,
    /// Whether the tool may have launches stored.
    pub dumps: bool,
    pub findings: Option<Findings>,
    pub folder: Option<ResultsFolder>,
    pub code_objects: Option<CodeObjects>,
    pub sampling: Option<SamplePeriod>,
}

impl Requests {
    /// Whether the process needs a folder, even if the user names none.
    pub fn have_files(&self) -> bool {
        self.trace.is_some() || self.dumps || self.folder.is_some()
    }
}
