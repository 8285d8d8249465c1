//! Decoded code, and what can be known about it without running it.

pub(crate) mod access;
pub(crate) mod arithmetic;
pub(crate) mod control;
pub(crate) mod copy;
mod fenced;
pub(crate) mod graph;
pub(crate) mod in_flight;
pub(crate) mod instruction;
pub(crate) mod kernel;
mod limits;
pub(crate) mod liveness;
pub(crate) mod memory;
pub(crate) mod operand;
mod pointers;
pub(crate) mod sections;
pub(crate) mod targets;
