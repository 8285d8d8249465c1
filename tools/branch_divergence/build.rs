//! Compiles the probes.

fn main() {
    gpuinst_build::probes("../../device-funcs/branch_divergence.cu");
}
