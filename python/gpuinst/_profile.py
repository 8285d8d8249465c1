"""Times the GPU's work in a `with` block."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import os
import tempfile
import warnings
import weakref
from collections.abc import Iterator
from pathlib import Path
from shutil import rmtree

from . import _command
from ._results import BlockResults, Results

INJECTION_VARIABLES = ("CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH")
STANDBY_VARIABLE = "GPUINST_RUN_STANDBY"


@functools.cache
def _library_path() -> str:
    return _command.output("tools", "--path", "profile").rstrip("\n")


@functools.cache
def _library() -> ctypes.CDLL:
    # The wheel's CUPTI is found from the command's place.
    os.environ.setdefault("GPUINST_RUN_COMMAND", _command.path())
    library = ctypes.CDLL(_library_path())
    library.gpuinst_start_timing.restype = library.gpuinst_stop_timing.restype = ctypes.c_char_p
    library.gpuinst_start_tools.restype = library.gpuinst_stop_tools.restype = ctypes.c_char_p
    return library


def _check(failure: bytes | None) -> None:
    if failure is not None:
        raise _command.Error(failure.decode())


def _request(variables: dict[str, str]) -> bytes:
    return json.dumps(["profile", variables]).encode()


def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise _command.Error(f"there is no NVIDIA driver: {error}") from None


@contextlib.contextmanager
def profile(
    out: str | os.PathLike[str] | None = None, *, counts: bool = True, stacks: bool = False
) -> Iterator[BlockResults]:
    """Times each launch, copy and memset that starts within the block. Leaving it waits for the GPU.

    `out` keeps the results in that folder. Without `counts` there are no FLOPs and no bytes, and no launch
    runs twice. `stacks` gives each launch all its Python frames, which slows the host.
    """
    results, library, driver = BlockResults(), _library(), _driver()
    driver.cuInit(0)
    with _storing(results, out, stacks) as variables:
        _check(library.gpuinst_start_timing(_request(variables | {"GPUINST_SET_COUNTS": str(counts)})))
        try:
            yield results
        finally:
            # A fault stays for the program's next call to find.
            driver.cuCtxSynchronize()
            _check(library.gpuinst_stop_timing())
    for gap in results.gaps:
        warnings.warn(gap, stacklevel=3)


@contextlib.contextmanager
def _storing(results: Results, out: str | os.PathLike[str] | None, stacks: bool) -> Iterator[dict[str, str]]:
    """Gives the variables of any block. What this process stores meanwhile becomes `results`."""
    folder = Path(out or tempfile.mkdtemp(prefix="gpuinst-")).expanduser().absolute()
    if not out:
        weakref.finalize(results, _remove, folder, os.getpid())
    variables = {name: value for name, value in os.environ.items() if name.endswith(("RANK", "PROCID"))}
    variables |= {"GPUINST_OUT": str(folder), "GPUINST_FORMAT": "none", "GPUINST_STACK": "python" * stacks}
    own = f"*-{os.getpid()}", f"*-{os.getpid()}-*"
    earlier = {it for pattern in own for it in folder.glob(pattern)}
    try:
        yield variables
    finally:
        results._folders = sorted(
            str(it) for pattern in own for it in folder.glob(pattern) if it not in earlier
        )


def _remove(folder: Path, owner: int) -> None:
    """A forked child must leave it."""
    if os.getpid() == owner:
        rmtree(folder, ignore_errors=True)


def _stand_by() -> None:
    """Has the driver load our library when CUDA starts, since only then can it see all the program's code."""
    inherited, library = os.environ.get(STANDBY_VARIABLE), _library_path()
    # Spelled so, it differs from the path that a user would give to run the tool.
    path = os.path.join(os.path.dirname(library), ".", os.path.basename(library))
    names = [name for name in INJECTION_VARIABLES if os.environ.get(name) in (None, "", inherited)]
    if INJECTION_VARIABLES[0] in names:
        _library().gpuinst_stand_by(_request({}))
        os.environ |= dict.fromkeys([STANDBY_VARIABLE, *names], path)


# `profile` gives any error.
with contextlib.suppress(_command.Error, OSError):
    _stand_by()
