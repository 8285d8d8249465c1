"""Whole processes: children and workers, a million launches, kill -9, and the list of launches."""

import ctypes
import functools
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from checks import Case, Check, complete, equal, on_both, unchanged
from harness import (
    HERE,
    Failed,
    Json,
    Run,
    each_process,
    histogram,
    measure,
    report,
    run,
    without_tool,
    workload,
)

PLAIN = [str(HERE / "launches"), "plain"]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
# Its default store listens on a fixed port, which another run may have.
TORCHRUN += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
MPIRUN = ["mpirun", *(["--allow-run-as-root"] if os.geteuid() == 0 else []), "--oversubscribe", "-n", "2"]


def counted(command: Sequence[str], engine: str = "native", by: str = "launch") -> tuple[Run, list[Json]]:
    return each_process("opcode_hist", command, f"--engine={engine}", by=by)


def children(engine: str) -> Iterator[Check]:
    """A shell runs the program once by itself, and once through Python's subprocess."""
    script = '"$@"; "$0" -c "import subprocess, sys; subprocess.run(sys.argv[1:])" "$@"'
    command = ["sh", "-c", script, sys.executable, *PLAIN]
    finished, processes = counted(command, engine)
    yield unchanged(without_tool(command), finished)
    expected = sorted(int(count) for _, count in without_tool(PLAIN).said("expect"))
    seen = [sorted(histogram(launch)["PMTRIG"] for launch in process["launches"]) for process in processes]
    yield equal("markers in each process", [expected] * 2, seen)


def workers() -> Iterator[Check]:
    finished, processes = counted([sys.executable, str(HERE / "workers.py")])
    yield equal("status and output", (0, "sum 1000\nsum 2000\n"), (finished.status, finished.stdout))
    seen = [["FillFunctor" in launch["name"] for launch in process["launches"]] for process in processes]
    yield equal("launches that fill, in each process", [[True], [True]], seen)


def ranks(launcher: Sequence[str]) -> Iterator[Check]:
    finished, processes = counted([*launcher, *PLAIN], by="kernel")
    folders = [member.split("-")[0] for process in processes for member in process.get("members", [])]
    yield equal("status and folders", (0, ["rank0", "rank1"]), (finished.status, folders))
    expected = 2 * sum(int(count) for _, count in without_tool(PLAIN).said("expect"))
    # The launcher starts CUDA too, and launches nothing.
    jobs = [process for process in processes if process["kernels"]]
    seen = [sum(histogram(kernel)["PMTRIG"] for kernel in job["kernels"]) for job in jobs]
    yield equal("markers in the merged report", [expected], seen)


def million() -> Iterator[Check]:
    finished, (process,) = counted([str(HERE / "million")], by="kernel")
    # Each of eight threads has 125,000 launches of two warps, which mark as often as its number says.
    (kernel,), markers = process["kernels"], 125_000 * 2 * sum(range(1, 9))
    yield equal("the program's total", [str(32 * markers)], finished.said("result")[-1])
    yield equal("results, markers", (10**6, markers), (kernel["launches"], histogram(kernel)["PMTRIG"]))
    first, *_, last = (int(size) / 1024 for (size,) in finished.said("resident"))
    yield Check("growth over the last 800,000", "under 16 MiB", f"{last - first:.1f} MiB", last - first < 16)


def kill_after(folder: str, seconds: float) -> Path:
    """The time counts from the first result. Gives the file."""
    library = str(HERE / "libopcode_hist.so")
    variables = {"CUDA_INJECTION64_PATH": library, "GPUINST_FORMAT": "none", "GPUINST_OUT": folder}
    with subprocess.Popen(workload("launches", 10**5), env=os.environ | variables) as process:
        try:
            for _ in range(6000):
                for path in Path(folder).glob("*/results.jsonl"):
                    if b'{"launch"' in path.read_bytes():
                        time.sleep(seconds)
                        return path
                time.sleep(0.01)
        finally:
            process.kill()
    raise Failed("nothing was stored")


def killed(seed: int) -> Iterator[Check]:
    chance = random.Random(seed)
    for seconds in (chance.uniform(0, 0.3) for _ in range(5)):
        with tempfile.TemporaryDirectory() as folder:
            whole_lines = kill_after(folder, seconds).read_bytes().split(b"\n")[:-1]
            stored = sum(line.startswith(b'{"launch"') for line in whole_lines)
            opened = sum(kernel["launches"] for kernel in report(folder, "kernel")["kernels"])
        yield equal(f"launches that open, after {seconds:.3f} s", stored, opened)


def demangled(name: str) -> str:
    """As PyTorch's profiler has it."""
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    text: bytes | None = demangle(name.encode(), None, None, ctypes.byref(ctypes.c_int()))
    return text.decode() if text and name.startswith("_Z") else name


def launch_list(name: str) -> Iterator[Check]:
    profiled = run([sys.executable, str(HERE / "launch_list.py"), name, "2"])
    expected = [kernel for (kernel,) in profiled.said("kernel", "\n")]
    results = measure(workload(name, 2), "--engine=native")
    yield complete(results)
    seen = [demangled(launch["mangled"]) for launch in results.launches]
    yield equal("names, order and number", expected or [profiled.stderr[-600:]], seen)


def cases() -> Iterator[Case]:
    yield Case("shapes/workers", workers, ("torch",))
    for name in ("transformer", "resnet", "graph"):
        yield Case(f"shapes/launch_list/{name}", functools.partial(launch_list, name), ("torch",))
    yield Case("shapes/ranks/torchrun", functools.partial(ranks, TORCHRUN), ("torch",))
    yield Case("shapes/ranks/mpirun", functools.partial(ranks, MPIRUN), ("mpirun",))
    yield Case("shapes/million", million)
    for seed in range(4):
        yield Case(f"shapes/killed/{seed}", functools.partial(killed, seed))
    yield from on_both("shapes/children", children)
