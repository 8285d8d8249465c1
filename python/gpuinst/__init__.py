"""Shows where the GPU's time goes, and reads what gpuinst's tools have stored."""

from ._command import Error
from ._profile import profile
from ._results import Finding, Results, load

__all__ = ["Error", "Finding", "Results", "load", "profile"]
