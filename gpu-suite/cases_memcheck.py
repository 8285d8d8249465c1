"""memcheck, against the faults that programs/faults.cu plants, and against compute-sanitizer."""

import functools
import re
import signal
import subprocess
from collections.abc import Iterator

from checks import Case, Check, complete, equal, holds, on_both, unchanged
from findings import as_planted, found, on_workloads
from harness import GPUINST, HERE, Results, measure, run, without_tool

FAULTS = str(HERE / "faults")
OTHERS = ("correct", "hangs", "leak", "unknown_memory")
# compute-sanitizer stops at a kernel's first fault, and misses tensor copies and these two overruns.
BEYOND_SANITIZER = ("both_ends", "into_neighbour", "after_large", "before_shared", "tensor_copy")


def checked(engine: str, name: str, *options: str) -> Results:
    return measure([FAULTS, name], f"--engine={engine}", *options, tool="memcheck", timeout=60)


def planted(engine: str, name: str) -> Iterator[Check]:
    results = checked(engine, name, "--error-exitcode=9")
    yield from as_planted(results, "faults.cu")
    yield equal("status", 9, results.run.status)
    if name == "together_again":
        yield equal("lanes that go on together", [["ffffffff"]], results.run.said("lanes"))


def sanitized(name: str) -> Iterator[Check]:
    finished = run(["compute-sanitizer", "--tool=memcheck", "--print-limit=1", FAULTS, name])
    line = finished.said("planted", "|")[0][0]
    yield holds("compute-sanitizer's line", rf"faults\.cu:{line}\b", finished.stdout[:1200])


def correct(engine: str) -> Iterator[Check]:
    results = checked(engine, "correct", "--error-exitcode=9")
    yield unchanged(without_tool([FAULTS, "correct"]), results.run)
    yield complete(results)
    yield equal("findings", "", str(results.rows("findings") or ""))


def unknown_memory(engine: str) -> Iterator[Check]:
    results = checked(engine, "unknown_memory", "--error-exitcode=9")
    yield unchanged(without_tool([FAULTS, "unknown_memory"]), results.run)
    yield equal("errors", "", str([row for row in found(results) if row["severity"] == "error"] or ""))


def leak(engine: str) -> Iterator[Check]:
    for severity, status in (("warning", 0), ("error", 9)):
        results = checked(engine, "leak", "--error-exitcode=9", f"--set=leaks={severity}")
        rows = [(row["severity"], row["kind"], row["place"]) for row in results.rows("findings")]
        yield equal("findings", [(severity, "leak", "428 bytes in 2 allocations")], rows)
        yield equal("status", status, results.run.status)


def unchecked_kernel(engine: str) -> Iterator[Check]:
    results = checked(engine, "write_after", "--skip-kernel=writes")
    rows = [(row["kind"], re.sub(" at 0x.*", "", row["place"])) for row in found(results)]
    place = "0 bytes after the end of the device allocation of 400 bytes"
    yield equal("findings", [("write to a guard band", place)], rows)


def interrupted(engine: str) -> Iterator[Check]:
    command = [
        "timeout",
        "--signal=KILL",
        "60",
        GPUINST,
        "run",
        "memcheck",
        f"--engine={engine}",
        "--",
        FAULTS,
        "hangs",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        first = next((line for line in process.stderr if "error" in line), "")
        process.send_signal(signal.SIGINT)
        process.stderr.read()
    yield holds(
        "what is printed while the kernel runs", "error: out-of-bounds write at .* in then_spins", first
    )
    yield equal("status", -signal.SIGINT, process.returncode)


def cases() -> Iterator[Case]:
    for name in (name for name in run([FAULTS]).stdout.split() if name not in OTHERS):
        yield from on_both(f"memcheck/{name}", planted, name)
        if name not in BEYOND_SANITIZER:
            yield Case(f"sanitizer/{name}", functools.partial(sanitized, name), ("compute-sanitizer",))
    for checks in (correct, unknown_memory, leak, unchecked_kernel, interrupted):
        yield from on_both(f"memcheck/{checks.__name__}", checks)
    yield from on_workloads("memcheck")
