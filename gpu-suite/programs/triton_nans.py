"""Triton kernels that make a NaN or an infinity, for nan_check. findings.py describes the marks.

With the argument `correct`, the same kernels get numbers that do no harm.
"""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def empty_row(out, p):
    i = tl.arange(0, 256)
    x = tl.load(p + i)
    total = tl.sum(x)
    # Triton divides by multiplying with the reciprocal, so that is the first cause.
    tl.store(out + i, x / total)  # infinity: 1 / 0.0 gives inf


@triton.jit
def negative_variance(out, p):
    i = tl.arange(0, 256)
    x = tl.load(p + i)
    tl.store(out + i, tl.sqrt(x - x * x))  # NaN


@triton.jit
def norm_without_epsilon(out, p):
    i = tl.arange(0, 256)
    x = tl.load(p + i)
    square = tl.sum(x * x)
    scale = tl.rsqrt(square)  # infinity
    tl.store(out + i, x * scale)


@triton.jit
def log_of_zero(out, p):
    i = tl.arange(0, 256)
    tl.store(out + i, tl.log(tl.load(p + i)))  # infinity


@triton.jit
def log_of_negative(out, p):
    i = tl.arange(0, 256)
    tl.store(out + i, tl.log(tl.load(p + i)))  # NaN


@triton.jit
def unshifted_softmax(out, p):
    i = tl.arange(0, 256)
    weights = tl.exp(tl.load(p + i))  # infinity
    tl.store(out + i, weights / tl.sum(weights))


@triton.jit
def all_masked(out, p):
    i = tl.arange(0, 256)
    x = tl.load(p + i)
    scores = tl.where(x > 0, x, -float("inf"))
    most = tl.max(scores)
    tl.store(out + i, scores - most)  # NaN


@triton.jit
def large_square(out, p):
    i = tl.arange(0, 256)
    x = tl.load(p + i)
    tl.store(out + i, x * x)  # infinity


@triton.jit
def to_half(out, p):
    i = tl.arange(0, 256)
    tl.store(out + i, tl.load(p + i).to(tl.float16))  # infinity


@triton.jit
def product_in_half(out, p):
    i = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tile = tl.load(p + i).to(tl.float16)
    product = tl.dot(tile, tile, out_dtype=tl.float16)  # infinity
    tl.store(out + i, product)


def main() -> None:
    harmful = (
        (empty_row, 0.0),
        (negative_variance, 2.0),
        (norm_without_epsilon, 0.0),
        (log_of_zero, 0.0),
        (log_of_negative, -1.0),
        (unshifted_softmax, 100.0),
        (all_masked, 0.0),
        (large_square, 1e30),
        (to_half, 7e4),
        (product_in_half, 100.0),
    )
    # Each has memory of its own, so that no bug can be taken for the result of another.
    outs = []
    for kernel, value in harmful:
        values = torch.full((256,), 0.5 if sys.argv[1] == "correct" else value, device="cuda")
        outs.append(torch.zeros(256, dtype=torch.half if "half" in kernel.fn.__name__ else None).cuda())
        kernel[(1,)](outs[-1], values)
    print("finite", [int(out.cpu().isfinite().sum()) for out in outs])


main()
