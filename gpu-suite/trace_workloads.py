"""mem_trace on the workloads: against mem_profile, the other engine, and a plain run."""

from collections.abc import Iterator

from cases_engines import ENGINES
from cases_memory import total
from checks import Check, equal
from harness import EVERY_KERNEL, Json, measure, without_tool, workload
from traces import lanes_of, same_items, stored, trace


def as_many_as_requests(engine: str) -> Iterator[Check]:
    command = workload("reduce", 2)
    traced = trace("mem_trace", engine, command, formats=())
    yield from stored(traced)
    profiled = measure(command, f"--engine={engine}", tool="mem_profile")
    requests = [total(it, "global", "requests") + total(it, "shared", "requests") for it in profiled.launches]
    yield equal("requests, events", requests, [it["events"] for it in traced.launches])
    yield equal("checksum", without_tool(command).field("checksum"), traced.results.run.field("checksum"))


def by_thread(events: list[Json]) -> dict[tuple[int, int, int], list[tuple[object, ...]]]:
    """Where threads meet may differ between runs, and so may the address of each array."""
    lowest: dict[int, int] = {}
    for it in events:
        lowest[it["pc"]] = min(lowest.get(it["pc"], 1 << 64), *lanes_of(it).values())
    threads: dict[tuple[int, int, int], list[tuple[object, ...]]] = {}
    for it in events:
        for lane, address in lanes_of(it).items():
            what = (it["pc"], it["opcode"], it["space"], it["kind"], it["width"], it.get("line"))
            threads.setdefault((it["block"], it["warp"], lane), []).append(
                (*what, address - lowest[it["pc"]])
            )
    return threads


def same_events() -> Iterator[Check]:
    kernels = ("stencil", "gather", "reduce")
    flag = f"--kernel={'|'.join(kernels)}"
    both = [trace("mem_trace", engine, EVERY_KERNEL, flag, blocks="0..2,129,2047") for engine in ENGINES]
    for traced in both:
        yield from stored(traced, has_every_launch=False)
        yield equal("launches", 2 * len(kernels), len(traced.launches))
    for index, kernel in enumerate(kernels):
        native, nvbit = (by_thread(traced.events[2 * index]).items() for traced in both)
        yield same_items(f"{kernel}: each thread's accesses", native, nvbit)
        yield equal(f"{kernel}: threads", 4 * 256, len(native))


def of_model(name: str) -> Iterator[Check]:
    command = workload(name, 2)
    traced = trace("mem_trace", "native", command, formats=())
    yield from stored(traced)
    yield equal("checksum", without_tool(command).field("checksum"), traced.results.run.field("checksum"))
    yield equal("kernels without events", [], [it["kernel"] for it in traced.launches if not it["events"]])
