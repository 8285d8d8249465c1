//! The encodings of added instructions.

use super::Generation::{self, Blackwell, Hopper, Turing};
use crate::arch::abi::{PT, RZ};
use crate::arch::op::{Op, Threshold, Value};
use crate::arch::word::Word;
use crate::types::{Format, Guard, Limit, Part, Refusal, Register};

/// The opcode with the three usual operand fields, the last of which may be an immediate.
fn word(form: u64, first: u8, second: u8, third: impl Into<u64>, high: u64) -> Word {
    Word::new(form | u64::from(first) << 16 | u64::from(second) << 24 | third.into() << 32, high)
}

/// `op` must be among those that the architecture's `Features` allow.
pub fn encode(generation: Generation, op: Op) -> Result<Word, Refusal> {
    let urz = generation.urz();
    let control = |form, barrier| word(form, barrier, 0, 0_u8, 0x380_0000);
    let (result, wide) = (|p: u8| u64::from(p) << 17, u64::from);
    let size = |is_pair| if is_pair { 0xa00 } else { 0x800 };
    let local = |word: Word, bytes: i32| word.put(40, 24, i64::from(bytes) as u64);
    let condition = |guard: Guard| guard.predicate.number() | u8::from(guard.negated) << 3;
    Ok(match op {
        Op::Nop | Op::Wait => Word::new(0x918, 0),
        Op::Branch => control(0x947, 0),
        Op::BranchIfAll => control(0x947, 0).put(32, 2, 1),
        Op::BranchIfAny => control(0x947, 0).put(32, 2, 1).put(84, 1, 1),
        Op::BranchIfConverged => match generation {
            Turing => word(0x947, 0, 0, 3_u8, 0x380_0000),
            Blackwell => word(0x947, 0, urz, 3_u8, 0xb84_0000),
            _ => word(0x947, 0, urz | 1 << 6, 3_u8, 0xb80_0000),
        },
        Op::BranchIfUniform(guard) => word(0x547, 0, condition(guard), 1_u8, 0xb80_0000),
        Op::Call => Word::new(0x944, 0x3c0_0000),
        Op::ReturnAddress(r) => word(0x94e, r, 0, 0_u8, 0),
        Op::OwnAddress(r) => word(0x34e, r, 0, 0_u8, 0),
        Op::Return(r, bytes) => {
            generation.with_distance(word(0x950, 0, r, 0_u8, 0x3e0_0000), bytes.into())?
        }
        Op::ClearBarrier(barrier) => word(0x355, RZ, barrier, 0_u8, 0x10_0000),
        Op::StartBarrier(barrier) => control(0x945, barrier),
        Op::AwaitBarrier(barrier) => control(0x941, barrier),
        Op::Exit => control(0x94d, 0),
        Op::Elect(p) => word(0x82f, urz, 0, 0_u8, 0x380_0000 | result(p)),

        Op::AtomicAdd(u, offset, bytes, r) => {
            let scope = if generation == Turing { 0x1_4000 } else { 0xe000 };
            let atomic = word(0x98e, 0, offset, r, 0x810_0500 | scope | wide(u));
            atomic.put_signed(40, 24, bytes as i64, "a counter's offset")?
        }
        Op::StoreLocal(Register::Uniform(u), bytes, r, is_pair) => {
            local(word(0x987, 0, RZ, r, 0x810_0000 | size(is_pair) | wide(u)), bytes)
        }
        Op::LoadLocal(r, Register::Uniform(u), bytes, is_pair) => {
            local(word(0x983, r, RZ, u, 0x810_0000 | size(is_pair)), bytes)
        }
        Op::StoreLocal(base, bytes, r, is_pair) => {
            local(word(0x387, 0, base.number(), r, 0x10_0000 | size(is_pair)), bytes)
        }
        Op::LoadLocal(r, base, bytes, is_pair) => {
            local(word(0x983, r, base.number(), 0_u8, 0x10_0000 | size(is_pair)), bytes)
        }
        Op::LoadConstant(r, bank, bytes, is_pair) => {
            word(0xb82, r, RZ, 0_u8, size(is_pair)).put(38, 16, bytes.into()).put(54, 5, bank.into())
        }
        Op::LoadIndexed(r, index, bytes) => {
            word(0xb82, r, index, 0_u8, size(false)).put(38, 16, bytes.into())
        }
        Op::LoadUniform(u, bank, bytes, is_pair) if generation == Blackwell => {
            let load = word(0x7ac, u, urz, 0_u8, 0x800_0000 | size(is_pair));
            load.put(37, 17, bytes.into()).put(54, 5, bank.into())
        }
        Op::LoadUniform(u, bank, bytes, is_pair) => {
            word(0xab9, u, 0, 0_u8, size(is_pair)).put(38, 16, bytes.into()).put(54, 5, bank.into())
        }
        Op::LowerLanes(r) => word(0x919, r, 0, 0_u8, 0x3900),
        Op::ClusterSize(r) => word(0x805, r, 0, 0_u8, 0x8a00),
        Op::SmId(u) => word(0x9c3, u, 0, 0_u8, 0x4300),
        Op::BlockX(u) => word(0x9c3, u, 0, 0_u8, 0x2500),

        Op::Set(r, value) => word(0x802, r, 0, value, 0xf00),
        Op::Move(r, from) => word(0x202, r, 0, from, 0xf00),
        Op::FromUniform(r, u) => word(0xc02, r, 0, u, 0x800_0f00),
        Op::FromPredicate(r, p) => word(0x807, r, RZ, 1_u8, 0x400_0000 | wide(p) << 23),
        Op::PackPredicates(r, mask) => word(0x803, r, RZ, mask, 0),
        Op::Add(r, a, value) => word(0x810, r, a, value, 0x7ff_e0ff),
        Op::AddUniform(r, u) => word(0xc10, r, r, u, 0xfff_e0ff),
        Op::MultiplyAdd(r, a, factor, c) => word(0x824, r, a, factor, 0x78e_0000 | wide(c)),
        Op::WideMultiplyAdd(r, a, factor, is_signed) => {
            word(0x825, r, a, factor, 0x78e_0000 | u64::from(is_signed) << 9 | wide(r))
        }
        Op::And(p, r, a, mask) => word(0x812, r, a, mask, 0x780_c0ff | result(p)),
        Op::AndUniform(r, u) => word(0xc12, r, r, u, 0xf8e_c0ff),
        Op::OrUniform(p, r, a, u) => word(0xc12, r, a, u, 0xf80_fcff | result(p)),
        Op::ShiftRight(r, bits) => word(0x219, r, r, bits, 0x1eff),
        Op::Byte(r, a, byte) => word(0x816, r, a, 0x4440 | byte, RZ.into()),
        Op::CountBits(r) => word(0x309, r, 0, r, 0),
        Op::AtLeast(p, r, value) => word(0x80c, 0, r, value, 0x3f0_6070 | result(p)),
        Op::Equal(p, r, value, and) => {
            word(0x80c, 0, r, value, 0x70_2070 | result(p) | wide(and.map_or(PT, condition)) << 23)
        }
        Op::EitherNonzero(p, a, b) => word(0x212, RZ, a, b, 0x780_fcff | result(p)),
        Op::NonzeroOrFalse(p, u) => word(0xc12, RZ, RZ, u, 0xc00_fcff | result(p) | wide(p) << 23),
        Op::AnyFalse(p) => word(0x806, RZ, 0, 0_u8, 0x400_0100 | result(p) | wide(p) << 23),
        Op::Within(p, and, r, format, part, limit) => {
            compare(r, format, part, limit).put(81, 3, p.into()).put(84, 3, PT.into()).put(87, 3, and.into())
        }
        Op::AnyBits(p, or, r, mask) => {
            word(0x812, RZ, r, mask, 0xc0ff | result(p) | wide(condition(or)) << 23)
        }
        Op::Beyond(p, or, r, Threshold { value, is_upper, is_signed, lower_half }) => {
            let high = 0x70_0400 | u64::from(is_signed) << 9 | result(p) | wide(condition(or)) << 23;
            let compare = match value {
                Value::InBank(bank, offset) => {
                    word(0xa0c, 0, r, 0_u8, high).put(38, 16, offset.into()).put(54, 5, bank.into())
                }
                Value::Uniform(u) => word(0xc0c, 0, r, u, 0x800_0000 | high),
            };
            let compare =
                compare.put(68, 3, lower_half.unwrap_or(PT).into()).put(72, 1, lower_half.is_some().into());
            compare.put(76, 3, if is_upper { 4 } else { 1 }) // `GT` or `LT`
        }

        Op::USet(u, value) => word(0x882, u, 0, value, 0),
        Op::ToUniform(u, r) => word(if generation < Hopper { 0x3c2 } else { 0x2ca }, u, r, 0_u8, 0xe_0000),
        Op::UAdd(u, value) => word(0x890, u, u, value, 0xfff_e000 | wide(urz)),
        Op::UMultiply(u, factor) => word(0x8a4, u, u, factor, 0xf8e_0200 | wide(urz)),
        Op::UMultiplyAdd(u, a, factor, false) => word(0x8a4, u, a, factor, 0xf8e_0200 | wide(u)),
        Op::UMultiplyAdd(u, a, factor, true) => word(0x8a5, u, a, factor, 0xf8e_0000 | wide(u)),
        Op::UIndex(u, a, b) => word(0x2a5, u, a, b, 0xf8e_0000 | wide(u)),
        Op::UAnd(u, mask) => word(0x292, u, u, mask, 0xf8e_c000 | wide(urz)),
        Op::UXor(u, mask) => word(0x292, u, u, mask, 0xf8e_3c00 | wide(urz)),
        Op::UShiftRight(u, bits) => word(0x899, u, urz, bits, 0x801_1600 | wide(u)),
        Op::UCountBits(u) => word(0x2bf, u, 0, u, 0x800_0000),
        Op::UNonzero(p, u) => word(0x88c, 0, u, 1_u8, 0xbf0_6070 | result(p)),
        Op::UPackPredicates(u, mask) => word(0x883, u, urz, mask, 0x800_0000),
        Op::UUnpackPredicates(u, mask) => word(0x884, 0, u, mask, 0x800_0000),
        Op::Ballot(u, guard) => word(0x886, u, 0, 0_u8, 0xe_0100 | wide(condition(guard)) << 23),
    })
}

