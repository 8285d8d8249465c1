"""memcheck, against the faults that programs/faults.cu plants, and against compute-sanitizer."""

import functools
import re
import signal
import subprocess
import sys
from collections.abc import Iterator

from checks import Case, Check, complete, equal, holds, on_both, unchanged
from findings import as_planted, found, listed, on_marked, on_real_models, on_workloads, program
from harness import GPUINST, HERE, PACKAGE, Results, measure, run, without_tool, workload

FAULTS = str(HERE / "faults")
KINDS = r"out-of-bounds \w+(?: of local memory)?|\w+ after free"
CORRECT = ("correct", "of_the_driver", "late_unmap")
OTHERS = (*CORRECT, "forked", "hangs", "leak", "transfers", "wild_pointer")
# compute-sanitizer stops at a kernel's first fault, and misses tensor copies and some overruns.
BEYOND_SANITIZER: tuple[str, ...] = (
    "both_ends",
    "into_neighbour",
    "after_large",
    "before_shared",
    "tensor_copy",
)
BEYOND_SANITIZER += ("read_and_write", "far_end_of_band", "after_graph_free")


def checked(engine: str, name: str, *options: str) -> Results:
    return measure([FAULTS, name], f"--engine={engine}", *options, tool="memcheck", timeout=60)


def planted(engine: str, name: str) -> Iterator[Check]:
    results = checked(engine, name, "--error-exitcode=9")
    yield from as_planted(results, "faults.cu")
    yield equal("status", 9, results.run.status)
    if name == "in_late_replay":
        yield equal("its launch", [199], [row["launch"] for row in found(results)])
    if name == "together_again":
        yield equal("lanes that go on together", [["ffffffff"]], results.run.said("lanes"))


def sanitized(name: str) -> Iterator[Check]:
    finished = run(["compute-sanitizer", "--tool=memcheck", "--print-limit=1", FAULTS, name])
    line = finished.said("planted", "|")[0][0]
    yield holds("compute-sanitizer's line", rf"faults\.cu:{line}\b", finished.stdout[:1200])


def aborted(engine: str) -> Iterator[Check]:
    finished = run([GPUINST, "run", "memcheck", f"--engine={engine}", "--", FAULTS, "wild_pointer"])
    line = finished.said("planted", "|")[0][0]
    findings = re.findall(r"gpuinst: (\w+: .*) at .*faults\.cu:(\d+)", finished.stderr)
    yield equal("findings", [("error: out-of-bounds read", line)], findings)


def forked(engine: str) -> Iterator[Check]:
    results = checked(engine, "forked", "--error-exitcode=9")
    yield equal("the worker", [["finished"]], results.run.said("worker"))
    yield equal(
        "errors", ["out-of-bounds write"], re.findall(r"gpuinst: error: (.*) at ", results.run.stderr)
    )
    yield equal("status", 9, results.run.status)


def correct(engine: str, name: str) -> Iterator[Check]:
    results = checked(engine, name, "--error-exitcode=9")
    yield unchanged(without_tool([FAULTS, name]), results.run)
    yield complete(results)
    yield equal("findings", "", str(results.rows("findings") or ""))


def transfers(engine: str) -> Iterator[Check]:
    results = checked(engine, "transfers")
    yield unchanged(without_tool([FAULTS, "transfers"]), results.run)
    planted = sorted((name, kind, 1) for name, _, kind in results.run.said("call", "|") if kind)
    seen = sorted((row["place"], row["kind"], row["times"]) for row in found(results))
    yield equal("findings", planted or "something planted", seen)


def double_free() -> Iterator[Check]:
    rows = found(measure(program("regions.cu", "double_free"), tool="memcheck"))
    yield equal("findings", [("free_kept()", "double free")], [(row["kernel"], row["kind"]) for row in rows])


def under_pytest() -> Iterator[Check]:
    """The hook is that of docs/python.md."""
    options = ("-q", "-p", "no:cacheprovider", "-p", "checked_tests", str(HERE / "checked_tests.py"))
    variables = {**PACKAGE, "PYTHONPATH": f"{PACKAGE['PYTHONPATH']}:{HERE}"}
    printed = run([sys.executable, "-m", "pytest", *options], variables).stdout
    yield holds("its verdicts", r"FAILED \S*::test_overruns .*\n1 failed, 3 passed", printed)


def cupy_arrays() -> Iterator[Check]:
    rows = measure(program("library_faults.py", "cupy_arrays"), tool="memcheck").rows("findings")
    kinds = [(row["kernel"], row["kind"]) for row in rows]
    yield equal("findings", [("overrun", "out-of-bounds write"), ("stale", "write after free")], kinds)
    lines = r"allocated .* by cupy_arrays \(.*:22\); it was freed .* by cupy_arrays \(.*:25\)"
    yield holds("their details", lines, listed(rows))


def freed_between_replays() -> Iterator[Check]:
    results = measure(program("library_faults.py", "freed_between_replays"), tool="memcheck")
    # Each of the last three replays has one launch, whose threads write 100 numbers in all.
    last = int(re.findall(r"(\d+) launches seen", results.run.stderr)[0]) - 1
    rows = [(row["kind"], row["launch"], row["times"]) for row in found(results)]
    yield equal("findings", {("write after free", last - 2)}, {row[:2] for row in rows})
    yield equal("their times", 300, sum(row[2] for row in rows))


def jax_arrays() -> Iterator[Check]:
    variables = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    results = measure(program("library_faults.py", "jax_arrays"), tool="memcheck", variables=variables)
    yield holds("what it says", "tensors of XLA, which JAX uses, cannot be told apart", results.run.stderr)
    yield equal("findings, leaks too", "", listed(results.rows("findings")))


def caches_do_not_leak() -> Iterator[Check]:
    results = measure(workload("transformer", 2), tool="memcheck")
    yield complete(results)
    yield equal("findings, leaks too", "", listed(results.rows("findings")))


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
    for name in CORRECT:
        yield from on_both(f"memcheck/{name}", correct, name)
    peer = "--tool=memcheck --destroy-on-device-error=kernel"
    yield from on_marked("memcheck", "regions.cu", KINDS, peer)
    yield from on_marked("memcheck", "tensor_faults.py", KINDS, peer, least=0)
    yield Case("memcheck/double_free", double_free)
    yield Case("memcheck/under_pytest", under_pytest, ("torch", "triton", "pytest"))
    yield Case("memcheck/cupy_arrays", cupy_arrays, ("cupy",))
    yield Case("memcheck/freed_between_replays", freed_between_replays, ("torch",))
    yield Case("memcheck/jax_arrays", jax_arrays, ("jax",))
    yield Case("memcheck/caches_do_not_leak", caches_do_not_leak, ("torch",))
    yield from on_real_models("memcheck")
    for checks in (aborted, forked, transfers, leak, unchecked_kernel, interrupted):
        yield from on_both(f"memcheck/{checks.__name__}", checks)
    yield from on_workloads("memcheck")
