//! The constants that library functions return at a pole, on overflow or outside their domain.
//!
//! `logf(0)` and a mask both select minus infinity, so they must be told apart. A library function tests its argument,
//! and its other branch is a long computation from that same argument. A mask tests some other value, or its other
//! branch is the tested value itself.

use gpuinst_core::Family::*;
use gpuinst_core::{Control, Format, Guard, Instruction, Operand, Operation, Real, Register};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::classes::Encoding;
use crate::code::Code;
use crate::slow_paths::real_in;
use crate::values::{Definition, Source, Value, Values, immediate, read_operands, registers_of};

/// The other result of a function is at least this many operations from its argument.
const LEAST_STEPS: usize = 4;
/// No search goes through more values.
const MOST_VALUES: usize = 600;
/// How many branches before a constant may have led to it.
const MOST_BRANCHES: usize = 3;

/// A place where a function gives a NaN or an infinity that no arithmetic has made.
#[derive(Clone, Debug)]
pub struct Answer {
    pub id: usize,
    /// What must hold for it to be given, besides the instruction's guard.
    pub only_if: Option<Guard>,
    /// The function's argument or a number made from it, if a register still holds that.
    pub argument: Option<Real>,
    /// Whether it is given for an argument of zero.
    pub is_at_zero: bool,
    /// It is given only for arguments of at least this magnitude.
    pub least: f32,
    pub number: f32,
    pub encoding: Encoding,
    /// The value that holds it.
    pub result: Value,
    /// For a conversion, what is converted.
    pub converted: Option<Value>,
    /// The comparisons of a float's bits that lead to it, with their registers. A NaN there is only passed on.
    pub bit_tests: Vec<(usize, Register)>,
}

pub fn find(code: &Code, values: &Values, left_out: &FxHashSet<usize>) -> Vec<Answer> {
    let (merges, doubles) = Default::default();
    let mut search = Search { code, values, merges, doubles };
    for at in code.instructions.iter().filter(|at| matches!(at.family(), DADD | DFMA | DMUL | DSETP)) {
        let upper_words = read_operands(at).into_iter().filter_map(|operand| operand.registers().last());
        search.doubles.extend(upper_words.filter_map(|register| values.read(at.id(), register)));
    }
    for (merge, definition) in values.all.iter().enumerate() {
        definition.inputs.iter().for_each(|&input| search.merges.entry(input).or_default().push(merge));
    }
    let own = code.instructions.iter().filter(|at| !left_out.contains(&at.id()));
    own.filter_map(|at| search.constant(at).or_else(|| search.nan_at_zero(at))).collect()
}

pub fn integers(at: &Instruction) -> impl Iterator<Item = i64> + use<> {
    at.operands().into_iter().filter_map(|it| if let Operand::Integer(it) = it { Some(it) } else { None })
}

/// The NaN or infinity that `bits` are, as a float or as the upper word of a double.
fn special(bits: u32) -> Option<(f32, Encoding)> {
    let (number, encoding) = match bits << 1 {
        0xffe0_0000 | 0xfff0_0000 => (f64::from_bits(u64::from(bits) << 32) as f32, Encoding::F64),
        // Other NaNs are more likely small negative integers.
        0xff00_0000 | 0xff80_0000 => (f32::from_bits(bits), Encoding::F32),
        _ if bits == 0x7fff_ffff => (f32::NAN, Encoding::F32),
        _ => return None,
    };
    Some((number, encoding))
}

/// A number that a comparison has tested.
struct Tested {
    id: usize,
    register: Register,
    value: Value,
    is_against_zero: bool,
    /// A test of integers counts as one of a number only where they are the bits of a double.
    is_number: bool,
}

struct Search<'a> {
    code: &'a Code<'a>,
    values: &'a Values,
    /// For each value, those of which it is an input.
    merges: FxHashMap<Value, Vec<Value>>,
    /// The values that some instruction reads as the upper word of a double.
    doubles: FxHashSet<Value>,
}

