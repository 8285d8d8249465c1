"""mem_trace on programs/copies.cu, against the parameters of each copy and the bytes that the GPU moved."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cases_memory import fed
from checks import Check, equal
from harness import Json
from traces import same_items, stored, trace

# `CUtensorMapDataType`, and the bytes of each.
U8, U32, F16, F32, F64, BF16 = 0, 2, 6, 7, 8, 9
TYPE_BYTES = {U8: 1, U32: 4, F16: 2, F32: 4, F64: 8, BF16: 2}
# The opcode of each way without its rank, and the space and kind of each operand.
INTO_SHARED, LOADED = ("shared store", "global load"), "shared load"
WAYS = {
    "bulk_load": ("UBLKCP", *INTO_SHARED),
    "bulk_multicast": ("UBLKCP", *INTO_SHARED),
    "bulk_peer": ("UBLKCP", "shared store", LOADED),
    "bulk_store": ("UBLKCP", "global store", LOADED),
    "bulk_reduce": ("UBLKRED", "global atomic", LOADED),
    "bulk_prefetch": ("UBLKPF", "global cache"),
    "load": ("UTMALDG", *INTO_SHARED),
    "multicast": ("UTMALDG", *INTO_SHARED),
    "im2col": ("UTMALDG", *INTO_SHARED),
    "store": ("UTMASTG", LOADED, "global store"),
    "reduce": ("UTMAREDG", LOADED, "global atomic"),
    "prefetch": ("UTMAPF", "global cache"),
}


@dataclass(frozen=True)
class Copy:
    way: str
    sizes: Sequence[int] = ()
    # From the second dimension on.
    strides: Sequence[int] = ()
    tile: Sequence[int] = ()
    corner: Sequence[int] = ()
    steps: Sequence[int] = (1, 1, 1, 1, 1)
    type: int = F32
    interleave: int = 0
    map_place: str = "parameter"
    receivers: int = 1
    bulk_bytes: int = 0

    def fills_shared(self) -> bool:
        return WAYS[self.way][1] == "shared store"

    def element_bytes(self) -> int:
        return 8 << self.interleave if self.interleave else TYPE_BYTES[self.type]

    def steps_taken(self) -> list[int]:
        """The driver's manual says that the first is ignored unless the layout is interleaved."""
        return [self.steps[0] if self.interleave else 1, *self.steps[1 : len(self.sizes)]]

    def extents(self) -> list[int]:
        """In an interleaved layout the GPU copies one slice of each pixel."""
        slices = len(self.sizes) - 2 if self.interleave else None
        return [1 if axis == slices else extent for axis, extent in enumerate(self.tile)]

    def bytes(self, only_in_bounds: bool = False) -> int:
        if self.way == "im2col":
            return self.element_bytes() * math.prod(self.tile)
        axes = zip(self.corner, self.extents(), self.steps_taken(), self.sizes, strict=False)
        counts = [
            sum(0 <= index < size or not only_in_bounds for index in range(first, first + extent, step))
            for first, extent, step, size in axes
        ]
        return self.bulk_bytes or self.element_bytes() * math.prod(counts)

    def __str__(self) -> str:
        """Its line for the program."""
        lists = ((self.sizes, 5), (self.strides, 4), (self.tile, 5), (self.steps, 5), (self.corner, 5))
        numbers = [
            self.receivers * self.fills_shared(),
            self.bytes(),
            self.type,
            len(self.sizes),
            self.interleave,
        ]
        numbers += [number for given, length in lists for number in [*given, 0, 0, 0, 0, 0][:length]]
        return f"{self.way}{len(self.sizes) or ''} {self.map_place} {' '.join(map(str, numbers))}"


