//! Registers and predicates, one at a time and in sets.

use std::fmt;
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

/// A register or predicate. The constant ones (`RZ`, `URZ`, `PT`, `UPT`) are never in a set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Register {
    /// `R0` to `R254`, one for each thread.
    General(u8),
    /// `UR0` to `UR62`, or to `UR79` on Blackwell, one for each warp.
    Uniform(u8),
    /// `P0` to `P6`, one for each thread.
    Predicate(u8),
    /// `UP0` to `UP6`, one for each warp.
    UniformPredicate(u8),
}

impl Register {
    /// The general register that is always 0.
    pub const RZ: Self = Self::General(255);
    /// The uniform register that is always 0.
    pub const URZ: Self = Self::Uniform(255);

    /// The most uniform registers that any architecture has.
    pub(crate) const UNIFORM_COUNT: u8 = 80;
    const UNIFORM: usize = 256;
    const PREDICATE: usize = 336;
    const UNIFORM_PREDICATE: usize = 344;

    /// The register after it in its file.
    pub fn next(self) -> Self {
        self.with_number(self.number().saturating_add(1))
    }

    /// Its number within its file: 5 for `R5`.
    pub fn number(self) -> u8 {
        let (Self::General(n) | Self::Uniform(n) | Self::Predicate(n) | Self::UniformPredicate(n)) = self;
        n
    }

    /// Whether it belongs to the warp and not to a thread, as `UR5` and `UP0` do.
    pub fn is_uniform(self) -> bool {
        matches!(self, Self::Uniform(_) | Self::UniformPredicate(_))
    }

    /// Whether it holds one bit, as `P0` and `UP0` do.
    pub fn is_predicate(self) -> bool {
        matches!(self, Self::Predicate(_) | Self::UniformPredicate(_))
    }

    /// This register, and the next one too if `is_pair`.
    pub(crate) fn halves(self, is_pair: bool) -> impl Iterator<Item = Self> {
        [self, self.next()].into_iter().take(1 + usize::from(is_pair))
    }

    /// This register and the next one.
    pub(crate) fn pair(self) -> RegisterSet {
        self.halves(true).collect()
    }

    pub(crate) fn with_number(self, number: u8) -> Self {
        match self {
            Self::General(_) => Self::General(number),
            Self::Uniform(_) => Self::Uniform(number),
            Self::Predicate(_) => Self::Predicate(number),
            Self::UniformPredicate(_) => Self::UniformPredicate(number),
        }
    }

    /// `RZ`, `URZ`, `PT` or `UPT`, whichever is in its file.
    pub(crate) fn constant(self) -> Self {
        self.with_number(if self.is_predicate() { 7 } else { 255 })
    }

    pub(crate) fn is_constant(self) -> bool {
        self == self.constant()
    }

    /// The registers in its file, without the constant one.
    pub(crate) fn file_size(self) -> u8 {
        match self {
            Self::General(_) => 255,
            Self::Uniform(_) => Self::UNIFORM_COUNT,
            Self::Predicate(_) | Self::UniformPredicate(_) => 7,
        }
    }

    fn prefix(self) -> &'static str {
        match self {
            Self::General(_) => "R",
            Self::Uniform(_) => "UR",
            Self::Predicate(_) => "P",
            Self::UniformPredicate(_) => "UP",
        }
    }

    /// The first register of the file with this prefix: `UR0` for `UR`.
    pub(crate) fn first_of(prefix: &str) -> Option<Self> {
        let firsts = [Self::General(0), Self::Uniform(0), Self::Predicate(0), Self::UniformPredicate(0)];
        firsts.into_iter().find(|first| first.prefix() == prefix)
    }

    /// Its place in a set, or `None` if it is a constant or does not exist.
    fn bit(self) -> Option<usize> {
        let first = match self {
            Self::General(_) => 0,
            Self::Uniform(_) => Self::UNIFORM,
            Self::Predicate(_) => Self::PREDICATE,
            Self::UniformPredicate(_) => Self::UNIFORM_PREDICATE,
        };
        (self.number() < self.file_size()).then_some(first + usize::from(self.number()))
    }

    fn from_bit(bit: usize) -> Self {
        match bit {
            Self::UNIFORM_PREDICATE.. => Self::UniformPredicate((bit - Self::UNIFORM_PREDICATE) as u8),
            Self::PREDICATE.. => Self::Predicate((bit - Self::PREDICATE) as u8),
            Self::UNIFORM.. => Self::Uniform((bit - Self::UNIFORM) as u8),
            _ => Self::General(bit as u8),
        }
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.prefix(), self.number()) {
            (prefix, number) if !self.is_constant() => write!(f, "{prefix}{number}"),
            (prefix, _) => write!(f, "{prefix}{}", if self.is_predicate() { "T" } else { "Z" }),
        }
    }
}

