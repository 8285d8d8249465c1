"""nan_check, against what specials.cu, specials.py and triton_nans.py plant, and on healthy models."""

import functools
import re
import sys
from collections.abc import Iterator

from checks import Case, Check, complete, equal, holds, on_both, unchanged
from findings import as_planted, found, on_marked, on_workloads
from harness import HERE, UNCHECKED_SUM, measure, without_tool

SPECIALS = str(HERE / "specials")
# The models of programs/healthy.py, as many in each process as start together in reasonable time.
HEALTHY = (("llama", "causal"), ("gpt2", "bart"), ("bert", "lstm"), ("resnet", "vit"))


def scenario(engine: str, name: str, program: str = SPECIALS) -> Iterator[Check]:
    results = measure([program, name], f"--engine={engine}", tool="nan_check")
    yield unchanged(without_tool([program, name]), results.run)
    yield complete(results)
    if name.startswith("innocent"):
        yield equal("findings", "", str(found(results) or ""))
    else:
        yield from as_planted(results, "specials.cu")


def unknown_format() -> Iterator[Check]:
    results = measure([SPECIALS, "unknown_format"], "--engine=native", tool="nan_check")
    closing = r"found 0 errors and 1 warning.*\n.*not checked: a conversion to 8 bits .* in to_e3m4"
    yield holds("the closing lines", closing, results.run.stderr)


def in_python(name: str, script: str = "specials.py") -> Iterator[Check]:
    """Each bug gives exactly one finding."""
    command, variables = (
        [sys.executable, str(HERE / script), name],
        {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
    )
    results = measure(command, "--engine=native", tool="nan_check", variables=variables)
    yield unchanged(without_tool(command, variables), results.run)
    yield complete(results)
    unexplained = [row for row in found(results) if not re.search(UNCHECKED_SUM, str(row))]
    for kind, kernel, place in results.run.said("planted", "|") or [["something planted", "", ""]]:
        rows = [
            row
            for row in unexplained
            if row["kind"] == kind and re.search(kernel, row["kernel"]) and re.search(place, row["place"])
        ]
        unexplained = [row for row in unexplained if row not in rows[:1]]
        yield Check(f"{kind} in {kernel}", "found", rows[0]["details"] if rows else "none", bool(rows))
    yield equal("other findings", "", str(unexplained or ""))


def healthy(models: tuple[str, ...]) -> Iterator[Check]:
    command = [sys.executable, str(HERE / "healthy.py"), *models]
    results = measure(command, "--engine=native", tool="nan_check", timeout=200)
    said = [fields[:2] for fields in results.run.said("healthy", "|")]
    yield equal("losses and outputs", [[model, "finite"] for model in models], said)
    yield complete(results)
    unexpected = [row for row in found(results) if not re.search(UNCHECKED_SUM, str(row))]
    yield equal("findings", "", str(unexpected or ""))


def cases() -> Iterator[Case]:
    for name in ("planted", "library", "ways_out", "bulk_sums", "one_cause", "innocent"):
        yield from on_both(f"nan_check/{name}", scenario, name)
    for name in ("bytes_and_remainders", "innocent_bytes_and_remainders"):
        yield from on_both(f"nan_check/{name}", scenario, name)
        yield Case(
            f"nan_check/debug/{name}", functools.partial(scenario, "native", name, f"{SPECIALS}_debug")
        )
    yield from on_marked("nan_check", "triton_nans.py", "NaN|infinity")
    yield Case("nan_check/unknown_format", unknown_format)
    for name in ("e4m3fn", "e5m2", "e4m3fnuz"):
        yield Case(f"nan_check/jax/{name}", functools.partial(in_python, name, "specials_jax.py"), ("jax",))
    for name in ("separate", "fnuz", "masked_row", "unshifted", "entropy", "gradient"):
        yield Case(f"nan_check/python/{name}", functools.partial(in_python, name), ("torch", "triton"))
    for models in HEALTHY:
        needs = ("torch", "torchvision", "transformers")
        yield Case(f"nan_check/healthy/{'_'.join(models)}", functools.partial(healthy, models), needs)
    yield from on_workloads("nan_check")
