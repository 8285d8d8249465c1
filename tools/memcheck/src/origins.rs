//! Finds the arguments from which a faulty access may have its address, and so the allocation that it was meant for.

use std::collections::{BTreeSet, HashMap};
use std::hash::BuildHasher;

use gpuinst_core::{Function, Instruction, Operand, RegisterSet, Result, Space};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::history::POSSIBLE;
use crate::sites::Group;

const POINTER_BYTES: usize = 8;

/// The index of an argument, and an offset in that.
pub type Word = (u16, u16);

/// The words of a launch's arguments that could be pointers.
#[derive(Default)]
pub struct Pointers(Vec<(Word, u64)>);

impl Pointers {
    pub fn of(arguments: &[Vec<u8>]) -> Self {
        let mut pointers = Self::default();
        pointers.read(arguments);
        pointers
    }

    fn read(&mut self, arguments: &[Vec<u8>]) {
        self.0.clear();
        for (argument, index) in arguments.iter().zip(0..) {
            let words = argument.as_chunks::<POINTER_BYTES>().0.iter().zip(0..);
            let words =
                words.map(|(word, at)| ((index, at * POINTER_BYTES as u16), u64::from_le_bytes(*word)));
            self.0.extend(words.filter(|word| POSSIBLE.contains(&word.1)));
        }
    }

    pub fn iter(&self) -> std::slice::Iter<'_, (Word, u64)> {
        self.0.iter()
    }
}

/// Those of each kernel's last launch, by a hash of its name and its number of arguments. cuDNN gives many kernels one name.
#[derive(Default)]
pub struct Latest(FxHashMap<u64, Pointers>);

impl Latest {
    pub fn set(&mut self, mangled_name: &str, arguments: &[Vec<u8>]) -> &Pointers {
        let pointers = self.0.entry(FxBuildHasher.hash_one((mangled_name, arguments.len()))).or_default();
        pointers.read(arguments);
        pointers
    }

    pub fn get(&self, mangled_name: &str, arguments: usize) -> Option<&Pointers> {
        self.0.get(&FxBuildHasher.hash_one((mangled_name, arguments)))
    }
}

/// Those of `pointers` that the address of `group` may be computed from within `function`.
pub fn of(function: &Function, group: &Group, pointers: &Pointers) -> Result<Vec<u64>> {
    let Some(address) = group.access.address else { return Ok(Vec::new()) };
    let code = function.instructions();
    let sources = constants_behind(code, group.leader().id() - code[0].id(), address.registers());
    let offsets = function.argument_offsets()?;
    let is_source = |&&((index, at), _): &&(Word, u64)| {
        offsets.get(usize::from(index)).is_some_and(|first| sources.contains(&(first + u32::from(at))))
    };
    Ok(pointers.iter().filter(is_source).map(|word| word.1).collect())
}

/// The offsets of the words of constant bank 0 that `registers` may be computed from, as `code[at]` finds them.
fn constants_behind(code: &[Instruction], at: usize, registers: RegisterSet) -> BTreeSet<u32> {
    let mut jumps: HashMap<u32, Vec<usize>> = HashMap::new();
    for (index, target) in code.iter().enumerate().filter_map(|(index, it)| Some((index, it.target()?))) {
        jumps.entry(target).or_default().push(index);
    }
    let (mut found, mut followed) = (BTreeSet::new(), vec![RegisterSet::default(); code.len()]);
    let mut open = vec![(at, registers)];
    while let Some((index, wanted)) = open.pop() {
        let wanted = wanted - followed[index];
        if wanted.is_empty() {
            continue;
        }
        followed[index] |= wanted;
        let previous = index.checked_sub(1).filter(|&previous| code[previous].falls_through());
        for before in jumps.get(&code[index].offset()).into_iter().flatten().copied().chain(previous) {
            let (instruction, writes) = (&code[before], code[before].writes());
            let mut earlier = if instruction.guard().is_some() { wanted } else { wanted - writes };
            if !(writes & wanted).is_empty() {
                found.extend(constants(instruction));
                // The search stops at loads, whose value is unrelated to their address, and ignores predicates.
                if instruction.accesses().is_empty() {
                    earlier |= instruction.reads().iter().filter(|it| !it.is_predicate()).collect();
                }
            }
            open.push((before, earlier));
        }
    }
    found
}

/// The offsets of the pointer-sized words of constant bank 0 that `instruction` reads.
fn constants(instruction: &Instruction) -> Vec<u32> {
    let operands = instruction.operands().into_iter().filter_map(|operand| match operand {
        Operand::Constant { bank: 0, offset, .. } => Some(u32::from(offset)),
        _ => None,
    });
    let loads = instruction.accesses().into_iter().filter(|it| it.space == Space::Constant);
    let loads = loads.filter(|_| instruction.constant_bank() == Some(0)).filter_map(|access| {
        let first = access.address.filter(|it| it.registers().is_empty())?.offset as u32;
        Some((first..first + access.bytes?).step_by(POINTER_BYTES))
    });
    operands.chain(loads.flatten()).map(|offset| offset - offset % POINTER_BYTES as u32).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For the address of the last instruction.
    fn behind(listing: &[&str]) -> Vec<u32> {
        let code: Vec<_> =
            listing.iter().zip(0..).map(|(text, at)| Instruction::parse(text, 16 * at)).collect();
        let address = code[code.len() - 1].accesses()[0].address.unwrap();
        constants_behind(&code, code.len() - 1, address.registers()).into_iter().collect()
    }

    #[test]
    fn an_index_that_is_loaded_hides_the_pointer_that_it_was_loaded_through() {
        let listing = [
            "LDC.64 R2, c[0x0][0x210]",
            "LDG.E R0, desc[UR4][R2.64]",
            "ULDC.64 UR6, c[0x0][0x218]",
            "IADD3 R2, P0, R0, UR6, RZ",
            "IADD3.X R3, RZ, UR7, RZ, P0, !PT",
            "STG.E desc[UR4][R2.64], R0",
        ];
        assert_eq!(behind(&listing), [0x218]);
    }

    #[test]
    fn only_paths_that_lead_to_the_access_count() {
        let listing = [
            "LDC.64 R2, c[0x0][0x210]",
            "@P0 BRA 0x40",
            "LDC.64 R2, c[0x0][0x218]",
            "EXIT",
            "@P1 IMAD.WIDE R2, R0, R4, c[0x0][0x220]",
            "STG.E desc[UR4][R2.64], R0",
        ];
        assert_eq!(behind(&listing), [0x210, 0x220]);
    }
}
