"""Learns which encodings of a form are valid, and which bits choose each part of its name.

The bits of a form are split into groups that act independently: a word is valid if each group holds
one of its valid values, and each part of the name depends on one group alone. Every bit starts as a
group of its own. Groups are enumerated in full, and joined whenever a word contradicts the split.
"""

import itertools
import re
from collections import Counter
from random import Random

from bits import BODY, PLAIN, positions, put, subsets, walk
from oracle import Inquiry, Oracle

Name = tuple[str, ...]

# nvdisasm's marks for a value without a meaning. RZ or URZ where it is not expected is let pass.
UNDEFINED = re.compile(r"\.\?\?\?|\?\?\?(?!255|63\b)|INVALID")
# These depend on the values of operands, so the decoder adds them itself.
IMAD_ALIAS = re.compile(r"^IMAD\.(MOV|SHL|IADD)")
LARGEST_GROUP = 17
SAMPLES = 150
# If no more bits than this have invalid values, all their combinations are tried.
EXHAUSTIVE = 12


def name_of(text: str) -> Name:
    return tuple(IMAD_ALIAS.sub("IMAD", text.split(None, 1)[0]).split("."))


class Encodings:
    """What is known of one form."""

    def __init__(self, form: int, oracle: Oracle) -> None:
        self.form = form
        self.random = Random(form)
        # A valid word. Each group is enumerated with the other bits as they are here.
        self.base = 0
        self.groups = [1 << bit for bit in positions(BODY)]
        # The valid values of each group.
        self.values: dict[int, list[int]] = {}
        # The name of every valid word that was tried.
        self.names: dict[int, Name] = {}
        # For each part of a name that varies, some bits of the group that chooses it.
        self._choosers: dict[str, int] = {}
        self._oracle = oracle

    def learn(self, seeds: list[int]) -> Inquiry[bool]:
        """Gives False if no valid word is found near `seeds`."""
        if not (yield from self._find_base(seeds)):
            return False
        while True:
            before = (list(self.groups), dict(self._choosers))
            yield from self._enumerate()
            if before != (self.groups, self._choosers):
                continue
            words = self._trials()
            yield from self._ask(words)
            wrong = [word for word in words if not self._predicts(word)]
            wrong = wrong or [word for word in self.names if not self._predicts(word)]
            if not wrong:
                return True
            yield from self._explain(self.random.sample(wrong, min(len(wrong), 12)))

    def sample(self) -> int:
        """A random word that is expected to be valid."""
        word = self._noise()
        for group in self.groups:
            if len(self.values[group]) < 1 << group.bit_count():
                word = put(word, group, self.random.choice(self.values[group]))
        return word

    def group_of(self, part: str) -> int:
        """The group that chooses `part` of the name, or 0 if it is always there."""
        return next((group for group in self.groups if group & self._choosers.get(part, 0)), 0)

    def _ask(self, words: list[int]) -> Inquiry[None]:
        yield words
        for word in words:
            if (text := self._oracle.texts[word]) and not UNDEFINED.search(text):
                self.names[word] = name_of(text)

    def _find_base(self, seeds: list[int]) -> Inquiry[bool]:
        def flaws(word: int) -> int:
            text = self._oracle.texts[word]
            return len(UNDEFINED.findall(text)) if text else 100

        words = seeds
        for _ in range(8):
            yield from self._ask(words)
            self.base = min(words, key=flaws)
            if self.base in self.names:
                return True
            words = [self.base ^ group for group in self.groups] + [self._noise() for _ in range(500)]
        return False

    def _noise(self) -> int:
        """Any word of the form. Some encodings are valid only with RZ, or only without it."""
        # Mostly clear and mostly set bits bring up the cases that need a whole field to be so.
        a, b, c = (self.random.getrandbits(128) for _ in range(3))
        noise = self.random.choice([a, a, a & b & c, a | b | c])
        zeros = sum(0xFF << field for field in (16, 24, 32, 64) if self.random.random() < 0.1)
        return self.form | PLAIN | (noise | zeros) & BODY

    def _enumerate(self) -> Inquiry[None]:
        new = [group for group in self.groups if group not in self.values]
        yield from self._ask([put(self.base, group, value) for group in new for value in subsets(group)])
        for group in new:
            self.values[group] = [v for v in subsets(group) if put(self.base, group, v) in self.names]
            for value in self.values[group]:
                self._compare(self.base, put(self.base, group, value))

    def _compare(self, one: int, other: int) -> None:
        """Credits the bits in which two valid words differ with the parts in which their names differ."""
        if self.names[one] == self.names[other]:
            return
        first, second = Counter(self.names[one]), Counter(self.names[other])
        moved = (a for a, b in zip(self.names[one], self.names[other], strict=False) if a != b)
        for part in (first - second) + (second - first) or moved:
            self._join(self._choosers.setdefault(part, one ^ other) | one ^ other)

    def _join(self, bits: int) -> None:
        joined = sum(group for group in self.groups if group & bits)
        if joined.bit_count() > LARGEST_GROUP:
            raise RuntimeError(f"{self._oracle.texts[self.base]}: bits {positions(joined)} act together")
        self.groups = sorted([group for group in self.groups if not group & bits] + [joined])

    def _trials(self) -> list[int]:
        """Words that put the split to the test: likely valid ones, near misses, and all pairs of parts."""
        words = [self.sample() for _ in range(SAMPLES)]
        limited = [group for group in self.groups if len(self.values[group]) < 1 << group.bit_count()]
        for _ in range(SAMPLES * len(limited)):
            chosen = self.random.sample(limited, self.random.randint(1, len(limited)))
            words.append(put(self.sample(), sum(chosen), self._noise()))
        if sum(limited).bit_count() <= EXHAUSTIVE:
            for base in (self.base, self.base | 0xFF << 24):
                words += [put(base, sum(limited), value) for value in subsets(sum(limited))]
        examples = {
            part: (group, value)
            for group in self.groups
            for value in self.values[group]
            for part in self.names[put(self.base, group, value)]
            if group & self._choosers.get(part, 0)
        }
        for (one, first), (other, second) in itertools.combinations(examples.values(), 2):
            if one != other:
                words.append(put(self.base, one | other, first | second))
        return words

    def _predicts(self, word: int) -> bool:
        changed = word ^ self.base
        alone = [self.names.get(self.base ^ changed & group) for group in self.groups if changed & group]
        if word not in self.names or None in alone:
            return word not in self.names and None in alone
        base = self.names[self.base]
        expected = Counter(base)
        for name in alone:
            if name != base:
                expected.update(name)
                expected.subtract(base)
        return expected == Counter(self.names[word])

    def _explain(self, wrong: list[int]) -> Inquiry[None]:
        """Finds groups that act together by walking from each wrong word to the base."""
        groups = self.groups
        walks = []
        for word in wrong:
            # Where a value is valid only away from the base, it is kept until the last step.
            order = self.random.sample(groups, len(groups))
            order.sort(key=lambda group: put(self.base, group, word) not in self.names)
            walks.append(walk(word, self.base, order))
        yield from self._ask([word for words in walks for word in words])

        edges = []
        for words in walks:
            for one, other in itertools.pairwise(words):
                if one in self.names and other in self.names:
                    self._compare(one, other)
                elif one in self.names or other in self.names:
                    edges.append((other if one in self.names else one, one ^ other))

        # An invalid word that either of two changes would mend shows that the two act together.
        def changed(word: int, group: int) -> int:
            return word ^ group if group.bit_count() == 1 else put(word, group, self.base)

        yield from self._ask([changed(word, group) for word, _ in edges for group in groups])
        for word, step in edges:
            self._join(step | sum(group for group in groups if changed(word, group) in self.names))
        if self.groups == groups:
            # The values of several groups are valid only in company.
            strangers = [
                sum(group for group in groups if put(self.base, group, word) not in self.names)
                for word in wrong
                if word in self.names
            ]
            self._join(min(filter(None, strangers), key=int.bit_count, default=groups[0]))
