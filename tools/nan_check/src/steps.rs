//! Which instructions can make a NaN or an infinity out of finite numbers.
//!
//! The compiler's own sequences pass through both on their way to a right answer, and those steps are left out.

use gpuinst_core::{Arithmetic, Format, Function, Instruction, Operand, Operation, Part, Real, Rounding};

use crate::magnitudes::{self, largest};

/// What is a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// A result that is not finite, from sources that are.
    Plain,
    /// The same for a NaN alone.
    NanOnly,
    /// A NaN from sources that are none. `logf` makes its NaN as `x * inf + inf`.
    NanFromInfinity,
}

#[derive(Clone, Debug)]
pub enum Step {
    Computes(Arithmetic, Rule),
    /// The dividend and the divisor.
    Divides([Real; 2]),
    /// It is the first to read a result of the `wgmma` with this id.
    Reads(Real, usize),
}

/// What is to be checked at the instruction with this index in `block`, which is one of `function`'s.
pub fn of(function: &Function, block: &[Instruction], index: usize) -> Vec<Step> {
    let at = &block[index];
    if let Some(operands) = division(at) {
        return vec![Step::Divides(operands)];
    }
    let step = |arithmetic: Arithmetic| {
        Some(Step::Computes(arithmetic.clone(), rule(function, block, at, &arithmetic)?))
    };
    // One half is computed as two that are alike.
    let mut all = at.arithmetic();
    all.dedup_by(|upper, lower| upper.sources == lower.sources);
    all.into_iter().filter_map(step).collect()
}

/// Whether `function` is the slow part of a division, which has been judged as a whole.
pub fn is_judged(function: &Function) -> bool {
    ["__cuda_sm", "_div_", "f32_slowpath"].iter().all(|part| function.mangled_name().contains(part))
}

fn division(at: &Instruction) -> Option<[Real; 2]> {
    let operands = (at.opcode().family().as_str() == "FCHK").then(|| at.operands())?;
    let [_, a, b] = <[Operand; 3]>::try_from(operands).ok()?;
    Some([a, b].map(|operand| Real::new(operand, Format::F32, Part::Whole)))
}

fn rule(
    function: &Function,
    block: &[Instruction],
    at: &Instruction,
    arithmetic: &Arithmetic,
) -> Option<Rule> {
    let Arithmetic { operation, result, sources, rounding, .. } = arithmetic;
    let is_endless = |source: &Real| matches!(source.operand, Operand::Float(it) if !it.value().is_finite());
    if arithmetic.saturates || magnitudes::holders(result).is_empty() {
        return None;
    }
    if sources.iter().any(is_endless) {
        let is_logarithm =
            *operation == Operation::MultiplyAdd && result.format != Format::F16 && is_endless(&sources[2]);
        return is_logarithm.then_some(Rule::NanFromInfinity);
    }
    match operation {
        Operation::Reciprocal => (!serves_division(function, block, at, &sources[0])).then_some(Rule::Plain),
        Operation::ReciprocalRoot
            if result.format == Format::F64 || serves_root(function, at, arithmetic) =>
        {
            Some(Rule::NanOnly)
        }
        Operation::ReciprocalRoot | Operation::Root | Operation::Exp2 | Operation::Log2 => Some(Rule::Plain),
        Operation::GroupMatrix | Operation::Extreme | Operation::Select => None,
        _ if *rounding == Rounding::Zero => None,
        _ => {
            let worst: Vec<f64> =
                sources.iter().map(|it| magnitudes::fixed(it).unwrap_or(largest(it.format))).collect();
            let rounds_away = *rounding != Rounding::Nearest && sources.len() > 1;
            let is_safe =
                !rounds_away && magnitudes::of_result(*operation, &worst)? <= largest(result.format);
            (!is_safe).then_some(Rule::Plain)
        }
    }
}

/// The instructions of `function` before `at`, the nearest first, and those after it.
fn around<'a>(function: &Function<'a>, at: &Instruction) -> [Vec<&'a Instruction>; 2] {
    /// The steps of one sequence may be spread among the program's other work.
    const REACH: usize = 200;
    let (before, after) = function.instructions().split_at(at.id() - function.instructions()[0].id());
    [before.iter().rev().take(REACH).collect(), after[1..].iter().take(REACH).collect()]
}

/// Whether the reciprocal of `source` is for a division of floats, or of integers, which may never be used.
fn serves_division(function: &Function, block: &[Instruction], at: &Instruction, source: &Real) -> bool {
    let holders = magnitudes::holders(source);
    let is_divisor =
        |other| division(other).is_some_and(|[_, divisor]| magnitudes::holders(&divisor) == holders);
    let [before, _] = around(function, at);
    let maker =
        before.into_iter().find(|other| !(other.writes() & at.reads()).iter().all(|it| it.is_predicate()));
    let is_integer = |it: &Arithmetic| it.operation == Operation::FromInteger && it.rounding == Rounding::Up;
    block.iter().any(is_divisor) || maker.is_some_and(|maker| maker.arithmetic().iter().any(is_integer))
}

/// Whether `1 / sqrt(x)` is on the way to `sqrt(x)`, for which it is infinite at 0.
fn serves_root(function: &Function, at: &Instruction, root: &Arithmetic) -> bool {
    /// `sqrtf` adds this to the bits of `x`, to see whether they are in its range.
    const RANGE_CHECK: u32 = 0xd00_0000_u32.wrapping_neg();
    let (x, inverse) = (magnitudes::holders(&root.sources[0]), magnitudes::holders(&root.result));
    let multiplies = |other: &Arithmetic| {
        let factors: Vec<_> = other.sources.iter().map(magnitudes::holders).collect();
        matches!(other.operation, Operation::Multiply(_))
            && factors.contains(&x)
            && factors.contains(&inverse)
    };
    let checks_range = |other: &&Instruction| {
        let is_constant =
            |operand: &Operand| matches!(*operand, Operand::Integer(it) if it as u32 == RANGE_CHECK);
        other.operands().iter().any(is_constant)
    };
    let [before, after] = around(function, at);
    after.iter().any(|other| other.arithmetic().iter().any(multiplies))
        || before.iter().take(12).chain(after.iter().take(12)).any(checks_range)
}
