"""Compares what a checking tool has found with what a program says that it has planted."""

import functools
from collections.abc import Iterator, Sequence

from checks import Case, Check, complete, equal, holds, same_checksums
from harness import EVERY_KERNEL, MODELS, Json, Results, every_model, measure, without_tool, workload


def found(results: Results) -> list[Json]:
    """Without leaks: a program whose kernel has failed can free nothing."""
    return [row for row in results.rows("findings") if row["kind"] != "leak"]


def as_planted(results: Results, file: str) -> Iterator[Check]:
    planted, rows = results.run.said("planted", "|"), found(results)
    seen = {(row["place"].split("/")[-1], row["kind"]): row for row in rows}
    expected = {(f"{file}:{line}", kind) for line, _, _, kind, _ in planted}
    extra = [
        f"{row['kind']} at {row['place']}: {row['details']}"
        for key, row in seen.items()
        if key not in expected
    ]
    yield equal("other findings", "" if planted else "something planted", " / ".join(extra))
    for line, thread, times, kind, words in planted:
        row = seen.get((f"{file}:{line}", kind))
        text = f"{row['times']} times {row['details']}" if row else f"none: {results.run.stderr[-300:]}"
        count, index = r"\d+" if times == "0" else times, r"\d+" if thread == "any" else thread
        yield holds(f"{kind} at line {line}", rf"^{count} times by thread \({index},0,0\)", text)
        yield Check("its details", words, text, words in text)


def none_in(tool: str, command: Sequence[str]) -> Iterator[Check]:
    results = measure(command, "--engine=native", tool=tool, timeout=200)
    yield same_checksums(without_tool(command), results.run)
    yield complete(results)
    yield equal("findings", "", str(found(results) or ""))


def on_workloads(tool: str) -> Iterator[Case]:
    """`tool` finds nothing in any of them."""
    yield Case(
        f"{tool}/models", functools.partial(none_in, tool, every_model(dict.fromkeys(MODELS, 2))), ("torch",)
    )
    yield Case(f"{tool}/kernels", functools.partial(none_in, tool, EVERY_KERNEL))
    yield Case(f"{tool}/launches", functools.partial(none_in, tool, workload("launches", 2)))
