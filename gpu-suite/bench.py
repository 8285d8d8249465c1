"""The benchmark. Runs each workload plain, under our tools and under the peer, and prints ratios."""

import argparse
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean, median

import bench_checks
import bench_hard
import bench_models
import bench_overheads
import bench_probes
import bench_software
import bench_traces
from harness import (
    GPUINST,
    HERE,
    WORKLOADS,
    Failed,
    Run,
    Variables,
    gpu,
    peaks,
    print_table,
    report,
    require_every_result,
    run,
    workload,
)

OURS = str(HERE / "libopcode_hist.so")
# Enough for steady times to include the readback thread's cost. The peer takes a second an iteration.
ITERATIONS = dict.fromkeys(WORKLOADS, 1001) | {"launches": 101, "transformer": 301, "resnet": 301}
PEER_ITERATIONS = 4


def ours(folder: str, cache: str, **more: str) -> Variables:
    stored = {"GPUINST_FORMAT": "none", "GPUINST_OUT": folder, "GPUINST_CACHE": cache}
    return {"CUDA_INJECTION64_PATH": OURS, "NVTX_INJECTION64_PATH": OURS, **stored, **more}


def instrumented(name: str, cache: str, **more: str) -> Run:
    """A run in which every launch had its result stored."""
    with tempfile.TemporaryDirectory() as folder:
        finished = run(workload(name, ITERATIONS[name]), ours(folder, cache, **more))
        require_every_result(finished, report(folder, "kernel"))
    return finished


def middle(runs: Sequence[Run], field: str) -> float:
    return median(float(it.field(field)) for it in runs)


def peer_time(name: str, library: Path, checksum: str) -> float | None:
    """None if the peer does not survive the workload."""
    try:
        finished = run(
            workload(name, PEER_ITERATIONS), {"CUDA_INJECTION64_PATH": str(library), "NOBANNER": "1"}
        )
        survived = finished.field("checksum") == checksum and "kernel instructions" in finished.stdout
    except Failed:
        return None
    return float(finished.field("steady_ms")) if survived else None


def speed(names: Sequence[str], rounds: int, peer: Path | None) -> None:
    rows = [("workload", "native ms", "gpuinst", "peer", "peer / gpuinst")]
    slowdowns, leads, notes = [], [], []
    for name in names:
        runs = defaultdict(list)
        for number in range(rounds):
            # Our cache and the driver's both start empty, and the next run finds them filled.
            with tempfile.TemporaryDirectory() as cache:
                runs["native"].append(run(workload(name, ITERATIONS[name])))
                for state in ("cold", "warm") if name == "resnet" else ("cold",):
                    runs[state].append(instrumented(name, cache, CUDA_CACHE_PATH=cache))
            print(name, number, *(it[-1].field("steady_ms") for it in runs.values()), file=sys.stderr)
        checksums = {it.field("checksum") for each in runs.values() for it in each}
        if len(checksums) != 1:
            raise Failed(f"{name}: the checksums differ: {checksums}")
        native, mine = middle(runs["native"], "steady_ms"), middle(runs["cold"] + runs["warm"], "steady_ms")
        theirs = peer_time(name, peer, checksums.pop()) if peer else None
        slowdowns.append(mine / native)
        leads += [theirs / mine] if theirs else []
        versus = (
            (f"{theirs / native:.0f}x", f"{theirs / mine:.0f}x")
            if theirs
            else ("fails" if peer else "not run", "")
        )
        rows.append((name, f"{native:.4f}", f"{mine / native:.2f}x", *versus))
        if runs["warm"]:
            plain, cold, warm = (middle(runs[state], "first_ms") for state in ("native", "cold", "warm"))
            added = f"{cold - plain:+.0f} ms cold, {warm - plain:+.0f} ms warm"
            notes.append(f"{name}'s first iteration: {plain:.0f} ms native, {added}")
    rows.append(
        (
            "geometric mean",
            "",
            f"{geometric_mean(slowdowns):.2f}x",
            "",
            f"{geometric_mean(leads):.0f}x" if leads else "",
        )
    )
    print_table(rows)
    print(*notes, sep="\n")


def replayed(names: Sequence[str]) -> None:
    for name in names:
        command = [sys.executable, str(HERE / "replayed.py"), name, str(ITERATIONS[name])]
        with tempfile.TemporaryDirectory() as folder:
            plain, mine = run(command), run(command, ours(folder, folder))
        if plain.field("checksum") != mine.field("checksum"):
            raise Failed(f"{name}, replayed as a graph: the checksums differ")
        native, ratio = (
            middle([plain], "steady_ms"),
            middle([mine], "steady_ms") / middle([plain], "steady_ms"),
        )
        print(f"{name} replayed as a graph: {native:.4f} ms native, {ratio:.2f}x")


def idle(label: str, settings: Variables, rounds: int) -> None:
    command, ratios = workload("launches", ITERATIONS["launches"]), []
    for _ in range(rounds):
        variables = {"CUDA_INJECTION64_PATH": OURS, **settings}
        ratios.append(
            float(run(command, variables).field("steady_ms")) / float(run(command).field("steady_ms"))
        )
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"{label}, on launches: {median(ratios):.2f}x ({spread})")


def start_up(rounds: int) -> None:
    def seconds(variables: Variables) -> float:
        start = time.perf_counter()
        run([str(HERE / "launches"), "plain"], variables)
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as folder:
        added = median(seconds(ours(folder, folder)) - seconds({}) for _ in range(rounds))
    print(f"added to the whole run of a small program: {added * 1000:.0f} ms")