MATRIX = ((100, 50), (512,), (16, 10))
CUBE = ((40, 9, 6), (256, 4096), (8, 3, 2))
SLICES = ((64, 8, 4), (2048, 16384), (16, 2, 3), (16, 1, 1))
COPIES = (
    Copy("bulk_load", bulk_bytes=816),
    Copy("bulk_multicast", bulk_bytes=8192, receivers=3),
    Copy("bulk_peer", bulk_bytes=48, receivers=2),
    Copy("bulk_store", bulk_bytes=16),
    Copy("bulk_reduce", bulk_bytes=4112),
    Copy("bulk_prefetch", bulk_bytes=1 << 19),
    Copy("load", (1000,), (), (256,), (32,), type=U8),
    Copy("load", *MATRIX, (8, 3)),
    Copy("load", *MATRIX, (8, 3), type=BF16, map_place="constant"),
    Copy("load", *MATRIX, (8, 3), (1, 3), map_place="global"),
    # These tiles lie partly or wholly outside their tensors.
    Copy("load", *MATRIX, (92, 45)),
    Copy("load", *MATRIX, (-4, -7)),
    Copy("load", *MATRIX, (200, 0)),
    Copy("store", *MATRIX, (92, 45)),
    Copy(
        "load",
        (6, 5, 4, 3, 7),
        (64, 512, 4096, 16384),
        (4, 2, 3, 2, 5),
        (2, 1, 0, 1, 4),
        (1, 1, 2, 1, 2),
        F64,
    ),
    Copy("multicast", *MATRIX, (16, 20), receivers=3),
    Copy("multicast", *MATRIX, (16, 20), receivers=2),
    Copy("store", *MATRIX, (16, 3), type=F16),
    Copy("store", (16, 5, 4, 3), (64, 512, 4096), (8, 2, 3, 2), (4, 1, 0, 1)),
    Copy("reduce", *CUBE, (4, 2, 1), type=U32),
    Copy("prefetch", *CUBE, (4, 2, 1)),
    Copy("im2col", (16, 10, 9, 3), (64, 640, 5760), (16, 40), (0, -1, -1, 1)),
    Copy("load", *MATRIX, (8, 3), (2, 1)),
    Copy("load", *SLICES, type=F16, interleave=1),
    Copy("load", *SLICES, (2, 1, 2), F16, interleave=1),
    Copy(
        "load",
        (16, 4, 5, 6, 2),
        (256, 1024, 8192, 65536),
        (8, 2, 3, 5, 1),
        (0, 1, 1, 2, 1),
        type=F16,
        interleave=1,
    ),
)


def sides(it: Copy, at: Json) -> Iterator[Json]:
    family, *operands = WAYS[it.way]
    for operand, what in enumerate(operands):
        block = int(it.way == "bulk_peer")
        side: Json = {
            "what": f"{family}/{operand} {what} block 0 warp 0 mask 1",
            "copy_address": at["data"] if "global" in what else at["tile"][block if operand == 0 else 0],
            "copy_bytes": it.bytes(),
            "copy_bytes_in_bounds": it.bytes(only_in_bounds="global" in what),
            "copy_barrier": at["barrier"][block] * it.fills_shared(),
            "copy_multicast": it.receivers * ("multicast" in it.way),
        }
        if it.sizes and "global" in what:
            side |= {
                "tensor_element_bytes": it.element_bytes(),
                "tensor_is_im2col": it.way == "im2col",
                "tensor_sizes": list(it.sizes),
                "tensor_strides": [it.element_bytes(), *it.strides],
                "tensor_corner": list(it.corner),
                "tensor_tile": [*it.extents(), 0, 0, 0][: len(it.sizes)],
                "tensor_steps": it.steps_taken(),
            }
            if it.way == "im2col":
                del side["copy_bytes_in_bounds"]
        yield side


def side(event: Json) -> Json:
    what = "{}/{operand} {space} {kind} block {block} warp {warp} mask {mask:x}"
    fields = {name: value for name, value in event.items() if name.startswith(("copy_", "tensor_"))}
    numbers = {name: int(value, 16) if isinstance(value, str) else value for name, value in fields.items()}
    return {"what": what.format(event["opcode"].split(".")[0], **event), **numbers}


def moved(it: Copy) -> Json:
    """What the program must count, if `Copy.bytes` is right about the GPU."""
    is_loaded = it.fills_shared() and it.way != "bulk_peer"
    gets = [is_loaded and it.receivers >> block & 1 for block in range(2)]
    counts = {
        "is_complete": [1, 1],
        "changed": [it.bytes() * each for each in gets],
        "stored": it.bytes(only_in_bounds=True) * any(way in it.way for way in ("store", "reduce")),
    }
    from_global = [it.bytes(only_in_bounds=True) * each for each in gets]
    return counts if it.way == "im2col" else counts | {"from_global": from_global}


def of_copies(engine: str) -> Iterator[Check]:
    with fed("copies", COPIES) as command:
        traced = trace("mem_trace", engine, command)
    yield from stored(traced)
    yield equal("copies that were made", len(COPIES), len(traced.printed()))
    for number, (it, at, events) in enumerate(zip(COPIES, traced.printed(), traced.events, strict=False)):
        seen = [side(event) for event in events if event["opcode"].startswith(("UBLK", "UTMA"))]
        both = (([*sides(it, at)], moved(it)), (seen, {name: at[name] for name in moved(it)}))
        facts = (
            [f"{each['what']}: {name} {value}" for each in found for name, value in each.items()]
            + [f"the GPU: {name} {value}" for name, value in counts.items()]
            for found, counts in both
        )
        yield same_items(f"{number}: {it.way}", *facts)
