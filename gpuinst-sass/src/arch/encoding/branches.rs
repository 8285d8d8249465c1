//! The encodings of branches, calls and returns.

use super::Generation;
use crate::arch::branches::{BranchFields, Flow};
use crate::arch::word::Word;
use crate::types::{Family, Guard, Refusal, Register};

const BRA: [u16; 2] = [0x947, 0x547];
const BRX: [u16; 2] = [0x949, 0x958];
const BSSY: u16 = 0x945;
const CALL_RELATIVE: u16 = 0x944;
const CALL_RELATIVE_REGISTER: u16 = 0x344;
const CALL_ABSOLUTE: [u16; 3] = [0x943, 0x343, 0xb43];
const LEPC: u16 = 0x94e;
const LEPC_HERE: u16 = 0x34e;
const RET: u16 = 0x950;
const WARPSYNC: [u16; 4] = [0x948, 0x348, 0xb48, 0xd48];
/// From and to a general register.
const RPCMOV_REGISTER: [u16; 2] = [0x352, 0x353];
const DISTANCE: &str = "a branch distance";

impl BranchFields for Generation {
    fn flow(&self, word: Word, family: Family) -> Result<Flow, &'static str> {
        use Family as F;
        Ok(match (family, word.form()) {
            (F::BRA, form) if BRA.contains(&form) => Flow::Jump,
            (F::BRX | F::BRXU, form) if BRX.contains(&form) => Flow::JumpIndirect,
            (F::CALL, CALL_RELATIVE) if word.get(91, 1) == 0 => Flow::Call,
            (F::CALL, CALL_RELATIVE_REGISTER) => Flow::CallIndirect,
            (F::CALL, form) if CALL_ABSOLUTE.contains(&form) => Flow::CallAbsolute,
            (F::RET, RET) => Flow::Return,
            (F::EXIT, _) => Flow::Exit,
            (F::WARPSYNC, _) if self.distance_field(word).is_some() => Flow::Jump,
            (F::WARPSYNC, form) if WARPSYNC.contains(&form) => Flow::Sync,
            (F::BSYNC | F::ENDCOLLECTIVE | F::BAR | F::YIELD | F::NANOSLEEP | F::BPT, _) => Flow::Sync,
            (F::BSSY, BSSY) | (F::LEPC, LEPC | LEPC_HERE) => Flow::Next,
            (F::BRA | F::BRX | F::BRXU | F::CALL | F::RET | F::WARPSYNC | F::BSSY, _)
            | (F::JMP | F::JMX | F::JMXU | F::KILL | F::RTT, _) => {
                return Err("is a jump that cannot be followed");
            }
            (F::RPCMOV, form) if RPCMOV_REGISTER.contains(&form) => Flow::Next,
            (F::LEPC | F::ULEPC | F::RPCMOV, _) => return Err("depends on its own address"),
            _ => Flow::Next,
        })
    }

    fn is_conditional(&self, word: Word) -> bool {
        let form = word.form();
        // `DIV` or `CONV`. With `U`, threads that all want to go do.
        let asks_warp = [BRA[0], BRX[1]].contains(&form) && word.get(32, 2) > 1;
        word.guard().is_some() || !self.predicates(word).is_empty() || asks_warp || WARPSYNC.contains(&form)
    }

    fn predicates(&self, word: Word) -> Vec<Guard> {
        let uniform = word.condition(24, Register::UniformPredicate).filter(|_| word.form() == BRA[1]);
        word.condition(87, Register::Predicate).into_iter().chain(uniform).collect()
    }

    fn with_conditions_of(&self, word: Word, other: Word) -> Word {
        word.put(12, 4, other.get(12, 4)).put(87, 4, other.get(87, 4))
    }

    fn calls_a_pointer(&self, word: Word) -> bool {
        word.form() != CALL_ABSOLUTE[0] || word.get(91, 1) == 1
    }

    fn called_pair(&self, word: Word) -> Option<u8> {
        let is_plain = word.form() == CALL_ABSOLUTE[1] && word.get(91, 1) == 0 && self.distance(word) == 0;
        is_plain.then(|| word.get(24, 8) as u8).filter(|&first| first < 254)
    }

    fn direct(&self, word: Word) -> Word {
        word.put(0, 12, CALL_ABSOLUTE[0].into()).put(24, 8, 0)
    }

    fn relative(&self, word: Word) -> Option<Word> {
        match word.form() {
            RET => Some(word.put(85, 1, 0)),
            form => (form == CALL_ABSOLUTE[0]).then(|| word.put(0, 12, CALL_RELATIVE.into())),
        }
    }

    fn takes_own_address(&self, word: Word) -> bool {
        word.form() == LEPC_HERE
    }

    fn added_by_return(&self, word: Word) -> i64 {
        if word.form() == RET && self.distance_field(word).is_none() { self.distance(word) } else { 0 }
    }

    fn jumps_indirectly(&self, word: Word) -> bool {
        BRX.contains(&word.form())
    }

    fn adds_register(&self, word: Word) -> bool {
        matches!(word.form(), RET | CALL_RELATIVE_REGISTER) || self.jumps_indirectly(word)
    }

    fn target(&self, word: Word, offset: u32) -> Option<i64> {
        let distance = match self.distance_field(word)? {
            Distance::Branch => self.distance(word),
            Distance::Barrier => word.get_signed(34, 30) * 4,
            Distance::Bytes => word.get_signed(24, 58),
        };
        Some(i64::from(offset) + Word::SIZE as i64 + distance)
    }

    fn retarget(&self, word: Word, offset: usize, target: i64) -> Result<Word, Refusal> {
        let bytes = target - (offset + Word::SIZE) as i64;
        match self.distance_field(word) {
            Some(Distance::Branch) => self.with_distance(word, bytes),
            Some(Distance::Barrier) => word.put_signed(34, 30, bytes >> 2, DISTANCE),
            Some(Distance::Bytes) => word.put_signed(24, 58, bytes, DISTANCE),
            None => Ok(word),
        }
    }
}

