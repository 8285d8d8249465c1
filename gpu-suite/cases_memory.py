"""mem_profile, against sets of addresses worked out here and against ncu."""

import contextlib
import functools
import random
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import ncu
from cases_engines import undisturbed
from checks import Case, Check, complete, equal, on_both
from harness import EVERY_KERNEL, HERE, KERNELS, Json, measure, table

ALL = 0xFFFFFFFF
# As in programs/patterns.cu.
SHARED_BYTES = 8192
SHIFTS = (0, 1, 4, 5, 8, 32, 33)


@dataclass(frozen=True)
class Pattern:
    kernel: str
    width: int
    lanes: int
    offsets: Sequence[int]

    def of(self, lanes: int) -> dict[int, int]:
        return {lane: offset for lane, offset in enumerate(self.offsets) if lanes >> lane & 1}

    def __str__(self) -> str:
        """Its line for the program."""
        return f"{self.kernel} {self.width} {self.lanes} {' '.join(map(str, self.offsets))}"


@contextlib.contextmanager
def fed(program: str, lines: Iterable[object], *arguments: str) -> Iterator[list[str]]:
    """A command that runs `program` with these lines as its standard input."""
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(f"{line}\n" for line in lines)
        file.flush()
        yield ["sh", "-c", '"$@" < "$0"', file.name, str(HERE / program), *arguments]


def global_cost(offsets: dict[int, int], width: int) -> list[int]:
    used = {offset + byte for offset in offsets.values() for byte in range(width)}
    return [int(bool(used)), len({byte // 32 for byte in used}), len(used)]


def shared_cost(offsets: dict[int, int], width: int, may_pair: bool) -> list[int]:
    """Each pass takes the lanes whose words would fill the 32 banks, or twice as many in pairs."""
    are_pairs = any(all(offsets.get(lane ^ bit, it) == it for lane, it in offsets.items()) for bit in (1, 2))
    per_pass = 128 // max(width, 4) * (2 if may_pair and are_pairs else 1)
    passes: dict[int, set[int]] = {}
    for lane, offset in offsets.items():
        passes.setdefault(lane // per_pass, set()).update((offset + n) // 4 for n in range(width))
    repeats = (max(Counter(word % 32 for word in words).values()) - 1 for words in passes.values())
    return [int(bool(offsets)), sum(repeats)]


def cost(it: Pattern) -> list[int]:
    if it.kernel == "shifted":
        each = (
            cost(replace(it, kernel=kernel, offsets=[offset + shift * it.width for offset in it.offsets]))
            for kernel in ("global", "shared")
            for shift in SHIFTS
        )
        return [sum(column) for column in zip(*each, strict=True)]
    in_global, in_shared = {
        "global": (it.lanes, 0),
        "shared": (0, it.lanes),
        "store": (0, it.lanes),
        "generic": (it.lanes & 0x55555555, it.lanes & 0xAAAAAAAA),
        "matrices": (0, 0xFFFF),
        "copy": (it.lanes, ALL),
    }[it.kernel]
    of_shared = shared_cost(it.of(in_shared), it.width, may_pair=it.kernel == "shared")
    return global_cost(it.of(in_global), it.width) + of_shared


def patterns() -> Iterator[Pattern]:
    chance = random.Random(1)
    widths = dict.fromkeys(("global", "shared", "generic"), (1, 4, 8, 16)) | {
        "matrices": (16,),
        "copy": (16,),
    }
    for kernel, width in ((kernel, width) for kernel, each in widths.items() for width in each):
        strided = [[3 + step * lane for lane in range(32)] for step in (0, 1, 2, 3, 8, 32, 33, -1)]
        scattered = [[chance.randrange(span) for _ in range(32)] for span in (4, 40, 500, 5000)]
        for units in (*strided, *scattered, *map(sorted, scattered)):
            for lanes in (ALL, 0xAAAAAAAA, 1 << 31, chance.getrandbits(32)):
                yield Pattern(kernel, width, lanes, [unit * width % SHARED_BYTES for unit in units])


def total(launch: Json, name: str, column: str) -> int:
    has_table = any(it["name"] == name for it in launch["tables"])
    return sum(row[column] for row in table(launch, name)) if has_table else 0


def of_patterns(engine: str) -> Iterator[Check]:
    given = list(patterns())
    given += [replace(it, kernel="shifted") for it in given if it.kernel == "shared" and it.width <= 4]
    with fed("patterns", given) as command:
        results = measure(command, f"--engine={engine}", tool="mem_profile")
    yield complete(results)
    columns = [("global", it) for it in ("requests", "sectors", "used_bytes")]
    columns += [("shared", "requests"), ("shared", "conflicts")]
    seen = [[total(launch, *column) for column in columns] for launch in results.launches]
    for kernel in dict.fromkeys(it.kernel for it in given):
        pairs = [(it, numbers) for it, numbers in zip(given, seen, strict=False) if it.kernel == kernel]
        yield equal(kernel, [(cost(it), it) for it, _ in pairs], [(numbers, it) for it, numbers in pairs])


@functools.cache
def hardware() -> list[list[int]]:
    counted = [
        f"l1tex__t_{what}_pipe_lsu_mem_global_op_{op}.sum"
        for what in ("requests", "sectors")
        for op in ("ld", "st")
    ]
    return [[sum(row[:2]), sum(row[2:])] for _, row in ncu.counters(EVERY_KERNEL, counted)]


def of_kernels(engine: str) -> Iterator[Check]:
    results = measure(EVERY_KERNEL, f"--engine={engine}", tool="mem_profile")
    yield from undisturbed(results)
    for index, kernel in enumerate(KERNELS):
        launch = results.launches[2 * index]
        for name in ("global", "global_lines"):
            seen = [total(launch, name, column) for column in ("requests", "sectors")]
            yield equal(f"{kernel}: requests and sectors in {name}", hardware()[2 * index], seen)


def cases() -> Iterator[Case]:
    yield from on_both("mem_profile/patterns", of_patterns)
    yield from on_both("mem_profile/kernels", of_kernels, needs=("ncu",))
