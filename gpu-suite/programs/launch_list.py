"""Runs a workload of models.py, and prints "kernel NAME" for each launch in CUPTI's activity trace of that.

python3 launch_list.py NAME ITERATIONS
"""

import json
import tempfile
from pathlib import Path

import models
import torch

if __name__ == "__main__":
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        models.main()
    with tempfile.TemporaryDirectory() as folder:
        profile.export_chrome_trace(f"{folder}/trace.json")
        events = json.loads(Path(folder, "trace.json").read_text())["traceEvents"]
    kernels = [event for event in events if event.get("cat") == "kernel"]
    for event in sorted(kernels, key=lambda event: (event["args"]["correlation"], event["ts"])):
        print("kernel", event["name"])
