//! A kernel, its instrumented forms, and its launches, as data.

mod counted;
mod instrumented;
mod known;
mod launch;
mod pending;
mod recent;
mod template;
mod tuning;

pub use self::counted::Counted;
pub use self::instrumented::{Instrumented, LaunchArguments, Launchable};
pub use self::known::{Attempt, Kernel, Kernels, Prepared};
pub use self::launch::Launch;
pub use self::pending::{Launches, Numbering, Pending, Repetition, ReplayedNodes};
pub use self::template::{Template, Templates};
pub use self::tuning::Tuning;
