//! Builds small files of probes with the real nvcc, ptxas and rustc.

mod assembler;
mod copies;
mod native;
mod refusals;
mod support;
mod typing;
