"""Several tools at once, against a plain run and against each tool alone."""

import functools
from collections.abc import Iterator, Sequence

from checks import Case, Check, complete, equal, holds, on_both, same_checksums, unchanged
from harness import (
    HERE,
    Json,
    Results,
    each_process,
    measure,
    results_of,
    table,
    without_tool,
    workload,
)

REPEATED = str(HERE / "repeated")
TOOLS = ("opcode_hist", "mem_profile", "thread_time")


def together(engine: str, command: Sequence[str], tools: Sequence[str] = TOOLS) -> dict[str, Results]:
    finished, processes = each_process(",".join(tools), command, f"--engine={engine}")
    stored = {it["header"]["tool"]: results_of(finished, it) for it in processes}
    return {tool: stored[tool] for tool in tools}


def counts(launch: Json) -> object:
    is_timed = launch["tables"] and launch["tables"][0]["name"] == "warps"
    return launch["number"], table(launch, "warps")[0]["timed"] if is_timed else launch["tables"]


def as_alone(engine: str, command: Sequence[str]) -> Iterator[Check]:
    each = together(engine, command)
    yield unchanged(without_tool(command), each[TOOLS[0]].run)
    for tool, results in each.items():
        yield complete(results)
        alone = measure(command, f"--engine={engine}", tool=tool)
        yield equal(f"{tool}'s counts", *([counts(it) for it in way.launches] for way in (alone, results)))


def with_checks() -> Iterator[Check]:
    command = workload("transformer", 2)
    each = together("native", command, ("opcode_hist", "memcheck", "nan_check"))
    yield same_checksums(without_tool(command), each["opcode_hist"].run)
    for tool, results in each.items():
        yield complete(results)
        errors = [row for row in results.rows("findings") if row["severity"] == "error"]
        yield equal(f"{tool}'s errors", "", str(errors or ""))


def once(engine: str, name: str, reasons: Sequence[str]) -> Iterator[Check]:
    first, *later = together(engine, [REPEATED, name]).values()
    yield unchanged(without_tool([REPEATED, name]), first.run)
    yield complete(first)
    for results in later:
        yield equal("results of a later tool", 0, len(results.launches))
        for reason in reasons:
            yield holds("its account", reason, str(results.account.get("skipped")))


def cases() -> Iterator[Case]:
    yield from on_both("passes/updates", as_alone, [REPEATED, "updates"])
    yield from on_both("passes/only_once", once, "only_once", ("printf", "host memory", "graph"))
    yield Case("passes/no_room", functools.partial(once, "native", "no_room", ("no room for a copy",)))
    yield Case("passes/transformer", with_checks, ("torch",))
