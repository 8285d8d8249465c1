"""Stored results, as tables and as objects."""

from __future__ import annotations

import html
import json
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from . import _command

if TYPE_CHECKING:
    import pandas

By = Literal["kernel", "op", "line"]
Row = dict[str, Any]


@dataclass(frozen=True)
class Finding:
    """What a checker such as memcheck has found at one place. `launch` is the first that had it."""

    severity: Literal["error", "warning"]
    kind: str
    kernel: str
    place: str
    launch: int | None
    details: str
    times: int


class Results:
    """The results of one or more runs. Tools that ran the same command share their rows."""

    def __init__(self) -> None:
        self._folders: list[str] = []
        self._reports: dict[str, Row] = {}

    def table(self, by: By = "kernel", *, top: int | None = None, sort: str | None = None) -> str:
        """The text of `gpuinst report`."""
        options = {"by": by, "top": top, "sort": sort}
        return self._report(*(f"--{name}={value}" for name, value in options.items() if value is not None))

    def rows(self, by: By = "kernel") -> list[Row]:
        """Every row of the ranked table. `program` is its command, and `None` a figure that no run has."""
        programs = self._json(by)["programs"]
        return [{**row, "program": " ".join(it["command"])} for it in programs for row in it["rows"]]

    def to_pandas(self, by: By = "kernel") -> pandas.DataFrame:
        """The same rows as a data frame, whose counts stay whole numbers. It needs pandas."""
        import pandas

        rows = self.rows(by)
        names = dict.fromkeys(["name", "launches", *(name for row in rows for name in row)])
        return pandas.DataFrame({name: pandas.array([row.get(name) for row in rows]) for name in names})

    @property
    def wall_ns(self) -> int | None:
        """From the first start on the GPU to the last end, summed over programs. `None` without times."""
        return self._sum("wall_ns")

    @property
    def busy_ns(self) -> int | None:
        """The part of `wall_ns` in which a launch, a copy or a memset ran."""
        return self._sum("busy_ns")

    @property
    def findings(self) -> list[Finding]:
        """Those of all processes."""
        tables = (table for it in self._json("kernel")["processes"] for table in it["summary"])
        return [
            Finding(severity, kind, kernel, place, None if launch == "" else launch, details, times)
            for table in tables
            if table["name"] == "findings"
            for severity, kind, kernel, place, launch, details, times in table["rows"]
        ]

    def __repr__(self) -> str:
        return self.table() if self._folders else "<gpuinst.Results of a block that has not ended>"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def _sum(self, field: str) -> int | None:
        figures = [it[field] for it in self._json("kernel")["programs"] if field in it]
        return sum(figures) if figures else None

    def _json(self, by: str) -> Row:
        if by not in self._reports:
            self._reports[by] = json.loads(self._report("--format=json", f"--by={by}"))
        return self._reports[by]

    def _report(self, *options: str) -> str:
        if not self._folders:
            raise _command.Error("the results are there once the `with` block has ended")
        return _command.output("report", *options, "--", *self._folders)


class BlockResults(Results):
    """The results of a `with` block."""

    def __init__(self) -> None:
        super().__init__()
        self._gaps: list[str] | None = None

    @property
    def gaps(self) -> list[str]:
        """Why the results are incomplete. No findings are an all clear only if this is empty."""
        accounts = [process["account"] for process in self._json("kernel")["processes"]]
        gaps = self._gaps
        if gaps is None:
            missed = (
                it
                for account in accounts
                if account
                for kind in ("lost", "partial")
                for it in account.get(kind, ())
            )
            gaps = [f"the profile of a launch is incomplete: {it['reason']}" for it in missed]
        unstored = [] if all(accounts) else ["the results could not be stored in full"]
        return list(dict.fromkeys(gaps + unstored))


def load(folder: str | os.PathLike[str], *more: str | os.PathLike[str]) -> Results:
    """Reads what was stored with `--out`. It needs no GPU."""
    results = Results()
    results._folders = [os.path.abspath(os.path.expanduser(it)) for it in (folder, *more)]
    results._json("kernel")
    return results
