//! Which halves of a register a source of 16-bit arithmetic takes.

use crate::Opcode;
use crate::code::arithmetic::Pick;
use crate::sm90::word::Word;

/// The pick of the source with this index, which is no immediate.
pub fn of(word: Word, opcode: Opcode, source: usize) -> Pick {
    let family = opcode.family().as_str();
    // As in `operands.rs`, bits 9-11 tell whether the second source or the third lies at bit 32.
    let is_swapped = matches!(family, "HFMA2" | "VHMNMX") && matches!(word.get(9, 3), 2 | 3 | 7);
    let field = match (family, source) {
        ("F2F" | "FRND" | "MUFU", _) => 3 * word.get(60, 1),
        _ if opcode.modifiers().any(|modifier| modifier == "MMA") => 0,
        ("HFMA2", 1) if word.get(86, 1) == 1 => return Pick::NegatedUpper,
        (_, 0) => word.get(74, 2),
        _ if (source == 1) == is_swapped => word.get(81, 2),
        _ => word.get(60, 2),
    };
    [Pick::Plain, Pick::Single, Pick::Lower, Pick::Upper][field as usize]
}
