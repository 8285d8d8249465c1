"""`gpuinst selftest`: it passes, it finds planted faults, and it runs once at first use."""

import functools
import json
import re
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from checks import Case, Check, complete, equal, holds
from harness import GPUINST, measure, run, workload

FAULTS = {
    "encoding": r"came to \d+ and not \d+|contradict",
    "wait": r"stored \d+ and not \d+|came to \d+ and not \d+|contradict|CUDA_ERROR",
    "bank": r"CUDA_ERROR_ILLEGAL_ADDRESS|CUDA_ERROR_MISALIGNED_ADDRESS",
    "loop": r"did not end within",
}


def passes(sequences: str) -> Iterator[Check]:
    with tempfile.TemporaryDirectory() as cache:
        tested = run([GPUINST, "selftest"], {"GPUINST_CACHE": cache, "GPUINST_SEQUENCES": sequences})
        yield equal("status and failures", (0, []), (tested.status, re.findall(".*FAILED.*", tested.stdout)))
        parts = r"(?s)counters +ok.*fast-paths +ok.*matrices +ok.*hand-written +ok"
        yield holds("the parts", parts, tested.stdout)
        yield equal("verdicts", 1, len(list(Path(cache).glob("*.json"))))


def finds(fault: str) -> Iterator[Check]:
    with tempfile.TemporaryDirectory() as cache:
        tested = run([GPUINST, "selftest", "--plant", fault], {"GPUINST_CACHE": cache})
        yield equal("status and verdicts", (1, []), (tested.status, list(Path(cache).glob("*.json"))))
        yield holds("the failure", rf"FAILED: .*({FAULTS[fault]})", tested.stdout)


def first_use() -> Iterator[Check]:
    """Three ranks start together. A second test would have replaced the verdict's file."""
    with tempfile.TemporaryDirectory() as cache, ThreadPoolExecutor(3) as ranks:
        variables = {"GPUINST_CACHE": cache, "GPUINST_SELFTEST": "always"}
        files = set()
        for results in ranks.map(lambda _: measure(workload("saxpy", 2), variables=variables), range(3)):
            yield complete(results)
            files |= {(path, path.stat().st_mtime_ns) for path in Path(cache).glob("*.json")}
        yield equal("verdicts", 1, len(files))
        yield equal("failures", {None}, set(json.loads(min(files)[0].read_text())["failures"].values()))


def cases() -> Iterator[Case]:
    for sequences in ("own", "portable"):
        yield Case(f"selftest/passes/{sequences}", functools.partial(passes, sequences))
    for fault in FAULTS:
        yield Case(f"selftest/finds/{fault}", functools.partial(finds, fault))
    yield Case("selftest/first_use", first_use)
