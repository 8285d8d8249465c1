//! Names the driver's function, such as `malloc`, that a call goes to.

use super::Kernel;
use crate::container::Cubin;
use crate::decode::{Control, Instruction};
use crate::types::{Family, Operand, Register};

/// Without separate compilation, a call loads its target from this bank.
const ADDRESS_BANK: &str = ".nv.constant4";

/// The last instruction of `code` that writes `register`, and what comes before that. ptxas sets a call's target, and the
/// offset at which that is, ahead of the call in the order of the code.
fn writer(code: &[Instruction], register: Register) -> Option<(&Instruction, &[Instruction])> {
    let index = code.iter().rposition(|it| it.writes().contains(register))?;
    Some((&code[index], &code[..index]))
}

fn value(code: &[Instruction], register: Register) -> Option<i64> {
    let (at, _) = writer(code, register)?;
    match at.operands()[..] {
        [_, Operand::Integer(value)] if matches!(at.family(), Family::MOV | Family::UMOV) => Some(value),
        _ => None,
    }
}

/// The offset of the constant that `register` holds after `code`.
fn loaded_from(code: &[Instruction], register: Register) -> Option<i64> {
    let (at, before) = writer(code, register)?;
    match at.operands()[1..] {
        [Operand::Constant { bank: 4, offset, .. }] => Some(offset.into()),
        [Operand::Memory(index)] if at.family() == Family::LDC => {
            let address = at.accesses()[index].address?;
            Some(i64::from(address.offset) + address.base.map_or(Some(0), |it| value(before, it.register))?)
        }
        [Operand::Register(from)] | [_, _, Operand::Register(from)]
            if at.opcode().as_str().contains("MOV") =>
        {
            loaded_from(before, from.first)
        }
        _ => None,
    }
}

impl Kernel {
    /// The id of each call that is known to go to a function which `cubin` does not define, with that one's name.
    pub fn external_calls(&self, cubin: &Cubin) -> Vec<(usize, String)> {
        let elf = &cubin.elf;
        let named = |section: usize, offset: u64| {
            let symbol = &elf.symbols[elf.relocations_of(section).find(|it| it.offset == offset)?.symbol];
            (symbol.is_function() && symbol.section == 0).then(|| symbol.name.to_string())
        };
        let bank = elf.sections.iter().position(|it| it.name == ADDRESS_BANK);
        let mut calls = Vec::new();
        for section in &self.sections {
            let code = &self.instructions()[section.ids.clone()];
            let is_absolute =
                |it: &Instruction| it.control() == Control::Call && it.opcode().has_modifier("ABS");
            for (index, call) in code.iter().enumerate().filter(|it| is_absolute(it.1)) {
                let name = match call.reads().iter().find(|it| !it.is_predicate()) {
                    Some(target) => {
                        bank.zip(loaded_from(&code[..index], target)).and_then(|it| named(it.0, it.1 as u64))
                    }
                    None => named(section.original, call.offset().into()),
                };
                calls.extend(name.map(|name| (call.id(), name)));
            }
        }
        calls
    }
}
