"""PyTorch's operators over types and layouts. Prints a checksum for each, which no tool may change.

python3 sweep.py PART PARTS [DEVICE]
"""

import hashlib
import os
import sys
from collections.abc import Callable, Iterator

import torch
from torch.nn import functional as nn

Operator = Callable[[torch.Tensor, torch.Tensor], object]

TYPES = (torch.float, torch.half, torch.bfloat16, torch.double, torch.int, torch.long, torch.uint8)
ROWS, COLUMNS = 48, 96
UNARY = """abs acos asin asinh atan bitwise_not ceil cos cosh erf exp expm1 floor frac isnan log log10
log1p log2 logical_not nan_to_num neg reciprocal relu round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc"""
ACTIVATIONS = "elu gelu hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish silu softplus softshrink"
BINARY = """add atan2 bitwise_and bitwise_xor copysign div eq floor_divide fmax fmod heaviside hypot le
logaddexp logical_or maximum minimum mul nextafter pow remainder xlogy"""
ALONG = """all amax amin any argmax argmin count_nonzero cummax cumprod cumsum log_softmax logcumsumexp
logsumexp max mean nansum prod softmax sort std sum"""


def images(rows: torch.Tensor) -> torch.Tensor:
    return rows.reshape(2, 4, 24, 24)


def picks(rows: torch.Tensor) -> torch.Tensor:
    """A permutation of the columns, for each row."""
    return (torch.arange(COLUMNS, device=rows.device) * 5 % COLUMNS).expand(ROWS, COLUMNS)


OTHERS: dict[str, Operator] = {
    "cat": lambda a, b: torch.cat([a, b, a], 1),
    "flip": lambda a, _: a.flip(0, 1),
    "roll": lambda a, _: a.roll(7, 1),
    "tril": lambda a, _: a.tril(3),
    "where": lambda a, b: torch.where(a > b, a, b),
    "clamp": lambda a, b: (a.clamp(1, 2), a.clamp(b, b + 1)),
    "lerp": lambda a, b: a.lerp(b, 0.3),
    "addcmul": lambda a, b: a.addcmul(a, b),
    "gather": lambda a, _: a.gather(1, picks(a)),
    "scatter": lambda a, b: a.scatter(1, picks(a), b),
    "index": lambda a, _: (a[:, picks(a)[0]], a.index_select(1, picks(a)[0])),
    "mask": lambda a, b: (a[a > b], a.masked_fill(a > b, 1), (a > b).nonzero()),
    "topk": lambda a, _: a.topk(5).values,
    "median": lambda a, _: a.median(),
    "unique": lambda a, _: a.unique(return_counts=True),
    "searchsorted": lambda a, b: torch.searchsorted(a.contiguous().sort().values, b.contiguous()),
    "norm": lambda a, _: [torch.linalg.vector_norm(a, order, 1) for order in (1, 2, 3)],
    "matmul": lambda a, b: (a @ b.T, a.T @ b, a @ b[0], images(a) @ images(b)),
    "layer_norm": lambda a, b: (nn.layer_norm(a, [COLUMNS], b[0]), nn.rms_norm(a, [COLUMNS])),
    "group_norm": lambda a, _: nn.group_norm(images(a), 2),
    "batch_norm": lambda a, _: nn.batch_norm(images(a), None, None, training=True),
    "pool": lambda a, _: [it(images(a), 3) for it in (nn.max_pool2d, nn.avg_pool2d, nn.adaptive_avg_pool2d)],
    "pad": lambda a, _: [nn.pad(images(a), [2] * 4, mode) for mode in ("reflect", "replicate")],
    "resize": lambda a, _: [
        nn.interpolate(images(a), 31, mode=it) for it in ("nearest", "bilinear", "bicubic")
    ],
    "unfold": lambda a, _: nn.unfold(images(a), 3),
    "loss": lambda a, b: [it(a, b) for it in (nn.mse_loss, nn.smooth_l1_loss, nn.huber_loss)],
    "random": lambda a, _: (torch.rand_like(a), torch.randn_like(a), nn.dropout(a)),
    "foreach": lambda a, b: torch._foreach_add([a, b], [b, a]),
}


def operators() -> Iterator[tuple[str, Operator]]:
    def of(function: Callable[..., object], operands: int, *more: int) -> Operator:
        return lambda a, b: function(*(a, b)[:operands], *more)

    yield from ((name, of(getattr(torch, name), 1)) for name in UNARY.split())
    yield from ((name, of(getattr(nn, name), 1)) for name in ACTIVATIONS.split())
    yield from ((name, of(getattr(torch, name), 2)) for name in BINARY.split())
    for axis in (0, 1):
        yield from ((f"{name}/{axis}", of(getattr(torch, name), 1, axis)) for name in ALONG.split())
    yield from OTHERS.items()


def operands(device: str) -> Iterator[tuple[str, torch.Tensor, torch.Tensor]]:
    """They are positive, so that nothing divides by zero."""
    for dtype in TYPES:
        a, b = ((torch.rand(ROWS, 2 * COLUMNS) * 3 + 0.01).to(dtype) for _ in range(2))
        a, b = a.to(device), (b + 1).to(device)
        yield f"{dtype} strided", a[:, ::2], b[:, 1::2]
        yield f"{dtype} dense", a[:, ::2].contiguous(), b[:, 1::2].contiguous()


def bytes_of(result: object) -> bytes:
    if isinstance(result, tuple | list):
        return b"".join(map(bytes_of, result))
    assert isinstance(result, torch.Tensor)
    return bytes(result.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)


def main() -> None:
    part, parts, device = int(sys.argv[1]), int(sys.argv[2]), [*sys.argv[3:], "cuda"][0]
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.set_num_threads(1)
    torch.manual_seed(0)
    inputs, every = list(operands(device)), list(operators())
    # Neighbours share their modules, which take longer to load than to run.
    for name, operator in every[len(every) * part // parts : len(every) * (part + 1) // parts]:
        for kind, a, b in inputs:
            try:
                result = operator(a, b)
            except RuntimeError as error:
                if "CUDA error" in str(error):
                    raise
                print("unsupported", name, kind)
            else:
                print("result", name, kind, hashlib.sha256(bytes_of(result)).hexdigest()[:8])


if __name__ == "__main__":
    main()
