//! Turns counters and calls into the arguments that `device-funcs/nvbit_wire.h` describes.

use gpuinst_nvbit_sys::*;
use gpuinst_sass::probing::{Argument, Call};
use gpuinst_sass::{AddressPart, Destination, Guard, Register, Unit};

type Operand = (gpuinst_source, u64);

/// One of the 64-bit words that are written to the start of a launch's first set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    Fixed(u64),
    /// The runtime's word with this index, plus this much.
    Launch(usize, u32),
    /// Where the slot is that has this index among those of the counters and the sums.
    Slot(u32),
}

/// Where device code finds the numbers that belong to one kernel's plan.
#[derive(Debug)]
pub enum Numbers {
    /// In the kernel's own calls. These are the indices in a set of the runtime's first word and slot.
    Inline { first_word: u32, first_slot: u32 },
    /// In words of the launch that start at `gate`, because other kernels make the same calls.
    Late { gate: u32, words: Vec<Word> },
}

/// The 8 bytes of a launch. `None` if they cannot hold `destination`.
pub fn value(Destination { address, sets, stride }: Destination) -> Option<u64> {
    let lines = if sets == 1 { 0 } else { u64::from(stride / GPUINST_VALUE_LINE_BYTES) };
    let fits = address >> GPUINST_VALUE_STRIDE_AT == 0
        && lines >> (GPUINST_VALUE_SETS_AT - GPUINST_VALUE_STRIDE_AT) == 0;
    fits.then(|| {
        address | lines << GPUINST_VALUE_STRIDE_AT | u64::from(sets.ilog2()) << GPUINST_VALUE_SETS_AT
    })
}

impl Numbers {
    pub fn late(gate: u32) -> Self {
        Self::Late { gate, words: vec![Word::Fixed(1)] }
    }

    /// What the launch must hold from the gate on, for the calls so far.
    pub fn late_words(&self) -> &[Word] {
        if let Self::Late { words, .. } = self { words } else { &[] }
    }

    /// The arguments of `gpuinst_count`.
    pub fn counter(&mut self, slot: u32, unit: Unit, guard: Option<Guard>) -> Vec<gpuinst_argument> {
        let threads = if unit == Unit::Threads { GPUINST_COUNT_THREADS } else { 0 };
        let negated = if guard.is_some_and(|guard| guard.negated) { GPUINST_COUNT_NEGATED } else { 0 };
        let predicate = guard.map_or(constant(1), |guard| register(guard.predicate));
        let slot = self.number(Word::Slot(slot), false).1[0];
        let all = [(GPUINST_SOURCE_LAUNCH, 0), self.gate(), slot, constant(threads | negated), predicate];
        all.map(|operand| argument(operand, false)).into()
    }

    /// The arguments of a probe's wrapper. The sums follow this many `counters`.
    pub fn call(&mut self, call: &Call, counters: u32) -> Vec<gpuinst_argument> {
        let (mut description, mut operands) = (0, vec![self.gate()]);
        let condition = Argument::Holds(call.only_if.clone());
        for (index, each) in (0..).zip([&condition].into_iter().chain(&call.arguments)) {
            let (kind, more) = self.operands(each, counters);
            description |= u64::from(kind) << (index * GPUINST_DESCRIPTION_KIND_BITS);
            operands.extend(more);
        }
        if let Some(result) = call.result {
            use Register::{General, Predicate, Uniform, UniformPredicate};
            let (General(number) | Predicate(number) | Uniform(number) | UniformPredicate(number)) =
                result.register;
            description |= u64::from(number) << GPUINST_DESCRIPTION_RESULT_AT;
            description |= u64::from(result.register.is_uniform()) << GPUINST_DESCRIPTION_UNIFORM_AT;
        }
        let fixed = [(GPUINST_SOURCE_LAUNCH, 0), (GPUINST_SOURCE_CONSTANT64, description)];
        let variadic = operands.into_iter().map(|operand| argument(operand, true));
        fixed.into_iter().map(|operand| argument(operand, false)).chain(variadic).collect()
    }

