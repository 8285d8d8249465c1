// PTX for mbarriers and asynchronous copies. Each is a macro, so that it has the line on which it is used.
#pragma once
#include <cstdint>

#define SHARED(pointer) uint32_t(__cvta_generic_to_shared(pointer))
#define MBARRIER_INIT(at, count) asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(SHARED(at)), "r"(count) : "memory")
#define MBARRIER_ARRIVE(at) asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(SHARED(at)) : "memory")
#define MBARRIER_EXPECT(at, bytes) \
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(SHARED(at)), "r"(bytes) : "memory")
#define MBARRIER_WAIT(at, parity)                                                                            \
  asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }" \
               ::"r"(SHARED(at)), "r"(parity) : "memory")
#define BARRIER_SYNC(id, count) asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(count) : "memory")
#define BARRIER_ARRIVE(id, count) asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(count) : "memory")
#define COPY_ASYNC(to, from) asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(SHARED(to)), "l"(from) : "memory")
#define COPY_COMMIT() asm volatile("cp.async.commit_group;" ::: "memory")
#define COPY_WAIT(pending) asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory")
#define COPY_ARRIVE(at) asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(SHARED(at)) : "memory")
#define BULK_LOAD(to, from, bytes, at)                                                            \
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" \
               ::"r"(SHARED(to)), "l"(from), "r"(bytes), "r"(SHARED(at)) : "memory")
#define BULK_STORE(to, from, bytes)                                                                            \
  asm volatile("fence.proxy.async; cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"               \
               "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::"l"(to), "r"(SHARED(from)), "r"(bytes) : "memory")
