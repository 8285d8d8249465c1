"""Faults within PyTorch's and CuPy's caches, for memcheck. findings.py describes the marks.

With the argument `correct`, the same kernels stay within their tensors.
"""

import sys

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

BUG = int(sys.argv[1] != "correct")


@triton.jit
def into_padding(p, n):
    i = tl.arange(0, 128)
    tl.store(p + i, 1.0, mask=i < n)  # out-of-bounds write: 0 bytes after the end of the tensor of 400 bytes


@triton.jit
def into_next(p, n):
    i = tl.arange(0, 256)
    tl.store(p + i, 2.0, mask=i < n)  # out-of-bounds write: by zeros (


@triton.jit
def before_start(out, p, back):
    i = tl.arange(0, 128)
    tl.store(out + i, tl.load(p + i - back))  # out-of-bounds read: 4 bytes before the tensor


@triton.jit
def wrong_stride(out, p, stride):
    tl.store(out, tl.load(p + tl.program_id(0) * stride))  # out-of-bounds read: the tensor of 1,024 bytes


@triton.jit
def bad_index(out, p, index):
    tl.store(out, tl.load(p + tl.load(index)))  # out-of-bounds read: launched from main (


@triton.jit
def from_view(p, n):
    i = tl.arange(0, 128)
    tl.atomic_add(p + i, 1.0, mask=i < n)  # out-of-bounds atomic: the tensor of 512 bytes


@triton.jit
def stale(address):
    tl.store(address.to(tl.pointer_type(tl.float32)), 3.0)  # write after free: it was freed before launch


@triton.jit
def in_graph(p, n):
    i = tl.arange(0, 256)
    tl.store(p + i, 4.0, mask=i < n)  # out-of-bounds write: the tensor of 512 bytes


@triton.jit
def freed_in_graph(address):
    tl.store(address.to(tl.pointer_type(tl.float32)), 5.0)  # write after free


@triton.jit
def replaced_input(out, p):
    tl.store(out, tl.load(p))  # read after free: the tensor of 6,000 bytes


@triton.jit
def tile(out, rows):
    tl.store(out, tl.sum(rows.load([tl.program_id(0) * 8, 0])))  # out-of-bounds read: the tensor of 2,048


def zeros(count: int) -> torch.Tensor:
    return torch.zeros(count, device="cuda")


def main() -> None:
    first, second, odd, out, matrix = zeros(128), zeros(128), zeros(100), zeros(128), zeros(256)
    tiles, _after_tiles = zeros(512), zeros(512)
    into_padding[(1,)](odd, 100 + BUG)
    into_next[(1,)](first, 128 + 128 * BUG)
    before_start[(1,)](out, second, BUG)
    wrong_stride[(16,)](out, matrix, 16 + 16 * BUG)
    bad_index[(1,)](out, first, torch.tensor([200 * BUG], device="cuda"))
    from_view[(1,)](first[64:], 64 + 8 * BUG)
    tile[(2 + BUG,)](out, TensorDescriptor(tiles, [16 + 8 * BUG, 32], [32, 1], [8, 32]))
    gone = zeros(300)
    address = gone.data_ptr()
    gone = None if BUG else gone
    stale[(1,)](address)

    graph, static = torch.cuda.CUDAGraph(), zeros(1500)
    in_graph[(1,)](first, 128)
    freed_in_graph[(1,)](first.data_ptr())
    replaced_input[(1,)](out, static)
    with torch.cuda.graph(graph):
        own, temporary = zeros(128), zeros(128)
        in_graph[(1,)](own, 128 + 16 * BUG)
        address = temporary.data_ptr()
        temporary = None if BUG else temporary
        freed_in_graph[(1,)](address)
        replaced_input[(1,)](out, static)
    static = None if BUG else static
    graph.replay()
    print("sum", (out.sum() + own.sum()).item())


main()
