//! CUPTI: finding it, intercepting the driver's calls through it, its activity records and its sampling.

mod activities;
mod exports;
mod library;
mod pc_sampling;
mod profilers;
mod queries;
mod releases;
mod subscription;

pub use self::activities::Activities;
pub use self::library::Cupti;
pub use self::pc_sampling::PcSampling;
pub use self::subscription::Subscription;
