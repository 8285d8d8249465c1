//! What the stock checkers share. Like them, it uses only the public API.

#![forbid(unsafe_code)]
#![allow(missing_docs, reason = "only gpuinst's own tools use it")]

mod block_state;
pub mod code;
mod counted;
mod not_modelled;
mod strided;

pub use self::block_state::BlockStates;
pub use self::counted::{Counted, PLACES, add_counts};
pub use self::not_modelled::NotModelled;
pub use self::strided::{StridedLoads, strided_loads};
