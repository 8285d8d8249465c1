"""Many kinds of library and generated kernels. Prints a checksum for each, which no tool may change."""

import hashlib
from collections.abc import Callable

import torch
from torch.nn import functional

Case = Callable[[], torch.Tensor]


def random(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(*shape).to(dtype).cuda()


def attention(backend: str) -> Case:
    def case() -> torch.Tensor:
        query, key, value = (random(2, 8, 256, 64, dtype=torch.bfloat16) for _ in range(3))
        with torch.nn.attention.sdpa_kernel(getattr(torch.nn.attention.SDPBackend, backend)):
            return functional.scaled_dot_product_attention(query, key, value, is_causal=True)

    return case


def product(dtype: torch.dtype, size: int) -> Case:
    return lambda: random(size, size, dtype=dtype) @ random(size, size, dtype=dtype)


def convolution(dtype: torch.dtype) -> Case:
    return lambda: functional.conv2d(random(8, 64, 56, 56, dtype=dtype), random(128, 64, 3, 3, dtype=dtype))


def training_step() -> torch.Tensor:
    layers = torch.nn.Linear(256, 512), torch.nn.LayerNorm(512), torch.nn.ReLU(), torch.nn.Linear(512, 10)
    model = torch.nn.Sequential(*layers).cuda()
    functional.cross_entropy(model(random(64, 256)), torch.arange(64).cuda() % 10).backward()
    torch.optim.AdamW(model.parameters(), fused=True).step()
    return layers[0].weight.detach()


CASES: dict[str, Case] = {
    "sort": lambda: random(300000).sort()[0],
    "topk": lambda: random(64, 5000).topk(9)[0],
    "cumsum": lambda: (random(100000) * 9).int().cumsum(0),
    "unique": lambda: (random(50000) * 50).int().unique(),
    "mask": lambda: random(999, 64)[random(999) > 0],
    "cat": lambda: torch.cat([random(33, 7) for _ in range(100)]),
    "rand": lambda: torch.rand(99999, device="cuda"),
    "fft": lambda: torch.view_as_real(torch.fft.rfft2(random(512, 360))),
    "special": lambda: random(9999, dtype=torch.double).lgamma().sin().erfinv().nan_to_num(),
    "nvrtc": lambda: random(999).i0(),
    "solve": lambda: torch.linalg.solve(random(200, 200), random(200, 4)),
    "training": training_step,
    **{name: attention(name) for name in ("FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION")},
    **{
        f"product {dtype} {size}": product(dtype, size)
        for dtype in (torch.half, torch.float, torch.double)
        for size in (100, 1024)
    },
    **{f"convolution {dtype}": convolution(dtype) for dtype in (torch.half, torch.float)},
}

if __name__ == "__main__":
    torch.manual_seed(0)
    for name, case in CASES.items():
        print(name, hashlib.sha256(case().cpu().double().numpy().tobytes()).hexdigest()[:8], flush=True)
