"""The scenarios of programs/*.cu, each of which prints the counts that its source implies."""

import functools
from collections.abc import Iterator

from cases_counts import STRATEGIES
from checks import Case, Check, equal, unchanged
from harness import HERE, PROBE_TESTS, Run, Variables, histogram, measure, run, without_tool

NATIVE_ONLY = (
    # They expect a reason for skipping that only the native engine has.
    "updated_from_the_device",
    "address_only_in_code",
    # The nvbit engine does not see the bodies of conditional nodes.
    "conditional_loop",
    "conditional_nested",
    "conditional_updated",
    # The nvbit engine puts a copy ahead of each launch.
    "programmatic_overlap",
    # Under NVBit these are slow.
    "beyond_32_bits_in_a_launch",
    "beyond_32_bits_in_a_warp",
    "several_megabytes",
    # It is about the native engine's added parameter.
    "most_parameters_and_constants",
)


def scenario(program: str, name: str, variables: Variables, engine: str, by_probe: bool) -> Iterator[Check]:
    command = [str(HERE / program), name]
    plain = without_tool(command, variables)
    lines = plain.stdout.splitlines()
    options = ["--count", "threads"] if "count threads" in lines else []
    tool, mode = (PROBE_TESTS, ["--set=mode=markers"]) if by_probe else ("opcode_hist", [])
    results = measure(
        command, f"--engine={engine}", *options, *mode, tool=tool, variables=variables, timeout=60
    )
    instrumented = results.run

    def said(word: str) -> list[str]:
        return [line.removeprefix(word + " ") for line in lines if line.startswith(word + " ")]

    expected = said("expect")
    seen = [f"{launch['name']} {histogram(launch).get('PMTRIG', 0)}" for launch in results.launches]
    if "unordered" in lines:
        expected, seen = sorted(expected), sorted(seen)
        plain, instrumented = (
            Run(it.status, "\n".join(sorted(it.stdout.splitlines())), "") for it in (plain, instrumented)
        )
    yield equal("plain run", "", plain.stderr if expected else "no launch")
    yield unchanged(plain, instrumented)
    yield equal("markers in each launch", expected, seen)
    for kind in ("skipped", "lost", *(["partial"] if said("partial") or "whole" in lines else [])):
        reasons = [reason["reason"] for reason in results.account.get(kind, [])]
        matching = [next((words for words in said(kind) if words in reason), reason) for reason in reasons]
        if said(kind) or reasons:
            yield equal(kind, said(kind), matching)


def cases() -> Iterator[Case]:
    def case(name: str, program: str, which: str, engine: str = "native", **variables: str) -> Case:
        checks = functools.partial(scenario, program, which, variables, engine, name.endswith("/probed"))
        return Case(name, checks, engine=engine)

    for program in (
        "unrolled",
        "nested",
        "calls",
        "calls_linked",
        "calls_debug",
        "launches",
        "graphs",
        "processes",
    ):
        for name in run([str(HERE / program)]).stdout.split():
            for way in ("",) if name.startswith("beyond_32_bits") else ("", "/probed"):
                yield case(f"{program}/{name}{way}", program, name)
                if name not in NATIVE_ONLY and program not in ("nested", "calls_debug"):
                    yield case(f"nvbit/{program}/{name}{way}", program, name, "nvbit")
            if program not in ("launches", "graphs", "processes"):
                yield case(f"derived/{program}/{name}", program, name, GPUINST_STRATEGY="derived")
    for name in ("most_parameters_in_threads", "most_parameters_in_graphs"):
        for way in ("", "/probed"):
            yield case(f"crowded/{name}{way}", "crowded", name)
    for name in ("module_variables", "modules_reloaded", "libraries_reloaded"):
        yield case(f"eager/{name}", "launches", name, CUDA_MODULE_LOADING="EAGER")
    yield case("from_ptx/plain", "launches", "plain", CUDA_FORCE_PTX_JIT="1")
    yield case("direct/beyond_32_bits", "processes", "beyond_32_bits_in_a_launch", GPUINST_STRATEGY="direct")
    yield case("spill/calls", "calls_linked", "stored_pointers", GPUINST_STRATEGY="spill")
    for program in ("control", "control_linked", "control_debug"):
        yield case(f"nvbit/{program}", program, "control_flow", "nvbit")
        for strategy in STRATEGIES:
            yield case(f"{program}/{strategy}", program, "control_flow", GPUINST_STRATEGY=strategy)
