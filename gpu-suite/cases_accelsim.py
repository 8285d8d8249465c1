"""accelsim_trace and its export, against what the programs' sources and the counting tools imply."""

import functools
import itertools
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import accelsim
import trace_copies
from accelsim import Kernel
from cases_engines import THREADS
from cases_memory import fed
from checks import Case, Check, complete, equal, on_both
from harness import GPUINST, HERE, Failed, Json, Results, histogram, measure, measure_into, run, workload
from traces import warps

ACCESSES = [str(HERE / "accesses")]


@dataclass(frozen=True)
class Export:
    results: Results
    entries: list[str]
    kernels: list[Kernel]
    warnings: list[str]

    def printed(self) -> list[Json]:
        return self.results.run.records()


def exported(engine: str, command: Sequence[str], *options: str) -> Export:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as out:
        results = measure_into(
            folder, command, f"--engine={engine}", *options, tool="accelsim_trace", timeout=120
        )
        finished = run([GPUINST, "export", folder, "--format=accelsim", f"--to={out}/traces"])
        if results.run.status != 0 or finished.status != 0:
            raise Failed(f"{results.run.stderr[-600:]} {finished.stderr[-400:]}")
        (listing,) = Path(out).glob("traces/*/kernelslist.g")
        entries = listing.read_text().splitlines()
        kernels = [accelsim.parse(listing.parent / name) for name in entries if name.startswith("kernel")]
    return Export(results, entries, kernels, finished.stderr.splitlines())


@functools.cache
def of_accesses(engine: str) -> Export:
    return exported(engine, ACCESSES)


def counts(engine: str) -> Iterator[Check]:
    export = of_accesses(engine)
    yield complete(export.results)
    yield equal("warnings", [], export.warnings)
    threads = measure(ACCESSES, f"--engine={engine}", *THREADS, "--exclude-predicated-off").launches
    for kernel, launch in zip(export.kernels, threads, strict=True):
        seen: Counter[str] = Counter()
        for line in kernel.lines():
            seen[line.opcode] += line.mask.bit_count()
        yield equal(f"{launch['name']}: lanes by opcode", dict(+Counter(histogram(launch))), dict(+seen))
    # In the others, the number of warp instructions may depend on where threads meet.
    totals = measure(ACCESSES, f"--engine={engine}", tool="instr_count").launches[1:3]
    for kernel, launch in zip(export.kernels[1:3], totals, strict=True):
        yield equal(f"{launch['name']}: lines", launch["instructions"], len(kernel.lines()))


