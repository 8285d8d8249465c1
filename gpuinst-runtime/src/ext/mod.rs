//! Extensions: parts that own their state and listen to events. The rest of the runtime knows only the trait `Extension`.

pub mod allocations;
pub mod attach;
mod callers;
mod captured;
mod code_objects;
mod dumps;
mod headroom;
pub mod isolation;
pub mod list;
mod passes;
mod running;
mod tensors;
mod tracing;
