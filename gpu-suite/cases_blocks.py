"""Tools on the blocks of a Python program, against the source, arithmetic and steps outside a block."""

import functools
from collections.abc import Iterator

from cases_profile import in_python
from checks import Case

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


def cases() -> Iterator[Case]:
    for part in PARTS:
        yield Case(f"blocks/{part}", functools.partial(in_python, "tool_blocks.py", part), ("torch", "cupy"))
