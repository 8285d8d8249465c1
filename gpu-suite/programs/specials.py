"""Planted NaNs and infinities in a Triton kernel and in PyTorch models, for nan_check.

Prints "planted KIND|KERNEL|PLACE", where the last two are patterns, after a masked softmax that has none.
"""

import torch
import triton
import triton.language as tl


@triton.jit  # type: ignore[misc]
def normalize(values: tl.tensor, size: tl.constexpr) -> None:
    places = values + tl.arange(0, size)
    shifted = tl.load(places) - 1.0
    tl.store(places, tl.sqrt(shifted))


def main() -> None:
    torch.manual_seed(0)
    scores = torch.randn(64, 64).cuda()
    mask = torch.ones(64, 64, dtype=torch.bool).triu(1).cuda()
    print(scores.masked_fill(mask, -torch.inf).softmax(-1).sum().item())
    heads = torch.randn(2, 4, 256, 64).half().cuda()
    print(
        torch.nn.functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True).isfinite().all()
    )

    values = torch.arange(128.0).cuda()
    normalize[(1,)](values, 128)
    print(f"planted NaN|normalize|specials.py:{normalize.fn.__code__.co_firstlineno + 4}$")

    # A row that ReLU has emptied is divided by its norm, and the last layer passes the NaN on.
    first, last = (torch.nn.Linear(64, 64, bias=False).cuda() for _ in range(2))
    rows = torch.randn(8, 64).index_fill(0, torch.tensor(3), 0).cuda()
    hidden = first(rows).relu()
    print(last(hidden / hidden.norm(dim=1, keepdim=True)).isnan().sum().item())
    print("planted NaN|Div|")

    large = torch.full((512, 512), 1e30).bfloat16().cuda()
    print((large @ large).isinf().sum().item())
    print("planted infinity|nvjet|")


if __name__ == "__main__":
    main()
