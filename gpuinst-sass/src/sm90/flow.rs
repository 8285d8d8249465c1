//! Where an instruction sends its threads, and the fields that name places in the code.

use super::word::Word;
use crate::{Guard, Instruction, Opcode, Refusal, Register};

const BRA: [u16; 2] = [0x947, 0x547];
const BRX: [u16; 2] = [0x949, 0x958];
const BSSY: u16 = 0x945;
const CALL_RELATIVE: u16 = 0x944;
const CALL_RELATIVE_REGISTER: u16 = 0x344;
const CALL_ABSOLUTE: [u16; 3] = [0x943, 0x343, 0xb43];
const LEPC: u16 = 0x94e;
const RET: u16 = 0x950;
const WARPSYNC: [u16; 2] = [0x948, 0x348];

/// What an instruction does to the threads that execute it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// They go on together.
    Next,
    /// They go on, but others may join them or some may be held back.
    Regroup,
    /// They go to the target.
    Jump,
    /// They go to one of the targets that the function's attributes list.
    JumpIndirect,
    /// They go to the target, and may come back to the next instruction.
    Call,
    /// They call one of the functions in this section.
    CallIndirect,
    /// They call an address: a function that a relocation names, or code outside the module.
    CallAbsolute,
    /// They go to the instruction after a call.
    Return,
    /// They end.
    Exit,
}

/// The flow of an instruction, or what keeps us from following it.
pub fn classify(word: Word, opcode: Opcode) -> Result<Flow, &'static str> {
    Ok(match (opcode.family().as_str(), word.form()) {
        ("BRA", form) if BRA.contains(&form) => Flow::Jump,
        ("BRX" | "BRXU", form) if BRX.contains(&form) => Flow::JumpIndirect,
        ("CALL", CALL_RELATIVE) if word.get(91, 1) == 0 => Flow::Call,
        ("CALL", CALL_RELATIVE_REGISTER) => Flow::CallIndirect,
        ("CALL", form) if CALL_ABSOLUTE.contains(&form) => Flow::CallAbsolute,
        ("RET", RET) => Flow::Return,
        ("EXIT", _) => Flow::Exit,
        ("WARPSYNC", _) if target(word, 0).is_some() => Flow::Jump,
        ("WARPSYNC", form) if WARPSYNC.contains(&form) => Flow::Regroup,
        ("BSYNC" | "ENDCOLLECTIVE" | "BAR" | "YIELD" | "NANOSLEEP" | "BPT", _) => Flow::Regroup,
        ("BSSY", BSSY) | ("LEPC", LEPC) => Flow::Next,
        ("BRA" | "BRX" | "BRXU" | "CALL" | "RET" | "WARPSYNC" | "BSSY", _)
        | ("JMP" | "JMX" | "JMXU" | "KILL" | "RTT", _) => return Err("is a jump that cannot be followed"),
        ("LEPC" | "ULEPC" | "RPCMOV", _) => return Err("depends on its own address"),
        _ => Flow::Next,
    })
}

/// Whether some threads may go on to the next instruction in spite of its flow.
pub fn is_conditional(word: Word) -> bool {
    let always = word.get(12, 4) == 7 && word.get(87, 4) == 7;
    let branches_by_warp =
        word.form() == BRA[1] || [BRA[0], BRX[1]].contains(&word.form()) && word.get(32, 2) != 0;
    !always || branches_by_warp || WARPSYNC.contains(&word.form())
}

/// The predicates among the operands of a branch, call, return or exit, less those that always hold.
pub fn predicates(word: Word) -> Vec<Guard> {
    let uniform = condition(word, 24, Register::UniformPredicate).filter(|_| word.form() == BRA[1]);
    condition(word, 87, Register::Predicate).into_iter().chain(uniform).collect()
}

/// The predicate at `position` with the negation above it, unless it always holds.
pub fn condition(word: Word, position: u32, file: fn(u8) -> Register) -> Option<Guard> {
    let field = word.get(position, 4) as u8;
    (field != 7).then_some(Guard { predicate: file(field & 7), negated: field > 7 })
}

