"""Each way to install gpuinst, made in a clean folder, and the tool that `gpuinst new` makes.

`cargo xtask installs` leaves what they need in a folder, which GPUINST_INSTALLS names. By default that
is `installs` beside this file.
"""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from checks import Case, Check, complete, equal, same_checksums
from harness import (
    HERE,
    SAXPY_THREADS,
    Failed,
    Results,
    Variables,
    histogram,
    measure,
    results_of,
    run,
    without_tool,
    workload,
)

INSTALLS = Path(os.environ.get("GPUINST_INSTALLS") or HERE / "installs").resolve()
OWN_TOOL = INSTALLS / "libmy_tool.so"


def succeed(*command: str | Path) -> str:
    finished = run([str(word) for word in command])
    if finished.status != 0:
        raise Failed(f"{command} ended with {finished.status}: {finished.stderr[-800:]}")
    return finished.stdout


def from_archive(archive: Path, prefix: Path) -> None:
    succeed("tar", "--strip-components=1", "-xf", archive, "-C", prefix)


def from_wheel(wheel: Path, prefix: Path) -> None:
    """The machine may have no network, so the wheel's dependencies are left to it."""
    succeed(sys.executable, "-m", "venv", "--without-pip", prefix)
    pip = (sys.executable, "-m", "pip", "--python", prefix / "bin/python")
    succeed(*pip, "install", "--no-index", "--no-deps", wheel)


def from_cargo(program: Path, prefix: Path) -> None:
    """The machine may have no cargo, so this is what that installed elsewhere."""
    (prefix / "bin").mkdir()
    # A copy made by this process could still be open in another case's child, and then not start.
    succeed("install", program, prefix / "bin/gpuinst")


def stored(gpuinst: Path, command: Sequence[str], variables: Variables) -> Results:
    """Runs `command` in an empty folder, and has `gpuinst` read what was stored."""
    with tempfile.TemporaryDirectory() as folder:
        finished = run(["env", "-C", folder, *command], {**variables, "GPUINST_OUT": "results"})
        if not any(Path(folder).glob("results/*")):
            raise Failed(f"nothing was stored: {finished.stderr[-800:]}")
        printed = succeed(gpuinst, "report", Path(folder, "results"), "--format=json", "--by=launch")
    (process,) = json.loads(printed)["processes"]
    return results_of(finished, process)


def installed(install: Callable[[Path, Path], None], pattern: str) -> Iterator[Check]:
    with tempfile.TemporaryDirectory() as folder:
        install(max(INSTALLS.glob(pattern)), Path(folder))
        gpuinst, script = Path(folder, "bin/gpuinst"), workload("transformer", 2)
        results = stored(gpuinst, [str(gpuinst), "run", "opcode_hist", "--", *script], {})
        yield same_checksums(without_tool(script), results.run)
        yield complete(results)
        yield equal("launches without counts", 0, sum(not histogram(it) for it in results.launches))

        library = Path(succeed(gpuinst, "tools", "--path", "opcode_hist").rstrip("\n"))
        alone = stored(gpuinst, workload("saxpy", 2), {"CUDA_INJECTION64_PATH": str(library)})
        counts = [histogram(launch).get("FFMA") for launch in alone.launches]
        yield equal("saxpy's FFMA, with the library alone", [SAXPY_THREADS // 32] * 2, counts)
        if library.parent.name.startswith("gpuinst-tools-"):
            shutil.rmtree(library.parent)


def own_tool() -> Iterator[Check]:
    # Each of sgemm's threads loads a float of both matrices for each of 64 tiles.
    for name, threads, loads in (("saxpy", SAXPY_THREADS, 2), ("sgemm", 1024 * 1024, 2 * 64)):
        results = measure(workload(name, 2), tool=str(OWN_TOOL))
        yield same_checksums(without_tool(workload(name, 2)), results.run)
        yield complete(results)
        for launch in results.launches:
            yield equal(f"{name}'s loaded bytes", 4 * loads * threads, histogram(launch).get("loaded"))
            yield equal(f"{name}'s stored bytes", 4 * threads, histogram(launch).get("stored"))


def cases() -> Iterator[Case]:
    for name, install, pattern, needs in (
        ("archive", from_archive, "gpuinst-*.tar.gz", ("torch",)),
        ("wheel", from_wheel, "gpuinst-*.whl", ("torch", "pip")),
        ("cargo", from_cargo, "gpuinst", ("torch",)),
    ):
        yield Case(f"install/{name}", partial(installed, install, pattern), (*needs, str(INSTALLS / pattern)))
    yield Case("install/new", own_tool, (str(OWN_TOOL),))
