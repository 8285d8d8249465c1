"""Writes the table. docs/decoder.md describes its format."""

import itertools
from collections import Counter
from typing import NamedTuple

from bits import Lookup, positions, subsets
from target import NUMBER
from widths import Operand

HEAD = f"""\
# The instructions of sm_{NUMBER}. Written by gpuinst-sass/isa/generate.py: do not edit.
# docs/decoder.md describes the format.
"""


class Form(NamedTuple):
    bits: int
    guard: str
    name: list[Lookup]
    operands: list[Operand]
    # Entries that need no lookup: whole predicate files, the constant bank.
    extras: list[str]

    @property
    def family(self) -> str:
        return min(self.name[0].entries.values()).split(".")[0]


def render(forms: list[Form]) -> str:
    lines = [HEAD.rstrip()]
    labels: dict[str, str] = {}
    counts: Counter[str] = Counter()

    def refer(lookup: Lookup, family: str) -> str:
        """A constant, the values that some bits must have, or else a label, defined on first use."""
        if not lookup.mask:
            return lookup.entries[0]
        if list(lookup.entries.values()) == [""]:
            (value,) = lookup.entries
            return " ".join(f"{bit}={value >> bit & 1}" for bit in positions(lookup.mask))
        definition = f"{_ranges(lookup.mask)} = {_entries(lookup)}"
        if definition not in labels:
            counts[family] += 1
            labels[definition] = f"${family.lower()}_{counts[family]}"
            lines.append(f"{labels[definition]} {definition}")
        return labels[definition]

    ordered = sorted(forms, key=lambda form: (form.family, form.bits & 0x1FF, form.bits & 0xFFF, form.bits))
    for family, members in itertools.groupby(ordered, key=lambda form: form.family):
        lines.append("")
        rows = []
        for form in members:
            row = [f"{form.bits & 0xFFF:03x}{'+' if form.bits >> 91 else ' '}", f"@{form.guard}"]
            row += [refer(lookup, family) for lookup in form.name]
            row.append("|")
            for field, read, written in form.operands:
                accesses = {"rw": read} if read == written else {"w": written, "r": read}
                for access, lookup in accesses.items():
                    if (count := refer(lookup, family)) != "0":
                        row.append(f"{access}:{field}" + ("" if count == "1" else f"*{count}"))
            rows.append(" ".join(row + form.extras))
        lines += rows
    return "\n".join(lines) + "\n"


def _ranges(mask: int) -> str:
    runs = itertools.groupby(enumerate(positions(mask)), key=lambda pair: pair[1] - pair[0])
    spans = [[bit for _, bit in run] for _, run in runs]
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


def _entries(lookup: Lookup) -> str:
    texts = [lookup.entries.get(value, "?") or "-" for value in subsets(lookup.mask)]
    runs = [(text, len(list(run))) for text, run in itertools.groupby(texts)]
    return " ".join(f"{text}*{length}" if length > 2 else " ".join([text] * length) for text, length in runs)
