"""The benchmark's third part: mem_trace to a file, and the export of that file."""

import os
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from harness import GPUINST, HERE, Failed, Variables, peaks, print_table, report, run, table, workload

COMPARED = ("saxpy", "stencil", "gather", "reduce")
ITERATIONS = dict.fromkeys(COMPARED, 202) | {"sgemm": 12, "gemm": 12, "transformer": 7, "graph": 12}
FEWEST = 2


@dataclass(frozen=True)
class Traced:
    """What each iteration has cost."""

    seconds: float
    events: float
    sent_bytes: float
    stored_bytes: float
    checksum: str


def tracing(folder: str) -> Variables:
    library = str(HERE / "libmem_trace.so")
    return {
        "CUDA_INJECTION64_PATH": library,
        "GPUINST_ENGINE": "native",
        "GPUINST_FORMAT": "none",
        "GPUINST_OUT": folder,
    }


def ours(name: str) -> Traced:
    """The program's wait for the GPU ends when the events are in the file, so its own time includes that."""
    with tempfile.TemporaryDirectory() as folder:
        finished = run(workload(name, ITERATIONS[name]), tracing(folder))
        process = report(folder, "kernel")
        stored_bytes = sum(path.stat().st_size for path in Path(folder).glob("*/trace.bin"))
    launches = sum(kernel["launches"] for kernel in process["kernels"])
    if not process["account"] or launches != process["account"]["seen"] or "cut short" in finished.stderr:
        raise Failed(f"{name}: not every launch is in the trace: {finished.stderr[-400:]}")
    rows = [table(kernel, "trace")[0] for kernel in process["kernels"]]
    events, sent = (sum(row[column] for row in rows) for column in ("events", "sent_bytes"))
    seconds, count = float(finished.field("steady_ms")) / 1000, ITERATIONS[name]
    return Traced(seconds, events / count, sent / count, stored_bytes / count, finished.field("checksum"))


def theirs(name: str, library: Path) -> Traced:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trace.txt"
        script = f'"$@" > {path}; grep -c " - CTA " {path} >&2; grep RESULT {path}'
        variables = {"CUDA_INJECTION64_PATH": str(library), "NOBANNER": "1"}
        finished = run(["sh", "-c", script, "sh", *workload(name, FEWEST)], variables)
        events, stored_bytes = int(finished.stderr.split()[-1]), path.stat().st_size
    seconds = float(finished.field("steady_ms")) / 1000
    return Traced(seconds, events / FEWEST, 0, stored_bytes / FEWEST, finished.field("checksum"))


def speed(names: Sequence[str], peer: Path | None) -> None:
    heading = ("workload", "events", "ms", "x plain", "M events/s", "GB/s sent", "B/event")
    rows: list[Sequence[str]]
    rows, faster, smaller = (
        [(*heading, "peer's events", "peer ms", "peer B/event", "faster", "smaller")],
        [],
        [],
    )
    for name in names:
        plain, mine = run(workload(name, ITERATIONS[name])), ours(name)
        other = theirs(name, peer) if peer and name in COMPARED else None
        if any(it.checksum != plain.field("checksum") for it in (mine, other) if it):
            raise Failed(f"{name}: the checksum differs from a plain run's")
        versus = ["", "", "", "", ""]
        if other:
            faster.append(other.seconds / mine.seconds)
            smaller.append(other.stored_bytes / mine.stored_bytes)
            figures = (
                other.events,
                1000 * other.seconds,
                other.stored_bytes / other.events,
                faster[-1],
                smaller[-1],
            )
            versus = [f"{figure:,.0f}" for figure in figures]
        rate, slowdown = mine.events / mine.seconds, 1000 * mine.seconds / float(plain.field("steady_ms"))
        own = (f"{mine.events:,.0f}", f"{1000 * mine.seconds:.2f}", f"{slowdown:.0f}", f"{rate / 1e6:.0f}")
        rows.append(
            (
                name,
                *own,
                f"{mine.sent_bytes / mine.seconds / 1e9:.1f}",
                f"{mine.stored_bytes / mine.events:.2f}",
                *versus,
            )
        )
    print_table(rows)
    if faster:
        print(f"geometric mean: {geometric_mean(faster):.0f}x faster, {geometric_mean(smaller):.0f}x smaller")
    bandwidth = float(run([str(HERE / "bandwidth")]).field("bytes_per_second"))
    print(f"the driver copies {bandwidth / 1e9:.1f} GB/s from the device to the host")


def memory() -> None:
    rows: list[Sequence[str]] = [
        ("gather", "trace MiB", "extra host MiB", "extra device MiB", "export MiB", "export M events/s")
    ]
    plain = peaks(workload("gather", FEWEST), {})
    for iterations in (4, 40):
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as other:
            host, device = peaks(workload("gather", iterations), tracing(folder))
            (kernel,) = report(folder, "kernel")["kernels"]
            size = sum(path.stat().st_size for path in Path(folder).glob("*/trace.bin"))
            start = time.perf_counter()
            exporting, _ = peaks(
                [GPUINST, "export", folder, "--format=parquet", "--to", os.path.join(other, "p")], {}
            )
            rate = table(kernel, "trace")[0]["events"] / (time.perf_counter() - start) / 1e6
        figures = (size / 2**20, host - plain[0], device - plain[1], exporting)
        rows.append((f"{iterations} launches", *(f"{figure:.0f}" for figure in figures), f"{rate:.1f}"))
    print_table(rows)
