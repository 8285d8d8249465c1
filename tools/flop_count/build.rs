//! Compiles the probe.

fn main() {
    gpuinst_build::probes("../../device-funcs/flop_count.cu");
}
