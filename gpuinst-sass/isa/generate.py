"""Regenerates the decoder's table: generate.py TOOLKIT NUMBER. See target.py."""

import re
import sys
import tempfile
from pathlib import Path
from random import Random

from bits import BODY, FORM, GUARD, PLAIN, put
from corrections import (
    CONTROL_FLOW,
    GRAPHICS,
    LEFT_OUT,
    whole_file_operands,
    with_conditional_write,
    with_forms_without_address,
)
from fields import find_fields
from forms import Encodings, name_of
from names import spelling
from oracle import Inquiry, Oracle, run_together
from table import Form, render
from target import NUMBER, TOOLKIT
from widths import Operand, learn_widths

TABLE = Path(__file__).resolve().parents[1] / f"src/arch/tables/sm{NUMBER}.txt"
TRIES_PER_FORM = 32
CONSTANT = re.compile(r"\bc\[(0x\w+)\]")
BANK = 54
# Graphics instructions, some of whose words make nvdisasm give up on sm_75.
AMBIGUOUS = (0x321, 0x322)


def sweep(oracle: Oracle) -> dict[int, list[int]]:
    """For each form that exists, some words that nvdisasm prints."""
    random = Random(0)
    words = [
        opcode | variant << 91 | PLAIN | (random.getrandbits(128) & BODY if attempt else 0)
        for opcode in range(4096)
        for variant in range(2)
        for attempt in range(TRIES_PER_FORM)
    ]
    seeds = printed(oracle, words)
    # Random words miss some forms with many fixed bits. An opcode has the same ones for each kind of operand.
    kinds = [kind << 9 | variant << 91 for kind in range(8) for variant in range(2)]
    siblings = [put(word, kinds[-1], kind) for some in seeds.values() for word in some[:8] for kind in kinds]
    return printed(oracle, [word for word in siblings if word & FORM not in seeds]) | seeds


def printed(oracle: Oracle, words: list[int]) -> dict[int, list[int]]:
    """Those of `words` that nvdisasm prints as an instruction of compute kernels, by their form."""
    words = [word for word in words if word & 0xFFF not in AMBIGUOUS]
    oracle.ask_texts(words)
    forms: dict[int, list[int]] = {}
    for word in words:
        if (text := oracle.texts[word]) and name_of(text)[0] not in GRAPHICS and not LEFT_OUT.match(text):
            forms.setdefault(word & FORM, []).append(word)
    return forms


def constant_bank(encodings: Encodings, oracle: Oracle) -> list[str]:
    banks = {word: CONSTANT.search(oracle.texts[word] or "") for word in encodings.names}
    if not any(banks.values()):
        return []
    for word, bank in banks.items():
        if not bank or int(bank[1], 16) != word >> BANK & 31:
            raise RuntimeError(f"{oracle.texts[word]} does not have its bank at bit {BANK}")
    return [f"c{BANK}"]


def describe(encodings: Encodings, oracle: Oracle) -> Inquiry[Form | None]:
    fields = yield from find_fields(encodings, oracle)
    family = encodings.names[encodings.base][0]
    measured = yield from learn_widths(encodings, fields, oracle)
    if not all(operand.read.entries for operand in measured):
        print(
            f"left out, as its registers cannot be measured: {oracle.texts[encodings.base]}", file=sys.stderr
        )
        return None
    operands = [
        Operand(
            field,
            with_forms_without_address(family, with_conditional_write(family, fields, field, read, written)),
            with_forms_without_address(family, written),
        )
        for field, read, written in measured
    ]
    guarded = put(encodings.base, GUARD, 0)
    yield [guarded]
    guard = re.match(r"@(U?P)0 ", oracle.texts[guarded] or "")
    if not guard:
        raise RuntimeError(f"{oracle.texts[guarded]} has no guard")
    extras = whole_file_operands(oracle.texts[encodings.base] or "") + constant_bank(encodings, oracle)
    return Form(encodings.form, guard[1], spelling(encodings), operands, extras)


def learn(oracle: Oracle) -> list[Form]:
    seeds = sweep(oracle)
    print(f"{len(seeds)} forms: learning their names", file=sys.stderr)
    forms = {form: Encodings(form, oracle) for form in seeds}
    found = run_together({form: forms[form].learn(seeds[form]) for form in forms}, oracle.ask_texts)
    for form in [form for form in forms if not found[form]]:
        print(f"left out, as it has no valid encoding: {oracle.texts[forms.pop(form).base]}", file=sys.stderr)

    print("learning their operands", file=sys.stderr)
    flow = {form for form, known in forms.items() if CONTROL_FLOW.match(known.names[known.base][0])}
    described = run_together({form: describe(forms[form], oracle) for form in sorted(flow)}, oracle.ask_texts)
    others = {form: describe(forms[form], oracle) for form in forms if form not in flow}
    described |= run_together(others, oracle.ask_accesses)
    return [form for form in described.values() if form]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        TABLE.write_text(render(learn(Oracle(TOOLKIT, Path(scratch)))))


if __name__ == "__main__":
    main()
