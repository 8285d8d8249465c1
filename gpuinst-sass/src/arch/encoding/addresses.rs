//! The fields of the memory operands in a word.

use super::Generation;
use crate::arch::word::Word;
use crate::types::Family::{self, *};
use crate::types::{Bracket, Opcode};

/// What is in the brackets of each memory operand, or `None` where that is not a plain sum.
pub fn brackets(generation: Generation, word: Word, opcode: Opcode) -> Vec<Option<Bracket>> {
    let bit = |position| word.get(position, 1) == 1;
    let general = |position| Some(word.get(position, 8) as u8).filter(|&number| number != 255);
    let uniform = |position| {
        Some(word.get(position, generation.uniform_bits()) as u8).filter(|&number| number != generation.urz())
    };
    let (has_uniform, is_blackwell) = (bit(91), generation == Generation::Blackwell);
    // In most forms, an offset that stands alone has no sign.
    let offset = |position, width, is_alone: bool| match is_alone {
        true => word.get(position, width) as i32,
        false => word.get_signed(position, width) as i32,
    };
    let sum = |uniform_at| Bracket {
        base: general(24),
        uniform: uniform(uniform_at).filter(|_| has_uniform),
        offset: offset(40, 24, !has_uniform && general(24).is_none()),
        ..Bracket::ZERO
    };
    let scaled = |uniform_at| Bracket { scale: [1, 4, 8, 16][word.get(78, 2) as usize], ..sum(uniform_at) };
    // One bit turns the uniform part into a descriptor, and another makes the base a pair.
    let global = |uniform_at, descriptor_at, pair_at| Bracket {
        uniform: sum(uniform_at).uniform.filter(|_| generation == Generation::Turing || !bit(descriptor_at)),
        is_narrow: has_uniform && !bit(pair_at),
        ..sum(uniform_at)
    };
    let of_32_bytes =
        |uniform_at, width| Bracket { offset: 32 * offset(40, width, false), ..global(uniform_at, 76, 75) };
    let only = |position| Bracket { uniform: uniform(position), ..Bracket::ZERO };
    let constant = Bracket { offset: offset(38, 16, false), ..Bracket::ZERO };
    let one = match (Family::of(opcode), word.form()) {
        (CCTL | CCTLL | SYNCS | UTMACCTL, _) if opcode.as_str().contains("ALL") => return Vec::new(),
        (SYNCS, _) if opcode.has_modifier("FLUSH") => return Vec::new(),
        // Blackwell's wider fields for uniform registers have displaced some bits.
        (ATOM, 0xf8a) if is_blackwell => {
            Bracket { is_narrow: !bit(63), offset: offset(40, 23, false), ..sum(64) }
        }
        (ATOM | ATOMG, form) if is_blackwell && has_uniform => {
            let descriptor_at = if matches!(form, 0x9a2 | 0x9a3) { 90 } else { 76 };
            Bracket { offset: offset(40, 23, false), ..global(64, descriptor_at, 63) }
        }
        (LDGMC, _) if is_blackwell => global(64, 82, 81),
        (REDG, _) if is_blackwell => global(64, 81, 90),
        (LDG | STG, 0x97e | 0x97f) if !is_blackwell => return vec![None],
        (LDG, 0x97e) => of_32_bytes(32, 17),
        (STG, 0x97f) => of_32_bytes(64, 19),
        (CCTL, 0x53f | 0x540) => Bracket { offset: offset(32, 32, false), ..only(24) },
        (CCTL, 0x73f | 0x740 | 0xb3f | 0xb40) => return Vec::new(),
        (LD | ST | CCTL, _) if !has_uniform => Bracket { offset: offset(32, 32, false), ..sum(32) },
        (CCTL | CCTLL, _) if has_uniform => Bracket { offset: 0, ..sum(32) },
        (LD | LDG, _) => global(32, 76, 90),
        (ST | STG, _) => global(64, 76, 90),
        (ATOM, 0xf8a) => Bracket { is_narrow: !bit(70), ..sum(64) },
        (ATOM | ATOMG | LDGMC, _) => global(64, 71, 70),
        (RED | REDG, _) => global(64, 71, 90),
        (LDL, _) => global(32, 76, 91),
        (STL, _) => global(64, 76, 91),
        (LDS, _) => scaled(32),
        (STS | ATOMS, _) => scaled(64),
        (CCTLL, _) => sum(32),
        (LDSM, _) if generation == Generation::Turing => {
            Bracket { offset: offset(40, 24, general(24).is_none()), ..sum(32) }
        }
        (LDSM, _) => Bracket { offset: offset(40, 24, false), ..sum(32) },
        (STSM, _) => Bracket { offset: offset(40, 24, false), ..sum(64) },
        (SYNCS, 0x3b2 | 0x5b2 | 0x9b2) => Bracket { offset: offset(40, 24, false), ..only(24) },
        (STAS | REDAS | ARRIVES | SYNCS, _) => sum(64),
        (LDC, 0xb82) => Bracket { base: general(24), ..constant },
        (ULDC, 0xabb) => Bracket { uniform: uniform(24), ..constant },
        (ULDC, 0xab9) if !has_uniform => constant,
        (LDCU, 0x7ac | 0xdac) => Bracket { uniform: uniform(24), offset: offset(37, 17, false), ..constant },
        (LDC | LDCU | ULDC, _) => return vec![None],
        (UBLKPF | UTMACCTL, _) => only(24),
        (UBLKCP | UBLKRED | UTMALDG | UTMASTG | UTMAREDG | UTMAPF, _) => {
            return vec![Some(only(32)), Some(only(24))];
        }
        (LDGSTS, form) => {
            // The form says which of the two addresses gets the uniform part.
            let (to, from) = (
                Bracket { base: general(16), ..sum(64) },
                global(64, 76, if is_blackwell { 83 } else { 70 }),
            );
            let (to, from) = match form {
                0xdae => (to, Bracket { uniform: None, ..from }),
                _ => (Bracket { uniform: None, ..to }, from),
            };
            let to = Bracket { offset: offset(44, 20, false), ..to };
            return vec![Some(to), Some(Bracket { offset: offset(32, 12, false), ..from })];
        }
        _ => return Vec::new(),
    };
    vec![Some(one)]
}