def addresses(engine: str) -> Iterator[Check]:
    export = of_accesses(engine)
    (kinds, add, grid, cluster), (in_kinds, in_add, in_grid, _) = export.kernels, export.printed()

    vectors = [in_add["data"] + 4096 * vector for vector in range(3)]
    lanes = [{lane: at + 4 * i for lane, i in threads.items()} for at in vectors for _, threads in warps(33)]
    seen = [line.addresses for line in add.lines("LDG", "STG") if line.mask]
    yield equal("add: addresses", sorted(map(str, lanes)), sorted(map(str, seen)))

    fields = [grid.header[name] for name in ("kernel name", "kernel id", "grid dim", "block dim")]
    yield equal("grid: header", "grid 3 (3,2,2) (5,3,4)", " ".join(fields))
    expected = []
    for z, y, x in itertools.product(range(2), range(2), range(3)):
        for (warp, threads), turn in itertools.product(warps(60), range(5)):
            start = in_grid["data"] + 128 * x + 512 * y + 1024 * z + 2048 * turn
            places = {lane: start + t % 5 + 8 * (t // 5 % 3) + 32 * (t // 15) for lane, t in threads.items()}
            expected.append((f"{x},{y},{z}", warp, 1, places))
    stores = [
        (block.fields["thread block"], warp, line.width, line.addresses)
        for block in grid.blocks
        for warp, lines in block.warps.items()
        for line in lines
        if line.opcode.startswith("STG")
    ]
    yield equal("grid: stores in order", expected, stores)

    # Its first three lanes read a byte each of global, shared and local memory.
    generic = next(line for line in kinds.lines("LD") if line.width == 1).addresses
    shared, local = (int(kinds.header[f"{name} base_addr"], 16) for name in ("shmem", "local mem"))
    starts = [in_kinds["data"], shared + in_kinds["shared"][0], local + in_kinds["local"]]
    yield equal("kinds: windows", starts, [generic[lane] - lane for lane in range(3)])
    copied = [line.addresses[1] - in_kinds["data"] for line in kinds.lines("LDGSTS") if line.mask & 2]
    yield equal("kinds: LDGSTS has global addresses", [512 * n + 16 for n in (20, 21, 22)], sorted(copied))

    seen_blocks = [" ".join(block.fields.values()) for block in (*cluster.blocks, add.blocks[1])]
    yield equal(
        "clusters", ["0,0,0 0,0,0 0,0,0 0", "1,0,0 0,0,0 1,0,0 1", "1,0,0 1,0,0 0,0,0 0"], seen_blocks
    )


def uploads(engine: str) -> Iterator[Check]:
    export = exported(engine, workload("launches", 2), "--launches=0..2")
    # The program fills x, y and out, and its kernel reads the first two and writes the third.
    lines = export.kernels[0].blocks[0].warps[0]
    starts = sorted(line.addresses[0] for line in lines if line.opcode.startswith(("LDG", "STG")))
    copies = [f"MemcpyHtoD,{start:#018x},{4 << 24}" for start in starts]
    seen = sorted(export.entries[:3]) + export.entries[3:]
    yield equal("kernelslist.g", [*copies, "kernel-1.traceg", "kernel-2.traceg"], seen)


def elements(it: trace_copies.Copy, data: int) -> list[int]:
    if it.way in ("bulk_peer", "im2col"):
        return []
    if it.bulk_bytes:
        return list(range(data, data + it.bulk_bytes, 16))
    strides = [it.element_bytes(), *it.strides]
    axes = [
        [index * stride for index in range(first, first + extent, step) if 0 <= index < size]
        for first, extent, step, size, stride in zip(
            it.corner, it.extents(), it.steps_taken(), it.sizes, strides, strict=False
        )
    ]
    return [data + sum(offsets) for offsets in itertools.product(*reversed(axes))]


def copies(engine: str) -> Iterator[Check]:
    with fed("copies", trace_copies.COPIES) as command:
        export = exported(engine, command)
    yield equal("warnings are about im2col", [True], ["im2col" in warning for warning in export.warnings])
    launches = zip(trace_copies.COPIES, export.printed(), export.kernels, strict=True)
    for number, (it, at, kernel) in enumerate(launches):
        copy = accelsim.Copy(
            at["barrier"][it.way == "bulk_peer"] * it.fills_shared(),
            it.receivers * ("multicast" in it.way),
            it.bytes(),
            it.bytes() - it.bytes(only_in_bounds=True),
            elements(it, at["data"]),
        )
        expected = [(1, it.element_bytes() if it.sizes else 16, copy)]
        seen = [(line.mask, line.width, line.copy) for line in kernel.lines(*accelsim.COPIES) if line.mask]
        yield equal(f"{number}: {it.way}", expected, seen)
    # In the first launch, block 0 sets its mbarrier up for one arrival, and has it expect the bytes.
    states = [
        (line.opcode, line.addresses[0], line.values[len(line.destinations) + 1][0])
        for line in export.kernels[0].blocks[0].warps[0]
        if line.opcode.startswith(("SYNCS.EXCH", "SYNCS.ARRIVE")) and line.mask and line.values
    ]
    barrier, one_arrival = export.printed()[0]["barrier"][0], (1 << 20) - 1
    wanted = [
        ("SYNCS.EXCH.64", barrier, one_arrival << 43 | one_arrival << 1),
        ("SYNCS.ARRIVE.TRANS64", barrier, trace_copies.COPIES[0].bulk_bytes),
    ]
    yield equal("the second source of SYNCS", wanted, states)


def products(engine: str) -> Iterator[Check]:
    export = exported(engine, [str(HERE / "hard")], "--kernel=products_in_flight")
    (kernel,) = export.kernels
    # In each round a warp starts three products, commits them as one group, and waits until none is left.
    lines = kernel.blocks[-1].warps[3]
    closing = [line.closes_group for line in lines if line.opcode.startswith("HGMMA") and line.values]
    waits = [line.immediates[0] for line in lines if line.opcode.startswith("WARPGROUP.DEPBAR")]
    yield equal("groups", [False, False, True] * max(len(waits), 1), closing)
    yield equal("what the waits leave", {0}, set(waits))
    yield equal("warps with a barrier", 8 * 4, len(kernel.lines("BAR")))


def cases() -> Iterator[Case]:
    for checks in (counts, addresses, uploads, copies, products):
        yield from on_both(f"accelsim/{checks.__name__}", checks)
