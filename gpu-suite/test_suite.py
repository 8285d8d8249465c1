"""Tests the suite's own verdicts and the benchmark's arithmetic, with made-up runs. It needs no GPU."""

import contextlib
import io
import sys
import tempfile
import unittest
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import bench_models
import suite
from checks import Case, Check, equal
from harness import Failed, Run
from turns import run_in_turns

PASSING = Case("passing", lambda: [equal("sum", 2, 1 + 1)])


def outcome(*cases: Case, device: str | None = "H100", options: str = "") -> tuple[int, str]:
    """The suite's exit status and output, on a machine that has `device`."""
    printed, modules = io.StringIO(), [SimpleNamespace(cases=lambda: cases)]
    with (
        patch.multiple(suite, MODULES=modules, gpu=lambda *_: device, has_nvbit=lambda: True),
        patch.object(sys, "argv", ["suite.py", *options.split()]),
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        return suite.main(), printed.getvalue()


class Verdicts(unittest.TestCase):
    def expect(self, status: int, text: str, seen: tuple[int, str]) -> None:
        self.assertIn(text, seen[1])
        self.assertEqual(seen[0], status, seen[1])

    def test_no_gpu_fails_unless_it_is_allowed(self) -> None:
        self.expect(1, "--allow-no-gpu", outcome(PASSING, device=None))
        self.expect(0, "none of the 1 cases", outcome(PASSING, device=None, options="--allow-no-gpu"))

    def test_a_wrong_value_fails_even_if_no_gpu_is_allowed(self) -> None:
        wrong = Case("wrong", lambda: [equal("sum", 2, 2), equal("product", 4, 5)])
        self.expect(0, "1 passed, 0 failed", outcome(PASSING))
        self.expect(1, "1 passed, 1 failed", outcome(PASSING, wrong, options="--allow-no-gpu"))

    def test_a_case_that_ends_early_fails(self) -> None:
        def checks() -> Iterator[Check]:
            yield equal("sum", 2, 2)
            raise Failed("the program hangs")

        self.expect(1, "the program hangs", outcome(Case("early", checks)))

    def test_a_case_that_checks_nothing_fails_even_at_a_limit_of_nvbit(self) -> None:
        limit = suite.LIMITS[0]
        self.expect(0, "0 failed, 1 at a limit", outcome(Case(limit, lambda: [equal("sum", 2, 3)])))
        for name in ("empty", limit):
            self.expect(1, "1 passed, 1 failed, 0 at a limit", outcome(PASSING, Case(name, lambda: [])))

    def test_a_run_that_skips_every_case_fails(self) -> None:
        skipped = Case("skipped", PASSING.checks, needs=("no_such_module",))
        self.expect(0, "1 skipped", outcome(PASSING, skipped))
        self.expect(1, "nothing was checked", outcome(skipped))


def result(name: str, ms: float, checksum: str = "ab") -> str:
    return f"RESULT {name} first_ms={10 * ms} steady_ms={ms} checksum={checksum}\n"


def benchmark(names: str, *runs: Run, stored: int = 5) -> tuple[str, list[str]]:
    """What is printed and raised, with single spaces, and the steps that each set of processes was given."""
    printed, given, left = io.StringIO(), [], iter(runs)

    def run_in_turns(ways: list[tuple[list[str], object]]) -> list[Run]:
        given.append(" ".join(word for word in ways[0][0][2:] if not word.startswith("--")))
        return [next(left) for _ in ways]

    process = {"kernels": [{"launches": stored}], "account": {"seen": 5}}
    with (
        patch.multiple(bench_models, run_in_turns=run_in_turns, report=lambda *_: process),
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        try:
            bench_models.speed(names.split(), [Path("libtool.so")], None, 5)
        except Failed as failure:
            print("raised", failure)
    return " ".join(printed.getvalue().split()), given


class Models(unittest.TestCase):
    def test_ratios_and_losses(self) -> None:
        plain = result("a", 1) + result("b", 2) + "traced a|2|500|k\ntraced b|1|1000|k\n"
        tool = result("a", 2) + result("b", 16) + "traced a|2|600|k\ntraced b|1|1800|k\ntraced b|1|20|own\n"
        tool += "kernel 0 - NVBit's tools print such lines\n"
        printed, _ = benchmark("a b", Run(0, plain, ""), Run(0, tool, ""))
        self.assertIn(
            "a 1.000 ab 2.00x +10 b 2.000 ab 8.00x +140 geometric mean 4.000x of 2 worst 8.00x", printed
        )
        self.assertIn("25.00% b 40.0% 1 1000.0 1800.0 1.80x k 0.50% b 1.0% 1 0.0 20.0 own", printed)
        self.assertNotIn("raised", printed)

    def test_a_death_loses_one_step(self) -> None:
        first, last = Run(-6, result("a", 1), "aborted"), Run(0, result("c", 1), "")
        tool = Run(0, result("a", 2) + result("b", 9) + result("c", 9), "")
        printed, given = benchmark("a b c", first, tool, last, Run(0, result("c", 2), ""))
        self.assertEqual(given, ["a b c", "c"])
        self.assertIn("2.000x of 2", printed)
        self.assertIn("raised plain, b: status -6: aborted", printed)

    def test_a_changed_output_or_a_lost_result_fails(self) -> None:
        plain = Run(0, result("a", 1) + result("b", 1, "varies"), "")
        printed, _ = benchmark("a b", plain, Run(0, result("a", 2, "varies") + result("b", 3, "cd"), ""))
        self.assertIn("3.000x of 1", printed)
        self.assertIn("raised tool, a: the checksum differs", printed)
        self.assertIn("raised tool, not every launch", benchmark("a b", plain, plain, stored=4)[0])

    def test_processes_take_turns_until_each_has_ended(self) -> None:
        script = 'for i in $TURNS; do echo TURN; read x; printf $i >> "$0"; cat "$0"; echo; done'
        script += "; echo $i >&2; exit 3"
        with tempfile.NamedTemporaryFile() as log:
            runs = run_in_turns([(["sh", "-c", script, log.name], {"TURNS": it}) for it in ("a b c", "x")])
        self.assertEqual(runs, [Run(3, "a\naxb\naxbc\n", "c\n"), Run(3, "ax\n", "x\n")])


if __name__ == "__main__":
    unittest.main()