/// The condition under which an instruction takes effect: `@P0`, `@!UP1`, `@!PT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Guard {
    /// A predicate or a uniform predicate. Number 7 is the one that is always true.
    pub predicate: Register,
    /// Whether the instruction takes effect where the predicate is false.
    pub negated: bool,
}

impl Guard {
    /// `@P0` for the number 0.
    pub(crate) fn on(number: u8) -> Self {
        Self { predicate: Register::Predicate(number), negated: false }
    }

    pub(crate) fn inverse(self) -> Self {
        Self { negated: !self.negated, ..self }
    }
}

impl fmt::Display for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "@{}{}", if self.negated { "!" } else { "" }, self.predicate)
    }
}

/// A set of registers and predicates of all four files.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct RegisterSet([u64; 6]);

impl RegisterSet {
    /// No register.
    pub const EMPTY: Self = Self([0; 6]);
    /// Every register and predicate.
    pub const ALL: Self = Self([!0, !0, !0, !0 >> 1, !0, 0x7f7f_ffff]);
    pub(crate) const GENERAL: Self = Self([!0, !0, !0, !0 >> 1, 0, 0]);
    pub(crate) const UNIFORM: Self = Self([0, 0, 0, 0, !0, 0xffff]);
    pub(crate) const PREDICATES: Self = Self([0, 0, 0, 0, 0, 0x7f_0000]);
    pub(crate) const UNIFORM_PREDICATES: Self = Self([0, 0, 0, 0, 0, 0x7f00_0000]);
    /// What all the threads of a warp share.
    pub(crate) const PER_WARP: Self = Self([0, 0, 0, 0, !0, 0x7f00_ffff]);

    /// The general registers from `R0` up to, but not including, this one.
    pub fn general_below(limit: u8) -> Self {
        Self(std::array::from_fn(|index| {
            let bits = usize::from(limit).saturating_sub(index * 64).min(64);
            ((1_u128 << bits) - 1) as u64
        }))
    }

    /// Adds `register`, unless it is one of the constants.
    pub fn insert(&mut self, register: Register) {
        if let Some(bit) = register.bit() {
            self.0[bit / 64] |= 1 << (bit % 64);
        }
    }

    /// Whether `register` is in the set.
    pub fn contains(&self, register: Register) -> bool {
        register.bit().is_some_and(|bit| self.0[bit / 64] >> (bit % 64) & 1 == 1)
    }

    /// Whether the set holds nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::EMPTY
    }

    /// The members: general registers, uniform ones, predicates, uniform predicates, each rising.
    pub fn iter(&self) -> impl Iterator<Item = Register> + use<> {
        self.0.into_iter().enumerate().flat_map(|(index, bits)| {
            std::iter::successors(Some(bits), |rest| Some(rest & rest.wrapping_sub(1)))
                .take_while(|&rest| rest != 0)
                .map(move |rest| Register::from_bit(index * 64 + rest.trailing_zeros() as usize))
        })
    }

    /// How many members it has.
    pub fn count(&self) -> usize {
        self.0.iter().map(|bits| bits.count_ones() as usize).sum()
    }

    /// The first of `count` members in a row, in the file of `like`, whose number is a multiple of
    /// `count`. That is a power of two below 64.
    pub(crate) fn first_run(self, like: Register, count: u8) -> Option<Register> {
        let file = match like {
            Register::General(_) => Self::GENERAL,
            Register::Uniform(_) => Self::UNIFORM,
            Register::Predicate(_) => Self::PREDICATES,
            Register::UniformPredicate(_) => Self::UNIFORM_PREDICATES,
        };
        let multiples = u64::MAX / ((1 << count) - 1);
        Self((self & file).0.map(|bits| (0..count).fold(multiples, |starts, n| starts & bits >> n)))
            .iter()
            .next()
    }

    fn combine(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|index| operation(self.0[index], other.0[index])))
    }
}

impl BitOr for RegisterSet {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        self.combine(other, |a, b| a | b)
    }
}

impl BitOrAssign for RegisterSet {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl BitAnd for RegisterSet {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        self.combine(other, |a, b| a & b)
    }
}

impl Sub for RegisterSet {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self.combine(other, |a, b| a & !b)
    }
}

impl From<Register> for RegisterSet {
    fn from(register: Register) -> Self {
        Self::from_iter([register])
    }
}

impl FromIterator<Register> for RegisterSet {
    fn from_iter<I: IntoIterator<Item = Register>>(registers: I) -> Self {
        let mut set = Self::EMPTY;
        registers.into_iter().for_each(|register| set.insert(register));
        set
    }
}

impl fmt::Debug for RegisterSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<String> = self.iter().map(|register| register.to_string()).collect();
        write!(f, "{{{}}}", names.join(" "))
    }
}
