"""Turns what is known of a form's groups into lookups that spell its name from left to right."""

import itertools
from collections.abc import Iterator

from bits import Lookup, put, subsets
from forms import Encodings


def spelling(encodings: Encodings) -> list[Lookup]:
    """Lookups whose texts make up the name. The last ones may only tell valid words from invalid."""
    pieces: list[tuple[int, set[str]]] = []
    for group, parts in _in_order(encodings):
        # A piece that needs no bits beyond those of the last one shares its lookup.
        if (
            pieces
            and pieces[-1][0] == group
            and _mask(encodings, group, parts | pieces[-1][1])
            in (
                _mask(encodings, group, parts),
                _mask(encodings, group, pieces[-1][1]),
            )
        ):
            pieces[-1][1].update(parts)
        else:
            pieces.append((group, parts))
    lookups = [_lookup(encodings, group, parts) for group, parts in pieces]

    for group in encodings.groups:
        valid = set(encodings.values[group])
        own = [lookup for lookup in lookups if lookup.mask & group]
        spelt = [value for value in subsets(group) if all(lookup.get(value) is not None for lookup in own)]
        if len(spelt) > len(valid):
            verdicts = Lookup.smallest(group, {value: str(value in valid) for value in spelt})
            allowed = {value: "" for value, verdict in verdicts.entries.items() if verdict == "True"}
            lookups.append(Lookup(verdicts.mask, allowed))

    for word, name in encodings.names.items():
        spelt_name = ".".join(filter(None, (lookup.get(word) for lookup in lookups)))
        if spelt_name != ".".join(name):
            raise RuntimeError(f"{word:032x} is {'.'.join(name)}, but the lookups spell {spelt_name}")
    return lookups


def _lookup(encodings: Encodings, group: int, parts: set[str]) -> Lookup:
    def text(value: int) -> str:
        return ".".join(part for part in encodings.names[put(encodings.base, group, value)] if part in parts)

    return Lookup.smallest(group, {value: text(value) for value in encodings.values.get(group, [0])})


def _mask(encodings: Encodings, group: int, parts: set[str]) -> int:
    return _lookup(encodings, group, parts).mask


def _in_order(encodings: Encodings) -> Iterator[tuple[int, set[str]]]:
    """Sets of parts that can stand at the same place in the name, each with the group that chooses them."""
    names = set(encodings.names.values())
    before: dict[str, set[str]] = {part: set() for name in names for part in name}
    for name in names:
        for first, second in itertools.combinations(name, 2):
            before[second].add(first)
    for middle, part in itertools.product(before, before):
        if middle in before[part]:
            before[part] |= before[middle]

    left = set(before)
    while left:
        # Parts that occur in either order, as the types of a conversion do, come up together.
        ready = [part for part in left if all(part in before[other] for other in before[part] & left)]
        group = min(encodings.group_of(part) for part in ready)
        parts = {part for part in ready if encodings.group_of(part) == group}
        left -= parts
        yield group, parts
