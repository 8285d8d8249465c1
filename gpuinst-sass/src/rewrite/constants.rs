//! Has the rewritten kernel use the `__constant__` variables of the original module.
//!
//! Its own bank is only a copy, which is stale if the variables change later, as within a graph. So it reads the
//! original's bank through a handle, and makes pointers from an address in its added parameter.

use super::parameter::InBank;
use super::scratch::Scratch;
use crate::analysis::Kernel;
use crate::arch::{Arch, Op, Scheduler, Word};
use crate::container::Elf;
use crate::container::elf::USER_BANK_SECTION;
use crate::container::variables::{self, AddressOf, USER_BANK};
use crate::decode::Instruction;
use crate::types::Refusal;

fn bank_address(elf: &Elf, address_of: &mut AddressOf) -> Option<u64> {
    variables::constants(elf).iter().find_map(|it| Some(address_of(&it.name)?.wrapping_sub(it.offset)))
}

/// The ids of the instructions that read the bank's address from bank 0, and the original's address. There is
/// neither if the kernel never reads it, or its module has no such variables.
pub fn address_readers(
    elf: &Elf,
    kernel: &Kernel,
    address_of: &mut AddressOf,
) -> Result<(Vec<usize>, Option<u64>), Refusal> {
    let is_there = |offset: u32| offset / 8 == kernel.arch().user_bank_address_at / 8;
    let reads_it = |at: &&Instruction| at.offset_in_bank_zero().is_some_and(is_there);
    let readers = Vec::from_iter(kernel.instructions().iter().filter(reads_it).map(Instruction::id));
    let first = readers.first().and_then(|_| variables::constants(elf).into_iter().next());
    let Some(first) = first else { return Ok(Default::default()) };
    Ok((readers, Some(bank_address(elf, address_of).ok_or(Refusal::Variable(first.name))?)))
}

/// Has those `readers` take the address from another place.
pub fn move_address(arch: &Arch, readers: &[usize], InBank { bank, offset }: InBank, words: &mut [Word]) {
    for &id in readers {
        let field = arch.operands.constant_offset(words[id]);
        let word = words[id].with_field(field, u32::from(offset) / 4 + words[id].field(field) % 2);
        words[id] = word.with_field(arch.operands.constant_bank(), bank.into());
    }
}

/// The handle of the original's bank. Code that we do not see would overwrite it or read our bank, so a kernel
/// that may run any gets none.
pub fn handle(elf: &Elf, kernel: &Kernel, address_of: &mut AddressOf) -> Option<u64> {
    let may_have_one = kernel.arch().features.bank_handles && !kernel.runs_unseen_code();
    let bytes = elf.sections[elf.find(USER_BANK_SECTION).filter(|_| may_have_one)?].size();
    kernel.arch().operands.bank_handle(bank_address(elf, address_of)?, bytes)
}

/// Reserves a uniform pair for `handle` if one can be spared, and has the `prologue` fill it.
pub fn load_handle(
    handle: Option<u64>,
    scratch: &mut Scratch,
    prologue: &mut Vec<Word>,
) -> Result<Option<u8>, Refusal> {
    let Some((handle, pair)) = handle.and_then(|it| Some((it, scratch.reserve_uniform_pair()?))) else {
        return Ok(None);
    };
    let mut code = Scheduler::new(scratch.kernel.arch(), 0);
    code.extend([Op::USet(pair.number(), handle as u32), Op::USet(pair.number() + 1, (handle >> 32) as u32)]);
    prologue.extend(code.finish()?);
    Ok(Some(pair.number()))
}

/// Has the installed code read through the handle in `pair`. False if some of it still reads its own bank.
pub fn redirect(elf: &mut Elf, kernel: &Kernel, pair: u8) -> bool {
    let (arch, mut is_complete) = (kernel.arch(), true);
    for section in &kernel.sections {
        let relocated = Vec::from_iter(elf.relocations_of(section.index).map(|it| it.offset));
        let code = elf.sections[section.index].data.to_mut().as_chunks_mut().0;
        for (offset, bytes) in (0..).step_by(Word::SIZE).zip(code) {
            let word = Word(u128::from_le_bytes(*bytes));
            let Some(old) = arch.decode(word.0).filter(|it| it.constant_bank == Some(USER_BANK)) else {
                continue;
            };
            let is_same = |new: &Word| arch.decode(new.0).is_some_and(|new| new.opcode == old.opcode);
            // The driver would overwrite an operand that has a relocation.
            let is_relocated = relocated.contains(&offset);
            match arch.operands.bindless(word, pair).filter(|new| is_same(new) && !is_relocated) {
                Some(new) => *bytes = new.0.to_le_bytes(),
                None => is_complete = false,
            }
        }
    }
    is_complete
}
