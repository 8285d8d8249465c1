"""Real software and a sweep of PyTorch's operators: no changed output, and next to no kernel left out."""

import functools
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from checks import Case, Check, equal, same_checksums, unchanged
from harness import (
    HERE,
    HOOK_LOG,
    PROBE_TESTS,
    Failed,
    Json,
    Run,
    each_process,
    measure,
    run,
    table,
)

TOOLS = {"counters": "opcode_hist", "probes": PROBE_TESTS}
# Those in one row share a process, which takes longer to start than they do.
SOFTWARE = {
    "training attention triton_product": ("torch", "triton"),
    "compiled compiled_graph": ("torch", "triton"),
    "generate": ("torch", "transformers"),
    "jax_training": ("jax",),
    "cupy_arrays": ("cupy",),
}
SWEEP_PARTS = 3
TIMEOUT = 300


def under(tool: str, command: Sequence[str]) -> tuple[Run, Json]:
    finished, processes = each_process(tool, command, by="kernel", timeout=TIMEOUT)
    if finished.status != 0:
        raise Failed(f"status {finished.status} under {tool}: {finished.stderr[-1200:]}")
    # A compiler's helper process may start CUDA too.
    return finished, max(processes, key=lambda process: len(process["kernels"]))


def each_way(command: Sequence[str]) -> tuple[Run, dict[str, tuple[Run, Json]]]:
    with ThreadPoolExecutor() as pool:
        plain = pool.submit(run, command, None, TIMEOUT)
        ways = {way: pool.submit(under, tool, command) for way, tool in TOOLS.items()}
        if plain.result().status != 0:
            raise Failed(f"the plain run failed: {plain.result().stderr[-1200:]}")
        return plain.result(), {way: outcome.result() for way, outcome in ways.items()}


def coverage(way: str, processes: Sequence[Json], least: int) -> Iterator[Check]:
    reasons = [it for process in processes for kind in ("skipped", "lost") for it in process["account"][kind]]
    missed = {it.get("kernel", it["reason"]): it["reason"] for it in reasons}
    names = {kernel["name"] for process in processes for kernel in process["kernels"]} | set(missed)
    yield Check(f"distinct kernels, by {way}", f"at least {least:,}", f"{len(names):,}", len(names) >= least)
    named = "".join(f"; {reason} [{kernel[:120]}]" for kernel, reason in missed.items())
    yield Check("those left out", "at most 0.5 %", f"{len(missed)}{named}", len(missed) <= len(names) / 200)


def software(names: str) -> Iterator[Check]:
    plain, ways = each_way([sys.executable, str(HERE / "software.py"), "4", *names.split()])
    for way, (finished, process) in ways.items():
        yield same_checksums(plain, finished)
        yield from coverage(way, [process], 1)


def sweep() -> Iterator[Check]:
    commands = [
        [sys.executable, str(HERE / "sweep.py"), str(it), str(SWEEP_PARTS)] for it in range(SWEEP_PARTS)
    ]
    with ThreadPoolExecutor() as pool:
        parts = list(pool.map(each_way, commands))
    results = sum(len(plain.said("result")) for plain, _ in parts)
    yield Check("results to compare", "at least 1,000", f"{results:,}", results >= 1000)
    for way in TOOLS:
        yield from (unchanged(plain, ways[way][0]) for plain, ways in parts)
        yield from coverage(way, [ways[way][1] for _, ways in parts], 1000)


def specialised_warps() -> Iterator[Check]:
    """The instructions that a tool sees in a Triton product whose warps have roles."""
    results = measure([sys.executable, str(HERE / "specialised.py")], tool=HOOK_LOG)
    yield equal("its product", [["right"]], results.run.said("product") or results.run.stderr[-1200:])
    expected = [opcode for (opcode,) in results.run.said("instruction")]
    yield equal("it has roles", True, any(opcode.startswith("USETMAXREG") for opcode in expected))
    seen = [row["opcode"] for row in table(results.launches[0], "counts")]
    # Tools do not see the padding, which is a branch to itself and then NOPs.
    yield equal("nvdisasm's opcodes", expected, [*seen, "BRA"] + ["NOP"] * (len(expected) - len(seen) - 1))


def cases() -> Iterator[Case]:
    yield Case("software/specialised_warps", specialised_warps, ("torch", "triton"))
    yield Case("software/sweep", sweep, ("torch",))
    for names, needs in SOFTWARE.items():
        yield Case(f"software/{names.split()[0]}", functools.partial(software, names), needs)
