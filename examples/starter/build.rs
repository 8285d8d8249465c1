//! Compiles the probes, and the kernel that the test instruments.

fn main() {
    gpuinst_build::probes("probes.cu");
    gpuinst_build::cubin("sample.cu");
}
