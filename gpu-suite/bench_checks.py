"""The benchmark of thread_time and the checkers, with compute-sanitizer beside them."""

import functools
import shutil
from collections.abc import Mapping, Sequence
from statistics import median

import bench_models
from bench_probes import Timings, ours, show, timings
from harness import HERE, run

CHECKERS = ("nan_check", "hang_check", "memcheck", "initcheck", "racecheck")
SANITIZER = "compute-sanitizer"
# It has tools of these names too.
WITH_PEER = ("memcheck", "initcheck", "racecheck")
SANITIZER_ITERATIONS = 4
ONCE = ("--warm-up=0", "--seconds=0")


def medians(runs: Sequence[Timings]) -> Timings:
    """Of the workloads that have a result in every run, with one checksum."""
    return {
        name: (median(it[name][0] for it in runs), checksum)
        for name, (_, checksum) in runs[0].items()
        if all(name in it and it[name][1] == checksum for it in runs)
    }


def peers_of(checkers: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """By its label, the words that run a program under each."""
    if not shutil.which(SANITIZER):
        print(f"There is no {SANITIZER} on PATH, so the checkers are measured alone.")
        return {}
    return {
        f"peer {it}": (SANITIZER, f"--tool={it}", "--print-limit=1") for it in checkers if it in WITH_PEER
    }


def speed(iterations: Mapping[str, int], checkers: Sequence[str], rounds: int) -> None:
    third = {name: count // 3 + 1 for name, count in iterations.items()}

    def under(tool: str) -> Timings:
        return timings(tool, third, ours(str(HERE / f"lib{tool}.so"), "native"))

    # The host's noise is as large as what thread_time adds.
    plain, timed = zip(
        *((timings("plain", third, {}), under("thread_time")) for _ in range(rounds)), strict=True
    )
    results = {"plain": medians(plain), "thread_time": medians(timed)}
    results |= {tool: under(tool) for tool in checkers}
    for label, words in peers_of(checkers).items():
        results[label] = timings(label, dict.fromkeys(iterations, SANITIZER_ITERATIONS), {}, words)
    show(list(iterations), results, {way: (way, "plain") for way in results if way != "plain"})


def under_peer(words: Sequence[str], seconds: int, names: Sequence[str]) -> bench_models.Measured:
    """The steps that it finishes within `seconds` in all."""
    measured, command = bench_models.Measured(), bench_models.command(names, seconds, *ONCE)
    measured.read(run(["timeout", "--kill-after=5", str(seconds), *words, *command], {}, seconds + 30), names)
    return measured


def on_steps(names: Sequence[str], checkers: Sequence[str], most_kernels: int, peer_seconds: int) -> None:
    ways = {it: bench_models.injected(HERE / f"lib{it}.so") for it in checkers}
    commands = peers_of(checkers) if peer_seconds else {}
    peers = {label: functools.partial(under_peer, words, peer_seconds) for label, words in commands.items()}
    bench_models.compare(names, ways, peers, most_kernels, *bench_models.QUICKLY)
