"""thread_time, against the clocks that the threads of programs/timed.cu read, and CUDA's events."""

import csv
import json
import math
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from checks import Case, Check, complete, equal, on_both
from harness import (
    HERE,
    SAXPY_THREADS,
    Json,
    Results,
    Run,
    measure,
    measure_into,
    settings,
    table,
    without_tool,
    workload,
)
from traces import export

TIMED = str(HERE / "timed")
# A block's number, and then that of a warp or thread in it.
Id = tuple[int, ...]
# For the launches of `whole` that have one: the block and the warp that work ten times longer.
SLOW = {2: (2, 1), 3: (2, 1), 4: (77, 1), 5: (77, 1), 6: (1, 0), 7: (1, 0)}


@dataclass(frozen=True)
class Own:
    """What the threads of one launch have read."""

    microseconds: float
    cycles: Mapping[Id, int]
    in_region: Mapping[Id, int]
    sms: Mapping[int, int]


def readings(finished: Run, per: str) -> list[Own]:
    threads, launches = iter(finished.said("thread")), []
    for blocks, size, microseconds in finished.said("launch"):
        spans, sms = defaultdict(list), {}
        for _ in range(int(blocks) * int(size)):
            index, sm, *span = map(int, next(threads))
            block, thread = divmod(index, int(size))
            spans[{"thread": (block, thread), "warp": (block, thread // 32), "block": (block,)}[per]].append(
                span
            )
            sms[block] = sm
        cycles = {key: max(it[1] for it in each) - min(it[0] for it in each) for key, each in spans.items()}
        in_region = {key: max(it[2] for it in each) for key, each in spans.items()}
        launches.append(Own(float(microseconds), cycles, in_region, sms))
    return launches


def within(what: str, pairs: list[tuple[float, float]], percent: float = 2) -> Check:
    worst = max(100 * abs(seen - own) / max(own, 1) for own, seen in pairs)
    return Check(f"{what}, {len(pairs)} values", f"within {percent} %", f"{worst:.3f} %", worst <= percent)


def statistics(launch: Json) -> dict[str, int]:
    return {row["statistic"]: row["cycles"] for row in table(launch, "time")}


def intact(name: str, results: Results) -> Iterator[Check]:
    yield equal("results", without_tool([TIMED, name]).said("result"), results.run.said("result"))
    yield complete(results)


def summed(engine: str, per: str) -> Iterator[Check]:
    results = measure([TIMED, "whole"], f"--engine={engine}", *settings(per=per), tool="thread_time")
    yield from intact("whole", results)
    both = list(zip(readings(results.run, per), results.launches, strict=True))
    timed = [table(launch, per + "s")[0]["timed"] for _, launch in both]
    yield equal("how many were timed", [len(own.cycles) for own, _ in both], timed)
    pairs: list[tuple[float, float]] = []
    for own, launch in both:
        cycles, seen = sorted(own.cycles.values()), statistics(launch)
        pairs += [
            (cycles[0], seen["min"]),
            (sum(cycles) / len(cycles), seen["mean"]),
            (cycles[-1], seen["max"]),
        ]
    yield within("min, mean and max", pairs)
    pairs = [
        (
            sorted(own.cycles.values())[math.ceil(rank * len(own.cycles) / 100) - 1],
            statistics(launch)[f"p{rank}"],
        )
        for own, launch in both
        for rank in (50, 90, 99)
    ]
    yield within("percentiles", pairs, 2 + 100 / 32)
    slowest = [table(results.launches[number], "slowest")[0] for number in SLOW]
    named = [(row["block"], row.get("warp", row.get("thread", 0) // 32)) for row in slowest]
    yield equal("the slowest", [(block, warp * (per != "block")) for block, warp in SLOW.values()], named)


def listed(engine: str, per: str, name: str) -> Iterator[Check]:
    region = {"from": "timed.cu:1000", "to": "timed.cu:1002"} if name == "region" else {}
    options = (f"--engine={engine}", *settings(per=per, trace="true", **region))
    with tempfile.TemporaryDirectory() as folder:
        results = measure_into(folder, [TIMED, name], *options, tool="thread_time", timeout=60)
        rows = list(csv.DictReader(export(folder, "--format=csv", "--table=times")))
        events = json.loads("".join(export(folder, "--format=perfetto")))["traceEvents"]
    yield from intact(name, results)
    own = readings(results.run, per)
    seen = {
        (int(row["launch"]), *(int(row[it]) for it in dict.fromkeys(("block", per)))): row for row in rows
    }
    expected = {
        (number, *key): cycles
        for number, launch in enumerate(own)
        for key, cycles in (launch.in_region if region else launch.cycles).items()
        if cycles
    }
    yield equal("rows", sorted(expected), sorted(seen))
    yield within("cycles", [(cycles, int(seen[key]["cycles"])) for key, cycles in expected.items()])
    yield equal("SMs", [own[key[0]].sms[key[1]] for key in seen], [int(row["sm"]) for row in seen.values()])
    groups = {it["pid"]: it["args"]["name"] for it in events if it["name"] == "process_name"}
    blocks = [it for it in events if it["name"].startswith("launch ")]
    placed = {(it["args"]["launch"], it["args"]["block"]): int(groups[it["pid"]][3:6]) for it in blocks}
    yield equal("the timeline", {key[:2]: own[key[0]].sms[key[1]] for key in expected}, placed)


def clock_rate(engine: str) -> Iterator[Check]:
    results = measure([TIMED, "lasting"], f"--engine={engine}", tool="thread_time")
    longest = table(results.launches[1], "time")[-1]
    yield within(
        "microseconds", [(readings(results.run, "warp")[1].microseconds, longest["cycles"] / longest["MHz"])]
    )


def crowded(engine: str, per: str, count: int) -> Iterator[Check]:
    """A launch with the most classes and histograms."""
    results = measure(workload("saxpy", 2), f"--engine={engine}", *settings(per=per), tool="thread_time")
    yield complete(results)
    for launch in results.launches:
        yield equal("how many were timed", count, table(launch, per + "s")[0]["timed"])
        rising = [statistics(launch)[name] for name in ("min", "p50", "p90", "p99", "max")]
        yield equal("statistics in order", sorted(rising), rising)
        # Half of the runs take at least the median.
        mean = statistics(launch)["mean"]
        yield equal("the mean is possible", True, max(rising[0], 0.48 * rising[1]) <= mean <= rising[-1])


def cases() -> Iterator[Case]:
    for per, threads in (("thread", 1), ("warp", 32), ("block", 256)):
        yield from on_both(f"thread_time/{per}s", summed, per)
        yield from on_both(f"thread_time/many_{per}s", crowded, per, SAXPY_THREADS // threads)
    yield from on_both("thread_time/table", listed, "thread", "whole")
    yield from on_both("thread_time/region", listed, "warp", "region")
    yield from on_both("thread_time/clock_rate", clock_rate)
