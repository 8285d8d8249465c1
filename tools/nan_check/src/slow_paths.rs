//! Divisions, reciprocals and roots, which the compiler expands into a fast path and a call to a slow one.
//!
//! The steps of the fast path make NaNs whenever their result is not used. Only the call can give one that counts.

use gpuinst_core::Family::*;
use gpuinst_core::{Family, Format, Operand, Operation, Part, Real, Register};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::code::Code;
use crate::values::{Source, Value, Values, read_operands, registers_of};

/// No fast path has a longer chain of instructions.
const MOST_STEPS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Formula {
    Quotient,
    Reciprocal,
    Root,
    ReciprocalRoot,
    Remainder,
}

/// One call.
#[derive(Clone, Debug)]
pub struct SlowPath {
    pub id: usize,
    /// The index of the function.
    pub callee: usize,
    pub formula: Formula,
    /// A divisor is the last. A constant that the compiler has built into the callee is missing.
    pub operands: Vec<Real>,
    pub result: Real,
}

#[derive(Default)]
pub struct SlowPaths {
    pub calls: Vec<SlowPath>,
    /// The ids of the instructions of the callees and of the fast paths.
    pub steps: FxHashSet<usize>,
}

/// The number whose sign and exponent are in `register`. Of a double, the rest is not read.
pub fn real_in(register: Register, format: Format) -> Real {
    Real::new(register.into(), format, if format == Format::F64 { Part::Upper } else { Part::Whole })
}

pub fn find(code: &Code, values: &Values) -> SlowPaths {
    let mut found = SlowPaths::default();
    let mut signatures = FxHashMap::default();
    for function in (0..code.functions.len()).filter(|&function| code.is_slow_path(function)) {
        found.steps.extend(code.functions[function].instructions().iter().map(|at| at.id()));
        signatures.insert(function, signature(code, values, function));
    }
    if signatures.is_empty() {
        return found;
    }
    let mut merges = FxHashMap::<Value, Vec<Value>>::default();
    for (merge, definition) in values.all.iter().enumerate() {
        let is_returned = |input: &&Value| matches!(values.all[**input].source, Source::Returned(_));
        definition
            .inputs
            .iter()
            .filter(is_returned)
            .for_each(|&input| merges.entry(input).or_default().push(merge));
    }
    let mut estimates = FxHashSet::default();
    for block in &code.blocks {
        let Some((formula, format, registers)) = block.callees.first().and_then(|it| signatures.get(it))
        else {
            continue;
        };
        let id = block.ids.end - 1;
        let operand = registers.last().and_then(|&register| values.read(id, register));
        // The callee leaves its result in the register that meets the end of the fast path.
        let with_steps = |result: Value| {
            let mut path = FastPath { code, values, operand, steps: FxHashSet::default(), estimate: None };
            let others =
                merges.get(&result).into_iter().flatten().flat_map(|&merge| &values.all[merge].inputs);
            others.for_each(|&other| _ = path.includes(other, MOST_STEPS));
            (values.all[result].register, path)
        };
        let is_whole =
            |it: &(Register, _)| matches!(it.0, Register::General(n) if *format != Format::F64 || n % 2 == 1);
        // A function of C's returns its result where it gets its first argument.
        let is_returned = |it: &(Register, _)| *formula != Formula::Remainder || it.0 == registers[0];
        let results = values.results(id).map(with_steps).filter(is_whole).filter(is_returned);
        let Some((result, path)) = results.max_by_key(|it| (it.1.steps.len(), std::cmp::Reverse(it.0)))
        else {
            continue;
        };
        found.steps.extend(path.steps);
        estimates.extend(path.estimate);
        let operands = registers.iter().map(|&register| pair_or_single(register, *format)).collect();
        found.calls.push(SlowPath {
            id,
            callee: block.callees[0],
            formula: *formula,
            operands,
            result: real_in(result, *format),
        });
    }
    // The program may use the hardware's estimate for something else too.
    let others = code
        .instructions
        .iter()
        .filter(|at| !found.steps.contains(&at.id()) && !code.arithmetic[at.id()].is_empty());
    let used: Vec<usize> =
        others.flat_map(|at| values.operands(at)).filter_map(|it| values.writer(it)).collect();
    used.iter().filter(|id| estimates.contains(*id)).for_each(|id| _ = found.steps.remove(id));
    found
}

