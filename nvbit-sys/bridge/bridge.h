/* The part of NVBit that gpuinst uses, in plain C. Handles are the driver's and NVBit's, as numbers.
 *
 * NVBit starts when the bridge is loaded. It looks for its callbacks, such as nvbit_at_cuda_event, in
 * the library that CUDA_INJECTION64_PATH names, so they do not pass through here. */
#pragma once

#include <stdint.h>

#include "nvbit_wire.h"

/* Where an argument of an inserted call comes from, and what its `value` means. */
enum gpuinst_source {
  GPUINST_SOURCE_CONSTANT32,
  GPUINST_SOURCE_CONSTANT64,
  /* These four take the number of the register or predicate. */
  GPUINST_SOURCE_REGISTER,
  GPUINST_SOURCE_UNIFORM_REGISTER,
  GPUINST_SOURCE_PREDICATE,
  GPUINST_SOURCE_UNIFORM_PREDICATE,
  /* The whole predicate register. */
  GPUINST_SOURCE_PREDICATES,
  /* The bank in the upper half, and the offset in the lower. */
  GPUINST_SOURCE_BANK,
  /* The 8 bytes of the launch. */
  GPUINST_SOURCE_LAUNCH,
};

struct gpuinst_argument {
  uint64_t value;
  enum gpuinst_source source;
  uint32_t is_variadic;
};

/* Gets an instruction with its offset and text, or a function with 0 and its mangled name. */
typedef void (*gpuinst_visitor)(void *state, uintptr_t handle, uint32_t offset, const char *text);

struct gpuinst_bridge {
  /* The name of the driver function with this callback id, or null beyond the last. */
  const char *(*driver_function)(uint32_t id);
  /* Exempts the calling thread from callbacks, and from the lock that NVBit holds during a launch's. */
  void (*adopt_thread)(void);

  /* Whether it has been written shows only in the file. */
  void (*dump_cubin)(uintptr_t context, uintptr_t function, const char *path);
  /* The separately compiled functions that a kernel may call. */
  void (*related)(uintptr_t context, uintptr_t kernel, gpuinst_visitor visit, void *state);
  void (*instructions)(uintptr_t context, uintptr_t function, gpuinst_visitor visit, void *state);

  void (*insert_call)(uintptr_t instruction, uint32_t is_after, const char *name,
                      const struct gpuinst_argument *arguments, uint32_t count);
  void (*remove)(uintptr_t instruction);

  /* Overwrites the code of the kernel and its related functions at once, even if they are running. */
  void (*enable)(uintptr_t context, uintptr_t kernel, uint32_t is_on);
  /* `stream` and `node` are 0, or what nvbit_at_graph_node_launch was given. */
  void (*set_value)(uintptr_t context, uintptr_t kernel, uint64_t value, uintptr_t stream, uint64_t node);
  /* For the node being launched: three sizes of the grid, three of the block, and dynamic shared bytes. */
  void (*shape)(uintptr_t context, uintptr_t kernel, uint32_t *shape);
  /* Where the code of a function starts on the device. */
  uint64_t (*address)(uintptr_t context, uintptr_t function);
};

/* The bridge exports one of these, under this name. */
#define GPUINST_BRIDGE_SYMBOL "gpuinst_bridge_v1"
