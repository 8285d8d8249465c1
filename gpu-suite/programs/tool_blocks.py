"""Runs tools on blocks with gpuinst's Python package. Its argument names one of the functions below.

Prints "check WHAT|EXPECTED|SEEN|WHETHER IT IS RIGHT" for each check, and "done" at its end.
"""

import contextlib
import ctypes
import os
import sys
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cupy
import torch

import gpuinst

SOURCE = """
extern "C" __global__ void fill(float* values, int last) {
  if (threadIdx.x <= last) values[threadIdx.x] = 1.0f;
}
extern "C" __global__ void add(float* values) { values[threadIdx.x] += 1.0f; }
extern "C" __global__ void divide(float* values, float by) { values[threadIdx.x] /= by; }
extern "C" __global__ void spin(float* values, int rounds) {
  float value = values[threadIdx.x];
  for (int round = 0; round < rounds; ++round) value = fmaf(value, 0.5f, 1.0f);
  values[threadIdx.x] = value;
}
extern "C" __global__ void die() { __trap(); }"""
KERNELS = cupy.RawModule(code=SOURCE)


def equal(what: str, expected: object, seen: object) -> None:
    print(f"check {what}", expected, seen, expected == seen, sep="|")


def below(what: str, bound: float, seen: float) -> None:
    print(f"check {what}", f"below {bound}", seen, seen < bound, sep="|")


def launch(name: str, blocks: int, threads: int, *arguments: object) -> None:
    KERNELS.get_function(name)((blocks,), (threads,), arguments)


def unpooled(claimed: int, real: int) -> Any:
    """An array of floats at the start of an allocation of its own."""
    return cupy.ndarray(claimed, cupy.float32, cupy.cuda.MemoryPointer(cupy.cuda.Memory(4 * real), 0))


def errors(results: gpuinst.Results) -> list[tuple[str, str, int]]:
    return [(it.kind, it.kernel[:40], it.times) for it in results.findings if it.severity == "error"]


def launches(results: gpuinst.Results) -> int:
    return sum(row["launches"] for row in results.rows() if row["kind"] == "kernel")


def opcodes_of(results: gpuinst.Results, name: str = "") -> Counter[str]:
    counts: Counter[str] = Counter()
    for process in results._json("kernel")["processes"]:
        for table in (table for it in process["kernels"] if name in it["name"] for table in it["tables"]):
            for opcode, count in table["rows"]:
                counts[opcode.partition(".")[0]] += count
    return counts


def overrun() -> None:
    older = unpooled(100, 100)
    with gpuinst.run("memcheck") as results:
        launch("fill", 1, 128, older, 99)
        launch("fill", 1, 128, older, 100)
    equal("errors in older memory", [("out-of-bounds write", "fill", 1)], errors(results))
    equal("its launch, and gaps", ([1], []), ([it.launch for it in results.findings], results.gaps))

    with gpuinst.run("memcheck") as results:
        tensor = torch.as_tensor(unpooled(132, 128), device="cuda")
        tensor.fill_(2)
    seen = [(it.kind, "FillFunctor" in it.kernel) for it in results.findings]
    equal("findings of a kernel of PyTorch's, in newer memory", [("out-of-bounds write", True)], seen)

    with gpuinst.run("memcheck", leaks="error") as results:
        launch("fill", 1, 128, older, 99)
        tensor[:128].fill_(3)
    equal("findings of a later block", [], results.findings)
    equal("sums", (100, 384), (float(older.get().sum()), float(tensor[:128].sum())))


def trainer() -> Callable[[], torch.Tensor]:
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(64, 128), torch.nn.GELU(), torch.nn.Linear(128, 8)).cuda()
    optimizer, inputs = torch.optim.SGD(model.parameters(), 0.1), torch.randn(32, 64).cuda()

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        loss = model(inputs).square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def healthy() -> None:
    plain, step = trainer(), trainer()
    losses = [step()]
    with gpuinst.run("memcheck") as results:
        losses.append(step())
    with gpuinst.profile(counts=False) as timed:
        losses.append(step())
    equal("findings and gaps", ([], []), (results.findings, results.gaps))
    equal("launches, as CUPTI has them", launches(timed), launches(results))
    equal("losses", [float(plain()) for _ in losses], [float(it) for it in losses])