/// The same as [`real_in`], with the lower word of a double.
fn pair_or_single(register: Register, format: Format) -> Real {
    let mut real = real_in(register, format);
    if let (Operand::Register(pair), Register::General(upper @ 1..), Format::F64) =
        (&mut real.operand, register, format)
    {
        (pair.first, pair.count, real.part) = (Register::General(upper - 1), 2, Part::Whole);
    }
    real
}

/// What a slow path computes, in which format, and the registers of its operands. It tests each for a NaN.
fn signature(code: &Code, values: &Values, function: usize) -> (Formula, Format, Vec<Register>) {
    if let Some(format) = code.remainder(function) {
        let numbers = if format == Format::F64 { [5, 7] } else { [4, 5] };
        return (Formula::Remainder, format, numbers.map(Register::General).into());
    }
    let (name, body) = (code.functions[function].mangled_name(), code.functions[function].instructions());
    let formulas =
        [("div_", Formula::Quotient), ("rcp_", Formula::Reciprocal), ("rsqrt_", Formula::ReciprocalRoot)];
    let formula = formulas.into_iter().find(|it| name.contains(it.0)).map_or(Formula::Root, |it| it.1);
    let format = if name.contains("_f32") { Format::F32 } else { Format::F64 };
    let passed = |value: Value| {
        let definition = &values.all[value];
        matches!((definition.source, definition.register), (Source::Passed(_), Register::General(_)))
            .then_some(definition.register)
    };
    let readers: &[Family] = if format == Format::F32 { &[FSETP, MUFU, FADD] } else { &[DSETP] };
    let mut registers = Vec::new();
    for at in body.iter().filter(|at| readers.contains(&at.family())) {
        let upper_words = read_operands(at).into_iter().filter_map(|operand| operand.registers().last());
        for register in upper_words.filter_map(|it| passed(values.read(at.id(), it)?)) {
            registers.extend((!registers.contains(&register)).then_some(register));
        }
    }
    // The reciprocal is taken of the divisor alone, if with another exponent.
    let is_reciprocal =
        |id: &usize| code.arithmetic[*id].iter().any(|it| it.operation == Operation::Reciprocal);
    let reciprocal = body.iter().map(|at| at.id()).find(is_reciprocal);
    let mut open: Vec<Value> =
        reciprocal.map(|id| values.operands(code.instructions[id])).unwrap_or_default();
    let mut seen = FxHashSet::default();
    while let Some(value) = open.pop() {
        if seen.insert(value) {
            open.extend(&values.all[value].inputs);
            open.extend(
                values.writer(value).into_iter().flat_map(|id| values.operands(code.instructions[id])),
            );
        }
    }
    let divisors: Vec<Register> = seen.into_iter().filter_map(passed).collect();
    registers.truncate(if formula == Formula::Quotient { 2 } else { 1 });
    registers.sort_by_key(|register| divisors.contains(register));
    (formula, format, registers)
}

/// The instructions that refine the hardware's estimate of the reciprocal, or reciprocal root, of `operand`.
struct FastPath<'a> {
    code: &'a Code<'a>,
    values: &'a Values,
    operand: Option<Value>,
    steps: FxHashSet<usize>,
    estimate: Option<usize>,
}

impl FastPath<'_> {
    /// Whether `value` comes from the estimate by at most `depth` instructions, which are then steps.
    fn includes(&mut self, value: Value, depth: usize) -> bool {
        let Some(id) = self.values.writer(value).filter(|_| depth > 0) else { return false };
        let is_step = match self.code.arithmetic[id].first() {
            _ if self.steps.contains(&id) => true,
            Some(it) if matches!(it.operation, Operation::Reciprocal | Operation::ReciprocalRoot) => {
                let source = registers_of(&it.sources[0]).first().and_then(|&it| self.values.read(id, it));
                let is_estimate = source.is_some() && source == self.operand;
                self.estimate = self.estimate.or(is_estimate.then_some(id));
                is_estimate
            }
            _ => {
                let operands = self.values.operands(self.code.instructions[id]);
                let earlier =
                    operands.into_iter().filter(|&it| Some(it) != self.operand).collect::<FxHashSet<_>>();
                earlier.into_iter().filter(|&it| self.includes(it, depth - 1)).count() > 0
            }
        };
        self.steps.extend(is_step.then_some(id));
        is_step
    }
}
