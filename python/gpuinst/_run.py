"""Runs tools on the launches of a `with` block."""

from __future__ import annotations

import builtins
import contextlib
import ctypes
import functools
import json
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, Union

from . import _command
from ._profile import INJECTION_VARIABLES, STANDBY_VARIABLE, _check, _driver, _library, _storing, profile
from ._results import BlockResults

Tool = Union[str, "os.PathLike[str]"]


def run(
    tool: Tool | Iterable[Tool],
    /,
    out: str | os.PathLike[str] | None = None,
    *,
    kernel: str | None = None,
    skip_kernel: str | None = None,
    range: str | None = None,
    launches: str | int | Iterable[int] | None = None,
    every: int | None = None,
    count: Literal["warps", "threads"] | None = None,
    exclude_predicated_off: bool | None = None,
    stacks: bool = False,
    set: Mapping[str, object] | None = None,
    **options: Any,
) -> contextlib.AbstractContextManager[BlockResults]:
    """Runs a tool on each launch and graph replay that starts within the block. Leaving it waits for them.

    `tool` is a stock tool's name or the path of a library, or several in a list or with commas. `out` keeps
    the results in that folder. The next arguments are the options of `gpuinst run`, with launches numbered
    from the start of the block. Any others are the tool's own options, which `set` can hold too.

    Each of the results' `gaps` gives a warning.
    """
    choices = {
        "KERNEL": kernel,
        "SKIP_KERNEL": skip_kernel,
        "RANGE": range,
        "LAUNCHES": _listed(launches),
        "EVERY": every,
        "COUNT": count,
        "EXCLUDE_PREDICATED_OFF": exclude_predicated_off,
    }
    choices = {name: value for name, value in choices.items() if value is not None}
    names, options = _names(tool), {**(set or {}), **options}
    if names == ["profile"]:
        for name in [*choices, *options.keys() - {"counts"}]:
            raise _command.Error(f"the profile of a block takes no {name.lower()}")
        return profile(out, stacks=stacks, **options)
    choices |= {f"SET_{name.upper().replace('-', '_')}": value for name, value in options.items()}
    return _block(names, out, stacks, {f"GPUINST_{name}": _text(value) for name, value in choices.items()})


def _names(tool: Tool | Iterable[Tool]) -> list[str]:
    if isinstance(tool, str) and not os.path.isfile(tool):
        return [name.strip() for name in tool.split(",")]
    names = [os.fspath(it) for it in ([tool] if isinstance(tool, (str, os.PathLike)) else tool)]
    if not names:
        raise _command.Error("name at least one tool")
    return names


def _listed(launches: str | int | Iterable[int] | None) -> str | int | None:
    if launches is None or isinstance(launches, (str, int)):
        return launches
    if isinstance(launches, builtins.range) and launches.step == 1:
        return f"{launches.start}..{launches.stop}"
    # An empty variable would select all.
    listed = ",".join(map(str, launches))
    if not listed:
        raise _command.Error("`launches` holds nothing")
    return listed


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


@functools.cache
def _library_of(tool: str, _working_folder: str) -> str:
    return _command.output("tools", "--path", "--", tool).rstrip("\n")


@contextlib.contextmanager
def _block(
    names: list[str], out: str | os.PathLike[str] | None, stacks: bool, chosen: dict[str, str]
) -> Iterator[BlockResults]:
    results, library = BlockResults(), _library()
    first, *later = (_library_of(name, os.getcwd()) for name in names)
    if any(os.pathsep in path for path in later):
        raise _command.Error("the path of a later tool must not hold a colon")
    chosen["GPUINST_MORE_TOOLS"] = os.pathsep.join(later)
    for name in INJECTION_VARIABLES:
        named = os.environ.get(name)
        if named and named == os.environ.get(STANDBY_VARIABLE):
            chosen[name] = named
        elif named and name == INJECTION_VARIABLES[0]:
            raise _command.Error(f"the process runs under another tool already: {name} names {named}")
    status = _driver().cuInit(0)
    if status != 0:
        raise _command.Error(f"CUDA does not start: cuInit gave error {status}")

    gaps = results._gaps = []
    on_gap = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(lambda gap: gaps.append(gap.decode()))
    try:
        with _storing(results, out, stacks) as variables:
            _check(library.gpuinst_start_tools(json.dumps([first, variables | chosen]).encode()))
            owner = os.getpid()
            try:
                yield results
            finally:
                # A child that was forked within the block has no results.
                if os.getpid() == owner:
                    _check(library.gpuinst_stop_tools(on_gap))
    except BaseException:
        # A warning that is raised must not take the place of the program's own exception.
        with contextlib.suppress(Warning):
            _warn(gaps)
        raise
    if os.getpid() == owner:
        _warn(results.gaps)


def _warn(gaps: list[str]) -> None:
    if gaps:
        more = f"; and {len(gaps) - 3} more in `gaps`" * (len(gaps) > 3)
        warnings.warn(f"the block's results are incomplete: {'; '.join(gaps[:3])}{more}", stacklevel=4)
