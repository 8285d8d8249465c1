// Device memory. As on a real GPU the host cannot read it at its own addresses, so its bytes are in a second mapping.
#pragma once
#include <sys/mman.h>

#include "streams.h"

constexpr size_t CAPACITY = 4ul << 30;
// They ask for the same addresses each time, so that the logs of two runs can be compared.
static char *reserve(size_t at, int access) {
  return (char *)mmap((void *)at, CAPACITY, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}
static const CUdeviceptr DEVICE = (CUdeviceptr)reserve(1ul << 45, PROT_NONE);
static char *const SHADOW = reserve(3ul << 44, PROT_READ | PROT_WRITE);

struct Allocation {
  size_t bytes;
  std::string name;
  CUcontext context;
};
static auto &allocations = lasting<std::map<CUdeviceptr, Allocation>>();

static bool is_device(CUdeviceptr address) { return address - DEVICE < CAPACITY; }

// No address is given out twice.
static CUdeviceptr allocate(size_t bytes, std::string name, bool is_host = false) {
  static size_t used = 2 << 20;
  size_t alignment = bytes >= 1 << 20 ? 2 << 20 : 512;
  CUdeviceptr address = (DEVICE + used + alignment - 1) / alignment * alignment;
  used = address + bytes + 512 - DEVICE;
  if (used > CAPACITY) abort();
  if (is_host) address += (CUdeviceptr)SHADOW - DEVICE;
  allocations[address] = {bytes, name, current()};
  return address;
}

static std::pair<const CUdeviceptr, Allocation> *holding(CUdeviceptr address, size_t bytes = 1) {
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  auto &found = *--after;
  return address + bytes <= found.first + found.second.bytes ? &found : nullptr;
}

static std::string name_of(CUdeviceptr address) {
  auto *found = holding(address);
  if (!found) return !address ? "null" : is_device(address) ? "nowhere" : "host";
  return found->second.name + (address == found->first ? "" : text("+%llu", address - found->first));
}

// Null unless all the bytes are in one allocation, or in the host's own memory.
static char *bytes_at(CUdeviceptr address, size_t bytes) {
  return !is_device(address) ? (char *)address : holding(address, bytes) ? SHADOW + (address - DEVICE) : nullptr;
}

// For a kernel, which has no way to fail.
static uint64_t &cell(CUdeviceptr address) {
  static uint64_t nothing;
  return holding(address, 8) ? *(uint64_t *)bytes_at(address, 8)
                             : (fake_log("offence: a kernel left its memory"), nothing);
}

// The program's allocations are named p1, p2 and so on, and the tool's t1.
static CUresult make(CUdeviceptr *address, size_t bytes, bool is_host = false) {
  NEEDS_CONTEXT;
  CHECK(bytes, INVALID_VALUE);
  static size_t made[2];
  std::string name = text("%c%zu", call->is_programs ? 'p' : 't', ++made[call->is_programs]);
  *address = allocate(bytes, name, is_host);
  NOTE("%s bytes=%zu", name.c_str(), bytes);
  return CUDA_SUCCESS;
}

static CUresult release(CUdeviceptr address) {
  NOTE("%s", name_of(address).c_str());
  return allocations.erase(address) ? CUDA_SUCCESS : offence("no allocation", CUDA_ERROR_INVALID_VALUE);
}

static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  NOTE("to=%s from=%s bytes=%zu", name_of(to).c_str(), name_of(from).c_str(), bytes);
  char *target = bytes_at(to, bytes), *source = bytes_at(from, bytes);
  if (!target || !source) return offence("bytes outside an allocation", CUDA_ERROR_INVALID_VALUE);
  memmove(target, source, bytes);
  return CUDA_SUCCESS;
}

static CUresult fill(CUdeviceptr address, int value, size_t bytes) {
  NOTE("to=%s bytes=%zu", name_of(address).c_str(), bytes);
  char *target = bytes_at(address, bytes);
  if (!target) return offence("bytes outside an allocation", CUDA_ERROR_INVALID_VALUE);
  // Whole pages are zeroed without being touched.
  size_t pages = value == 0 && (size_t)target % 4096 == 0 ? bytes / 4096 * 4096 : 0;
  madvise(target, pages, MADV_DONTNEED);
  memset(target + pages, value, bytes - pages);
  return CUDA_SUCCESS;
}

