"""Runs programs, plain or under a tool, from the folder that `cargo xtask pack` makes."""

import functools
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
GPUINST = str(HERE / "gpuinst")
HOOK_LOG = str(HERE / "libhook_log.so")
PROBE_TESTS = str(HERE / "libprobe_tests.so")
EVERY_KERNEL = [str(HERE / "every_kernel")]
KERNELS = ("saxpy", "sgemm", "collatz", "stencil", "gather", "reduce")
MODELS = ("gemm", "transformer", "resnet", "graph")
WORKLOADS = (*KERNELS, "launches", *MODELS)
# The variables with which a program can import the Python package.
PACKAGE = {"PYTHONPATH": str(HERE / "python"), "PATH": f"{HERE}{os.pathsep}{os.environ['PATH']}"}
# In kernels.cu, each of saxpy's threads loads two floats, makes one FFMA and stores one.
SAXPY_THREADS = 1 << 24
# What nan_check says of the backward pass of cuDNN's attention.
UNCHECKED_SUM = "not checked.*the sum of a bulk reduction"

Json = dict[str, Any]
Variables = Mapping[str, str]


class Failed(Exception):
    """A program did not do what it must for its results to mean anything."""


@dataclass(frozen=True)
class Run:
    status: int
    stdout: str
    stderr: str

    def field(self, name: str) -> str:
        """A value from a workload's RESULT line."""
        found = re.search(rf"^RESULT .*\b{name}=(\S+)", self.stdout, re.MULTILINE)
        if not found:
            raise Failed(f"status {self.status} and no result: {self.stderr[-400:]}")
        return found[1]

    def said(self, word: str, separator: str | None = None) -> list[list[str]]:
        """The fields of the lines of its output that start with `word`."""
        lines = (line.partition(" ") for line in self.stdout.splitlines())
        return [rest.split(separator) for first, _, rest in lines if first == word]

    def records(self) -> list[Json]:
        """The lines of its output that are JSON."""
        return [json.loads(line) for line in self.stdout.splitlines() if line.startswith("{")]


@dataclass(frozen=True)
class Results:
    run: Run
    launches: list[Json]
    account: Json
    summary: list[Json]

    def rows(self, name: str) -> list[Json]:
        """Those of all the tables with this name that belong to no launch."""
        return [row for it in self.summary if it["name"] == name for row in rows_of(it)]


def workload(name: str, iterations: int) -> list[str]:
    program = [sys.executable, str(HERE / "models.py")] if name in MODELS else [str(HERE / "kernels")]
    return [*program, name, str(iterations)]


def every_model(iterations: Mapping[str, int]) -> list[str]:
    words = [word for name, count in iterations.items() for word in (name, str(count))]
    return [sys.executable, str(HERE / "every_model.py"), *words]