/// Whether an absolute call takes its address from a register or a constant.
pub fn calls_a_pointer(word: Word) -> bool {
    word.form() != CALL_ABSOLUTE[0] || word.get(91, 1) == 1
}

/// The first of the two general registers that hold the whole address, if a call has that form.
pub fn called_pair(word: Word) -> Option<u8> {
    let is_plain = word.form() == CALL_ABSOLUTE[1] && word.get(91, 1) == 0 && split_distance(word) == 0;
    is_plain.then(|| word.get(24, 8) as u8).filter(|&first| first < 254)
}

/// That call with a fixed address, which a relocation is to give.
pub fn direct(word: Word) -> Word {
    word.put(0, 12, CALL_ABSOLUTE[0].into()).put(24, 8, 0)
}

/// The relative form, still to be aimed, of a return or of a call to a fixed address.
pub fn relative(word: Word) -> Option<Word> {
    match word.form() {
        RET => Some(word.put(85, 1, 0)),
        form => (form == CALL_ABSOLUTE[0]).then(|| word.put(0, 12, CALL_RELATIVE.into())),
    }
}

/// How a word holds a distance from the instruction after it.
enum Field {
    /// In units of 4 bytes: the low 8 bits at 16, the rest at 34.
    Split,
    /// In units of 4 bytes, at 34.
    Barrier,
    /// In bytes, at 24.
    Bytes,
}

fn field(word: Word) -> Option<Field> {
    match word.form() {
        BSSY => Some(Field::Barrier),
        LEPC => Some(Field::Bytes),
        CALL_RELATIVE | CALL_RELATIVE_REGISTER => Some(Field::Split),
        RET => (word.get(85, 1) == 0).then_some(Field::Split),
        form if WARPSYNC.contains(&form) => (word.get(86, 1) == 1).then_some(Field::Split),
        form => (BRA.contains(&form) || BRX.contains(&form)).then_some(Field::Split),
    }
}

pub fn jumps_indirectly(word: Word) -> bool {
    BRX.contains(&word.form())
}

/// Whether the word's target is only a base, to which a register is added.
pub fn adds_register(word: Word) -> bool {
    matches!(word.form(), RET | CALL_RELATIVE_REGISTER) || jumps_indirectly(word)
}

/// The bytes that a [`Field::Split`] holds.
pub fn split_distance(word: Word) -> i64 {
    (word.get_signed(34, 48) << 8 | word.get(16, 8) as i64) * 4
}

/// The offset that the word at `offset` names.
pub fn target(word: Word, offset: u32) -> Option<i64> {
    let distance = match field(word)? {
        Field::Split => split_distance(word),
        Field::Barrier => word.get_signed(34, 30) * 4,
        Field::Bytes => word.get_signed(24, 58),
    };
    Some(i64::from(offset) + Instruction::SIZE as i64 + distance)
}

/// The word, changed so that it names `target` when it stands at `offset`.
pub fn aim(word: Word, offset: usize, target: i64) -> Result<Word, Refusal> {
    const NAME: &str = "a branch distance";
    let distance = target - (offset + Instruction::SIZE) as i64;
    match field(word) {
        Some(Field::Split) => {
            word.put(16, 8, (distance >> 2) as u64).put_signed(34, 48, distance >> 10, NAME)
        }
        Some(Field::Barrier) => word.put_signed(34, 30, distance >> 2, NAME),
        Some(Field::Bytes) => word.put_signed(24, 58, distance, NAME),
        None => Ok(word),
    }
}

/// The word, changed so that it names the place beyond the `words` that follow it.
pub fn aim_over(word: Word, words: usize) -> Result<Word, Refusal> {
    aim(word, 0, ((words + 1) * Instruction::SIZE) as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_distance_that_does_not_fit_is_refused() {
        let bssy = Word::new(BSSY.into(), 0);
        let farthest = (1 << 31) - 16;
        assert_eq!(target(aim(bssy, 0, farthest + 16).unwrap(), 0), Some(farthest + 16));
        assert!(matches!(aim(bssy, 0, farthest + 32), Err(Refusal::Overflow { .. })));
    }
}
