//! What an instruction does to memory.

use crate::Register;

/// How an address is made: `base * scale + uniform + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Address {
    /// The part from a general register or pair. `None` for `RZ`.
    pub base: Option<AddressPart>,
    /// What `base` is multiplied by: 4 for `R2.X4`.
    pub scale: u8,
    /// The part from a uniform register or pair. A descriptor, as in `desc[UR4]`, is no part.
    pub uniform: Option<AddressPart>,
    /// The part from the instruction itself.
    pub offset: i32,
    /// Whether the sum has 64 bits. Otherwise it wraps at 32, and counts from the start of its space.
    pub is_wide: bool,
}

/// A register or a pair in an [`Address`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AddressPart {
    /// The register, or the lower of the two.
    pub register: Register,
    /// Whether it is a pair. A single register counts as unsigned.
    pub is_pair: bool,
}
