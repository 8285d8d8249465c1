"""Kernels as Triton compiles them. `triton_kernels.py NAME ARCHITECTURE` prints the PTX of one.

# cubin triton_product: -lineinfo
# cubin triton_attention: -lineinfo
# cubin triton_rows: -lineinfo
"""

import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

TILE = tl.constexpr(64)


@triton.jit
def triton_product(a, b, c, n):
    rows, columns = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for first in range(0, n, 32):
        inner = first + tl.arange(0, 32)
        left = tl.load(a + rows[:, None] * n + inner[None, :], mask=inner[None, :] < n, other=0)
        total = tl.dot(left, tl.load(b + inner[:, None] * n + columns[None, :]), total)
    tl.store(c + rows[:, None] * n + columns[None, :], total.to(tl.float16))


@triton.jit
def triton_attention(queries, keys, values, n):
    cells = tl.arange(0, TILE)[:, None] * 16 + tl.arange(0, 16)[None, :]
    query, mixed = tl.load(queries + cells), tl.zeros((TILE, 16), tl.float32)
    largest, weight = tl.full((TILE,), float("-inf"), tl.float32), tl.zeros((TILE,), tl.float32)
    for first in range(0, n, TILE):
        scores = tl.dot(query, tl.trans(tl.load(keys + first * 16 + cells)))
        new = tl.maximum(largest, tl.max(scores, 1))
        shares, decay = tl.exp2(scores - new[:, None]), tl.exp2(largest - new)
        mixed = tl.dot(shares.to(tl.float16), tl.load(values + first * 16 + cells), mixed * decay[:, None])
        largest, weight = new, weight * decay + tl.sum(shares, 1)
    tl.store(queries + cells, (mixed / weight[:, None]).to(tl.float16))


@triton.jit
def triton_rows(rows, sums, totals, n):
    columns = tl.arange(0, 512)
    row = tl.load(rows + tl.program_id(0) * n + columns, mask=columns < n, other=0).to(tl.float32)
    row = tl.where(tl.rand(n, columns) < 0.9, row * tl.rsqrt(tl.sum(row * row) / n), 0)
    tl.store(sums + tl.program_id(0) * n + columns, tl.cumsum(row), mask=columns < n)
    tl.atomic_add(totals + columns, row.to(tl.float16))


kernel = globals()[sys.argv[1]]
signature = dict(zip(kernel.arg_names, ["*fp16", "*fp16", "*fp16", "i32"], strict=True))
# As for aligned tensors, whose loads are wide and asynchronous.
attributes = {(index,): [["tt.divisibility", 16]] for index in range(4)}
source = triton.compiler.ASTSource(kernel, signature, attrs=attributes)
print(triton.compile(source, GPUTarget("cuda", int(sys.argv[2]), 32)).asm["ptx"])
