//! Shortens a probe without branches, for calls whose pointers lead to sums.
//!
//! The compiler cannot know that such a pointer is a uniform register plus a constant, nor that the active threads are
//! converged. So an addition gets the address as its operand, `is_leader` becomes `ELECT` where there is one,
//! which chooses the lowest active lane, and what is then unused is dropped.

use rustc_hash::FxHashMap;

use crate::arch::{Arch, FIRST_ARGUMENT, Op, PT, Word};
use crate::decode::Instruction;
use crate::rewrite::probing::{Argument, Call};
use crate::types::Family::{self, *};
use crate::types::{Guard, Operand, Register, RegisterOperand, RegisterSet, Sign};

/// The opcodes that only set registers, and whose latencies the scheduler knows.
const PURE: &[Family] = &[
    BREV, FLO, IADD, IADD3, IMAD, ISETP, LDCU, LEA, LOP3, MOV, POPC, PRMT, S2R, SEL, SHF, ULDC, UMOV, UPOPC,
    VIADD, VOTE, VOTEU,
];
/// Those that ptxas uses to fetch a memory descriptor, which an addition to a sum does not need.
const DROPPED: &[Family] = &[LDC, R2UR];
/// A pair for constant amounts, which no short probe names.
const AMOUNT: u8 = 252;
/// A greater immediate of `HFMA2` may be a NaN, which it would change.
const HALF_INFINITY: u32 = 0x7c00;

/// An addition of 64 bits to a place that one of the probe's arguments points to.
#[derive(Clone, Copy, Debug)]
pub struct Addition {
    /// The register in which that argument would arrive.
    pointer: u8,
    pub offset: usize,
    /// The probe's pair with the amount, or `None` for the kernel's pair that always holds 1.
    pub amount: Option<u8>,
}

impl Addition {
    /// The slot of the sum that `call` passes as the pointer, if that is one.
    pub fn slot(&self, call: &Call) -> Option<u32> {
        // The arguments of 64 bits come first.
        let mut wide = (FIRST_ARGUMENT..).step_by(2).zip(call.arguments.iter().filter(|it| it.is_wide()));
        match wide.find(|&(register, _)| register == self.pointer)? {
            (_, &Argument::Sum(slot)) => Some(slot),
            _ => None,
        }
    }
}

/// What is left of a probe. Its words have no stalls or scoreboards yet.
pub struct Simplified {
    /// The word of an addition names only its guard and its amount.
    pub steps: Vec<(Word, Option<Addition>)>,
    /// The registers whose values it takes from the call.
    pub inputs: RegisterSet,
}

#[derive(Clone, Copy, PartialEq)]
enum Value {
    /// What this register held as the probe started.
    Input(Register),
    Constant(u32),
    LowerLanes,
    ActiveLanes,
}

/// What is known of the registers that the probe has written, each in the threads in which a guard holds.
#[derive(Default)]
struct Values(FxHashMap<Register, Option<(Value, Option<Guard>)>>);

impl Values {
    /// The value in the threads that execute `at`.
    fn get(&self, register: Register, at: &Instruction) -> Option<Value> {
        let (value, guard) =
            self.0.get(&register).copied().unwrap_or(Some((Value::Input(register), None)))?;
        (guard.is_none() || guard == at.guard()).then_some(value)
    }

    fn of(&self, operand: &Operand, at: &Instruction) -> Option<Value> {
        match *operand {
            Operand::Integer(number) => Some(Value::Constant(number as u32)),
            Operand::Register(it) if it.sign != Sign::default() => None,
            Operand::Register(RegisterOperand { count: 0, .. }) => Some(Value::Constant(0)),
            Operand::Register(it) => self.get(it.first, at),
            _ => None,
        }
    }

    /// What `at` writes to its only result.
    fn result(&self, at: &Instruction) -> Option<Value> {
        let is_zero = |it: &Operand| matches!(it, Operand::Register(RegisterOperand { count: 0, .. }));
        match (at.opcode().as_str(), &at.operands()[..]) {
            ("MOV" | "UMOV", [_, from]) => self.of(from, at),
            ("IMAD.MOV.U32" | "IMAD.MOV", [_, a, b, from]) if is_zero(a) && is_zero(b) => self.of(from, at),
            ("HFMA2.MMA" | "HFMA2", [_, a, b, Operand::Float(_), Operand::Float(_)])
                if is_zero(a) && is_zero(b) =>
            {
                Some(at.word.field(Word::IMMEDIATE)).filter(|&bits| bits < HALF_INFINITY).map(Value::Constant)
            }
            ("S2R", [_, Operand::Special(name)]) if name == "SR_LTMASK" => Some(Value::LowerLanes),
            ("VOTE.ANY" | "VOTEU.ANY", [Operand::Register(_), _, vote]) if at.guard().is_none() => {
                is_constant(vote, true).then_some(Value::ActiveLanes)
            }
            _ => None,
        }
    }

