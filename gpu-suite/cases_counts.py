"""The workloads and PyTorch's operators: unchanged results, and the counts that ncu gives."""

import functools
import re
import sys
from collections import Counter
from collections.abc import Iterator

import ncu
from checks import Case, Check, complete, equal, unchanged
from harness import (
    HERE,
    HOOK_LOG,
    KERNELS,
    MODELS,
    WORKLOADS,
    Json,
    histogram,
    measure,
    without_tool,
    workload,
)

STRATEGIES = ("fastest", "derived", "direct", "spill")
# ncu takes a while for each launch, and `launches` repeats one launch a thousand times.
PROFILED_LAUNCHES = 400
ROUNDS = 200


def spinners(launches: list[Json]) -> set[str]:
    """A kernel that spins on an mbarrier or on `setmaxnreg` executes more the longer it waits."""
    return {it["mangled"] for it in launches if re.search("TRYWAIT|TRY_ALLOC", " ".join(histogram(it)))}


def totals(name: str) -> Iterator[Check]:
    command = workload(name, 2)
    plain, results = without_tool(command), measure(command)
    yield equal("checksum", plain.field("checksum"), results.run.field("checksum"))
    yield complete(results)
    launches = results.launches[:PROFILED_LAUNCHES]
    hardware = ncu.totals(command, "--launch-count", str(PROFILED_LAUNCHES))
    yield equal("kernels launched", [kernel for kernel, _ in hardware], [it["mangled"] for it in launches])

    spinning = spinners(launches)
    pairs = [
        (it["mangled"], theirs, it["instructions"])
        for it, (_, theirs) in zip(launches, hardware, strict=False)
    ]
    steady = [pair for pair in pairs if pair[0] not in spinning]
    if steady:
        yield equal("warp instructions", [pair[:2] for pair in steady], [pair[::2] for pair in steady])
    for kernel in sorted(spinning):
        theirs, ours = (sum(pair[side] for pair in pairs if pair[0] == kernel) for side in (1, 2))
        seen = f"{ours:,} ({ours / theirs - 1:+.2%})"
        yield Check(f"spinning {kernel[:44]}", f"{theirs:,} ± 1%", seen, abs(ours / theirs - 1) <= 0.01)


