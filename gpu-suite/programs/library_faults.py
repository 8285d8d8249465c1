"""Programs of PyTorch, CuPy and JAX whose kernels have no source lines. The argument names one."""

import sys
import threading


def empty() -> None:
    import torch

    torch.full((4096,), 3.0, device="cuda")
    total = torch.empty(4096, device="cuda")
    total += 1
    torch.cuda.synchronize()


def cupy_arrays() -> None:
    import cupy

    source = 'extern "C" __global__ void {}(float *p) {{ p[threadIdx.x] = 1; }}'
    overrun, stale, fine = (cupy.RawKernel(source.format(it), it) for it in ("overrun", "stale", "fine"))
    cupy.zeros(1 << 10)
    first, second = cupy.zeros(100, "f"), cupy.zeros(100, "f")
    overrun((1,), (101,), (first,))
    address = second.data.ptr
    del second
    stale((1,), (1,), (address,))
    # Another thread gets the freed block.
    made = []
    thread = threading.Thread(target=lambda: made.append(cupy.empty(128, "f")))
    thread.start()
    thread.join()
    fine((1,), (128,), (made[0],))
    cupy.cuda.Device().synchronize()


def freed_between_replays() -> None:
    import torch

    weights, graph = torch.empty(100, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        weights.fill_(1)
    for number in range(12):
        if number == 9:
            del weights
        graph.replay()
    torch.cuda.synchronize()


def jax_arrays() -> None:
    import jax.numpy as jnp

    print(jnp.arange(8.0).sum())


globals()[sys.argv[1]]()
