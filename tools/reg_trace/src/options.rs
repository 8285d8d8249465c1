//! When reg_trace records, and which registers.

use std::str::FromStr;

use gpuinst_core::{Error, Register, RegisterSet, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum When {
    Before,
    After,
    #[default]
    Both,
    /// At the start of each block that holds a chosen instruction.
    Block,
}

impl FromStr for When {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        match text.trim().to_ascii_lowercase().as_str() {
            "before" => Ok(Self::Before),
            "after" => Ok(Self::After),
            "both" => Ok(Self::Both),
            "block" => Ok(Self::Block),
            _ => Err("choose from before, after, both, block"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Registers {
    /// Before an instruction or a block those that it reads, and after an instruction those that it writes.
    #[default]
    Operands,
    /// All that the function names.
    All,
    Listed(RegisterSet),
}

impl FromStr for Registers {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let register = |name: &str| {
            let known = RegisterSet::ALL
                .iter()
                .find(|it: &Register| it.to_string().eq_ignore_ascii_case(name.trim()));
            known.ok_or_else(|| {
                Error::msg(format!("{name:?} is no register; give operands, all or R4,UR5,P0"))
            })
        };
        match text.trim().to_ascii_lowercase().as_str() {
            "operands" => Ok(Self::Operands),
            "all" => Ok(Self::All),
            _ => text.split(',').map(register).collect::<Result<_>>().map(Self::Listed),
        }
    }
}
