"""Profiles blocks with gpuinst's Python package. Its argument names one of the functions below.

Prints "check WHAT|EXPECTED|SEEN|WHETHER IT IS RIGHT" for each check, and "done" at its end.
"""

import inspect
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable
from statistics import mean
from typing import Any

import torch
from torch.nn import functional

if sys.argv[1] == "late":
    torch.zeros(1, device="cuda")

import gpuinst

N = 4096
SPIN = """
extern "C" __global__ void spin(float* values, const int* rounds, int more) {
  float value = values[threadIdx.x];
  for (int round = 0; round < *rounds + more; ++round) value = fmaf(value, 0.5f, 1.0f);
  values[threadIdx.x] = value;
}"""


def equal(what: str, expected: object, seen: object) -> None:
    print(f"check {what}", expected, seen, expected == seen, sep="|")


def near(what: str, expected: float, seen: float | None, share: float = 0.01, slack: float = 0) -> None:
    is_near = seen is not None and abs(seen - expected) <= max(slack, share * expected)
    print(f"check {what}, within {share:.0%}", expected, seen, is_near, sep="|")


def random(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(*shape, device="cuda", dtype=dtype)


def longest(step: Callable[[], object]) -> dict[str, Any]:
    """The row of its longest kernel, from a single call after one to warm up."""
    step()
    with gpuinst.profile() as results:
        step()
    return next(row for row in results.rows() if row["kind"] == "kernel")


def here() -> int:
    return inspect.stack()[1].lineno


def lines(results: gpuinst.Results) -> dict[int, int]:
    """The launches of each line of this file, with 0 for none."""
    rows = results.rows("line")
    return {
        int(it["name"].rpartition(":")[2][:-1]) if it["kind"] == "line" else 0: it["launches"] for it in rows
    }


def work() -> None:
    for dtype in (torch.bfloat16, torch.float32):
        a, b = random(N, N, dtype=dtype), random(N, 2 * N, dtype=dtype)
        row = longest(lambda: a @ b)  # noqa: B023
        near(f"FLOPs of a product in {dtype}", 4 * N**3, row["flops"])
        near("its distinct bytes", 5 * N * N * dtype.itemsize, row["distinct_bytes"])
        equal("its verdict", "compute", row["verdict"])

    values = torch.zeros(1 << 27, device="cuda")
    row = longest(lambda: values.add_(1))
    equal("the sum after two additions", 2 << 27, int(values.sum(dtype=torch.float64)))
    for field, expected in (("bytes", 8 << 27), ("distinct_bytes", 4 << 27), ("traffic_bytes", 8 << 27)):
        near(f"{field} of an addition in place", expected, row[field])
    equal("its verdict", "memory", row["verdict"])

    image = random(32, 256, 64, 64).to(memory_format=torch.channels_last)
    weights = random(256, 256, 3, 3).to(memory_format=torch.channels_last)
    row = longest(lambda: functional.conv2d(image, weights, padding=1))
    near("FLOPs of a convolution", 2 * image.numel() * 256 * 9, row["flops"])
    near("its distinct bytes", 2 * image.nbytes + weights.nbytes, row["distinct_bytes"])
    # The one reads a quarter of its input. The other has three dimensions.
    weights = random(256, 256, 1, 1).to(memory_format=torch.channels_last)
    row = longest(lambda: functional.conv2d(image, weights, stride=2))
    near("distinct bytes with a stride", image.nbytes // 2 + weights.nbytes, row["distinct_bytes"])
    volume = random(8, 128, 12, 20, 32).to(memory_format=torch.channels_last_3d)
    weights = random(128, 128, 3, 3, 3).to(memory_format=torch.channels_last_3d)
    row = longest(lambda: functional.conv3d(volume, weights, padding=1))
    near("distinct bytes of a volume", 2 * volume.nbytes + weights.nbytes, row["distinct_bytes"])

    q, k, v = (random(4, 16, N, 128) for _ in range(3))
    for name in ("FLASH_ATTENTION", "CUDNN_ATTENTION"):
        with torch.nn.attention.sdpa_kernel(getattr(torch.nn.attention.SDPBackend, name)):
            row = longest(lambda: functional.scaled_dot_product_attention(q, k, v))
        # The softmax has a few operations for each score, beside the 512 of the two products.
        near(f"FLOPs of {name}", 4 * 16 * N * N * (512 + 4), row["flops"])
        near("its distinct bytes", 4 * q.nbytes + 4 * 16 * N * 4, row["distinct_bytes"])


def varying() -> None:
    import cupy

    spin, values = cupy.RawKernel(SPIN, "spin"), cupy.zeros(128, dtype="float32")
    rounds, scale = cupy.zeros(1, dtype="int32"), 10_000
    for how, launches in {
        "in memory": [(scale * (1 if at < 5 else at), 0) for at in range(20)],
        "in an argument": [(0, scale * (1 + at % 3)) for at in range(60)],
    }.items():
        with gpuinst.profile() as results:
            for stored, more in launches:
                rounds.fill(stored)
                spin((1,), (128,), (values, rounds, cupy.int32(more)))
                line = here() - 1
        (row,) = (row for row in results.rows() if row["name"] == "spin")
        equal(f"FLOPs with the loop's length {how}", 256 * sum(map(sum, launches)), row["flops"])
    equal("its launches at its line", 60, lines(results).get(line))
    equal("its verdict", "too few warps", row["verdict"])
    equal("its registers, of which the GPU gives at least 16", max(16, spin.num_regs), row["registers"])
    blocks = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(spin.kernel.ptr, 128, 0)
    equal("its occupancy, as the driver has it", blocks * 4 / 64, row["occupancy"])

    noise = random(1 << 20, dtype=torch.float32)
    with gpuinst.profile() as results:
        for _ in range(300):
            functional.dropout(noise)
    (row,) = (row for row in results.rows() if row["kind"] == "kernel")
    equal("launches without counts, with a new seed in each", 0, row["uncounted_launches"])
    equal("most carry theirs", True, row["carried_launches"] > 270)


def graph() -> None:
    a, total, captured = random(N, N), torch.zeros(1 << 20, device="cuda"), torch.cuda.CUDAGraph()
    _ = a @ a
    with torch.cuda.graph(captured):
        _ = a @ a
        total.add_(1).clone()
    line = here() - 3
    for replays in (1, 50):
        with gpuinst.profile() as results:
            for _ in range(replays):
                captured.replay()
        rows = {row["name"]: row for row in results.rows("op")}
        near(f"FLOPs of {replays} replays", 2 * N**3 * replays, rows["aten::mm"]["flops"])
        near("the bytes of their additions", replays * (8 << 20), rows["aten::add_"]["bytes"])
        equal("launches at the captured addition's line", 2 * replays, lines(results).get(line + 2))
    equal("the sum after all replays", 51 << 20, int(total.sum()))


def large_graph() -> None:
    """No two of its 360 nodes have the same size, so each is counted by itself."""
    values, captured = torch.zeros(1 << 20, device="cuda"), torch.cuda.CUDAGraph()
    sizes = [4096 * (index + 1) for index in range(120)]
    with torch.cuda.graph(captured):
        for size in sizes:
            values[:size].add_(1).neg_().abs_()
    with gpuinst.profile() as results:
        captured.replay()
    rows = [row for row in results.rows() if row["kind"] == "kernel"]
    equal("launches without counts", 0, sum(row["uncounted_launches"] for row in rows))
    near("the bytes of all", 3 * 8 * sum(sizes), sum(row["bytes"] for row in rows))
    equal("the sum after one replay", sum(sizes), int(values.sum(dtype=torch.float64)))


def callers() -> None:
    weights = random(N, N).requires_grad_()
    with gpuinst.profile() as results:
        product = weights @ weights
        part = product[:10]
        part.tanh().sum().backward()
    line = here() - 3
    wanted = {"aten::mm", "aten::tanh", "aten::tanh_backward"}
    equal("missing operators", set(), wanted - {row["name"] for row in results.rows("op")})
    (row,) = (row for row in results.rows("line") if row["name"].endswith(f":{line})"))
    near("FLOPs at the product's line, forward and backward", 6 * N**3, row["flops"])
    equal(
        "the lines, with that of a view whose backward launches",
        {line, line + 1, line + 2},
        set(lines(results)),
    )


def compiled() -> None:
    step, values = torch.compile(lambda it: it * it + 1), random(1 << 26, dtype=torch.float32)
    row = longest(lambda: step(values))
    near("FLOPs of a generated kernel", 2 << 26, row["flops"])
    near("its bytes", 8 << 26, row["bytes"])


def late() -> None:
    with warnings.catch_warnings(record=True) as said:
        row = longest(lambda: random(N))
    equal("a warning names the import", True, any("import it before" in str(it.message) for it in said))
    equal("the launch has a time and no FLOPs", (True, None), (row["time_ns"] > 0, row.get("flops")))


def times() -> None:
    weights = random(N, N).requires_grad_()

    def repeat(count: int) -> None:
        for _ in range(count):
            (weights @ weights).tanh().sum().backward()

    repeat(20)
    with gpuinst.profile() as counted:
        repeat(40)
    equal("counted launches are marked as cold", True, "started with cold caches" in counted.table())
    with gpuinst.profile(counts=False) as results:
        repeat(40)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        repeat(40)
        torch.cuda.synchronize()
    theirs = defaultdict(list)
    for event in profiler.events():
        if event.device_type == torch.autograd.DeviceType.CUDA:
            theirs[event.name].append(1e3 * event.device_time)
    for row in (row for row in results.rows() if row["kind"] == "kernel"):
        expected = mean(theirs[torch._C._demangle(row["mangled"])] or [0])
        what = f"nanoseconds of {row['short_name']}, as torch.profiler has them"
        near(what, expected, row["time_ns"] / row["launches"], 0.03, 1000)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    print("done")
