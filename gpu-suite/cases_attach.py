"""A dormant tool, switched from outside and by the program, against the launches that it must see."""

import os
import subprocess
import tempfile
from collections.abc import Iterator

from checks import Case, Check, equal, on_both
from harness import GPUINST, HERE, histogram, report, run

# A string is a line for the program, and a tuple a command of gpuinst.
SCRIPT = (
    *("launch", "replay"),
    *(("attach", "--launches=3"), "launch", "replay", "launch", "launch", "replay"),
    *(("attach",), "replay", "launch", ("detach",), "launch"),
    *("cuProfilerStart", "launch", "cuProfilerStop", "launch", "replay"),
)
SEEN = (2, 1000, 3, 1000, 5, 7)


def switched(engine: str) -> Iterator[Check]:
    with tempfile.TemporaryDirectory() as folder:
        options = ("--dormant", f"--engine={engine}", "--format=none", "--out", folder)
        command = [
            "timeout",
            "60",
            GPUINST,
            "run",
            "opcode_hist",
            *options,
            "--",
            str(HERE / "repeated"),
            "obedient",
        ]
        pipe, answers = subprocess.PIPE, []
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
        ) as process:
            assert process.stdin and process.stdout
            for step in SCRIPT:
                if isinstance(step, str):
                    os.write(process.stdin.fileno(), f"{step}\n".encode())
                    answers.append(process.stdout.readline())
                else:
                    asked = run([GPUINST, *step, str(process.pid)])
                    yield equal(" ".join(step), (0, ""), (asked.status, asked.stderr))
            process.stdin.close()
        launches = sorted(report(folder, "launch")["launches"], key=lambda launch: launch["number"])
    total = 64 * (sum(range(SCRIPT.count("launch") + 1)) + 1000 * SCRIPT.count("replay"))
    yield equal("result and status", (f"result {total}\n", 0), (answers[-1], process.returncode))
    yield equal("marks", [2 * marks for marks in SEEN], [histogram(it).get("PMTRIG") for it in launches])


def cases() -> Iterator[Case]:
    yield from on_both("attach/switched", switched)
