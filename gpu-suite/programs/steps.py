"""Times steps of real models, and prints the same line as models.py for each.

The checksum is "varies" if the first output and the last differ, as in training. A step that fails prints
"FAILED STEP REASON", and the later ones are not run, since it may have left CUDA unusable.
"""

import argparse
import contextlib
import ctypes
import faulthandler
import functools
import hashlib
import importlib
import math
import os
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import networks
import torch
from networks import Experts, Step, SwiGLU
from torch.nn.attention import SDPBackend

TRACED_ITERATIONS = 3
TURNS = 5


def take_turn() -> None:
    """Lets the processes that this one is compared with run, if it has any: see turns.py."""
    if not sys.stdin.isatty():
        print("\nTURN", flush=True)
        sys.stdin.readline()


def as_graph(make: Callable[[], Step]) -> Step:
    """Its first iteration includes the capture."""
    step = make()

    @functools.cache
    def captured() -> tuple[torch.cuda.CUDAGraph, torch.Tensor]:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        # Libraries and optimizers set themselves up in their first call, which a graph must not repeat.
        with torch.cuda.stream(stream):
            step()
        with torch.cuda.graph(graph, stream=stream):
            return graph, step()

    def replay() -> torch.Tensor:
        graph, out = captured()
        graph.replay()
        return out

    return replay


def all_steps() -> dict[str, Callable[[], Step]]:
    steps: dict[str, Callable[[], Step]] = {
        "llama_train": functools.partial(networks.train, fused=True, capturable=True),
        "llama_prefill": functools.partial(networks.prefill, SwiGLU),
        "llama_decode": functools.partial(networks.decode, SwiGLU),
        "vit": functools.partial(networks.vision, "vit_b_16"),
        "efficientnet": functools.partial(networks.vision, "efficientnet_b0"),
        "lstm": networks.lstm,
        "moe_decode": functools.partial(networks.decode, Experts),
    }
    steps |= {f"{name}_graph": functools.partial(as_graph, make) for name, make in steps.items()}
    # These cannot be captured: the one has AdamW's defaults, and the other waits for the GPU.
    steps |= {"llama_train": networks.train, "moe_prefill": functools.partial(networks.prefill, Experts)}
    for kind in ("flash", "cudnn", "efficient"):
        backend = getattr(SDPBackend, f"{kind.upper()}_ATTENTION")
        steps[kind] = functools.partial(networks.attention, backend, False)
        steps[f"{kind}_gradient"] = functools.partial(networks.attention, backend, True)
    return steps


def timed(step: Step) -> tuple[float, torch.Tensor]:
    start = time.perf_counter()
    out = step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e3, out


def checksum(out: torch.Tensor) -> str:
    values = out.cpu().float()
    if not (values.isfinite().all() and values.any()):
        raise ArithmeticError("the output is not finite, or all zeros")
    return hashlib.sha256(values.numpy().tobytes()).hexdigest()[:8]


def watcher() -> contextlib.AbstractContextManager[object]:
    """torch.profiler with operators and kernels, if the variable STEPS_UNDER says so."""
    profiler: contextlib.AbstractContextManager[object] = torch.profiler.profile()
    return profiler if os.environ.get("STEPS_UNDER") == "torch.profiler" else contextlib.nullcontext()


def made(make: Callable[[], Step]) -> tuple[Step, float, torch.Tensor]:
    """With the time and the output of its first iteration."""
    torch.manual_seed(0)
    with torch.device("cuda"):
        step = make()
    torch.cuda.synchronize()
    return step, *timed(step)


def measure(name: str, step: Step, first_ms: float, out: torch.Tensor, warm_up: int, seconds: float) -> None:
    first = checksum(out)
    for _ in range(warm_up):
        timed(step)
    ms: list[float] = []
    with watcher():
        for turn in range(1, TURNS + 1) if seconds else (1,):
            take_turn()
            while len(ms) < (3 * turn if seconds else 1) or sum(ms) < seconds * 1e3 * turn / TURNS:
                took, out = timed(step)
                ms.append(took)
    times = f"first_ms={first_ms:.3f} steady_ms={statistics.median(ms):.4f}"
    # A tool that prints may have left a line open.
    print(f"\nRESULT {name} {times} checksum={first if checksum(out) == first else 'varies'}", flush=True)


def trace_kernels(steps: dict[str, Step]) -> None:
    """It comes after all timing, because CUPTI's tracing slows every later launch."""
    ctypes.CDLL(f"libcupti.so.{torch.version.cuda.partition('.')[0]}", ctypes.RTLD_GLOBAL)
    tracer = ctypes.CDLL(str(Path(__file__).with_name("libkernel_times.so")))
    if status := tracer.start_tracing():
        raise RuntimeError(f"CUPTI's error {status}")
    for name, step in steps.items():
        timed(step)
        tracer.forget_kernels()
        for _ in range(TRACED_ITERATIONS):
            timed(step)
        tracer.print_kernels(name.encode(), TRACED_ITERATIONS)
    tracer.stop_tracing()


def main() -> None:
    makers, parser = all_steps(), argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="+", choices=makers, metavar="STEP", help=" ".join(makers))
    parser.add_argument("--warm-up", type=int, default=15, help="untimed iterations after the first")
    parser.add_argument("--seconds", type=float, default=0.25, help="to time a step for; 0 is one iteration")
    parser.add_argument("--timeout", type=float, default=60, help="a step that takes longer ends the process")
    parser.add_argument("--kernels", action="store_true", help="then print the time of each step's kernels")
    parser.add_argument("--ahead", action="store_true", help="make all steps before the first turn")
    arguments = parser.parse_args()
    steps: dict[str, Step] = {}
    if os.environ.get("STEPS_UNDER") == "import gpuinst":
        importlib.import_module("gpuinst")
    faulthandler.dump_traceback_later(arguments.timeout * len(arguments.steps), exit=True)
    ahead = {name: made(makers[name]) for name in arguments.steps if arguments.ahead}
    for name in arguments.steps:
        faulthandler.dump_traceback_later(arguments.timeout, exit=True)
        take_turn()
        try:
            step, first_ms, out = ahead.pop(name) if name in ahead else made(makers[name])
            # Ahead of the turns, other processes were at work too.
            measure(
                name,
                step,
                math.nan if arguments.ahead else first_ms,
                out,
                arguments.warm_up,
                arguments.seconds,
            )
            steps |= {name: step} if arguments.kernels else {}
            del step, out
            torch.cuda.empty_cache()
        except Exception as error:
            traceback.print_exc()
            print(f"\nFAILED {name} {error!r}", flush=True)
            break
    if arguments.kernels and steps:
        faulthandler.dump_traceback_later(arguments.timeout, exit=True)
        take_turn()
        trace_kernels(steps)
    faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main()
