"""Runs the `gpuinst` command, which has the reader of the stored format and the tools."""

import functools
import os
import shutil
import subprocess
import warnings
from pathlib import Path


class Error(Exception):
    """gpuinst could not do what was asked. The message names the cause."""


@functools.cache
def path() -> str:
    """pip has put it in the prefix that holds this package, or with `--target` beside the package."""
    packages = Path(__file__).resolve().parent.parent
    folders = [packages / "bin", packages.parent.parent.parent / "bin", *os.get_exec_path()]
    found = shutil.which("gpuinst", path=os.pathsep.join(map(str, folders)))
    if not found:
        raise Error("the command gpuinst is neither beside its Python package nor on PATH")
    return found


def output(*words: str) -> str:
    """What it says on standard error becomes warnings."""
    finished = subprocess.run(
        [path(), *words], capture_output=True, encoding="utf-8", errors="surrogateescape"
    )
    said = [line.removeprefix("gpuinst: ") for line in finished.stderr.splitlines()]
    if finished.returncode != 0:
        raise Error("; ".join(said) or f"gpuinst ended with status {finished.returncode}")
    for line in said:
        warnings.warn(line, stacklevel=4)
    return finished.stdout
