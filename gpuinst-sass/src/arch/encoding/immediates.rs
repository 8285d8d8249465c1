//! The ways to read the 32 bits of an immediate.

use crate::types::{Float, Opcode, Operand};

/// The operands that `bits` stand for. `kind` is a letter of `layouts.txt`.
pub(super) fn read(kind: &str, bits: u32, opcode: Opcode) -> Vec<Operand> {
    let float = |value| Operand::Float(Float::new(value));
    let is_bfloat = opcode.has_modifier("BF16_V2");
    let half = |bits: u32| float(if is_bfloat { bfloat(bits) } else { half(bits) });
    match kind {
        "s" => vec![Operand::Integer((bits as i32).into())],
        "f" => vec![float(single(bits))],
        "d" => vec![float(f64::from_bits(u64::from(bits) << 32))],
        "h" => vec![half(bits >> 16), half(bits)],
        "e" => vec![half(bits)],
        "b" => vec![float(bfloat(bits))],
        "t" => read(source_kind(opcode), bits, opcode),
        _ => vec![Operand::Integer(bits.into())],
    }
}

/// The kind of what a conversion or `MUFU` takes, which is the last type among its modifiers.
fn source_kind(opcode: Opcode) -> &'static str {
    let kind = |modifier| match modifier {
        "F64" | "RCP64H" | "RSQ64H" => Some("d"),
        "F32" => Some("f"),
        "F16" => Some("e"),
        "BF16" => Some("b"),
        _ => None,
    };
    opcode.modifiers().filter_map(kind).last().unwrap_or("f")
}

/// A cast need not keep the sign of a NaN.
fn single(bits: u32) -> f64 {
    f64::from(f32::from_bits(bits)).copysign(if bits >> 31 == 1 { -1.0 } else { 1.0 })
}

fn bfloat(bits: u32) -> f64 {
    single(bits << 16)
}

fn half(bits: u32) -> f64 {
    let (exponent, fraction) = ((bits >> 10 & 31) as i32, f64::from(bits & 0x3ff));
    let magnitude = match exponent {
        0 => fraction * 2_f64.powi(-24),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        _ => (1024.0 + fraction) * 2_f64.powi(exponent - 25),
    };
    magnitude.copysign(if bits >> 15 & 1 == 1 { -1.0 } else { 1.0 })
}
