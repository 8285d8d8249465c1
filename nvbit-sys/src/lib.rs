//! A plain C interface to NVBit, as `bridge/bridge.h` declares it.
//!
//! NVBit starts as soon as it is loaded, and needs the driver, so it is not linked into this crate.
//! With `NVBIT_PATH` set, the build links it into a shared library of its own, the bridge, and keeps
//! that as bytes for whoever decides to load it. Without, the crate holds only types.

#![no_std]

#[allow(missing_docs, nonstandard_style, unsafe_code, reason = "it is generated from C")]
#[rustfmt::skip]
mod bindings;

pub use bindings::*;

/// What the build has made from the user's NVBit.
#[derive(Clone, Copy, Debug)]
pub struct Built {
    /// NVBit's version.
    pub version: &'static str,
    /// The shared library, which exports a [`gpuinst_bridge`] as [`GPUINST_BRIDGE_SYMBOL`].
    pub bridge: &'static [u8],
    /// A fatbin with the device function `gpuinst_count`.
    pub counter: &'static [u8],
    /// The number in `sm_90`, for each cubin in `counter`.
    pub architectures: &'static [u32],
}

/// `None` if `NVBIT_PATH` was not set.
pub static BUILT: Option<Built> = include!(concat!(env!("OUT_DIR"), "/built.rs"));
