"""Races in shared memory in Triton's Gluon, for racecheck. findings.py describes the marks.

The compiler orders plain accesses by itself, but not copies, partitions of warps or inline assembly. With the
argument `correct`, the same kernels wait as they should.
"""

import sys

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.ampere import async_copy
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

OK = gl.constexpr(sys.argv[1] == "correct")
N = gl.constexpr(128)
BYTES = gl.constexpr(4 * 128)
# A thread reads other elements in the second layout than it writes in the first.
SINGLE = gl.constexpr(gl.BlockedLayout([1], [32], [4], [0]))
PAIRS = gl.constexpr(gl.BlockedLayout([2], [32], [4], [0]))
TILE = gl.constexpr(gl.NVMMASharedLayout(0, 32, rank=1))
SWAP = gl.constexpr(
    "{ .shared .b32 s[128]; .reg .b32 a, b; mov.u32 a, s; add.u32 b, a, $1; st.shared.b32 [b], $1;"
    + (" bar.sync 0;" if OK else "")
    + " xor.b32 b, $1, 256; add.u32 b, a, b; ld.shared.b32 $0, [b]; }"
)


@gluon.jit
def tile():
    return gl.allocate_shared_memory(gl.int32, [N], TILE)


@gluon.jit
def barrier():
    new = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(new, 1)
    return new


@gluon.jit
def put(out, values):
    gl.store(out + gl.arange(0, N, PAIRS), values)


@gluon.jit
def copy(p):
    s = tile()
    async_copy.async_copy_global_to_shared(s, p + gl.arange(0, N, SINGLE))
    return s


@gluon.jit
def start_tile(rows, s, full):
    mbarrier.expect(full, BYTES)
    tma.async_copy_global_to_shared(rows, [0], full, s)


@gluon.jit
def copy_not_awaited(out, p):
    s = copy(p)
    async_copy.commit_group()
    if OK:
        async_copy.wait_group(0)
    put(out, s.load(PAIRS) + 1)  # read-write race: asynchronous copy
    async_copy.wait_group(0)


@gluon.jit
def wrong_stage(out, p):
    first = copy(p)
    async_copy.commit_group()
    second = copy(p + N)
    async_copy.commit_group()
    async_copy.wait_group(0 if OK else 1)
    values = first.load(PAIRS)
    put(out, values + second.load(PAIRS))  # read-write race: asynchronous copy
    async_copy.wait_group(0)


@gluon.jit
def copy_not_committed(out, p):
    s = copy(p)
    if OK:
        async_copy.commit_group()
    async_copy.wait_group(0)
    put(out, s.load(PAIRS) + 1)  # read-write race: asynchronous copy
    async_copy.commit_group()
    async_copy.wait_group(0)


@gluon.jit
def tile_not_awaited(out, rows):
    s, full = tile(), barrier()
    start_tile(rows, s, full)
    if OK:
        mbarrier.wait(full, 0)
    put(out, s.load(PAIRS) + 1)  # read-write race: bulk copy
    mbarrier.wait(full, 0)


@gluon.jit
def wrong_barrier(out, rows):
    first, second, first_full, second_full = tile(), tile(), barrier(), barrier()
    start_tile(rows, first, first_full)
    start_tile(rows, second, second_full)
    mbarrier.wait(first_full, 0)
    values = first.load(PAIRS)
    mbarrier.wait(second_full if OK else first_full, 0)
    put(out, values + second.load(PAIRS))  # read-write race: bulk copy
    mbarrier.wait(second_full, 0)


@gluon.jit
def store_over_tile(out, rows):
    s, full = tile(), barrier()
    start_tile(rows, s, full)
    if OK:
        mbarrier.wait(full, 0)
    s.store(gl.arange(0, N, SINGLE) + 1000)  # write-write race: bulk copy
    mbarrier.wait(full, 0)
    put(out, s.load(PAIRS))


@gluon.jit
def producer(s, full, empty, rounds: gl.constexpr, waits: gl.constexpr):
    for number in gl.static_range(rounds):
        if waits and number > 0:
            mbarrier.wait(empty, 0)
        s.store(gl.arange(0, N, SINGLE) + 1000 * number)
        if number == 0:
            mbarrier.arrive(full)


@gluon.jit
def hasty_consumer(out, s, full):
    if OK:
        mbarrier.wait(full, 0)
    put(out, s.load(PAIRS) + 1)  # read-write race: races with the write


@gluon.jit
def consumer_does_not_wait(out):
    s, full = tile(), barrier()
    gl.warp_specialize([(hasty_consumer, (out, s, full)), (producer, (s, full, full, 1, True))], [4], [40])


@gluon.jit
def consumer(out, s, full, empty):
    mbarrier.wait(full, 0)
    put(out, s.load(PAIRS) + 1)  # read-write race: races with the write
    mbarrier.arrive(empty)


@gluon.jit
def producer_does_not_wait(out):
    s, full, empty = tile(), barrier(), barrier()
    gl.warp_specialize([(consumer, (out, s, full, empty)), (producer, (s, full, empty, 2, OK))], [4], [40])


@gluon.jit
def second_writer(s, full):
    if OK:
        mbarrier.wait(full, 0)
    s.store(gl.arange(0, N, SINGLE) + 7)  # write-write race


@gluon.jit
def two_writers(out):
    s, full = tile(), barrier()
    gl.warp_specialize([(second_writer, (s, full)), (producer, (s, full, full, 1, True))], [4], [40])
    put(out, s.load(PAIRS))


@gluon.jit
def assembly(out):
    i = gl.arange(0, N, SINGLE)
    swapped = gl.inline_asm_elementwise(SWAP, "=r,r", [4 * i], gl.int32, False, 1)  # read-write race
    gl.store(out + i, swapped)


def main() -> None:
    torch.set_default_device("cuda")
    out, p = torch.zeros(10, 128, dtype=torch.int32), torch.arange(256, dtype=torch.int32)
    rows, outs = TensorDescriptor.from_tensor(p, [128], TILE.value), iter(out)
    for kernel in copy_not_awaited, wrong_stage, copy_not_committed:
        kernel[(1,)](next(outs), p)
    for kernel in tile_not_awaited, wrong_barrier, store_over_tile:
        kernel[(1,)](next(outs), rows)
    for kernel in consumer_does_not_wait, producer_does_not_wait, two_writers, assembly:
        kernel[(1,)](next(outs))
    print("out", out.sum(1).tolist())


main()
