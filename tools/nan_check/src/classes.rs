//! The kinds of numbers that are not finite, and the formats in which bits may hold them.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

use gpuinst_core::{Format, Sign};

/// A set of NaN and the two infinities. The bits are those of nan_numbers.cuh.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Classes(u8);

impl Classes {
    pub const NONE: Self = Self(0);
    pub const NAN: Self = Self(1);
    pub const PLUS: Self = Self(2);
    pub const MINUS: Self = Self(4);
    pub const INFINITE: Self = Self(6);
    pub const ALL: Self = Self(7);

    pub fn from_bits(bits: u8) -> Self {
        Self(bits) & Self::ALL
    }

    pub fn bits(self) -> u8 {
        self.0
    }

    pub fn of(value: f64) -> Self {
        match value {
            _ if value.is_nan() => Self::NAN,
            f64::INFINITY => Self::PLUS,
            f64::NEG_INFINITY => Self::MINUS,
            _ => Self::NONE,
        }
    }

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub fn meets(self, other: Self) -> bool {
        !(self & other).is_empty()
    }

    /// Itself if `condition` holds, and else none.
    pub fn only_if(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }

    /// With both infinities, if it has one.
    pub fn either_sign(self) -> Self {
        self | Self::INFINITE.only_if(self.meets(Self::INFINITE))
    }
}

impl BitOr for Classes {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Classes {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for Classes {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Classes {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// What an operation may turn each class of one operand into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Carry {
    pub nan: Classes,
    pub plus: Classes,
    pub minus: Classes,
}

impl Carry {
    pub const NOTHING: Self = Self { nan: Classes::NONE, plus: Classes::NONE, minus: Classes::NONE };
    pub const NAN: Self = Self { nan: Classes::NAN, ..Self::NOTHING };
    pub const SAME: Self = Self { plus: Classes::PLUS, minus: Classes::MINUS, ..Self::NAN };
    pub const EITHER_SIGN: Self = Self { plus: Classes::INFINITE, minus: Classes::INFINITE, ..Self::NAN };

    pub fn negated(self) -> Self {
        Self { plus: self.minus, minus: self.plus, ..self }
    }

    /// For an operand to which `sign` is applied first.
    pub fn after(self, sign: Sign) -> Self {
        let carry = if sign.negated { self.negated() } else { self };
        if sign.absolute { Self { minus: carry.plus, ..carry } } else { carry }
    }

    /// The same, where an infinity may also give a NaN.
    pub fn or_nan(self) -> Self {
        Self { plus: self.plus | Classes::NAN, minus: self.minus | Classes::NAN, ..self }
    }

    /// The same, where no infinity gives a NaN.
    pub fn without_new_nan(self) -> Self {
        Self { plus: self.plus - Classes::NAN, minus: self.minus - Classes::NAN, ..self }
    }

    fn each(self) -> [(Classes, Classes); 3] {
        [(Classes::NAN, self.nan), (Classes::PLUS, self.plus), (Classes::MINUS, self.minus)]
    }

    /// What `operand` may become.
    pub fn forward(self, operand: Classes) -> Classes {
        self.each().into_iter().fold(Classes::NONE, |all, (from, to)| all | to.only_if(operand.meets(from)))
    }

    /// The operand classes that may become `result`.
    pub fn backward(self, result: Classes) -> Classes {
        self.each().into_iter().fold(Classes::NONE, |all, (from, to)| all | from.only_if(result.meets(to)))
    }
}

/// What the bits of a register mean. The numbers are those of nan_numbers.cuh.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// The upper word of a double.
    F64,
    F32,
    F16,
    Bf16,
    E4m3,
    E5m2,
    /// Any format of 8 bits whose one NaN is in the place of minus zero.
    Fnuz,
}

impl Encoding {
    pub const ALL: [Self; 7] =
        [Self::F64, Self::F32, Self::F16, Self::Bf16, Self::E4m3, Self::E5m2, Self::Fnuz];

    pub fn of(format: Format) -> Self {
        match format {
            Format::F64 => Self::F64,
            Format::F16 => Self::F16,
            Format::Bf16 => Self::Bf16,
            _ => Self::F32,
        }
    }

    /// `None` for those of 8 bits.
    pub fn format(self) -> Option<Format> {
        [Format::F64, Format::F32, Format::F16, Format::Bf16].get(self as usize).copied()
    }

    pub fn bytes(self) -> u32 {
        [8, 4, 2, 2, 1, 1, 1][self as usize]
    }
}

/// A set of encodings. It is empty for what no floating-point instruction has made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Encodings(u8);

impl Encodings {
    pub fn contains(self, encoding: Encoding) -> bool {
        self.0 >> encoding as u8 & 1 != 0
    }

    /// What the upper half of such bits is.
    pub fn halved(self) -> Self {
        let others = Self(self.0 & !Self::from(Encoding::F32).0);
        if others == self { self } else { others | Encoding::Bf16.into() }
    }

    /// Without those that fill a word.
    pub fn narrow(self) -> Self {
        Self(self.0 & !(Self::from(Encoding::F64) | Encoding::F32.into()).0)
    }

    /// Its one member, unless it has none or several.
    pub fn only(self) -> Option<Encoding> {
        self.iter().next().filter(|_| self.0.is_power_of_two())
    }

    pub fn iter(self) -> impl Iterator<Item = Encoding> {
        Encoding::ALL.into_iter().filter(move |&encoding| self.contains(encoding))
    }
}

impl From<Encoding> for Encodings {
    fn from(encoding: Encoding) -> Self {
        Self(1 << encoding as u8)
    }
}

impl BitOr for Encodings {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