    fn operands(&mut self, of: &Argument, counters: u32) -> (gpuinst_kind, Vec<Operand>) {
        match *of {
            Argument::Constant32(bits) => self.number(Word::Fixed(bits.into()), false),
            Argument::Constant64(bits) => self.number(Word::Fixed(bits), true),
            Argument::Launch32(index) => self.number(Word::Launch(index, 0), false),
            Argument::Launch64(index, bytes) => self.number(Word::Launch(index, bytes), true),
            Argument::Sum(slot) => self.number(Word::Slot(counters + slot), true),
            Argument::Register(one) => (GPUINST_KIND_PLAIN, vec![register(one)]),
            Argument::Pair(lower) => (GPUINST_KIND_PLAIN, vec![register(lower), register(lower.next())]),
            Argument::Holds(ref guards) if guards.is_empty() => (GPUINST_KIND_PLAIN, vec![constant(1)]),
            Argument::Holds(ref guards) => {
                let negated = (0..).zip(guards).map(|(bit, guard)| u32::from(guard.negated) << bit).sum();
                let predicate =
                    |index| guards.get(index).map_or(constant(1), |g: &Guard| register(g.predicate));
                (GPUINST_KIND_HOLDS, vec![constant(negated), predicate(0), predicate(1)])
            }
            Argument::Predicates => (GPUINST_KIND_PREDICATES, vec![(GPUINST_SOURCE_PREDICATES, 0)]),
            Argument::Bank { bank, offset } => {
                (GPUINST_KIND_PLAIN, vec![(GPUINST_SOURCE_BANK, u64::from(bank) << 32 | u64::from(offset))])
            }
            // NVBit's own addresses extend the sign of a single register, and leave out constant banks.
            Argument::Address(_, address) => {
                let [base, uniform] = [address.base, address.uniform].map(halves);
                let [scale, offset] = [address.scale.into(), address.offset as u32].map(constant);
                let kind = if address.is_wide { GPUINST_KIND_ADDRESS } else { GPUINST_KIND_SHORT_ADDRESS };
                (kind, vec![base[0], base[1], scale, uniform[0], uniform[1], offset])
            }
            Argument::List(ref registers) => {
                let values = registers.iter().map(|&one| register(one));
                (GPUINST_KIND_LIST, [constant(registers.len() as u32)].into_iter().chain(values).collect())
            }
        }
    }

    fn number(&mut self, number: Word, is_wide: bool) -> (gpuinst_kind, Vec<Operand>) {
        let (kind, operands) = match (self, number) {
            (Self::Inline { .. }, Word::Fixed(bits)) => {
                (GPUINST_KIND_PLAIN, vec![bits as u32, (bits >> 32) as u32])
            }
            (Self::Inline { first_word, .. }, Word::Launch(index, bytes)) => {
                (GPUINST_KIND_WORD, vec![*first_word + index as u32, bytes])
            }
            (Self::Inline { first_slot, .. }, Word::Slot(slot)) => {
                (GPUINST_KIND_SUM, vec![*first_slot + slot])
            }
            (Self::Late { gate, words }, number) => {
                let index = *gate + words.len() as u32;
                words.push(number);
                match number {
                    Word::Slot(_) => (GPUINST_KIND_LATE_SUM, vec![index]),
                    _ => (GPUINST_KIND_WORD, vec![index, 0]),
                }
            }
        };
        (kind, operands.into_iter().take(1 + usize::from(is_wide)).map(constant).collect())
    }

    fn gate(&self) -> Operand {
        constant(if let Self::Late { gate, .. } = self { *gate } else { 0 })
    }
}

/// Whether one of `arguments` is the value of `one`.
pub fn reads(arguments: &[gpuinst_argument], one: Register) -> bool {
    arguments.iter().any(|argument| (argument.source, argument.value) == register(one))
}

fn argument((source, value): Operand, is_variadic: bool) -> gpuinst_argument {
    gpuinst_argument { value, source, is_variadic: is_variadic.into() }
}

fn constant(value: u32) -> Operand {
    (GPUINST_SOURCE_CONSTANT32, value.into())
}

fn register(register: Register) -> Operand {
    match register {
        Register::RZ | Register::URZ => constant(0),
        Register::Predicate(7) | Register::UniformPredicate(7) => constant(1),
        Register::General(number) => (GPUINST_SOURCE_REGISTER, number.into()),
        Register::Uniform(number) => (GPUINST_SOURCE_UNIFORM_REGISTER, number.into()),
        Register::Predicate(number) => (GPUINST_SOURCE_PREDICATE, number.into()),
        Register::UniformPredicate(number) => (GPUINST_SOURCE_UNIFORM_PREDICATE, number.into()),
    }
}

fn halves(part: Option<AddressPart>) -> [Operand; 2] {
    let lower = part.map(|part| part.register);
    let upper = part.filter(|part| part.is_pair).map(|part| part.register.next());
    [lower, upper].map(|half| half.map_or(constant(0), register))
}
