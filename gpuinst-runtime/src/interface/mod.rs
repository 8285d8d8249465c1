//! The traits through which the runtime knows back ends and extensions.

mod backend;
mod binding;
mod extension;

pub use self::backend::{Backend, Backends, FindKernel};
pub use self::binding::{BoundNode, GraphBinding, NodeLauncher, Parts, Replay, ReplayOrder, Steady};
pub use self::extension::{
    Extension, Extensions, LaunchObserver, Offered, Offering, ProgramCall, ReadParams,
};
