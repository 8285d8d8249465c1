//! Hopper.

mod addresses;
mod branches;
mod encode;
mod fields;
mod immediates;
mod operands;
mod special;
mod timing;

use once_cell::sync::Lazy;

use super::description::Arch;
use super::table::Table;

pub(super) static SM90: Arch = Arch {
    number: 90,
    models: &["H100", "H200", "H800", "H20", "GH200"],
    table: Lazy::new(|| Table::index(include_str!("table.txt"))),
    branches: &branches::Branches,
    operands: &fields::Fields,
    encode: encode::encode,
    timing: timing::TIMING,
    uniform_registers: 63,
    registers_per_scheduler: 512,
    warps_per_scheduler: 16,
    dynamic_shared_at: 0x2c,
    parameters_at: super::layout::parameters_at(90),
    stack_pointer_at: 0x28,
    user_bank_address_at: 0xd0,
    call_relocation: 75,
};
