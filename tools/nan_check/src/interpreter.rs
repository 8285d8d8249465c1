//! Runs a stretch of a kernel for one thread on the host, to see what its integer code makes of one number.
//!
//! Only that number and the constants are known. All else is taken to be 0, and so is the result of an instruction
//! that conversions do not use. A branch that depends on such values alone is not taken.

use std::cmp::Ordering;

use gpuinst_core::Family::*;
use gpuinst_core::{
    AccessKind, Arithmetic, Control, Format, Guard, Instruction, Operand, Operation, Part, Real, Register,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::answers::integers;
use crate::code::Code;
use crate::flow::stored_registers;
use crate::ranges::sign_of;
use crate::values::{Value, Values, registers_of};

/// A run ends after so many instructions, or once the number has played no part in so many.
const MOST_STEPS: usize = 4000;
const MOST_IDLE_STEPS: usize = 400;
/// Far from the addresses that unknown pointers give.
const STACK: u32 = 1 << 31;

/// Where a function gets its first number, or the two words of that.
pub const ARGUMENTS: [Register; 2] = [Register::General(4), Register::General(5)];

/// What some bits depend on. A result has the greatest of its sources'.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dependence {
    Constants,
    #[default]
    Unknown,
    Number,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Word {
    pub bits: u32,
    pub dependence: Dependence,
}

/// The id of an instruction, and a register that it reads.
pub type Read = (usize, Register);

/// The bits of a positive, normal `number` that `format` holds exactly. Of a double, its upper word.
pub fn encode(number: f64, format: Format) -> u32 {
    let single = (number as f32).to_bits();
    match format {
        Format::F64 => (number.to_bits() >> 32) as u32,
        Format::F16 => single.saturating_sub(112 << 23) >> 13,
        Format::Bf16 => single >> 16,
        _ => single,
    }
}

/// The reverse. Subnormal halves count as 0.
fn decode(bits: u32, format: Format) -> f64 {
    f32::from_bits(match format {
        Format::F64 => return f64::from_bits(u64::from(bits) << 32),
        Format::F16 if bits & 0x7c00 == 0 => 0,
        Format::F16 => ((bits & 0x7fff) << 13) + (112 << 23),
        Format::Bf16 => bits << 16,
        _ => bits,
    })
    .into()
}

/// The reads of general registers in their order, when the register of `input` holds `bits` at its instruction.
/// The run ends after the instruction `last`, or where it would repeat one.
pub fn run(code: &Code, values: &Values, input: Read, bits: u32, last: Option<usize>) -> Vec<(Read, Word)> {
    let Some(number) = values.read(input.0, input.1) else { return Vec::new() };
    let word = Word { bits, dependence: Dependence::Number };
    let stack = (Register::General(1), Word { bits: STACK, dependence: Dependence::Constants });
    let (registers, memory, returns, reads) =
        ([stack].into_iter().collect(), FxHashMap::default(), vec![], vec![]);
    let mut thread = Thread {
        code,
        values,
        number: (number, word),
        registers,
        memory,
        returns,
        reads,
        id: 0,
        dependence: Dependence::Constants,
    };
    // The instructions before a call set its other arguments, and any before `input` may use the number too.
    let is_call = code.instructions[input.0].control() == Control::Call;
    let is_needed = |&id: &usize| is_call || values.operands(code.instructions[id]).contains(&number);
    let mut next = code.blocks[code.block_of(input.0)].ids.clone().find(is_needed);
    let (mut idle, mut seen) = (0, FxHashSet::default());
    while let Some(&at) = next.and_then(|id| code.instructions.get(id)) {
        if idle > MOST_IDLE_STEPS
            || seen.len() > MOST_STEPS
            || !seen.insert((at.id(), thread.returns.last().copied()))
        {
            break;
        }
        if at.id() == input.0 {
            thread.registers.insert(input.1, word);
        }
        next = thread.step(at).filter(|_| last != Some(at.id()));
        // What has left the thread is finished. Other numbers are 0, and so is the lower byte of this one.
        let is_result = |(read, word): &(Read, Word)| {
            read.0 == at.id() && word.dependence == Dependence::Number && word.bits as u8 != 0
        };
        if matches!(at.family(), STG | STS) && thread.reads.last().is_some_and(is_result) {
            break;
        }
        idle = if thread.dependence == Dependence::Number { 0 } else { idle + 1 };
    }
    thread.reads
}

struct Thread<'a> {
    code: &'a Code<'a>,
    values: &'a Values,
    number: (Value, Word),
    registers: FxHashMap<Register, Word>,
    /// Its bytes, by the lower word of their address.
    memory: FxHashMap<u32, Word>,
    /// The ids to which the calls under way return.
    returns: Vec<usize>,
    reads: Vec<(Read, Word)>,
    /// The current instruction, and what its sources so far depend on.
    id: usize,
    dependence: Dependence,
}

