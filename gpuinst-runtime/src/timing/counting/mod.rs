//! Gives timed launches their counts.
//!
//! The program's own launch always runs unchanged, and is timed. If its counts are due, its memory is saved before it.
//! Afterwards that is restored, and the instrumented kernel runs as a second pass. Later launches with the same kernel,
//! shape and arguments carry those counts over, unless they have been seen to vary.

mod counter;
mod history;
mod pass;
mod signature;
mod variant;

pub use self::counter::Counter;
pub use self::pass::{Outcome, Pass, Tickets};
pub use self::variant::Uncounted;
