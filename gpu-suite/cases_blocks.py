"""Tools on the blocks of a Python program, against the source, arithmetic and steps outside a block."""

import functools
import os
import sys
from collections.abc import Iterator

from checks import Case, Check, holds
from harness import HERE, run

PARTS = (
    "overrun",
    "healthy",
    "nans",
    "opcodes",
    "graph",
    "ranges",
    "growth",
    "threads",
    "profiles",
    "others",
    "samples",
    "death",
    "profiler",
)


def in_python(part: str) -> Iterator[Check]:
    variables = {"PYTHONPATH": str(HERE / "python"), "PATH": f"{HERE}{os.pathsep}{os.environ['PATH']}"}
    finished = run([sys.executable, str(HERE / "tool_blocks.py"), part], variables)
    yield holds("its output", r"(?m)^done$", finished.stdout + finished.stderr[-1200:])
    for what, expected, seen, is_right in finished.said("check", "|"):
        yield Check(what, expected, seen, is_right == "True")


def cases() -> Iterator[Case]:
    for part in PARTS:
        yield Case(f"blocks/{part}", functools.partial(in_python, part), ("torch", "cupy"))
