// One loop, unrolled as often as is known to upset other tools. The longest makes over 4 MiB of code.
#include "scenario.cuh"

// The compiler ignores `#pragma unroll` at these lengths.
#define X4(text) text text text text
#define X16(text) X4(X4(text))
#define X15(text) X4(text text text) text text text
#define X256(text) X16(X16(text))
#define STEP "mad.lo.s32 %0, %0, %0, 7;"
#define MARKED "pmevent 1;" STEP

#define UNROLLED(times, steps)                              \
  extern "C" __global__ void unrolled_##times(int *total) { \
    int value = threadIdx.x;                                \
    if (value < 40) asm volatile(steps : "+r"(value));      \
    atomicAdd(total, value);                                \
  }
UNROLLED(255, X15(X16(MARKED) MARKED))
UNROLLED(256, X256(MARKED))
UNROLLED(257, X256(MARKED) MARKED)
UNROLLED(4096, X16(X256(MARKED)))
// The assembler takes minutes if each of these steps is marked.
UNROLLED(65536, X256("pmevent 1;" X256(STEP)))
UNROLLED(262144, X256("pmevent 1;" X4(X256(STEP))))

// Two of a block's three warps take the loop.
#define LAUNCH(times, markers) \
  unrolled_##times<<<3, 96>>>(total), expect("unrolled_" #times, 3 * 2 * markers), show(total)

void each_length() {
  int *total = zeros();
  LAUNCH(255, 255), LAUNCH(256, 256), LAUNCH(257, 257), LAUNCH(4096, 4096), LAUNCH(65536, 256);
}

void several_megabytes() {
  int *total = zeros();
  LAUNCH(262144, 256);
}

int main(int argc, char **argv) { return run({SCENARIO(each_length), SCENARIO(several_megabytes)}, argc, argv); }
