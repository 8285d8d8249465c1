//! What a launch's work depends on, against the source of small kernels.

use gpuinst_sass::{Cubin, Kernel, Steering};

use crate::support::compile;

const SOURCE: &str = r#"
struct Sizes { int used, unused, each[8]; };
extern "C" {
__global__ void fixed(float* x, int n) { for (int i = 0; i < n; ++i) x[i] *= 3; }
__global__ void guarded(float* x) { if (x[1] > 0) x[0] = x[2] * x[3]; __syncthreads(); x[4] = 0; }
__global__ void looped(float* x, const int* n) { for (int i = 0, end = *n; i < end; ++i) x[i] *= 3; }
__global__ void leaving(float* x, const int* n) { if (threadIdx.x >= *n) return; x[threadIdx.x] = sinf(x[0]); }
__global__ void staged(float* x, const int* n) {
  __shared__ int end;
  if (threadIdx.x == 0) end = *n;
  __syncthreads();
  for (int i = 0; i < end; ++i) x[i] *= 3;
}
__global__ void chasing(int** x) { **x = 1; }
__global__ void gathering(int* x, const long* at) { x[*at] = 1; }
__global__ void swapping(unsigned long long* x) { *(int*)atomicExch(x, 0) = 1; }
__global__ void spilling(int** x, int n) { int* all[9] = {}; all[n] = *x; *all[threadIdx.x] = 1; }
__global__ void named(Sizes sizes, int* out) { *out = sizes.used; }
__global__ void indexed(const __grid_constant__ Sizes sizes, int* out) { *out = sizes.each[threadIdx.x]; }
__global__ void addressed(const __grid_constant__ Sizes sizes, const int** out) { *out = sizes.each; }
}"#;

#[test]
fn loaded_values_and_parameters_are_followed() {
    let cubin = compile(SOURCE, "-cubin -arch=sm_90");
    let kernel = |name| Kernel::decode(&Cubin::parse(&cubin).unwrap(), name).unwrap();
    let steering =
        ["fixed", "guarded", "looped", "leaving", "staged"].map(|name| kernel(name).steering(&|_| true));
    assert_eq!(
        steering,
        [Steering::Nothing, Steering::Branches, Steering::Loops, Steering::Loops, Steering::Loops]
    );
    assert_eq!(kernel("looped").steering(&|at| at.accesses().is_empty()), Steering::Nothing);
    let loading = ["chasing", "gathering", "swapping", "spilling"];
    for name in loading.into_iter().chain(["fixed", "guarded", "looped", "staged", "indexed"]) {
        assert_eq!(kernel(name).may_load_pointers(), loading.contains(&name), "{name}");
    }

    // The parameters start at 0x210, and `out` is 40 bytes further on.
    let read = |name, indexed| {
        let bytes = kernel(name).parameter_reads(&|_| true, indexed)?.into_iter().flatten();
        Some(std::collections::BTreeSet::from_iter(bytes.filter_map(|byte| byte.checked_sub(0x210))))
    };
    assert_eq!(read("named", None), Some((0..4).chain(40..48).collect()));
    assert_eq!(read("indexed", Some(&[0x21c])), Some([12].into_iter().chain(40..48).collect()));
    assert_eq!([read("indexed", None), read("addressed", Some(&[]))], [None, None]);
}
