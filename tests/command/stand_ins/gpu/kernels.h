// Launches. No code runs: each kernel of the program's and of gpuinst's is written out here.
//
// An instrumented kernel, which the log marks with an apostrophe, also adds its number of warps to each of its
// counters that is not derived. That is right for a kernel without a branch. A kernel faults if it is given null.
// It takes 1,000 ns for each warp. The switches:
//
//     FAKE_REJECTS         the driver refuses to launch an instrumented kernel
//     FAKE_FILLS_BUFFER    it adds its warps to the first cell of its launch's buffer too
//     FAKE_SENDS="1 2"     it sends a record of these 64-bit cells to its channel
#pragma once
#include "code.h"

struct Launch {
  // As it was given, which may be a CUkernel.
  CUfunction handle;
  unsigned grid[3], block[3], shared_bytes;
  std::vector<std::string> arguments;

  uint64_t word(size_t argument, size_t index = 0) const {
    return ((const uint64_t *)arguments[argument].data())[index];
  }
  uint64_t warps() const { return grid[0] * grid[1] * grid[2] * ((block[0] * block[1] * block[2] + 31) / 32); }
};
#define LAUNCH(handle, it) \
  Launch { \
    handle, {it.gridDimX, it.gridDimY, it.gridDimZ}, {it.blockDimX, it.blockDimY, it.blockDimZ}, it.sharedMemBytes \
  }

// Copies as many bytes as the kernel's cubin asks for.
static CUresult take_arguments(Launch &launch, void **list, void **extra) {
  CUfunction handle = launch.handle;
  TRY(resolve(&handle));
  Function &function = functions[handle];
  char *packed = nullptr;
  size_t size = 0, needed = function.parameters.back().offset + function.parameters.back().size;
  for (; extra && *extra != CU_LAUNCH_PARAM_END; extra += 2)
    *extra == CU_LAUNCH_PARAM_BUFFER_POINTER ? (void)(packed = (char *)extra[1]) : (void)(size = *(size_t *)extra[1]);
  CHECK(!list != !packed && (list || size == needed), INVALID_VALUE);
  CHECK((int)launch.shared_bytes <=
            std::max(48 << 10, function.attributes[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES]),
        INVALID_VALUE);
  for (auto [offset, bytes] : function.parameters)
    launch.arguments.emplace_back(list ? (char *)*list++ : packed + offset, bytes);
  return CUDA_SUCCESS;
}

static void collect(const Launch &launch) {
  for (size_t job = 0; job < launch.grid[1]; job++) {
    uint64_t from = launch.word(0, 2 * job + 2), sizes = launch.word(0, 2 * job + 3);
    uint64_t to = launch.word(0) + 8 * (uint64_t)(uint32_t)sizes;
    for (uint32_t slots = sizes >> 40, slot = 0; slot < slots; slot++) {
      uint64_t sum = 0;
      for (size_t set = 0; set <= (uint8_t)(sizes >> 32); set++) sum += std::exchange(cell(from + 8 * (set * slots + slot)), 0);
      cell(to + 8 * slot) = sum;
    }
  }
}

static void scan(uint64_t start, uint64_t end, uint64_t table, uint64_t entries) {
  for (uint64_t at = start; at + 8 <= end; at += 8)
    for (uint64_t entry = table; entry < table + 24 * entries; entry += 24)
      if (cell(entry) <= cell(at) && cell(at) <= cell(entry + 8)) cell(entry + 16) = 1;
}

static void compare(uint64_t ours, uint64_t theirs, uint64_t bytes, uint64_t cells) {
  for (uint64_t at = 0; at < bytes; at++)
    if (*bytes_at(ours + at, 1) != *bytes_at(theirs + at, 1))
      cell(cells)++, cell(cells + 8) = std::min(cell(cells + 8), ours + at);
}

static void checksum(uint64_t start, uint64_t end, uint64_t sum, uint64_t) {
  for (uint64_t entry = start; entry < end; entry += 24)
    for (uint64_t at = cell(entry); at + 8 <= cell(entry + 8); at += 8)
      cell(sum) += cell(at) * (at - cell(entry) + cell(entry + 16) + 1);
}

// Sends one record as gpuinst_channel.cuh does, if `handle` is that of a channel.
static void send(uint64_t handle, char *numbers) {
  uint64_t ring = handle >> 32 << 16, length = 1 << (handle >> 23 & 31);
  if (!is_device(ring)) return;
  std::vector<uint64_t> cells = {handle & 0x1ffff};
  while (*numbers) cells.push_back(strtoul(numbers, &numbers, 0));
  cells[0] |= 2 * (cells.size() - 1) << 22;
  for (uint64_t value : cells) cell(cell(ring + 136) + 8 * (cell(ring)++ % length)) = value;
}

static CUresult run(const Launch &launch) {
  static char *sends = getenv("FAKE_SENDS");
  static bool rejects = getenv("FAKE_REJECTS"), fills_buffer = getenv("FAKE_FILLS_BUFFER");
  CUfunction handle = launch.handle;
  TRY(resolve(&handle));
  Function &function = functions[handle];
  bool is_ours = function.name.find("gpuinst_") == 0;
  NOTE("%s%s", function.name.c_str(), function.is_instrumented ? "'" : "");
  if (is_ours) {
    auto job = function.name == "gpuinst_scan" ? scan : function.name == "gpuinst_compare" ? compare : checksum;
    function.name == "gpuinst_collect" ? collect(launch)
                                       : job(launch.word(0), launch.word(0, 1), launch.word(0, 2), launch.word(0, 3));
  } else {
    NOTE("warps=%lu amount=%lu", launch.warps(), launch.word(1));
    CHECK(!rejects || !function.is_instrumented, LAUNCH_OUT_OF_RESOURCES);
    has_faulted |= !launch.word(0);
    Activity work = {Activity::KERNEL, "", launch.grid[0], launch.shared_bytes};
    strcpy(work.name, function.name.c_str()), record(work, 1000 * launch.warps());
    if (!launch.word(0)) return CUDA_SUCCESS;
    cell(launch.word(0)) += launch.word(1);
    strcpy(fake_subscriber.kernel, function.name.c_str()), fake_subscriber.warps += launch.warps();
    fake_subscriber.cubin_size = modules[function.module].cubin.size();
  }
  if (function.is_instrumented && !function.is_derived) {
    size_t added = launch.arguments.size() - 1;
    uint64_t last_set = (uint32_t)launch.word(added, 1), stride = launch.word(added, 1) >> 32;
    for (uint64_t at = 0; at < stride; at += 8) cell(launch.word(added) + last_set * stride + at) += launch.warps();
    if (fills_buffer && launch.arguments[added].size() > 16) cell(launch.word(added, 2)) += launch.warps();
    for (size_t word = 2; sends && word < launch.arguments[added].size() / 8; word++)
      send(launch.word(added, word), sends);
  }
  return CUDA_SUCCESS;
}
