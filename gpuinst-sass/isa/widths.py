"""Learns how many registers each field of a form reads and writes, from nvdisasm's life ranges."""

import itertools
from typing import NamedTuple

from bits import Lookup, put, walk
from corrections import CONTROL_FLOW, corrected
from fields import WIDTHS, Field, registers
from forms import UNDEFINED, Encodings
from oracle import Accesses, Inquiry, Oracle, Register

# Numbers for the general register fields, so far apart that the widest operands do not touch.
GENERAL = {24: 8, 32: 28, 16: 48, 64: 72}
SAMPLES = 120


class Operand(NamedTuple):
    field: Field
    # Counts of registers, as text.
    read: Lookup
    written: Lookup


def learn_widths(encodings: Encodings, fields: list[Field], oracle: Oracle) -> Inquiry[list[Operand]]:
    """Each count depends on a few groups, which are enumerated together. A random word that
    contradicts the result shows which group is missing."""
    probes = Probes(fields, oracle)
    base = encodings.base
    groups = [group for group in encodings.groups if group & ~probes.mask]
    depends: list[list[int]] = [[] for _ in range(2 * len(fields))]

    def combinations(chosen: list[int]) -> list[int]:
        values = [{value & ~probes.mask for value in encodings.values[group]} for group in chosen]
        return [put(base, sum(chosen), sum(value)) for value in itertools.product(*map(sorted, values))]

    def compare(one: int, other: int) -> None:
        if (first := probes.counts(one)) and (second := probes.counts(other)):
            group = next(group for group in groups if group & (one ^ other))
            for chosen, a, b in zip(depends, first, second, strict=True):
                if a != b and group not in chosen:
                    chosen.append(group)

    if not fields:
        return []
    neighbours = [word for group in groups for word in combinations([group]) if (word ^ base) & ~probes.mask]
    yield from probes.ask([base, *neighbours])
    for word in neighbours:
        compare(base, word)

    while True:
        samples = [encodings.sample() for _ in range(SAMPLES * (1 + sum(map(len, depends)) // 2))]
        enumerated = [combinations(chosen) for chosen in depends]
        yield from probes.ask([*samples, *itertools.chain(*enumerated)])
        lookups = [
            Lookup.smallest(
                sum(chosen) & ~probes.mask,
                {w & sum(chosen) & ~probes.mask: str(c[index]) for w in words if (c := probes.counts(w))},
            )
            for index, (chosen, words) in enumerate(zip(depends, enumerated, strict=True))
        ]
        wrong = [
            word
            for word in samples
            if (counts := probes.counts(word))
            and [lookup.get(word) for lookup in lookups] != [*map(str, counts)]
        ]
        if not wrong:
            return [Operand(field, *lookups[2 * i : 2 * i + 2]) for i, field in enumerate(fields)]
        # The groups that are known to matter change last, so that they are not blamed again.
        order = sorted(groups, key=lambda group: sum(group in chosen for chosen in depends))
        walks = [walk(word, base, order) for word in wrong[:4]]
        walks += [walk(word, base, encodings.random.sample(groups, len(groups))) for word in wrong[:2]]
        yield from probes.ask([word for words in walks for word in words])
        for words in walks:
            for one, other in itertools.pairwise(words):
                compare(one, other)


class Probes:
    """Measures words after giving each field a register by which it can be told from the others."""

    def __init__(self, fields: list[Field], oracle: Oracle) -> None:
        self._fields = fields
        self._oracle = oracle
        self._counts: dict[int, list[int] | None] = {}
        self.mask = self._value = 0
        for field in fields:
            # A bit may choose whether a field names a predicate or a uniform one, so they share numbers.
            peers = sorted({other.mask for other in fields if WIDTHS[other.file] == WIDTHS[field.file]})
            rank = peers.index(field.mask)
            # The chart leaves out UR0 to UR3.
            number = {"R": GENERAL.get(field.position, 0), "UR": 8 + 12 * rank}.get(field.file, rank)
            if self.mask & field.mask not in (0, field.mask):
                raise RuntimeError(f"the fields {' '.join(map(str, fields))} overlap")
            self.mask |= field.mask
            self._value = field.naming(self._value, number)

    def ask(self, words: list[int]) -> Inquiry[None]:
        yield [self._probe(word) for word in words]

    def counts(self, word: int) -> list[int] | None:
        """The registers read and written from each field on, or None if the word is not valid."""
        probe = self._probe(word)
        if probe not in self._counts:
            text = self._oracle.texts[probe]
            self._counts[probe] = self._measure(probe, text) if text and not UNDEFINED.search(text) else None
        return self._counts[probe]

    def _probe(self, word: int) -> int:
        return put(word, self.mask, self._value)

    def _measure(self, probe: int, text: str) -> list[int]:
        chart = (
            Accesses(frozenset(), frozenset()) if CONTROL_FLOW.match(text) else self._oracle.accesses[probe]
        )
        reads, writes = set(chart.reads), set(chart.writes)
        firsts = [field.register(probe) for field in self._fields]
        counts = {first: (_take(reads, first), _take(writes, first)) for first in sorted(firsts)}
        if reads or writes:
            raise RuntimeError(f"{text} uses {sorted(reads | writes)}, which no field names")
        printed = registers(text)
        return [
            count
            for field, first in zip(self._fields, firsts, strict=True)
            for count in corrected(text, field, first in printed, *counts[first])
        ]


def _take(registers: set[Register], first: Register) -> int:
    """Removes the run of registers that starts at `first`, and gives its length."""
    file, number = first
    count = 0
    while (file, number + count) in registers and (count == 0 or file in ("R", "UR")):
        registers.remove((file, number + count))
        count += 1
    return count
