"""Software as people write it. Prints the same line as models.py for each NAME.

python3 software.py ITERATIONS NAME [NAME ...]

Weights are random and seeded. Nothing is tuned by timing, so that every run takes the same kernels.
"""

import hashlib
import importlib
import os
import statistics
import sys
import time

# Each module has a function of each name, which gives a step. A step returns NumPy's arrays.
MODULES = {
    **dict.fromkeys(("training", "attention", "compiled", "compiled_graph", "generate"), "software_torch"),
    "triton_product": "software_triton",
    **dict.fromkeys(("jax_training", "cupy_arrays"), "software_arrays"),
}
SETTINGS = {
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "XLA_FLAGS": "--xla_gpu_autotune_level=0 --xla_gpu_deterministic_ops=true",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}


def main() -> None:
    os.environ.update(SETTINGS)
    iterations = max(2, int(sys.argv[1]))
    for name in sys.argv[2:]:
        step, ms = getattr(importlib.import_module(MODULES[name]), name)(), []
        for _ in range(iterations):
            start = time.perf_counter()
            arrays = step()
            ms.append((time.perf_counter() - start) * 1e3)
        checksum = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:8]
        times = f"first_ms={ms[0]:.3f} steady_ms={statistics.median(ms[1:]):.4f}"
        print(f"RESULT {name} {times} checksum={checksum}", flush=True)


if __name__ == "__main__":
    main()
