"""mem_trace, against the addresses that the sources of programs/accesses.cu and patterns.cu imply."""

import itertools
import random
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from cases_memory import ALL, Pattern, fed, patterns
from checks import Check, equal
from harness import HERE, Json
from traces import Lanes, Trace, lanes_of, mask, same_items, stored, text, trace, warps

ACCESSES = [str(HERE / "accesses")]
WARP = range(32)
# As in programs/accesses.cu.
SLOT, NOTES_BYTES = 512, 32
MIB, GIB = 1 << 20, 1 << 30
GENERIC = ("LD", "ST", "ATOM")


class Access(NamedTuple):
    family: str
    space: str
    kind: str
    width: int
    lanes: Lanes
    operand: int = 0
    block: int = 0
    warp: int = 0

    def __str__(self) -> str:
        what = f"{self.family}/{self.operand} {self.space} {self.kind} {self.width}"
        return f"block {self.block} warp {self.warp} {what} {text(self.lanes)}"


def access(event: Json) -> Access:
    family = event["opcode"].split(".")[0]
    # A wrong `is_generic` shows in the name.
    family += "" if event["is_generic"] == (family in GENERIC) else " with a wrong is_generic"
    what = (event["space"], event["kind"], event["width"], lanes_of(event))
    return Access(family, *what, event["operand"], event["block"], event["warp"])


def each(address: Callable[[int], int], lanes: Iterable[int] = WARP) -> Lanes:
    return {lane: address(lane) for lane in lanes}


def kinds(at: Json) -> Iterator[Access]:
    starts = {"global": at["data"], "shared": at["shared"][0], "local": at["local"]}

    def slot(space: str, n: int, width: int, lanes: Iterable[int] = WARP) -> Lanes:
        return each(lambda t: starts[space] + n * SLOT + t * width, lanes)

    def turned(space: str, n: int, width: int, lanes: Iterable[int] = WARP) -> Lanes:
        return each(lambda t: starts[space] + (t + n) % 32 * width, lanes)

    ways = itertools.product((1, 2, 4, 8, 16), (("LD", "load"), ("ST", "store")))
    for n, (width, (way, kind)) in enumerate(ways):
        yield Access(way + "G", "global", kind, width, slot("global", n, width))
        yield Access(way + "S", "shared", kind, width, slot("shared", n, width))
        yield Access(way + "L", "local", kind, width, turned("local", n, width))
        for first, space in enumerate(starts):
            yield Access(way, space, kind, width, turned(space, n, width, WARP[first::3]))
    for family, space, n, width in (
        ("ATOMG", "global", 10, 4),
        ("ATOMG", "global", 11, 4),
        ("REDG", "global", 12, 8),
        ("ATOMS", "shared", 13, 4),
    ):
        yield Access(family, space, "atomic", width, slot(space, n, width))
    for first, space in enumerate(("global", "shared")):
        yield Access("ATOM", space, "atomic", 4, slot(space, 14, 4, WARP[first::2]))
    for family, kind, n, matrices in (
        ("LDSM", "load", 15, 1),
        ("LDSM", "load", 16, 4),
        ("STSM", "store", 17, 2),
    ):
        yield Access(family, "shared", kind, 16, slot("shared", n, 16, range(8 * matrices)))
    yield Access("LDS", "shared", "load", 4, slot("shared", 18, 0))
    yield Access("LDG", "global", "load", 4, slot("global", 19, 4, WARP[1::2]))
    for n, width, readers in (
        (20, 4, WARP),
        (21, 8, [t for t in WARP if t % 4]),
        (22, 16, [t for t in WARP if t % 17]),
    ):
        yield Access(
            "LDGSTS", "shared", "store", width, {31 - t: to for t, to in slot("shared", n, 16).items()}
        )
        yield Access("LDGSTS", "global", "load", width, slot("global", n, 16, readers), operand=1)


def add(at: Json) -> Iterator[Access]:
    for warp, threads in warps(33):
        for array, (family, kind) in enumerate((("LDG", "load"), ("LDG", "load"), ("STG", "store"))):
            lanes = {lane: at["data"] + 4096 * array + 4 * i for lane, i in threads.items()}
            yield Access(family, "global", kind, 4, lanes, warp=warp)


