"""Starts a forked worker and a spawned one before it uses the GPU. The first fills 1,000 numbers, the second 2,000."""

import multiprocessing

import torch


def fill(count: int) -> None:
    print("sum", int(torch.ones(count, device="cuda").cpu().sum()), flush=True)


if __name__ == "__main__":
    for method, count in (("fork", 1000), ("spawn", 2000)):
        worker = multiprocessing.get_context(method).Process(target=fill, args=(count,))  # type: ignore[attr-defined]
        worker.start()
        worker.join()
