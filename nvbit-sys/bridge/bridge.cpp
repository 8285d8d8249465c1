// Implements bridge.h on NVBit's C++ interface.
#include "bridge.h"

#include <nvbit.h>
#include <pthread.h>

#include <algorithm>
#include <iterator>

namespace {

CUcontext context_of(uintptr_t handle) { return reinterpret_cast<CUcontext>(handle); }
CUfunction function_of(uintptr_t handle) { return reinterpret_cast<CUfunction>(handle); }
const Instr *instruction_of(uintptr_t handle) { return reinterpret_cast<const Instr *>(handle); }

const char *driver_function(uint32_t id) {
#define NAME(area, number, name, unused) #name,
  static const char *const names[] = {"", CU_TOOLS_FOR_EACH_CUDA_API_FUNC(NAME)};
  return id < std::size(names) ? names[id] : nullptr;
}

void adopt_thread() { nvbit_set_tool_pthread(pthread_self()); }

void dump_cubin(uintptr_t context, uintptr_t function, const char *path) {
  nvbit_dump_cubin(context_of(context), function_of(function), path);
}

void related(uintptr_t context, uintptr_t kernel, gpuinst_visitor visit, void *state) {
  for (CUfunction each : nvbit_get_related_functions(context_of(context), function_of(kernel))) {
    visit(state, reinterpret_cast<uintptr_t>(each), 0, nvbit_get_func_name(context_of(context), each, true));
  }
}

void instructions(uintptr_t context, uintptr_t function, gpuinst_visitor visit, void *state) {
  for (Instr *each : nvbit_get_instrs(context_of(context), function_of(function))) {
    visit(state, reinterpret_cast<uintptr_t>(each), each->getOffset(), each->getSass());
  }
}

void add_argument(const Instr *at, gpuinst_argument argument) {
  auto [value, source, is_variadic] = argument;
  switch (source) {
    case GPUINST_SOURCE_CONSTANT32: return nvbit_add_call_arg_const_val32(at, value, is_variadic);
    case GPUINST_SOURCE_CONSTANT64: return nvbit_add_call_arg_const_val64(at, value, is_variadic);
    case GPUINST_SOURCE_REGISTER: return nvbit_add_call_arg_reg_val(at, value, is_variadic);
    case GPUINST_SOURCE_UNIFORM_REGISTER: return nvbit_add_call_arg_ureg_val(at, value, is_variadic);
    case GPUINST_SOURCE_PREDICATE: return nvbit_add_call_arg_pred_val_at(at, value, is_variadic);
    case GPUINST_SOURCE_UNIFORM_PREDICATE: return nvbit_add_call_arg_upred_val_at(at, value, is_variadic);
    case GPUINST_SOURCE_PREDICATES: return nvbit_add_call_arg_pred_reg(at, is_variadic);
    case GPUINST_SOURCE_BANK: return nvbit_add_call_arg_cbank_val(at, value >> 32, uint32_t(value), is_variadic);
    case GPUINST_SOURCE_LAUNCH: return nvbit_add_call_arg_launch_val64(at, 0, is_variadic);
  }
}

void insert_call(uintptr_t instruction, uint32_t is_after, const char *name, const gpuinst_argument *arguments,
                 uint32_t count) {
  const Instr *at = instruction_of(instruction);
  nvbit_insert_call(at, name, is_after ? IPOINT_AFTER : IPOINT_BEFORE);
  for (uint32_t i = 0; i < count; ++i) add_argument(at, arguments[i]);
}

void remove_instruction(uintptr_t instruction) { nvbit_remove_orig(instruction_of(instruction)); }

void enable(uintptr_t context, uintptr_t kernel, uint32_t is_on) {
  nvbit_enable_instrumented(context_of(context), function_of(kernel), is_on);
}

void set_value(uintptr_t context, uintptr_t kernel, uint64_t value, uintptr_t stream, uint64_t node) {
  nvbit_set_at_launch(context_of(context), function_of(kernel), value, reinterpret_cast<CUstream>(stream), node);
}

void shape(uintptr_t context, uintptr_t kernel, uint32_t *out) {
  func_config_t c = {};
  nvbit_get_func_config(context_of(context), function_of(kernel), &c);
  auto sizes = {c.gridDimX, c.gridDimY, c.gridDimZ, c.blockDimX, c.blockDimY, c.blockDimZ, c.shmem_dynamic_nbytes};
  std::copy(sizes.begin(), sizes.end(), out);
}

uint64_t address(uintptr_t context, uintptr_t function) {
  return nvbit_get_func_addr(context_of(context), function_of(function));
}

}  // namespace

extern "C" const gpuinst_bridge gpuinst_bridge_v1 = {
    driver_function, adopt_thread, dump_cubin, related, instructions,
    insert_call, remove_instruction, enable, set_value, shape, address,
};