def run(command: Sequence[str], variables: Variables | None = None, timeout: float = 120) -> Run:
    with subprocess.Popen(
        command,
        env={**os.environ, **(variables or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise Failed(
                f"{Path(command[0]).name} had not ended after {timeout} s: {process.communicate()[1][-400:]}"
            ) from None
    return Run(process.returncode, stdout, stderr)


_turns: dict[object, threading.Lock] = {}


def without_tool(command: Sequence[str], variables: Variables | None = None) -> Run:
    """The plain run, which all cases share: starting a process on the GPU takes longer than most of them."""
    key = tuple(command), tuple((variables or {}).items())
    with _turns.setdefault(key, threading.Lock()):
        return _run_once(*key)


@functools.cache
def _run_once(command: tuple[str, ...], variables: tuple[tuple[str, str], ...]) -> Run:
    return run(command, dict(variables), timeout=240)


def report(folder: str, by: str) -> Json:
    """The stored results of the one process in `folder`."""
    processes = reports(folder, by)
    if len(processes) != 1:
        raise Failed(f"{len(processes)} processes have stored results")
    return processes[0]


def reports(folder: str, by: str) -> list[Json]:
    """Those of each process, or of each of several tools."""
    printed = run([GPUINST, "report", folder, "--format", "json", "--by", by])
    if printed.status != 0:
        raise Failed(printed.stderr)
    return list(json.loads(printed.stdout)["processes"])


def each_process(
    tool: str, command: Sequence[str], *options: str, by: str = "launch", timeout: float = 120
) -> tuple[Run, list[Json]]:
    """Runs `command` under `tool`, and gives the `reports` of all that was stored."""
    with tempfile.TemporaryDirectory() as folder:
        finished = run_into(folder, tool, command, options, None, timeout)
        return finished, reports(folder, by)


def run_into(
    folder: str,
    tool: str,
    command: Sequence[str],
    options: Sequence[str],
    variables: Variables | None,
    timeout: float,
) -> Run:
    prefix = [GPUINST, "run", tool, "--format", "none", "--out", folder, *options, "--"]
    finished = run([*prefix, *command], variables, timeout)
    if not os.listdir(folder):
        raise Failed(f"nothing was stored: {finished.stderr[-400:]}")
    return finished


def require_every_result(finished: Run, process: Json) -> None:
    """`process` is the report by kernel of that run."""
    stored = sum(kernel["launches"] for kernel in process["kernels"])
    if not process["account"] or stored != process["account"]["seen"]:
        raise Failed(f"not every launch has a result: {finished.stderr[-1200:]}")


def require_no_finding(finished: Run) -> None:
    # The workloads never free their memory.
    if re.search(f"^gpuinst: (error|warning): (?!leak|{UNCHECKED_SUM})", finished.stderr, re.MULTILINE):
        raise Failed(f"the tool has found something: {finished.stderr[:1500]}")


def results_of(finished: Run, process: Json) -> Results:
    launches = sorted(process["launches"], key=lambda launch: launch["number"])
    return Results(finished, launches, process["account"] or {}, process["summary"])


def measure(
    command: Sequence[str],
    *options: str,
    tool: str = "opcode_hist",
    variables: Variables | None = None,
    timeout: float = 120,
) -> Results:
    """Runs `command` under `tool`, and reads back what was stored, in launch order."""
    with tempfile.TemporaryDirectory() as folder:
        return measure_into(folder, command, *options, tool=tool, variables=variables, timeout=timeout)


def measure_into(
    folder: str,
    command: Sequence[str],
    *options: str,
    tool: str,
    variables: Variables | None = None,
    timeout: float,
) -> Results:
    """The same, with an empty folder that the caller keeps."""
    finished = run_into(folder, tool, command, options, variables, timeout)
    return results_of(finished, report(folder, "launch"))


def histogram(launch: Json) -> dict[str, int]:
    return dict(launch["tables"][0]["rows"])


def table(launch: Json, name: str) -> list[Json]:
    """The rows of one of a launch's tables, each by the names of its columns."""
    return rows_of({it["name"]: it for it in launch["tables"]}[name])


def rows_of(found: Json) -> list[Json]:
    return [dict(zip(found["keys"] + found["values"], row, strict=True)) for row in found["rows"]]


def settings(**options: object) -> list[str]:
    return [f"--set={name}={value}" for name, value in options.items()]


def peaks(command: Sequence[str], variables: Variables) -> tuple[float, float]:
    """The most host and device memory in use during a run, in MiB."""
    query = [
        "nvidia-smi",
        "--id=0",
        "--query-gpu=memory.used",
        "--format=csv,noheader,nounits",
        "--loop-ms=20",
    ]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(query, stdout=subprocess.PIPE, text=True) as watcher:
        assert watcher.stdout
        idle = float(watcher.stdout.readline())
        program = subprocess.Popen(command, env={**os.environ, **variables}, stdout=quiet, stderr=quiet)
        _, status, usage = os.wait4(program.pid, 0)
        program.returncode = status
        watcher.terminate()
        device = max(float(line) for line in watcher.stdout) - idle
    if status != 0:
        raise Failed(f"{command} ended with {status}")
    return usage.ru_maxrss / 1024, device


def has_nvbit() -> bool:
    """Whether the tools were built with the nvbit engine."""
    return run([GPUINST, "run", "instr_count", "--engine=nvbit", "--", "true"]).status == 0


def gpu(architecture: str = "90") -> str | None:
    """The name of a supported GPU whose architecture matches this pattern, if there is one."""
    found = re.search(
        rf"^GPU +ok +\d+: (.*), sm_{architecture},", run([GPUINST, "doctor"]).stdout, re.MULTILINE
    )
    return found[1] if found else None


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]))]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
