//! Where instructions keep what the generated tables do not describe, and how added ones are encoded.

mod addresses;
mod branches;
mod encode;
mod fields;
mod immediates;
mod operands;
mod special;

pub(super) use encode::encode;

/// The families of GPUs that encode instructions alike. Ada counts as Ampere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Generation {
    Turing,
    Ampere,
    Hopper,
    Blackwell,
}

impl Generation {
    /// The width of a field that names a uniform register.
    pub const fn uniform_bits(self) -> u32 {
        if matches!(self, Self::Blackwell) { 8 } else { 6 }
    }

    /// What such a field holds for `URZ`.
    fn urz(self) -> u8 {
        u8::MAX >> (8 - self.uniform_bits())
    }
}
