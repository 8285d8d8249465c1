"""nan_check, against what programs/specials.cu and programs/specials.py plant."""

import re
import sys
from collections.abc import Iterator

from checks import Case, Check, complete, equal, on_both, unchanged
from findings import as_planted, found, on_workloads
from harness import HERE, measure, without_tool

SPECIALS = str(HERE / "specials")


def scenario(engine: str, name: str) -> Iterator[Check]:
    results = measure([SPECIALS, name], f"--engine={engine}", tool="nan_check")
    yield unchanged(without_tool([SPECIALS, name]), results.run)
    yield complete(results)
    if name == "planted":
        yield from as_planted(results, "specials.cu")
    else:
        yield equal("findings", "", str(found(results) or ""))


def in_python() -> Iterator[Check]:
    command = [sys.executable, str(HERE / "specials.py")]
    results = measure(command, "--engine=native", tool="nan_check")
    yield unchanged(without_tool(command), results.run)
    yield complete(results)
    unexplained = found(results)
    for kind, kernel, place in results.run.said("planted", "|") or [["something planted", "", ""]]:
        rows = [
            row
            for row in unexplained
            if row["kind"] == kind and re.search(kernel, row["kernel"]) and re.search(place, row["place"])
        ]
        unexplained = [row for row in unexplained if row not in rows]
        yield Check(f"{kind} in {kernel}", "found", rows[0]["details"] if rows else "none", bool(rows))
    yield equal("other findings", "", str(unexplained or ""))


def cases() -> Iterator[Case]:
    for name in ("planted", "innocent"):
        yield from on_both(f"nan_check/{name}", scenario, name)
    yield Case("nan_check/python", in_python, ("torch", "triton"))
    yield from on_workloads("nan_check")