/// The constant that `value` holds unless the run replaces it, as the result for an overflow often is.
fn preset(code: &Code, values: &Values, value: Value) -> Option<u32> {
    let narrowed = |value| {
        let at = code.instructions[values.writer(value)?];
        let is_lower_half = at.family() == PRMT && integers(at).eq([0x7610]);
        values.bits(*values.operands(at).first().filter(|_| is_lower_half)?)
    };
    values.origins(value).into_iter().filter_map(|it| values.bits(it).or_else(|| narrowed(it))).max()
}

/// What `LOP3` and `PLOP3` give for this truth table.
fn logic(table: u32, [a, b, c]: [u32; 3]) -> u32 {
    let term = |row: u32| {
        let side = |word: u32, bit: u32| if row & bit != 0 { word } else { !word };
        side(a, 4) & side(b, 2) & side(c, 1)
    };
    (0..8).filter(|row| table >> row & 1 != 0).fold(0, |all, row| all | term(row))
}

/// Whether the comparison that `at` names holds for two numbers in this order.
fn holds(at: &Instruction, order: Ordering) -> bool {
    at.opcode().modifiers().any(|name| match name.trim_end_matches('U') {
        "LT" => order.is_lt(),
        "LE" => order.is_le(),
        "GT" => order.is_gt(),
        "GE" => order.is_ge(),
        "EQ" => order.is_eq(),
        "NE" => order.is_ne(),
        name => name == "NUM",
    })
}