def grid(at: Json) -> Iterator[Access]:
    """In the order of each warp."""
    for block, (z, y, x) in enumerate(itertools.product(range(2), range(2), range(3))):
        for (warp, threads), round_ in itertools.product(warps(60), range(5)):
            start = at["data"] + 128 * x + 512 * y + 1024 * z + 2048 * round_
            lanes = {lane: start + t % 5 + 8 * (t // 5 % 3) + 32 * (t // 15) for lane, t in threads.items()}
            yield Access("STG", "global", "store", 1, lanes, block=block, warp=warp)


def cluster(at: Json) -> Iterator[Access]:
    for block, (own, peer) in enumerate(zip(at["shared"], at["peer"], strict=True)):
        yield Access("STS", "shared", "store", 4, {t: own + 4 * t for t in WARP}, block=block)
        yield Access("LD", "shared", "load", 4, {t: peer + 4 * (31 - t) for t in WARP}, block=block)


KERNELS = {it.__name__: it for it in (kinds, add, grid, cluster)}


def launches(traced: Trace) -> Iterator[tuple[str, list[Access], list[Access]]]:
    """Each kernel with what is expected and what was seen, apart from the stores of its notes."""
    for at, events in zip(traced.printed(), traced.events, strict=True):
        notes = range(at["notes"], at["notes"] + NOTES_BYTES)
        seen = [it for it in map(access, events) if min(it.lanes.values()) not in notes]
        yield at["kernel"], list(KERNELS[at["kernel"]](at)), seen


def nvbit_lines(traced: Trace) -> Iterator[Check]:
    launch = r"MEMTRACE: CTX 0x\w+ - LAUNCH - Kernel pc 0x\w+ - Kernel name (\w+) - grid launch id (\d+) - "
    launch += r"grid size (\S+) - block size (\S+) - nregs \d+ - shmem 16384 - cuda stream id 0"
    shapes = [("1,1,1", "32,1,1"), ("2,1,1", "64,1,1"), ("3,2,2", "5,3,4"), ("2,1,1", "32,1,1")]
    expected = [(name, str(index), *shapes[index]) for index, name in enumerate(KERNELS)]
    heads = [line for line in traced.nvbit_lines if "LAUNCH" in line]
    seen = [found.groups() if (found := re.fullmatch(launch, line)) else line for line in heads]
    yield same_items("NVBit's lines of the launches", expected, seen)
    lines = [
        f"grid_launch_id 1 - CTA 0,0,0 - warp {it.warp} - {it.family}.E - "
        + "".join(f"{it.lanes.get(lane, 0):#018x} " for lane in WARP)
        for it in add(traced.printed()[1])
    ]
    found_lines = [
        re.sub(r"^MEMTRACE: CTX 0x\w+ - ", "", it) for it in traced.nvbit_lines if "launch_id 1 " in it
    ]
    yield same_items("NVBit's lines of add", lines, found_lines)


def of_accesses(engine: str) -> Iterator[Check]:
    traced = trace("mem_trace", engine, ACCESSES, formats=("jsonl", "nvbit"))
    yield from stored(traced)
    yield equal("kernels", list(KERNELS), [it["kernel"] for it in traced.printed()])
    for kernel, expected, seen in launches(traced):
        yield same_items(kernel, expected, seen)
        if kernel == "grid":
            in_order = sorted(seen, key=lambda it: (it.block, it.warp))
            yield equal("grid: each warp's order", list(map(str, expected)), list(map(str, in_order)))
    coordinates = {(it["block"], it["block_x"], it["block_y"], it["block_z"]) for it in traced.events[2]}
    yield same_items("grid: blocks", [(n, n % 3, n // 3 % 2, n // 6) for n in range(12)], coordinates)
    yield from nvbit_lines(traced)


def filtered(engine: str, keeps: Callable[[Access], bool], **options: str) -> Iterator[Check]:
    traced = trace("mem_trace", engine, ACCESSES, formats=("jsonl",), **options)
    yield from stored(traced)
    both = list(launches(traced))
    expected = [f"{kernel} {it}" for kernel, accesses, _ in both for it in accesses if keeps(it)]
    seen = [f"{kernel} {it}" for kernel, _, accesses in both for it in accesses if it.space != "constant"]
    yield same_items(" ".join(f"{name}={value}" for name, value in options.items()), expected, seen)
    # The compiler decides which parameters are loaded, but the array is all that its bank holds.
    halves = [text(lanes_of(it)) for events in traced.events for it in events if it["opcode"] == "LDC.U16"]
    is_wanted = "constant" in options.get("spaces", "")
    yield equal("constant loads", [text(each(lambda t: 2 * (31 - t)))] * is_wanted, halves)


def by_space(engine: str) -> Iterator[Check]:
    return filtered(engine, lambda it: it.space != "global", spaces="shared,local,constant")


def by_block_and_opcode(engine: str) -> Iterator[Check]:
    def keeps(it: Access) -> bool:
        return it.block in (0, 1, 7, 10) and it.family in ("STG", "LDSM")

    return filtered(engine, keeps, blocks="0..2,7,10", at="STG,kinds@LDSM")


def wide_patterns() -> Iterator[Pattern]:
    """Rows of lanes, and steps on both sides of what 29 and 32 bits hold."""
    chance = random.Random(2)
    shapes = [(columns, step, 4096) for columns in (2, 4, 8, 16) for step in (0, 4, -4)]
    shapes += [(8, 4, -4096), (16, 4, 0), (3, 4, 64), (32, 160 * MIB, 0), (32, -160 * MIB, 0)]
    steps = (256 * MIB - 4, 256 * MIB, 2 * GIB - 4, 2 * GIB, 4 * GIB, 4 * GIB + 4)
    shapes += [shape for size in steps for it in (size, -size) for shape in ((16, 4, it), (2, it, 4))]
    rows = [
        [t % columns * step + t // columns * row_step for t in WARP] for columns, step, row_step in shapes
    ]
    rows += [[4 * chance.randrange(span // 4) for _ in WARP] for span in (GIB, 3 * GIB, 5 * GIB)]
    rows += [[4 * t + (jump if t == odd else 0) for t in WARP] for odd in (0, 1, 31) for jump in (8, 4 * GIB)]
    for offsets in rows:
        for lanes in (ALL, 0xAAAAAAAA, 0xFFFF0000, 0x80000001, 1 << 13, chance.getrandbits(32)):
            yield Pattern("global", 4, lanes, [offset - min(offsets) for offset in offsets])


def of_pattern(it: Pattern, at: Json) -> Iterator[Access]:
    ways = {
        "global": [("LDG", 0, "global", it.lanes)],
        "shared": [("LDS", 0, "shared", it.lanes)],
        "generic": [
            ("LD", 0, space, it.lanes & mask(WARP[n::2])) for n, space in enumerate(("global", "shared"))
        ],
        "matrices": [("LDSM", 0, "shared", 0xFFFF)],
        "copy": [("LDGSTS", 0, "shared", ALL), ("LDGSTS", 1, "global", it.lanes)],
    }
    for family, operand, space, lanes in ways[it.kernel]:
        start = at["data" if space == "global" else "shared"]
        kind = "store" if (family, operand) == ("LDGSTS", 0) else "load"
        if lanes:
            addresses = {lane: start + offset for lane, offset in it.of(lanes).items()}
            yield Access(family, space, kind, it.width, addresses, operand)


def of_patterns(engine: str) -> Iterator[Check]:
    given = [*patterns(), *wide_patterns()]
    with fed("patterns", given, str(5 * GIB // MIB + 1)) as command:
        traced = trace("mem_trace", engine, command)
    yield from stored(traced)
    (at,) = traced.printed()
    for kernel in dict.fromkeys(it.kernel for it in given):
        launched = [number for number, it in enumerate(given) if it.kernel == kernel]
        expected = [f"launch {n} {it}" for n in launched for it in of_pattern(given[n], at)]
        yield same_items(
            kernel, expected, [f"launch {n} {access(it)}" for n in launched for it in traced.events[n]]
        )
