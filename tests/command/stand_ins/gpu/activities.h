// The fake CUPTI's activity records, in the layouts of CUDA 12.5. A flush that is not forced gives nothing while a record
// is incomplete. With FAKE_LOSES_RECORDS it gives nothing at all, as when another profiler has taken the buffers.
#pragma once
#include <cupti_activity.h>
#include <stdlib.h>

#include <mutex>
#include <vector>

#define AGREES(field) \
  static_assert(offsetof(CUpti_ActivityMemcpyPtoP4, field) == offsetof(CUpti_ActivityMemcpyPtoP5, field))
AGREES(bytes);
AGREES(start);
AGREES(end);
AGREES(deviceId);
AGREES(contextId);
AGREES(streamId);
AGREES(correlationId);
AGREES(graphNodeId);

union Record {
  CUpti_ActivityKernel9 kernel;
  CUpti_ActivityMemcpy5 copy;
  CUpti_ActivityMemset4 memset;
};

static std::mutex &records_lock = *new std::mutex;
static auto &records = *new std::vector<Record>;
static bool has_incomplete, is_kind_on[CUPTI_ACTIVITY_KIND_COUNT];
static CUpti_BuffersCallbackRequestFunc request_buffer;
static CUpti_BuffersCallbackCompleteFunc complete_buffer;

static void add_record(const Activity &work) {
  Record it = {};
  auto finish = [&](auto &part, CUpti_ActivityKind kind) {
    part.kind = kind, part.start = work.start, part.end = work.end, part.contextId = 1, part.streamId = work.stream;
    part.correlationId = work.correlation, part.graphNodeId = work.node;
    std::lock_guard held(records_lock);
    if (is_kind_on[kind] && !getenv("FAKE_LOSES_RECORDS")) records.push_back(it), has_incomplete |= !work.end;
  };
  if (work.kind == Activity::KERNEL) {
    auto &kernel = it.kernel;
    kernel.name = strdup(work.name), kernel.dynamicSharedMemory = work.shared_bytes, kernel.gridX = work.grid;
    kernel.blockX = 32, kernel.gridY = kernel.gridZ = kernel.blockY = kernel.blockZ = 1;
    finish(kernel, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  } else if (work.kind == Activity::MEMSET) {
    it.memset.bytes = work.bytes;
    finish(it.memset, CUPTI_ACTIVITY_KIND_MEMSET);
  } else {
    it.copy.copyKind = work.kind == Activity::TO_HOST ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOH : CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
    it.copy.bytes = work.bytes;
    finish(it.copy, CUPTI_ACTIVITY_KIND_MEMCPY);
  }
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  request_buffer = request, complete_buffer = complete, fake_subscriber.record = add_record;
  return CUPTI_SUCCESS;
}

static CUptiResult set_kind(CUpti_ActivityKind kind, bool on) {
  CHECK(kind != CUPTI_ACTIVITY_KIND_KERNEL && request_buffer);
  std::lock_guard held(records_lock);
  is_kind_on[kind] = on;
  return kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL ? LOG("records %s", on ? "on" : "off") : CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { return set_kind(kind, true); }

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return set_kind(kind, false); }

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  if (!request_buffer) return CUPTI_ERROR_INVALID_OPERATION;
  std::lock_guard held(records_lock);
  if (has_incomplete && flags != CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) return CUPTI_SUCCESS;
  for (size_t next = 0; next < records.size();) {
    uint8_t *buffer;
    size_t size, most, used = 0;
    request_buffer(&buffer, &size, &most);
    CHECK((size_t)buffer % 8 == 0 && most == 0);
    for (; next < records.size() && used + sizeof(Record) <= size; used += sizeof(Record))
      memcpy(buffer + used, &records[next++], sizeof(Record));
    complete_buffer(nullptr, 0, buffer, size, used);
  }
  records.clear(), has_incomplete = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CUpti_Activity **record) {
  uint8_t *next = *record ? (uint8_t *)*record + sizeof(Record) : buffer;
  return next < buffer + used ? (*record = (CUpti_Activity *)next, CUPTI_SUCCESS) : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t *dropped) { return *dropped = 0, CUPTI_SUCCESS; }

// The driver's clock before its first work.
CUptiResult cuptiGetTimestamp(uint64_t *now) { return *now = 1'000'000, CUPTI_SUCCESS; }

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t *id) { return *id = (uint64_t)node, CUPTI_SUCCESS; }
