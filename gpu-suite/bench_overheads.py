"""The benchmark's part on fixed costs: the scenarios of programs/overheads.cu."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from harness import HERE, Failed, Run, Variables, reports, require_every_result, run

MORE_TOOLS = ("mem_profile", "thread_time")


def under(scenario: str, plain: Run, library: Path, variables: Variables) -> Run:
    finished = run([str(HERE / "overheads"), scenario], {"CUDA_INJECTION64_PATH": str(library), **variables})
    if finished.field("checksum") != plain.field("checksum"):
        raise Failed(f"{scenario} under {library}: the checksums differ")
    return finished


def unselected_graph(libraries: Sequence[Path], rounds: int) -> None:
    ratios: dict[Path, list[float]] = {library: [] for library in libraries}
    for _ in range(rounds):
        plain = run([str(HERE / "overheads"), "graph"])
        for library, each in ratios.items():
            mine = under("graph", plain, library, {"GPUINST_KERNEL": "^no such kernel$"})
            each.append(float(mine.field("steady_ms")) / float(plain.field("steady_ms")))
    for library, each in ratios.items():
        figure = f"{median(each):.3f}x ({min(each):.3f} to {max(each):.3f}) of {plain.field('steady_ms')} ms"
        print(f"a graph of 200 short kernels with none selected: {figure}, under {library}")


def held_memory(libraries: Sequence[Path]) -> None:
    plain = run([str(HERE / "overheads"), "held"])
    for library in libraries:
        more = ":".join(str(library.with_name(f"lib{tool}.so")) for tool in MORE_TOOLS)
        with tempfile.TemporaryDirectory() as folder:
            variables = {"GPUINST_MORE_TOOLS": more, "GPUINST_FORMAT": "none", "GPUINST_OUT": folder}
            mine, tools = under("held", plain, library, variables), reports(folder, "kernel")
        if len(tools) != 1 + len(MORE_TOOLS):
            raise Failed(f"only {len(tools)} tools have stored results: {mine.stderr[-1200:]}")
        for tool in tools:
            require_every_result(mine, tool)
        figure = f"{mine.field('steady_ms')} ms a launch, and {mine.field('first_ms')} ms for the first"
        print(
            f"{len(tools)} tools with 40 GB held, for a kernel that reaches 1 MB: {figure}, under {library}"
        )


def speed(libraries: Sequence[Path], rounds: int) -> None:
    unselected_graph(libraries, rounds)
    held_memory(libraries)
