"""Planted NaNs and infinities in Triton kernels and in PyTorch models, for nan_check.

    python3 specials.py SCENARIO

For each bug it prints "planted KIND|KERNEL|PLACE", where the last two are patterns.
"""

import inspect
import sys
from collections.abc import Callable

import torch
import triton
import triton.language as tl
from torch import nn


@triton.jit  # type: ignore[misc]
def normalize(values: tl.tensor, size: tl.constexpr) -> None:
    places = values + tl.arange(0, size)
    shifted = tl.load(places) - 1.0
    tl.store(places, tl.sqrt(shifted))


@triton.jit  # type: ignore[misc]
def attend(heads: tl.tensor, out: tl.tensor, lag: tl.constexpr, shifts: tl.constexpr) -> None:
    """Each row sees those at least `lag` before it."""
    rows = tl.arange(0, 64)
    places = rows[:, None] * 64 + rows[None, :]
    tile = tl.load(heads + places)
    scores = tl.where(rows[:, None] >= rows[None, :] + lag, tl.dot(tile, tl.trans(tile)), -float("inf"))
    if shifts:
        scores = scores - tl.max(scores, 1)[:, None]
    weights = tl.exp(scores)
    tl.store(out + places, tl.dot(weights.to(tl.bfloat16), tile) / tl.sum(weights, 1)[:, None])


def plant_in(kernel: triton.JITFunction, kind: str, words: str) -> None:
    """The bug is on the line of `kernel` that has these words."""
    lines, first = inspect.getsourcelines(kernel.fn)
    line = first + next(index for index, line in enumerate(lines) if words in line)
    print(f"planted {kind}|{kernel.fn.__name__}|specials.py:{line}$")


def attention(scale: float, lag: int, shifts: bool) -> None:
    heads, out = (scale * torch.randn(64, 64)).bfloat16().cuda(), torch.empty(64, 64).cuda()
    attend[(1,)](heads, out, lag, shifts)
    print(out.cpu().isfinite().sum().item())


def separate() -> None:
    """Bugs that have nothing to do with each other, after masks that are none."""
    scores = torch.randn(64, 64).cuda()
    mask = torch.ones(64, 64, dtype=torch.bool).triu(1).cuda()
    print(scores.masked_fill(mask, -torch.inf).softmax(-1).sum().item())
    lowest = (mask * torch.finfo(torch.half).min).half()
    print((scores.half() - 100 + lowest).softmax(-1).sum().item())
    attention(10, lag=0, shifts=True)

    values = torch.arange(128.0).cuda()
    normalize[(1,)](values, 128)
    plant_in(normalize, "NaN", "sqrt")

    # A row that ReLU has emptied is divided by its norm, and the last layer passes the NaN on.
    first, last = (nn.Linear(64, 64, bias=False).cuda() for _ in range(2))
    rows = torch.randn(8, 64).index_fill(0, torch.tensor(3), 0).cuda()
    hidden = first(rows).relu()
    print(last(hidden / hidden.norm(dim=1, keepdim=True)).isnan().sum().item())
    print("planted NaN|Div|")

    print(scores.masked_fill(mask | mask.T | (scores > -9), -torch.inf).softmax(-1).isnan().sum().item())
    print("planted NaN|softmax|")

    large = torch.full((512, 512), 1e30).bfloat16().cuda()
    print((large @ large).isinf().sum().item())
    print("planted infinity|nvjet|")

    sums, places = torch.zeros(2).half().cuda(), torch.zeros(32).long().cuda()
    print(sums.index_add(0, places, torch.full((32,), 4096.0).half().cuda()).cpu())
    print("planted infinity|index|")

    print(torch.full((4096,), 2000.0).cuda().to(torch.float8_e4m3fn).cpu()[0])
    print("planted NaN|float8|")


def fnuz() -> None:
    for kind, large in ((torch.float8_e4m3fnuz, 250.0), (torch.float8_e5m2fnuz, -62000.0)):
        print(torch.full((4096,), large / 2).cuda().to(kind).cpu()[0])
        print(torch.full((4096,), large).cuda().to(kind).cpu()[0])
        print("planted NaN|float8|")


def masked_row() -> None:
    attention(1, lag=1, shifts=True)
    plant_in(attend, "NaN", "tl.max")


def unshifted() -> None:
    attention(2, lag=0, shifts=False)
    plant_in(attend, "infinity", "tl.exp")


def train(penalty: Callable[[torch.Tensor], torch.Tensor]) -> None:
    """Adds `penalty` to the loss of one step, after which the weights are NaNs."""
    layer = nn.TransformerEncoderLayer(128, 2, 256, activation="gelu", batch_first=True)
    model = nn.Sequential(nn.Embedding(500, 128), layer, nn.Linear(128, 500)).bfloat16().cuda()
    optimizer, tokens = torch.optim.AdamW(model.parameters()), torch.randint(500, (4, 100)).cuda()
    for step in range(4):
        logits = model(tokens).float()
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens.flatten())
        (loss + penalty(logits) if step == 1 else loss).backward()
        optimizer.step()
        optimizer.zero_grad()
        print(loss.isnan().item())


def entropy() -> None:
    """At a low temperature a probability is 0."""

    def penalty(logits: torch.Tensor) -> torch.Tensor:
        probabilities = (logits * 200).softmax(-1)
        return (probabilities * probabilities.log()).sum(-1).mean()

    train(penalty)
    print("planted infinity|log_kernel|")


def gradient() -> None:
    """A root of 0 is finite, and its gradient is not."""
    train(lambda logits: (logits - logits.detach()).pow(2).sum(-1).sqrt().mean())
    print("planted infinity|Div|")


SCENARIOS = {
    scenario.__name__: scenario for scenario in (separate, fnuz, masked_row, unshifted, entropy, gradient)
}

if __name__ == "__main__":
    torch.manual_seed(0)
    SCENARIOS[sys.argv[1]]()
