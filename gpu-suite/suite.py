"""The GPU suite. Prints what each case expected and saw, and fails if any differ or if nothing is checked."""

import argparse
import glob
import importlib.util
import re
import shutil
import sys
import time
import traceback
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import cases_accelsim
import cases_attach
import cases_blocks
import cases_callers
import cases_channel
import cases_clobber
import cases_code_objects
import cases_counts
import cases_engines
import cases_hang_check
import cases_initcheck
import cases_install
import cases_interface
import cases_memcheck
import cases_memory
import cases_memory_wide
import cases_nan_check
import cases_passes
import cases_pc_sample
import cases_probes
import cases_profile
import cases_racecheck
import cases_releases
import cases_replay
import cases_reports
import cases_safety
import cases_scenarios
import cases_selftest
import cases_shapes
import cases_software
import cases_time
import cases_traces
import cases_verify
from checks import Case, Check
from harness import Failed, gpu, has_nvbit, print_table

MODULES = (
    cases_software,
    cases_selftest,
    cases_counts,
    cases_clobber,
    cases_engines,
    cases_shapes,
    cases_scenarios,
    cases_safety,
    cases_probes,
    cases_memory,
    cases_memory_wide,
    cases_channel,
    cases_traces,
    cases_accelsim,
    cases_code_objects,
    cases_pc_sample,
    cases_profile,
    cases_blocks,
    cases_time,
    cases_memcheck,
    cases_nan_check,
    cases_initcheck,
    cases_racecheck,
    cases_hang_check,
    cases_passes,
    cases_verify,
    cases_replay,
    cases_reports,
    cases_attach,
    cases_callers,
    cases_interface,
    cases_releases,
    cases_install,
)
# How often a warp spins, and in how many parts it reaches a BSYNC, depends on what else the GPU is doing.
# So do its times. The hardware samples and counts for one process at a time. On a shared GPU results
# queue up at any moment, which takes memory. Some cases take all of it.
ALONE = (
    "diff/same/kernels",
    "totals/",
    "instructions/",
    "pc_sample/",
    "profile/times/",
    "thread_time/",
    "mem_profile/kernels",
    "mem_profile/ncu_conflicts",
    "shapes/million",
    "blocks/growth",
    "safety/full/",
    "passes/no_room",
    "selftest/",
    # compute-sanitizer sometimes hangs on this one while other cases run.
    "sanitizer/null_pointer",
)
# The other cases run programs that are compiled for sm_90.
ON_ANY_GPU = re.compile(r"selftest/(passes|finds)/|operators/|soak/")
# What NVBit itself gets wrong, as docs/nvbit.md describes. These cases run, and may fail.
LIMITS = (
    "nvbit/graphs/node_disabled",
    "nvbit/launches/modules_reloaded",
    "nvbit/launches/libraries_reloaded",
    "nvbit/memcheck/aborted",
    "nvbit/memcheck/late_unmap",
)


NOTHING_CHECKED = Check("to check something", "at least one check", "none", False)


def is_limit(name: str) -> bool:
    return name.removesuffix("/probed") in LIMITS


def verdict(case: Case, checks: Sequence[Check]) -> str:
    if all(check.passed for check in checks):
        return "ok"
    return "limit" if is_limit(case.name) and NOTHING_CHECKED not in checks else "FAILED"


def describe(check: Check) -> str:
    return f"  {check.what}\n    expected {check.expected[:600]}\n    seen     {check.seen[:1500]}\n"


def attempt(case: Case) -> list[Check]:
    checks: list[Check] = []
    start = time.monotonic()
    try:
        checks.extend(case.checks())
    except Failed as error:
        checks.append(Check("to run to its end", "", str(error), False))
    except Exception:
        checks.append(Check("to run to its end", "", traceback.format_exc(limit=-2), False))
    checks = checks or [NOTHING_CHECKED]
    outcome = verdict(case, checks)
    details = (describe(check) for check in checks if outcome == "FAILED" and not check.passed)
    sys.stderr.write(f"{outcome} {case.name} ({time.monotonic() - start:.0f} s)\n{''.join(details)}")
    return checks


def is_installed(name: str) -> bool:
    if "/" in name:
        return bool(glob.glob(name))
    return bool(
        shutil.which(name)
        if name in ("ncu", "compute-sanitizer", "setarch", "mpirun", "nsys")
        else importlib.util.find_spec(name)
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pattern", nargs="?", default="", type=re.compile, help="run only the cases that match"
    )
    parser.add_argument(
        "--jobs", type=int, default=6, help="cases at a time, apart from those that count warps"
    )
    parser.add_argument(
        "--allow-no-gpu", action="store_true", help="without a supported GPU, skip every case and do not fail"
    )
    arguments = parser.parse_args()
    cases = [case for module in MODULES for case in module.cases()]
    cases = [case for case in cases if arguments.pattern.search(case.name)]
    if not cases:
        parser.error("no case matches")

    device = gpu()
    if not device and (device := gpu(r"\d+")):
        cases = [case for case in cases if ON_ANY_GPU.match(case.name)]
    if not device:
        print(f"There is no supported GPU, so none of the {len(cases)} cases of the GPU suite has run.")
        if arguments.allow_no_gpu:
            return 0
        print("`gpuinst doctor` says why. If no GPU is expected here, pass --allow-no-gpu.")
        return 1
    lacking = {case.name: [need for need in case.needs if not is_installed(need)] for case in cases}
    if not has_nvbit():
        lacking |= {case.name: ["nvbit engine in this build"] for case in cases if case.engine != "native"}
    runnable = [case for case in cases if not lacking[case.name]]
    outcomes: dict[str, list[Check]] = {}
    for is_alone in (False, True):
        group = [case for case in runnable if case.name.removeprefix("nvbit/").startswith(ALONE) == is_alone]
        with ThreadPoolExecutor(1 if is_alone else arguments.jobs) as pool:
            outcomes |= zip((case.name for case in group), pool.map(attempt, group), strict=True)

    rows = [("", "case", "engine", "check", "expected", "seen")]
    for case in cases:
        if lacking[case.name]:
            rows.append(("skipped", case.name, case.engine, "no " + ", no ".join(lacking[case.name]), "", ""))
        for check in outcomes.get(case.name, []):
            expected, seen = (text[:60].replace("\n", " ") for text in (check.expected, check.seen))
            rows.append((verdict(case, [check]), case.name, case.engine, check.what, expected, seen))
    print_table(rows)
    verdicts = {case.name: verdict(case, outcomes[case.name]) for case in runnable}
    for name, outcome in verdicts.items():
        for check in outcomes[name]:
            if outcome == "FAILED" and not check.passed:
                print(f"\n{name}\n{describe(check)}", end="")
    total, skipped = Counter(verdicts.values()), len(cases) - len(runnable)
    print(f"\nGPU suite on {device}")
    print(
        f"{total['ok']} passed, {total['FAILED']} failed, {total['limit']} at a limit of NVBit, "
        f"{skipped} skipped"
    )
    if not runnable:
        print("Every case was skipped, so nothing was checked.")
    return 1 if total["FAILED"] or not runnable else 0


if __name__ == "__main__":
    sys.exit(main())
