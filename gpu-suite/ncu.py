"""Asks Nsight Compute for the counts that ours are compared with."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass

from harness import Failed, run

TOTAL = "smsp__inst_executed.sum"


@dataclass(frozen=True)
class Instruction:
    opcode: str
    warps: int
    threads: int
    threads_on: int


def _rows(command: Sequence[str], *options: str) -> list[list[str]]:
    profiled = run(["ncu", "--clock-control", "none", "--csv", *options, *command], timeout=300)
    rows = list(csv.reader(line for line in profiled.stdout.splitlines() if line.startswith('"')))
    if not rows:
        raise Failed(f"ncu gave no figures: {profiled.stdout[-400:]}")
    return rows


def _number(text: str) -> int:
    return int(text.replace(",", ""))


def counters(command: Sequence[str], metrics: Sequence[str], *options: str) -> list[tuple[str, list[int]]]:
    """The mangled name and these counters of the hardware for each launch."""
    head, _units, *rows = _rows(
        command, "--metrics", ",".join(metrics), "--page", "raw", "--print-kernel-base", "mangled", *options
    )
    return [
        (row[head.index("Kernel Name")], [_number(row[head.index(it)]) for it in metrics]) for row in rows
    ]


def totals(command: Sequence[str], *options: str) -> list[tuple[str, int]]:
    """The mangled name and the hardware's count of warp instructions for each launch."""
    return [(name, total) for name, (total,) in counters(command, [TOTAL], *options)]


def instructions(command: Sequence[str], *options: str) -> list[list[Instruction]]:
    """The counts of each instruction for each launch."""
    launches: list[list[Instruction]] = []
    head: list[str] = []
    for row in _rows(command, "--section", "SourceCounters", "--page", "source", *options):
        if row[0] == "Kernel Name":
            launches.append([])
        elif row[0] == "Address":
            head = row
        else:
            cells = dict(zip(head, row, strict=False))
            opcode = next(word for word in cells["Source"].split() if not word.startswith("@"))
            kinds = ("", "Thread ", "Predicated-On Thread ")
            counts = (_number(cells[f"{kind}Instructions Executed"]) for kind in kinds)
            launches[-1].append(Instruction(opcode, *counts))
    return launches
