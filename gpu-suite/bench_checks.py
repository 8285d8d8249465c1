"""The benchmark's fourth part: thread_time, nan_check, and memcheck beside compute-sanitizer."""

import shutil
from collections.abc import Mapping

from bench_probes import ours, show, timings
from harness import HERE

SANITIZER = ("compute-sanitizer", "--tool", "memcheck")
SANITIZER_ITERATIONS = 4
RATIOS = {
    "thread_time": ("thread_time", "plain"),
    "nan_check": ("nan_check", "plain"),
    "memcheck": ("memcheck", "plain"),
    "compute-sanitizer": ("peer", "plain"),
    "sanitizer / memcheck": ("peer", "memcheck"),
}


def speed(iterations: Mapping[str, int]) -> None:
    third = {name: count // 3 + 1 for name, count in iterations.items()}
    results = {"plain": timings("plain", third, {})}
    for tool in ("thread_time", "nan_check", "memcheck"):
        results[tool] = timings(tool, third, ours(str(HERE / f"lib{tool}.so"), "native"))
    if shutil.which(SANITIZER[0]):
        results["peer"] = timings("peer", dict.fromkeys(iterations, SANITIZER_ITERATIONS), {}, SANITIZER)
    else:
        print("There is no compute-sanitizer on PATH, so memcheck is measured alone.")
    show(list(iterations), results, RATIOS)
