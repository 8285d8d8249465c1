"""pc_sample, against the source of programs/stalls.cu, the clock, and ncu's own sampling."""

import csv
import functools
from collections import Counter
from collections.abc import Iterator, Sequence

from checks import Case, Check, complete, equal, holds, unchanged
from harness import GPUINST, HERE, Json, Results, measure, run, settings, table, without_tool, workload

STALLS = str(HERE / "stalls")
# Scenarios of the other programs, which must go as they do without a tool.
UNDISTURBED = {
    "launches": ("per_thread_stream", "device_printf", "modules_reloaded"),
    "processes": ("device_reset", "kernel_waits_for_the_host"),
}


def sampled(command: Sequence[str], *options: str) -> Results:
    return measure(command, "--engine=native", *options, tool="pc_sample", timeout=60)


def totals(launch: Json) -> Json:
    return table(launch, "totals")[0]


def reasons() -> Iterator[Check]:
    results = sampled([STALLS, "reasons"])
    yield unchanged(without_tool([STALLS, "reasons"]), results.run)
    yield complete(results)
    for (name, line, reason), launch in zip(results.run.said("hot"), results.launches, strict=True):
        hot, whole = table(launch, "lines")[0], totals(launch)
        share = hot["samples"] / whole["samples"]
        place = f"{launch['name']} {hot['source'].split('/')[-1]} {hot['reason']}"
        yield equal("the hottest line", f"{name} stalls.cu:{line} {reason}", place)
        yield Check("its share", "over 0.75", f"{share:.3f}", share > 0.75)
        yield equal("dropped", 0, whole["dropped"])
        # Now and then the hardware finds a warp in the driver's code.
        other = whole["elsewhere"] / whole["samples"]
        yield Check("share in other code", "under 0.001", f"{other:.5f}", other < 0.001)
    yield equal("the callee", "dozes", table(results.launches[2], "instructions")[0]["callee"])


def lengths(name: str, period: int, chosen: slice, *options: str) -> Iterator[Check]:
    """Each multiprocessor gives one sample in each period."""
    results = sampled([STALLS, name], *settings(period=period), *options)
    yield unchanged(without_tool([STALLS, name]), results.run)
    ((multiprocessors,),), lasting = results.run.said("multiprocessors"), results.run.said("lasts")[chosen]
    yield equal("results", [it[0] for it in lasting], [launch["name"] for launch in results.launches])
    for (_, cycles), launch in zip(lasting, results.launches, strict=False):
        expected, seen = int(multiprocessors) * int(cycles) // period, totals(launch)["samples"]
        yield Check("samples, within 3 %", f"{expected:,}", f"{seen:,}", abs(seen / expected - 1) < 0.03)
    yield equal("samples in other code", 0, sum(totals(launch)["elsewhere"] for launch in results.launches))
    covered = sum(totals(launch)["launches"] for launch in results.launches)
    yield equal("launches that the results cover", len(range(6)[chosen]), covered)


def as_ncu() -> Iterator[Check]:
    options = ("--clock-control", "none", "--csv", "--section", "SourceCounters", "--page", "source")
    printed = run(["ncu", *options, STALLS, "reasons"]).stdout
    theirs: dict[str, list[int]] = {}
    counts: list[int] = []
    column = 0
    for row in csv.reader(line for line in printed.splitlines() if line.startswith('"')):
        if row[0] == "Kernel Name":
            counts = []
            theirs.setdefault(row[1].split("(")[0], counts)
        elif row[0] == "Address":
            column = row.index("Warp Stall Sampling (All Samples)")
        else:
            counts.append(int(row[column].replace(",", "")))
    for launch in sampled([STALLS, "reasons"]).launches:
        counts = theirs[launch["name"]]
        ours: Counter[int] = Counter()
        for hit in table(launch, "instructions"):
            ours[int(hit["offset"], 16) // 16] += hit["samples"]
        common = sum(min(count / sum(counts), ours[at] / ours.total()) for at, count in enumerate(counts))
        yield Check(f"{launch['name']}: share placed as ncu's", "over 0.9", f"{common:.3f}", common > 0.9)


def undisturbed(program: str, name: str) -> Iterator[Check]:
    command = [str(HERE / program), name]
    plain, results = without_tool(command), sampled(command)
    yield unchanged(plain, results.run)
    if name == "kernel_waits_for_the_host":
        reasons = " ".join(it["reason"] for it in results.account["skipped"])
        yield holds("why a launch beside it has no samples", "sampled", reasons)
    else:
        yield complete(results)


def of_model() -> Iterator[Check]:
    command = workload("transformer", 2)
    results = sampled(command, *settings(period=256))
    yield equal("checksum", without_tool(command).field("checksum"), results.run.field("checksum"))
    yield complete(results)
    empty = [launch["name"] for launch in results.launches if not totals(launch)["samples"]]
    yield equal("launches without samples", "", " ".join(empty))


def on_nvbit() -> Iterator[Check]:
    finished = run([GPUINST, "run", "pc_sample", "--engine=nvbit", "--", STALLS, "reasons"])
    yield unchanged(without_tool([STALLS, "reasons"]), finished)
    words = "PC sampling needs --engine native"
    yield Check("error", words, finished.stderr, words in finished.stderr)


def cases() -> Iterator[Case]:
    yield Case("pc_sample/reasons", reasons)
    yield Case("pc_sample/lengths", functools.partial(lengths, "lengths", 2048, slice(None)))
    yield Case("pc_sample/every", functools.partial(lengths, "lengths", 512, slice(0, None, 2), "--every=2"))
    yield Case("pc_sample/graph", functools.partial(lengths, "graph", 2048, slice(None)))
    yield Case("pc_sample/ncu", as_ncu, ("ncu",))
    for program, names in UNDISTURBED.items():
        for name in names:
            yield Case(f"pc_sample/{name}", functools.partial(undisturbed, program, name))
    yield Case("pc_sample/transformer", of_model, ("torch",))
    yield Case("nvbit/pc_sample", on_nvbit, engine="nvbit")
