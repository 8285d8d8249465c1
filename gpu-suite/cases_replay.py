"""kernel_dump and gpuinst replay, against the stored output and the program's own counts."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from checks import Case, Check, equal, holds, on_both, same_checksums, unchanged
from harness import (
    GPUINST,
    HERE,
    Failed,
    Run,
    histogram,
    measure,
    measure_into,
    report,
    run,
    without_tool,
    workload,
)

REPEATED = str(HERE / "repeated")
EQUAL = "the output equals the stored one"


@contextmanager
def dumped(engine: str, command: Sequence[str], *options: str) -> Iterator[tuple[Run, str]]:
    with tempfile.TemporaryDirectory() as folder:
        results = measure_into(
            folder, command, f"--engine={engine}", *options, tool="kernel_dump", timeout=120
        )
        dumps = list(Path(folder).glob("*/*.dump"))
        if len(dumps) != 1:
            raise Failed(f"{len(dumps)} dumps: {results.run.stderr[-600:]}")
        yield results.run, str(dumps[0])


def replayed(dump: str, pattern: str, status: int, *options: str) -> Iterator[Check]:
    finished = run([GPUINST, "replay", dump, *options])
    yield holds("the replay", pattern, finished.stdout + finished.stderr)
    yield equal("its status", status, finished.status)


def counted(engine: str, dump: str) -> tuple[list[Check], dict[str, int]]:
    with tempfile.TemporaryDirectory() as folder:
        checks = list(replayed(dump, EQUAL, 0, "--tool=opcode_hist", f"--engine={engine}", "--out", folder))
        launches = report(folder, "launch")["launches"]
    return checks, histogram(launches[0]) if launches else {}


def linked_list(engine: str) -> Iterator[Check]:
    command = [REPEATED, "list"]
    with dumped(engine, command, "--launches=1") as (finished, dump):
        yield unchanged(without_tool(command), finished)
        # 30 nodes of 16 bytes, the total, and the two variables. The large allocation is out of reach.
        yield from replayed(
            dump, f"{EQUAL}: 496 bytes in 33 regions, of which the launch had changed [1-9]", 0
        )
        checks, counts = counted(engine, dump)
    yield from checks
    yield equal("counts", histogram(measure(command, f"--engine={engine}").launches[1]), counts)


def gemm() -> Iterator[Check]:
    command = workload("gemm", 2)
    with dumped("native", command, "--kernel=nvjet|gemm") as (finished, dump):
        yield same_checksums(without_tool(command), finished)
        yield from replayed(dump, f"{EQUAL}.* had changed \\d\\d,\\d{{3}},\\d{{3}}", 0)
        checks, counts = counted("native", dump)
    yield from checks
    # A warp's share of one instruction is 16 rows.
    products = sum(
        count * 16 * int(name.split("x")[1]) * 16 for name, count in counts.items() if "HGMMA.64" in name
    )
    yield Check("products", f"at least {4096**3:,}", f"{products:,}", 4096**3 <= products < 1.2 * 4096**3)


def differing() -> Iterator[Check]:
    with dumped("native", [REPEATED, "unrepeatable"]) as (_, dump):
        yield from replayed(dump, r"of 8 bytes differ, from offset \d\n  the output differs", 1)


def same_layout() -> Iterator[Check]:
    """Without random addresses, the replay's own driver first takes those of the dump."""
    with dumped("native", ["setarch", "-R", REPEATED, "list"]) as (_, dump):
        yield holds("the replay", EQUAL, str(run(["setarch", "-R", GPUINST, "replay", dump])))


def cases() -> Iterator[Case]:
    yield from on_both("replay/list", linked_list)
    yield Case("replay/gemm", gemm, ("torch",))
    yield Case("replay/same_layout", same_layout, ("setarch",))
    yield Case("replay/differing", differing)
