"""initcheck, against the bugs of programs/unwritten.cu and tensor_reads.py, and against compute-sanitizer."""

from collections.abc import Iterator

from checks import Case, Check, equal, holds
from findings import found, listed, on_marked, on_real_models, on_workloads, program
from harness import measure

KINDS = "uninitialized read(?: of shared memory)?"


def empty_tensor() -> Iterator[Check]:
    rows = found(measure(program("library_faults.py", "empty"), tool="initcheck"))
    yield equal("findings", ["uninitialized read"], [row["kind"] for row in rows])
    lines = r"allocated before launch 1 by empty \(.*:11\); launched in aten::add_ from empty \(.*:12\)"
    yield holds("its details", lines, listed(rows))


def unchecked_writer() -> Iterator[Check]:
    results = measure(program("unwritten.cu", "correct"), "--skip-kernel=fill", tool="initcheck")
    yield equal("findings", "", listed(found(results)))


def no_room() -> Iterator[Check]:
    results = measure(
        program("unwritten.cu", "correct"), "--set=shadow=0", "--error-exitcode=9", tool="initcheck"
    )
    yield equal("findings", ["not checked"], [row["kind"] for row in found(results)])
    yield equal("status", 9, results.run.status)


def cases() -> Iterator[Case]:
    yield from on_marked("initcheck", "unwritten.cu", KINDS, "--tool=initcheck")
    yield from on_marked("initcheck", "tensor_reads.py", KINDS, "--tool=initcheck", least=0)
    yield Case("initcheck/empty_tensor", empty_tensor, ("torch",))
    yield Case("initcheck/unchecked_writer", unchecked_writer)
    yield Case("initcheck/no_room", no_room)
    yield from on_real_models("initcheck")
    yield from on_workloads("initcheck")
