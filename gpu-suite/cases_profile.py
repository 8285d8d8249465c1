"""profile, against the source, another tool's launches and torch.profiler; flop_count, against arithmetic."""

import functools
import itertools
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence

from checks import Case, Check, complete, equal, holds, on_both, same_checksums, unchanged
from harness import (
    GPUINST,
    HERE,
    PACKAGE,
    SAXPY_THREADS,
    Results,
    measure,
    run,
    table,
    without_tool,
    workload,
)

# Scenarios of the other programs, which must go as they do without a tool.
UNDISTURBED = {
    "launches": ("plain", "per_thread_stream", "device_printf", "modules_reloaded"),
    "processes": ("device_reset", "kernel_waits_for_the_host"),
    "stalls": ("graph",),
}
FLOPS = {
    "saxpy": ("scalar fp32", 2 * SAXPY_THREADS),
    "sgemm": ("scalar fp32", 2 * 1024**3),
    "gemm": ("tensor bf16", 2 * 4096**3),
}
# saxpy reads two arrays and writes a third, and so does sgemm.
WORK = {
    "saxpy": [
        ("flops", "flops", 2 * SAXPY_THREADS),
        ("requests", "bytes", 12 * SAXPY_THREADS),
        ("distinct", "read_bytes", 8 * SAXPY_THREADS),
        ("distinct", "written_bytes", 4 * SAXPY_THREADS),
        ("distinct", "touched_bytes", 12 * SAXPY_THREADS),
    ],
    "sgemm": [("flops", "flops", 2 * 1024**3), ("distinct", "touched_bytes", 12 * 1024**2)],
}


def shapes(results: Results) -> dict[str, int]:
    return Counter(f"{it['mangled']} {it['grid']} {it['block']}" for it in results.launches)


def same_launches(command: Sequence[str]) -> Iterator[Check]:
    timed = measure(command, tool="profile")
    if command[0] == sys.executable:
        yield same_checksums(without_tool(command), timed.run)
    else:
        yield unchanged(without_tool(command), timed.run)
    yield equal("launches without a time", ([], []), (timed.account["skipped"], timed.account["lost"]))
    yield equal(
        "launches, as instr_count has them", shapes(measure(command, tool="instr_count")), shapes(timed)
    )


def lengths() -> Iterator[Check]:
    results = measure([str(HERE / "stalls"), "lengths"], tool="profile")
    yield complete(results)
    pairs = zip(results.run.said("lasts"), results.launches, strict=True)
    rates = [int(cycles) / launch["time"]["duration_ns"] for (_, cycles), launch in pairs]
    yield Check(
        "GHz in each launch", "alike within 5 %", str(rates), 0.5 < max(rates) < 1.05 * min(rates) < 3
    )
    yield equal("streams", 2, len({launch["time"]["stream"] for launch in results.launches}))


def screen() -> Iterator[Check]:
    command = workload("transformer", 2)
    finished = run([GPUINST, "profile", "--", *command])
    yield same_checksums(without_tool(command), finished)
    yield holds("the screen", r"(?s)GPU busy .* kernel\n.* op\n.* aten::addmm\n", finished.stderr)


def in_python(program: str, part: str) -> Iterator[Check]:
    finished = run([sys.executable, str(HERE / program), part], PACKAGE)
    yield holds("its output", r"(?m)^done$", finished.stdout + finished.stderr[-1200:])
    for what, expected, seen, is_right in finished.said("check", "|"):
        yield Check(what, expected, seen, is_right == "True")


def work(name: str) -> Iterator[Check]:
    results = measure(workload(name, 5), tool="profile")
    yield same_checksums(without_tool(workload(name, 5)), results.run)
    launches = [it for it in results.launches if name in it["name"]]
    yield equal("the first counts", ["own", "carried"], [it["counts"] for it in launches[:2]])
    for name_of_table, column, expected in WORK[name]:
        seen = [sum(row[column] for row in table(launch, name_of_table)) for launch in launches]
        is_near = all(abs(it / expected - 1) <= 0.01 for it in seen)
        yield Check(f"{column}, within 1 %", str(expected), str(seen), is_near)


def transposes() -> Iterator[Check]:
    """Each version is over twice as fast as the one before."""
    with tempfile.TemporaryDirectory() as root:
        for version in "012":
            run([GPUINST, "profile", "--out", f"{root}/{version}", "--", str(HERE / f"transpose{version}")])
        for old, new in itertools.permutations("012", 2):
            status = run([GPUINST, "diff", f"{root}/{old}", f"{root}/{new}", "--fail-above=5"]).status
            yield equal(f"the gate's status from version {old} to {new}", int(new < old), status)


def flops(engine: str, name: str) -> Iterator[Check]:
    results, (kind, expected) = (
        measure(workload(name, 2), f"--engine={engine}", tool="flop_count"),
        FLOPS[name],
    )
    yield same_checksums(without_tool(workload(name, 2)), results.run)
    yield complete(results)
    rows = [row for launch in results.launches for row in table(launch, "flops")]
    seen = [row["flops"] for row in rows if f"{row['unit']} {row['precision']}" == kind]
    is_near = len(seen) == 2 and all(abs(it / expected - 1) <= 0.01 for it in seen)
    yield Check(f"{kind} FLOPs of each launch, within 1 %", str(expected), str(seen), is_near)


def cases() -> Iterator[Case]:
    for program, names in UNDISTURBED.items():
        for name in names:
            yield Case(
                f"profile/{program}/{name}", functools.partial(same_launches, [str(HERE / program), name])
            )
    for name in ("transformer", "graph"):
        yield Case(f"profile/{name}", functools.partial(same_launches, workload(name, 2)), ("torch",))
    yield Case("profile/times/diff", transposes)
    yield Case("profile/screen", screen, ("torch",))
    yield Case("profile/times/lengths", lengths)
    for part in ("times", "work"):
        yield Case(
            f"profile/times/python_{part}", functools.partial(in_python, "profiled.py", part), ("torch",)
        )
    for part in ("varying", "graph", "large_graph", "callers", "compiled", "late"):
        yield Case(
            f"profile/python/{part}", functools.partial(in_python, "profiled.py", part), ("torch", "cupy")
        )
    for name in WORK:
        yield Case(f"profile/work/{name}", functools.partial(work, name))
    for name in FLOPS:
        yield from on_both(f"flop_count/{name}", flops, name, needs=("torch",) * (name == "gemm"))
