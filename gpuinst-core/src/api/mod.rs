//! What a tool sees. Nothing here names an engine.

pub mod context;
pub mod counts;
pub mod events;
pub mod function;
pub mod init;
pub mod launch;
pub mod output;
pub mod plan;
pub mod tool;
