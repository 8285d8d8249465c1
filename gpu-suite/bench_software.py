"""The benchmark's fifth part: opcode_hist on the steps of programs/software.py."""

import sys
from statistics import geometric_mean

from bench_probes import timings_of
from cases_software import SOFTWARE, TIMEOUT, under
from checks import same_checksums
from harness import HERE, Failed, print_table, require_every_result, run

ITERATIONS = 41


def speed() -> None:
    names = " ".join(SOFTWARE).split()
    command = [sys.executable, str(HERE / "software.py"), str(ITERATIONS), *names]
    plain = run(command, None, TIMEOUT)
    if plain.status != 0:
        raise Failed(f"the plain run failed: {plain.stderr[-1200:]}")
    counted, process = under("opcode_hist", command)
    if not (check := same_checksums(plain, counted)).passed:
        raise Failed(f"the checksums differ: {check.expected}, and {check.seen}")
    require_every_result(counted, process)
    native, mine = ({name: ms for name, (ms, _) in timings_of(it).items()} for it in (plain, counted))
    ratios = {name: mine[name] / native[name] for name in names}
    rows = [(name, f"{native[name]:.3f}", f"{ratios[name]:.2f}x") for name in names]
    mean = f"{geometric_mean(ratios.values()):.2f}x"
    print_table([("software", "native ms", "gpuinst"), *rows, ("geometric mean", "", mean)])
