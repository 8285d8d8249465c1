"""Reads of tensors that nothing has written, for initcheck. findings.py describes the marks.

With the argument `correct`, the same kernels read what has been written.
"""

import sys

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

IS_CORRECT = sys.argv[1] == "correct"


@triton.jit
def fill(p, n, step):
    i = tl.arange(0, 256)
    tl.store(p + i * step, 1.0, mask=i < n)


@triton.jit
def fill_tile(rows):
    rows.store([tl.program_id(0) * 8, 0], tl.full([8, 32], 1.0, tl.float32))


@triton.jit
def reused_block(out, p):
    tl.store(out, tl.sum(tl.load(p + tl.arange(0, 256))))  # uninitialized read: it was allocated before


@triton.jit
def accumulator(p):
    i = tl.arange(0, 256)
    tl.store(p + i, tl.load(p + i) + 1)  # uninitialized read: by fresh (


@triton.jit
def split_sum(p):
    tl.atomic_add(p + tl.arange(0, 256), 1.0)  # uninitialized read


@triton.jit
def after_short_kernel(out, p):
    tl.store(out, tl.sum(tl.load(p + tl.arange(0, 256))))  # uninitialized read: 1,020 bytes into


@triton.jit
def after_strided_kernel(out, p):
    tl.store(out, tl.max(tl.load(p + tl.arange(0, 256))))  # uninitialized read


@triton.jit
def after_slice(out, p):
    tl.store(out, tl.min(tl.load(p + tl.arange(0, 256))))  # uninitialized read: the tensor of 1,024 bytes


@triton.jit
def after_copy(out, p):
    tl.store(out, tl.load(p + 255) * 2)  # uninitialized read


@triton.jit
def after_tile(out, p):
    tl.store(out, tl.load(p + 511) * 3)  # uninitialized read


@triton.jit
def gather(out, p, index):
    tl.store(out, tl.load(p + tl.load(index)))  # uninitialized read: 800 bytes into


@triton.jit
def tile(out, rows):
    tl.store(out, tl.sum(rows.load([0, 0])))  # uninitialized read


def fresh(count: int = 256) -> torch.Tensor:
    """It has the memory of a tensor that was written."""
    torch.ones(count, device="cuda")
    return torch.empty(count, device="cuda")


def written(count: int, step: int = 1) -> torch.Tensor:
    tensor = fresh()
    fill[(1,)](tensor, *((256, 1) if IS_CORRECT else (count, step)))
    return tensor


def tiles_of(tensor: torch.Tensor) -> TensorDescriptor:
    return TensorDescriptor.from_tensor(tensor.view(-1, 32), [8, 32])


def main() -> None:
    out, most = torch.zeros(1, device="cuda"), 256 if IS_CORRECT else 200
    reused_block[(1,)](out, written(0))
    accumulator[(1,)](written(0))
    split_sum[(4,)](written(0))
    after_short_kernel[(1,)](out, written(255))
    after_strided_kernel[(1,)](out, written(128, 2))
    sliced, copied, tiled = fresh(), fresh(), fresh(512)
    sliced[:most] = 1
    after_slice[(1,)](out, sliced)
    copied[:most].copy_(torch.ones(most))
    after_copy[(1,)](out, copied)
    fill_tile[(1 + IS_CORRECT,)](tiles_of(tiled))
    after_tile[(1,)](out, tiled)
    gather[(1,)](out, written(200), torch.tensor([200], device="cuda"))
    tile[(1,)](out, tiles_of(written(0)))
    print("out", out.item())


main()
