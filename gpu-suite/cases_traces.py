"""The cases of mem_trace, bb_trace and reg_trace, whose checks are in trace_*.py."""

import functools
from collections.abc import Iterator

import trace_accesses
import trace_copies
import trace_paths
import trace_registers
import trace_workloads
from checks import Case, on_both

ON_EACH_ENGINE = {
    "memory/accesses": trace_accesses.of_accesses,
    "memory/patterns": trace_accesses.of_patterns,
    "memory/spaces": trace_accesses.by_space,
    "memory/places": trace_accesses.by_block_and_opcode,
    "memory/copies": trace_copies.of_copies,
    "memory/requests": trace_workloads.as_many_as_requests,
    "blocks/all": trace_paths.everywhere,
    "blocks/chosen": trace_paths.chosen,
    "registers/operands": trace_registers.of_operands,
    "registers/named": trace_registers.of_named,
    "registers/block": trace_registers.at_block,
}


def cases() -> Iterator[Case]:
    for name, checks in ON_EACH_ENGINE.items():
        yield from on_both(f"trace/{name}", checks)
    yield Case("nvbit/trace/memory/same", trace_workloads.same_events, engine="both")
    for model in ("transformer", "graph"):
        yield Case(f"trace/memory/{model}", functools.partial(trace_workloads.of_model, model), ("torch",))