impl Thread<'_> {
    fn read(&mut self, register: Register) -> u32 {
        let (values, value) = (self.values, self.values.read(self.id, register));
        let word = match value.and_then(|it| values.bits(it)) {
            _ if value == Some(self.number.0) => self.number.1,
            Some(bits) => Word { bits, dependence: Dependence::Constants },
            None => *self.registers.entry(register).or_insert_with(|| Word {
                bits: value.and_then(|it| preset(self.code, values, it)).unwrap_or(0),
                ..Word::default()
            }),
        };
        self.dependence = self.dependence.max(word.dependence);
        self.reads.extend(matches!(register, Register::General(_)).then_some(((self.id, register), word)));
        word.bits
    }

    fn write(&mut self, register: Register, bits: u32) {
        self.registers.insert(register, Word { bits, dependence: self.dependence });
    }

    fn is_true(&mut self, Guard { predicate, negated }: Guard) -> bool {
        (predicate.number() == 7 || self.read(predicate) != 0) != negated
    }

    /// A negated register has the 33rd bit that its carry needs.
    fn integer(&mut self, operand: &Operand) -> u64 {
        match operand {
            Operand::Register(it) => {
                let bits = it.registers().last().map_or(0, |register| self.read(register));
                let is_flipped = it.sign.inverted || it.sign.negated;
                u64::from(if is_flipped { !bits } else { bits }) + u64::from(it.sign.negated)
            }
            Operand::Integer(bits) => (*bits as u32).into(),
            _ => {
                self.dependence = self.dependence.max(Dependence::Unknown);
                0
            }
        }
    }

    fn real(&mut self, real: &Real) -> f64 {
        if let Operand::Float(number) = real.operand {
            return number.value();
        }
        let bits = registers_of(real).first().map_or(0, |&register| self.read(register));
        let is_upper = real.format.is_half() && real.part == Part::Upper;
        let (number, sign) = (decode(if is_upper { bits >> 16 } else { bits }, real.format), sign_of(real));
        (if sign.absolute { number.abs() } else { number }) * if sign.negated { -1.0 } else { 1.0 }
    }

    /// Executes `at`, and gives the id of the next instruction.
    fn step(&mut self, at: &Instruction) -> Option<usize> {
        let (id, code) = (at.id(), self.code);
        (self.id, self.dependence) = (id, Dependence::Constants);
        let takes_effect = at.conditions().into_iter().filter(|&it| !self.is_true(it)).count() == 0;
        let is_unknown = self.dependence == Dependence::Unknown;
        match at.control() {
            Control::Next if takes_effect || is_unknown => {
                self.dependence = Dependence::Constants;
                if self.access(at).or_else(|| self.arithmetic(at)).or_else(|| self.compute(at)).is_none() {
                    at.writes()
                        .iter()
                        .for_each(|register| _ = self.registers.insert(register, Word::default()));
                }
            }
            // A function's test of its stack ends in a trap.
            _ if is_unknown || !takes_effect || at.family() == BPT => {}
            Control::Branch => {
                let function = code.functions[code.function_of(id)].instructions();
                let index = function.binary_search_by_key(&at.target()?, Instruction::offset).ok()?;
                return Some(if at.is_decided_by_conditions() { function[index].id() } else { id + 1 });
            }
            Control::Call => {
                let [callee] = code.blocks[code.block_of(id)].callees[..] else { return None };
                ARGUMENTS.into_iter().for_each(|register| _ = self.read(register));
                self.returns.push(id + 1);
                return Some(code.functions[callee].instructions().first()?.id());
            }
            Control::Return => return self.returns.pop(),
            _ => return None,
        }
        Some(id + 1)
    }

    /// Code built with `-G` passes numbers through its stack.
    fn access(&mut self, at: &Instruction) -> Option<()> {
        let [access] = at.accesses()[..] else { return None };
        let (address, bytes) = (access.address?, access.bytes?);
        let base = address.base.and_then(|it| self.registers.get(&it.register)).map_or(0, |it| it.bits);
        let start = base.wrapping_add_signed(address.offset);
        let places =
            |word: u32| (0..bytes.min(4)).map(move |byte| (start.wrapping_add(4 * word + byte), 8 * byte));
        match access.kind {
            AccessKind::Store => {
                let stored = stored_registers(at);
                for word in 0..bytes.div_ceil(4) {
                    self.dependence = Dependence::Constants;
                    let bits = stored.get(word as usize).map_or(0, |&register| self.read(register));
                    let byte = |shift: u32| Word { bits: bits >> shift & 255, dependence: self.dependence };
                    self.memory.extend(places(word).map(|(place, shift)| (place, byte(shift))));
                }
            }
            AccessKind::Load if matches!(at.family(), LD | LDL) => {
                for (word, register) in (0..).zip(at.writes().iter()) {
                    let mut bits = 0;
                    self.dependence = Dependence::Constants;
                    for (place, shift) in places(word) {
                        let byte = self.memory.get(&place).copied().unwrap_or_default();
                        (bits, self.dependence) =
                            (bits | byte.bits << shift, self.dependence.max(byte.dependence));
                    }
                    self.write(register, bits);
                }
            }
            _ => return None,
        }
        Some(())
    }

    /// Sums and conversions, whose results are floats or doubles.
    fn arithmetic(&mut self, at: &Instruction) -> Option<()> {
        let [Arithmetic { operation: Operation::Add | Operation::Convert, sources, result, .. }] =
            &self.code.arithmetic[at.id()][..]
        else {
            return None;
        };
        let register = *registers_of(result).first().filter(|_| !result.format.is_half())?;
        let sum = sources.iter().map(|source| self.real(source)).sum();
        at.writes().iter().for_each(|lower| self.write(lower, 0));
        self.write(register, encode(sum, result.format));
        Some(())
    }

    fn compute(&mut self, at: &Instruction) -> Option<()> {
        let (opcode, operands) = (at.opcode(), at.operands());
        let has = |modifier| opcode.has_modifier(modifier);
        let (predicates, words): (Vec<_>, Vec<_>) =
            operands.iter().partition(|it| matches!(it, Operand::Predicate(_)));
        if matches!(at.family(), ISETP | FSETP | DSETP | HSETP2 | PLOP3) {
            return self.compare(at, &predicates, &words);
        }
        let (Operand::Register(result), sources) = words.split_first()? else { return None };
        let constant = self.values.results(at.id()).find_map(|it| self.values.bits(it));
        let wide = Vec::from_iter(sources.iter().map(|source| self.integer(source)));
        let [a, b, c, d] = std::array::from_fn(|index| wide.get(index).map_or(0, |&it| it as u32));
        let last = |thread: &mut Self, count: usize| -> u64 {
            predicates.iter().rev().take(count).map(|it| u64::from(thread.predicate(it))).sum()
        };
        let joined = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        // The upper word is what the instruction's first predicate gets.
        let bits: u64 = match at.family() {
            MOV => a.into(),
            HFMA2 => constant?.into(),
            IADD3 | VIADD => wide.iter().sum::<u64>() + last(self, if has("X") { 2 } else { 0 }),
            IMAD if !has("WIDE") && !has("HI") => {
                u64::from(a.wrapping_mul(b)) + u64::from(c) + last(self, has("X").into())
            }
            LEA if has("HI") && wide.len() == 4 => (joined(a, c) << (d & 31) >> 32) + u64::from(b),
            LEA if !has("HI") => u64::from(a << (c & 31)) + u64::from(b),
            LOP3 => joined(logic(d, [a, b, c]), (logic(d, [a, b, c]) != 0).into()),
            SHF => {
                let width = if has("U64") || has("S64") { 64 } else { 32 };
                let (both, shift) = (joined(a, c), if has("W") { b % width } else { b.min(width) });
                let both = if has("S32") || has("S64") { i128::from(both as i64) } else { both.into() };
                let shifted = if has("L") { both << shift } else { both >> shift };
                ((if has("HI") { shifted >> 32 } else { shifted }) as u32).into()
            }
            PRMT => (0..4).fold(0, |all, place| {
                let (selector, bytes) = (b >> (4 * place), joined(a, c).to_le_bytes());
                let byte = bytes[selector as usize & 7];
                all | u64::from(if selector & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }) << (8 * place)
            }),
            SGXT if has("U32") => u64::from(a) & ((1 << b.min(32)) - 1),
            FLO if !has("SH") => a.checked_ilog2().unwrap_or(u32::MAX).into(),
            SEL => (if last(self, 1) == 1 { a } else { b }).into(),
            VIMNMX => {
                let is_less = if has("U32") { a < b } else { (a as i32) < b as i32 };
                (if is_less == (last(self, 1) == 1) { a } else { b }).into()
            }
            // The lower byte of the hardware's conversion, which the numbers that are tried need not round.
            F2FP if has("SATFINITE") && (has("E4M3") || has("E5M2")) => {
                let single = if has("F16") { encode(decode(a, Format::F16), Format::F32) } else { b };
                let (fraction, bias, most) = if has("E4M3") { (3, 7, 0x7e) } else { (2, 15, 0x7b) };
                (single >> (23 - fraction)).saturating_sub((127 - bias) << fraction).min(most).into()
            }
            _ => return None,
        };
        for register in at.writes().iter().filter(|it| it.is_predicate()) {
            self.write(register, (bits >> 32 != 0).into());
        }
        result.registers().for_each(|register| self.write(register, bits as u32));
        Some(())
    }

    fn predicate(&mut self, operand: &Operand) -> bool {
        matches!(operand, Operand::Predicate(it) if self.is_true(Guard { predicate: it.first, negated: it.sign.inverted }))
    }

    /// No number here is a NaN, and halves are only compared with infinity.
    fn compare(&mut self, at: &Instruction, predicates: &[&Operand], words: &[&Operand]) -> Option<()> {
        let has = |modifier| at.opcode().has_modifier(modifier);
        let (results, sources) = predicates.split_at_checked(2)?;
        let inputs = Vec::from_iter(sources.iter().map(|it| self.predicate(it)));
        let combined = |it: bool| if has("OR") { it | inputs[0] } else { it & inputs[0] };
        let outcomes = match (at.family(), words, &inputs[..]) {
            (PLOP3, [first, second], &[a, b, c]) => [first, second]
                .map(|table| logic(self.integer(table) as u32, [a, b, c].map(u32::from)) & 1 == 1),
            (ISETP, [a, b], [_, lower @ ..]) => {
                let [a, b] = [a, b].map(|it| self.integer(it) as u32);
                let order = if has("U32") { a.cmp(&b) } else { (a as i32).cmp(&(b as i32)) };
                let result = lower.first().copied().filter(|_| order.is_eq()).unwrap_or(holds(at, order));
                [result, !result].map(combined)
            }
            (family, [a, b, ..], [_]) => {
                let format = match family {
                    FSETP => Format::F32,
                    DSETP => Format::F64,
                    _ => Format::F16,
                };
                let [a, b] = [a, b].map(|&it| self.real(&Real::new(it.clone(), format, Part::Whole)));
                let result = holds(at, a.partial_cmp(&b)?);
                [result, result == (family == HSETP2)].map(combined)
            }
            _ => return None,
        };
        for (result, outcome) in results.iter().zip(outcomes) {
            let Operand::Predicate(result) = result else { continue };
            result.registers().for_each(|register| self.write(register, outcome.into()));
        }
        Some(())
    }
}
