"""Launches inside NVTX ranges, by hand and under emit_nvtx. Prints "line N" for the line of its product."""

import inspect

import torch


def product(matrix: torch.Tensor) -> torch.Tensor:
    print("line", inspect.stack()[0].lineno + 1)
    return matrix @ matrix


if __name__ == "__main__":
    torch.cuda.nvtx.range_push("before CUDA")
    matrix = torch.ones(256, 256, device="cuda")
    torch.cuda.nvtx.range_pop()
    with torch.autograd.profiler.emit_nvtx():
        for _ in range(3):
            with torch.cuda.nvtx.range("step"):
                matrix = product(matrix).tanh()
    print("sum", float(matrix.cpu().sum()))
