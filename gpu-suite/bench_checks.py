"""The benchmark's fourth part: thread_time, nan_check, and memcheck beside compute-sanitizer."""

import shutil
from collections.abc import Mapping, Sequence
from statistics import median

import bench_models
from bench_probes import Timings, ours, show, timings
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


def medians(runs: Sequence[Timings]) -> Timings:
    """Of the workloads that have a result in every run, with one checksum."""
    return {
        name: (median(it[name][0] for it in runs), checksum)
        for name, (_, checksum) in runs[0].items()
        if all(name in it and it[name][1] == checksum for it in runs)
    }


def speed(iterations: Mapping[str, int], rounds: int) -> None:
    third = {name: count // 3 + 1 for name, count in iterations.items()}

    def under(tool: str) -> Timings:
        return timings(tool, third, ours(str(HERE / f"lib{tool}.so"), "native"))

    # The host's noise is as large as what thread_time adds.
    plain, timed = zip(
        *((timings("plain", third, {}), under("thread_time")) for _ in range(rounds)), strict=True
    )
    results = {"plain": medians(plain), "thread_time": medians(timed)}
    results |= {tool: under(tool) for tool in ("nan_check", "memcheck")}
    if shutil.which(SANITIZER[0]):
        results["peer"] = timings("peer", dict.fromkeys(iterations, SANITIZER_ITERATIONS), {}, SANITIZER)
    else:
        print("There is no compute-sanitizer on PATH, so memcheck is measured alone.")
    show(list(iterations), results, RATIOS)
    bench_models.speed((*bench_models.ATTENTION, *bench_models.STEPS), [HERE / "libnan_check.so"], None, 0)
