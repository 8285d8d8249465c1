//! Containers, decoded kernels and the rewriter, against nvcc, cuobjdump and nvdisasm.

mod annotated;
mod code;
mod containers;
mod dependence;
mod fast_paths;
mod hazards;
mod judge;
mod listings;
mod loadable;
mod plans;
mod pointers;
mod probing;
mod refusals;
mod releases;
mod rewriting;
mod share;
mod support;
mod varied;
mod warp_ends;
