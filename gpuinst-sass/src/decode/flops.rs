//! The floating-point operations that an instruction performs.

use super::arithmetic::{Arithmetic, Operation, Real};
use crate::types::{Family, Format, Opcode, Operand};

/// The additions and multiplications of one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Flops {
    /// For each thread that executes it with a true guard. A matrix product is shared evenly among its threads.
    pub per_thread: u32,
    /// That of its operands. For a matrix product it is that of the factors.
    pub precision: Precision,
    /// Whether it runs on the tensor cores.
    pub is_tensor: bool,
}

/// The kinds of numbers that have their own peak rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
#[allow(missing_docs, reason = "these are the usual names")]
pub enum Precision {
    Fp64,
    Fp32,
    Tf32,
    Fp16,
    Bf16,
    Fp8,
    /// Only for a matrix product.
    Int8,
}

impl Precision {
    /// As in `bf16`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Fp64 => "fp64",
            Self::Fp32 => "fp32",
            Self::Tf32 => "tf32",
            Self::Fp16 => "fp16",
            Self::Bf16 => "bf16",
            Self::Fp8 => "fp8",
            Self::Int8 => "int8",
        }
    }
}

fn is_zero_register(operand: &Operand) -> bool {
    matches!(operand, Operand::Register(register) if register.count == 0)
}

pub(super) fn of_product(opcode: Opcode, operands: &[Operand]) -> Option<Flops> {
    // ptxas ends a group of `wgmma` with one that writes nothing.
    let matrix = opcode.matrix().filter(|_| !operands.first().is_some_and(is_zero_register))?;
    let has = |modifier| opcode.has_modifier(modifier);
    let precision = match Family::of(opcode) {
        Family::DMMA => Precision::Fp64,
        Family::HMMA | Family::HGMMA if has("TF32") => Precision::Tf32,
        Family::HMMA | Family::HGMMA if has("BF16") => Precision::Bf16,
        Family::HMMA | Family::HGMMA => Precision::Fp16,
        Family::QMMA | Family::QGMMA => Precision::Fp8,
        Family::IMMA | Family::IGMMA if has("S8") || has("U8") => Precision::Int8,
        _ => return None,
    };
    let terms = if matrix.is_sparse { matrix.k / 2 } else { matrix.k };
    // With `HMMA.884` a warp computes four products, in four steps if the results are floats, and else in two.
    let products = 1 + u32::from(opcode.as_str().starts_with("HMMA.884.F16"));
    let per_thread = products * 2 * matrix.m * matrix.n * terms / matrix.threads;
    Some(Flops { per_thread, precision, is_tensor: true })
}

pub(super) fn of_arithmetic(mut halves: Vec<Arithmetic>) -> Option<Flops> {
    // Code for a single half computes it in both.
    halves.dedup_by(|upper, lower| upper.sources == lower.sources);
    let precision = match halves.first()?.result.format {
        Format::F64 => Precision::Fp64,
        Format::F32 => Precision::Fp32,
        Format::F16 => Precision::Fp16,
        Format::Bf16 => Precision::Bf16,
    };
    let per_thread = halves.iter().map(operations).sum();
    (per_thread > 0).then_some(Flops { per_thread, precision, is_tensor: false })
}

/// ptxas also uses these instructions to move, negate and convert numbers, and spreads additions and multiplications of
/// halves over two units by writing them as `a * 1 + b` and `a * b - 0`.
fn operations(Arithmetic { operation, sources, .. }: &Arithmetic) -> u32 {
    let is_zero = |it: &Real| is_zero_register(&it.operand);
    let is_one = |it: &Real| matches!(it.operand, Operand::Float(number) if number.value() == 1.0);
    let is_minus_zero =
        |it: &Real| matches!(it.operand, Operand::Register(it) if it.count == 0 && it.sign.negated);
    match (operation, &sources[..]) {
        (Operation::Add, [a, b]) => (!is_minus_zero(a) && !is_minus_zero(b)).into(),
        (Operation::Multiply(_), [_, _]) => 1,
        (Operation::MultiplyAdd, [a, b, _]) if is_zero(a) || is_zero(b) => 0,
        (Operation::MultiplyAdd, [_, b, c]) => u32::from(!is_one(b)) + u32::from(!is_minus_zero(c)),
        _ => 0,
    }
}
