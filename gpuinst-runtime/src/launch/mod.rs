//! The one path that every launch takes: it is selected, its kernel is prepared, and it is started.

mod launcher;
mod prepare;
mod repeating;
mod selection;
mod switch;

pub use self::launcher::{InFlight, Launcher, Outcome, Repeat};
pub use self::prepare::Preparer;
pub use self::selection::{NodeCounts, Selector};
pub use self::switch::{Intercepting, Switch};