def nans() -> None:
    values, tensor = cupy.asarray([0.0] * 32, cupy.float32), torch.full((64,), float("inf"), device="cuda")
    with gpuinst.run("nan_check") as clean:
        launch("divide", 1, 32, values, cupy.float32(2))
    with gpuinst.run("nan_check") as wrong:
        launch("divide", 1, 32, values, cupy.float32(0))
    with gpuinst.run("nan_check") as theirs:
        tensor * 0
    equal("findings of 0 / 2", [], clean.findings)
    equal("kernels with an error in 0 / 0", {"divide"}, {it[1] for it in errors(wrong)})
    equal("errors in inf * 0", [True], ["MulFunctor" in it.kernel for it in theirs.findings])


def opcodes() -> None:
    values = cupy.zeros(256, cupy.float32)
    for rounds in (100, 37):
        launch("spin", 1, 256, values, 1000)
        with gpuinst.run("opcode_hist", count="threads", exclude_predicated_off=True) as results:
            launch("spin", 3, 256, values, rounds)
        equal(f"FFMA in {rounds} rounds", 3 * 256 * rounds, opcodes_of(results)["FFMA"])
    tensor = torch.ones(1 << 16, device="cuda")
    with gpuinst.run("opcode_hist", count="threads", exclude_predicated_off=True, kernel="Mul") as results:
        (tensor * tensor).neg()
    equal("FMUL in a product", (1, 1 << 16), (launches(results), opcodes_of(results)["FMUL"]))


def graph() -> None:
    tensor, short, captured = torch.zeros(1024, device="cuda"), unpooled(100, 100), torch.cuda.CUDAGraph()
    launch("fill", 1, 128, short, 99)
    with torch.cuda.graph(captured), cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
        tensor.add_(1)
        launch("fill", 1, 128, short, 100)
    for turn in range(2):
        captured.replay()
        with gpuinst.run("memcheck") as checked:
            captured.replay()
            captured.replay()
        captured.replay()
        with gpuinst.run("opcode_hist", count="threads", exclude_predicated_off=True) as counted:
            for _ in range(6):
                captured.replay()
        with gpuinst.profile() as timed:
            captured.replay()
        equal("errors", [("out-of-bounds write", "fill", 2)], errors(checked))
        equal("launches", [4, 12, 2], [launches(it) for it in (checked, counted, timed)])
        equal("stores of fill", 6 * 101, opcodes_of(counted, "fill")["STG"])
        equal("the sum", 1024 * 11 * (turn + 1), int(tensor.sum()))


def ranges() -> None:
    tensor, captured = torch.zeros(32, device="cuda"), torch.cuda.CUDAGraph()
    with gpuinst.run("instr_count", range="wanted", stacks=True) as results:
        tensor.add_(1)
        with torch.cuda.nvtx.range("wanted"):
            tensor.mul_(2)
    equal("kernels in the range", [True], ["MulFunctor" in row["name"] for row in results.rows()])
    equal("their lines", [True], [Path(__file__).name in row["name"] for row in results.rows("line")])
    with torch.cuda.graph(captured), gpuinst.run("mem_trace") as results:
        tensor.add_(5)
    captured.replay()
    equal(
        "launches of a block within a capture, and the sum",
        (0, 32 * 7),
        (launches(results), int(tensor.sum())),
    )


class Heap(ctypes.Structure):
    """glibc's `mallinfo2`."""

    _fields_ = (("fields", ctypes.c_size_t * 10),)


def held() -> tuple[int, int, int, int]:
    """The bytes in use on the GPU and on the heap, the resident bytes, and the threads."""
    (free, total), mallinfo2 = torch.cuda.mem_get_info(), ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Heap
    mapped, in_use = mallinfo2().fields[4:8:3]
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return total - free, mapped + in_use, resident, len(os.listdir("/proc/self/task"))


