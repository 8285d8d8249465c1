"""reg_trace, against the values that the source of programs/paths.cu implies."""

import re
import struct
from collections.abc import Callable, Iterator, Mapping

from cases_probes import reverse
from checks import Check, equal
from harness import Json
from trace_paths import PATHS, each_warp, listing, marker, path, start
from traces import Trace, lanes_of, same_items, stored, text, trace

# A register's value, from the block and from the kernel's `t`.
Value = Callable[[int, int], int]
# An offset, whether the register is read after the instruction there, and its name.
Place = tuple[int, bool, str]

SEED = 0x12345678
# What each instruction reads, and what it writes.
VALUES: dict[str, tuple[Value, Value]] = {
    "BREV": (lambda _, t: t + SEED, lambda _, t: reverse(t + SEED)),
    "UPOPC": (lambda block, _: block + SEED, lambda block, _: (block + SEED).bit_count()),
    "FSETP": (lambda _, t: int.from_bytes(struct.pack("<f", t), "little"), lambda _, t: int(t > 10)),
}


def instruction(engine: str, family: str) -> Json:
    (found,) = (it for it in listing(engine) if it["opcode"].split(".")[0] == family)
    return found


def register(engine: str, family: str, is_written: bool = True) -> str:
    """The one that the instruction writes or reads."""
    return str(instruction(engine, family)["writes" if is_written else "reads"].strip("{}"))


def values(traced: Trace, wanted: Mapping[Place, Value], step: int = 1) -> Iterator[Check]:
    """Only threads that come to `step` have them."""
    yield from stored(traced)
    for place, value in wanted.items():
        expected = [
            (block, warp, text({lane: value(block, t) for lane, t in lanes.items() if step in path(t)}))
            for block, warp, lanes in each_warp()
        ]
        events = (it for it in traced.events[0] if (it["pc"], it["is_after"], it["register"]) == place)
        seen = [(it["block"], it["warp"], text(lanes_of(it))) for it in events]
        yield same_items(f"{place[2]} {'after' if place[1] else 'before'} {place[0]:#x}", expected, seen)


def of_operands(engine: str) -> Iterator[Check]:
    traced = trace("reg_trace", engine, PATHS, at=",".join(VALUES), when="both")
    offsets = {family: int(instruction(engine, family)["offset"], 16) for family in VALUES}
    wanted = {
        (offset, is_after, register(engine, family, is_after)): VALUES[family][is_after]
        for family, offset in offsets.items()
        for is_after in (False, True)
    }
    yield from values(traced, wanted)
    yield same_items("offsets", offsets.values(), {it["pc"] for it in traced.events[0]})
    count = int(traced.results.run.stdout.split()[-1])
    yield equal("registers: cudaFuncGetAttributes, trace", count, traced.launches[0]["registers"])


def of_named(engine: str) -> Iterator[Check]:
    """All three results are still there after the last of the instructions."""
    last = max(int(instruction(engine, family)["offset"], 16) for family in VALUES)
    results = {register(engine, family): value for family, (_, value) in VALUES.items()}
    traced = trace("reg_trace", engine, PATHS, at=hex(last), when="after", registers=",".join(results))
    wanted = {(last, True, name): value for name, value in results.items()}
    yield from values(traced, wanted)
    yield same_items(
        "places", wanted, {(it["pc"], it["is_after"], it["register"]) for it in traced.events[0]}
    )


def at_block(engine: str) -> Iterator[Check]:
    step = marker(engine, 3)
    traced = trace("reg_trace", engine, PATHS, at=step["offset"], when="block", registers="all")
    yield from values(traced, {(start(engine, step), False, register(engine, "BREV")): VALUES["BREV"][1]}, 3)
    own = [it for it in listing(engine) if it["function"] == step["function"]]
    used = {name for it in own for name in re.findall(r"\w+", it["writes"])}
    yield same_items(
        "registers that the kernel writes", used, used & {it["register"] for it in traced.events[0]}
    )
