"""The benchmark's second part: a probe at each block, mem_profile, and the nvbit engine."""

import re
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean

from harness import (
    HERE,
    MODELS,
    PROBE_TESTS,
    Failed,
    Run,
    Variables,
    every_model,
    has_nvbit,
    print_table,
    report,
    require_every_result,
    require_no_finding,
    run,
    workload,
)

# NVBit's iterations are slow enough for a few to be steady.
NVBIT_ITERATIONS = 11
# The heading of each column, and the two ways whose times it divides.
RATIOS = {
    "probe, native": ("probe on native", "plain"),
    "mem_profile": ("mem_profile", "plain"),
    "probe, nvbit": ("probe on nvbit", "plain"),
    "nvbit / native": ("probe on nvbit", "probe on native"),
    "opcode_hist, nvbit": ("opcode_hist on nvbit", "plain"),
    "peer": ("peer", "plain"),
    "peer / ours": ("peer", "opcode_hist on nvbit"),
}

# The steady time and the checksum of each workload that ran to its end.
Timings = dict[str, tuple[float, str]]


def commands(iterations: Mapping[str, int]) -> list[list[str]]:
    models = {name: count for name, count in iterations.items() if name in MODELS}
    kernels = [workload(name, count) for name, count in iterations.items() if name not in MODELS]
    return kernels + [every_model(models)] * bool(models)


def timed(command: list[str], variables: Variables) -> Timings:
    """A run under one of our tools counts only if every launch has had its result stored."""
    with tempfile.TemporaryDirectory() as folder:
        finished = run(command, {"GPUINST_FORMAT": "none", "GPUINST_OUT": folder, **variables})
        if "GPUINST_ENGINE" in variables:
            require_every_result(finished, report(folder, "kernel"))
            require_no_finding(finished)
        elif variables and "kernel instructions" not in finished.stdout:
            raise Failed(f"the peer has counted nothing: {finished.stderr[-600:]}")
    return timings_of(finished)


def timings_of(finished: Run) -> Timings:
    found = re.findall(r"^RESULT (\w+) .*steady_ms=(\S+) checksum=(\w+)", finished.stdout, re.MULTILINE)
    return {name: (float(ms), checksum) for name, ms, checksum in found}


def timings(
    way: str, iterations: Mapping[str, int], variables: Variables, prefix: Sequence[str] = ()
) -> Timings:
    all_timings: Timings = {}
    for command in commands(iterations):
        try:
            all_timings |= timed([*prefix, *command], variables)
        except Failed as failure:
            print(f"{way}, {' '.join(command[1:])}: {failure}")
    print(way, *(f"{name}={ms}" for name, (ms, _) in all_timings.items()), file=sys.stderr)
    return all_timings


def ours(library: str, engine: str) -> Variables:
    return {"CUDA_INJECTION64_PATH": library, "GPUINST_ENGINE": engine}


def speed(iterations: Mapping[str, int], peer: Path | None, peer_iterations: int) -> None:
    # The tool's first mode is block_counter.
    ways: dict[str, tuple[Mapping[str, int], Variables]] = {"plain": (iterations, {})}
    ways["probe on native"] = iterations, ours(PROBE_TESTS, "native")
    tenth = {name: count // 10 + 1 for name, count in iterations.items()}
    ways["mem_profile"] = tenth, ours(str(HERE / "libmem_profile.so"), "native")
    if has_nvbit():
        few = dict.fromkeys(iterations, NVBIT_ITERATIONS)
        ways["probe on nvbit"] = few, ours(PROBE_TESTS, "nvbit")
        ways["opcode_hist on nvbit"] = few, ours(str(HERE / "libopcode_hist.so"), "nvbit")
        if peer:
            stock = {"CUDA_INJECTION64_PATH": str(peer), "NOBANNER": "1"}
            ways["peer"] = dict.fromkeys(iterations, peer_iterations), stock
    else:
        print("This build has no nvbit engine, so only the native one is measured.")
    results = {way: timings(way, *how) for way, how in ways.items()}
    show(list(iterations), results, RATIOS)


def show(
    names: Sequence[str], results: Mapping[str, Timings], headings: Mapping[str, tuple[str, str]]
) -> None:
    plain = results["plain"]
    times = {
        way: {
            name: ms for name, (ms, checksum) in each.items() if name in plain and checksum == plain[name][1]
        }
        for way, each in results.items()
    }
    columns = {
        heading: {name: ms / times[under][name] for name, ms in times[over].items() if name in times[under]}
        for heading, (over, under) in headings.items()
        if over in times and under in times
    }
    rows = [("workload", "plain ms", *columns)]
    for name in names:
        ratios = (f"{column[name]:.2f}x" if name in column else "fails" for column in columns.values())
        rows.append((name, f"{plain[name][0]:.4f}" if name in plain else "fails", *ratios))
    means = (f"{geometric_mean(it.values()):.2f}x of {len(it)}" if it else "" for it in columns.values())
    print_table([*rows, ("geometric mean", "", *means)])

    changed = [f"{name} ({way})" for way, each in results.items() for name in each if name not in times[way]]
    if changed:
        raise Failed("the checksum differs from a plain run's: " + ", ".join(changed))
    if failed := [
        way for way, each in results.items() if not way.startswith("peer") and len(each) < len(names)
    ]:
        raise Failed("some workloads have no result: " + ", ".join(failed))
