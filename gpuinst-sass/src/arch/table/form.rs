//! One row of the table, and how it is applied to a word.

use crate::types::{Guard, Opcode, Register, RegisterOperand, RegisterSet};

/// The meaning of one instruction word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decoded {
    /// The opcode with its modifiers.
    pub opcode: Opcode,
    /// Its guard, or `None` if it always takes effect.
    pub guard: Option<Guard>,
    /// Everything that it may read, its guard and every part of a wide operand included.
    pub reads: RegisterSet,
    /// Everything that it may write. What it writes only in part is in `reads` too.
    pub writes: RegisterSet,
    /// The constant bank that it names: 3 for `c[0x3][0x10]`.
    pub constant_bank: Option<u8>,
}

/// An opcode with one arrangement of operands.
pub(crate) struct Form {
    /// The first register of the guard's file: `P0` or `UP0`.
    pub(super) guard: Register,
    /// The parts of the name in order. An empty one adds nothing.
    pub(super) name: Vec<Lookup<&'static str>>,
    pub(super) operands: Vec<RegisterField>,
    /// Where the number of the constant bank lies.
    pub(super) bank: Option<u32>,
}

/// A value that some bits of the word choose.
pub(super) struct Lookup<T> {
    /// The position and length of each run of bits. The first run is the lowest part of the index.
    pub runs: Vec<(u32, u32)>,
    /// `None` where the encoding is not valid.
    pub entries: Vec<Option<T>>,
}

pub(super) struct RegisterField {
    pub read: bool,
    pub written: bool,
    pub file: File,
    pub members: Members,
}

#[derive(Clone, Copy)]
pub(super) struct File {
    pub first: Register,
    /// The mask of a field that names a register in it. With all those bits set it names the constant one.
    pub mask: u8,
}

/// Which registers of its file an operand stands for.
pub(super) enum Members {
    /// `count` in a row, from the one whose number, or its complement, lies at `position`.
    Run { position: u32, inverted: bool, count: Lookup<u8> },
    /// The predicates whose bits are set in the mask at this position.
    Masked(u32),
    /// Every predicate.
    All,
}

impl Form {
    pub fn decode(&self, word: u128) -> Option<Decoded> {
        let (mut reads, mut writes) = (RegisterSet::EMPTY, RegisterSet::EMPTY);
        for operand in &self.operands {
            operand.for_each(word, |register| {
                if operand.read {
                    reads.insert(register);
                }
                if operand.written {
                    writes.insert(register);
                }
            })?;
        }
        let predicate = self.guard.with_number(bits(word, 12, 3) as u8);
        reads.insert(predicate);
        Some(Decoded {
            opcode: self.opcode(word)?,
            guard: (bits(word, 12, 4) != 7).then_some(Guard { predicate, negated: bits(word, 15, 1) == 1 }),
            reads,
            writes,
            constant_bank: self.bank.map(|position| bits(word, position, 5) as u8),
        })
    }

    /// `word` with `rename` applied to each field that names registers, and to its guard. `rename`
    /// gets the first register of a run and their count, and gives the new number of the first.
    /// Predicates that are named by a mask, as in `P2R`, keep their numbers. `None` if the word is not valid.
    pub fn rename(&self, word: u128, mut rename: impl FnMut(Register, u8) -> u8) -> Option<u128> {
        let mut fields = vec![(File { first: self.guard, mask: 7 }, 12, false, 1)];
        for operand in &self.operands {
            if let Members::Run { position, inverted, count } = &operand.members {
                fields.push((operand.file, *position, *inverted, count.get(word)?));
            }
        }
        let mut renamed = word;
        for (file, position, inverted, count) in fields {
            let (mask, first) = (file.mask, named_register(word, file, position, inverted));
            if count > 0 && !first.is_constant() {
                let new = rename(first, count) ^ if inverted { mask } else { 0 };
                renamed = renamed & !(u128::from(mask) << position) | u128::from(new) << position;
            }
        }
        Some(renamed)
    }

    /// The registers that the field at `position` names, if `word` uses that field.
    pub fn register_at(&self, word: u128, position: u32) -> Option<RegisterOperand> {
        let uses = self.operands.iter().filter_map(|operand| match &operand.members {
            Members::Run { position: at, inverted, count } if *at == position => {
                let first = named_register(word, operand.file, position, *inverted);
                let count = count.get(word).filter(|&count| count > 0)?;
                let count = count.min(operand.file.mask.saturating_sub(first.number()));
                let registers = RegisterOperand::new(first, count);
                Some(RegisterOperand { is_read: operand.read, is_written: operand.written, ..registers })
            }
            _ => None,
        });
        uses.reduce(|a, b| RegisterOperand {
            is_read: a.is_read || b.is_read,
            is_written: a.is_written || b.is_written,
            ..a
        })
    }

    fn opcode(&self, word: u128) -> Option<Opcode> {
        let (family, modifiers) = self.name.split_first()?;
        let mut name = String::with_capacity(64);
        name.push_str(family.get(word)?);
        let alias = imad_alias(word).filter(|_| name.starts_with("IMAD"));
        for modifier in alias.map(Some).into_iter().chain(modifiers.iter().map(|m| m.get(word))) {
            let modifier = modifier?;
            if !modifier.is_empty() {
                name.push('.');
                name.push_str(modifier);
            }
        }
        Some(Opcode::new(&name))
    }
}

impl<T: Copy> Lookup<T> {
    fn get(&self, word: u128) -> Option<T> {
        let runs = self.runs.iter().rev();
        let index = runs.fold(0, |index, &(position, count)| index << count | bits(word, position, count));
        *self.entries.get(index as usize)?
    }
}

impl RegisterField {
    /// Visits its registers, or gives `None` if the encoding is not valid.
    fn for_each(&self, word: u128, visit: impl FnMut(Register)) -> Option<()> {
        let size = self.file.mask;
        let (numbers, mask) = match &self.members {
            Members::Run { position, inverted, count } => {
                let first = named_register(word, self.file, *position, *inverted).number();
                (first..size.min(first.saturating_add(count.get(word)?)), None)
            }
            Members::Masked(position) => (0..size, Some(bits(word, *position, 8))),
            Members::All => (0..size, None),
        };
        numbers
            .filter(|number| mask.is_none_or(|mask| mask >> number & 1 == 1))
            .map(|number| self.file.first.with_number(number))
            .for_each(visit);
        Some(())
    }
}

/// The register of `file` whose number, or its complement, lies at `position`.
fn named_register(word: u128, file: File, position: u32, inverted: bool) -> Register {
    let number = bits(if inverted { !word } else { word }, position, 8) as u8 & file.mask;
    if number == file.mask { file.first.constant() } else { file.first.with_number(number) }
}

/// The modifier that nvdisasm puts after an `IMAD` whose operands make it something simpler.
fn imad_alias(word: u128) -> Option<&'static str> {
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

/// The `count` bits of `word` from `position` up. `count` is at most 32.
fn bits(word: u128, position: u32, count: u32) -> u32 {
    (word >> position & ((1 << count) - 1)) as u32
}

/// The opcode field with bit 91 above it. Together they choose the form.
pub(super) fn form_number(word: u128) -> usize {
    (bits(word, 0, 12) | bits(word, 91, 1) << 12) as usize
}
