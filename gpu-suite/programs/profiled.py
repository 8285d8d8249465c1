"""Times one step under gpuinst's Python package, and then under torch.profiler.

Prints "time NAME|OURS|THEIRS" with each kernel's mean nanoseconds, and "op HOW|NAME" or "line NAME" for rows.
"""

import inspect
from collections import defaultdict
from statistics import mean

import torch

import gpuinst

REPEATS = 20
weights = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16, requires_grad=True)


def step() -> None:
    (weights @ weights).tanh().sum().backward()


def repeat() -> None:
    for _ in range(REPEATS):
        step()


def show_operators(how: str, results: gpuinst.Results) -> None:
    for row in results.rows("op"):
        print(f"op {how}|{row['name']}")


if __name__ == "__main__":
    repeat()
    with gpuinst.profile() as eager:
        repeat()
    show_operators("eager", eager)

    with gpuinst.profile(lines=True) as lined:
        step()
    print("source", inspect.getsourcelines(step)[1] + 1)
    for row in lined.rows("line"):
        print("line", row["name"])

    graph, values = torch.cuda.CUDAGraph(), torch.ones(1 << 20, device="cuda")
    with gpuinst.profile() as replayed:
        with torch.cuda.graph(graph):
            values.sin().cos()
        graph.replay()
    show_operators("graph", replayed)

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        repeat()
        torch.cuda.synchronize()
    theirs = defaultdict(list)
    for event in profiler.events():
        if event.device_type == torch.autograd.DeviceType.CUDA:
            theirs[event.name].append(1e3 * event.device_time)
    for row in (row for row in eager.rows() if row["kind"] == "kernel"):
        durations = theirs[torch._C._demangle(row["mangled"])] or [0]
        print(f"time {row['short_name']}", row["time_ns"] / row["launches"], mean(durations), sep="|")
