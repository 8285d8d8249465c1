"""The benchmark's fifth part: opcode_hist on the steps of programs/software.py."""

import re
import sys
from statistics import geometric_mean

from cases_software import SOFTWARE, TIMEOUT, under
from checks import same_checksums
from harness import HERE, Failed, Run, print_table, run

ITERATIONS = 41


def steady_times(finished: Run) -> dict[str, float]:
    lines = re.findall(r"^RESULT (\w+) .*steady_ms=(\S+)", finished.stdout, re.MULTILINE)
    return {name: float(ms) for name, ms in lines}


def speed() -> None:
    names = " ".join(SOFTWARE).split()
    command = [sys.executable, str(HERE / "software.py"), str(ITERATIONS), *names]
    plain = run(command, None, TIMEOUT)
    if plain.status != 0:
        raise Failed(f"the plain run failed: {plain.stderr[-1200:]}")
    counted, process = under("opcode_hist", command)
    if not (check := same_checksums(plain, counted)).passed:
        raise Failed(f"the checksums differ: {check.expected}, and {check.seen}")
    if sum(kernel["launches"] for kernel in process["kernels"]) != process["account"]["seen"]:
        raise Failed(f"not every launch has a result: {counted.stderr[-1200:]}")
    native, mine = steady_times(plain), steady_times(counted)
    ratios = {name: mine[name] / native[name] for name in names}
    rows = [(name, f"{native[name]:.3f}", f"{ratios[name]:.2f}x") for name in names]
    mean = f"{geometric_mean(ratios.values()):.2f}x"
    print_table([("software", "native ms", "gpuinst"), *rows, ("geometric mean", "", mean)])
