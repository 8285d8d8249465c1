//! The names that nvdisasm gives to an `IMAD` whose operands make it something simpler.

use super::{bits, form_number};

/// The modifier that follows `IMAD` in the name of `word`, if any.
pub(super) fn imad_alias(word: u128) -> Option<&'static str> {
    let is_rz = |position| bits(word, position, 8) == 255;
    let moves = |second_factor_is_zero| (is_rz(24) || second_factor_is_zero).then_some("MOV");
    let takes_carry = bits(word, 74, 1) == 1;
    match form_number(word) {
        _ if takes_carry => None,
        // The second factor is a register or a constant.
        0x224 => moves(is_rz(32)),
        0x424 | 0x624 => moves(is_rz(64)),
        0xa24 => moves(false),
        // It is an immediate.
        0x824 => match (bits(word, 32, 32), is_rz(64)) {
            (factor, _) if factor == 0 || is_rz(24) => Some("MOV"),
            (1, true) => Some("MOV"),
            (1, false) => Some("IADD"),
            (0x1_0000 | 0x8000_0000, _) => None,
            (factor, true) if factor.is_power_of_two() => Some("SHL"),
            _ => None,
        },
        _ => None,
    }
}
