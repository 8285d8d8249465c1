//! Where the driver puts things, for any architecture: the decoder of text also reads those that have no `Arch`.

/// The offset of a kernel's parameters in constant bank 0. `number` is 90 for `sm_90`.
pub const fn parameters_at(number: u32) -> u32 {
    match number {
        ..90 => 0x160,
        90..100 => 0x210,
        _ => 0x380,
    }
}

/// Where that bank has the generic address from which a kernel makes those of its parameters.
pub const fn parameters_address_at(number: u32) -> u32 {
    match number {
        ..90 => 0x40,
        90..100 => 0x198,
        _ => 0x348,
    }
}

/// The shared memory that the system reserves below a block's own.
pub const fn reserved_shared_bytes(number: u32) -> u32 {
    if number >= 90 { 1024 } else { 0 }
}
