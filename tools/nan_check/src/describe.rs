//! Says what an instruction has computed.

use gpuinst_core::{Format, Instruction, Operation};

use crate::classes::Classes;
use crate::origins::Origin;
use crate::slow_paths::Formula;
use crate::watches::Role;

/// The shortest text that tells `value` from the other numbers of its format.
fn number(value: f64, is_double: bool) -> String {
    if is_double || f64::from(value as f32) != value {
        format!("{value:?}")
    } else {
        format!("{:?}", value as f32)
    }
}

/// `at` is the instruction of `origin`.
pub fn describe(at: &Instruction, origin: &Origin) -> String {
    let result = match origin.sample {
        Some(sample) => format!("{:?}", sample.result),
        None if origin.is_nan() => "NaN".into(),
        None => if origin.class == Classes::MINUS { "-inf" } else { "inf" }.into(),
    };
    let arithmetic = at.arithmetic().into_iter().next();
    let is_double =
        arithmetic.as_ref().and_then(|it| it.sources.first()).is_some_and(|it| it.format == Format::F64);
    let [a, b, c] = match origin.sample {
        Some(sample) => sample.operands.map(|value| number(value, is_double)),
        None => ["x", "y", "z"].map(String::from),
    };
    let sum = match (&origin.role, arithmetic.map(|it| it.operation)) {
        (Role::Deferred(_), Some(Operation::WarpMatrix | Operation::GroupMatrix)) => {
            "A * B + C, whose operands were not seen,".into()
        }
        (_, Some(Operation::FromInteger)) => "converting an integer".into(),
        (Role::Deferred(_), _) => "a step between two matrix products, whose operands were not seen,".into(),
        (Role::SlowPath(Formula::Quotient), _) => format!("{a} / {b}"),
        (Role::SlowPath(Formula::Remainder), _) => format!("the remainder of {a} / {b}"),
        (Role::SlowPath(Formula::Reciprocal), _) | (Role::Arithmetic, Some(Operation::Reciprocal)) => {
            format!("1 / {a}")
        }
        (Role::SlowPath(Formula::Root), _) | (Role::Arithmetic, Some(Operation::Root)) => {
            format!("sqrt({a})")
        }
        (Role::SlowPath(Formula::ReciprocalRoot), _)
        | (Role::Arithmetic, Some(Operation::ReciprocalRoot)) => format!("1 / sqrt({a})"),
        (Role::Function { has_argument: true }, _) => format!("a library function, at {a},"),
        (Role::Function { has_argument: false }, _) => "a library function".into(),
        (Role::Conversion, _) => format!("converting a magnitude of {} to 8 bits", a.trim_start_matches('-')),
        (Role::Atomic(_), _) => format!("adding {a} to the sum in memory"),
        (_, Some(Operation::Add)) => format!("{a} + {b}"),
        (_, Some(Operation::Multiply(0))) => format!("{a} * {b}"),
        (_, Some(Operation::Multiply(power))) => format!("{a} * {b} * 2^{power}"),
        (_, Some(Operation::MultiplyAdd)) => format!("{a} * {b} + {c}"),
        (_, Some(Operation::Exp2)) => format!("exp2({a})"),
        (_, Some(Operation::Log2)) => format!("log2({a})"),
        (_, Some(Operation::Circular)) => format!("the sine or cosine of {a}"),
        (_, Some(Operation::WarpMatrix)) => format!("A * B + C, with magnitudes up to {a}, {b} and {c},"),
        _ => format!("converting {a}"),
    };
    format!("{} at offset {:#06x}: {sum} gives {result}", at.opcode(), at.offset())
}
