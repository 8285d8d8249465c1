"""models.py with each iteration replayed as a graph, so that the time is the GPU's and not Python's."""

import functools
from collections.abc import Callable

import models
import torch


def captured(make: Callable[[], models.Step]) -> models.Step:
    step = make()
    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = step()

    def replay() -> torch.Tensor:
        graph.replay()
        return out

    return replay


if __name__ == "__main__":
    for name, make in list(models.WORKLOADS.items()):
        models.WORKLOADS[name] = functools.partial(captured, make)
    models.main()
