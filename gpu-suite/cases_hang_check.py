"""hang_check, against programs/hangs.cu and triton_hangs.py, and what any tool says on Ctrl-C."""

import contextlib
import functools
import os
import re
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence

from checks import Case, Check, equal, holds, on_both
from findings import as_marked, is_silent, marks, on_real_models, on_workloads, program
from harness import GPUINST, Json

KINDS = "deadlock|no progress"
TIMEOUT = "--set=timeout=1"
# The seconds after which a program is interrupted, whatever has been printed, and then killed.
LONGEST = 90


def interrupted(
    options: Sequence[str], scenario: str, awaited: str, times: int = 1, file: str = "hangs.cu"
) -> tuple[str, int]:
    """All that is printed and the status, if Ctrl-C comes once so many lines have matched `awaited`."""
    command, text = [GPUINST, "run", *options, "--", *program(file, scenario)], ""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
    ) as process:

        def send(number: int) -> None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, number)

        timers = [threading.Timer(LONGEST, send, [signal.SIGINT]), threading.Timer(LONGEST + 9, send, [9])]
        for timer in timers:
            timer.start()
        for line in process.stdout or ():
            text, times = text + line, times - bool(re.search(awaited, line))
            if times == 0:
                times = -1
                send(signal.SIGINT)
        for timer in timers:
            timer.cancel()
    return text, process.returncode


def printed(text: str) -> list[Json]:
    """The findings, with the columns that they are stored with."""
    pattern = r"^gpuinst: (?:error|warning): (.*) at (.*) in (.*), launch \d+\n((?:gpuinst:   .*\n)*)"
    return [
        {"kind": kind, "place": place, "kernel": kernel, "details": lines.replace("\ngpuinst:   ", "; ")}
        for kind, place, kernel, lines in re.findall(pattern, text, re.MULTILINE)
    ]


def planted(engine: str, file: str = "hangs.cu") -> Iterator[Check]:
    count = len(marks(file, KINDS))
    text, status = interrupted(["hang_check", f"--engine={engine}", TIMEOUT], "planted", KINDS, count, file)
    rows = printed(text)
    yield from as_marked([row for row in rows if row["kind"] != "hang"], file, KINDS)
    yield equal("hangs on Ctrl-C", count, sum(row["kind"] == "hang" for row in rows))
    yield equal("status", -signal.SIGINT, status)


def while_waiting(scenario: str) -> Iterator[Check]:
    text, _ = interrupted(["hang_check", TIMEOUT], scenario, "deadlock")
    yield holds("before Ctrl-C", r"(?s)error: deadlock at \S+ in crossed_barriers.*interrupted", text)


def under_another_tool(engine: str) -> Iterator[Check]:
    text, status = interrupted(["opcode_hist", f"--engine={engine}", "--format=none"], "in_copy", "started")
    yield holds("on Ctrl-C", r"not known to have finished:\ngpuinst:   launch \d of crossed_barriers\b", text)
    yield equal("status", -signal.SIGINT, status)


def cases() -> Iterator[Case]:
    yield from on_both("hang_check/planted", planted)
    yield from on_both("hang_check/correct", is_silent, "hang_check", program("hangs.cu", "correct"), TIMEOUT)
    needs, correct = ("torch", "triton"), program("triton_hangs.py", "correct")
    yield Case("hang_check/triton/planted", functools.partial(planted, "native", "triton_hangs.py"), needs)
    yield Case(
        "hang_check/triton/correct", functools.partial(is_silent, "native", "hang_check", correct), needs
    )
    yield from on_both("hang_check/under_another_tool", under_another_tool)
    for scenario in ("in_copy", "in_free", "in_launch", "in_exit"):
        yield Case(f"hang_check/{scenario}", functools.partial(while_waiting, scenario))
    yield from on_real_models("hang_check")
    yield from on_workloads("hang_check")
