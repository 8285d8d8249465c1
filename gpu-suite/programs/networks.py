"""The steps that steps.py times. Each function builds a network on the default device."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

Step = Callable[[], Tensor]
# A layer has the sizes of Llama 3.2 1B's, and an expert those of OLMoE's.
WIDTH, HEADS, KV_HEADS, HEAD_WIDTH, MLP_WIDTH = 2048, 32, 8, 64, 8192
EXPERTS, CHOSEN_EXPERTS, EXPERT_WIDTH = 16, 2, 1024
LAYERS, VOCABULARY, BATCH, LENGTH, IMAGES = 4, 32000, 4, 1024, 32


class RMSNorm(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(WIDTH))

    def forward(self, rows: Tensor) -> Tensor:
        wide = rows.float()
        return self.weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)).type_as(rows)


def rotated(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = heads.chunk(2, -1)
    return heads * cos + torch.cat((-second, first), -1) * sin


class Attention(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value = (
            nn.Linear(WIDTH, heads * HEAD_WIDTH, bias=False) for heads in (HEADS, KV_HEADS, KV_HEADS)
        )
        self.out = nn.Linear(HEADS * HEAD_WIDTH, WIDTH, bias=False)
        self.register_buffer("cache", torch.zeros(2, BATCH, KV_HEADS, 2 * LENGTH, HEAD_WIDTH))

    def forward(self, rows: Tensor, cos: Tensor, sin: Tensor, start: int) -> Tensor:
        query, key, value = (
            project(rows).unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        query, key = rotated(query, cos, sin), rotated(key, cos, sin)
        if not self.training:
            end = start + rows.shape[1]
            self.cache[0, :, :, start:end], self.cache[1, :, :, start:end] = key, value
            key, value = self.cache[:, :, :, :end]
        mixed = functional.scaled_dot_product_attention(
            query, key, value, is_causal=start == 0, enable_gqa=True
        )
        return self.out(mixed.transpose(1, 2).flatten(2))


class SwiGLU(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.gate, self.up = (nn.Linear(WIDTH, MLP_WIDTH, bias=False) for _ in range(2))
        self.down = nn.Linear(MLP_WIDTH, WIDTH, bias=False)

    def forward(self, rows: Tensor) -> Tensor:
        return self.down(functional.silu(self.gate(rows)) * self.up(rows))


class Experts(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.router = nn.Linear(WIDTH, EXPERTS, bias=False)
        self.gate_up = nn.Parameter(0.02 * torch.randn(EXPERTS, WIDTH, 2 * EXPERT_WIDTH))
        self.down = nn.Parameter(0.02 * torch.randn(EXPERTS, EXPERT_WIDTH, WIDTH))

    def through(self, experts: Tensor | int, rows: Tensor) -> Tensor:
        gate, up = (rows @ self.gate_up[experts]).chunk(2, -1)
        return (functional.silu(gate) * up) @ self.down[experts]

    def forward(self, sequences: Tensor) -> Tensor:
        rows = sequences.flatten(0, 1)
        weights, chosen = self.router(rows).softmax(-1, torch.float32).topk(CHOSEN_EXPERTS)
        weights = (weights / weights.sum(-1, keepdim=True)).type_as(rows)
        if sequences.shape[1] == 1:
            # A few tokens gather their experts' weights, so no shape depends on the data.
            out = (self.through(chosen, rows[:, None, None]).squeeze(2) * weights[..., None]).sum(1)
        else:
            # Many go to each expert in turn. `where` waits for the GPU, which no graph can.
            out = torch.zeros_like(rows)
            for expert in range(EXPERTS):
                tokens, ranks = torch.where(chosen == expert)
                out.index_add_(0, tokens, self.through(expert, rows[tokens]) * weights[tokens, ranks, None])
        return out.view_as(sequences)


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self, mlp: nn.Module) -> None:
        super().__init__()
        self.attention, self.mlp, self.attention_norm, self.mlp_norm = Attention(), mlp, RMSNorm(), RMSNorm()

    def forward(self, rows: Tensor, cos: Tensor, sin: Tensor, start: int) -> Tensor:
        rows = rows + self.attention(self.attention_norm(rows), cos, sin, start)
        return rows + self.mlp(self.mlp_norm(rows))


class Decoder(nn.Module):  # type: ignore[misc]
    def __init__(self, mlp: type[nn.Module]) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(Layer(mlp()) for _ in range(LAYERS))
        self.norm, self.head = RMSNorm(), nn.Linear(WIDTH, VOCABULARY, bias=False)
        frequencies = 500000 ** (-torch.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)
        angles = torch.outer(torch.arange(2.0 * LENGTH), frequencies).repeat(1, 2)
        self.register_buffer("rotations", torch.stack((angles.cos(), angles.sin())))

    def forward(self, tokens: Tensor, start: int = 0) -> Tensor:
        """The logits of every position in training, and otherwise of the last."""
        rows, (cos, sin) = self.embedding(tokens), self.rotations[:, start : start + tokens.shape[1]]
        for layer in self.layers:
            rows = layer(rows, cos, sin, start)
        return self.head(self.norm(rows if self.training else rows[:, -1])).float()


def inference(model: nn.Module, *inputs: object) -> Step:
    model.eval().requires_grad_(False)
    return lambda: model(*inputs)


def train(**options: bool) -> Step:
    """`options` are AdamW's."""
    model, tokens = Decoder(SwiGLU).bfloat16(), torch.randint(VOCABULARY, (BATCH, LENGTH + 1))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, **options)

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss.detach()

    return step


def prefill(mlp: type[nn.Module]) -> Step:
    return inference(Decoder(mlp).bfloat16(), torch.randint(VOCABULARY, (BATCH, LENGTH)))


def decode(mlp: type[nn.Module]) -> Step:
    """One token for each sequence, always at the same position of a cache that is full of noise."""
    model = Decoder(mlp).bfloat16()
    for layer in model.layers:
        layer.attention.cache.normal_()
    return inference(model, torch.randint(VOCABULARY, (BATCH, 1)), LENGTH - 1)


def vision(name: str) -> Step:
    import torchvision

    model = torchvision.models.get_model(name)
    # A new vision transformer's head is all zeros, which would hide the rest from the checksum.
    for weights in getattr(model, "heads", nn.Identity()).parameters():
        nn.init.normal_(weights, std=0.02)
    layout = {"dtype": torch.bfloat16, "memory_format": torch.channels_last}
    return inference(model.to(**layout), torch.randn(IMAGES, 3, 224, 224).to(**layout))


def lstm() -> Step:
    step = inference(nn.LSTM(512, 512, num_layers=2, batch_first=True), torch.randn(32, 100, 512))
    return lambda: step()[0]


def attention(backend: SDPBackend, has_gradient: bool) -> Step:
    """Causal attention by itself. Atomics sum its gradient, so the step gives only its output."""
    heads = torch.randn(4, 16, 2048, 64, dtype=torch.bfloat16, requires_grad=has_gradient)

    def step() -> Tensor:
        with sdpa_kernel(backend):
            out = functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
        if has_gradient:
            torch.autograd.grad(out, heads, out)
        return out.detach()

    return step
