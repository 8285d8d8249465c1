"""The kernels of kernels.cu: what the two engines say of them, and what probes count in them."""

import functools
import re
from collections.abc import Iterator

from cases_probes import fault, result_index
from checks import Case, Check, complete, equal
from harness import (
    EVERY_KERNEL,
    HERE,
    KERNELS,
    PROBE_TESTS,
    Json,
    Results,
    histogram,
    measure,
    settings,
    table,
    without_tool,
)

ENGINES = ("native", "nvbit")
THREADS = ("--count=threads",)
# The tool, its options, and the columns that count warps: those depend on where threads meet.
TOOLS: dict[str, tuple[str, tuple[str, ...], tuple[str, ...]]] = {
    "instructions": (PROBE_TESTS, (*THREADS, *settings(mode="describe")), ()),
    "opcode_hist": ("opcode_hist", (*THREADS, "--exclude-predicated-off"), ()),
    "instr_count": ("instr_count", THREADS, ()),
    "bb_count": ("bb_count", THREADS, ()),
    "branch_divergence": (
        "branch_divergence",
        (*settings(exits="true"),),
        ("taken", "not_taken", "divergent"),
    ),
    "two_tables": (str(HERE / "libtwo_tables.so"), (), ()),
}


def checksums(stdout: str) -> list[str]:
    return re.findall(r"checksum=(\w+)", stdout)


def plain_checksums() -> list[str]:
    return checksums(without_tool(EVERY_KERNEL).stdout)


@functools.cache
def under(engine: str, name: str) -> Results:
    tool, options, _ = TOOLS[name]
    return measure(EVERY_KERNEL, f"--engine={engine}", *options, tool=tool)


def undisturbed(results: Results) -> Iterator[Check]:
    yield complete(results)
    yield equal("checksums", plain_checksums(), checksums(results.run.stdout))


def same(name: str) -> Iterator[Check]:
    def facts(launch: Json) -> list[object]:
        rows = [row for it in launch["tables"] for row in table(launch, it["name"])]
        kept = [{key: value for key, value in row.items() if key not in TOOLS[name][2]} for row in rows]
        return [*kept, launch.get("instructions")]

    both = [under(engine, name) for engine in ENGINES]
    for results in both:
        yield from undisturbed(results)
    for index, kernel in enumerate(KERNELS):
        native, nvbit = (
            [it for launch in each.launches[2 * index :][:2] for it in facts(launch)] for each in both
        )
        yield equal(f"{kernel}: native, nvbit", native, nvbit)


def same_fault() -> Iterator[Check]:
    """The fault is in the second launch of saxpy, whose output is the one that is summed."""
    index = result_index(table(under("native", "instructions").launches[0], "instructions"), "FFMA")
    options = settings(seed=5, launch=1, index=index)
    both = [measure(EVERY_KERNEL, f"--engine={it}", *options, tool="fault_inject") for it in ENGINES]
    yield equal("reports: native, nvbit", fault(both[0]), fault(both[1]))
    yield equal("instruction", "FFMA", fault(both[0]).get("instruction", "").split(" ")[0])
    native, nvbit = (checksums(it.run.stdout) for it in both)
    yield equal("checksums: native, nvbit", native, nvbit)
    changed = [
        kernel for kernel, old, new in zip(KERNELS, plain_checksums(), native, strict=True) if old != new
    ]
    yield equal("checksums that changed", ["saxpy"], changed)


def two_tables() -> Iterator[Check]:
    results = under("native", "two_tables")
    yield from undisturbed(results)
    yield equal("saxpy's bytes", {"loaded": 8 << 24, "stored": 4 << 24}, histogram(results.launches[0]))
    sums = {way: sum(histogram(it)[way] for it in results.launches) for way in ("loaded", "stored")}
    yield equal("the context's table", sums, dict(results.summary[0]["rows"]))


def block_counter() -> Iterator[Check]:
    results = measure(EVERY_KERNEL, *settings(mode="block_counter"), tool=PROBE_TESTS)
    yield from undisturbed(results)
    counted = [launch["instructions"] for launch in measure(EVERY_KERNEL, tool="instr_count").launches]
    probed = [histogram(launch)["warp instructions"] for launch in results.launches]
    for index, kernel in enumerate(KERNELS):
        yield equal(f"{kernel}: warp instructions", counted[2 * index :][:2], probed[2 * index :][:2])


def leaders() -> Iterator[Check]:
    results = measure(EVERY_KERNEL, *settings(mode="leaders"), tool=PROBE_TESTS)
    yield from undisturbed(results)
    counted = measure(EVERY_KERNEL, "--count=threads", tool="instr_count").launches
    sums = [histogram(launch) for launch in results.launches]
    for way in ("by threads", "by leaders"):
        yield equal(
            f"thread instructions {way}", [it["instructions"] for it in counted], [it[way] for it in sums]
        )
    lanes, lowest = ([it.get(name, 0) for it in sums] for name in ("lanes", "lowest"))
    yield equal("the leaders' lanes", lowest, lanes)
    yield equal("some warps run without their first lane", True, any(lowest))


def cases() -> Iterator[Case]:
    for name in TOOLS:
        yield Case(f"nvbit/same/{name}", functools.partial(same, name), engine="both")
    yield Case("nvbit/same/fault_inject", same_fault, engine="both")
    yield Case("probes/two_tables", two_tables)
    yield Case("probes/block_counter", block_counter)
    yield Case("probes/leaders", leaders)
