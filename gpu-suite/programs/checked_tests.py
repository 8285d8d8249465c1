"""A pytest plugin that checks each test with memcheck, and four tests of which one overruns a tensor."""

from collections.abc import Generator

import pytest
import torch
import triton
import triton.language as tl

import gpuinst


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call() -> Generator[None]:
    with gpuinst.run("memcheck") as r:
        yield
    assert not r.findings
    assert set(r.gaps) <= {"memcheck: no launch was checked"}


@triton.jit
def fill(p, n):
    i = tl.arange(0, 256)
    tl.store(p + i, 2.0, mask=i < n)


def test_fits():
    fill[(1,)](torch.zeros(128, device="cuda"), 128)


def test_overruns():
    fill[(1,)](torch.zeros(128, device="cuda"), 256)


def test_after():
    assert torch.ones(8, device="cuda").sum().item() == 8


def test_without_a_launch():
    assert torch.ones(8).sum().item() == 8
