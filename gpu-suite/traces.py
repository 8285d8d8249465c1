"""Runs a program under one of the trace tools, and reads the trace through `gpuinst export`."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from checks import Check, complete, equal
from harness import GPUINST, Failed, Json, Results, measure_into, run, settings, table

# The value of each lane that takes part.
Lanes = Mapping[int, int]


@dataclass(frozen=True)
class Trace:
    results: Results
    # The rows of the export's tables. The events are in order, and in one list for each launch.
    launches: list[Json]
    events: list[list[Json]]
    nvbit_lines: list[str]

    def printed(self) -> list[Json]:
        return self.results.run.records()


def export(folder: str, *options: str) -> list[str]:
    finished = run([GPUINST, "export", folder, *options], timeout=300)
    if finished.status != 0:
        raise Failed(f"the export failed: {finished.stderr[-400:]}")
    return finished.stdout.splitlines()


def trace(
    tool: str,
    engine: str,
    command: Sequence[str],
    *flags: str,
    formats: Sequence[str] = ("jsonl",),
    **options: object,
) -> Trace:
    """Events are exported only in `formats`."""
    with tempfile.TemporaryDirectory() as folder:
        flags = (f"--engine={engine}", *flags, *settings(**options))
        results = measure_into(folder, command, *flags, tool=tool, timeout=300)
        rows = map(json.loads, export(folder, "--format=jsonl", "--table=launches"))
        launches = sorted(rows, key=lambda launch: launch["launch"])
        lines = {name: export(folder, f"--format={name}") for name in formats}
    events: dict[int, list[Json]] = {launch["launch"]: [] for launch in launches}
    for event in sorted(map(json.loads, lines.get("jsonl", [])), key=lambda event: event["event"]):
        events[event["launch"]].append(event)
    return Trace(results, launches, list(events.values()), lines.get("nvbit", []))


def stored(traced: Trace, has_every_launch: bool = True) -> Iterator[Check]:
    """The program ended well, and the trace has every event that the tool reported."""
    finished = traced.results.run
    yield equal("status", "0", f"{finished.status} {finished.stderr[-600:]}" if finished.status else "0")
    if has_every_launch:
        yield complete(traced.results)
    reported = {it["number"]: (table(it, "trace")[0]["events"], 0, None) for it in traced.results.launches}
    found = {it["launch"]: (it["events"], it.get("dropped"), it.get("problem")) for it in traced.launches}
    yield equal("events, drops and problem of each launch", reported, found)


def mask(lanes: Iterable[int]) -> int:
    return sum(1 << lane for lane in lanes)


def lanes_of(event: Json) -> dict[int, int]:
    values = event.get("addresses") or event.get("lane_values") or []
    lanes = {lane: int(value, 16) for lane, value in enumerate(values) if value is not None}
    if values and mask(lanes) != event["mask"]:
        raise Failed(f"an event's values do not fit its mask: {event}")
    return lanes


def text(lanes: Lanes) -> str:
    """The mask, the lowest value, and each lane's distance from that."""
    lowest = min(lanes.values(), default=0)
    distances = ",".join(f"{lanes[lane] - lowest:x}" for lane in sorted(lanes))
    return f"{mask(lanes):08x} {lowest:#x}+{distances}"


def warps(threads: int) -> Iterator[tuple[int, dict[int, int]]]:
    """Each warp of a block, with the thread of each of its lanes."""
    for warp, first in enumerate(range(0, threads, 32)):
        yield warp, dict(enumerate(range(first, min(first + 32, threads))))


def same_items(what: str, expected: Iterable[object], seen: Iterable[object]) -> Check:
    """In any order. A failure shows the first that are missing, and the first that should not be there."""
    wanted, found = Counter(map(str, expected)), Counter(map(str, seen))

    def describe(items: Counter[str], others: Counter[str]) -> str:
        alone = sorted((items - others).elements())
        examples = "".join(f"\n    {item}" for item in alone[:6])
        return f"{items.total()} items" + (f", {len(alone)} only here:{examples}" if alone else "")

    return Check(what, describe(wanted, found), describe(found, wanted), wanted == found and bool(wanted))
