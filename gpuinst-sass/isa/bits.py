"""Instruction words as integers, and functions of some of their bits."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

# Bit 91 chooses among the forms of an opcode, as bits 0-11 do.
FORM = 0xFFF | 1 << 91
GUARD = 0xF << 12
# The bits that hold operands and modifiers. Those above them only schedule the instruction.
BODY = (1 << 105) - (1 << 16) & ~FORM
# No guard, no scoreboards, no stall.
PLAIN = 7 << 12 | 0x3F << 110


def positions(mask: int) -> list[int]:
    return [bit for bit in range(mask.bit_length()) if mask >> bit & 1]


def subsets(mask: int) -> Iterator[int]:
    """Every value of the bits in `mask`, rising."""
    value = 0
    while True:
        yield value
        value = value - mask & mask
        if value == 0:
            return


def put(word: int, mask: int, source: int) -> int:
    """`word` with the bits of `mask` taken from `source`."""
    return word & ~mask | source & mask


def walk(start: int, goal: int, masks: Iterable[int]) -> list[int]:
    """The words from `start` towards `goal`, changing one of `masks` at a time."""
    words = [start]
    for mask in masks:
        if (start ^ goal) & mask:
            words.append(put(words[-1], mask, goal))
    return words


@dataclass(frozen=True)
class Lookup:
    """A text for each value of the bits in `mask`. A value that is missing is no valid encoding."""

    mask: int
    entries: Mapping[int, str]

    @staticmethod
    def smallest(mask: int, entries: Mapping[int, str]) -> "Lookup":
        """A lookup that agrees with `entries` and has no bit that it could do without."""
        for bit in reversed(positions(mask)):
            fewer: dict[int, str] = {}
            if all(fewer.setdefault(value & ~(1 << bit), text) == text for value, text in entries.items()):
                mask, entries = mask & ~(1 << bit), fewer
        return Lookup(mask, entries)

    def get(self, word: int) -> str | None:
        return self.entries.get(word & self.mask)