def memory(names: Sequence[str]) -> None:
    rows = [("extra memory", "host MiB", "device MiB")]
    runs = {"10^5 launches": workload("launches", 100), "10^6 launches": workload("launches", 1000)}
    for label, command in (runs | {name: workload(name, 50) for name in names}).items():
        with tempfile.TemporaryDirectory() as folder:
            plain, mine = peaks(command, {}), peaks(command, ours(folder, folder))
        rows.append((label, f"{mine[0] - plain[0]:.0f}", f"{mine[1] - plain[1]:.0f}"))
    print_table(rows)


def counting(names: Sequence[str], rounds: int, peer: Path | None) -> None:
    speed(names, rounds, peer)
    networks = [name for name in names if name in ("transformer", "resnet")]
    replayed(networks)
    if "launches" in names:
        idle("a filter that matches nothing", {"GPUINST_KERNEL": "^no such kernel$"}, 5 * rounds)
        start_up(rounds)
        memory(networks)


def tool_library(argument: str) -> Path:
    # Links are kept, because a link's name selects the tool.
    path = Path(argument).absolute()
    return path / Path(OURS).name if path.is_dir() else path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", default=WORKLOADS, help="by default all of: " + " ".join(WORKLOADS)
    )
    parser.add_argument("--peer", type=Path, help="the library of NVBit's opcode_hist")
    parser.add_argument("--trace-peer", type=Path, help="the library of NVBit's mem_trace")
    parser.add_argument(
        "--rounds",
        type=int,
        default=3,
        help="the runs whose median is taken, for counting, overheads and thread_time",
    )
    parser.add_argument(
        "--part",
        choices=(
            "models",
            "tools",
            "profile",
            "overheads",
            "counting",
            "probes",
            "traces",
            "checks",
            "checked-models",
            "software",
            "hard",
        ),
        help="run only this part",
    )
    steps = (*bench_models.STEPS, *bench_models.ATTENTION)
    parser.add_argument(
        "--steps",
        nargs="+",
        choices=steps,
        default=bench_models.STEPS,
        metavar="STEP",
        help="for models, tools, profile and checked-models, of: " + " ".join(steps),
    )
    parser.add_argument(
        "--library",
        type=tool_library,
        action="append",
        help="for models and overheads, a tool's library or a pack's folder; repeat it to compare builds",
    )
    parser.add_argument(
        "--kernels", type=int, default=30, help="for models, how many kernels to list; with 0 none is traced"
    )
    checkers = bench_checks.CHECKERS
    parser.add_argument(
        "--checkers", nargs="+", choices=checkers, default=checkers, help="measure only these"
    )
    parser.add_argument(
        "--sanitizer-seconds",
        type=int,
        default=900,
        help="for checked-models, the time that each of compute-sanitizer's tools gets; 0 leaves them out",
    )
    arguments = parser.parse_args()
    libraries = arguments.library or [Path(OURS)]
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {unknown.pop()}")
    for library in (arguments.peer, arguments.trace_peer, *libraries):
        if library and not library.is_file():
            parser.error(f"{library} is no file")
    if arguments.part == "hard" and not arguments.peer:
        parser.error("--part hard needs --peer")
    if not (device := gpu()):
        sys.exit(f"the benchmark needs an sm_90 GPU: see `{GPUINST} doctor`")
    peer = arguments.peer and arguments.peer.resolve()
    names = list(dict.fromkeys(arguments.steps))
    iterations = {name: ITERATIONS[name] for name in WORKLOADS if name in arguments.workloads}
    try:
        if arguments.part in (None, "models"):
            print(f"Real models on {device}, with a result stored for every launch")
            bench_models.speed(names, libraries, peer, arguments.kernels)
        if arguments.part in (None, "tools"):
            print(f"Other tools on real models on {device}")
            bench_models.other_tools(names)
        if arguments.part in (None, "profile"):
            print(f"Profiling real models on {device}")
            bench_models.profile(names)
        if arguments.part in (None, "overheads"):
            print(f"Fixed costs on {device}")
            bench_overheads.speed(libraries, arguments.rounds)
        if arguments.part in (None, "counting"):
            print(f"opcode_hist on {device}, with a result stored for every launch")
            counting(arguments.workloads, arguments.rounds, peer)
        if arguments.part in (None, "probes"):
            print(f"A probe at each block, and the nvbit engine, on {device}")
            bench_probes.speed(iterations, peer, PEER_ITERATIONS)
        if arguments.part in (None, "traces"):
            print(f"mem_trace to a file on {device}, for each iteration")
            traced = [name for name in bench_traces.ITERATIONS if name in arguments.workloads]
            bench_traces.speed(traced, arguments.trace_peer and arguments.trace_peer.resolve())
            if "gather" in traced:
                bench_traces.memory()
        if arguments.part in (None, "checks"):
            print(f"thread_time and the checkers on {device}")
            bench_checks.speed(iterations, arguments.checkers, arguments.rounds)
            if "launches" in arguments.workloads:
                idle("a dormant tool", {"GPUINST_DORMANT": "1"}, 2 * arguments.rounds + 1)
        if arguments.part in (None, "checked-models"):
            print(f"The checkers on real models on {device}")
            bench_checks.on_steps(names, arguments.checkers, arguments.kernels, arguments.sanitizer_seconds)
        if arguments.part in (None, "software"):
            print(f"opcode_hist on real software on {device}, with a result stored for every launch")
            bench_software.speed()
        if arguments.part in (None, "hard") and peer:
            print(f"NVBit's own tools on the hard cases, on {device}")
            bench_hard.survey(peer, arguments.trace_peer and arguments.trace_peer.resolve())
    except Failed as failure:
        sys.exit(str(failure))


if __name__ == "__main__":
    main()
