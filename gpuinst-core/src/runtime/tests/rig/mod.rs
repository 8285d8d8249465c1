//! What the tests stand on: cubins, a GPU that runs no code, and a program that uses both.

pub mod cubins;
mod driver;
mod gpu;
mod graphs;
mod nvbit;
mod outcome;
mod program;
pub mod sampler;
mod tool;
mod warp;

pub use self::driver::CONTEXT;
pub use self::gpu::{Gpu, Work, number};
pub use self::outcome::Outcome;
pub use self::program::{ONE_WARP, Program};
pub use self::tool::{CountAll, count_all};
