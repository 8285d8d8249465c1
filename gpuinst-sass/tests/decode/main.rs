//! The decoders against nvdisasm.

mod accesses;
mod architectures;
mod arithmetic;
mod control;
mod copies;
mod families;
mod flops;
mod kernels;
mod operands;
mod support;
mod text;
mod words;
