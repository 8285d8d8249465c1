//! What a tool sees. Nothing here names an engine.

pub mod allocation;
pub mod arg;
pub mod channel;
pub mod code_object;
pub mod code_objects;
pub mod context;
mod copy;
pub mod counts;
pub mod dump;
pub mod events;
pub mod folder;
pub mod function;
pub mod init;
pub mod launch;
mod lowering;
pub mod memory;
pub mod needs;
pub mod origin;
pub mod output;
pub mod plan;
pub mod probe;
pub mod reporter;
pub mod requests;
pub mod samples;
pub mod selection;
pub mod tool;
pub mod trace;
