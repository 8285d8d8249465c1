//! Compiles the probes.

fn main() {
    gpuinst_build::probes("../../device-funcs/fault_inject.cu");
}
