"""Runs several workloads of models.py in one process, because PyTorch takes longer to start than they do.

python3 every_model.py NAME ITERATIONS [NAME ITERATIONS ...]
"""

import sys

import models

if __name__ == "__main__":
    program, *arguments = sys.argv
    for name, iterations in zip(arguments[::2], arguments[1::2], strict=True):
        sys.argv = [program, name, iterations]
        models.main()
        # What has been measured must survive a tool that aborts on the next workload.
        sys.stdout.flush()