impl Search<'_> {
    fn constant(&self, at: &Instruction) -> Option<Answer> {
        let (id, result) = (at.id(), self.values.results(at.id()).next()?);
        let (mut others, mut only_if) = (Vec::new(), None);
        let (number, encoding) = match (at.family(), self.values.all[result].source) {
            (_, Source::Constant(own, bits)) if own == id => special(bits)?,
            (FSEL | SEL, _) => {
                let [_, a, b, Operand::Predicate(predicate)] = &at.operands()[..] else { return None };
                let bits = |arm: &Operand| match arm {
                    Operand::Register(it) => self.values.bits(self.values.read(id, it.first)?),
                    Operand::Float(_) | Operand::Integer(_) => Some(immediate(at)),
                    _ => None,
                };
                let (is_second, special) =
                    [(false, a), (true, b)].into_iter().find_map(|it| Some((it.0, special(bits(it.1)?)?)))?;
                only_if =
                    Some(Guard { predicate: predicate.first, negated: predicate.sign.inverted != is_second });
                others = self.values.operands(at);
                special
            }
            // An all-ones exponent is combined with a sign bit.
            (LOP3, _) => match Vec::from_iter(integers(at))[..] {
                [bits @ (0x7f80_0000 | 0x7ff0_0000), 0xfc | 0x3c] => special(bits as u32)?,
                _ => return None,
            },
            _ => return None,
        };
        let (tested, others_tested): (Vec<_>, Vec<_>) =
            self.tested(at, only_if).into_iter().partition(|it| it.is_number);
        // Unless this is a select instruction, the function's normal result merges with the constant later.
        let mut merged = vec![result];
        for _ in 0..=MOST_BRANCHES {
            if only_if.is_some()
                && at.guard().is_none()
                && others.iter().any(|&it| self.values.bits(it).is_none())
            {
                break;
            }
            let next: Vec<Value> =
                merged.iter().filter_map(|it| self.merges.get(it)).flatten().copied().collect();
            others.extend(
                next.iter()
                    .flat_map(|&merge| &self.values.all[merge].inputs)
                    .filter(|it| !merged.contains(it)),
            );
            merged = next.into_iter().take(LEAST_STEPS).collect();
        }
        let argument =
            tested.iter().find(|tested| others.iter().any(|&other| self.is_function_of(other, tested)))?;
        let is_held = self.is_held(argument, id);
        let is_at_zero = argument.is_against_zero && tested.len() == 1;
        let argument = is_held.then(|| real_in(argument.register, encoding.format().unwrap_or(Format::F32)));
        Some(Answer {
            id,
            only_if,
            argument,
            is_at_zero,
            least: 0.0,
            number,
            encoding,
            result,
            converted: None,
            bit_tests: others_tested
                .iter()
                .filter(|_| number.is_nan())
                .map(|it| (it.id, it.register))
                .collect(),
        })
    }

    /// Whether the tested number is still in its register at the instruction `id`.
    fn is_held(&self, tested: &Tested, id: usize) -> bool {
        self.code.block_of(tested.id) == self.code.block_of(id)
            && self.code.instructions[tested.id.min(id)..id]
                .iter()
                .all(|it| !it.writes().contains(tested.register))
    }

    /// The remainders of doubles load their NaN first, and then branch to their end if the divisor is zero. They
    /// compute with integers otherwise, but no mask is a NaN.
    fn nan_at_zero(&self, at: &Instruction) -> Option<Answer> {
        let (result, block) = (self.values.results(at.id()).next()?, self.code.block_of(at.id()));
        let Source::Constant(own, bits) = self.values.all[result].source else { return None };
        let (number, encoding) =
            special(bits).filter(|it| own == at.id() && it.0.is_nan() && it.1 == Encoding::F64)?;
        let is_at_target = |&merge: &Value| {
            let Definition { source, inputs, blocks, .. } = &self.values.all[merge];
            *source != Source::Joined(block + 1)
                && inputs.iter().zip(blocks).any(|it| it == (&result, &Some(block)))
        };
        let branch = self.code.last_of(block);
        self.merges.get(&result)?.iter().find(|it| is_at_target(it) && branch.guard().is_some())?;
        let [divisor] = &self.tested(branch, None)[..] else { return None };
        let is_meant = divisor.is_against_zero
            && self.doubles.contains(&divisor.value)
            && self.is_held(divisor, branch.id());
        is_meant.then(|| Answer {
            id: branch.id(),
            only_if: None,
            argument: Some(real_in(divisor.register, Format::F64)),
            is_at_zero: true,
            least: 0.0,
            number,
            encoding,
            result,
            converted: None,
            bit_tests: Vec::new(),
        })
    }

    /// The numbers whose tests decide whether `at` gives its constant.
    fn tested(&self, at: &Instruction, only_if: Option<Guard>) -> Vec<Tested> {
        let predicates = |at: &Instruction, guards: Vec<Guard>| -> Vec<Value> {
            guards.into_iter().filter_map(|guard| self.values.read(at.id(), guard.predicate)).collect()
        };
        let mut open = predicates(at, at.guard().into_iter().chain(only_if).collect());
        let mut block = self.code.block_of(at.id());
        for _ in 0..MOST_BRANCHES {
            let ([before], true) = (&self.code.blocks[block].predecessors[..], open.is_empty()) else {
                break;
            };
            let branch = self.code.last_of(*before);
            open.extend(predicates(
                branch,
                if branch.control() == Control::Branch { branch.conditions() } else { Vec::new() },
            ));
            block = *before;
        }
        let (mut tested, mut seen) = (Vec::new(), FxHashSet::default());
        while let Some(predicate) = open.pop().filter(|_| seen.len() < MOST_VALUES) {
            let writers = self.values.origins(predicate).into_iter().filter_map(|it| self.values.writer(it));
            for id in writers.filter(|&id| seen.insert(id)) {
                let test = self.code.instructions[id];
                open.extend(
                    test.reads()
                        .iter()
                        .filter(|it| it.is_predicate())
                        .filter_map(|it| self.values.read(id, it)),
                );
                let is_zero = |it: &Operand| matches!(it, Operand::Register(it) if it.count == 0);
                let is_against_zero = test.operands().iter().any(is_zero)
                    && test.opcode().modifiers().any(|it| it.starts_with("EQ") || it.starts_with("NE"));
                let registers =
                    read_operands(test).into_iter().filter_map(|operand| operand.registers().last());
                let is_comparison = matches!(test.family(), FSETP | DSETP | ISETP);
                tested.extend(registers.filter(|_| is_comparison).filter_map(|register| {
                    let value =
                        self.values.read(id, register).filter(|&it| self.values.bits(it).is_none())?;
                    let is_number = test.family() != ISETP || self.doubles.contains(&value);
                    Some(Tested { id, register, value, is_against_zero, is_number })
                }));
            }
        }
        tested
    }

    fn sources(&self, value: Value) -> Vec<Value> {
        let computed = self
            .values
            .writer(value)
            .map(|id| self.code.instructions[id])
            .filter(|at| at.accesses().is_empty());
        let Some(at) = computed else { return self.values.all[value].inputs.clone() };
        match &self.code.arithmetic[at.id()][..] {
            // The lower word of a double goes with its upper one.
            [it] if it.result.format == Format::F64 => it
                .sources
                .iter()
                .flat_map(registers_of)
                .filter_map(|it| self.values.read(at.id(), it))
                .collect(),
            _ => self.values.operands(at),
        }
    }

    /// Whether `result` is a long computation from the tested number. Where that is compared with zero, nothing
    /// else may enter, since programs write `sum == 0 ? -inf : max + log(sum)` for a row that is all masked.
    fn is_function_of(&self, result: Value, tested: &Tested) -> bool {
        let mut steps = FxHashMap::default();
        let is_long = self.steps_from(tested.value, result, &mut steps).is_some_and(|it| it >= LEAST_STEPS);
        let takes_more = |(&value, steps_here): (&Value, &Option<usize>)| {
            let is_sum = self.values.writer(value).and_then(|id| self.code.arithmetic[id].first());
            let is_sum =
                is_sum.is_some_and(|it| matches!(it.operation, Operation::Add | Operation::MultiplyAdd));
            let is_foreign = |source: &Value| {
                steps.get(source).is_some_and(Option::is_none) && !self.is_fixed(*source, LEAST_STEPS)
            };
            steps_here.is_some()
                && value != tested.value
                && is_sum
                && self.sources(value).iter().any(is_foreign)
        };
        is_long && !(tested.is_against_zero && steps.iter().any(takes_more))
    }

    /// The most operations on a path from `start` to `value`. One that takes a float apart counts for many.
    fn steps_from(
        &self,
        start: Value,
        value: Value,
        known: &mut FxHashMap<Value, Option<usize>>,
    ) -> Option<usize> {
        if value == start || known.len() > MOST_VALUES {
            return (value == start).then_some(0);
        }
        if let Some(&steps) = known.get(&value) {
            return steps;
        }
        known.insert(value, None);
        let before =
            self.sources(value).into_iter().filter_map(|source| self.steps_from(start, source, known)).max();
        let own = self.values.writer(value).map_or(0, |id| {
            let at = self.code.instructions[id];
            let mut sources = self.code.arithmetic[id].iter().flat_map(|it| &it.sources);
            let is_endless = sources.any(|it| self.values.fixed(id, it) == Some(f64::INFINITY));
            match self.code.arithmetic[id].first().map(|it| it.operation) {
                Some(Operation::MultiplyAdd) if is_endless => LEAST_STEPS,
                Some(Operation::Select | Operation::Convert | Operation::Extreme) => 0,
                Some(_) => 1,
                None if at.family() == LOP3 && integers(at).any(|it| it as u32 == 0xff80_0000) => LEAST_STEPS,
                None => 0,
            }
        });
        let steps = before.map(|steps| steps + own);
        known.insert(value, steps);
        steps
    }

    /// Whether `value` is made of constants alone.
    fn is_fixed(&self, value: Value, depth: usize) -> bool {
        let is_input = match self.values.all[value].source {
            Source::Written(id) => !self.code.instructions[id].accesses().is_empty(),
            Source::Constant(..) => false,
            _ => self.values.all[value].inputs.is_empty(),
        };
        !is_input
            && depth > 0
            && self.sources(value).into_iter().all(|source| self.is_fixed(source, depth - 1))
    }
}
