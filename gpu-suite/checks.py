"""What a case of the suite is, and what it gives."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from harness import Results, Run


@dataclass(frozen=True)
class Check:
    what: str
    expected: str
    seen: str
    passed: bool


@dataclass(frozen=True)
class Case:
    name: str
    checks: Callable[[], Iterable[Check]]
    # The programs, Python modules and files without which it is skipped.
    needs: tuple[str, ...] = ()
    # "native", "nvbit" or "both".
    engine: str = "native"


def on_both(
    name: str, checks: Callable[..., Iterable[Check]], *more: object, needs: tuple[str, ...] = ()
) -> Iterator[Case]:
    """A case for each engine, which `checks` gets before `more`."""
    yield Case(name, functools.partial(checks, "native", *more), needs)
    yield Case(f"nvbit/{name}", functools.partial(checks, "nvbit", *more), needs, "nvbit")


def _brief(value: object) -> str:
    if isinstance(value, list | dict) and len(str(value)) > 40:
        return f"{len(value)} items"
    return f"{value:,}" if type(value) is int else str(value)


def equal(what: str, expected: object, seen: object) -> Check:
    if expected != seen and isinstance(expected, dict) and isinstance(seen, dict):
        expected, seen = sorted(expected.items()), sorted(seen.items())
    if expected != seen and isinstance(expected, list) and isinstance(seen, list):
        pairs = zip([*expected, None], [*seen, None], strict=False)
        index, (ours, theirs) = next((i, pair) for i, pair in enumerate(pairs) if pair[0] != pair[1])
        return Check(what, f"{len(expected)} items, [{index}] {ours}", f"{len(seen)} items, {theirs}", False)
    return Check(what, _brief(expected), _brief(seen), expected == seen)


def holds(what: str, pattern: str, text: str) -> Check:
    found = re.search(pattern, text)
    return Check(what, pattern, found[0] if found else text[-1400:], bool(found))


def same_checksums(plain: Run, instrumented: Run) -> Check:
    sums = [
        re.findall(r"^RESULT (\w+) .*checksum=(\w+)", run.stdout, re.MULTILINE)
        for run in (plain, instrumented)
    ]
    return equal("checksums", sums[0] or "some", sums[1])


def unchanged(plain: Run, instrumented: Run) -> Check:
    lines = [[*run.stdout.splitlines(), f"status {run.status}"] for run in (plain, instrumented)]
    return equal("output and status", *lines)


def complete(results: Results) -> Check:
    """Every launch that was seen has a result."""
    reasons = [reason["reason"] for kind in ("skipped", "lost") for reason in results.account.get(kind, [])]
    if len(results.launches) != (seen := results.account.get("seen")) or not seen:
        reasons.append(results.run.stderr[-1200:])
    return Check(
        "launches with a result",
        str(seen),
        " ".join([str(len(results.launches)), *reasons]),
        not reasons,
    )
