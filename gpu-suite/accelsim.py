"""Parses the files that Accel-Sim reads, strictly, and without any of gpuinst's code."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness import Failed

COPIES = ("UTMALDG", "UTMASTG", "UTMAPF", "UTMAREDG", "UBLKCP", "UBLKPF", "UBLKRED")


@dataclass(frozen=True)
class Copy:
    barrier: int
    multicast: int
    bytes: int
    bytes_outside: int
    addresses: list[int]


@dataclass
class Line:
    offset: int
    mask: int
    destinations: list[str]
    opcode: str
    sources: list[str]
    closes_group: bool = False
    width: int = 0
    # By lane.
    addresses: dict[int, int] = field(default_factory=dict)
    copy: Copy | None = None
    immediates: tuple[int, int] = (0, 0)
    # 32 for each destination and source.
    values: list[list[int]] | None = None


@dataclass(frozen=True)
class Block:
    # `thread block`, `cluster id`, `cluster cta` and `cluster rank`.
    fields: dict[str, str]
    warps: dict[int, list[Line]]


@dataclass(frozen=True)
class Kernel:
    header: dict[str, str]
    blocks: list[Block]

    def lines(self, *families: str) -> list[Line]:
        """All of them, or those of these opcodes."""
        lines = (line for block in self.blocks for warp in block.warps.values() for line in warp)
        return [line for line in lines if not families or line.opcode.split(".")[0] in families]


class Fields:
    def __init__(self, text: str) -> None:
        self.words = iter(text.split(" "))

    def word(self, pattern: str) -> str:
        word = next(self.words, "")
        if not re.fullmatch(pattern, word):
            raise ValueError(f"{word!r} is not {pattern}")
        return word

    def decimal(self, pattern: str = r"-?\d+") -> int:
        return int(self.word(pattern))

    def hex(self, pattern: str = "0x[0-9a-f]+") -> int:
        return int(self.word(pattern), 16)

    def registers(self, most: int) -> list[str]:
        return [self.word(r"U?R\d+") for _ in range(self.decimal(f"[0-{most}]"))]

    def differences(self, base: int, count: int) -> list[int]:
        steps = [self.decimal() for _ in range(count - 1)]
        return list(itertools.accumulate(steps, initial=base))[:count]

    def addresses(self, mask: int) -> dict[int, int]:
        lanes = [lane for lane in range(32) if mask >> lane & 1]
        mode, base = self.decimal("[12]"), self.hex()
        if mode == 2:
            return dict(zip(lanes, self.differences(base, len(lanes)), strict=True))
        stride = self.decimal()
        if "0" in f"{mask:b}".strip("0"):
            raise ValueError("a stride over a mask with a gap")
        return {lane: base + stride * rank for rank, lane in enumerate(lanes)}

    def copy(self) -> Copy:
        barrier, multicast = self.hex(), self.hex() if self.decimal("[01]") else 0
        total, outside, _, base = self.decimal(), self.decimal(), self.word("4"), self.hex()
        return Copy(barrier, multicast, total, outside, self.differences(base, self.decimal()))

    def values(self) -> list[int]:
        count = self.decimal("1|32")
        return [self.hex("[0-9a-f]{8,16}") for _ in range(count)] * (32 // count)


def parse_line(text: str, has_source_line: bool) -> Line:
    it = Fields(text)
    if has_source_line:
        it.decimal()
    line = Line(
        it.hex("[0-9a-f]{4,}"), it.hex("[0-9a-f]{8}"), it.registers(1), it.word(r"[\w.]+"), it.registers(4)
    )
    line.closes_group = "GMMA" in line.opcode and it.decimal("[01]") == 1
    line.width = it.decimal()
    if line.opcode.startswith(COPIES):
        line.copy = it.copy()
    elif line.width:
        line.addresses = it.addresses(line.mask)
    line.immediates = it.decimal(), it.decimal()
    if it.word("Val|NoVal") == "Val":
        line.values = [it.values() for _ in line.destinations + line.sources]
    it.word("")
    return line


def setting(lines: Iterator[str], name: str, line: str | None = None) -> str:
    found, value = (line or next(lines)).split(" = ")
    if found != name:
        raise ValueError(f"{found} in place of {name}")
    return value


def parse_block(lines: Iterator[str], has_source_lines: bool) -> Block:
    names = ("thread block", "cluster id", "cluster cta", "cluster rank")
    block = Block({name: setting(lines, name) for name in names}, {})
    while (line := next(lines)) != "#END_TB":
        warp, count = int(setting(lines, "warp", line)), int(setting(lines, "insts"))
        if warp != len(block.warps):
            raise ValueError(f"warp {warp} is out of order")
        block.warps[warp] = [parse_line(next(lines), has_source_lines) for _ in range(count)]
    return block


def parse(path: Path) -> Kernel:
    text = path.read_text()
    lines = filter(None, text.splitlines())
    try:
        header = itertools.takewhile(lambda line: not line.startswith("#"), lines)
        kernel = Kernel(dict(line.removeprefix("-").split(" = ") for line in header), [])
        for line in lines:
            if line != "#BEGIN_TB" or not text.endswith("\n"):
                raise ValueError(f"{line!r} starts no whole block")
            kernel.blocks.append(parse_block(lines, kernel.header["enable lineinfo"] == "1"))
    except (ValueError, StopIteration) as problem:
        raise Failed(f"{path.name}: {problem!r}, before {next(lines, 'its end')!r}") from None
    return kernel
