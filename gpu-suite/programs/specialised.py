"""One launch of a Triton product with producer and consumer warps. Prints nvdisasm's opcodes for it."""

import re
import subprocess
import tempfile

import torch
import triton
import triton.language as tl

SIZE, TILE = 512, 128


@triton.jit  # type: ignore[misc]
def product(a: tl.tensor, b: tl.tensor, out: tl.tensor, size: tl.constexpr, tile: tl.constexpr) -> None:
    left = tl.make_tensor_descriptor(a, [size, size], [size, 1], [tile, 64])
    right = tl.make_tensor_descriptor(b, [size, size], [size, 1], [tile, 64])
    result = tl.make_tensor_descriptor(out, [size, size], [size, 1], [tile, tile])
    row, column = tl.program_id(0) * tile, tl.program_id(1) * tile
    sums = tl.zeros((tile, tile), tl.float32)
    for start in tl.range(0, size, 64, warp_specialize=True):
        sums = tl.dot(left.load([row, start]), right.load([column, start]).T, sums)
    result.store([row, column], sums.to(tl.float16))


def opcodes(cubin: bytes) -> list[str]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        text = subprocess.check_output([triton.knobs.nvidia.nvdisasm.path, "-c", file.name], text=True)
    return re.findall(r"^\s+/\*[0-9a-f]+\*/\s+(?:@\S+ )?([\w.]+)", text, re.MULTILINE)


def main() -> None:
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
    # Sums of such small whole numbers are exact.
    a, b = (torch.randint(-1, 2, (SIZE, SIZE)).float() for _ in range(2))
    out = torch.empty(SIZE, SIZE, dtype=torch.half, device="cuda")
    grid = (SIZE // TILE, SIZE // TILE)
    kernel = product[grid](a.half().cuda(), b.half().cuda(), out, SIZE, TILE, num_warps=4, num_stages=2)
    print("product", "right" if out.cpu().float().equal(a @ b.T) else "wrong")
    for opcode in opcodes(kernel.asm["cubin"]):
        print("instruction", opcode)


if __name__ == "__main__":
    main()