/// How a word holds a distance from the instruction after it.
enum Distance {
    /// In units of 4 bytes, at 34. From sm_90 on, the low 8 bits are at 16.
    Branch,
    /// In units of 4 bytes, at 34.
    Barrier,
    /// In bytes, at 24.
    Bytes,
}

impl Generation {
    fn distance_field(self, word: Word) -> Option<Distance> {
        match word.form() {
            BSSY => Some(Distance::Barrier),
            LEPC => Some(Distance::Bytes),
            CALL_RELATIVE | CALL_RELATIVE_REGISTER => Some(Distance::Branch),
            RET => (word.get(85, 1) == 0).then_some(Distance::Branch),
            form if WARPSYNC.contains(&form) => {
                (self >= Self::Hopper && word.get(86, 1) == 1).then_some(Distance::Branch)
            }
            form => (BRA.contains(&form) || BRX.contains(&form)).then_some(Distance::Branch),
        }
    }

    /// The bytes that a [`Distance::Branch`] holds.
    pub(super) fn distance(self, word: Word) -> i64 {
        let upper = word.get_signed(34, 48);
        4 * if self < Self::Hopper { upper } else { upper << 8 | word.get(16, 8) as i64 }
    }

    pub(super) fn with_distance(self, word: Word, bytes: i64) -> Result<Word, Refusal> {
        match self < Self::Hopper {
            true => word.put_signed(34, 48, bytes >> 2, DISTANCE),
            false => word.put(16, 8, (bytes >> 2) as u64).put_signed(34, 48, bytes >> 10, DISTANCE),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_distance_that_does_not_fit_is_refused() {
        let retarget = |target| Generation::Hopper.retarget(Word::new(BSSY.into(), 0), 0, target);
        let farthest = (1 << 31) - 16;
        assert_eq!(Generation::Hopper.target(retarget(farthest + 16).unwrap(), 0), Some(farthest + 16));
        assert!(matches!(retarget(farthest + 32), Err(Refusal::Overflow { .. })));
    }
}
