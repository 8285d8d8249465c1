"""The step of software.py that is written in Triton."""

import torch
import triton
import triton.language as tl
from software_torch import DEVICE, Step, arrays

SIZE, TILE = 1024, 128


@triton.jit  # type: ignore[misc]
def product(a: tl.tensor, b: tl.tensor, out: tl.tensor, size: tl.constexpr, tile: tl.constexpr) -> None:
    rows = (tl.program_id(0) * tile + tl.arange(0, tile))[:, None]
    columns = (tl.program_id(1) * tile + tl.arange(0, tile))[None, :]
    sums = tl.zeros((tile, tile), tl.float32)
    for start in range(0, size, 32):
        inner = start + tl.arange(0, 32)
        left, right = tl.load(a + rows * size + inner[None, :]), tl.load(b + inner[:, None] * size + columns)
        sums = tl.dot(left, right, sums)
    tl.store(out + rows * size + columns, sums * tl.sigmoid(sums))


def triton_product() -> Step:
    a, b = (torch.randn(SIZE, SIZE).half().to(DEVICE) for _ in range(2))
    out = torch.zeros(SIZE, SIZE, device=DEVICE)

    def step() -> list[object]:
        product[(SIZE // TILE, SIZE // TILE)](a, b, out, SIZE, TILE, num_warps=8, num_stages=3)
        return arrays(out.sum(0))

    return step
