//! The rewriting back end of the native engine: `gpuinst-sass` rewrites a kernel, and that instrumented copy is
//! loaded as a module of its own and launched in the original's place.

mod backend;
mod copy;
mod functions;
mod gpus;
mod graphs;
mod mailboxes;
mod node_ids;
mod own_exec;
mod parts;
pub mod probes;
mod self_test;
mod updatable;
pub mod verdict;

pub use self::backend::Rewrite;
pub use self::gpus::check_device;
