//! Compiles the probes.

fn main() {
    gpuinst_build::probes("probes.cu");
}
