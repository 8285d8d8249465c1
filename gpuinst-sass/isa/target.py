"""The architecture that is being learnt, which the command line names."""

import argparse
from pathlib import Path


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Regenerates the decoder's table for one architecture.")
    parser.add_argument("toolkit", type=Path, help="its folder bin holds nvdisasm and ptxas")
    parser.add_argument("architecture", type=int, help="90 for sm_90")
    return parser.parse_args()


ARGUMENTS = _arguments()
TOOLKIT: Path = ARGUMENTS.toolkit
NUMBER: int = ARGUMENTS.architecture
# With the suffix, it has the instructions that only this very GPU runs too.
NAME = f"{NUMBER}a" if NUMBER >= 90 else str(NUMBER)
UNIFORM_BITS = 8 if NUMBER >= 100 else 6
