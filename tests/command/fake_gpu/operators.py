"""Launches on the fake driver from within PyTorch's operators, on tensors of the host."""

from blocks import launch, setUpModule

import gpuinst

# The first block chooses the fake CUPTI. Later, PyTorch's real one would be preferred.
with gpuinst.profile():
    import torch


@torch.library.custom_op("mine::double", mutates_args=())
def double(values: torch.Tensor) -> torch.Tensor:
    launch("add", 5)
    if values.numel() == 0:
        raise ValueError("nothing to double")
    return values * 2


class Negate(torch.autograd.Function):
    @staticmethod
    def forward(_, values):
        return -values

    @staticmethod
    def backward(_, gradient):
        launch("slow", 3)
        return -gradient


def step():
    values = torch.ones(4, requires_grad=True)
    try:
        torch.ops.mine.double(torch.ones(0))
    except ValueError:
        launch("add", 1)
    Negate.apply(values).sum().backward()
    assert (torch.ops.mine.double(values.detach()) + values.grad).tolist() == [1] * 4


setUpModule()
for _ in range(2):
    step()
    with gpuinst.profile() as results:
        step()
    print(*(f"{row['name']}={row['time_ns']}" for row in results.rows("op") if row["kind"] == "op"))
    print(
        *sorted(
            row["name"].rpartition(":")[2][:-1] for row in results.rows("line") if __file__ in row["name"]
        )
    )