    fn step(&mut self, at: &Instruction) {
        let (writes, result) = (at.writes(), self.result(at));
        let known = result.filter(|_| writes.count() == 1).map(|value| (value, at.guard()));
        for value in self.0.values_mut() {
            value.take_if(|(_, guard)| guard.is_some_and(|it| writes.contains(it.predicate)));
        }
        self.0.extend(writes.iter().map(|register| (register, known)));
    }

    /// The predicate that `at` sets in all active threads but the lowest, if it does no more than that.
    fn followers(&self, at: &Instruction) -> Option<Register> {
        const AND: i64 = 0xc0;
        let [Operand::Predicate(to), _, a, b, _, Operand::Integer(AND), or] = &at.operands()[..] else {
            return None;
        };
        let masks = [self.of(a, at)?, self.of(b, at)?];
        let is_test = at.opcode().as_str() == "LOP3.LUT" && at.guard().is_none() && is_constant(or, false);
        let has_masks = masks.contains(&Value::LowerLanes) && masks.contains(&Value::ActiveLanes);
        (is_test && has_masks && at.writes() == to.first.into()).then_some(to.first)
    }

    /// The addition that `at` is, and its amount if that is a constant.
    fn addition(&self, at: &Instruction) -> Option<(Addition, Option<[u32; 2]>)> {
        let address = at.accesses().first()?.address.filter(|it| it.uniform.is_none() && it.is_wide)?;
        let [Operand::Memory(_), Operand::Register(amount)] = &at.operands()[..] else { return None };
        let halves = |lower: Register| [lower, lower.next()].map(|half| self.get(half, at));
        let [Some(Value::Input(pointer)), Some(Value::Input(upper))] = halves(address.base?.register) else {
            return None;
        };
        let is_plain = matches!(at.opcode().as_str(), "RED.E.ADD.64.STRONG.GPU" | "REDG.E.ADD.64.STRONG.GPU")
            && amount.count == 2;
        let constant = match halves(amount.first) {
            [Some(Value::Constant(low)), Some(Value::Constant(high))] => Some([low, high]),
            _ => None,
        };
        let (offset, amount) = (address.offset.try_into().ok()?, Some(amount.first.number()));
        (is_plain && upper == pointer.next())
            .then_some((Addition { pointer: pointer.number(), offset, amount }, constant))
    }
}

/// Whether `operand` is `PT` or `!PT`, and so always has this value.
fn is_constant(operand: &Operand, value: bool) -> bool {
    matches!(operand, Operand::Predicate(it) if it.count == 0 && (it.sign == Sign::default()) == value)
}

/// The inlined probe `words` for a call that takes no result, or `None` if it adds to no argument or does what the
/// scheduler does not know. `has_ones` says that the kernel keeps 1 in a pair.
pub fn simplify(arch: &Arch, words: &[Word], has_ones: bool) -> Option<Simplified> {
    let (mut values, mut steps) = (Values::default(), Vec::new());
    // The predicates that `ELECT` has set, and which so hold the opposite of what the probe expects.
    let mut inverted = RegisterSet::EMPTY;
    for at in Instruction::decode_all(arch, words).ok()?.iter().filter(|at| at.family() != NOP) {
        let always = Guard::on(PT);
        let guard =
            at.guard().map_or(always, |it| if inverted.contains(it.predicate) { it.inverse() } else { it });
        let operands = arch.decode(at.word.guarded(always).0)?;
        if !((operands.reads | operands.writes) & inverted).is_empty() {
            return None;
        }
        if let Some(predicate) = values.followers(at).filter(|_| arch.features.elect) {
            inverted.insert(predicate);
            steps.push((arch.single(Op::Elect(predicate.number())), None));
        } else if let Some((mut addition, constant)) = values.addition(at) {
            match constant {
                Some([1, 0]) if has_ones => addition.amount = None,
                Some(halves) => {
                    steps.extend(
                        (AMOUNT..).zip(halves).map(|(r, half)| (arch.single(Op::Set(r, half)), None)),
                    );
                    addition.amount = Some(AMOUNT);
                }
                None => {}
            }
            let amount = addition.amount.map_or(Op::Nop, |pair| Op::StoreLocal(Register::RZ, 0, pair, true));
            steps.push((arch.single(amount).guarded(guard), Some(addition)));
        } else if let (HFMA2, Some(Value::Constant(bits))) = (at.family(), values.result(at)) {
            steps
                .push((arch.single(Op::Set(at.writes().iter().next()?.number(), bits)).guarded(guard), None));
        } else if [PURE, DROPPED, &[RED, REDG, STG]].concat().contains(&at.family()) {
            steps.push((at.word.guarded(guard), None));
        } else {
            return None;
        }
        values.step(at);
    }

    let mut inputs = RegisterSet::EMPTY;
    for at in (0..steps.len()).rev() {
        let step = arch.decode(steps[at].0.0)?;
        let family = Family::of(step.opcode);
        if [PURE, DROPPED].concat().contains(&family) && (step.writes & inputs).is_empty() {
            steps.remove(at);
        } else if DROPPED.contains(&family) {
            return None;
        } else {
            inputs = step.reads | if step.guard.is_some() { inputs } else { inputs - step.writes };
        }
    }
    steps.iter().any(|step| step.1.is_some()).then_some(Simplified { steps, inputs })
}
