"""The corpus as the oldest and the newest ptxas make it, and programs that start a profiler of their own."""

import functools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cases_clobber import COPIES, WAYS, clobbered, complaints, tallies
from checks import Case, Check, complete, equal, holds, unchanged
from harness import HERE, measure, run


def corpus(release: str) -> Iterator[Check]:
    """The program loads the cubins that lie beside it. With `spill`, every load and store is tracked."""
    with tempfile.TemporaryDirectory() as folder:
        for cubin in HERE.glob(f"{release}.*.cubin"):
            Path(folder, cubin.name.removeprefix(f"{release}.")).symlink_to(cubin)
        program = Path(folder, "corpus")
        program.symlink_to(HERE / "corpus")
        plain = run([str(program)])
        yield equal("plain run", (0, ""), (plain.status, plain.stderr))
        for strategy in ("fastest", "derived", "spill"):
            counted = measure([str(program)], variables={"GPUINST_STRATEGY": strategy})
            yield unchanged(plain, counted.run)
            yield complete(counted)
        for way in (WAYS["counting"], WAYS["random_spill"]):
            probed = clobbered([str(program), str(COPIES["corpus"][way.where])], way)
            yield equal("wrong outputs and faults", "", complaints(probed.run))
            yield unchanged(plain, probed.run)
            yield complete(probed)
            yield from tallies(probed, way)


def own_profiler(kind: str) -> Iterator[Check]:
    results = measure([sys.executable, str(HERE / "own_profiler.py"), kind])
    yield equal("status and output", (0, "9.0\n"), (results.run.status, results.run.stdout))
    yield holds("the cause", r"gpuinst: .*profiler.*: gpuinst is using CUPTI", results.run.stderr)
    yield equal("the launches before and after", 2, len(results.launches))


def cases() -> Iterator[Case]:
    for release in ("oldest", "newest"):
        yield Case(f"releases/corpus/{release}", functools.partial(corpus, release))
    for kind, needs in (("torch", ()), ("triton", ("triton",)), ("cupti", ())):
        yield Case(f"releases/own_profiler/{kind}", functools.partial(own_profiler, kind), ("torch", *needs))
