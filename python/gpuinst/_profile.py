"""Times the GPU's work in a `with` block."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import os
import sys
import tempfile
import warnings
import weakref
from collections.abc import Iterator
from pathlib import Path
from shutil import rmtree

from . import _command
from ._results import Results

NVTX_VARIABLE = "NVTX_INJECTION64_PATH"


@functools.cache
def _library_path() -> str:
    return _command.output("tools", "--path", "profile").rstrip("\n")


@functools.cache
def _library() -> ctypes.CDLL:
    # The wheel's CUPTI is found from the command's place.
    os.environ.setdefault("GPUINST_RUN_COMMAND", _command.path())
    library = ctypes.CDLL(_library_path())
    library.gpuinst_start_timing.restype = library.gpuinst_stop_timing.restype = ctypes.c_char_p
    return library


def _check(failure: bytes | None) -> None:
    if failure is not None:
        raise _command.Error(failure.decode())


def _await_gpu() -> None:
    """A fault stays for the program's next call to find."""
    ctypes.CDLL("libcuda.so.1").cuCtxSynchronize()


@contextlib.contextmanager
def profile(out: str | os.PathLike[str] | None = None, *, lines: bool = False) -> Iterator[Results]:
    """Times each launch, copy and memset that starts within the block. Leaving it waits for the GPU.

    `out` keeps the results in that folder. `lines` gives each launch its Python line, which slows the host.
    """
    results, library = Results(), _library()
    folder = Path(out or tempfile.mkdtemp(prefix="gpuinst-")).expanduser().absolute()
    if not out:
        weakref.finalize(results, _remove, folder, os.getpid())
    variables = {name: value for name, value in os.environ.items() if name.endswith(("RANK", "PROCID"))}
    variables |= {"GPUINST_OUT": str(folder), "GPUINST_FORMAT": "none", "GPUINST_STACK": "python" * lines}
    own = f"*-{os.getpid()}", f"*-{os.getpid()}-*"
    earlier = {it for pattern in own for it in folder.glob(pattern)}
    _check(library.gpuinst_start_timing(json.dumps(["profile", variables]).encode()))
    try:
        with _sequence_numbers() if lines else contextlib.nullcontext():
            yield results
    finally:
        _await_gpu()
        _check(library.gpuinst_stop_timing())
        results._folders = [str(it) for pattern in own for it in folder.glob(pattern) if it not in earlier]
    _warn_of_gaps(results)


def _sequence_numbers() -> contextlib.AbstractContextManager[object]:
    """PyTorch's own ranges tie each backward function to its operator in the forward pass."""
    torch = sys.modules.get("torch")
    if not torch or not torch.cuda.is_available() or torch.autograd._profiler_enabled():
        return contextlib.nullcontext()
    ranges: contextlib.AbstractContextManager[object] = torch.autograd.profiler.emit_nvtx()
    return ranges


def _warn_of_gaps(results: Results) -> None:
    for process in results._json("kernel")["processes"]:
        account = process["account"] or {}
        for gap in (*account.get("lost", ()), *account.get("partial", ())):
            warnings.warn(f"the profile is incomplete: {gap['reason']}", stacklevel=4)


def _remove(folder: Path, owner: int) -> None:
    """A forked child must leave it."""
    if os.getpid() == owner:
        rmtree(folder, ignore_errors=True)


# A library reads this at its first use of NVTX, which may come before a block. `profile` gives any error.
with contextlib.suppress(_command.Error):
    if NVTX_VARIABLE not in os.environ:
        os.environ[NVTX_VARIABLE] = _library_path()
