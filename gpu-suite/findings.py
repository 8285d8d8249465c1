"""Compares what a checking tool has found with what a program says that it has planted."""

import functools
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from checks import Case, Check, complete, equal, holds, on_both, same_checksums, unchanged
from harness import (
    EVERY_KERNEL,
    HERE,
    MODELS,
    Json,
    Results,
    every_model,
    measure,
    run,
    without_tool,
    workload,
)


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
    yield equal("findings", "", listed(found(results)))


def on_workloads(tool: str) -> Iterator[Case]:
    """`tool` finds nothing in any of them."""
    yield Case(
        f"{tool}/models", functools.partial(none_in, tool, every_model(dict.fromkeys(MODELS, 2))), ("torch",)
    )
    yield Case(f"{tool}/kernels", functools.partial(none_in, tool, EVERY_KERNEL))
    yield Case(f"{tool}/launches", functools.partial(none_in, tool, workload("launches", 2)))


@dataclass(frozen=True)
class Mark:
    """A line that ends with the comment `KIND` or `KIND: WORDS` has that finding, with those words in it.

    Where chance decides between two lines, the second ends with `or here`.
    """

    lines: list[int]
    kind: str
    words: str


def marks(file: str, kinds: str) -> list[Mark]:
    """`kinds` is a pattern."""
    all_marks: list[Mark] = []
    for number, line in enumerate((HERE / file).read_text().splitlines(), 1):
        if mark := re.search(rf"\S  (?://|#) ({kinds})(?:: (.*))?$", line):
            all_marks.append(Mark([number], mark[1], mark[2] or ""))
        elif line.endswith(" or here"):
            all_marks[-1].lines.append(number)
    return all_marks


def as_marked(rows: Sequence[Json], file: str, kinds: str) -> Iterator[Check]:
    expected, rest = marks(file, kinds), list(rows)
    yield Check("planted bugs", "at least 10", str(len(expected)), len(expected) >= 10)
    for mark in expected:
        places = tuple(f"{file}:{line}" for line in mark.lines)
        own = [row for row in rest if row["place"].endswith(places) and row["kind"] == mark.kind]
        rest, text = [row for row in rest if row not in own], own[0]["details"] if own else "none"
        yield Check(
            f"{mark.kind} at line {mark.lines[0]}", mark.words, text, bool(own) and mark.words in text
        )
    yield equal("other findings", "", listed(rest))


def listed(rows: Sequence[Json]) -> str:
    return " / ".join(f"{it['kind']} at {it['place']} in {it['kernel'][:60]}: {it['details']}" for it in rows)


def program(file: str, scenario: str) -> list[str]:
    """The command for the program with this source."""
    built = (
        [sys.executable, str(HERE / file)] if file.endswith(".py") else [str(HERE / file.removesuffix(".cu"))]
    )
    return [*built, scenario]


def finds_marked(engine: str, tool: str, file: str, kinds: str) -> Iterator[Check]:
    results = measure(program(file, "planted"), f"--engine={engine}", "--error-exitcode=9", tool=tool)
    yield from as_marked(found(results), file, kinds)
    yield complete(results)
    yield equal("status", 9, results.run.status)


def is_silent(engine: str, tool: str, command: Sequence[str], *options: str) -> Iterator[Check]:
    results = measure(command, f"--engine={engine}", "--error-exitcode=9", *options, tool=tool)
    yield equal("findings", "", listed(found(results)))
    yield unchanged(without_tool(command), results.run)
    yield complete(results)


def beside_sanitizer(tool: str, file: str, kinds: str, least: int, *peers: str) -> Iterator[Check]:
    """Each kernel that compute-sanitizer finds a fault in has a finding. `peers` are its tools."""
    command = program(file, "planted")
    rows = found(measure(command, tool=tool))
    ours = {row["kernel"].removeprefix("void ").split("<")[0].split("(")[0] for row in rows}
    said = "".join(
        run(["compute-sanitizer", "--print-limit=0", *it.split(), *command]).stdout for it in peers
    )
    theirs = set(re.findall(rf" at (?:void )?(\w+)\S*(?:\(.*\))?\+0x\w+ in {file}", said))
    # The one is a callee. The other is correct, with locks, flags and equal writes.
    theirs -= {"through", "allowed"}
    yield holds("its last line", "SUMMARY", said[-200:])
    what = f"its kernels, beside our {len(marks(file, kinds))} bugs"
    yield Check(what, f"at least {least}", str(len(theirs)), len(theirs) >= least)
    yield equal("kernels in which only it finds a fault", "", " ".join(sorted(theirs - ours)))


def on_marked(tool: str, file: str, kinds: str, *peers: str, least: int = 1) -> Iterator[Case]:
    """`tool` finds the marked bugs in the scenario `planted` of a program, and nothing in `correct`.

    The peer must find faults in `least` kernels. It cannot tell one of PyTorch's tensors from the next.
    """
    name, needs = f"{tool}/{file.partition('.')[0]}", ("torch", "triton") if file.endswith(".py") else ()
    all_cases = [
        *on_both(f"{name}/planted", finds_marked, tool, file, kinds, needs=needs),
        *on_both(f"{name}/correct", is_silent, tool, program(file, "correct"), needs=needs),
    ]
    yield from (case for case in all_cases if not needs or case.engine == "native")
    if peers:
        beside = functools.partial(beside_sanitizer, tool, file, kinds, least, *peers)
        yield Case(f"sanitizer/{name}", beside, ("compute-sanitizer", *needs))


def on_real_models(tool: str) -> Iterator[Case]:
    def healthy() -> Iterator[Check]:
        results = measure([sys.executable, str(HERE / "healthy.py")], tool=tool, timeout=400)
        verdicts = [verdict for _, verdict, _ in results.run.said("healthy", "|")]
        yield equal("models that ran and stayed finite", ["finite"] * max(len(verdicts), 5), verdicts)
        yield equal("status", 0, results.run.status)
        yield complete(results)
        yield equal("findings", "", listed(found(results)))

    yield Case(f"{tool}/healthy", healthy, ("torch", "transformers", "torchvision"))
