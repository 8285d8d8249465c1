"""Runs programs in turns, so that a host whose speed changes affects all of them alike.

A program prints the line "TURN" and reads a line whenever another may run. Each must end by itself.
"""

import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from harness import Run, Variables


def run_until_turn(process: subprocess.Popen[str], lines: list[str]) -> bool:
    """False if it has ended instead."""
    assert process.stdout
    while (line := process.stdout.readline()) not in ("TURN\n", ""):
        lines.append(line)
        if line.startswith("RESULT"):
            print(f"process {process.pid}: {line}", end="", file=sys.stderr)
    return bool(line)


def run_in_turns(ways: Sequence[tuple[Sequence[str], Variables]]) -> list[Run]:
    """One process for each command with its variables. They run side by side only until their first turn."""
    with contextlib.ExitStack() as stack:
        errors = [stack.enter_context(tempfile.TemporaryFile("w+", errors="replace")) for _ in ways]
        pipe, outputs = subprocess.PIPE, [list[str]() for _ in ways]
        processes = [
            stack.enter_context(
                subprocess.Popen(
                    command, env={**os.environ, **it}, stdin=pipe, stdout=pipe, stderr=file, text=True
                )
            )
            for (command, it), file in zip(ways, errors, strict=True)
        ]
        with ThreadPoolExecutor(len(ways)) as pool:
            have_turns = pool.map(run_until_turn, processes, outputs)
        waiting = list(itertools.compress(zip(processes, outputs, strict=True), have_turns))
        while waiting:
            process, lines = waiting.pop(0)
            assert process.stdin
            with contextlib.suppress(BrokenPipeError):
                os.write(process.stdin.fileno(), b"\n")
            waiting += [(process, lines)] if run_until_turn(process, lines) else []
        runs = []
        for process, lines, file in zip(processes, outputs, errors, strict=True):
            status, _ = process.wait(), file.seek(0)
            runs.append(Run(status, "".join(lines), file.read()))
        return runs
