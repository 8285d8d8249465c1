//! The decoders against nvdisasm.

mod accesses;
mod control;
mod support;
mod words;
