// The probes of the nan_check tool. An instruction may overwrite its sources, so `keep` notes them before it.
#include "findings.cuh"

struct Kept {
  double operands[3];
  uint64_t owner;
};

// The first thread that made a NaN, or an infinity, at one instruction.
struct Found {
  uint32_t key, thread;
  uint64_t block, times;
  double operands[3], result;
};

namespace {

// A byte that says how to read a number, as tools/nan_check/src/calls.rs makes it.
enum : uint32_t { F64, F32, F16, BF16, FORMAT = 3, UPPER = 4, NEGATED = 8, ABSOLUTE = 16, PRESENT = 32 };
// The top byte of a word of those says which half of the result is meant, and what is a finding.
enum : uint32_t { SECOND = 1 << 24, NAN_ONLY = 2 << 24, FROM_INFINITY = 4 << 24 };

__device__ double number(uint32_t low, uint32_t high, uint32_t form) {
  uint16_t half = form & UPPER ? low >> 16 : low;
  float single;
  asm("cvt.f32.f16 %0, %1;" : "=f"(single) : "h"(half));
  if ((form & FORMAT) != F16) single = __uint_as_float((form & FORMAT) == F32 ? low : uint32_t(half) << 16);
  double value = (form & FORMAT) == F64 ? __hiloint2double(high, low) : single;
  if (form & ABSOLUTE) value = fabs(value);
  return !(form & PRESENT) ? 0 : form & NEGATED ? -value : value;
}

// The one among a thread's share of a matrix with the greatest magnitude. A NaN is greater than all.
__device__ double greatest(gpuinst::List registers, uint32_t form) {
  double most = 0;
  bool is_double = (form & FORMAT) == F64;
#pragma unroll 1
  for (uint32_t half = 0; half < 2 * registers.size(); half += is_double ? 4 : 1) {
    double value = number(registers[half / 2], registers[half / 2 + is_double], form | (half & 1 ? UPPER : 0));
    if (!(fabs(value) <= fabs(most)) && !isnan(most)) most = value;
  }
  return most;
}

__device__ Kept& seat_of(Kept* seats, uint32_t forms) {
  return seats[(gpuinst::seat() * 2 + !!(forms & SECOND)) * 32 + gpuinst::lane()];
}

__device__ uint64_t owner(uint32_t site) { return gpuinst::thread_in_grid() ^ uint64_t(site + 1) << 42; }

__device__ void judge(Found* table, uint32_t site, uint32_t forms, double result, double a, double b, double c) {
  bool are_clean = forms & FROM_INFINITY ? !isnan(a) && !isnan(b) && !isnan(c) : isfinite(a) && isfinite(b) && isfinite(c);
  if (isfinite(result) || !are_clean || (forms & NAN_ONLY && !isnan(result))) return;
  uint32_t key = 2 * site + isnan(result) + 1, peers;
  bool is_new;
  if (!speaks_for(key, peers)) return;
  Found* found = entry_of(table, key, is_new);
  gpuinst::add(&found->times, peers);
  if (!is_new) return;
  found->thread = gpuinst::thread_in_block(), found->block = gpuinst::block_in_grid();
  found->operands[0] = a, found->operands[1] = b, found->operands[2] = c, found->result = result;
}

// A warp that the GPU has moved since `keep` finds another's operands, and cannot tell.
__device__ void judge_kept(Kept* seats, Found* table, uint32_t site, uint32_t forms, double result) {
  if (isfinite(result)) return;
  const Kept& kept = seat_of(seats, forms);
  if (kept.owner == owner(site)) judge(table, site, forms, result, kept.operands[0], kept.operands[1], kept.operands[2]);
}

}  // namespace

GPUINST_PROBE void keep(Kept* seats, uint32_t site, uint32_t forms, uint32_t a, uint32_t a_high, uint32_t b,
                        uint32_t b_high, uint32_t c, uint32_t c_high) {
  seat_of(seats, forms) = {{number(a, a_high, forms), number(b, b_high, forms >> 8), number(c, c_high, forms >> 16)}, owner(site)};
}

GPUINST_PROBE void check(Kept* seats, Found* table, uint32_t site, uint32_t forms, uint32_t low, uint32_t high) {
  judge_kept(seats, table, site, forms, number(low, high, forms));
}

// Keeps the greatest magnitude in the whole warp's operand with this index, to 20 bits.
GPUINST_PROBE void keep_matrix(Kept* seats, uint32_t site, uint32_t form, uint32_t index, gpuinst::List registers) {
  uint32_t high = __double2hiint(greatest(registers, form)) & 0x7fffffff, lanes = gpuinst::active_mask();
  for (uint32_t step = 1; step < 32; step *= 2) high = max(high, __shfl_xor_sync(lanes, high, step));
  seat_of(seats, 0).operands[index] = __hiloint2double(high, 0);
  seat_of(seats, 0).owner = owner(site);
}

GPUINST_PROBE void check_matrix(Kept* seats, Found* table, uint32_t site, uint32_t form, gpuinst::List registers) {
  judge_kept(seats, table, site, 0, greatest(registers, form));
}

// For the results of a `wgmma`, whose operands lie in shared memory.
GPUINST_PROBE void check_ready(Found* table, uint32_t site, uint32_t form, gpuinst::List registers) {
  judge(table, site, 0, greatest(registers, form), 0, 0, 0);
}

// A division is many instructions, which start with `FCHK`. The slow ones load their NaN or infinity as a constant.
GPUINST_PROBE void divide(Found* table, uint32_t site, uint32_t forms, uint32_t a, uint32_t a_high, uint32_t b,
                          uint32_t b_high) {
  double over = number(a, a_high, forms), under = number(b, b_high, forms >> 8);
  // The quotient of two floats is finite in a double, unless the divisor is 0.
  double inverse;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(under));
  bool overflows = fabs(over) >= 0x1.ffffffp127 * fabs(under);
  if (overflows) judge(table, site, 0, over * inverse * 0x1p1000, over, under, 0);
}