def growth() -> None:
    values, tensor, sizes, seen = cupy.zeros(32, cupy.float32), torch.zeros(32, device="cuda"), [], []
    for index in range(60):
        with gpuinst.run(("memcheck", "opcode_hist", "nan_check", "mem_trace")[index % 4]) as results:
            launch("spin", 1, 32, values, 3)
            tensor.add_(1)
        seen.append(launches(results))
        sizes.append(held())
    equal("launches of each, and the sum", ({2}, 32 * 60), (set(seen), int(tensor.sum())))
    # The driver takes memory now and then, so the steps between blocks are looked at and not their sum.
    steps = sorted(later[0] - earlier[0] for earlier, later in zip(sizes[10:], sizes[14:], strict=False))
    equal("the median growth on the GPU in four blocks", 0, steps[len(steps) // 2])
    below("KiB that the heap grows by in each of 50", 16, (sizes[59][1] - sizes[9][1]) / 50 / 1024)
    # Each of malloc's arenas keeps some of what a trace's readers have freed.
    below("MiB more that are resident", 64, (sizes[59][2] - sizes[9][2]) / 2**20)
    below("more threads", 1, min(it[3] for it in sizes[-4:]) - sizes[9][3])


def threads() -> None:
    values, done, count = cupy.zeros(32, cupy.float32), threading.Event(), [0]

    def work() -> None:
        with cupy.cuda.Stream(non_blocking=True) as stream:
            while not done.wait(0.0002):
                own = unpooled(32, 32)
                launch("fill", 1, 32, own, 31)
                launch("add", 1, 32, values)
                count[0] += 1
            stream.synchronize()

    cupy.cuda.runtime.deviceSynchronize()
    thread, seen = threading.Thread(target=work), []
    thread.start()
    try:
        for tool in ("memcheck", "instr_count") * 6:
            with gpuinst.run(tool) as results:
                first = count[0]
                while count[0] < first + 3 and thread.is_alive():
                    time.sleep(0.001)
            seen.append((launches(results) >= 4, results.findings))
    finally:
        done.set()
        thread.join()
    equal("whether each block has launches, and its findings", [(True, [])] * 12, seen)
    equal("the sum", 32 * count[0], int(values.get().sum()))


def profiles() -> None:
    values = cupy.zeros(256, cupy.float32)
    for rounds in (1000, 2000):
        with gpuinst.run("profile") as timed:
            launch("spin", 2, 256, values, rounds)
        with gpuinst.run("memcheck") as checked:
            launch("spin", 2, 256, values, rounds)
        (row,) = timed.rows()
        equal("FLOPs, and a time", (2 * 512 * rounds, True), (row["flops"], row["time_ns"] > 0))
        equal("launches and findings", (1, []), (launches(checked), checked.findings))


def others() -> None:
    tensor, values = torch.zeros(256, device="cuda"), cupy.zeros(256, cupy.float32)
    with gpuinst.run("memcheck,opcode_hist", count="threads", exclude_predicated_off=True) as results:
        tensor.add_(1)
        launch("spin", 1, 256, values, 10)
    equal("the sum after a launch under two tools", 256, int(tensor.sum()))
    equal("findings, and FFMA", ([], True), (results.findings, opcodes_of(results)["FFMA"] >= 2560))
    for tool in [str(Path(__file__).with_name("libtwo_tables.so")), "code_objects", "kernel_dump"] * 2:
        with gpuinst.run(tool) as results:
            tensor.add_(1)
        equal(f"gaps of {tool}", [], results.gaps)
    equal("the sum", 256 * 7, int(tensor.sum()))


def samples() -> None:
    values = cupy.zeros(256, cupy.float32)
    for _ in range(2):
        launch("spin", 1, 256, values, 10)
        with gpuinst.run("pc_sample") as results:
            launch("spin", 128, 256, values, 1_000_000)
        ((kernel,),) = (process["kernels"] for process in results._json("kernel")["processes"])
        (totals,) = (table for table in kernel["tables"] if table["name"] == "totals")
        taken = dict(zip(totals["values"], totals["rows"][0], strict=True))["samples"]
        equal("the kernel, and whether it has samples", ("spin", True), (kernel["name"], taken > 0))


def death() -> None:
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        with gpuinst.run("memcheck") as results:
            launch("die", 1, 1)
    equal("warnings of its death", 1, sum("a kernel died" in str(it.message) for it in said))
    equal("a gap names it", True, any("die has no result" in gap for gap in results.gaps))
    with contextlib.suppress(cupy.cuda.runtime.CUDARuntimeError):
        cupy.cuda.runtime.deviceSynchronize()
        equal("the program's next call", "an error", "success")


def profiler() -> None:
    tensor, refusal = torch.zeros(32, device="cuda"), ""
    with gpuinst.run("instr_count"):
        tensor.add_(1)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as theirs:
        tensor.add_(1)
        torch.cuda.synchronize()
    kernels = [it for it in theirs.events() if it.device_type == torch.autograd.DeviceType.CUDA]
    equal("kernels that torch.profiler has after a block", 1, len(kernels))
    try:
        with gpuinst.run("memcheck"):
            tensor.add_(1)
    except gpuinst.Error as error:
        refusal = str(error)
    equal("a later block is refused for that", True, "another profiler has had CUPTI" in refusal)


if __name__ == "__main__":
    warnings.filterwarnings("error", "the block's results")
    globals()[sys.argv[1]]()
    print("done")
