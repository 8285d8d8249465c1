//! Where instructions keep their operands.

use super::{Generation, addresses, operands};
use crate::arch::abi::{BARRIERS, RZ};
use crate::arch::operands::OperandFields;
use crate::arch::table::Form;
use crate::arch::word::{Field, Word};
use crate::types::Family::{self, *};
use crate::types::{Bracket, Guard, HalfSelect, Opcode, Operand, Register};

impl OperandFields for Generation {
    fn list(&self, form: &Form, word: Word, offset: u32, memory: Vec<Operand>) -> Vec<Operand> {
        operands::list(*self, form, word, offset, memory).unwrap_or_else(|| vec![Operand::Other])
    }

    fn brackets(&self, word: Word, opcode: Opcode) -> Vec<Option<Bracket>> {
        addresses::brackets(*self, word, opcode)
    }

    fn load_predicate(&self, word: Word, opcode: Opcode) -> Option<Guard> {
        match Family::of(opcode) {
            LDG if word.form() == 0x97e => Word(word.0 ^ 7 << 87).condition(87, Register::Predicate),
            LD | LDG => Word(word.0 ^ 7 << 64).condition(64, Register::Predicate),
            LDGSTS => word.condition(87, Register::Predicate),
            _ => None,
        }
    }

    fn half_select(&self, word: Word, opcode: Opcode, source: usize) -> HalfSelect {
        let family = Family::of(opcode);
        // As in `operands.rs`, bits 9-11 tell whether the second source or the third lies at bit 32.
        let is_swapped = matches!(family, HFMA2 | VHMNMX) && matches!(word.get(9, 3), 2 | 3 | 7);
        let field = match (family, source) {
            (FADD2 | FFMA2 | FMUL2, _) => {
                let at = [81, if family == FADD2 { 84 } else { 87 }, 84][source.min(2)];
                return if word.get(at, 2) == 1 { HalfSelect::Swapped } else { HalfSelect::Plain };
            }
            (F2F | FRND | MUFU | UF2F | UFRND, _) => 3 * word.get(60, 1),
            _ if opcode.has_modifier("MMA") => 0,
            (HFMA2, 1) if word.get(86, 1) == 1 => return HalfSelect::NegatedUpper,
            (_, 0) => word.get(74, 2),
            _ if (source == 1) == is_swapped => word.get(81, 2),
            _ => word.get(60, 2),
        };
        [HalfSelect::Plain, HalfSelect::Single, HalfSelect::Lower, HalfSelect::Upper][field as usize]
    }

    fn constant_offset(&self, word: Word) -> Field {
        // `LDCU` has one more bit, for the sign.
        Field(if *self == Self::Blackwell && word.get(0, 9) == 0x1ac { 39 } else { 40 }, 14)
    }

    fn constant_bank(&self) -> Field {
        Field(54, 5)
    }

    fn register_count(&self) -> Field {
        Field(32, 10)
    }

    fn barrier(&self, word: Word) -> Option<Field> {
        match word.form() {
            // BSYNC, BREAK and BSSY.
            0x941 | 0x942 | 0x945 => Some(Field(16, 4)),
            // BMOV, whose higher numbers stand for other state.
            0x355 | 0x356 | 0x956 | 0xb56 | 0xd56 if word.get(24, 6) < BARRIERS.into() => Some(Field(24, 4)),
            _ => None,
        }
    }

    /// The address in units of 64 bytes, and above that in 13 bits the size in units of 16.
    fn bank_handle(&self, address: u64, bytes: u64) -> Option<u64> {
        let fits = address.is_multiple_of(64) && address < 1 << 57 && bytes <= 1 << 16;
        fits.then(|| (address / 64) | ((bytes.next_multiple_of(64) / 16) << 51))
    }

    fn bindless(&self, word: Word, pair: u8) -> Option<Word> {
        let (is_negative, bindless) = (word.get(53, 1) == 1, word.put(54, 5, 0).put(91, 1, 1));
        Some(match word.form() {
            _ if word.get(91, 1) == 1 => return None,
            // LDC's index may step from one bank into another, and a bindless offset has no sign.
            0xb82 if word.get(78, 2) != 0 || is_negative && word.get(24, 8) != RZ.into() => return None,
            0xb82 => bindless.put(0, 12, 0x582).put(64, 8, word.get(24, 8)).put(24, 8, pair.into()),
            // ULDC.
            0xab9 => bindless.put(24, 8, pair.into()),
            _ => bindless.put(32, 6, pair.into()),
        })
    }
}
