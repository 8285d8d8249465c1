//! Tells the user of something at once, from any hook.

use std::fmt;
use std::sync::Arc;

use once_cell::sync::OnceCell;

use crate::runtime::sink::Sink;

/// Prints to standard error without waiting for a launch to finish, whatever the user's format is. A tool gets
/// it from [`Init::reporter`](crate::Init::reporter), and can use it once `at_init` has returned.
#[derive(Clone, Default)]
pub struct Reporter(Arc<OnceCell<&'static Sink>>);

impl Reporter {
    pub(crate) fn connect(&self, sink: &'static Sink) {
        self.0.get_or_init(|| sink);
    }

    /// Prints `lines` together, each after `gpuinst: `.
    pub fn notice(&self, lines: &[impl AsRef<str>]) {
        self.0.get().inspect(|sink| sink.notices(lines));
    }

    /// Prints `lines` about an error in the program, and counts that as [`Output::findings`](crate::Output::findings) does.
    pub fn finding(&self, lines: &[impl AsRef<str>]) {
        self.0.get().inspect(|sink| sink.found(1));
        self.notice(lines);
    }
}

impl fmt::Debug for Reporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reporter")
    }
}
