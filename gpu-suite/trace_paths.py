"""bb_trace, against the paths that the source of programs/paths.cu implies."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterator

from checks import Check, equal, unchanged
from harness import HERE, PROBE_TESTS, Json, measure, settings, table, without_tool
from traces import Trace, mask, same_items, stored, trace, warps

PATHS = [str(HERE / "paths")]
BLOCKS, THREADS = 2, 80


@functools.cache
def listing(engine: str) -> list[Json]:
    """The instructions of the kernel and its callee, which share a section."""
    results = measure(PATHS, f"--engine={engine}", *settings(mode="describe"), tool=PROBE_TESTS)
    return table(results.launches[0], "instructions")


def marker(engine: str, step: int) -> Json:
    found = (it for it in listing(engine) if it["opcode"] == "PMTRIG")
    return next(it for it in found if f"Integer({1 << step})" in it["operands"])


def start(engine: str, instruction: Json) -> int:
    """The offset of the block that holds it."""
    block = (instruction["function"], instruction["block"])
    return next(int(it["offset"], 16) for it in listing(engine) if (it["function"], it["block"]) == block)


def each_warp() -> Iterator[tuple[int, int, dict[int, int]]]:
    """The block, the warp, and the kernel's `t` in each lane."""
    for block in range(BLOCKS):
        for warp, threads in warps(THREADS):
            yield block, warp, {lane: thread + block for lane, thread in threads.items()}


def path(t: int) -> list[int]:
    branch = [2] * (t % 4) if t % 2 else [3]
    return [1, *branch, *[4] * (t % 8 if t % 8 < 3 else 0), *[5] * (t % 5 != 0)]


def of_paths(engine: str, traced: Trace) -> Iterator[Check]:
    steps = {start(engine, marker(engine, step)): step for step in range(1, 6)}
    visits = [
        (it["block"], it["warp"], steps[it["pc"]], it["mask"]) for it in traced.events[0] if it["pc"] in steps
    ]
    # A warp may take the two sides of a branch in either order, but each of its threads has one path.
    expected = {
        (block, warp, lane): path(t) for block, warp, lanes in each_warp() for lane, t in lanes.items()
    }
    seen = {
        (block, warp, lane): [it[2] for it in visits if it[:2] == (block, warp) and it[3] >> lane & 1]
        for block, warp, lane in expected
    }
    yield equal("the path of each thread", expected, seen)
    masks = [
        (block, warp, step, mask(lane for lane, t in lanes.items() if path(t).count(step) > times))
        for block, warp, lanes in each_warp()
        for step in steps.values()
        for times in range(3)
    ]
    yield same_items("block, warp, step and mask", [it for it in masks if it[3]], visits)
    callees = {
        steps[it["pc"]]: "detour" in it.get("callee", "") for it in traced.events[0] if it["pc"] in steps
    }
    yield equal("steps in the callee", {step: step == 4 for step in steps.values()}, callees)


def everywhere(engine: str) -> Iterator[Check]:
    traced = trace("bb_trace", engine, PATHS)
    yield from stored(traced)
    yield unchanged(without_tool(PATHS), traced.results.run)
    yield from of_paths(engine, traced)
    counted = table(measure(PATHS, f"--engine={engine}", tool="bb_count").launches[0], "blocks")
    executions = {(int(row["offset"], 16), row["block"]): row["executions"] for row in counted}
    visits = Counter((it["pc"], it["basic_block"]) for it in traced.events[0])
    yield equal("visits of each block: bb_count, trace", executions, dict(visits))


def chosen(engine: str) -> Iterator[Check]:
    def line(instruction: Json) -> int:
        found = re.search(r"paths\.cu:(\d+)", instruction["source"])
        return int(found[1]) if found else 0

    def threads(traced: Trace) -> list[tuple[int, int, int, int]]:
        events = traced.events[0]
        return [
            (it["pc"], it["block"], it["warp"], n) for it in events for n in range(32) if it["mask"] >> n & 1
        ]

    two, three, four, five = (marker(engine, step) for step in (2, 3, 4, 5))
    choices: dict[str, Callable[[Json], bool]] = {
        f"{two['block']},{three['offset']},paths.cu:{line(five)}": lambda it: (
            it["block"] == two["block"] or it == three or line(it) == line(five)
        ),
        f"detour@0..{four['block']},:{line(two)}..{line(three)}": lambda it: (
            "detour" in it["function"]
            and int(it["block"]) < int(four["block"])
            or line(two) <= line(it) < line(three)
        ),
    }
    whole = threads(trace("bb_trace", engine, PATHS))
    for places, is_chosen in choices.items():
        traced = trace("bb_trace", engine, PATHS, at=places, blocks="1")
        yield from stored(traced)
        starts = {start(engine, it) for it in listing(engine) if is_chosen(it)}
        expected = [it for it in whole if it[0] in starts and it[1] == 1]
        yield same_items(f"offset, block, warp and lane at {places}", expected, threads(traced))
