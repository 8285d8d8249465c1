// How the probes of nan_check read the program's numbers. tools/nan_check/src/calls.rs makes the forms.
#pragma once

#include <gpuinst.cuh>

namespace {

enum : uint32_t { F64, F32, F16, BF16, E4M3, E5M2, FNUZ, ENCODINGS };
// A form is a byte that says how to read one number: its encoding, and these.
enum : uint32_t { ENCODING = 7, UPPER = 8, NEGATED = 16, ABSOLUTE = 32, PRESENT = 64 };
// The classes of numbers that are not finite, as bits of a set.
enum : uint32_t { NOT_A_NUMBER = 1, PLUS_INFINITY = 2, MINUS_INFINITY = 4 };

constexpr double LOWEST_F16 = -65504;

__device__ uint32_t bytes_of(uint32_t encoding) { return 0x1112248 >> 4 * encoding & 15; }

// Of 16 bits or more. One that is not present is 0.
__device__ double number(uint32_t low, uint32_t high, uint32_t form) {
  uint16_t half = form & UPPER ? low >> 16 : low;
  float single;
  asm("cvt.f32.f16 %0, %1;" : "=f"(single) : "h"(half));
  if ((form & ENCODING) != F16) single = __uint_as_float((form & ENCODING) == F32 ? low : uint32_t(half) << 16);
  double value = (form & ENCODING) == F64 ? __hiloint2double(high, low) : single;
  if (form & ABSOLUTE) value = fabs(value);
  return !(form & PRESENT) ? 0 : form & NEGATED ? -value : value;
}

__device__ uint32_t class_of(double value) {
  return isnan(value) ? NOT_A_NUMBER : isfinite(value) ? 0 : value > 0 ? PLUS_INFINITY : MINUS_INFINITY;
}

// The highest bit of each byte that is 0x80, the NaN of the fnuz formats: its seven lower bits carry nothing.
__device__ uint32_t fnuz_nans(uint32_t word) { return word & ~((word & 0x7f7f7f7f) + 0x7f7f7f7f) & 0x80808080; }

// The classes of the numbers in those bytes of `word` that have a bit in `bytes`. Of a double it is the upper word.
__device__ uint32_t classes_in(uint32_t word, uint32_t encoding, uint32_t bytes) {
  word &= ((bytes & 15) * 0x204081 & 0x1010101) * 0xff;
  if (encoding == FNUZ) return fnuz_nans(word) ? NOT_A_NUMBER : 0;
  // E4M3 has no infinity, and only its greatest magnitude is a NaN.
  uint32_t top = encoding == F64 ? 0xffe : encoding == F16 || encoding == E5M2 ? 0xf80 : encoding == E4M3 ? 0xfd0 : 0xff0;
  uint32_t infinity = top << 20, step = min(8 * bytes_of(encoding), 32), classes = 0;
#pragma unroll 1
  for (uint32_t below = 0; below < 32; below += step) {
    uint32_t bits = word >> below << (32 - step), magnitude = bits << 1;
    classes |= magnitude > infinity ? NOT_A_NUMBER : magnitude < infinity ? 0 : bits >> 31 ? MINUS_INFINITY : PLUS_INFINITY;
  }
  return classes;
}

// Whether `word` has a number of 16 bits or more that can overflow a finite sum: half of the last place of the largest.
__device__ bool has_large_addend(uint32_t word, uint32_t encoding) {
  uint32_t least = encoding == F64 ? (1023u + 970) << 21 : encoding == F16 ? (15u + 4) << 27 : (127u + 103) << 24;
  return word << 1 >= least || (bytes_of(encoding) == 2 && word << 17 >= least);
}

// Whether it is the lowest finite number of a format, which masks use in place of minus infinity.
__device__ bool is_lowest(double value) {
  return value == LOWEST_F16 || value == -0x1.fep127 || value == -0x1.fffffep127 || value == -0x1.fffffffffffffp1023;
}

// The one among a thread's share of a matrix with the greatest magnitude. A NaN is greater than all.
__device__ double greatest(gpuinst::List registers, uint32_t form) {
  double most = 0;
  bool is_double = (form & ENCODING) == F64;
#pragma unroll 1
  for (uint32_t half = 0; half < 2 * registers.size(); half += is_double ? 4 : 1) {
    double value = number(registers[half / 2], registers[half / 2 + is_double], form | (half & 1 ? UPPER : 0));
    if (!(fabs(value) <= fabs(most)) && !isnan(most)) most = value;
  }
  return most;
}

}  // namespace
