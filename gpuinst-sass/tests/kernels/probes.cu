// Probes of each shape that the rewriter treats differently.

#define PROBE(name) extern "C" __device__ __noinline__ unsigned gpuinst_probe_##name(size_t at, unsigned n)
#define CELLS static_cast<volatile unsigned*>(__cvta_global_to_generic(at))

__device__ unsigned table[3] = {5, 6, 7}, *cursor = table + 1, zeroed[40];

// Inlined, and its branch becomes a guard.
PROBE(short) {
    if (n == threadIdx.x) asm volatile("red.global.add.u32 [%0], 1;" ::"l"(at));
    return n;
}

// Inlined with its branches. It uses uniform registers.
PROBE(looping) {
    _Pragma("unroll 1") for (unsigned i = 0; i < n; i++) CELLS[i] = blockIdx.x * gridDim.y;
    return n;
}

// Too long to inline, and needs a stack under a limit of 24 registers.
PROBE(long) {
    unsigned values[30];
    _Pragma("unroll") for (int i = 0; i < 30; i++) values[i] = CELLS[i];
    _Pragma("unroll") for (int i = 0; i < 30; i++) CELLS[i] = values[29 - i] + n;
    return n;
}

// Has a callee and variables.
PROBE(dividing) { return at / (at >> n) + *cursor + zeroed[n]; }

// One instruction, so that a listing shows little but the code around it.
PROBE(tiny) { return n + 1; }

// Short, but called because it has a callee.
__device__ __noinline__ unsigned successor(unsigned n) { return n + 1; }
PROBE(calling) { return successor(n); }

__device__ __forceinline__ void add(size_t at, size_t amount) {
    asm volatile("red.global.add.u64 [%0], %1;" ::"l"(at), "l"(amount) : "memory");
}

__device__ __forceinline__ bool is_leader() {
    unsigned lower;
    asm("mov.u32 %0, %%lanemask_lt;" : "=r"(lower));
    return (__activemask() & lower) == 0;
}

// These two are simplified where they are given a sum.
extern "C" __device__ __noinline__ void gpuinst_probe_counting(size_t at) {
    if (is_leader()) add(at, 1);
}

extern "C" __device__ __noinline__ void gpuinst_probe_weighing(size_t at, unsigned n) {
    unsigned threads = __popc(__activemask());
    add(at, 7);
    if (is_leader()) add(at + 8, size_t(n) * threads), add(at + 16, 1);
}

// It needs registers that a callee must save.
extern "C" __device__ __noinline__ void gpuinst_probe_saving(size_t at) {
    unsigned values[16];
    _Pragma("unroll") for (int i = 0; i < 16; i++) values[i] = CELLS[i];
    _Pragma("unroll") for (int i = 0; i < 16; i++) CELLS[i] = values[15 - i];
}
