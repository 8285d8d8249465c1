"""What NVBit's own tools do on the programs of the hard cases. docs/hard-cases.md has the outcome."""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import HERE, Failed, Run, Variables, print_table, run, without_tool, workload

SCENARIOS = (
    "unrolled",
    "nested",
    "launches",
    "graphs",
    "processes",
    "control",
    "control_linked",
    "calls",
    "calls_linked",
)
TIMEOUT = 45
# Times and addresses.
VARYING = re.compile(r"_ms=\S+|\b\d{8,}\b")

Trial = tuple[Path, Sequence[str], Variables]


def markers(plain: Run, output: str) -> str:
    """The markers that the peer counted in each launch, beside those that the source implies."""
    expected = sorted(int(words[-1]) for words in plain.said("expect"))
    launches = output.split("kernel instructions")[1:]
    seen = sorted(sum(map(int, re.findall(r"PMTRIG = (\d+)", launch))) for launch in launches)
    if not expected or seen == expected:
        return f"{len(seen)} launches{', right counts' if expected else ''}"
    return f"{sum(seen)} markers in {len(seen)} launches, not {sum(expected)} in {len(expected)}"


def outcome(trial: Trial) -> tuple[str, str, str]:
    library, command, variables = trial
    name = " ".join(
        [*(f"{key}={value}" for key, value in variables.items()), *(Path(it).name for it in command)]
    )
    plain = without_tool(command, variables)
    unit = "0" if plain.said("count") else "1"
    injected = {"CUDA_INJECTION64_PATH": str(library), "NOBANNER": "1", "COUNT_WARP_LEVEL": unit}
    try:
        peer = run(command, {**variables, **injected}, TIMEOUT)
    except Failed:
        return name, library.stem, f"not ended after {TIMEOUT} s"
    if peer.status != plain.status:
        cause = (peer.stderr.strip() or peer.stdout.strip() or "no message").splitlines()[-1][-160:]
        return name, library.stem, f"status {peer.status}, not {plain.status}: {cause}"
    before, after = (Counter(VARYING.sub("", it.stdout).splitlines()) for it in (plain, peer))
    if missing := before - after:
        return name, library.stem, f"output changed, and lacks: {next(iter(missing))[:80]}"
    if records := re.findall(r"grid_launch_id \d+ - CTA \S+ - warp \d+ - (\w+)", peer.stdout):
        return name, library.stem, f"unchanged, {dict(Counter(records))}"
    return name, library.stem, f"unchanged, {markers(plain, peer.stdout)}"


def survey(counter: Path, tracer: Path | None) -> None:
    scripts = ("operators.py", "workers.py", "specialised.py")
    commands = [[sys.executable, str(HERE / script)] for script in scripts]
    commands.append([sys.executable, str(HERE / "profiled.py"), *workload("gemm", 2)[2:]])
    for program in (str(HERE / it) for it in SCENARIOS):
        commands += [[program, it] for it in run([program]).stdout.split() if "beyond_32_bits" not in it]
    trials: list[Trial] = [(counter, command, {}) for command in commands]
    for variables in ({"CUDA_MODULE_LOADING": "EAGER"}, {"CUDA_FORCE_PTX_JIT": "1"}):
        trials.append((counter, [str(HERE / "launches"), "plain"], variables))
    if tracer:
        trials.append((tracer, [str(HERE / "accesses")], {}))
        trials += [(tracer, [str(HERE / "processes"), it], {}) for it in ("kernel_traps", "device_reset")]
    with ThreadPoolExecutor(16) as pool:
        print_table([("program", "tool", "outcome"), *pool.map(outcome, trials)])
