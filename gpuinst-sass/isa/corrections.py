"""What nvdisasm's life ranges leave out or get wrong. Each rule errs towards more reads."""

import re

from bits import Lookup, subsets
from fields import Field
from target import NUMBER

# These belong to the graphics pipeline and never occur in a compute kernel.
GRAPHICS = {"AL2P", "ALD", "AST", "CSMTEST", "IPA", "ISBERD", "ISBEWR", "LDTRAM", "OUT", "PIXLD"}
# A register of a warp's block-scaled product lies in two parts of the word, which the table cannot say.
# An opcode that starts with two underscores has no name.
LEFT_OUT = re.compile(r"\w*[QO]MMA\S*\.SF\b|__")

# Life ranges cannot be had for these with arbitrary targets, and those of a call show its convention.
# They read what they print, and write nothing.
CONTROL_FLOW = re.compile(r"BPT|BRA|BREAK|BRX|BSSY|CALL|EXIT|JM[PX]|KILL|RET|RTT|WARPSYNC")
# The register that these name is the low half of an address.
INDIRECT = re.compile(r"BRX|CALL|JMX|RET")

# Where the last predicate of these lies, with its negation. All four bits are clear if it is left out.
CONDITIONS = {"LD": 64, "LDG": 64, "BMMA": 87, "DMMA": 87, "HMMA": 87, "IMMA": 87, "QMMA": 87}
# A load of 32 bytes has it elsewhere, and a second destination.
WIDE_LOAD_CONDITION = Field("P", 87, inverted=True)

TEXTURE = re.compile(r"TEX|TLD|TMML|TXD|TXQ|FOOTPRINT")
SURFACE = re.compile(r"SU[ALQRS]")


def corrected(text: str, field: Field, printed: bool, read: int, written: int) -> tuple[int, int]:
    """How many registers from `field` on the instruction `text` reads and writes, given the chart's."""
    if printed and not read and not written:
        if CONTROL_FLOW.match(text):
            read = 2 if INDIRECT.match(text) and field.file in ("R", "UR") else 1
        elif field.file == "UR" and (TEXTURE.match(text) or SURFACE.match(text)):
            # The chart omits the handle. It may be a pair, of a texture and a sampler.
            read = 2
        else:
            raise RuntimeError(f"the chart does not show how {text} uses {field}")
    if text.startswith("LDGSTS"):
        # Its predicate only says whether to fill with zeros.
        written = 0
        if field.file == "UR" and re.search(r"UR\d+.*desc", text):
            # The descriptor follows the offset's register. The chart shows only its first half.
            read = 3
    if re.match(r"LDG?\b", text) and field in (Field("P", 64, inverted=True), WIDE_LOAD_CONDITION):
        # This predicate only says whether to load.
        written = 0
    if re.match(r"MOV \w+, [^,]+, ", text):
        # A third operand limits the move to some lanes of each quad.
        read = max(read, written)
    if re.match(r"(ULDC|LDCU).* \[", text):
        # This form has a predicate of its own, which may leave the destination as it was.
        read = max(read, written)
    if text.startswith("VIMNMX") and field == Field("P", 84, inverted=False):
        # The second predicate is not printed or charted where the first is PT.
        read = max(read, written)
    if NUMBER >= 100 and TEXTURE.match(text):
        # The chart leaves out the fourth channel, and half of some handles.
        has_four = not re.search(r"\.F16|, 0x[0-9a-e]$", text)
        written = 2 if field == Field("R", 64, inverted=False) and written and has_four else written
        read = 2 if field.file == "UR" and read else read
    if TEXTURE.match(text) and field == Field("R", 64, inverted=False):
        # The second destination is charted even where the first one holds all channels.
        read = max(read, written)
    return read, written


def with_conditional_write(
    family: str, fields: list[Field], field: Field, read: Lookup, written: Lookup
) -> Lookup:
    """`read`, or `written` wherever a predicate among the operands may keep the destination as it was."""
    is_wide = family == "LDG" and WIDE_LOAD_CONDITION in fields
    position = WIDE_LOAD_CONDITION.position if is_wide else CONDITIONS.get(family)
    if position is None or field.file != "R" or field.position not in ((16, 64) if is_wide else (16,)):
        return read
    condition = 0xF << position
    entries = {
        value | predicate: count if predicate else "0"
        for value, count in written.entries.items()
        for predicate in subsets(condition)
    }
    return Lookup(written.mask | condition, entries)


def with_forms_without_address(family: str, counts: Lookup) -> Lookup:
    """`CCTL.IVALL` and its like are valid only with `RZ`, and so cannot be measured. They use no register."""
    if family != "CCTL":
        return counts
    return Lookup(counts.mask, dict.fromkeys(subsets(counts.mask), "0") | dict(counts.entries))


def whole_file_operands(text: str) -> list[str]:
    """The table's entries for `PR` and `UPR`, all predicates under a mask, which the chart omits."""
    found = re.match(r"(U?)(P2U?R|R2U?P)\b.*, (\S+)$", text.replace("] [", "]["))
    if not found:
        return []
    file = f"{found[1]}P"
    reads = found[2].startswith("P")
    if re.match(r"-?0x", found[3]):
        return [f"{'r' if reads else 'w'}:{file}&32"]
    return [f"{'r' if reads else 'rw'}:{file}&"]
