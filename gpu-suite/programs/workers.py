"""Has a forked worker fill 1,000 numbers and a spawned one 2,000. It does not use the GPU itself."""

import multiprocessing

import torch


def fill(count: int) -> None:
    print("sum", int(torch.ones(count, device="cuda").cpu().sum()), flush=True)


if __name__ == "__main__":
    for method, count in (("fork", 1000), ("spawn", 2000)):
        worker = multiprocessing.get_context(method).Process(target=fill, args=(count,))  # type: ignore[attr-defined]
        worker.start()
        worker.join()
