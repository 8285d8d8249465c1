"""The benchmark on real models: the steps of steps.py, and the kernels that lose the most time."""

import functools
import math
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean

from harness import (
    HERE,
    PACKAGE,
    PROBE_TESTS,
    Failed,
    Run,
    Variables,
    print_table,
    report,
    require_every_result,
    require_no_finding,
)
from turns import run_in_turns

CAPTURED = ("llama_train", "llama_prefill", "llama_decode", "vit", "efficientnet", "lstm", "moe_decode")
STEPS = (*CAPTURED, "moe_prefill", *(f"{name}_graph" for name in CAPTURED))
ATTENTION = tuple(kind + part for kind in ("flash", "cudnn", "efficient") for part in ("", "_gradient"))
# Seconds for one step. The peer takes 0.4 s for each new kernel, and hundreds of times a step's own time.
TIMEOUT, PEER_TIMEOUT = 120, 300
NAME_WIDTH = 150
# So many steps fit on the GPU in each of several processes.
MADE_AHEAD = 4
# For tools that are slow, and that do not instrument a kernel a second time.
QUICKLY = "--ahead", "--warm-up=2", "--seconds=0.05"


@dataclass(frozen=True)
class Timing:
    first_ms: float
    ms: float
    checksum: str


@dataclass
class Measured:
    """The steps that ran to their end in one way: plain, or under some library."""

    steps: dict[str, Timing] = field(default_factory=dict)
    # By step and kernel, the launches and the microseconds in one iteration.
    kernels: dict[tuple[str, str], tuple[float, float]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def read(self, finished: Run, names: Sequence[str]) -> list[str]:
        """Takes in a run of these steps, and gives those that it did not begin."""
        for name, *fields in finished.said("RESULT"):
            first_ms, ms, checksum = (it.partition("=")[2] for it in fields)
            self.steps[name] = Timing(float(first_ms), float(ms), checksum)
        for step, launches, us, *kernel in finished.said("traced", "|"):
            if step in names:
                self.kernels[step, "|".join(kernel)] = float(launches), float(us)
        left = [name for name in names if name not in self.steps]
        if left or finished.status != 0:
            reason = re.search(r"^FAILED \w+ (.*)", finished.stdout, re.MULTILINE)
            death = f"status {finished.status}: {finished.stderr[-1200:]}"
            self.problems.append(f"{left[0] if left else 'at the end'}: {reason[1] if reason else death}")
        return left[1:]

    def require_same_output(self, plain: "Measured") -> None:
        for name, timing in list(self.steps.items()):
            if name not in plain.steps:
                del self.steps[name]
            elif plain.steps[name].checksum not in ("varies", timing.checksum):
                self.problems.append(f"{name}: the checksum differs from the plain run's")
                del self.steps[name]


def command(names: Sequence[str], timeout: int, *options: str) -> list[str]:
    return [sys.executable, str(HERE / "steps.py"), f"--timeout={timeout}", *options, *names]


def injected(library: Path, **more: str) -> Variables:
    return {"CUDA_INJECTION64_PATH": str(library), "GPUINST_FORMAT": "none", **more}


def measure(names: Sequence[str], others: Mapping[str, Variables], options: Sequence[str]) -> list[Measured]:
    """Plain and with each set of variables, in turns. New processes run the steps after one that fails."""
    ways = [Measured() for _ in (None, *others)]
    while names:
        count = MADE_AHEAD if "--ahead" in options else len(names)
        names, later = names[:count], names[count:]
        with tempfile.TemporaryDirectory() as root:
            folders = [f"{root}/{number}" for number in range(len(others))]
            tools = [{**it, "GPUINST_OUT": out} for it, out in zip(others.values(), folders, strict=True)]
            runs = run_in_turns([(command(names, TIMEOUT, *options), it) for it in ({}, *tools)])
            left = max([way.read(it, names) for way, it in zip(ways, runs, strict=True)], key=len)
            names = [*left, *later]
            for way, finished, variables in zip(ways[1:], runs[1:], tools, strict=True):
                try:
                    require_no_finding(finished)
                    if "CUDA_INJECTION64_PATH" in variables:
                        require_every_result(finished, report(variables["GPUINST_OUT"], "kernel"))
                        print(*re.findall(".*no counts.*", finished.stderr)[:20], sep="\n", file=sys.stderr)
                except Failed as failure:
                    way.problems.append(str(failure))
    for label, way in zip(("plain", *others), ways, strict=True):
        print(label, *(f"{name}={it.ms}" for name, it in way.steps.items()), file=sys.stderr)
    return ways


def measure_peer(names: Sequence[str], library: Path) -> Measured:
    """It takes minutes to start, so each step has a process, and those do that side by side."""
    measured, variables = Measured(), {"CUDA_INJECTION64_PATH": str(library), "NOBANNER": "1"}
    # It waits for each launch, which ends a capture. One graph shows that.
    names = [it for it in names if not it.endswith("_graph")] + [it for it in names if it.endswith("_graph")][
        -1:
    ]
    options = "--warm-up=0", "--seconds=0", "--ahead"
    runs = run_in_turns([(command([name], PEER_TIMEOUT, *options), variables) for name in names])
    for name, finished in zip(names, runs, strict=True):
        measured.read(finished, [name])
        if "kernel instructions" not in finished.stdout and name in measured.steps:
            return Measured(problems=["it has counted nothing"])
    print("peer", *(f"{name}={it.ms}" for name, it in measured.steps.items()), file=sys.stderr)
    return measured


def show_steps(names: Sequence[str], plain: Measured, ways: Mapping[str, Measured]) -> None:
    ratios = {
        label: {name: it.ms / plain.steps[name].ms for name, it in way.steps.items()}
        for label, way in ways.items()
    }
    rows = [["step", "plain ms", "checksum", *(it for label in ways for it in (label, "first, ms"))]]
    for name in names:
        own = plain.steps.get(name)
        rows.append([name, f"{own.ms:.3f}", own.checksum] if own else [name, "fails", ""])
        for label, way in ways.items():
            if own and name in way.steps:
                first = way.steps[name].first_ms - own.first_ms
                rows[-1] += [f"{ratios[label][name]:.2f}x", "" if math.isnan(first) else f"{first:+.0f}"]
            else:
                rows[-1] += ["none", ""]
    means, worst = ["geometric mean", "", ""], ["worst", "", ""]
    for each in ratios.values():
        means += [f"{geometric_mean(each.values()):.3f}x of {len(each)}" if each else "", ""]
        worst += [f"{max(each.values()):.2f}x" if each else "", ""]
    print_table([*rows, means, worst])


def short(kernel: str) -> str:
    noise = r"^void |\(anonymous namespace\)::|\b(at|native|c10|std|cuda|detail)::|::operator\(\)\(\) const"
    return re.sub(noise, "", kernel)[:NAME_WIDTH]


def show_kernels(plain: Measured, tool: Measured, most: int) -> None:
    """A kernel's loss is its added time as a share of each step's plain time, averaged over the steps."""
    steps = {step for step, _ in plain.kernels} & {step for step, _ in tool.kernels} & set(tool.steps)
    if untraced := set(tool.steps) - steps:
        print("CUPTI gave no kernel times for", *sorted(untraced))
    if not steps:
        return
    # By kernel and step, the launches, the plain time and the time under the tool. The tool has kernels too.
    times: defaultdict[str, dict[str, tuple[float, float, float]]] = defaultdict(dict)
    for step, kernel in sorted(plain.kernels | tool.kernels):
        if step in steps:
            before, after = (it.kernels.get((step, kernel), (0, 0)) for it in (plain, tool))
            times[kernel][step] = after[0], before[1], after[1]

    def loss(kernel: str, step: str) -> float:
        _, before, after = times[kernel].get(step, (0, 0, 0))
        return (after - before) / 1e3 / plain.steps[step].ms

    def cells(kernel: str, step: str) -> list[str]:
        launches, before, after = times[kernel][step]
        ratio = f"{after / before:.2f}x" if before else ""
        return [f"{launches:.3g}", f"{before:.1f}", f"{after:.1f}", ratio, short(kernel)]

    headings = ["launches", "plain us", "tool us", "ratio", "kernel"]
    rows = [["step", "all kernels, plain us", "tool us", "worst kernel's loss", *headings]]
    for step in (it for it in tool.steps if it in steps):
        own = {kernel: each[step] for kernel, each in times.items() if step in each}
        sums = (f"{sum(it[column] for it in own.values()):.0f}" for column in (1, 2))
        lost, kernel = max((loss(it, step), it) for it in own)
        rows.append([step, *sums, f"{lost:.1%}", *cells(kernel, step)])
    print_table(rows)
    rows = [["mean loss", "most in", "loss there", *headings]]
    means = {kernel: sum(loss(kernel, step) for step in steps) / len(steps) for kernel in times}
    for kernel in sorted(means, key=lambda it: -means[it])[:most]:
        lost, step = max((loss(kernel, it), it) for it in times[kernel])
        rows.append([f"{means[kernel]:.2%}", step, f"{lost:.1%}", *cells(kernel, step)])
    print_table(rows)


def speed(names: Sequence[str], libraries: Sequence[Path], peer: Path | None, most_kernels: int) -> None:
    labels = [it.stem.removeprefix("lib") for it in libraries]
    if len(set(labels)) < len(labels):
        labels = [f"{number}:{it.parent.name}" for number, it in enumerate(libraries, 1)]
    peers = {"peer": functools.partial(measure_peer, library=peer)} if peer else {}
    compare(names, dict(zip(labels, map(injected, libraries), strict=True)), peers, most_kernels)


def traced(names: Sequence[str]) -> Measured:
    """One iteration of each eager step, which can take seconds and gigabytes."""
    eager, way = [it for it in names if not it.endswith("_graph")], injected(HERE / "libmem_trace.so")
    return measure(eager, {"mem_trace": way}, ("--ahead", "--warm-up=1", "--seconds=0"))[1]


def other_tools(names: Sequence[str]) -> None:
    ways = {it: injected(HERE / f"lib{it}.so") for it in ("thread_time", "mem_profile")}
    # The tool's first mode is block_counter.
    ways["probe"] = injected(Path(PROBE_TESTS))
    compare(names, ways, {"mem_trace": traced}, 0, *QUICKLY)


def profile(names: Sequence[str]) -> None:
    library = HERE / "libprofile.so"
    others = {
        "profile": injected(library),
        "times only": injected(library, GPUINST_SET_COUNTS="off", GPUINST_STACK="none"),
        "torch.profiler": {"STEPS_UNDER": "torch.profiler"},
        "import only": {"STEPS_UNDER": "import gpuinst", **PACKAGE},
    }
    compare(names, others, {}, 0, "--ahead")


def compare(
    names: Sequence[str],
    others: Mapping[str, Variables],
    peers: Mapping[str, Callable[[Sequence[str]], Measured]],
    most_kernels: int,
    *options: str,
) -> None:
    """Each of `peers` is too slow to take turns, and measures the steps that it is given afterwards."""
    plain, *under_tools = measure(names, others, [*options, *["--kernels"] * (most_kernels > 0)])
    ways = dict(zip(others, under_tools, strict=True))
    for way in under_tools:
        way.require_same_output(plain)
    show_steps(names, plain, ways)
    for label, way in ways.items() if most_kernels else ():
        print(f"The kernels that lose the most time under {label}, in one iteration")
        show_kernels(plain, way, most_kernels)
    problems = [f"{label}, {it}" for label, way in {"plain": plain, **ways}.items() for it in way.problems]
    sys.stdout.flush()
    if theirs := {label: peer(list(plain.steps)) for label, peer in peers.items()}:
        for label, way in theirs.items():
            way.require_same_output(plain)
            print(*(f"{label}, {it}" for it in way.problems), sep="\n")
        show_steps(names, plain, ways | theirs)
    if problems:
        raise Failed("\n".join(problems))
