"""Runs inside the program, in a namespace of its own."""

import sys
from typing import Any


def follow(allocated_at: int, freed_at: int) -> None:
    """The arguments are the addresses of the functions of cupy.rs."""
    cuda = sys.modules.get("cupy.cuda")
    if not hasattr(cuda, "set_allocator") or cuda is None or hasattr(cuda, "_gpuinst_hook"):
        return
    import ctypes
    import threading

    word = ctypes.c_uint64
    allocated = ctypes.PYFUNCTYPE(None, word, word, word)(allocated_at)
    freed = ctypes.PYFUNCTYPE(None, word)(freed_at)
    current_stream, allocate, thread = cuda.get_current_stream, cuda.get_allocator(), threading.local()

    def after_malloc(_: object, size: int, mem_ptr: int, **__: object) -> None:
        if mem_ptr:
            allocated(mem_ptr, size, current_stream().ptr)

    def before_free(_: object, mem_ptr: int, **__: object) -> None:
        freed(mem_ptr)

    methods = {"name": "gpuinst", "malloc_postprocess": after_malloc, "free_preprocess": before_free}
    hook = type("Hook", (cuda.MemoryHook,), methods)

    # Each thread has hooks of its own.
    def hooked(size: int) -> Any:
        if not hasattr(thread, "hook"):
            thread.hook = hook().__enter__()
        return allocate(size)

    thread.hook = hook().__enter__()
    vars(cuda)["_gpuinst_hook"] = hook
    cuda.set_allocator(hooked)
