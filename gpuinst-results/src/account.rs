//! What became of every launch of a process.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::print::{Grouped, plural, printable};

/// Launches that have something in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reason {
    /// What it is.
    pub reason: String,
    /// The kernel, if it is particular to one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// How many they are.
    pub launches: u64,
}

/// The reasons that the runtime writes and `diff` must recognise.
#[doc(hidden)]
impl Reason {
    pub const BY_NAME: &str = "not selected by name";
    pub const BY_RANGE: &str = "not selected by NVTX range";
}

/// What became of every launch. `seen` is `instrumented` plus the launches of `skipped`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Account {
    /// Launches of any kind. A graph replay counts once for each kernel node.
    pub seen: u64,
    /// Those that ran with the tool's changes.
    pub instrumented: u64,
    /// Those that ran unchanged, and why.
    pub skipped: Vec<Reason>,
    /// Instrumented launches that have no result, and why.
    pub lost: Vec<Reason>,
    /// Launches that ran code which was not seen.
    pub partial: Vec<Reason>,
}

/// One line for the totals and one for each reason, each starting with `gpuinst: `.
impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.seen == 0 {
            writeln!(f, "gpuinst: no kernel launch was seen")?;
        } else {
            let skipped = self.skipped.iter().fold(0_u64, |sum, reason| sum.saturating_add(reason.launches));
            let (seen, instrumented) = (plural(self.seen, "launch", "launches"), Grouped(self.instrumented));
            writeln!(f, "gpuinst: {seen} seen, {instrumented} instrumented, {} skipped", Grouped(skipped))?;
        }
        for (what, reasons) in
            [("skipped", &self.skipped), ("without a result", &self.lost), ("counted in part", &self.partial)]
        {
            for Reason { reason, kernel, launches } in reasons {
                write!(f, "gpuinst:   {} {what}: {}", Grouped(*launches), printable(reason))?;
                kernel.iter().try_for_each(|kernel| write!(f, " [{}]", printable(kernel)))?;
                writeln!(f)?;
            }
        }
        Ok(())
    }
}