def per_instruction(name: str) -> Iterator[Check]:
    command = workload(name, 2)
    (theirs,) = ncu.instructions(command, "--launch-count", "1")
    # ncu gets these figures by patching the code, and its patch can let threads meet before a BSYNC
    # that they otherwise reach apart. Its hardware total then has the executions that they lack.
    ((_, total),) = ncu.totals(command, "--launch-count", "1")
    unseen = total - sum(it.warps for it in theirs)
    if unseen:
        yield Check("ncu's total less its own figures", "all in BSYNC", f"{unseen:,}", unseen > 0)
    ways = {
        "warps": (),
        "threads": ("--count", "threads"),
        "threads_on": ("--count", "threads", "--exclude-predicated-off"),
    }
    for way, options in ways.items():
        opcodes: Counter[str] = Counter()
        for instruction in theirs:
            opcodes[instruction.opcode] += getattr(instruction, way)
        opcodes["BSYNC"] += unseen if way == "warps" else 0
        yield equal(f"{way} by opcode", dict(+opcodes), histogram(measure(command, *options).launches[0]))

    def comparable(opcode: str, warps: int, *threads: int) -> list[int]:
        return [0 if unseen and opcode == "BSYNC" else warps, *threads]

    expected = [comparable(it.opcode, it.warps, it.threads, it.threads_on) for it in theirs]
    guarded = []
    for strategy in STRATEGIES:
        launch = measure(command, tool=HOOK_LOG, variables={"GPUINST_STRATEGY": strategy}).launches[0]
        rows = launch["tables"][0]["rows"]
        padding = [[0, 0, 0]] * (len(expected) - len(rows))
        seen = [comparable(*row[1:3], *row[4:]) for row in rows]
        yield equal(f"each instruction, {strategy}", expected, seen + padding)
        guarded.append([row[2:] for row in rows])
    # ncu has no count of the warps with a true guard, but the other counts bound it.
    within = [-(-threads_on // 32) <= on <= min(warps, threads_on) for warps, on, _, threads_on in guarded[0]]
    yield equal("warps with a true guard in bounds", [True] * len(within), within)
    yield equal("and equal in all strategies", [guarded[0]] * len(STRATEGIES), guarded)


def diverging() -> Iterator[Check]:
    """The hardware issues an instruction again for each further target that its threads diverge to."""
    command = [str(HERE / "diverging")]
    launches, listings = measure(command).launches, ncu.instructions(command)
    # ncu may list each launch more than once.
    listings = listings[:: len(listings) // len(launches)]
    for launch, listing, (name, total), groups in zip(
        launches, listings, ncu.totals(command), [2, 5] * 5, strict=True
    ):
        opcodes: Counter[str] = Counter()
        for instruction in listing:
            opcodes[instruction.opcode] += instruction.warps
        yield equal(f"{name}, {groups} groups: ncu's own figures", dict(+opcodes), histogram(launch))
        what, more = f"{name}, {groups} groups: issued again", total - launch["instructions"]
        if name in ("calls", "jumps", "ballots"):
            yield equal(what, groups - 1, more)
        else:
            yield Check(what, f"at least {groups - 1}", str(more), more >= groups - 1)


def generated() -> Iterator[Check]:
    """Derived counts must hold on paths that the profile lacks, and in diverged warps."""
    command = [str(HERE / "generated")]
    results = measure(command, variables={"TOOL_VERBOSE": "1"})
    yield unchanged(without_tool(command), results.run)
    yield complete(results)
    derived = set(re.findall(r"tuned (.*) to its profile, with derived", results.run.stderr))
    yield equal("kernels with derived counts", len({it["mangled"] for it in results.launches}), len(derived))
    more = [
        theirs - it["instructions"]
        for (_, theirs), it in zip(ncu.totals(command), results.launches, strict=True)
    ]
    # Warps diverge from the third of the five phases on, and the hardware issues some instructions again.
    converged = 2 * len(more) // 5
    yield equal("ncu's total less ours, while no warp diverges", [0] * converged, more[:converged])
    most = max(abs(it) / launch["instructions"] for it, launch in zip(more, results.launches, strict=True))
    yield Check(
        "and later", "0 to 1%", f"{min(more)} instructions to {most:.2%}", min(more) >= 0 and most <= 0.01
    )
    in_full = measure(command, variables={"GPUINST_STRATEGY": "direct"}).launches
    yield equal("launches that differ from a counter in each block", [], differing(in_full, results.launches))


def differing(expected: list[Json], seen: list[Json]) -> list[tuple[str, dict[str, int]]]:
    """The kernel and the differences of each launch with another histogram, unless it spins."""
    # ptxas puts a YIELD into a loop that polls memory, as that of `grid.sync()` does.
    spinning = spinners(expected) | {it["mangled"] for it in expected if "YIELD" in histogram(it)}
    found = []
    for first, second in zip(expected, seen, strict=True):
        counts = Counter(histogram(second))
        counts.subtract(histogram(first))
        if first["mangled"] not in spinning and any(counts.values()):
            found.append((first["mangled"][:80], {opcode: more for opcode, more in counts.items() if more}))
    return found


def derived(program: str) -> Iterator[Check]:
    """Every kernel of the corpus and of the hard places, on a converged path."""
    command = [str(HERE / program)]
    in_full, results = (measure(command, variables={"GPUINST_STRATEGY": it}) for it in ("direct", "derived"))
    yield unchanged(without_tool(command), results.run)
    yield complete(results)
    yield equal(
        "launches that differ from a counter in each block", [], differing(in_full.launches, results.launches)
    )


OPERATORS = [sys.executable, str(HERE / "operators.py")]


def operators(strategy: str, *options: str) -> Iterator[Check]:
    results = measure(OPERATORS, *options, variables={"GPUINST_STRATEGY": strategy}, timeout=240)
    yield equal("plain status", 0, without_tool(OPERATORS).status)
    yield unchanged(without_tool(OPERATORS), results.run)
    yield complete(results)


def soak(name: str, strategy: str, *options: str) -> Iterator[Check]:
    """Faults in added code tend to show only in context, and only now and then."""
    command = workload(name, ROUNDS)
    results = measure(command, *options, variables={"GPUINST_STRATEGY": strategy})
    yield equal("checksum", without_tool(workload(name, 2)).field("checksum"), results.run.field("checksum"))
    yield complete(results)
    # Busy kernels are instrumented anew on the way, which must not change what they count.
    size = len(results.launches) // ROUNDS
    untuned = measure(workload(name, 2), *options, variables={"GPUINST_STRATEGY": "direct"}).launches
    yield equal(
        "launches of the last iteration that differ", [], differing(untuned[-size:], results.launches[-size:])
    )


def cases() -> Iterator[Case]:
    for name in WORKLOADS:
        yield Case(
            f"totals/{name}",
            functools.partial(totals, name),
            ("ncu", "torch") if name in MODELS else ("ncu",),
        )
    for name in KERNELS:
        yield Case(f"instructions/{name}", functools.partial(per_instruction, name), ("ncu",))
    yield Case("instructions/diverging", diverging, ("ncu",))
    yield Case("instructions/generated", generated, ("ncu",))
    for program in ("corpus", "hard"):
        yield Case(f"derived/{program}", functools.partial(derived, program))
    ways = {strategy: (strategy,) for strategy in STRATEGIES}
    for way, arguments in {
        **ways,
        "threads_on": ("fastest", "--count=threads", "--exclude-predicated-off"),
    }.items():
        yield Case(f"operators/{way}", functools.partial(operators, *arguments), ("torch",))
        for name in ("transformer", "resnet") if way != "derived" else ():
            yield Case(f"soak/{name}/{way}", functools.partial(soak, name, *arguments), ("torch",))
