//! Follows the program's allocations, and tells the tools that have asked for that.

mod additions;
mod calls;
mod contents;
mod frees;
mod graph_steps;
mod graphs;
mod guards;
mod room;
mod table;
mod tracker;
mod transfers;
mod variables;

pub use self::calls::Calls;
pub use self::tracker::Allocations;
