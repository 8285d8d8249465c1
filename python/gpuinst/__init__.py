"""Shows where the GPU's time goes, runs gpuinst's tools on a block, and reads what they have stored."""

from ._command import Error
from ._profile import profile
from ._results import BlockResults, Finding, Results, load
from ._run import run

__all__ = ["BlockResults", "Error", "Finding", "Results", "load", "profile", "run"]
