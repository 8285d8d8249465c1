// How a call reaches the fake driver: CUPTI's callbacks around it, and its line in the log.
//
// `ON(cuName)` defines what a function does with its `cuName_params`. The test writes an `ENTRY` for each from
// CUPTI's headers. Each call adds a line to the file FAKE_LOG:
//
//     CALLER NAME DETAILS... [= ERROR]
//
// CALLER is `program`, `tool` (on one of the program's threads) or `worker` (on a thread of the tool's). A line that
// starts with `offence` names something that a real driver would have punished.
#pragma once
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "subscriber.h"
#include <generated_cuda_meta.h>

#define ON(name) static CUresult on_##name(name##_params &p)
#define CHECK(condition, error) \
  if (!(condition)) return CUDA_ERROR_##error
#define TRY(call) \
  if (CUresult error = (call)) return error

Subscriber fake_subscriber;

// Nothing is destroyed at exit, since the tool calls the driver from its exit handlers.
template <class T>
static T &lasting() {
  return *new T;
}
static std::mutex &gpu = lasting<std::mutex>();
static FILE *log_file = getenv("FAKE_LOG") ? fopen(getenv("FAKE_LOG"), "ae") : nullptr;

struct Call {
  bool is_programs;
  CUstream default_stream;
  std::string line;
  unsigned correlation;
  // Those of the work that it is doing.
  CUstream stream;
  uint64_t node;
};
static thread_local Call *call;
static thread_local CUcontext contexts[16];
static thread_local int depth;

// Once a kernel has faulted, nothing runs and every wait fails.
static bool has_faulted;

static unsigned last_correlation;

static CUcontext current() { return contexts[depth]; }

__attribute__((format(printf, 1, 2))) static std::string text(const char *format, ...) {
  char bytes[512];
  va_list values;
  va_start(values, format), vsnprintf(bytes, sizeof bytes, format, values), va_end(values);
  return bytes;
}
#define NOTE(...) (log_file ? (void)(call->line += " " + text(__VA_ARGS__)) : (void)0)

extern "C" void fake_log(const char *line) {
  if (log_file) fprintf(log_file, "%s\n", line), fflush(log_file);
}

// The program may make mistakes, and the tool may not.
static CUresult offence(const char *what, CUresult error = CUDA_ERROR_INVALID_HANDLE) {
  if (!call->is_programs) fake_log(text("offence: %s in %s", what, call->line.c_str()).c_str());
  return error;
}
#define NEEDS_CONTEXT \
  if (!current()) return offence("no context", CUDA_ERROR_INVALID_CONTEXT)

// The objects of one kind. The program's handles do not depend on how many the tool has made.
template <class Handle, class T, size_t first>
struct Table : std::map<Handle, T> {
  size_t made[2] = {};
  Handle add(T object, bool is_programs = call->is_programs) {
    Handle handle = (Handle)(first + (is_programs ? 0 : 0x8000) + ++made[is_programs]);
    this->emplace(handle, object);
    return handle;
  }
  T *get(Handle handle) { return this->count(handle) ? &this->at(handle) : nullptr; }
};
#define FIND(object, table, handle) \
  auto *object = table.get(handle); \
  if (!object) return offence("a handle that is not in " #table)

static void tell(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
  if (__atomic_load_n(&fake_subscriber.enabled[domain][id], __ATOMIC_ACQUIRE))
    fake_subscriber.callback(fake_subscriber.data, domain, id, data);
}

static void tell_resource(CUpti_CallbackId id, CUcontext context, void *descriptor) {
  CUpti_ResourceData data = {.context = context, .resourceDescriptor = descriptor};
  gpu.unlock(), tell(CUPTI_CB_DOMAIN_RESOURCE, id, &data), gpu.lock();
}

// Each piece of work starts 500 ns after the last one's end.
static void record(Activity work, uint64_t duration) {
  static uint64_t clock = 1'000'000;
  work.stream = (size_t)call->stream, work.correlation = call->correlation, work.node = call->node;
  if (!has_faulted) work.start = clock += 500, work.end = clock += duration;
  if (fake_subscriber.record) fake_subscriber.record(work);
}

// The program is small, and no library is loaded near it. A Python script calls through libffi.
static bool is_in_program(void *address) {
  static bool is_python = dlsym(RTLD_DEFAULT, "Py_Initialize");
  if (!is_python) return labs((long)address - (long)getauxval(AT_ENTRY)) < 1 << 20;
  Dl_info caller;
  return dladdr(address, &caller) && (strstr(caller.dli_fname, "/libffi") || strstr(caller.dli_fname, "/_ctypes"));
}

// With FAKE_IGNORES_CHANGES, the driver acts on the arguments as they were before the callback.
template <class P>
static CUresult enter(CUpti_CallbackId id, const char *name, CUresult (*act)(P &), P params, void *caller) {
  static bool ignores_changes = getenv("FAKE_IGNORES_CHANGES");
  P first = params;
  CUresult result = CUDA_SUCCESS;
  CUpti_CallbackData data = {CUPTI_API_ENTER, name, &params, &result, nullptr, current()};
  data.correlationId = __atomic_add_fetch(&last_correlation, 1, __ATOMIC_RELAXED);
  tell(CUPTI_CB_DOMAIN_DRIVER_API, id, &data);

  Call own = {is_in_program(caller), strstr(name, "_ptsz") ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY}, *outer = call;
  if (log_file) {
    char thread[16];
    prctl(PR_GET_NAME, thread);
    own.line = text("%s %s", own.is_programs ? "program" : strncmp(thread, "gpuinst", 7) ? "tool" : "worker", name);
  }
  own.correlation = data.correlationId;
  gpu.lock(), call = &own;
  result = act(ignores_changes ? first : params);
  fake_log((result ? own.line + text(" = %d", result) : own.line).c_str());
  call = outer, gpu.unlock();

  data.callbackSite = CUPTI_API_EXIT, data.context = current();
  tell(CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  return result;
}

#define ENTRY(name, act, fields, ...) \
  extern "C" CUresult name fields { \
    return enter(CUPTI_DRIVER_TRACE_CBID_##name, #name, act, {__VA_ARGS__}, __builtin_return_address(0)); \
  }
