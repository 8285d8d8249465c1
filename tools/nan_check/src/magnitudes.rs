//! How large the numbers of the program can get, and where they lie.

use gpuinst_core::{Format, Holder, Operand, Operation, Part, Real};

/// No matrix instruction sums more products for one result.
const MOST_TERMS: f64 = 16.0;

pub fn largest(format: Format) -> f64 {
    match format {
        Format::F16 => 65504.0,
        Format::Bf16 => f32::from_bits(0x7f7f_0000).into(),
        Format::F32 => f32::MAX.into(),
        _ => f64::MAX,
    }
}

/// The magnitude of an immediate, or of `RZ`.
pub fn fixed(real: &Real) -> Option<f64> {
    match real.operand {
        Operand::Float(value) => Some(value.value().abs()),
        Operand::Register(it) if it.count == 0 => Some(0.0),
        _ => None,
    }
}

/// The words that hold the exponents of `real`, which has several if it is a matrix.
pub fn holders(real: &Real) -> Vec<Holder> {
    let is_pair = real.format == Format::F64 && real.part == Part::Whole;
    match real.operand {
        Operand::Register(it) => it
            .registers()
            .skip(is_pair.into())
            .step_by(1 + usize::from(is_pair))
            .map(Holder::Register)
            .collect(),
        Operand::Constant { bank, offset, .. } => {
            vec![Holder::Bank { bank, offset: offset + 4 * u16::from(is_pair) }]
        }
        _ => Vec::new(),
    }
}

/// The greatest magnitude of a finite result from sources of at most these. `None` where that takes more.
pub fn of_result(operation: Operation, sources: &[f64]) -> Option<f64> {
    Some(match (operation, sources) {
        (Operation::Add, [a, b]) => a + b,
        (Operation::Multiply(power), [a, b]) => a * b * 2_f64.powi(power.into()),
        (Operation::MultiplyAdd, [a, b, c]) => a * b + c,
        (Operation::WarpMatrix, [a, b, c]) => MOST_TERMS * a * b + c,
        (Operation::Convert, [a]) => *a,
        (Operation::Round, [a]) => a.ceil(),
        (Operation::Extreme | Operation::Select, _) => sources.iter().copied().fold(0.0, f64::max),
        (Operation::FromInteger, _) => u64::MAX as f64,
        (Operation::Circular | Operation::Tanh, _) => 1.0,
        _ => return None,
    })
}