ON(cuMemAlloc_v2) {
  ENDS_CAPTURES;
  return make(p.dptr, p.bytesize);
}

ON(cuMemAllocManaged) {
  ENDS_CAPTURES;
  return make(p.dptr, p.bytesize, true);
}

ON(cuMemHostAlloc) {
  ENDS_CAPTURES;
  NOTE("flags=%u", p.Flags);
  return make((CUdeviceptr *)p.pp, p.bytesize, true);
}

ON(cuMemAllocPitch_v2) {
  *p.pPitch = (p.WidthInBytes + 511) / 512 * 512;
  return make(p.dptr, *p.pPitch * p.Height);
}

ON(cuMemAllocAsync) {
  TRY(use(p.hStream));
  return make(p.dptr, p.bytesize);
}

ON(cuMemFree_v2) {
  ENDS_CAPTURES;
  return release(p.dptr);
}

ON(cuMemFreeAsync) {
  TRY(use(p.hStream));
  return release(p.dptr);
}

ON(cuIpcGetMemHandle) { return holding(p.dptr) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; }

ON(cuMemFreeHost) { return release((CUdeviceptr)p.p); }

ON(cuMemHostGetDevicePointer_v2) {
  *p.pdptr = (CUdeviceptr)p.p;
  return CUDA_SUCCESS;
}

ON(cuMemGetInfo_v2) {
  *p.free = 70ul << 30;
  *p.total = 80ul << 30;
  return CUDA_SUCCESS;
}

ON(cuMemGetAddressRange_v2) {
  auto *found = holding(p.dptr);
  CHECK(found, NOT_FOUND);
  *p.pbase = found->first;
  *p.psize = found->second.bytes;
  return CUDA_SUCCESS;
}

ON(cuPointerGetAttributes) {
  auto *found = holding(p.ptr);
  for (unsigned i = 0; found && i < p.numAttributes; i++) {
    if (p.attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) *(CUdeviceptr *)p.data[i] = found->first;
    if (p.attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE) *(size_t *)p.data[i] = found->second.bytes;
  }
  return CUDA_SUCCESS;
}

// A copy or a memset takes 10 ns for each byte.
static CUresult record_transfer(decltype(Activity::kind) kind, size_t bytes) {
  return record({.kind = kind, .bytes = bytes}, 10 * bytes), CUDA_SUCCESS;
}

ON(cuMemcpyHtoD_v2) {
  return copy(p.dstDevice, (CUdeviceptr)p.srcHost, p.ByteCount) ?: record_transfer(Activity::TO_DEVICE, p.ByteCount);
}

ON(cuMemcpyDtoH_v2) {
  return copy((CUdeviceptr)p.dstHost, p.srcDevice, p.ByteCount) ?: record_transfer(Activity::TO_HOST, p.ByteCount);
}

ON(cuMemcpyHtoDAsync_v2) { return use(p.hStream) ?: copy(p.dstDevice, (CUdeviceptr)p.srcHost, p.ByteCount); }

ON(cuMemcpyDtoHAsync_v2) { return use(p.hStream) ?: copy((CUdeviceptr)p.dstHost, p.srcDevice, p.ByteCount); }

ON(cuMemcpyDtoDAsync_v2) { return use(p.hStream) ?: copy(p.dstDevice, p.srcDevice, p.ByteCount); }

// Only from the host to the device, and from the corners.
ON(cuMemcpy2D_v2) {
  auto &it = *p.pCopy;
  for (size_t row = it.Height; row--;)
    TRY(copy(it.dstDevice ? it.dstDevice + row * it.dstPitch : 0, (CUdeviceptr)it.srcHost + row * it.srcPitch,
             it.WidthInBytes));
  return CUDA_SUCCESS;
}
