"""The steps of software.py that use PyTorch."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

Step = Callable[[], list[object]]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

torch.manual_seed(0)
torch.backends.cudnn.deterministic = True


def arrays(*tensors: torch.Tensor) -> list[object]:
    return [tensor.detach().float().cpu().numpy() for tensor in tensors]


def training() -> Step:
    """Convolution, an LSTM and a transformer layer, with their gradients and AdamW."""
    images, labels = torch.randn(32, 3, 32, 32).to(DEVICE), torch.arange(32).to(DEVICE) % 10
    front = nn.Sequential(nn.Conv2d(3, 64, 3, 2, 1), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(2))
    memory, back = nn.LSTM(64, 256, batch_first=True), nn.Linear(256, 10)
    middle = nn.TransformerEncoderLayer(256, 4, batch_first=True)
    optimizer = torch.optim.AdamW(nn.ModuleList([front, memory, middle, back]).to(DEVICE).parameters())

    def step() -> list[object]:
        optimizer.zero_grad()
        # The gradients of fused attention depend on the order of atomics.
        with sdpa_kernel(SDPBackend.MATH):
            guesses = back(middle(memory(front(images).flatten(2))[0]).mean(1))
        loss = nn.functional.cross_entropy(guesses, labels)
        loss.backward()
        optimizer.step()
        return arrays(loss, front[0].weight)

    return step


def attention() -> Step:
    """Each kind of fused attention. No atomics sum the gradients of keys and values."""
    inputs = [torch.randn(4, 8, 512, 64).bfloat16().to(DEVICE).requires_grad_() for _ in range(3)]
    fused = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION]

    def step() -> list[object]:
        results = []
        for backend in fused if DEVICE == "cuda" else fused[:1]:
            with sdpa_kernel(backend):
                out = nn.functional.scaled_dot_product_attention(*inputs, is_causal=True)
            results += [out, *torch.autograd.grad(out, inputs, out.detach())[1:]]
        return arrays(torch.stack(results).float().sum((1, 2)))

    return step


def compiled(mode: str = "default") -> Step:
    import torch._inductor.config as config

    config.deterministic = True
    model = nn.Sequential(nn.Linear(512, 1024), nn.GELU(), nn.LayerNorm(1024), nn.Softmax(-1)).to(DEVICE)
    fast, rows = torch.compile(model.requires_grad_(False), mode=mode), torch.randn(2048, 512).to(DEVICE)
    return lambda: arrays(fast(rows).sum(0))


def compiled_graph() -> Step:
    return compiled("reduce-overhead")


def generate() -> Step:
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = LlamaConfig(
        vocab_size=4096, hidden_size=512, intermediate_size=1024, num_hidden_layers=2, num_attention_heads=8
    )
    model, prompt = LlamaForCausalLM(sizes).bfloat16().to(DEVICE).eval(), torch.arange(3, 35).view(2, 16)
    options = {"max_new_tokens": 8, "pad_token_id": 0, "return_dict_in_generate": True, "output_logits": True}

    def step() -> list[object]:
        out = model.generate(prompt.to(DEVICE), do_sample=False, **options)
        return arrays(out.sequences, out.logits[-1])

    return step
