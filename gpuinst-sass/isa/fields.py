"""Finds the register fields of a form by flipping bits and watching which number changes."""

import re
from typing import NamedTuple

from bits import BODY, positions, put
from forms import Encodings
from oracle import Inquiry, Oracle, Register
from target import UNIFORM_BITS

WIDTHS = {"R": 8, "UR": UNIFORM_BITS, "P": 3, "UP": 3}
REGISTER = re.compile(r"(?<![\w.])(U?[RP])(\d+|Z|T)\b")


class Field(NamedTuple):
    file: str
    position: int
    # Whether it holds the complement of the register's number.
    inverted: bool

    @property
    def mask(self) -> int:
        return (1 << WIDTHS[self.file]) - 1 << self.position

    def register(self, word: int) -> Register:
        return self.file, ((~word if self.inverted else word) & self.mask) >> self.position

    def naming(self, word: int, number: int) -> int:
        """`word` with register `number` in this field."""
        return put(word, self.mask, (~number if self.inverted else number) << self.position)

    def __str__(self) -> str:
        return f"{self.file}{'~' if self.inverted else ''}{self.position}"


def registers(text: str) -> list[Register]:
    """The registers and predicates that the operands in `text` name, in order."""
    found = REGISTER.findall(text.partition(" ")[2])
    return [(file, int(number) if number.isdigit() else (1 << WIDTHS[file]) - 1) for file, number in found]


def find_fields(encodings: Encodings, oracle: Oracle) -> Inquiry[list[Field]]:
    """Every field that some encoding of the form prints, in the order of the operands."""

    def printed(word: int) -> list[Register]:
        return registers(oracle.texts[word] or "")

    def layout(word: int) -> list[str]:
        return [file for file, _ in printed(word)]

    fields: list[Field] = []
    # Each word that prints a register which no known field accounts for is looked into once.
    for word in list(encodings.names):
        known = [field.register(word) for field in fields]
        if all(_accounted_for(register, known) for register in printed(word)):
            continue
        yield [word ^ 1 << bit for bit in positions(BODY)]
        found: dict[int, Field] = {}
        for bit in positions(BODY):
            if layout(word ^ 1 << bit) != layout(word):
                continue
            for index, (old, new) in enumerate(zip(printed(word), printed(word ^ 1 << bit), strict=True)):
                if (old[1] ^ new[1]).bit_count() == 1:
                    for inverted in (False, True):
                        field = Field(old[0], bit + 1 - (old[1] ^ new[1]).bit_length(), inverted)
                        if field.register(word) == old:
                            found[index] = field
        place = 0
        for _, field in sorted(found.items()):
            if field not in fields:
                fields.insert(place, field)
            place = max(place, fields.index(field) + 1)
    return fields


def _accounted_for(register: Register, known: list[Register]) -> bool:
    """One field may stand for two operands, as in `UR4, UR6`, which nvdisasm keeps below `URZ`."""
    file, number = register
    if file != "UR":
        return register in known
    return number >= (1 << UNIFORM_BITS) - 4 or any(
        (file, number - distance) in known for distance in range(3)
    )
