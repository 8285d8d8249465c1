//! CUPTI: finding it, intercepting the driver's calls through it, and its sampling.

mod exports;
mod library;
mod pc_sampling;
mod profilers;
mod queries;
mod releases;
mod subscription;

pub use self::library::Cupti;
pub use self::pc_sampling::PcSampling;
pub use self::subscription::Subscription;