/// `FSETP` or `HSETP2` without its predicates. The upper word of a double compares like a float.
fn compare(r: u8, format: Format, part: Part, limit: Limit) -> Word {
    let (value, twice) = (limit.value(), |half: u64| half << 16 | half);
    let (form, immediate) = match format {
        Format::F64 => (0x80b, value.to_bits() >> 63 << 31 | (value.abs().to_bits() >> 32).min(0x7f80_0000)),
        Format::F32 => (0x80b, truncated(value, 8, 23)),
        Format::F16 => (0x434, twice(truncated(value, 5, 10))),
        Format::Bf16 => (0x434, twice(truncated(value, 8, 7))),
    };
    let is_upper = matches!(limit, Limit::Below(_) | Limit::MagnitudeBelow(_));
    let is_magnitude = matches!(limit, Limit::MagnitudeBelow(_) | Limit::MagnitudeAbove(_));
    let comparison = if is_upper { 1 } else { 4 }; // `LT` or `GT`
    let word = word(form, 0, r, immediate, 0).put(73, 1, is_magnitude.into()).put(76, 4, comparison);
    match (word.put(65, 1, (format == Format::Bf16).into()), part) {
        (word, _) if !format.is_half() => word,
        (word, Part::Whole) => word.put(71, 1, 1),
        (word, Part::Lower) => word.put(74, 2, 2),
        (word, Part::Upper) => word.put(74, 2, 3),
    }
}

