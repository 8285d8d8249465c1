"""The steps of software.py that use JAX and CuPy."""

from collections.abc import Callable
from typing import Any

import numpy

Step = Callable[[], list[object]]


def random(*shape: int) -> Any:
    return numpy.random.default_rng(shape).standard_normal(shape, numpy.float32)


def jax_training() -> Step:
    import jax

    def loss(weights: list[Any], rows: Any) -> Any:
        return -jax.nn.log_softmax(jax.nn.gelu(rows @ weights[0]) @ weights[1])[:, 0].mean()

    def descend(weights: list[Any], rows: Any) -> list[Any]:
        return [it - slope / 100 for it, slope in zip(weights, jax.grad(loss)(weights, rows), strict=True)]

    weights = [jax.numpy.asarray(random(*shape) / 20) for shape in ((512, 1024), (1024, 16))]
    fast, rows = jax.jit(descend), jax.numpy.asarray(random(2048, 512))

    def step() -> list[object]:
        weights[:] = fast(weights, rows)
        return [numpy.asarray(weights[1])]

    return step


def cupy_arrays() -> Step:
    import cupy

    rows = cupy.asarray(random(1024, 1024))
    damped = cupy.ElementwiseKernel("float32 x", "float32 y", "y = sinf(x) / (1 + x * x)", "damped")

    def step() -> list[object]:
        mixed = damped(rows @ rows.T)
        return [it.get() for it in (cupy.sort(mixed.sum(0)), abs(cupy.fft.rfft(mixed)).max(1))]

    return step
