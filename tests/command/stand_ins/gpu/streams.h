// Streams, events and captures. All work finishes at once.
#pragma once
#include "calls.h"

struct Stream {
  CUcontext context;
  CUgraph capture;
};
static auto &streams = lasting<Table<CUstream, Stream, 0x10000>>();
static auto &events = lasting<Table<CUevent, CUcontext, 0x20000>>();
static thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
static int captures;

// Gives the graph that work on `stream` goes into, or null if it runs.
static CUresult use(CUstream stream, CUgraph *capture = nullptr) {
  if (!stream) stream = call->default_stream;
  NOTE("stream=%#zx", (size_t)stream);
  call->stream = stream;
  CHECK(!has_faulted, ILLEGAL_ADDRESS);
  if (stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) {
    NEEDS_CONTEXT;
    return CUDA_SUCCESS;
  }
  FIND(found, streams, stream);
  if (found->capture && (!capture || !call->is_programs))
    return offence("a capturing stream", CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  if (capture) *capture = found->capture;
  return CUDA_SUCCESS;
}

// For the calls that invalidate every capture in the process, unless this thread's mode is relaxed.
#define ENDS_CAPTURES \
  if (captures && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED) \
  return offence("a capture is under way", CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)

ON(cuThreadExchangeStreamCaptureMode) {
  std::swap(*p.mode, capture_mode);
  return CUDA_SUCCESS;
}

ON(cuStreamCreate) {
  NEEDS_CONTEXT;
  *p.phStream = streams.add({current()});
  NOTE("flags=%u", p.Flags);
  return CUDA_SUCCESS;
}

ON(cuStreamDestroy_v2) {
  TRY(use(p.hStream));
  streams.erase(p.hStream);
  return CUDA_SUCCESS;
}

ON(cuStreamGetCtx) {
  *p.pctx = streams.count(p.hStream) ? streams[p.hStream].context : current();
  return CUDA_SUCCESS;
}

ON(cuStreamIsCapturing) {
  bool is_capturing = streams.count(p.hStream) && streams[p.hStream].capture;
  *p.captureStatus = is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

// It has no node to name.
ON(cuStreamGetCaptureInfo_v3) {
  *p.numDependencies_out = 0;
  return CUDA_SUCCESS;
}

ON(cuStreamQuery) {
  ENDS_CAPTURES;
  return use(p.hStream);
}

ON(cuStreamSynchronize) {
  ENDS_CAPTURES;
  return use(p.hStream);
}

ON(cuEventCreate) {
  NEEDS_CONTEXT;
  *p.phEvent = events.add(current());
  NOTE("flags=%u", p.Flags);
  return CUDA_SUCCESS;
}

ON(cuEventRecord) {
  FIND(event, events, p.hEvent);
  return use(p.hStream);
}

ON(cuCtxRecordEvent) {
  FIND(event, events, p.hEvent);
  return captures ? offence("a capture is under way", CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) : CUDA_SUCCESS;
}

ON(cuEventQuery) {
  CHECK(!has_faulted, ILLEGAL_ADDRESS);
  ENDS_CAPTURES;
  FIND(event, events, p.hEvent);
  return CUDA_SUCCESS;
}

ON(cuStreamWaitEvent) {
  FIND(event, events, p.hEvent);
  return use(p.hStream);
}