/// The bits of `value` in a narrower format, rounded towards zero, and infinite beyond the format's range.
/// What is strictly on one side of that is on the same side of `value`.
fn truncated(value: f64, exponent_bits: u32, fraction_bits: u32) -> u64 {
    let (bias, magnitude) = ((1 << (exponent_bits - 1)) - 1, value.abs());
    let exponent = ((magnitude.to_bits() >> 52) as i32 - 1023).max(1 - bias);
    let bits = match exponent > bias {
        true => (2 * bias as u64 + 1) << fraction_bits,
        false => {
            let units = magnitude * 2_f64.powi(fraction_bits as i32 - exponent);
            (((exponent + bias - 1) as u64) << fraction_bits) + units as u64
        }
    };
    u64::from(value.is_sign_negative()) << (exponent_bits + fraction_bits) | bits
}

#[cfg(test)]
mod tests {
    use super::truncated;

    #[test]
    fn limits_are_rounded_towards_zero() {
        for float in [0.0, 1.0, -0.1, 1e-40, f32::MAX, f32::MIN_POSITIVE, f32::NEG_INFINITY] {
            assert_eq!(truncated(float.into(), 8, 23), float.to_bits().into(), "{float}");
            assert_eq!(truncated(float.into(), 8, 7), (float.to_bits() >> 16).into(), "{float}");
        }
        let halves =
            [(1.0, 0x3c00), (-128.0, 0xd800), (65535.0, 0x7bff), (65536.0, 0x7c00), (1e-7, 1), (1e-9, 0)];
        for (value, bits) in halves {
            assert_eq!(truncated(value, 5, 10), bits, "{value}");
        }
    }
}
