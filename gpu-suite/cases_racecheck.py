"""racecheck, against the bugs of programs/races.cu and gluon_races.py, and against compute-sanitizer."""

from collections.abc import Iterator

from checks import Case, on_both
from findings import is_silent, on_marked, on_real_models, on_workloads, program

KINDS = "(?:read|write)-write race|divergent barrier|divergent warp collective"


def cases() -> Iterator[Case]:
    yield from on_marked("racecheck", "races.cu", KINDS, "--tool=racecheck", "--tool=synccheck")
    yield from on_marked("racecheck", "gluon_races.py", KINDS, "--tool=racecheck")
    yield from on_both("racecheck/crowded", is_silent, "racecheck", program("races.cu", "crowded"))
    yield from on_real_models("racecheck")
    yield from on_workloads("racecheck")
