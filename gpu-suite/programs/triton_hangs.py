"""Triton and Gluon kernels that never end unless `ok`, for hang_check. findings.py describes the marks."""

import os
import signal
import sys

import torch
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

TILE = gl.constexpr(gl.NVMMASharedLayout(0, 32, rank=1))
# One compiled kernel serves both values.
triton_kernel, gluon_kernel = triton.jit(do_not_specialize=["ok"]), gluon.jit(do_not_specialize=["ok"])


@triton_kernel
def flag_never_set(cells, ok):
    while tl.load(cells, volatile=True) + ok == 0:  # no progress: in the loop
        pass


@triton_kernel
def lock_never_freed(cells, ok):
    while tl.atomic_cas(cells, 0, 1) == 1:  # no progress
        pass
    tl.atomic_xchg(cells, 1 - ok)


@triton_kernel
def waits_for_too_many_blocks(cells, ok):
    tl.atomic_add(cells, 1)
    while tl.load(cells, volatile=True) < tl.num_programs(0) + 1 - ok:  # no progress: in the loop
        pass


@triton_kernel
def steps_over_its_end(cells, ok):
    index = 0
    while index != 1001 - ok:  # no progress: in the loop
        index += 2 + tl.load(cells, volatile=True)
    tl.store(cells + 1, index)


@triton_kernel
def never_converges(cells, ok):
    x = tl.load(cells).to(tl.float32) + 100
    while x > ok - 0.5:  # no progress: in the loop
        x *= 0.5
    tl.store(cells + 1, x.to(tl.int32))


@triton_kernel
def list_with_a_cycle(cells, ok):
    node = 1 - ok
    while node != 0:  # no progress: in the loop
        node = tl.load(cells + node) + 1
    tl.store(cells + 2, node)


@gluon.jit
def barrier(count: gl.constexpr):
    new = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(new, count)
    return new


@gluon_kernel
def missing_arrival(rows, ok):
    full = barrier(2)
    mbarrier.arrive(full)
    mbarrier.arrive(full, pred=ok == 1)
    mbarrier.wait(full, 0)  # deadlock: at the mbarrier


@gluon_kernel
def wrong_parity(rows, ok):
    full = barrier(1)
    mbarrier.arrive(full)
    mbarrier.wait(full, 0)
    mbarrier.wait(full, 1 - ok)  # deadlock: at the mbarrier


@gluon_kernel
def tile_never_copied(rows, ok):
    s, full = gl.allocate_shared_memory(gl.int32, [128], TILE), barrier(1)
    mbarrier.expect(full, 512)
    tma.async_copy_global_to_shared(rows, [0], full, s, pred=ok == 1)
    mbarrier.wait(full, 0)  # deadlock: at the mbarrier


@gluon.jit
def consumer(full):
    mbarrier.wait(full, 0)  # deadlock: at the mbarrier


@gluon.jit
def producer(full, ok):
    mbarrier.arrive(full, pred=ok == 1)


@gluon_kernel
def producer_ends_early(rows, ok):
    full = barrier(1)
    gl.warp_specialize([(consumer, (full,)), (producer, (full, ok))], [1], [40])


def main() -> None:
    # Python would put the signal off until the GPU is idle.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = "32"
    torch.set_default_device("cuda")
    loops = flag_never_set, lock_never_freed, waits_for_too_many_blocks, steps_over_its_end, never_converges
    waits = missing_arrival, wrong_parity, tile_never_copied, producer_ends_early
    cells = torch.zeros(2, 7, 128, dtype=torch.int32)
    # Each runs once as it should, since loading a kernel waits for those that run.
    for own, ok in zip(cells, (1, int(sys.argv[1] == "correct")), strict=True):
        rows = TensorDescriptor.from_tensor(own[6], [128], TILE.value)
        torch.cuda.synchronize()
        for kernel, first in (
            *zip((*loops, list_with_a_cycle), own, strict=False),
            *((it, rows) for it in waits),
        ):
            with torch.cuda.stream(torch.cuda.Stream()):
                kernel[(2,)](first, ok)
    torch.cuda.synchronize()
    print("cells", cells.sum().item())


main()
